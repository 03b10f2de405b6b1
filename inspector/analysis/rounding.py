"""How far two computations of one value may lie apart for rounding alone."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.ir.meta import is_array
from inspector.ir.nodes import Node
from inspector.runtime.binding.equality import same_value

# In units of the dtype's epsilon. XLA's `log1p` of a float64 is off by over a hundred.
_ROUNDINGS_OF_DOUBLES = 256
_ROUNDINGS = 16
_ROUNDINGS_OF_HALVES = 4


@dataclasses.dataclass(frozen=True)
class Gap:
    """The elements that differ, told by the worst of them."""

    error: float
    """The absolute difference. It is infinite where only one side is finite."""
    original: Any
    replayed: Any
    index: tuple[int, ...] = ()
    elements: int = 1
    size: int = 1

    @property
    def relative_error(self) -> float:
        is_scaled = math.isfinite(self.error) and self.original
        return float(self.error / abs(self.original)) if is_scaled else math.inf

    def __str__(self) -> str:
        at = f" at {list(self.index)}" if self.index else ""
        text = f"{self.replayed!s} instead of {self.original!s}{at}"
        if math.isfinite(self.error):
            text += f", an error of {self.error:.3g}"
        if math.isfinite(self.relative_error):
            text += f" ({self.relative_error:.2g} of the value)"
        return text + (f"; {self.elements} of {self.size} elements differ" * (self.size > 1))


def is_inexact(value: Any) -> bool:
    if is_array(value):
        return bool(jnp.issubdtype(value.dtype, np.inexact))
    return type(value) in (float, complex)


def _limits(value: Any) -> Any:
    return jnp.finfo(getattr(value, "dtype", type(value)))  # type: ignore[no-untyped-call]


def epsilon(value: Any) -> float:
    return float(_limits(value).eps) if is_inexact(value) else 0.0


def smallest_normal(value: Any) -> float:
    return float(_limits(value).tiny) if is_inexact(value) else 0.0


def _wide(value: Any) -> Any:
    array = np.asarray(value)
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def magnitude(value: Any) -> float:
    """That of its largest finite element."""
    if not is_inexact(value):
        return 0.0
    sizes = np.abs(_wide(value))
    return float(np.max(sizes, initial=0.0, where=np.isfinite(sizes)))


def gap(original: Any, replayed: Any, allowed: Any = 0.0) -> Gap | None:
    """None if no element is off by more than `allowed`. Only floats may be off at all."""
    is_numeric = is_inexact(original) or (
        is_array(original) and getattr(original.dtype, "kind", "") in ("b", "i", "u")
    )
    if not is_numeric:
        return None if same_value(original, replayed) else Gap(math.inf, original, replayed)
    a, b = np.asarray(original), np.asarray(replayed)
    if a.shape != b.shape:
        return Gap(math.inf, f"the shape {a.shape}", f"the shape {b.shape}")
    x, y = _wide(a), _wide(b)
    errors = np.where(np.isfinite(x) & np.isfinite(y), np.abs(x - y), np.inf)
    differs = a != b
    if is_inexact(original):
        differs = differs & ~(np.isnan(x) & np.isnan(y)) & (np.isinf(errors) | (errors > allowed))
    if not differs.any():
        return None
    index = tuple(map(int, np.unravel_index(np.argmax(np.where(differs, errors, -1)), a.shape)))
    return Gap(float(errors[index]), a[index], b[index], index, int(differs.sum()), a.size)


def _roundings(value: Any) -> int:
    if epsilon(value) < 1e-10:
        return _ROUNDINGS_OF_DOUBLES
    return _ROUNDINGS if epsilon(value) < 1e-4 else _ROUNDINGS_OF_HALVES


def of_elements(value: Any) -> Any:
    """What a function of single elements may be off by."""
    return _roundings(value) * epsilon(value) * np.abs(_wide(value)) if is_inexact(value) else 0.0


def of_program(value: Any) -> float:
    """What many statements together may be off by: the second half of the digits."""
    return max(math.sqrt(epsilon(value)) * magnitude(value), smallest_normal(value))


def of_statement(
    node: Node, operands: Sequence[Any], result: Any, compute: Callable[[list[Any]], Any]
) -> Any:
    """What `compute` may be off by, given how much it magnifies a rounding of its operands.

    That covers cancellation and ill-conditioned problems, without a table of operations.
    """
    moved: Any = 0.0
    for seed in (None, 0):
        sides = (compute([_nudged(x, sign, seed) for x in operands]) for sign in (1, -1))
        # A jump, as in `floor`, shows on one side only, and excuses nothing.
        moved = np.fmax(moved, np.minimum(*(np.abs(_wide(x) - _wide(result)) for x in sides)))
    if _is_elementwise(node):
        return of_elements(result) + _roundings(result) * moved
    # Roundings add up like a random walk. Sums of 16-bit floats are kept in 32 bits.
    terms = max(_terms(x, result) for x in (result, *operands) if is_array(x) or x is result)
    growth = 1.0 if _roundings(result) == _ROUNDINGS_OF_HALVES else math.sqrt(terms)
    return _roundings(result) * growth * (epsilon(result) * magnitude(result) + magnitude(moved))


def _terms(operand: Any, result: Any) -> int:
    shape = np.shape(operand)
    return max(1, *shape, math.prod(shape) // max(np.size(result), 1))


def _nudged(value: Any, sign: int, seed: int | None) -> Any:
    if not (is_array(value) and is_inexact(value)):
        return value
    signs = 1 if seed is None else np.random.default_rng(seed).choice((-1, 1), value.shape)
    nudged = np.asarray(_wide(value) * (1 + 2 * epsilon(value) * sign * signs)).astype(value.dtype)
    if isinstance(value, jax.Array):
        with jax.enable_x64(True):
            return jax.device_put(nudged, value.sharding)
    return nudged if isinstance(value, np.ndarray) else nudged[()]


def _is_elementwise(node: Node) -> bool:
    operation = node.operation
    if operation.style == "operator":
        return "matmul" not in operation.name
    return isinstance(operation.function, np.ufunc) and operation.function.signature is None
