"""Which results of a NumPy operation are one of its arguments, or a view of one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from inspector.ir.meta import MetaInfo, is_ndarray
from inspector.ir.nodes import Operation
from inspector.meta.numpy import indexing
from inspector.rules.effects import written_arguments

# As for arrays in C order, since an unfilled array has no order.
_VIEWS = """
    T mT real imag view reshape ravel transpose permute_dims matrix_transpose swapaxes moveaxis
    rollaxis expand_dims flip fliplr flipud rot90 diagonal broadcast_to sliding_window_view split
    array_split hsplit vsplit dsplit unstack rearrange ix_
"""
_PASSING = """
    asarray asanyarray asarray_chkfinite ascontiguousarray require squeeze real atleast_1d
    atleast_2d atleast_3d broadcast_arrays
"""
_SHARING = frozenset((_VIEWS + _PASSING).split())
_COPYING_BY_DEFAULT = frozenset({"array", "astype"})


def _name(operation: Operation) -> str:
    return operation.last_name


def is_in_place(operation: Operation) -> bool:
    name = operation.name
    return operation.style == "operator" and name[0] == "i" and name not in ("invert", "in")


def returned(operation: Operation, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The arguments that it writes, which are its results if it has any."""
    if is_in_place(operation):
        return [args[0]]
    name = f"ndarray.{operation.name}" if operation.style != "function" else operation.name
    return written_arguments(name, operation.function, args, kwargs)


def may_pass(operation: Operation) -> bool:
    """Whether it returns its argument itself if that needs no change."""
    return _name(operation) in (*_PASSING.split(), *_COPYING_BY_DEFAULT)


def may_share(operation: Operation, kwargs: Mapping[str, Any]) -> bool:
    """Whether it makes a view of some arrays. For others it may copy."""
    name = _name(operation)
    return name in _SHARING or name == "diag" or (name in _COPYING_BY_DEFAULT and "copy" in kwargs)


def has_several_sources(operation: Operation) -> bool:
    return _name(operation).startswith(("atleast_", "broadcast_arrays", "ix_"))


def source(
    operation: Operation, args: Sequence[Any], kwargs: Mapping[str, Any], position: int
) -> Any:
    """The argument that a result may be a view of."""
    return [*args, *kwargs.values(), None][position if has_several_sources(operation) else 0]


def shares(
    operation: Operation,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    result: MetaInfo,
    position: int = 0,
) -> bool:
    """Whether a result has the memory of its `source`."""
    name, array = _name(operation), source(operation, args, kwargs, position)
    if not is_ndarray(array) or result.holder != "ndarray":
        return False
    if name == "getitem":
        parts = indexing.parts_of(args[1])
        kinds = {"integers" if is_ndarray(part) else indexing.kind_of(part) for part in parts}
        return kinds.isdisjoint(("integers", "mask"))
    if name in ("imag", "diag"):
        return bool(array.dtype.kind == "c" if name == "imag" else array.ndim == 2)
    if kwargs.get("copy", name in _COPYING_BY_DEFAULT):
        return False
    is_converted = array.dtype != result.dtype and name not in ("view", "real")
    return (name in _SHARING or name in _COPYING_BY_DEFAULT) and not is_converted
