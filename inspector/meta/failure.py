"""The exception that ended the traced code, explained."""

from __future__ import annotations

import dataclasses
import re
import traceback
import types
from collections.abc import Iterator, Mapping
from typing import Any

from inspector.ir.meta import MetaInfo, is_array
from inspector.ir.nodes import Symbol
from inspector.ir.origins import is_user_file
from inspector.ir.statement import Statement, data_symbols
from inspector.meta import mismatches
from inspector.meta.mismatches import transforms
from inspector.meta.operands import Operands, quoted, users_span

_MOST_OPERANDS = 12


def explain(
    statement: Statement, message: str = "", numbers: Mapping[Symbol, Any] | None = None
) -> str:
    """Where a statement is, which axes of its operands disagree, and where each operand came from.

    It needs only the operands' metas. `message` is the library's error, if there was one, and
    `numbers` has the values of Python operands, such as the sizes in a `reshape`.
    """
    operands = Operands(statement)
    mismatch = mismatches.describe(statement, operands, message, numbers or {})
    node = statement._node
    read = statement.inputs if node.operation.style == "group" else data_symbols(node)
    rows = [symbol for symbol in dict.fromkeys(read) if symbol.meta.is_array]
    lines = [*_place(statement, statement.path), *filter(None, [mismatch])]
    # Those that the mismatch names come first, since a transform may be given hundreds.
    if len(rows) > _MOST_OPERANDS:
        rows.sort(key=lambda symbol: f"`{symbol.name}`" not in (mismatch or ""))
    lines += [f"  {operands.row(symbol)}" for symbol in rows[:_MOST_OPERANDS]]
    if len(rows) > _MOST_OPERANDS:
        lines.append(f"  and {len(rows) - _MOST_OPERANDS} more")
    return "\n".join(lines)


def _place(statement: Statement, path: str) -> Iterator[str]:
    yield f"{f'In {path}, at' if path else 'At'} {quoted(statement.span)}"
    if (span := users_span(statement)) != statement.span:
        yield f"called from {quoted(span)}"


@dataclasses.dataclass(frozen=True)
class Failure:
    """The exception that ended the traced code, and the array statement that raised it, if any."""

    exception: BaseException
    statement: Statement | None
    message: str

    @property
    def headline(self) -> str:
        return f"{type(self.exception).__name__}: {self.message}"

    @property
    def explanation(self) -> str:
        """What the exception's own message does not say; empty without a statement."""
        if self.statement is None:
            return ""
        if self.statement.name == "raise" and not self.statement._node.operands:
            return "\n".join(self._explain_line(self.statement))
        return explain(self.statement, self.message)

    def _explain_line(self, statement: Statement) -> Iterator[str]:
        """Plain Python raised, as in an `assert` or a layer's own check, so frames must tell."""
        frames = [frame for frame, _ in traceback.walk_tb(self.exception.__traceback__)]
        frames = [frame for frame in frames if is_user_file(frame.f_code.co_filename)]
        path = "/".join(filter(None, map(_function_name, frames)))
        yield from _place(statement, statement.path or path)
        yield from filter(None, [transforms.parameter(self.message)])
        variables = {**frames[-1].f_globals, **frames[-1].f_locals} if frames else {}
        # What the line assigns has no value yet, or an old one.
        read = re.sub(r"^[\w, ]+=(?!=)", "", statement.span.text)
        for name in dict.fromkeys(re.findall(r"(?<![\w.])[^\W\d]\w*", read)):
            if is_array(value := variables.get(name)):
                yield f"  {_row(statement, name, value)}"

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.headline.rstrip(), self.explanation]))


def _function_name(frame: types.FrameType) -> str:
    owner, _, name = frame.f_code.co_qualname.rpartition(".")
    name = owner.rpartition(".")[2] if name == "__call__" else name
    return "" if name.startswith("<") else name


def _row(statement: Statement, name: str, value: Any) -> str:
    """With the origin of the latest symbol of that name, if that has the same shape and dtype."""
    text, ir = f"{name}: {MetaInfo(value.shape, value.dtype)}", statement._ir
    if ir is None:
        return text
    symbols = [*ir.inputs, *(symbol for s in ir.walk() for symbol in s._node.outputs)]
    latest = next((symbol for symbol in reversed(symbols) if symbol.name == name), None)
    if latest is None or str(latest) != text:
        return text
    maker = ir.producer(latest)
    # In a loop, a later iteration may have made it.
    if maker is not None and maker.indices:
        return f"{text}, from {quoted(users_span(maker))}"
    return Operands(statement).row(latest)
