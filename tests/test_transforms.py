import jax
import jax.numpy as jnp
import numpy as np
import pytest

import inspector
from inspector.rules import jax_internals
from notebook_driver import assert_same


def test_transform_is_a_group_in_the_users_lines(nb):
    nb.setup("""
        def loss(w):
            h = jnp.tanh(w * x)
            return h.sum()
        w, x = jnp.ones(3), jnp.arange(3.0)
    """)
    trace = nb.trace("g = jax.grad(loss)(w)")
    assert [(s.kind, s.name, s.span.line) for s in trace.ir.walk()] == [
        ("transform", "grad(loss)", 2),
        ("call", "loss", 2),
        ("method", "mul", 2),
        ("api", "jax.numpy.tanh", 2),
        ("method", "sum", 3),
        ("call", "backward", 2),
        ("method", "sum", 3),
        ("api", "jax.numpy.tanh", 2),
        ("method", "mul", 2),
    ]
    assert not trace.breaks


def test_replay_runs_none_of_the_users_python(nb):
    nb.setup("""
        calls, scale = [], jnp.ones(2)
        def f(a):
            calls.append(1)
            return (a * a * scale).sum()
    """)
    trace = nb.trace("g = jax.vmap(jax.grad(f))(jnp.ones((3, 2)))")
    nb.setup("scale = None")
    assert_same(trace.run({"scale": jnp.full(2, 3.0)})["g"], jnp.full((3, 2), 6.0))
    assert nb["calls"] == [1]


def test_calls_of_a_jitted_step_fold(nb):
    nb.setup(
        "step = jax.jit(lambda p, i: {'w': p['w'] * 2 + i, 'b': -p['b']})\n"
        "p = {'w': jnp.ones(2), 'b': jnp.ones(3)}\nstep(p, 0)"
    )
    trace = nb.trace("for i in range(20):\n    p = step(p, i)")
    assert [run.count for run in trace.ir.statements[0]._node.runs] == [20]
    assert_same(trace.run()["p"], nb["p"])


def test_donated_input_is_kept(nb):
    nb.setup("f = jax.jit(lambda a: a + 1, donate_argnums=0)\nx = jnp.ones(3)")
    trace, fresh = nb.trace("y = f(x)"), jnp.zeros(3)
    assert nb["x"].is_deleted()
    assert trace.run()["y"].tolist() == [2, 2, 2]
    assert trace.run({"x": fresh})["y"].tolist() == [1, 1, 1]
    assert not fresh.is_deleted()


def test_error_inside_a_transform_is_marked(nb):
    nb.run_traced("jax.jit(lambda a: jnp.sin(a) @ jnp.ones(4))(jnp.ones(3))")
    trace = inspector.last()
    assert (trace.error.statement.name, trace.error.statement.path) == (
        "matmul",
        "jit(lambda)/lambda",
    )
    trace.ir.lint()


def test_callback_under_control_flow_is_not_repeated(nb):
    trace = nb.trace(
        "y = jax.lax.fori_loop(0, 2, lambda i, a: (jax.debug.print('x'), a + 1)[1], 0.0)"
    )
    with pytest.raises(inspector.ReplayError, match="side effects"):
        trace.run()


def test_assumptions_about_jax():
    x, jitted = jnp.ones(2), jax.jit(jnp.sin)
    assert jax_internals.is_jitted(jitted)
    assert not jax_internals.is_jitted(np.sin)
    assert not jax_internals.donates(jitted)
    assert jax_internals.donates(jax.jit(jnp.sin, donate_argnums=0))
    made = [jitted, jax.grad(abs), jax.vmap(abs), abs]
    assert [jax_internals.transform_name(f) for f in made] == ["jit", "grad", "vmap", None]
    assert jax_internals.is_at_helper(x.at)
    assert jax_internals.at_target(x.at[1]) == (x, 1)
    (equation,) = jax.make_jaxpr(jitted)(x).jaxpr.eqns
    assert jax_internals.is_jit_equation(equation)
    assert_same(jax_internals.bind_equation(equation, [x]), [jnp.sin(x)])
