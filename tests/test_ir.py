import copy

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import inspector
from inspector import MetaInfo
from inspector.runtime.replay import Replay
from notebook_driver import assert_same

MODEL = """
def attention(w, x): return jnp.tanh(x @ w)
def block(w, x): return x + attention(w, x)
def gpt(params, x):
    for w in params["blocks"]:
        x = block(w, x)
    return x
params = {"blocks": [jnp.eye(4) * i for i in range(12)], "spare": jnp.ones(3)}
x, other = jnp.ones((2, 4)), jnp.ones(1)
"""


@pytest.fixture
def model(nb):
    nb.setup(MODEL)
    return nb.trace("other\ny = gpt(params, x)", "model")


def test_text_form(nb):
    nb.setup("x, params = jnp.ones((32, 20)), [{'w': jnp.ones((20, 64)), 'b': jnp.ones(64)}]")
    trace = nb.trace("h = jax.nn.relu(x @ params[0]['w'] + params[0]['b'])", "cell")
    assert [" ".join(line.split()) for line in str(trace.ir).splitlines()] == [
        "StatementIR: cell",
        "inputs: x: f32[32,20]",
        "params: params[0]['w']: f32[20,64], params[0]['b']: f32[64]",
        "outputs: h",
        "method | %1: f32[32,64] = x @ params[0]['w'] # line 2",
        "method | %2: f32[32,64] = %1 + params[0]['b'] # line 2",
        "api | h: f32[32,64] = jax.nn.relu(%2) # line 2",
    ]


def test_text_tells_an_older_binding_from_the_latest(nb):
    text = str(nb.trace("a = np.ones(2)\nb = a\na = a * 2\nc = a - b\nc[1:] = 0").ir)
    assert "c: f64[2] = a - a~1" in text
    assert "c: f64[2] = (c[1:] = 0)" in text


def test_unused_inputs_are_dropped(model):
    assert [symbol.name for symbol in model.ir.inputs] == ["x"]
    assert [symbol.name for symbol in model.ir.params] == [
        f"params['blocks'][{i}]" for i in range(12)
    ]
    assert list(model.inputs) == ["params", "x"]
    assert model.inputs["params"]["blocks"][3] == model.inputs["params"]["blocks"][0]
    assert str(model.outputs["y"]) == "f32[2,4]"


def test_loop_stores_one_body_and_names_each_iteration(model):
    assert [(s.kind, s.path) for s in model.ir.walk()] == [
        ("call", "gpt"),
        ("loop", "gpt/loop"),
        ("call", "gpt/block[0]"),
        ("call", "gpt/block[0]/attention"),
        ("method", "gpt/block[0]/attention"),
        ("api", "gpt/block[0]/attention"),
        ("method", "gpt/block[0]"),
    ]
    products = [s for s in model.ir.walk(unroll=True) if s.name == "matmul"]
    assert len(set(products)) == 12
    assert len({s.id for s in products}) == 1
    seventh = products[7]
    assert (seventh.path, seventh.indices) == ("gpt/block[7]/attention", (7,))
    assert seventh.inputs[1].name == "params['blocks'][7]"
    assert model.ir.producer(seventh.inputs[0]).path == "gpt/block[6]"
    assert [span.text for span in seventh.stack] == [
        "gpt(params, x)", "block(w, x)", "attention(w, x)", "x @ w",
    ]  # fmt: skip


def test_groups_know_what_enters_and_leaves(model):
    (gpt,) = model.ir.statements
    (loop,) = gpt.body
    (block,) = loop.iteration(11)
    assert loop.count == 12
    assert gpt.outputs == loop.outputs == block.outputs == model.ir.outputs
    assert [s.name for s in block.inputs] == ["x", "params['blocks'][11]"]
    with pytest.raises(IndexError):
        loop.iteration(12)


def test_nested_and_unlike_iterations(nb):
    trace = nb.trace("""
        a = np.zeros((4, 3))
        for i in range(4):
            for j in range(3):
                a[i, j] = i - j
            if i == 2:
                a = a * 2
    """)
    assert [run.count for run in trace.ir.statements[1]._node.runs] == [2, 1, 1]
    writes = [s for s in trace.ir.walk(unroll=True) if s.name == "setitem"]
    assert [s.indices for s in writes] == [(i, j) for i in range(4) for j in range(3)]
    assert writes[5].path == "loop[1][2]"
    assert all(trace.ir.producer(s.outputs[0]) == s for s in writes)
    np.testing.assert_array_equal(trace.run()["a"], nb["a"])


def test_while_loops_and_comprehensions_fold(nb):
    trace = nb.trace(
        "a = np.ones(2)\nwhile a[0] < 20:\n    a = a * 2\nb = [a + i for i in range(7)]"
    )
    assert [s.count for s in trace.ir.statements if s.kind == "loop"] == [5, 7]
    assert sum(1 for _ in trace.ir.walk()) == 11


def test_copy_is_independent(model):
    other = copy.deepcopy(model.ir)
    assert str(other) == str(model.ir)
    other.lint()
    next(s for s in other.walk() if s.name == "matmul").outputs[0].name = "renamed"
    assert "renamed" in str(other)
    assert "renamed" not in str(model.ir)
    assert model.ir.copy("twin").name == "twin"


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda ir: ir._nodes.reverse(), "before it is defined"),
        (lambda ir: ir._nodes.pop(), "the output c reads c"),
        (lambda ir: setattr(ir._nodes[1], "id", 0), "two statements have the id"),
        (lambda ir: setattr(ir._nodes[1], "outputs", ir._nodes[0].outputs), "a second time"),
        (lambda ir: setattr(ir._nodes[0], "kind", "host"), "no graph break"),
        (lambda ir: setattr(ir._nodes[0], "operands", ()), "do not fit"),
        (lambda ir: setattr(ir._nodes[0], "operands", (1, 1)), "never used"),
        (lambda ir: setattr(ir._nodes[0].outputs[0], "meta", MetaInfo((9,), "f4")), "defined as"),
    ],
)
def test_lint_names_the_broken_invariant(nb, damage, complaint):
    nb.setup("a = np.ones(2)")
    ir = nb.trace("b = a + 1\nc = b * 2").ir.copy()
    damage(ir)
    with pytest.raises(inspector.InspectorError, match=complaint):
        ir.lint()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.ones((2, 3)), "f64[2,3]"),
        (np.uint8(1), "u8[]"),
        (np.ones(1, bool), "bool[1]"),
        (np.ones(1, "c8"), "c64[1]"),
        (np.ones(0, jnp.bfloat16), "bf16[0]"),
        (0.5, "float"),
    ],
)
def test_meta_text(value, text):
    assert str(MetaInfo.of(value)) == text


def test_meta_is_a_value():
    meta = MetaInfo.of(jnp.ones((2, 3)))
    assert {meta: 1}[MetaInfo.of(jnp.zeros((2, 3)))] == 1
    assert meta.to_struct() == jax.ShapeDtypeStruct((2, 3), np.float32)
    assert (meta.device, meta.sharding, meta.stop_gradient) == ("cpu:0", None, False)
    assert MetaInfo.of(jnp.arange(2)).stop_gradient
    assert str(MetaInfo.of(jax.random.key(0))) == "key<fry>[]"


def test_size_that_depends_on_data(nb):
    trace = nb.trace("a = np.eye(3)\nb = a[a[0] > 0] * 2\nc = b.sum(0)")
    assert (str(trace.outputs["b"]), str(trace.outputs["c"])) == ("f64[?,3]", "f64[3]")


def test_layer_is_a_group_like_a_call(model):
    ir = model.ir.copy()
    next(s for s in ir.walk() if s.name == "block")._node.kind = "layer"
    ir.lint()
    assert "layer  | block:" in str(ir)
    assert_same(Replay(ir, model._inputs).run(None, None), model.run())
