"""A row of a table of rules: the arguments under which a JAX function agrees with NumPy's.

Any other call runs on the host. A row's signature has NumPy's names, each with a mark:

| Mark | The function gets |
|---|---|
| none | The constant |
| `-` | Nothing: the result's shape and dtype tell all that it says |
| `$` | An array |
| `&` | An array of the result's dtype |
| `~` | An array of floats, which have 64 bits if it had none |
| `^` | An array of 64-bit floats |
| `%` | The data as it is: a number, a list or an array |

The marked arguments at the front go by position, and all others by name. `out` is handled here.
"""

from __future__ import annotations

import dataclasses
import enum
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.ir.tree import leaves_of
from inspector.rules.arrays.numpy_values import NoFaithfulRuleError, as_array, cast, require_finite
from inspector.rules.registry import Target, expand, register

Function = Callable[..., Any]
Given = Mapping[str, Any]
_DATA_MARKS = "$&~^%"


class Trait(enum.Flag):
    REAL = enum.auto()
    """Only for real operands."""
    NONEMPTY = enum.auto()
    """Only for operands with at least one element."""
    FINITE = enum.auto()
    """The results must be finite: the libraries differ in infinities, NaNs and errors."""
    FINITE_IF_COMPLEX = enum.auto()
    FINITE_OPERANDS = enum.auto()
    RAISES = enum.auto()
    """The original raises on some values."""
    PRODUCT = enum.auto()
    """It sums products. XLA's compiler crashes on some of those with an empty operand."""
    LAPACK = enum.auto()
    """Signs and orders are LAPACK's choice, and JAX calls LAPACK only on the CPU."""


REAL, NONEMPTY, FINITE, FINITE_IF_COMPLEX, FINITE_OPERANDS, RAISES, PRODUCT, LAPACK = Trait
_PLAIN = Trait(0)


@dataclasses.dataclass(frozen=True)
class _Row:
    function: Function
    takes_target: bool
    marks: Mapping[str, str]
    traits: Trait
    when: Callable[[Given], bool] | None

    def _named(self, args: Sequence[Any], kwargs: Given) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for position, name in enumerate(list(self.marks)[: len(args)]):
            if name.endswith("..."):
                given[name] = tuple(args[position:])
                break
            given[name] = args[position]
        return given | dict(kwargs)

    def accepts(self, args: Sequence[Any], kwargs: Given) -> bool:
        given = self._named(args, kwargs)
        data = leaves_of([v for name, v in given.items() if self.marks[name] in _DATA_MARKS])
        if REAL in self.traits and any(map(np.iscomplexobj, data)):
            return False
        if NONEMPTY in self.traits and not (data and all(map(np.size, data))):
            return False
        return self._fits_out(given) and (self.when is None or self.when(given))

    def _fits_out(self, given: Given) -> bool:
        """NumPy computes in one dtype and rounds to another in too many ways to follow."""
        out = given.get("out")
        if type(out) is not np.ndarray:
            return out is None
        if given.get("dtype") is not None:
            return bool(out.dtype == given["dtype"])
        typed = leaves_of([v for name, v in given.items() if self.marks[name] in "&~^"])
        typed = [0 if type(leaf) is range else leaf for leaf in typed if leaf is not None]
        return not typed or out.dtype == np.result_type(*typed)

    def lower(self, target: Target, /, *args: Any, **kwargs: Any) -> Any:
        given = self._named(args, kwargs)
        given = {
            name: _converted(target, self.marks[name], name, value)
            for name, value in given.items()
            if self.marks[name] != "-" and name != "out"
        }
        if PRODUCT in self.traits and any(getattr(x, "size", 1) == 0 for x in leaves_of(given)):
            return jnp.zeros(target.shape, target.dtype)
        if FINITE_OPERANDS in self.traits:
            given = {name: only_finite(target, value) for name, value in given.items()}
        if LAPACK in self.traits:
            if target.is_narrow:
                raise NoFaithfulRuleError("in 32 bits, LAPACK would choose other signs")
            target.require(jax.lax.platform_dependent(cpu=lambda: True, default=lambda: False))
        front: list[Any] = [target] if self.takes_target else []
        is_variadic = any(name.endswith("...") for name in given)
        for name, mark in self.marks.items():
            if name not in given or not (mark in _DATA_MARKS or is_variadic):
                break
            front += given.pop(name) if name.endswith("...") else [given.pop(name)]
            if name.endswith("..."):
                break
        result = self.function(*front, **given)
        if FINITE in self.traits or (FINITE_IF_COMPLEX in self.traits and target.dtype.kind == "c"):
            require_finite(target, *_inexact_arrays(result))
        return result


def only_finite(target: Target, value: Any) -> Any:
    """Requires that, and clears what is not: LAPACK may never return from an infinity."""
    if not isinstance(value, jax.Array) or value.dtype.kind not in "fc":
        return value
    is_finite = jnp.isfinite(value)
    target.require(is_finite)
    return jnp.where(is_finite, value, 0)


def _inexact_arrays(tree: Any) -> list[Any]:
    return [x for x in leaves_of(tree) if isinstance(x, jax.Array) and x.dtype.kind in "fc"]


def _converted(target: Target, mark: str, name: str, value: Any) -> Any:
    if name.endswith("..."):
        return [_converted(target, mark, "", item) for item in value]
    if value is None or mark not in "$&~^":
        return value
    if mark == "&":
        return cast(target, value, target.dtype)
    array = as_array(value)
    if mark == "^" or (mark == "~" and array.dtype.kind not in "fc"):
        return array.astype(np.result_type(target.widest, 1j if array.dtype.kind == "c" else 1.0))
    return array


def _add(names: str, signature: str, function: Function | None, **fields: Any) -> None:
    words = re.findall(r"([-$&~^%]?)([\w.]+)", signature)
    marks = {name: mark or " " for mark, name in words}
    text = re.sub(r"[&~^%]|\b(?=out\b)", "$", signature.replace("-", ""))
    for name in expand(names):
        found = function or operator.attrgetter(name.partition(".")[2])(jnp)
        entry = _Row(found, marks=marks, **fields)
        flags = {"may_raise": RAISES in entry.traits, "needs_lapack": LAPACK in entry.traits}
        register(name, entry.lower, text, accepts=entry.accepts, **flags)


def row(
    names: str,
    signature: str,
    traits: Trait = _PLAIN,
    function: Function | None = None,
    when: Callable[[Given], bool] | None = None,
) -> None:
    """`function` is by default the one of the same name in `jax.numpy`.

    `when` gets the real arguments by name, and may turn the call down as `Rule.accepts` does.
    """
    _add(names, signature, function, takes_target=False, traits=traits, when=when)


def rule(
    names: str,
    signature: str,
    function: Function,
    traits: Trait = _PLAIN,
    when: Callable[[Given], bool] | None = None,
) -> None:
    """Like `row`, for a function that takes the `Target` first."""
    _add(names, signature, function, takes_target=True, traits=traits, when=when)


def option(name: str, *values: Any) -> Callable[[Given], bool]:
    """For `when`: the argument is left out, or is one of these strings, flags or None."""
    return lambda given: given.get(name, values[0]) in values


def gives_floats(given: Given) -> bool:
    """For `when`: neither `dtype` nor `out` asks for integers."""
    asked = [given.get("dtype"), getattr(given.get("out"), "dtype", None)]
    return all(dtype is None or np.dtype(dtype).kind in "fc" for dtype in asked)


def dtype_of(value: Any) -> np.dtype[Any]:
    """For `when`: that of a real argument."""
    return np.asarray(value).dtype


def in_common(*arrays: Any) -> list[Any]:
    """The arrays in the dtype that NumPy promotes them to."""
    dtype = np.result_type(*(array.dtype for array in arrays))
    return [array.astype(dtype) for array in arrays]


def unfused(x: Any) -> Any:
    """Keeps a product from being fused with a sum, where the last bit decides something."""
    return jnp.where(jnp.isnan(x), np.nan, x)
