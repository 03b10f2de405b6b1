"""Fill in a NumPy scalar after it was handed out. This rests on CPython's object layout."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any

import numpy as np

_HEADER = object.__basicsize__


@functools.cache
def can_fill(dtype: np.dtype[Any]) -> bool:
    """A self-test, which only reads. `np.True_` is shared, and so could never be filled."""
    if sys.implementation.name != "cpython" or dtype.kind not in "iufc":
        return False
    sample, twin = dtype.type(77), dtype.type(77)
    return (
        sample is not twin
        and type(sample).__basicsize__ >= _HEADER + dtype.itemsize
        and ctypes.string_at(id(sample) + _HEADER, dtype.itemsize) == sample.tobytes()
    )


def unfilled(dtype: np.dtype[Any]) -> Any:
    return dtype.type(77 if dtype.kind in "iu" else np.nan)


def fill(scalar: Any, value: Any) -> None:
    data = np.asarray(value, scalar.dtype).tobytes()
    assert can_fill(scalar.dtype)
    assert len(data) == scalar.dtype.itemsize
    ctypes.memmove(id(scalar) + _HEADER, data, len(data))
