"""The arguments of a rule, read as shapes, as sizes, or as tiny arrays.

Dtypes come from the library itself: it is called on tiny arrays of the same dtypes and ranks.
"""

from __future__ import annotations

import functools
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from inspector.ir.meta import NUMBER_TYPES, Holder, MetaInfo, is_array
from inspector.meta.numpy import sizes
from inspector.meta.numpy.sizes import UNKNOWN, NoMetaRuleError, Shape, is_symbolic, refuse

_NUMBERS = {kind.__name__: kind for kind in NUMBER_TYPES}
_GENERATORS = {"Generator": np.random.default_rng, "RandomState": np.random.RandomState}


def array(shape: Shape, dtype: Any, holder: Holder = "ndarray") -> MetaInfo:
    dtype = np.dtype(dtype)
    known = tuple(None if size is UNKNOWN else size for size in shape)
    return MetaInfo(known, dtype, not _is_floating(dtype), holder=holder)


@functools.lru_cache(maxsize=64)
def _is_floating(dtype: Any) -> bool:
    return MetaInfo((), dtype).is_floating


def is_numeric(dtype: Any) -> bool:
    """Times count. With text, records and objects, values have a say in shapes and dtypes."""
    return isinstance(dtype, np.dtype) and dtype.kind not in "OSUT" and dtype.type is not np.void


def element_or_array(shape: Shape, dtype: Any) -> MetaInfo:
    if not shape and not is_numeric(dtype):
        refuse("the type of an element depends on its value")
    return array(shape, dtype, "ndarray" if shape else "scalar")


def is_known(value: Any) -> bool:
    """Whether it is a constant throughout."""
    if isinstance(value, (tuple, list)):
        return all(map(is_known, value))
    return type(value) is not MetaInfo and not is_symbolic(value)


def is_number(value: Any) -> bool:
    """Whether it is a Python number, which NumPy promotes weakly."""
    if type(value) is MetaInfo:
        return not value.is_array and value.dtype in _NUMBERS
    return type(value) in NUMBER_TYPES or is_symbolic(value)


def as_meta(value: Any) -> MetaInfo:
    """What `np.asarray` makes of it, except that a NumPy scalar stays one."""
    if type(value) is MetaInfo and value.is_array:
        return value
    if is_array(value):
        return MetaInfo.of(value)
    if is_number(value) or isinstance(value, (str, bytes)):
        return MetaInfo.of(np.asarray(tiny(value)))
    if isinstance(value, range):
        return array((len(value),), int if value else float)
    if not isinstance(value, (tuple, list)):
        refuse(f"the shape of {value if type(value) is MetaInfo else type(value)} is unknown")
    if NUMBER_TYPES.issuperset(map(type, value)):
        return MetaInfo.of(np.asarray(value))
    parts = [as_meta(part) for part in value]
    shape = sizes.same_shape(*map(shape_of, parts))
    return array((len(parts), *shape), functools.reduce(np.promote_types, (p.dtype for p in parts)))


def shape_of(value: Any) -> Shape:
    if is_number(value):
        return ()
    return tuple(UNKNOWN if size is None else size for size in as_meta(value).shape)


def items_of(value: Any) -> list[Any]:
    """The parts of a sequence, or the rows of an array."""
    if isinstance(value, (tuple, list)):
        return list(value)
    length, *rest = sizes.ranked(shape_of(value), 1)
    if type(length) is not int or length > 10_000:
        refuse(f"it takes {length} rows one by one")
    return [element_or_array(tuple(rest), as_meta(value).dtype)] * length


def size_of(value: Any) -> Any:
    """An integer argument as a size, or a sequence of them as a tuple."""
    if value is None or is_symbolic(value):
        return value
    if isinstance(value, (tuple, list, range)):
        return tuple(map(size_of, value))
    if type(value) is not MetaInfo:
        return size_of(value.tolist()) if getattr(value, "ndim", 0) else operator.index(value)
    if as_meta(value).dtype.kind not in "iub":
        raise TypeError(f"{value} cannot be interpreted as an integer")
    return tuple(map(size_of, items_of(value))) if value.shape else UNKNOWN


def as_result(size: Any) -> Any:
    """A size as Python code sees it."""
    return MetaInfo.of(0) if size is UNKNOWN else size


def tiny(value: Any, extent: int = 1, fill: int = 1) -> Any:
    """A stand-in with `extent` elements on each axis. Its matrices are invertible."""
    if is_symbolic(value):
        return fill
    if type(value) is MetaInfo and not value.is_array:
        if value.dtype in _GENERATORS:
            return _generator(value.dtype)
        return (_NUMBERS.get(value.dtype) or refuse(f"a {value} is not understood"))(fill)
    if type(value) is not MetaInfo and not isinstance(value, (tuple, list, range, np.ndarray)):
        return tiny(MetaInfo.of(value), extent, fill) if _is_jax(value) else value
    meta = as_meta(value)
    if not is_numeric(meta.dtype):
        refuse(f"the elements of {meta} are not numbers")
    if extent > 1 and len(meta.shape) > 8:
        refuse("it has too many axes")
    made = np.full((extent,) * len(meta.shape), fill)
    if extent > 1 and made.ndim > 1:
        made *= np.eye(extent, dtype=int)
    made = made.astype(meta.dtype)
    return made[()] if meta.holder == "scalar" else made


def _is_jax(value: Any) -> bool:
    return is_array(value) and not isinstance(value, np.generic)


@functools.cache
def _generator(kind: str) -> Any:
    return _GENERATORS[kind](0)


def probe(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call the library on stand-ins. Only errors about types and axes hold for the real call."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return function(*args, **kwargs)
    except (TypeError, OverflowError, np.exceptions.AxisError):
        raise
    except Exception as error:
        raise NoMetaRuleError(f"its dtype is unknown: {error}") from error


def described(sample: Any, shape: Any) -> Any:
    """A probe's result with the real shape. A list has one shape for each of several results."""
    if isinstance(sample, (tuple, list)):
        shapes = shape if type(shape) is list else [shape] * len(sample)
        if len(shapes) != len(sample):
            refuse("the number of its results is unknown")
        parts = map(described, sample, shapes)
        return getattr(type(sample), "_make", type(sample))(parts)
    if sample is None:
        return None
    if type(sample) in NUMBER_TYPES and shape == ():
        return MetaInfo.of(sample)
    is_plain = type(sample) is np.ndarray or isinstance(sample, np.generic)
    if not is_plain or type(shape) is list or sample.ndim != len(shape):
        refuse("the form of its result is unknown")
    if not is_numeric(sample.dtype):
        refuse("its result holds text, records or objects")
    return array(shape, sample.dtype, "ndarray" if type(sample) is np.ndarray else "scalar")
