"""The policy of mixed precision, for one primitive and for a whole jaxpr."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from inspector.rules import jax_internals
from inspector.rules import jax_interpreters as interpreters

Parameters = Mapping[str, Any]


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LOW = words("dot_general conv_general_dilated ragged_dot_general")
_WIDE = words("""
    reduce_sum reduce_prod reduce_max reduce_min cumsum cumprod cumlogsumexp reduce_window_sum
    exp exp2 expm1 log log2 log1p pow sinh cosh tan erf_inv lgamma digamma
    cholesky lu qr geqrf householder_product svd eigh eig triangular_solve
""")
# They take any floating dtype. A primitive in none of the tables gets the dtypes that it had.
_FOLLOWING = words("""
    add add_any sub mul div rem neg abs sign max min clamp select_n square integer_pow sqrt rsqrt
    cbrt sin cos asin acos atan atan2 tanh asinh acosh atanh logistic erf erfc floor ceil round
    eq ne lt le gt ge is_finite argmax argmin cummax cummin sort top_k one_minus_square
    reshape squeeze transpose broadcast_in_dim rev pad slice dynamic_slice dynamic_update_slice
    gather concatenate split stack unstack tile reduce_window_max reduce_window_min
    copy stop_gradient name sharding_constraint reshard
""")


class Policy(NamedTuple):
    low: np.dtype[Any]
    keeps_types: bool = False
    """Compute as the policy says, but cast each result back to the dtype that it would have had."""

    def keeping_types(self) -> Policy:
        return Policy(self.low, keeps_types=True)


class _Settled(str):
    """The name scope of a product that a policy has cast, which one further out leaves alone."""

    __slots__ = ()


_SETTLED = _Settled("autocast")


@functools.lru_cache(maxsize=64)
def is_real(dtype: Any) -> bool:
    """Whether it is a floating dtype that autocast may change, and so has 16 bits or more."""
    return isinstance(dtype, np.dtype) and jnp.issubdtype(dtype, np.floating) and dtype.itemsize > 1


def is_half(dtype: Any) -> bool:
    return is_real(dtype) and dtype.itemsize == 2


def dtype_of(value: Any) -> Any:
    return getattr(jax.typeof(value), "dtype", None)


def cast(value: Any, dtype: Any) -> Any:
    """Only from one floating dtype to another."""
    own = dtype_of(value)
    is_other = is_real(own) and is_real(dtype) and own != dtype
    return jax.lax.convert_element_type(value, dtype) if is_other else value


def widened(value: Any) -> Any:
    """An array of 16-bit floats in float32, and anything else as it is."""
    return value.astype(np.float32) if is_half(getattr(value, "dtype", None)) else value


def _as_typed(value: Any, aval: Any) -> Any:
    if not is_real(getattr(aval, "dtype", None)):
        return value
    if jax.typeof(value).weak_type and not aval.weak_type:
        return jax.lax.convert_element_type(value, aval.dtype)
    return cast(value, aval.dtype)


def evaluate(policy: Policy, closed: Any, arguments: Sequence[Any]) -> list[Any]:
    """Like `eval_jaxpr`. Floating arguments may have other dtypes than the jaxpr was made for."""

    def apply(equation: Any, operands: list[Any]) -> list[Any]:
        with interpreters.at_source(equation), equation.ctx.manager:
            return _equation(policy, equation, operands)

    results = interpreters.interpret(closed, arguments, apply)
    # Only the policy's own weak types must not get out.
    return [
        _as_typed(value, atom.aval) if policy.keeps_types or _is_weak(value) else value
        for atom, value in zip(interpreters.opened(closed)[0].outvars, results, strict=True)
    ]


def _is_weak(value: Any) -> bool:
    return bool(getattr(jax.typeof(value), "weak_type", False))


def _equation(policy: Policy, equation: Any, operands: list[Any]) -> list[Any]:
    name, transforms = equation.primitive.name, jax_internals.name_stack(equation)[1]
    if "transpose" in transforms:
        # So a gradient has the dtype of its parameter.
        policy = policy.keeping_types()
    is_settled = name in _LOW and _is_settled(equation)
    is_known = name in _RULES or name in interpreters.CUSTOM_CALLS
    if policy.keeps_types or is_settled or not is_known:
        operands = [_as_typed(x, v.aval) for x, v in zip(operands, equation.invars, strict=True)]
    if is_settled or not is_known:
        return jax_internals.bind_equation(equation, operands)
    if name in interpreters.CUSTOM_CALLS:
        return _custom_call(policy, equation, operands)
    return _RULES[name](policy, _Call(equation.primitive, operands, equation.params, equation))


def _is_settled(equation: Any) -> bool:
    return any(type(scope) is _Settled for scope in jax_internals.name_stack(equation)[0])


class _Call(NamedTuple):
    primitive: Any
    operands: Sequence[Any]
    parameters: Parameters
    equation: Any = None
    """None for a primitive that running code binds, on the operands that it really has."""

    def bind(self, operands: Sequence[Any] | None = None, **changes: Any) -> list[Any]:
        operands = self.operands if operands is None else operands
        return interpreters.bind(self.primitive, operands, {**self.parameters, **changes})

    def written_dtypes(self) -> list[Any]:
        """The operands' dtypes, as the code that bound it saw them."""
        if self.equation is None:
            return [dtype_of(operand) for operand in self.operands]
        return [getattr(atom.aval, "dtype", None) for atom in self.equation.invars]

    def promoted(self) -> list[Any]:
        """The floating operands in one dtype. A jaxpr's scalar literals count as Python's."""
        atoms = self.equation.invars if self.equation else [None] * len(self.operands)
        reals = [(x, a) for x, a in zip(self.operands, atoms, strict=True) if is_real(dtype_of(x))]
        if len({dtype_of(x) for x, _ in reals}) < 2:
            return list(self.operands)
        strong = [x for x, atom in reals if not (_is_weak(x) or _is_scalar_literal(atom))]
        dtype = functools.reduce(jnp.promote_types, map(dtype_of, strong or [x for x, _ in reals]))
        return [cast(operand, dtype) for operand in self.operands]


def _is_scalar_literal(atom: Any) -> bool:
    return isinstance(atom, core.Literal) and not getattr(atom.aval, "shape", ())


def apply(policy: Policy, primitive: Any, operands: Sequence[Any], parameters: Parameters) -> Any:
    """Like `primitive.bind`."""
    rule = _RULES.get(primitive.name)
    if rule is None:
        return primitive.bind(*operands, **parameters)
    results = rule(policy, _Call(primitive, operands, parameters))
    return results if primitive.multiple_results else results[0]


def _product(policy: Policy, call: _Call) -> list[Any]:
    written, asked = call.written_dtypes()[:2], call.parameters["preferred_element_type"]
    dtypes = [*written, *([] if asked is None else [np.dtype(asked)])]
    inexact = [dtype for dtype in dtypes if jnp.issubdtype(dtype, np.inexact)]
    if not (any(map(is_real, written)) and all(map(is_real, inexact))):
        return call.bind([*map(cast, call.operands, call.written_dtypes())])
    usual = functools.reduce(jnp.promote_types, inexact) if asked is None else dtypes[-1]
    # Wide results of narrow operands were asked for in so many words.
    is_explicit = written[0] == written[1] and is_half(written[0]) and not is_half(usual)
    operands = [jax.lax.convert_element_type(x, policy.low) for x in call.operands[:2]]
    with jax_internals.name_scope(_SETTLED):
        (result,) = call.bind(
            [*operands, *call.operands[2:]],
            preferred_element_type=usual if is_explicit else policy.low,
            precision=None,
        )
    return [cast(result, usual) if policy.keeps_types else result]


def _wide(policy: Policy, call: _Call) -> list[Any]:
    operands = [cast(x, np.dtype("f4")) if is_half(dtype_of(x)) else x for x in call.operands]
    results = call.bind(call._replace(operands=operands).promoted())
    dtype = dtype_of(call.operands[0])
    return [cast(result, dtype) for result in results] if policy.keeps_types else results


def _following(policy: Policy, call: _Call) -> list[Any]:
    if policy.keeps_types or call.primitive.name == "sort":
        return call.bind()
    return call.bind(call.promoted())


def _convert(policy: Policy, call: _Call) -> list[Any]:
    (operand,), new = call.operands, call.parameters["new_dtype"]
    if policy.keeps_types or not is_real(new):
        return call.bind()
    own, origin = dtype_of(operand), interpreters.origin(call.equation)
    # `jnp.sum` and `jnp.tensordot` end by converting to the dtype that they expected.
    if own == np.float32 and is_half(new) and interpreters.is_in_reduction(origin):
        return [operand]
    if own == policy.low and interpreters.is_in_contraction(origin):
        return [operand]
    if call.equation is None or interpreters.is_asked_for(origin):
        return call.bind()
    # A promotion to the dtype that the other operand had when the jaxpr was made.
    if _is_weak(operand) or not jnp.issubdtype(own, np.inexact):
        return call.bind(weak_type=True)
    return [operand] if is_half(own) and call.written_dtypes() == [new] else call.bind()


_restaged: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()


def _restage(policy: Policy, jaxpr: Any, dtypes: Sequence[Any], results: Sequence[Any] = ()) -> Any:
    """`jaxpr` under the policy, for operands of these dtypes. Its first results get `results`."""
    avals = [variable.aval for variable in interpreters.opened(jaxpr)[0].invars]
    types = tuple(
        aval.update(dtype=dtype, weak_type=False)
        if is_real(dtype) and dtype != aval.dtype
        else aval
        for aval, dtype in zip(avals, dtypes, strict=True)
    )

    def run(*arguments: Any) -> list[Any]:
        values = evaluate(policy, jaxpr, arguments)
        return [*map(cast, values, results), *values[len(results) :]]

    # The same jaxpr object is what lets JAX find its compiled code again.
    known, key = _restaged.setdefault(jaxpr, {}), (policy, types, tuple(results))
    if key not in known:
        known[key] = interpreters.restage(jaxpr, run, types)
    return known[key]


def _dtypes(atoms: Sequence[Any]) -> list[Any]:
    return [getattr(atom.aval, "dtype", None) for atom in atoms]


def _value_dtypes(operands: Sequence[Any]) -> list[Any]:
    """None for a reference, whose dtype is fixed."""
    return [dtype_of(x) if type(jax.typeof(x)) is jax.core.ShapedArray else None for x in operands]


def _call(policy: Policy, call: _Call) -> list[Any]:
    key = interpreters.jaxpr_key(call.parameters)
    if key not in call.parameters:
        return call.bind()
    jaxpr = _restage(policy, call.parameters[key], _value_dtypes(call.operands))
    return call.bind(**{key: jaxpr})


def _scan(policy: Policy, call: _Call) -> list[Any]:
    body, carry = call.parameters["jaxpr"], interpreters.scan_carry(call.parameters)
    carried = _dtypes(body.jaxpr.invars)[carry.start : carry.stop]
    operands = list(call.operands)
    operands[carry.start : carry.stop] = map(cast, operands[carry.start : carry.stop], carried)
    return call.bind(operands, jaxpr=_restage(policy, body, _value_dtypes(operands), carried))


def _while(policy: Policy, call: _Call) -> list[Any]:
    test, body = call.parameters["cond_jaxpr"], call.parameters["body_jaxpr"]
    first, carried = call.parameters["cond_nconsts"], _dtypes(body.jaxpr.outvars)
    start = len(call.operands) - len(carried)
    operands = [*call.operands[:start], *map(cast, call.operands[start:], carried)]
    dtypes = _value_dtypes(operands)
    return call.bind(
        operands,
        cond_jaxpr=_restage(policy, test, dtypes[:first] + dtypes[start:]),
        body_jaxpr=_restage(policy, body, dtypes[first:], carried),
    )


def _cond(policy: Policy, call: _Call) -> list[Any]:
    branches, dtypes = call.parameters["branches"], _value_dtypes(call.operands[1:])
    free = (_dtypes(_restage(policy, branch, dtypes).jaxpr.outvars) for branch in branches)
    joined = [
        functools.reduce(jnp.promote_types, each) if is_real(each[0]) else None
        for each in zip(*free, strict=True)
    ]
    return call.bind(branches=tuple(_restage(policy, b, dtypes, joined) for b in branches))


def _custom_call(policy: Policy, equation: Any, operands: list[Any]) -> list[Any]:
    """The function follows the policy, and its rule runs in the dtypes that it was made for."""

    def original(*arguments: Any) -> list[Any]:
        typed = [_as_typed(x, v.aval) for x, v in zip(arguments, equation.invars, strict=True)]
        return jax_internals.bind_equation(equation, typed)

    @jax.custom_jvp
    def function(*arguments: Any) -> list[Any]:
        return evaluate(policy, equation.params["call_jaxpr"], arguments)

    @function.defjvp
    def _(primals: Any, tangents: Any) -> tuple[list[Any], list[Any]]:
        results = function(*primals)
        changes = jax.jvp(original, primals, tangents)[1]
        return results, [
            cast(change, dtype_of(result)) if is_real(dtype_of(result)) else change
            for change, result in zip(changes, results, strict=True)
        ]

    return function(*operands)


_RULES: dict[str, Callable[[Policy, _Call], list[Any]]] = {
    **dict.fromkeys(_LOW, _product),
    **dict.fromkeys(_WIDE, _wide),
    **dict.fromkeys(_FOLLOWING, _following),
    **dict.fromkeys(interpreters.CALLS, _call),
    "convert_element_type": _convert,
    "scan": _scan,
    "while": _while,
    "cond": _cond,
}
