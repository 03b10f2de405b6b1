"""Tell whether a spelling computes what a rule computes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from inspector.rules.jax_internals import is_jit_equation
from inspector.runtime.source import library

_MOST_ELEMENTS = 1 << 24
_MOST_OPERANDS = 2048
_FEW_ELEMENTS = 16
_ROUNDINGS = 16
_SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 49.0, 1e-30, 1e30, np.inf, -np.inf, np.nan]


def traced(text: str, names: Sequence[str], types: Sequence[Any]) -> Any:
    """The jaxpr of an expression over these variables, or None if JAX does not take it."""
    function = eval(f"lambda {', '.join(names)}: {text}", library.namespace())
    try:
        with warnings.catch_warnings(action="error"):
            return jax.make_jaxpr(function)(*types)
    except Exception:
        return None


def is_same_program(ours: Any, theirs: Any) -> bool:
    """Whether two closed jaxprs apply the same primitives, for the results that `ours` has."""
    terms: dict[Hashable, int] = {}
    inputs = [terms.setdefault(position, len(terms)) for position in range(len(ours.in_avals))]
    first, second = (_terms(closed, inputs, terms) for closed in (ours, theirs))
    return first == second[: len(first)]


def _terms(closed: Any, inputs: Sequence[Any], terms: dict[Hashable, int]) -> list[int]:
    """A number for each result, which is equal for those that are computed alike."""

    def term(*key: Hashable) -> int:
        return terms.setdefault(key, len(terms))

    def constant(value: Any, aval: Any) -> int:
        if jnp.issubdtype(aval.dtype, jax.dtypes.extended):
            return term(id(value))
        return term(aval.dtype, aval.shape, np.asarray(value, aval.dtype).tobytes())

    def read(atom: Any) -> int:
        return constant(atom.val, atom.aval) if isinstance(atom, core.Literal) else known[atom]

    jaxpr = closed.jaxpr
    known: dict[Any, int] = dict(zip(jaxpr.invars, inputs, strict=True))
    known |= {v: constant(c, v.aval) for v, c in zip(jaxpr.constvars, closed.consts, strict=True)}
    for equation in jaxpr.eqns:
        operands, name = list(map(read, equation.invars)), equation.primitive.name
        types = [(v.aval.shape, v.aval.dtype) for v in (*equation.invars, *equation.outvars)]
        if is_jit_equation(equation):
            results = _terms(equation.params["jaxpr"], operands, terms)
        elif name in ("convert_element_type", "copy") and types[0] == types[1]:
            results = operands
        else:
            options = sorted((k, _text(v)) for k, v in equation.params.items() if _matters(k, v))
            results = [
                term(name, *options, *types, *operands, n) for n in range(len(equation.outvars))
            ]
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _matters(name: str, value: Any) -> bool:
    """The types of the results are compared anyway."""
    is_type = "sharding" in name or name in ("weak_type", "preferred_element_type")
    return not is_type and not hasattr(value, "call_wrapped")


def _text(option: Any) -> str:
    return f"({', '.join(map(_text, option))})" if type(option) is tuple else str(option)


class Probes:
    """A rule's results on awkward inputs. Its jaxpr gives `count` results, and then conditions."""

    def __init__(self, rule: Any, count: int) -> None:
        self._rule, self._count = rule, count
        self._run = _compiled(rule)

    def agree(self, spelled: Any) -> bool:
        types = self._rule.in_avals
        size = sum(aval.size for aval in (*types, *self._rule.out_avals))
        is_opaque = any(jnp.issubdtype(aval.dtype, jax.dtypes.extended) for aval in types)
        if is_opaque or size > _MOST_ELEMENTS or len(types) > _MOST_OPERANDS:
            return False
        run, compared = _compiled(spelled), 0
        for is_tame, inputs in _inputs(types):
            wanted = self._run(*inputs)
            if all(wanted[self._count :]):
                compared += 1
                pairs = zip(run(*inputs), wanted, strict=False)
                if not all(_is_close(*map(np.asarray, pair), is_tame=is_tame) for pair in pairs):
                    return False
        return compared > 0


def _compiled(closed: Any) -> Callable[..., Any]:
    return jax.jit(core.jaxpr_as_fun(closed))


def _inputs(types: Sequence[Any]) -> Iterator[tuple[bool, list[Any]]]:
    rng = np.random.default_rng(0)
    sizes = [aval.size for aval in types] or [0]
    # A scalar shows only one value in each round.
    rounds = 24 if min(sizes) < _FEW_ELEMENTS and sum(sizes) < 1 << 14 and len(sizes) < 16 else 2
    for kind in ["positive", "signed", "special", "wide"] * rounds:
        with np.errstate(all="ignore"):
            inputs = [_sample(kind, aval.shape, aval.dtype, rng) for aval in types]
        yield kind in ("positive", "signed"), inputs


def _sample(kind: str, shape: tuple[int, ...], dtype: Any, rng: np.random.Generator) -> Any:
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < {"positive": 1, "wide": 0.05}.get(kind, 0.5))
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if kind == "wide":
            return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
        low, high = {"positive": (0, 2), "signed": (-2, 3), "special": (-70, 70)}[kind]
        return np.asarray(rng.integers(max(low, limits.min), high, shape), dtype)
    if kind == "positive":
        parts = rng.uniform(0.1, 0.9, (2, *shape))
        if len(shape) > 1 and shape[-1] == shape[-2]:
            # So that the rules for matrices vouch for it.
            parts = parts + shape[-1] * np.eye(shape[-1])
    elif kind == "wide":
        parts = rng.normal(size=(2, *shape)) * 10.0 ** rng.integers(-9, 10, (2, *shape))
    else:
        parts = rng.choice(_SPECIAL if kind == "special" else np.arange(-6, 7) / 2, (2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype)


def _is_close(got: Any, wanted: Any, *, is_tame: bool) -> bool:
    if not jnp.issubdtype(wanted.dtype, np.inexact):
        return bool(np.array_equal(got, wanted))
    tolerance = _ROUNDINGS * float(jnp.finfo(wanted.dtype).eps)  # type: ignore[no-untyped-call]
    got, wanted = (x.astype(complex if x.dtype.kind == "c" else float) for x in (got, wanted))
    with np.errstate(all="ignore"):
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) * is_tame
        return bool(np.allclose(got, wanted, tolerance, tolerance * scale, equal_nan=True))
