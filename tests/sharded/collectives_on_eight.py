"""Shardings and collectives on 8 virtual devices. `test_sharding.py` starts it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import inspector
from inspector.analysis.partitioning import compilation, survey
from notebook_driver import MIME
from saved_traces import check_round_trip

MESH = Mesh(np.array(jax.devices()), ("d",))
X = np.random.default_rng(0).normal(size=(16, 8))
ROWS = jax.device_put(jnp.asarray(X), NamedSharding(MESH, P("d")))


def sent(trace):
    return [
        ("∂" * c.statement.backward + c.statement.span.text, c.kind, c.nbytes, c.count)
        for c in trace.collectives
    ]


def metas(trace):
    return {s.name: s.meta for statement in trace.ir.walk() for s in statement.outputs}


def heat(x, w):
    y = x @ w
    for _ in range(20):
        y = y - y.mean(0)
    print(y.max(1)[:0], y.sum())
    return y.T


def test_a_saved_trace_keeps_its_shardings(tmp_path):
    trace = inspector.trace(heat, shard="x=0")(X, np.eye(8))
    loaded = check_round_trip(trace, tmp_path)
    assert sent(loaded) == sent(trace) != []
    assert loaded.inputs["x"].sharding.spec == trace.inputs["x"].sharding.spec


def test_numpy_statements():
    trace = inspector.trace(heat, shard="x=0")(X, np.eye(8))
    assert sent(trace) == [("y.mean(0)", "all-reduce", 64, 20), ("y.sum()", "all-reduce", 8, 1)]
    assert trace.inputs["x"].sharding.shard_shape((16, 8)) == (2, 8)
    assert trace.outputs["result"].sharding.shard_shape((8, 16)) == (8, 2)
    assert str(trace.outputs["result"]) == "f64[8,16]"
    assert "y: f64[16@devices,8] = x @ w" in str(trace.ir)
    assert "all-reduce of 64 bytes ×20" in str(trace.ir)
    trace.ir.lint()

    bundle = trace._repr_mimebundle_()
    view = bundle[MIME]
    assert "21 collectives" in view["summary"]
    loop = next(node for node in view["nodes"] if node["kind"] == "loop")
    assert loop["collectives"] == [{"kind": "all-reduce", "count": 20, "bytes": 1280}]
    assert {"f64[16@devices,8]", "f64[8]"} <= {edge["meta"] for edge in view["edges"]}
    assert "×20 · 1.3 kB" in bundle["image/svg+xml"]


def test_each_kind():
    def to(x, *spec):
        return jax.lax.with_sharding_constraint(x, NamedSharding(MESH, P(*spec)))

    def scatter(block):
        return jax.lax.psum_scatter(block, "d", scatter_dimension=1, tiled=True)

    def kinds(x):
        mapped = jax.shard_map(scatter, mesh=MESH, in_specs=P("d"), out_specs=P(None, "d"))
        return x.sum(0), to(x + 1), to(x + 2, None, "d"), jnp.roll(x, 1, 0), mapped(x)

    assert [found[1:3] for found in sent(inspector.trace(kinds)(ROWS))] == [
        ("all-reduce", 32),
        ("all-gather", 512),
        ("all-to-all", 64),
        ("collective-permute", 32),
        ("reduce-scatter", 8),
    ]


def test_splits_by_several_axes_of_a_mesh_and_by_parts_of_one():
    grid = Mesh(MESH.devices.reshape(4, 2), ("a", "b"))

    def fold(x):
        doubled = x * 2
        folded = doubled.reshape(2, 8, 8)
        return folded.sum()

    found = metas(inspector.trace(fold, device=grid, shard={"x": P(("b", "a"))})(X))
    assert (found["doubled"].text, found["folded"].text) == ("f64[16@b@a,8]", "f64[2@b,8@a,8]")
    found = metas(inspector.trace(fold, shard="x=0")(X))
    assert found["folded"].text == "f64[2@2,8@4,8]"
    assert found["folded"].sharding.shard_shape((2, 8, 8)) == (1, 2, 8)


def loss(layers, x):
    for w in layers:
        x = jnp.tanh(x @ w)
    μ = x.max(1) * 0 + x.sum(1)  # noqa: PLC2401 - code counts its columns in bytes
    return (μ * μ).sum()


LAYERS = [jnp.ones(shape) for shape in [(8, 4), (4, 4), (4, 4), (4, 4), (4, 2)]]
GRADIENTS = [("∂x @ w", "all-reduce", *each) for each in [(32, 1), (64, 3), (128, 1)]]


def test_inside_jit_whether_jax_has_it_cached_or_not():
    step = jax.jit(jax.value_and_grad(loss))
    for _ in range(2):
        trace = inspector.trace(step)(LAYERS, ROWS)
        assert sent(trace) == [("(μ * μ).sum()", "all-reduce", 4, 1), *GRADIENTS]
        assert metas(trace)["μ"].text == "f32[16@d]"


def test_inside_grad_without_what_xla_drops():
    trace = inspector.trace(jax.grad(loss))(LAYERS, ROWS)
    assert sent(trace) == GRADIENTS


def test_they_add_up_to_those_of_the_users_own_program():
    grid = Mesh(MESH.devices.reshape(4, 2), ("a", "b"))
    layers = [jax.device_put(w, NamedSharding(grid, P("a", "b"))) for w in LAYERS]
    x, step = jax.device_put(ROWS, NamedSharding(grid, P("a"))), jax.jit(jax.grad(loss))
    options = {"xla_disable_hlo_passes": compilation._COMBINERS}
    hlo = step.lower(layers, x).compile(options).as_text()
    real = sorted(found[1:] for found in compilation.collectives(hlo))
    ours = inspector.trace(step)(layers, x).collectives
    assert sorted((c.kind, c.nbytes) for c in ours for _ in range(c.count)) == real
    assert len(real) > len(LAYERS)


def test_inside_control_flow():
    def body(c, _):
        doubled = c * 2
        return doubled - doubled.sum(0), None

    def flow(x, flag):
        x = jax.lax.scan(body, x, length=5)[0]
        return jax.lax.cond(flag, lambda a: a / a.max(), lambda a: a - a.min(0), x)

    trace = inspector.trace(flow)(ROWS, jnp.array(True))
    assert sent(trace) == [
        ("doubled.sum(0)", "all-reduce", 32, 5),
        ("a.max()", "all-reduce", 4, 1),
        ("a.min(0)", "all-reduce", 32, 1),
    ]
    assert metas(trace)["doubled"].text == "f32[16@d,8]"


def test_inside_layers():
    nn = pytest.importorskip("flax.linen")
    model = nn.Sequential([nn.Dense(4), nn.BatchNorm(False), nn.Dense(2)])
    variables = model.init(jax.random.key(0), jnp.ones((1, 8)))
    apply = jax.jit(lambda v, x: model.apply(v, x, mutable=True))
    trace = inspector.trace(apply, shard="x=0")(variables, jnp.asarray(X))
    assert {c.statement.path.rpartition("/")[2] for c in trace.collectives} == {"layers_1"}


def test_a_failed_cell_shows_what_ran(nb):
    nb.shell.user_ns["x"] = ROWS
    assert nb.run_traced("y = x.sum(0)\ny @ jnp.ones(3)").error
    trace = inspector.last()
    assert sent(trace) == [("x.sum(0)", "all-reduce", 32, 1)]
    assert trace.error.statement == trace.ir.statements[-1]


def test_a_second_run_compiles_nothing(nb):
    compiled = []

    def listen(event, *_, **__):
        compiled.append(event.endswith("backend_compile_duration"))

    nb.shell.user_ns.update(x=X, rows=ROWS)
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        for _ in range(2):
            compiled.clear()
            trace = nb.trace("a = x.std(0)\nb = rows.var(0)", "--shard x=0")
            assert {c.statement.span.line for c in trace.collectives} == {2, 3}
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert compiled
    assert not any(compiled)


def test_a_fault_costs_only_the_collectives(nb, monkeypatch):
    monkeypatch.setattr(compilation, "examine", lambda *_: 1 / 0)
    nb.shell.user_ns["x"] = ROWS
    outcome = nb.run_traced("y = x * 2\nz = y.sum()")
    view = outcome.displayed[0][MIME]
    assert outcome.error is None
    assert [node["meta"] for node in view["nodes"]] == ["f32[16@d,8]"] * 2 + ["f32[]"]
    assert "collectives are not known (ZeroDivisionError" in view["notes"][0]
    with pytest.warns(inspector.InspectorWarning, match="not known"):
        assert inspector.last().collectives == []


def test_a_long_program_says_where_it_stops(monkeypatch):
    def twice(x):
        return (x + np.unique(x * 2)[0]).min()

    monkeypatch.setattr(survey, "MOST_PARTS", 1)
    with pytest.warns(inspector.InspectorWarning, match="The program is long"):
        assert sent(inspector.trace(twice)(ROWS)) == []


def test_an_unsharded_trace_is_not_surveyed(monkeypatch):
    monkeypatch.setattr(survey.Survey, "run", lambda _: pytest.fail("it was surveyed"))
    trace = inspector.trace(lambda x: x.sum())(jnp.ones(8))
    assert trace.collectives == []
