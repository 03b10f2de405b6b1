"""Explain why a device failed: which statement, and with which buffers."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax

from inspector.errors import DeviceError
from inspector.ir.nodes import Symbol
from inspector.ir.statement import Statement
from inspector.runtime.hardware import devices, platforms
from inspector.runtime.hardware.speed import Speed
from inspector.runtime.loops.blocks import Loop
from inspector.runtime.loops.lowering import dtype_of
from inspector.runtime.planning.parts import Part
from inspector.runtime.planning.tables import Row, Site, rows_of
from inspector.runtime.running.evaluation import uses_x64

_MOST_BUFFERS = 3
_SECONDS_TO_SEARCH = 20
_LONGEST_CAUSE = 300


class Buffer(NamedTuple):
    """An array, with the statement that makes it or else first reads it."""

    nbytes: int
    symbol: Symbol
    statement: Statement

    def __str__(self) -> str:
        is_named = self.symbol.name and not self.symbol.name.startswith("%")
        name = self.symbol.name if is_named else f"`{self.statement.span.one_line(40)}`"
        return f"{name} {self.symbol.meta} ({size_text(self.nbytes)}, {self.statement.span})"


def size_text(nbytes: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if nbytes < 1000:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1024
    return f"{nbytes:,.1f} PiB"


def is_out_of_memory(error: BaseException) -> bool:
    is_jaxs = isinstance(error, (jax.errors.JaxRuntimeError, ValueError))
    return is_jaxs and any(sign in str(error) for sign in ("RESOURCE_EXHAUSTED", "Out of memory"))


def is_of_callback(error: BaseException) -> bool:
    """Whether a host op raised. XLA keeps only the text of its exception."""
    is_jaxs = isinstance(error, (jax.errors.JaxRuntimeError, ValueError))
    return is_jaxs and "callback error" in str(error).partition("\n")[0].lower()


def is_of_device(error: BaseException) -> bool:
    """For what compiling or running a part raised."""
    is_refusal = isinstance(error, (jax.errors.JaxRuntimeError, NotImplementedError))
    return is_refusal or is_out_of_memory(error)


def explain(error: BaseException, parts: Sequence[Part], device: Any, speed: Speed) -> DeviceError:
    """`parts` are those that it may come from."""
    name, buffers = devices.label(device), largest_buffers(parts, speed)
    if is_out_of_memory(error):
        where = f" at {buffers[0].statement._where()}" if buffers else ""
        headline = f"{name} ran out of memory{where}."
    else:
        headline = f"{name} could not compile or run {_culprit(parts, device, speed)}."
    listing = f" The largest buffers are {', '.join(map(str, buffers))}." if buffers else ""
    return DeviceError(f"{headline}{listing} XLA says: {first_line(error)}")


def first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0][:_LONGEST_CAUSE]


def rows_in(parts: Iterable[Part]) -> Iterator[Row]:
    for part in parts:
        yield from rows_of([s if isinstance(s, Row) else s.repeat for s in part.compiled])


def one_for_each_site(parts: Iterable[Part]) -> list[Row]:
    """Without Python's arithmetic, which compiles only in a loop."""
    by_site: dict[Site, Row] = {}
    for row in rows_in(parts):
        if row.node.place == "device":
            by_site.setdefault(row.site, row)
    return list(by_site.values())


def largest_buffers(parts: Sequence[Part], speed: Speed) -> list[Buffer]:
    """As the program has them. XLA may fuse some away, and needs scratch space besides."""
    seen: dict[int, tuple[Symbol, Statement]] = {}
    for row in rows_in(parts):
        for symbol in (*row.node.symbols(), *row.node.outputs):
            seen.setdefault(symbol.id, (symbol, row.statement))
    loops = [step for part in parts for step in part.compiled if isinstance(step, Loop)]
    stacks = [(s.symbol, x.repeat.loop) for x in loops for s in (*x.stacked_in, *x.stacked_out)]
    with jax.enable_x64(True):
        buffers = [
            Buffer(size * dtype_of(symbol.meta, speed).itemsize, symbol, statement)
            for symbol, statement in (*seen.values(), *stacks)
            if symbol.meta.is_array and isinstance(size := symbol.meta.size, int)
        ]
    return sorted(buffers, key=lambda buffer: -buffer.nbytes)[:_MOST_BUFFERS]


def span_of(parts: Sequence[Part]) -> str:
    statements = [row.statement for row in rows_in(parts)]
    if len(statements) < 2:
        return statements[0]._where() if statements else "the program"
    return f"the statements from {statements[0]._where()} to {statements[-1]._where()}"


def _culprit(parts: Sequence[Part], device: Any, speed: Speed) -> str:
    """XLA seldom says which statement it was, so each is compiled alone."""
    platform, deadline = devices.platform_of(device), time.monotonic() + _SECONDS_TO_SEARCH
    for row in one_for_each_site(parts):
        if time.monotonic() > deadline:
            break
        if _fails_alone(row, device, speed):
            inner = platforms.innermost(row.statement, platform, speed)
            statement, found = next(inner, (row.statement, None))
            return statement._where() + (f", since {found.reason}" if found else "")
    return span_of(parts)


def _fails_alone(row: Row, device: Any, speed: Speed) -> bool:
    try:
        with (
            jax.enable_x64(uses_x64(row.node)),
            jax.default_device(devices.local(device)),
            warnings.catch_warnings(action="ignore"),
        ):
            function, arguments = platforms.alone(row.node, speed)
            function.lower(*arguments).compile()
    except Exception as error:
        return is_of_device(error)
    return False
