"""What capture and recovery assume of JAX."""

import inspect

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import io_callback

from inspector.capture.library.routes import Route, route_of
from inspector.rules import jax_internals
from inspector.rules.effects import Effect, effect_of
from inspector.rules.names import qualified_name
from inspector.rules.staged.programs import Program

X = jnp.ones(2)


def square(a):
    return (a * a).sum()


def equations(function, *args):
    return jax.make_jaxpr(function)(*args).jaxpr.eqns


def codes(equation):
    return [code for code, _ in jax_internals.frames_of(jax_internals.traceback_of(equation))]


def above(equation, function):
    found = codes(equation)
    return found[: found.index(function.__code__)]


def test_traceback_ends_at_the_traced_function():
    (call,) = equations(jax.jit(square), X)
    (inner,) = jax_internals.inner_jaxprs(call)
    assert jax_internals.only_calls(call)
    assert inner.operands == list(call.invars)
    assert codes(inner.jaxpr.eqns[0])[0] is square.__code__
    assert any(map(jax_internals.binds_a_primitive, codes(inner.jaxpr.eqns[0])))
    assert jax_internals.signature(inner.jaxpr) == ("square", __file__, ("a",), [""])


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (jax.grad(square), ["grad"]),
        (jax.value_and_grad(square), ["value_and_grad"]),
        (jax.vmap(jax.grad(jax.grad(square))), ["vmap", "grad", "grad"]),
        (lambda a: jax.vmap(jax.vmap(square))(a[None]), ["vmap", "vmap"]),
        (jax.jacfwd(jax.jacfwd(square)), ["jacfwd", "jacfwd"]),
        (jax.hessian(square), ["jacfwd", "jacrev"]),
        (lambda a: jax.vjp(square, a)[0], ["vjp"]),
        (lambda a: jax.jvp(square, [a], [a]), ["jvp"]),
    ],
)
def test_transforms_show_in_frames(function, names):
    first = next(e for e in equations(function, X) if square.__code__ in codes(e))
    assert jax_internals.transforms_in(above(first, square)) == names


@pytest.mark.parametrize(
    "inner", ["vmap.<locals>.f.<locals>.flat", "_vmap.<locals>.flat", "_vmap.<locals>.f.<locals>.g"]
)
def test_a_transform_may_take_several_frames(inner):
    template = inspect.unwrap(jax.grad).__code__
    frames = [template.replace(co_qualname=name) for name in ("vmap.<locals>.f", inner)]
    assert jax_internals.transforms_in(frames) == ["vmap"]
    assert jax_internals.transforms_in(frames * 2) == ["vmap", "vmap"]


def test_callers_of_callbacks():
    mapped = equations(lambda a: jax.tree.map(square, [a]), X)[0]
    assert any(map(jax_internals.maps_over_a_tree, above(mapped, square)))

    def add(a, b):
        return a + b

    scan = equations(lambda a: jax.lax.associative_scan(add, a), X)
    called = next(equation for equation in scan if add.__code__ in codes(equation))
    assert jax_internals.calls_back(above(called, add)[1:])


def test_backward_equations_keep_scopes_and_tracebacks():
    def scoped(a):
        with jax_internals.name_scope("mark"):
            return square(a)

    last = equations(jax.grad(scoped), X)[-1]
    assert jax_internals.name_stack(last) == (("mark",), ("transpose", "jvp"))
    assert square.__code__ in codes(last)
    assert jax_internals.sums_cotangents(last)


def test_checkpoint_marks_what_it_computes_again():
    last = equations(jax.grad(jax.checkpoint(lambda a: jnp.sin(a).sum())), X)[-1]
    first = jax_internals.inner_jaxprs(last)[0].jaxpr.eqns[0]
    assert jax_internals.equation_transform(last) == "checkpoint"
    assert jax_internals.RECOMPUTED_SCOPE in jax_internals.name_stack(first)[0]


def test_branches_and_loops_come_in_the_users_order():
    def inner_names(function):
        inner = jax_internals.inner_jaxprs(equations(function, X)[-1])
        assert all(len(i.operands) == len(i.jaxpr.invars) for i in inner)
        return [jax_internals.signature(i.jaxpr).name for i in inner]

    def total(a):
        return a.sum()

    assert inner_names(lambda a: jax.lax.cond(a[0] > 0, square, total, a)) == ["square", "total"]
    assert inner_names(lambda a: jax.lax.switch(1, [square, total], a)) == ["square", "total"]
    assert inner_names(lambda a: jax.lax.while_loop(lambda b: b < a[0], square, 2.0))[1] == "square"


def test_a_program_keeps_the_sources_of_its_equations():
    closed = jax.make_jaxpr(jax.jit(square))(X)
    first = equations(Program(closed, lambda _: False), X)[0]
    (call,) = jax_internals.name_stack(first)[0]
    assert codes(first)[0] is square.__code__
    assert call.traceback is jax_internals.traceback_of(closed.jaxpr.eqns[0])


def test_functions_that_only_name_a_scope():
    made = [jax.named_scope("a")(square), jax.named_call(square), jax.grad(square), square]
    assert [jax_internals.only_names_a_scope(f) for f in made] == [True, True, False, False]
    assert jax_internals.jitted_function(jax.jit(square)) is square


def test_where_functions_are_defined():
    treedef = jax.tree.structure([1])
    for function in (jax.dtypes.result_type, treedef.unflatten, jax.api_util.debug_info):
        assert route_of(function) is Route.NATIVE
    for function in (jax.lax.add_p.bind, jax.core.eval_jaxpr):
        assert route_of(function) is Route.RECORD
    compiled = jax.jit(square).lower(X).compile()
    for function in (jax.config.update, io_callback, compiled.__call__):
        assert effect_of(qualified_name(function)) is Effect.UNKNOWN


def test_eagerly_leaves_a_transform():
    seen = []

    def function():
        with jax_internals.eagerly():
            seen.append((jax_internals.is_eager(), int(jax.numpy.ones(2).sum())))
        seen.append(jax_internals.is_eager())

    jax.jit(function)()
    assert seen == [(True, 2), False]
