"""`Trace.diff` names the planted change, and nothing else."""

import json
import random
import time

import numpy as np
import pytest

import inspector
from inspector.analysis.diff import sequences
from notebook_driver import MIME

SETUP = """
rng = np.random.default_rng(0)
x, y = (jnp.asarray(rng.normal(size=(4, 8)), jnp.float32) for _ in range(2))
w1, w2, w3 = (jnp.asarray(rng.normal(size=(8, 8)), jnp.float32) for _ in range(3))
a, b = rng.normal(size=(2, 6))
def layer():
    return {"w": jnp.asarray(rng.normal(size=(8, 8)) / 3, jnp.float32), "b": jnp.zeros(8)}
def block(p, h):
    centred = h - h.mean(axis=-1, keepdims=True)
    return h + jnp.tanh(centred @ p["w"] + p["b"])
def model(layers, h):
    for p in layers:
        h = block(p, h)
    return (h**2).mean()
"""

LINEN = """
import flax.linen as nn, optax
class Net(nn.Module):
    @nn.compact
    def __call__(self, h):
        h = nn.relu(nn.Dense(8)(h))
        {extra}
        h = nn.LayerNorm(epsilon={epsilon})(nn.Dense(8)(h))
        h = nn.gelu(nn.Dense(8)(h))
        return nn.Dense(2)(h)
net, optimizer = Net(), optax.adam(0.1)
params = net.init(jax.random.key(0), x)
state = optimizer.init(params)
@jax.jit
def step(params, state, x):
    grads = jax.grad(lambda p: net.apply(p, x).sum())(params)
    updates, state = optimizer.update(grads, state)
    return optax.apply_updates(params, updates), state
"""


@pytest.fixture
def diff(nb):
    nb.setup(SETUP)
    return lambda old, new, options="": nb.trace(old, options).diff(nb.trace(new, options))


def told(changes):
    return [(change.kind, change.statement.span.text) for change in changes]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("z = jnp.tanh(x @ w1)", "# Moved.\n\nz = jnp.tanh(\n    x@w1\n)"),
        ("h = x @ w1\nz = h * 2", "hidden = x @ w1\nout = hidden * 2"),
        ("p = x * 2 + 1\nq = y * 3 + 4\nz = p / q", "q = y * 3 + 4\np = x * 2 + 1\nz = p / q"),
        ("p = a * 1\nq = a * 2\nr = a * 3", "r = a * 3\nq = a * 2\np = a * 1"),
        ("z = jnp.sin(x * 2) + y", "def f(v):\n    return jnp.sin(v * 2)\nz = f(x) + y"),
        ("z = a * 2 * 2", "z = a\nfor _ in range(2):\n    z = z * 2"),
        ("z = x.astype(jnp.float16)", "z = x.astype(np.float16)"),
        ("z = x.sum(axis=0, keepdims=True)", "z = x.sum(keepdims=True, axis=0)"),
        ("z = x + 1", "with jax.named_scope('s'):\n    z = x + 1"),
        (
            "f = lambda v: v * 2\nz = jax.jit(f)(x)",
            "def g(u):\n    return u * 2\nz = jax.jit(g)(x)",
        ),
    ],
)
def test_equal_programs_have_no_changes(diff, old, new):
    report = diff(old, new)
    assert (report.changes, report.ok, report.first) == ([], True, None)
    assert str(report) == "The programs are the same."


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("old", "new", "aspect", "detail"),
    [
        ("x * 2", "x * 3", "constant", "2 → 3"),
        ("x * -1", "x * -2", "constant", "-1 → -2"),
        ("w1.sum(axis=0)", "w1.sum(axis=1)", "constant", "axis: 0 → 1"),
        ("a.std()", "a.std(ddof=1)", "constant", "now takes ddof=1"),
        ("a[1:]", "a[:-1]", "constant", "1: → :-1"),
        ("jnp.tanh(x)", "jnp.sin(x)", "operation", "jax.numpy.tanh → jax.numpy.sin"),
        ("x + y", "x - y", "operation", "+ → -"),
        ("x - y", "y - x", "operand", "takes y instead of x"),
        ("x @ w1", "x @ w2", "operand", "takes w2 instead of w1"),
    ],
)
@pytest.mark.parametrize(
    "around",
    ["z = ({}) ** 2", "z = jax.jit(lambda x, y, w1, a: ({}) ** 2)(x, y, w1, a)"],
    ids=["eager", "jit"],
)
def test_one_statement_changed(diff, around, old, new, aspect, detail):
    (change,) = diff(around.format(old), around.format(new)).changes
    assert (change.kind, change.old.span.text, change.new.span.text) == ("changed", old, new)
    assert change.aspects == (aspect,)
    assert change.details[0] == detail


def test_added_and_removed_statements_leave_their_neighbours_alone(diff):
    short = "h = jnp.tanh(x @ w1)\nz = jnp.tanh(h @ w3)"
    long = "h = jnp.tanh(x @ w1)\nh = jnp.tanh(h @ w2)\nz = jnp.tanh(h @ w3)"
    texts = ["h @ w2", "jnp.tanh(h @ w2)"]
    assert told(diff(short, long).changes) == [("added", text) for text in texts]
    report = diff(long, short)
    assert told(report.changes) == [("removed", text) for text in texts]
    assert (report.first.new, report.first.places[0].span.text) == (None, "h @ w3")
    assert str(report.inputs) == "[w2 removed: f32[8,8]]"


def test_another_temporary_is_read(diff):
    cell = "h = x * 2\nn = jnp.tanh(h)\nz = n @ w1 + {}"
    (change,) = diff(cell.format("h"), cell.format("n")).changes
    assert change.details == ("takes n instead of h",)


@pytest.mark.parametrize("wrap", ["f", "jax.jit(f)"])
def test_another_value_is_returned(diff, wrap):
    cell = "def f(v):\n    p, q = v * 2, v * 3\n    return {}\nz = " + wrap + "(x)"
    assert len(diff(cell.format("p"), cell.format("q")).causes) == 1


def test_shapes_and_dtypes_have_a_cause_and_followers(nb, diff):
    report = diff("z = jnp.tanh(x[:2] * 2)", "z = jnp.tanh(x[:3] * 2)")
    assert [change.inherited for change in report.changes] == [False, True, True]
    assert report.changes[2].details == ("f32[2,8] → f32[3,8]",)
    assert report.headline == "1 changed, and 2 more as a result."

    cell = "z = (x * 2).reshape(x.shape[0], 2, 4).sum()"
    before = nb.trace(cell)
    nb.setup("x = jnp.ones((5, 8), jnp.bfloat16)")
    report = before.diff(nb.trace(cell))
    assert told(report.causes) == [("changed", "x * 2")]
    assert report.first.aspects == ("dtype", "shape")
    assert str(report.inputs) == "[x: f32[4,8] → bf16[5,8]]"
    assert len(report.changes) == 3


def test_other_inputs_are_no_other_program(nb, diff):
    cell = "z = a * rate\nif z.sum() < 100:\n    n = float(z.max())"
    nb.setup("rate = 0.1")
    before = nb.trace(cell)
    nb.setup("rate, a = 0.2, a + 1")
    report = before.diff(nb.trace(cell))
    assert report.changes == []
    assert "rate: 0.1 → 0.2" in str(report)


def test_inputs_that_overlap_and_objects_that_are_made_anew(nb):
    traces = []
    for _ in range(2):
        nb.setup("a = np.ones(6)\nb = a[1:]")
        traces.append(nb.trace("a += 1\nz = np.poly1d([1.0, 2.0])(b * 2)"))
    assert traces[0].diff(traces[1]).changes == []


def test_a_setting_is_a_cause_once(diff):
    cell = "z = x @ w1 @ w2"
    report = diff(cell, f"with jax.default_matmul_precision('highest'):\n    {cell}")
    assert [change.details for change in report.causes] == [
        ("default_matmul_precision: None → highest",)
    ]


@pytest.mark.sweep
@pytest.mark.parametrize("call", ["model", "jax.jit(jax.grad(model))"])
@pytest.mark.parametrize("position", [0, 3, 6])
def test_a_block_inserted_among_its_likes_is_found_by_its_weights(nb, call, position):
    nb.setup(SETUP + "layers = [layer() for _ in range(6)]")
    before = nb.trace(f"z = {call}(layers, x)")
    nb.setup(f"layers.insert({position}, layer())")
    after = nb.trace(f"z = {call}(layers, x)")
    for report, kind in (before.diff(after), "added"), (after.diff(before), "removed"):
        (change,) = report.causes
        assert (change.kind, change.count) == (kind, 1)
        assert change.statement.path.endswith(f"model/block[{position}]")
        assert all(other.statement.backward for other in report.changes if other.inherited)
        assert {own.name[:9] for own in report.inputs} == {f"layers[{position}]"}
        if position:
            assert all(f"block[{position}]" in other.statement.path for other in report.changes)


@pytest.mark.sweep
@pytest.mark.parametrize("cell", ["z = net.apply(params, x)", "z = step(params, state, x)"])
def test_renumbered_layers_are_not_changes(nb, cell):
    nb.setup(SETUP + LINEN.format(extra="", epsilon=1e-6))
    before = nb.trace(cell)
    nb.setup(LINEN.format(extra="h = nn.Dense(features=8)(h)", epsilon=1e-6))
    report = before.diff(nb.trace(cell))
    assert [(c.kind, c.statement.name) for c in report.causes] == [("added", "Dense_1")]
    assert len(report.changes) <= 4
    assert {own.kind for own in report.inputs} == {"added"}


@pytest.mark.sweep
@pytest.mark.parametrize("is_cached", [False, True])
def test_an_optimizers_rate_and_another_kind_of_layer(nb, is_cached):
    source, cell = LINEN.format(extra="", epsilon=1e-6), "z = step(params, state, x)"
    nb.setup(SETUP + source + cell * is_cached)
    before = nb.trace(cell)
    nb.setup(source.replace("adam(0.1)", "adam(0.2)"))
    (change,) = before.diff(nb.trace(cell)).changes
    assert change.statement.span.text == "optimizer.update(grads, state)"
    assert change.details == ("-0.1 → -0.2",)
    nb.setup(source.replace("LayerNorm", "RMSNorm"))
    assert before.diff(nb.trace(cell)).first.statement.path.endswith("RMSNorm_0")


@pytest.mark.sweep
@pytest.mark.parametrize("is_cached", [(False, False), (True, False), (True, True)])
def test_a_layers_setting_whether_or_not_jax_had_the_function_cached(nb, is_cached):
    nb.setup(SETUP)
    cell, traces = "z = step(params, state, x)", []
    for epsilon, warm in zip((1e-6, 1e-3), is_cached, strict=True):
        nb.setup(LINEN.format(extra="", epsilon=epsilon) + cell * warm)
        traces.append(nb.trace(cell))
    (change,) = traces[0].diff(traces[1]).changes
    assert change.statement.path.endswith("LayerNorm_0")
    assert change.details[0].endswith("1e-06 → 0.001")
    assert traces[1].diff(nb.trace(cell)).changes == []


def test_a_cached_function_against_its_edit(nb):
    source = """
    @jax.jit
    def f(v):
        for i in range(3):
            v = v.astype(jnp.float32) * i + np.sqrt(2.0)
        return {}
    """
    nb.setup(SETUP)
    nb.setup(source.format("v.cumsum(axis=0)"))
    nb.setup("f(x)")
    cached = nb.trace("z = f(x)")
    nb.setup(source.format("v.cumsum(axis=0)"))
    assert nb.trace("z = f(x)").diff(cached).changes == []
    nb.setup(source.format("jnp.abs(v.cumsum(axis=1))"))
    assert told(cached.diff(nb.trace("z = f(x)")).changes) == [
        ("changed", "v.cumsum(axis=1)"),
        ("added", "jnp.abs(v.cumsum(axis=1))"),
    ]


def test_inside_a_scan_and_its_options(diff):
    cell = "z, _ = jax.lax.scan(lambda c, r: (c * {} + r, None), y[0], x{})"
    assert told(diff(cell.format(0.5, ""), cell.format(0.9, "")).changes) == [
        ("changed", "c * 0.9")
    ]
    (change,) = diff(cell.format(0.5, ""), cell.format(0.5, ", reverse=True")).changes
    assert change.statement.kind == "transform"
    assert "reverse: False → True" in change.details[0]


def test_a_transform_around_the_same_statements(diff):
    cell = "def f(v):\n    return jnp.tanh(v @ w1)\nz = {}(x) + 1"
    assert told(diff(cell.format("f"), cell.format("jax.jit(f)")).changes) == [
        ("added", "jax.jit(f)(x)")
    ]


def test_a_numpy_loop_has_one_change_for_all_iterations(diff):
    cell = "u = a.copy()\nfor i in range({}):\n    u[1:] += {} * u[:-1]\n    u /= 2"
    (change,) = diff(cell.format(50, 0.1), cell.format(50, 0.2)).changes
    assert (change.details, change.count, len(change.places)) == (("0.1 → 0.2",), 50, 50)
    (change,) = diff(cell.format(50, 0.1), cell.format(60, 0.1)).changes
    assert (change.kind, change.count, change.statement.indices) == ("added", 10, (50,))
    assert "50 → 60 iterations" in str(change)


def test_one_iteration_takes_another_branch(diff):
    cell = "u = a\nfor i in range(9):\n    u = u * 2\n    if i == {}:\n        u = np.sin(u)"
    (change,) = diff(cell.format(-1), cell.format(4)).changes
    assert (change.kind, change.statement.indices, change.count) == ("added", (4,), 1)


def test_abstract_and_inferred_traces(nb, diff):
    cell = "z = jax.jit(lambda v: jnp.tanh(v @ w1) * {})(x)"
    assert len(diff(cell.format(2), cell.format(3), "--abstract").changes) == 1
    real, abstract = nb.trace(cell.format(2)), nb.trace(cell.format(2), "--abstract")
    assert real.diff(abstract).changes == []
    with pytest.raises(inspector.InspectorError, match="Comparing values needs values"):
        real.diff(abstract, values=True)
    report = real.diff(real.infer({"x": "B, 8"}))
    assert told(report.causes) == [("changed", "v @ w1")]
    assert "f32[4,8] → f32[B,8]" in str(report)


def test_an_incomplete_trace_says_so(nb):
    nb.setup(SETUP)
    whole = nb.trace("h = x * 2\nz = h @ w1")
    assert nb.run_traced("h = x * 2\nz = h @ y").error
    report = whole.diff(inspector.last(), values=True)
    assert told(report.causes) == [("changed", "h @ y")]
    assert "is incomplete" in str(report)


def test_bad_arguments():
    trace = inspector.trace(lambda v: v * 2)(np.ones(3))
    with pytest.raises(inspector.InspectorError, match="got a str"):
        trace.diff("other")
    with pytest.raises(inspector.InspectorError, match="values=True"):
        trace.diff(trace, device="cpu")


def test_the_answer_marks_the_new_graph(diff):
    report = diff("h = x * 2\nh = jnp.abs(h)\nz = h @ w1", "h = x * 3\nz = h @ w1\nt = z.sum()")
    view = json.loads(json.dumps(report._repr_mimebundle_()[MIME], allow_nan=False))
    expressions = {node["id"]: node["expr"] for node in view["nodes"]}
    overlay = next(own for own in view["overlays"] if own["name"] == "Changes")
    assert {expressions[node]: mark for node, mark in overlay["entries"]} == {
        "x * 3": "changed: 2 → 3",
        "h @ w1": "removed here: jnp.abs(h)",
        "z.sum()": "added",
    }
    assert expressions[view["answer"]["focus"]["node"]] == "x * 3"
    assert all(row["place"] for row in view["answer"]["tables"][0]["rows"])


@pytest.mark.slow
def test_tens_of_thousands_of_statements(nb):
    nb.setup(SETUP)
    cell = "u = a\nfor i in range({}):\n    u = np.sin(u * {}) + b * i"
    before, after = nb.trace(cell.format(8000, 0.5)), nb.trace(cell.format(9000, 0.6))
    start = time.process_time()
    report = before.diff(after)
    assert time.process_time() - start < 10
    assert [(c.kind, c.count) for c in report.changes] == [("changed", 8000), ("added", 1000)]


def worth(old, new, pairs):
    return sum((2 + (old[i][1] == new[j][1])) ** 2 for i, j in pairs if old[i][0] == new[j][0])


def test_sequences_align_as_well_as_by_brute_force():
    rng = random.Random(0)
    for _ in range(200):
        old, new = (
            [(rng.randrange(3), rng.randrange(2)) for _ in range(rng.randrange(12))] for _ in "ab"
        )
        best = np.zeros((len(old) + 1, len(new) + 1))
        for i, j in np.ndindex(len(old), len(new)):
            paired = best[i, j] + worth(old, new, [(i, j)])
            best[i + 1, j + 1] = max(best[i, j + 1], best[i + 1, j], paired)
        pairs = sequences.align(old, new, (2, 1), 1)
        assert (np.diff(pairs, axis=0) > 0).all() if pairs else True
        assert worth(old, new, pairs) == best[-1, -1]


@pytest.mark.parametrize("is_unique", [True, False])
def test_long_sequences_keep_their_alignment_past_an_insertion(is_unique):
    old = [(i if is_unique else i % 7, 0) for i in range(20_000)]
    new = [(-5, 0), *old[:9000], *[(-5, 0)] * 40, *old[9000:], (-5, 0)]
    pairs = sequences.align(old, new, (2, 1), 1)
    assert pairs == [(i, i + 1 + 40 * (i >= 9000)) for i in range(20_000)]
