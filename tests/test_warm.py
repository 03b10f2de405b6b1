"""Functions that JAX has cached, and whose Python therefore does not run."""

import gc
import linecache
import logging
import re
import tomllib
import weakref
from pathlib import Path

import jax.numpy as jnp
import pytest

from inspector.capture.recovery import backward, nesting, templates
from notebook_driver import assert_same

CASES = tomllib.loads((Path(__file__).parent / "cases/warm/functions.toml").read_text())
ARRAYS = """
    x, w = jnp.arange(8.0).reshape(2, 4) / 8, jnp.eye(4) / 2
    ws = [w + i / 9 for i in range(3)]
"""


@pytest.fixture(autouse=True)
def no_faults(caplog):
    yield
    assert not [r.exc_text for r in caplog.get_records("call") if r.levelno >= logging.WARNING]


def outline(trace):
    def named(statement):
        if statement._node.operation.style == "group":
            return statement.count
        # A jaxpr does not keep the order of a structure's parts.
        return sorted(f"{s.name.partition('%')[0]}: {s.meta}" for s in statement.outputs)

    def where(span):
        return span.line, span.column, span.text

    return [
        (s.path, s.kind, s.name, where(s.span), named(s), [str(c) for c in s.contexts])
        for s in trace.ir.walk(unroll=True)
    ]


@pytest.mark.sweep
@pytest.mark.parametrize("name", CASES)
def test_warm_is_as_cold(nb, name):
    nb.setup(ARRAYS)
    nb.setup(CASES[name]["setup"])
    cell = CASES[name].get("cell", "y = f(x)")
    cold, warm = nb.trace(cell), nb.trace(cell)
    assert any(s._node.equations and not s.backward for s in warm.ir.walk())
    assert outline(warm) == outline(cold)
    assert len(list(warm.ir.walk())) == len(list(cold.ir.walk()))


def names(trace):
    return [(s.kind, s.name) for s in trace.ir.walk()]


def counts(trace):
    return [[run.count for run in s._node.runs] for s in trace.ir.walk() if s.kind == "loop"]


def test_side_effects_do_not_run_again_and_replay_is_unchanged(nb):
    nb.setup("""
        calls, scale, x = [], jnp.full(3, 2.0), jnp.ones(3)
        @jax.jit
        def f(a):
            calls.append(1)
            h = jnp.sin(a) * scale
            return h.sum()
        f(x)
    """)
    trace = nb.trace("y = f(x)")
    product = next(s for s in trace.ir.walk() if s.name == "mul")
    assert [symbol.name for symbol in product.inputs] == ["%1", "scale"]
    assert nb["calls"] == [1]
    assert not trace.breaks
    assert_same(trace.run({"scale": jnp.zeros(3)})["y"], jnp.zeros(()))


def test_parameters_have_their_names_and_stand_for_the_arguments(nb):
    nb.setup("""
        params, x = {"w": jnp.ones((3, 2)), "b": jnp.ones(2)}, jnp.ones(3)
        f = jax.jit(lambda p, row: p["b"] + row @ p["w"])
        f(params, x)
    """)
    product, total = nb.trace("y = f(params, x)").ir.statements[0].body[0].body
    assert [str(symbol) for symbol in product.inputs] == ["row: f32[3]", "p['w']: f32[3,2]"]
    assert [symbol.name for symbol in total.inputs] == ["p['b']", "%1"]
    assert [symbol.name for symbol in product.params] == ["params['w']"]


def test_jaxpr_from_outside_any_trace_and_another_call_site(nb):
    nb.setup(ARRAYS)
    nb.setup("f = jax.jit(lambda a: jnp.tanh(a))\ndef first(a):\n    return f(a) + 1\nfirst(x)")
    trace = nb.trace("h = x * 2\ny = f(h)")
    assert [(s.path, s.span.line) for s in trace.ir.walk()][1:] == [
        ("jit(lambda)", 3),
        ("jit(lambda)/lambda", 3),
        ("jit(lambda)/lambda", 1),
    ]


@pytest.mark.parametrize("cached", ["yes", "no"])
def test_cond_with_one_cached_branch(nb, cached):
    nb.setup(ARRAYS)
    nb.setup(CASES["cond"]["setup"] + f"jax.lax.cond(True, {cached}, {cached}, x)")
    assert names(nb.trace(CASES["cond"]["cell"]))[2:] == [
        ("transform", "jax.lax.cond"),
        ("call", "yes"),
        ("api", "jax.numpy.sin"),
        ("call", "no"),
        ("method", "mul"),
    ]


def test_scan_body_that_is_traced_twice_shows_once(nb):
    nb.setup(ARRAYS)
    nb.setup("calls = []\ndef body(c, row):\n    calls.append(1)\n    return c + row.sum(), None")
    trace = nb.trace("total, _ = jax.lax.scan(body, 0, x)")
    assert nb["calls"] == [1, 1]
    assert [name for _, name in names(trace)] == ["jax.lax.scan", "body", "sum", "add"]
    assert_same(trace.run()["total"], nb["total"])


@pytest.mark.parametrize("warm_up", ["f(x)", ""], ids=["warm", "cold-at-first"])
def test_calls_in_a_loop_fold_and_are_recovered_at_most_once(nb, monkeypatch, warm_up):
    nb.setup(f"f, x = jax.jit(lambda a: jnp.tanh(a) * 2), jnp.ones(2)\n{warm_up}")
    calls, nest = [], nesting.nest
    monkeypatch.setattr(nesting, "nest", lambda steps: calls.append(1) or nest(steps))
    trace = nb.trace("for _ in range(1000):\n    x = f(x)")
    assert counts(trace) == [[1000]]
    assert len(calls) == 1
    last = trace.ir.statements[0].iteration(999)[0]
    assert [s.name for s in last.body[0].body] == ["jax.numpy.tanh", "mul"]


def test_only_copies_that_do_not_fold_have_a_budget(nb, monkeypatch):
    monkeypatch.setattr(templates, "MOST_COPIED", 6)
    nb.setup("f, x = jax.jit(lambda a: jnp.tanh(a) * 2), jnp.ones(2)\nf(x)")
    assert counts(nb.trace("for _ in range(9):\n    x = f(x)")) == [[9]]
    trace = nb.trace("for i in range(9):\n    x = f(x)\n    y = jnp.ones(i)")
    calls = [s for s in trace.ir.walk(unroll=True) if s.kind == "transform"]
    assert [bool(s.body) for s in calls] == [True] * 3 + [False] * 6
    assert_same(trace.run()["x"], nb["x"])


def test_twelve_blocks_are_one_run_each_way(nb):
    nb.setup(CASES["transformer-step"]["setup"].replace("range(3)]", "range(12)]"))
    nb.setup("step(params, tokens)")
    assert counts(nb.trace(CASES["transformer-step"]["cell"])) == [[12], [12]]


def test_library_call_stays_one_statement(nb):
    nb.setup("import optax\nopt, p = optax.adam(0.1), {'w': jnp.ones(2)}\nstate = opt.init(p)")
    assert names(nb.trace("u, state = opt.update(p, state)")) == [("api", "opt.update")]


@pytest.mark.parametrize("edit", ["", "\n\nx = 1\n", "def f(a):\n    return jnp.cos(a) - 2\n"])
def test_missing_or_stale_source_keeps_lines_and_shapes(nb, tmp_path, edit):
    path = tmp_path / "model.py"
    path.write_text("def f(a):\n    return jnp.sin(a) * 2\n")
    nb.setup(f"exec(compile(open({str(path)!r}).read(), {str(path)!r}, 'exec'))")
    nb.setup("g, x = jax.jit(f), jnp.ones(2)\ng(x)")
    path.write_text(edit)
    linecache.checkcache()
    leaves = nb.trace("y = g(x)").ir.statements[0].body[0].body
    assert [(s.name, s.span.line, s.span.text, str(s.outputs[0].meta)) for s in leaves] == [
        ("sin", 2, "", "f32[2]"),
        ("mul", 2, "", "f32[2]"),
    ]


def test_a_fault_costs_only_the_description(nb, monkeypatch, caplog):
    nb.setup("f, x = jax.jit(lambda a: a * 2), jnp.ones(2)\nf(x)")
    monkeypatch.setattr(backward, "add_passes", lambda *_: 1 / 0)
    trace = nb.trace("y = f(x)")
    assert names(trace) == [("transform", "jit(lambda)")]
    assert_same(trace.run()["y"], nb["y"])
    assert "ZeroDivisionError" in caplog.text
    assert gc.isenabled()
    caplog.clear()


def test_recovery_keeps_no_array_alive(nb):
    nb.setup("f, x = jax.jit(jax.grad(lambda a: jnp.sin(a).sum())), jnp.ones(2)\nf(x)")
    trace = nb.trace("h = x * 2\ny = f(h)\ndone = True")
    references = [weakref.ref(nb["h"]), weakref.ref(nb["y"])]
    nb.setup("del h, y")
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert len(names(trace)) > 4


LAYERS = tomllib.loads((Path(__file__).parent / "cases/warm/layers.toml").read_text())


@pytest.mark.parametrize("name", LAYERS)
def test_layers_are_as_cold(nb, name):
    def layers(trace):
        return [
            (
                re.sub(r"\.(\d+)", r"[\1]", s.path),
                s._node.operation.name,
                [symbol.name for symbol in s.params],
            )
            for s in trace.ir.walk(unroll=True)
            if s.kind == "layer"
        ]

    case = LAYERS[name]
    nb.setup("key, x = jax.random.key(0), jnp.ones((5, 4))\n" + case["setup"])
    cold, warm = nb.trace(case["cell"]), nb.trace(case["cell"])
    assert any(s._node.equations and not s.backward for s in warm.ir.walk())
    assert set(case["paths"]) <= {path for path, _, _ in layers(warm)}
    assert layers(warm) == layers(cold)
    assert counts(warm) == counts(cold)
