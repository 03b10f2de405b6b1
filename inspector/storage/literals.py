"""Python's own constants, and NumPy's numbers, in strict JSON.

Floats and long integers are strings, which no tool that rewrites JSON rounds or makes another type.
"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from inspector.ir.text import is_spelled_whole
from inspector.storage import metas
from inspector.storage.entries import Entry, Json

_EXACT_IN_JSON = 2**53
_PARSERS: dict[str, Any] = {"int": int, "float": float, "complex": complex}


def write(value: Any) -> Any:
    """Of a constant that `is_spelled_whole`."""
    kind = type(value)
    if kind in (float, complex) or (kind is int and abs(value) >= _EXACT_IN_JSON):
        return {kind.__name__: repr(value)}
    if kind is range:
        return {"range": [write(value.start), write(value.stop), write(value.step)]}
    return {"ellipsis": True} if value is Ellipsis else value


def read(entry: Entry) -> Any:
    if type(entry.value) in (bool, str, type(None)):
        return entry.value
    if type(entry.value) is int:
        return entry.integer(-_EXACT_IN_JSON, _EXACT_IN_JSON)
    for name, parse in _PARSERS.items():
        if name in entry:
            text = entry[name].text()
            try:
                value = parse(text)
            except ValueError:
                entry[name].fail(f"is no {name}: {entry[name].shown}")
            return value if is_spelled_whole(value) else entry.fail("is too long an integer")
    if "range" in entry:
        ends = [read(end) if "range" not in end else None for end in entry["range"]]
        if [type(end) for end in ends] != [int] * 3 or not ends[2]:
            entry.fail("must have a start, a stop and a step")
        return range(*ends)  # type: ignore[arg-type]
    return Ellipsis if "ellipsis" in entry else entry.fail("is no constant")


def write_number(number: Any) -> Json:
    return {"dtype": str(number.dtype), "number": write(number.item())}


def read_number(entry: Entry) -> Any:
    """As a Python number if this installation lacks its dtype."""
    value, dtype = read(entry["number"]), metas.number_dtypes().get(entry["dtype"].text())
    if type(value) not in (bool, int, float, complex):
        entry["number"].fail("must be a number")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            complex(value)
            return value if dtype is None else np.asarray(value, dtype)[()]
    except (ArithmeticError, TypeError, ValueError, Warning):
        entry.fail("has a number that does not fit its dtype")
