"""A leaf opens into its JAX primitives."""

import jax
import pytest

from inspector.notebook import questions


def listed(statement):
    return [(s.name, *map(str, s.outputs)) for s in statement.body]


def test_leaf_opens_through_nested_jits(nb):
    nb.setup("x = jnp.ones((2, 3))")
    trace = nb.trace("h = jax.nn.relu(x)\ny = h.sum(axis=0)")
    relu, total = trace.ir.statements
    assert listed(relu) == [("max", "h: f32[2,3]")]
    assert listed(total) == [("reduce_sum", "y: f32[3]")]
    (primitive,) = relu.body
    assert (primitive.inputs, primitive.outputs) == (relu.inputs, relu.outputs)
    assert (primitive.parent, primitive.span, primitive.body) == (relu, relu.span, ())
    assert primitive == relu.body[0] != total.body[0]
    assert len(list(trace.ir.walk())) == 2
    assert "reduce_sum" not in str(trace.ir)


def test_numpy_leaves_open_where_a_rule_lowers_them(nb):
    nb.setup("a, rate = np.ones((3, 3)), 0.5")
    product, values = nb.trace("b = a * rate\nv = np.unique(b)").ir.statements
    assert listed(product)[-1] == ("mul", "b: f64[3,3]")
    assert values.body == ()


def test_library_call_opens(nb):
    nb.setup("import optax\nopt, p = optax.adam(0.1), {'w': jnp.ones(2)}\nstate = opt.init(p)")
    (update,) = nb.trace("u, state = opt.update(p, state)").ir.statements
    assert {"sqrt", "div"} <= {s.name for s in update.body}


def test_recovered_leaves_open_as_recorded_ones_do(nb):
    nb.setup("""
        f = jax.jit(jax.grad(lambda w: jnp.where(w > 0, jax.nn.relu(w @ w), 0.0).sum()))
        w = jnp.ones((2, 2))
    """)
    cold, warm = (
        [(s.name, s.backward, [p.name for p in s.body]) for s in nb.trace("g = f(w)").ir.walk()]
        for _ in range(2)
    )
    assert ("jax.nn.relu", False, ["max"]) in warm
    assert ("matmul", True, ["dot_general", "transpose", "dot_general", "add_any"]) in warm
    assert [row for row in warm if "where" not in row[0]] == [
        row for row in cold if "where" not in row[0]
    ]


def test_each_iteration_opens_with_its_own_operands(nb):
    nb.setup("ws, x = [jnp.ones(2) * n for n in range(3)], jnp.ones(2)")
    (loop,) = nb.trace("for w in ws:\n    x = x * w").ir.statements
    assert [s.name for s in loop.iteration(2)[0].body[0].inputs] == ["x", "ws[2]"]


def test_nothing_is_allocated(nb):
    (leaf,) = nb.trace("y = jnp.linspace(0, 1, 1000)").ir.statements
    before = len(jax.live_arrays())
    primitives = leaf.body
    assert "iota" in [s.name for s in primitives]
    assert len(jax.live_arrays()) <= before


def test_the_kernel_answers_a_viewer(nb):
    view = nb.trace("y = jnp.exp(jnp.ones(3))")._view()
    node = next(node for node in view["nodes"] if node["label"] == "y")
    assert questions.answer({"ask": "primitives", "trace": view["id"], "node": node["id"]}) == {
        "count": 1,
        "primitives": [{"name": "exp", "results": "y", "operands": "%1", "meta": "f32[3]"}],
    }
    assert questions.answer({"ask": "primitives", "trace": view["id"], "node": 99})["count"] == 0


@pytest.mark.parametrize("question", [None, {}, {"trace": "gone", "node": 0}, {"trace": 1}])
def test_an_unfit_question_gets_no_answer(question):
    assert questions.answer(question) == {}
