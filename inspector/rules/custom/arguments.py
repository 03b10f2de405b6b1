"""Split the arguments of an op into data and what is fixed when compiling."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from inspector.errors import OpError
from inspector.ir.meta import NUMBER_TYPES, MetaInfo, is_array

_DATA = object()


@dataclasses.dataclass(frozen=True)
class Layout:
    """The arguments with holes for their data. The types keep `1`, `1.0` and `True` apart."""

    tree: Any
    leaves: tuple[Any, ...]
    types: tuple[type, ...]

    def fill(self, data: Iterable[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        given = iter(data)
        filled: tuple[tuple[Any, ...], dict[str, Any]] = self.tree.unflatten(
            [next(given) if leaf is _DATA else leaf for leaf in self.leaves]
        )
        return filled

    def check_hashable(self, name: str) -> None:
        for leaf in self.leaves:
            try:
                hash(leaf)
            except TypeError:
                raise OpError(
                    f"{name} got a {type(leaf).__name__}. An argument that is no array is fixed "
                    "when JAX compiles, and so must be hashable."
                ) from None


def is_data_number(kind: type, position: int, operands: int) -> bool:
    """For a positional argument of an op whose signature has that many operands."""
    return kind in (float, complex) or (position < operands and kind in NUMBER_TYPES)


def split(
    args: Sequence[Any], kwargs: Mapping[str, Any], operands: int
) -> tuple[list[Any], Layout]:
    """The data begin with the positional arguments, in order."""
    marked = (
        _Number(arg) if is_data_number(type(arg), position, operands) else arg
        for position, arg in enumerate(args)
    )
    leaves, tree = jax.tree.flatten((tuple(marked), kwargs))
    data = []
    for position, leaf in enumerate(leaves):
        if type(leaf) is _Number or is_array(leaf):
            data.append(leaf.value if type(leaf) is _Number else leaf)
            leaves[position] = _DATA
    return data, Layout(tree, tuple(leaves), tuple(map(type, leaves)))


@dataclasses.dataclass(slots=True)
class _Number:
    value: Any


def is_numpy(value: Any) -> bool:
    return issubclass(type(value), (np.ndarray, np.generic))


def meta_of(value: Any) -> MetaInfo:
    """Alike for NumPy and JAX. Only a Python number, traced or not, is weakly typed."""
    if is_numpy(value):
        return MetaInfo(value.shape, value.dtype)
    aval = jax.typeof(value)
    return MetaInfo(aval.shape, aval.dtype, weak_type=aval.weak_type and not aval.shape)


def check_width(name: str, array: Any) -> None:
    """For a NumPy array that goes to JAX along with JAX's own."""
    narrow = jax.dtypes.canonicalize_dtype(array.dtype)
    if narrow == array.dtype:
        return
    advice = "Cast it yourself, pass only NumPy arrays, or turn jax_enable_x64 on."
    if narrow.kind in "iu" and not np.array_equal(array.astype(narrow), array):
        raise OpError(f"{name} got {MetaInfo.of(array)} with values beyond {narrow}. {advice}")
    if narrow.kind in "fc" and array.ndim:
        message = f"{name} got {MetaInfo.of(array)} beside JAX arrays, and narrows it to {narrow}."
        warnings.warn(f"{message} {advice}", stacklevel=4)
