"""An operand's values over a loop. Most count up, or are the result of the iteration before."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from inspector.storage.entries import Entry

_SHORTEST = 4


def write(values: list[Any]) -> list[Any]:
    """A stretch with a constant step becomes one item."""
    items: list[Any] = []
    start = 0
    while start < len(values):
        stop = start + 1
        step = _step(values[start], values[stop]) if stop < len(values) else None
        while stop < len(values) and step is not None:
            if _step(values[stop - 1], values[stop]) != step:
                break
            stop += 1
        if stop - start < _SHORTEST:
            items.append(values[start])
            start += 1
        else:
            items.append({"from": values[start], "step": step, "count": stop - start})
            start = stop
    return items


def _step(a: Any, b: Any) -> int | None:
    if type(a) is not type(b):
        return None
    if type(a) is int:
        return int(b - a)
    if type(a) is dict and "value" in a and "value" in b:
        return int(b["value"] - a["value"]) if a | {"value": b["value"]} == b else None
    # Python takes 1 for True, also inside a list.
    return 0 if a == b and not (type(a) is dict and "each" in a) else None


def length(entry: Entry) -> int:
    return sum(item["count"].integer(1) if "from" in item else 1 for item in entry)


def read(entry: Entry) -> Iterator[Entry]:
    for item in entry:
        if "from" not in item:
            yield item
            continue
        first, step = item["from"], item["step"].integer(-(2**62), 2**62)
        is_symbol = "value" in first
        start = (first["value"] if is_symbol else first).integer(-(2**62)) if step else 0
        for offset in range(item["count"].integer(1)):
            number = start + offset * step
            value = first.value | {"value": number} if is_symbol and step else number
            yield Entry(value, item, "from") if step else first
