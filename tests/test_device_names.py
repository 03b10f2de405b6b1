"""Names of devices, with stand-ins for the hardware that is not here."""

import collections

import jax
import numpy as np
import pytest

import inspector
from inspector.runtime.hardware import devices


def test_labels_and_platforms():
    mesh = jax.sharding.Mesh(np.array(jax.devices("cpu")[:1]), ("x",))
    assert devices.resolve(mesh) is mesh
    for device in (" CPU:0 ", jax.devices("cpu")[0], mesh):
        assert (devices.label(device), devices.platform_of(device)) == ("cpu:0", "cpu")


def test_a_gpu_has_its_kind_and_its_number_in_this_process(monkeypatch):
    card = collections.namedtuple("Card", "platform id device_kind")
    cards = [card("gpu", number, "H100") for number in (8, 9)]
    monkeypatch.setattr(jax, "local_devices", lambda backend: cards)
    monkeypatch.setattr(devices, "local", lambda device: device)
    with pytest.raises(inspector.DeviceError, match=r"gpu:0 \(H100\), gpu:1 \(H100\)\.$"):
        devices.resolve("gpu:2")


@pytest.mark.parametrize(("name", "extra"), [("GPU", "cuda"), ("cuda:1", "cuda"), ("tpu", "tpu")])
def test_a_missing_platform_names_its_extra(monkeypatch, name, extra):
    present = jax.local_devices(backend="cpu")

    def only_cpus(backend):
        if backend not in (None, "cpu"):
            raise RuntimeError("Backend failed to initialize: no driver.")
        return present

    monkeypatch.setattr(jax, "local_devices", only_cpus)
    message = rf'only cpu:0.*no driver.*pip install "graph-inspector\[{extra}\]"'
    with pytest.raises(inspector.DeviceError, match=message):
        devices.resolve(name)


def test_sharding_over_the_one_device_there_is():
    mesh = jax.sharding.Mesh(np.array(jax.devices("cpu")[:1]), ("x",))
    trace = inspector.trace(lambda x: x.sum(0), device=mesh, shard="x=0")(np.ones((3, 2)))
    assert trace.run({"x": np.full((3, 2), 2.0)})["result"].tolist() == [6, 6]
    assert trace.collectives == []
