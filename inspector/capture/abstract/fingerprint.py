"""Tell whether two jaxprs compute the same, however they nest, order and hoist it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from inspector.ir.meta import is_tracer
from inspector.rules import jax_internals


class Fingerprint(NamedTuple):
    results: list[int]
    scalars: set[int]
    """They cover what a loop only carries from one iteration to the next."""

    def covers(self, recorded: Fingerprint) -> bool:
        """The recorded program lacks what nothing used."""
        return self.results == recorded.results and self.scalars >= recorded.scalars


def fingerprint(closed: Any) -> Fingerprint:
    scalars: set[int] = set()
    arguments = [hash(("argument", i)) for i in range(len(closed.jaxpr.invars))]
    return Fingerprint(_results(closed.jaxpr, closed.consts, arguments, scalars), scalars)


def _results(
    jaxpr: Any, constants: Sequence[Any], arguments: Sequence[int], scalars: set[int]
) -> list[int]:
    hashes = dict(zip(jaxpr.constvars, map(_of_constant, constants), strict=False))
    hashes.update(zip(jaxpr.invars, arguments, strict=True))

    def read(atom: Any) -> int:
        if not isinstance(atom, core.Literal):
            return hashes.get(atom, 0)
        found = _of_constant(atom.val)
        scalars.add(found)
        return found

    for equation in jaxpr.eqns:
        operands, count = list(map(read, equation.invars)), len(equation.outvars)
        inners = [
            _results(inner.jaxpr, inner.constants, list(map(read, inner.operands)), scalars)
            for inner in jax_internals.inner_jaxprs(equation)
        ]
        if jax_internals.only_converts(equation):
            results = operands[:count]
        elif len(inners) == 1 and len(inners[0]) == count:
            results = inners[0]
        elif inners:
            results = [
                hash((operands[0], *(r[i] if len(r) == count else tuple(r) for r in inners)))
                for i in range(count)
            ]
        else:
            options = [(k, v) for k, v in sorted(equation.params.items()) if _counts(k, v)]
            whole = hash((equation.primitive.name, *options, *operands))
            results = [hash((whole, position)) for position in range(count)]
        hashes.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _counts(name: str, option: Any) -> bool:
    """Strides of 1 may also be left out."""
    return _is_numbers(option) and not (name == "strides" and set(option) <= {1})


def _is_numbers(option: Any) -> bool:
    if isinstance(option, tuple):
        return all(map(_is_numbers, option))
    return isinstance(option, (int, float))


def _of_constant(value: Any) -> int:
    if is_tracer(value) or (not hasattr(value, "__array__") and not np.isscalar(value)):
        return 0
    if jax.numpy.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key):
        with jax.ensure_compile_time_eval():
            value = jax.random.key_data(value)
    array = np.asarray(value)
    with np.errstate(all="ignore"):
        return hash(array.astype(np.complex64 if array.dtype.kind == "c" else "f").tobytes())
