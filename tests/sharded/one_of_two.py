"""One of two `jax.distributed` processes, with two devices each. Its arguments: a port, a rank."""

import functools
import ipaddress
import sys

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jaxlib import _jax
from numpy.testing import assert_allclose

import inspector
from inspector.runtime.hardware import devices
from inspector.runtime.sharding import Layout, fetch, put


def join(port, rank):
    # JAX has no option for where Gloo listens, and would take the machine's own name.
    gloo = _jax.make_gloo_tcp_collectives
    _jax.make_gloo_tcp_collectives = functools.partial(gloo, hostname="127.0.0.1")
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=rank,
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
        initialization_timeout=120,
    )


def check_devices(rank):
    assert devices.resolve("cpu:1").process_index == rank
    assert devices.label("cpu:1") == "cpu:1"
    layout = Layout.of("cpu", "x=0")
    assert devices.label(layout.mesh) == "4 cpu devices"
    x = np.array([np.nan, 1 / 3, 2, 3])
    there = put(x, layout.arrays({"x": x})[0][1])
    assert not there.is_fully_addressable
    np.testing.assert_array_equal(fetch(there), x, strict=True)


def smooth(x, w):
    y = x @ w
    rows = []
    for _ in range(6):
        y[1:-1] += 0.1 * (y[2:] + y[:-2])
        rows.append(y * 2)
    low = np.unique(y)[0]
    return y - low, y.sum(0), rows


def check_numpy(rng):
    x, fresh = rng.normal(size=(2, 8, 3))
    w = rng.normal(size=(3, 3))
    trace = inspector.trace(smooth)(x, w)
    got = trace.run({"x": fresh}, shard="x=0")["result"]
    jax.tree.map(assert_allclose, got, smooth(fresh, w))
    assert {type(array) for array in jax.tree.leaves(got)} == {np.ndarray}
    assert trace.verify({"x": fresh}, shard="x=0").ok

    trace = inspector.trace(smooth, shard="x=0")(x, w)
    jax.tree.map(assert_allclose, trace.result, smooth(x, w))
    assert "y.sum(0)" in [c.statement.span.text for c in trace.collectives]


def center(x, key):
    return x - x.mean(0) + 0 * jax.random.normal(key)


def check_jax(rng):
    x, fresh = rng.normal(size=(2, 8, 3)).astype("f4")
    trace = inspector.trace(center, shard="x=0")(jnp.asarray(x), jax.random.key(0))
    assert_allclose(fetch(trace.result), x - x.mean(0), atol=1e-6)
    got = trace.run({"x": jnp.asarray(fresh)})["result"]
    assert not got.is_fully_addressable
    assert_allclose(fetch(got), fresh - fresh.mean(0), atol=1e-6)
    assert trace.verify().ok
    assert [(c.kind, c.nbytes) for c in trace.collectives] == [("all-reduce", 12)]


def check_sockets():
    connections = psutil.Process().net_connections()
    assert connections
    for connection in connections:
        address = ipaddress.ip_address(connection.laddr.ip)
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback, connection


if __name__ == "__main__":
    port, rank = map(int, sys.argv[1:])
    join(port, rank)
    check_devices(rank)
    check_sockets()
    check_numpy(np.random.default_rng(0))
    check_jax(np.random.default_rng(1))
    jax.distributed.shutdown()
