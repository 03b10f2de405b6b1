"""The optimized HLO of a statement or a group, compiled for the default device. Nothing runs."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from typing import Any

import jax

from inspector.interpreter import Interpreter
from inspector.ir.nodes import Symbol
from inspector.ir.statement import Statement
from inspector.ir.text import counted
from inspector.runtime import primitives
from inspector.runtime.running.evaluation import Lowering, LoweringError

MOST_STATEMENTS = 3000
_MOST_LETTERS = 200_000
# Source positions would point into the replay, and not at the user's code.
_POSITIONS = re.compile(
    r', metadata=\{(?:"[^"]*"|[^}"])*\}'
    r"|^(?:FileNames|FunctionNames|FileLocations|StackFrames)\n(?:.+\n)*\n*",
    re.MULTILINE,
)


class _TooManyError(Exception):
    pass


class _Steps(Interpreter):
    """Collects what XLA would get, and counts what it would not."""

    def __init__(self) -> None:
        super().__init__()
        self.compiled: list[Statement] = []
        self.on_host = 0

    def step(self, statement: Statement) -> None:
        node = statement._node
        if node.place == "device" and not (node.is_guard or node.raised):
            self.compiled.append(statement)
        elif not node.implicit:
            self.on_host += 1
        if len(self.compiled) + self.on_host > MOST_STATEMENTS:
            raise _TooManyError


def optimized(statement: Statement) -> dict[str, str]:
    """`text` is the HLO, and `note` says what it is of, or why there is none."""
    if statement._ir is not None and statement._ir._is_loaded:
        return _none("This trace was loaded from a file, which has no functions to compile.")
    # XLA sees a transform whole, and its statements only describe it.
    whole = next((s for s in statement._chain() if s.kind == "transform"), statement)
    steps = _Steps()
    try:
        steps.run([whole])
    except _TooManyError:
        return _none(f"This has over {MOST_STATEMENTS:,} statements. Select a part of it.")
    if not steps.compiled:
        return _none("XLA compiles nothing for this.")
    symbols = (s for step in steps.compiled for s in (*step._node.symbols(), *step._node.outputs))
    if any(type(size) is not int for symbol in symbols for size in symbol.meta.shape):
        return _none("XLA compiles for fixed sizes, and these are not.")
    try:
        text = _compile(steps.compiled, whole.outputs)
    except (LoweringError, TypeError, ValueError) as error:
        return _none(f"This could not be compiled. {error.__cause__ or error}"[:1000])
    subject = "Compiled alone" if whole is statement else f"All of `{whole.span.one_line(40)}`"
    notes = [f"{subject}, for {jax.default_backend()}."]
    if steps.on_host:
        notes.append(f"Without {counted(steps.on_host, 'statement')} that XLA does not compute.")
    if len(text) > _MOST_LETTERS:
        notes.append(f"Only its first {_MOST_LETTERS:,} characters are shown.")
    return {"text": text[:_MOST_LETTERS], "note": " ".join(notes)}


def _none(reason: str) -> dict[str, str]:
    return {"text": "", "note": reason}


def _compile(steps: list[Statement], exported: Sequence[Symbol]) -> str:
    made = {symbol.id: symbol for step in steps for symbol in step._node.outputs}
    read = {symbol.id: symbol for step in steps for symbol in step._node.symbols()}
    inputs = [symbol for number, symbol in read.items() if number not in made]
    outputs = [
        number for number, symbol in made.items() if number not in read or symbol in exported
    ]

    def statements(*arguments: Any) -> list[Any]:
        lowering = Lowering({s.id: value for s, value in zip(inputs, arguments, strict=True)})
        lowering.run(steps)
        return [lowering.values[number] for number in outputs]

    with jax.enable_x64(True), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        lowered = jax.jit(statements).lower(*(primitives._abstract(s.meta) for s in inputs))
        return _POSITIONS.sub("", lowered.compile().as_text() or "").strip()
