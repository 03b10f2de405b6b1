"""Spell a number that differs between iterations, by the counters of the loops around it."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from inspector.runtime.loops.series import Series
from inspector.runtime.planning.tables import Repeat, Table, rows_of
from inspector.runtime.source.code import Code, Text
from inspector.runtime.source.literals import call, literal

_HEADER = re.compile(r"for (\w+) in (?:range\((?:(\d+),)?[^,]*\)(?::|$))?")
_KINDS = {"b": "bool", "i": "int", "f": "float", "c": "complex"}


class Counter(NamedTuple):
    """A loop's variable, which counts from `start`."""

    variable: Text
    start: int


def counter_of(code: Code, repeat: Repeat, depth: int) -> Counter:
    """Where the user's loop is over a plain range, it has that one's name and values."""
    header = _HEADER.match(repeat.loop.span.one_line(200))
    if header is None or "range" not in header[0]:
        return Counter(code.variable("ijk"[depth % 3]), 0)
    first = next(rows_of(repeat.body)).indices[0, len(repeat.loop.indices) :]
    start = int(header[2] or 0) + int(first[0] if len(first) else 0)
    return Counter(code.variable(header[1]), start if start < 2**20 else 0)


def affine(series: Series, counters: Sequence[Counter], shift: int = 0) -> str:
    """The first slope is for the executions of the whole program, of which a file has one."""
    assert series.slopes is not None
    pairs = [pair for pair in zip(series.slopes[1:], counters, strict=True) if pair[0]]
    base = series.base + shift - sum(slope * counter.start for slope, counter in pairs)
    terms = [
        (slope, counter.variable if abs(slope) == 1 else f"{abs(slope)} * {counter.variable}")
        for slope, counter in pairs
    ] + [(base, str(abs(base)))] * bool(base or not pairs)
    terms.sort(key=lambda term: term[0] < 0)
    return "".join(f" {'-' if sign < 0 else '+'} {text}" for sign, text in terms).lstrip(" +")


def spell(
    code: Code, series: Series, counters: Sequence[Counter], tables: Sequence[Table], execution: str
) -> str:
    """`tables` has the counters' values, and `execution` is the position in them."""
    if series.slopes is not None:
        return affine(series, counters)
    table = series.table
    with np.errstate(all="ignore"):
        for counter, counts in zip(counters, tables[1:], strict=True):
            for text, values in _formulas(table, counter.variable, counts + counter.start):
                if values.dtype == table.dtype and values.tobytes() == table.tobytes():
                    return text
    stored = code.constant("TABLE", call("np.array", [table.tolist()]))
    return f"_number(jnp.asarray({stored})[{execution}], {_KINDS[table.dtype.kind]})"


def _formulas(table: Table, variable: str, counts: Table) -> Iterator[tuple[str, Table]]:
    """Those that people write: a clipped position, a multiple of the counter, or a fraction."""
    if table.dtype.kind == "i":
        low, high = int(table.min()), int(table.max())
        for sign, at in itertools.product((1, -1), np.flatnonzero(np.diff(table))[:1]):
            base = int(table[at] - sign * counts[at])
            line = affine(Series(table, base, (0, sign)), [Counter(Text(variable), 0)])
            text = f"_number(jnp.clip({line}, {low}, {high}), int)"
            yield text, np.clip(base + sign * counts, low, high)
    for shift in range(3) if table.dtype.kind == "f" else ():
        text, values = f"({variable} + {shift})" if shift else variable, counts + shift
        rounded = (table[-1] / values[-1], table[-1] * values[-1], values[-1] / table[-1])
        factor, above, below = (float(f"{number:.12g}") for number in rounded)
        yield f"{literal(factor)} * {text}", factor * values
        yield f"{literal(above)} / {text}", above / values
        yield f"{text} / {literal(below)}", values / below
