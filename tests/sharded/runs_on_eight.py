"""Runs on 8 virtual devices. `test_sharding.py` starts it."""

import dataclasses
import pathlib
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import inspector
from inspector.errors import OptionError
from inspector.runtime.running.compiled import Compiled
from notebook_driver import assert_same

GRID = Mesh(np.array(jax.devices()).reshape(4, 2), ("data", "model"))
HALF = Mesh(np.array(jax.devices()[:4]), ("data",))
X, FRESH = np.random.default_rng(0).normal(size=(2, 16, 8))
W = np.random.default_rng(1).normal(size=(8, 8))


def on(mesh, array, *spec):
    return jax.device_put(jnp.asarray(array), NamedSharding(mesh, P(*spec)))


def smooth(x, w):
    y = x @ w
    for _ in range(5):
        y[1:-1] += 0.1 * (y[2:] + y[:-2])
    return y - np.unique(y)[0], y.sum(0), x[x > 0].mean()


def dense(x, w):
    return jnp.tanh(x @ w), x.sum()


@pytest.fixture
def shard_shapes(monkeypatch):
    """Of the arrays that compiled parts gave."""
    shapes, store = [], Compiled._store

    def spy(self, values, execution, results, stacked):
        shapes.extend(array.sharding.shard_shape(array.shape) for array in results)
        store(self, values, execution, results, stacked)

    monkeypatch.setattr(Compiled, "_store", spy)
    return shapes


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ({"shard": "x=0"}, (2, 8)),
        ({"shard": {"w": -1}, "device": "CPU"}, (16, 1)),
        ({"shard": {"x": P("data"), "w": P(None, "model")}, "device": GRID}, (4, 4)),
        ({"shard": {"x": NamedSharding(HALF, P("data"))}}, (4, 8)),
        ({"shard": "x=0", "device": jax.make_mesh((4, 2), ("a", "b"))}, (2, 8)),
    ],
)
def test_numpy_is_split_and_comes_back_whole(shard_shapes, options, part):
    trace = inspector.trace(smooth)(X, W)
    assert_same(trace.run({"x": FRESH}, **options)["result"], smooth(FRESH, W))
    assert part in shard_shapes


def test_numpy_takes_an_array_that_is_sharded_already(shard_shapes):
    trace = inspector.trace(smooth)(X, W)
    with jax.enable_x64(True):
        given = on(GRID, FRESH, "data")
    assert_same(trace.run({"x": given}, device="cpu")["result"], smooth(FRESH, W))
    assert (4, 8) in shard_shapes


def test_the_host_reads_the_callers_memory_order():
    trace = inspector.trace(lambda x: (x.ravel("K"), x.sum(0)))(np.asfortranarray(X))
    got = trace.run({"x": np.asfortranarray(FRESH)}, shard="x=0")["result"]
    assert_same(got, (FRESH.ravel("F"), FRESH.sum(0)))


@pytest.mark.parametrize("mesh", [GRID, jax.make_mesh((4, 2), ("data", "model"))])
@pytest.mark.parametrize("device", [None, "cpu:1"])
def test_a_sharded_input_is_never_gathered(mesh, device):
    trace = inspector.trace(dense)(jnp.asarray(X), jnp.asarray(W))
    got = trace.run({"x": on(mesh, FRESH, "data")}, device=device)["result"]
    assert got[0].sharding.shard_shape((16, 8)) == (4, 8)
    assert_same(got, dense(jnp.asarray(FRESH), jnp.asarray(W)))


def test_a_run_has_the_layout_of_its_trace():
    trace = inspector.trace(dense, shard="x=0")(jnp.asarray(X), jnp.asarray(W))
    fresh, want = jnp.asarray(FRESH), np.tanh(FRESH @ W)

    def part(x, **options):
        got = trace.run({"x": x}, **options)["result"][0]
        np.testing.assert_allclose(got, want, atol=1e-5)
        return got.sharding.shard_shape(got.shape)

    assert part(fresh) == part(fresh, device="cpu") == (2, 8)
    assert part(fresh, device=HALF) == part(on(GRID, FRESH, "data")) == (4, 8)
    assert part(on(GRID, FRESH, "data"), shard="x=0") == (2, 8)
    assert part(fresh, shard={}) == part(fresh, device="cpu:3") == (16, 8)


def test_compilations_name_the_sharding():
    trace = inspector.trace(lambda x: x * 2)(X)
    for shard in (None, "x=0", "x=0", "x=1", "x=0"):
        trace.run(shard=shard)
    assert trace.compilations == [
        "the first run",
        (
            "x is f64[16@devices,8] on 8 devices, and was f64[16,8]; "
            "the device is 8 cpu devices, and was the default"
        ),
        "x is f64[16,8@devices] on 8 devices, and was f64[16@devices,8] on 8 devices",
    ]


def test_verify_runs_on_the_mesh(shard_shapes):
    assert inspector.trace(smooth)(X, W).verify({"x": FRESH}, shard="x=0").ok
    assert (2, 8) in shard_shapes
    report = inspector.trace(np.cumsum)(np.full(400_000, 0.1, "f4")).verify(shard="a=0")
    assert not report.ok


def test_code_that_shards_by_itself():
    mesh = jax.make_mesh((8,), ("all",))

    def turn(x):
        with jax.set_mesh(mesh):
            return jax.sharding.reshard(x * 2, P(None, "all"))

    trace = inspector.trace(turn)(on(mesh, X, "all"))
    got = trace.run({"x": on(mesh, FRESH, "all")}, device="cpu")["result"]
    assert_same(got, jnp.asarray(FRESH * 2))
    assert trace.verify().ok
    assert [c.kind for c in trace.collectives] == ["all-to-all"]

    trace = inspector.trace(lambda x: on(HALF, x, "data") + 1)(jnp.asarray(X))
    assert trace.run(device="cpu")["result"].sharding.num_devices == 4
    with pytest.raises(inspector.DeviceError, match="another set, of 4 cpu devices"):
        trace.run(shard="x=0")


@pytest.mark.parametrize(
    ("device", "shard", "message"),
    [
        (None, "xx=0", "xx: .* Did you mean x"),
        (None, "x=2", r"f64\[16,8\]\): it has no axis 2"),
        (None, "batch=0", r"batch\['odd'\].* size 3, which is not divisible by 8"),
        (None, "batch[names]=0", "no device holds that dtype"),
        (None, "batch[od]=0", r"Did you mean batch\['odd'\]"),
        (None, "x", "Cannot read 'x'"),
        (None, "x=0 y", "Cannot read 'y'"),
        (None, "", "Cannot read"),
        (None, "x=0,x=1", "twice"),
        (None, 0, "must be like"),
        (None, {"x": True}, "use an axis"),
        (None, {"x": P("data")}, "without a mesh"),
        (GRID, {"x": P("rows")}, "no axis 'rows', only 'data', 'model'"),
        (GRID, {"x": P("data", "data")}, "twice"),
        (GRID, {"x": P(None, None, "data")}, "more axes"),
        (GRID, {"x": NamedSharding(HALF, P("data"))}, "another mesh"),
        ("cpu:1", "x=0", "the one device cpu:1"),
        ("tpu", "x=0", r"only cpu:0.*cpu:7.*graph-inspector\[tpu\]"),
    ],
)
def test_bad_options_are_named_before_anything_runs(device, shard, message):
    calls = []

    def read(x, batch):
        calls.append(1)
        return x.sum() + batch["odd"].sum(), batch["names"][:1]

    args = X, {"odd": np.ones(3), "names": np.array(["a"] * 8)}
    errors = OptionError, inspector.DeviceError
    with pytest.raises(errors, match=message):
        inspector.trace(read, device=device, shard=shard)(*args)
    assert not calls
    with pytest.raises(errors, match=message):
        inspector.trace(read)(*args).run(device=device, shard=shard)


def test_a_cell_keeps_its_objects(nb):
    nb.shell.user_ns["State"] = dataclasses.make_dataclass("State", ["w", "step"])
    nb.setup("""
        x = old_x = jnp.ones((16, 8))
        old_w, pair = jnp.ones((8, 8)), (jnp.ones(8), 1)
        batch = old_batch = {"pair": pair, "loss": jnp.ones(8), "state": State(old_w, jnp.int32(0))}
    """)
    nb.trace(
        """
        parts = [a.sharding.shard_shape(a.shape) for a in (x, batch["pair"][0], batch["state"].w)]
        same = x
        batch["loss"] = batch["loss"] * 3
        batch["state"].step += 1
        """,
        "--shard x=0 batch=0 batch['state'].w=1",
    )
    assert nb["parts"] == [(2, 8), (1,), (8, 1)]
    assert nb["x"] is nb["same"] is nb["old_x"]
    batch = nb["batch"]
    assert batch is nb["old_batch"]
    assert (batch["pair"] is nb["pair"], batch["state"].w is nb["old_w"]) == (True, True)
    assert (batch["loss"].tolist(), batch["state"].step) == ([3] * 8, 1)

    assert isinstance(nb.run_traced("x + 1\n1 / 0", "--shard x=0").error, ZeroDivisionError)
    assert nb["x"] is nb["old_x"]
    assert "define it earlier" in str(nb.run_traced("z = x", "--shard z=0").error)


def test_a_numpy_cell(nb, shard_shapes):
    nb.shell.user_ns.update(x=X.copy(), w=W)
    trace = nb.trace("x *= 2\ny = x @ w\ntotal = y.sum(0)", "--device cpu --shard x=0")
    assert_same((nb["x"], nb["total"]), (X * 2, (X * 2 @ W).sum(0)))
    assert (2, 8) in shard_shapes
    assert_same(trace.run({"x": FRESH})["total"], (FRESH * 2 @ W).sum(0))


def test_the_manual(nb):
    page = pathlib.Path(__file__).parents[2] / "docs" / "sharding.md"
    first, *cells = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert "jax_num_cpu_devices" in first
    for cell in cells:
        nb.setup(cell)
