"""The code of a file before it is tidied. Each variable is assigned once, and has no name yet.

All source text is put together from our own words, placeholders and `literals.literal`, so that
nothing of the user's is ever parsed as code.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

_PREFIX = "__v"


class UnspellableError(Exception):
    """Says why, as a clause about the statement."""


class Text(str):
    """Source text, as against a string that is data."""

    __slots__ = ()


class Group(NamedTuple):
    """One call of a function of the user's."""

    key: Any
    name: str


@dataclasses.dataclass(eq=False)
class Line:
    target: ast.expr | None
    value: ast.expr
    scope: tuple[Group, ...] = ()
    contexts: tuple[str, ...] = ()
    is_fixed: bool = False
    """It checks or changes something, and so stays where it is."""
    is_cheap: bool = False
    """It may be repeated at each use."""


@dataclasses.dataclass(eq=False)
class Function:
    name: str
    parameters: list[str]
    body: list[Item]
    result: ast.expr
    scope: tuple[Group, ...] = ()


Item: TypeAlias = Line | Function


class Code:
    """Collects items in `body`, and what they need at the file's top level."""

    def __init__(self) -> None:
        self.hints: dict[str, str | None] = {}
        """For each placeholder, the name that it would like. A temporary has none."""
        self.body: list[Item] = []
        self.functions: dict[str, Function] = {}
        self.constants: dict[str, str] = {}
        """The placeholder for each text."""
        self.scope: tuple[Group, ...] = ()
        self.contexts: tuple[str, ...] = ()
        self._by_outline: dict[str, str] = {}

    def variable(self, hint: str | None = None) -> Text:
        name = Text(f"{_PREFIX}{len(self.hints)}")
        self.hints[name] = hint if hint and not hint.startswith("%") else None
        return name

    def assign(self, target: str | None, value: str, **flags: bool) -> None:
        parsed = None if target is None else parse(target)
        self.body.append(Line(parsed, parse(value), self.scope, self.contexts, **flags))

    def let(self, hint: str | None, value: str, **flags: bool) -> Text:
        self.assign(name := self.variable(hint), value, **flags)
        return name

    def effect(self, value: str) -> None:
        self.assign(None, value, is_fixed=True)

    def constant(self, hint: str, value: str) -> Text:
        if value not in self.constants:
            self.constants[value] = self.variable(hint)
        return Text(self.constants[value])

    @contextlib.contextmanager
    def nested(self, scope: tuple[Group, ...] = ()) -> Iterator[list[Item]]:
        """Collect the body of another function."""
        outer = self.body, self.scope, self.contexts
        self.body, self.scope, self.contexts = [], scope, ()
        try:
            yield self.body
        finally:
            self.body, self.scope, self.contexts = outer

    def define(self, hint: str, parameters: list[str], body: list[Item], result: ast.expr) -> Text:
        """A function at the top level. Those that differ only in their variables are one."""
        function = Function("", parameters, body, result)
        outline = hint + self._outline(function, {})
        if outline not in self._by_outline:
            function.name = self._by_outline[outline] = self.variable(hint)
            self.functions[function.name] = function
        return Text(self._by_outline[outline])

    def _outline(self, function: Function, numbers: dict[str, str]) -> str:
        def numbered(name: str) -> ast.expr:
            return ast.Name(numbers.get(name, name))

        for name in function.parameters:
            numbers[name] = f"_{len(numbers)}"
        parts = [str(len(function.parameters))]
        for item in function.body:
            for name in defined(item):
                numbers[name] = f"_{len(numbers)}"
            if isinstance(item, Function):
                parts.append(f"({self._outline(item, numbers)})")
            else:
                sides = (side for side in (item.target, item.value) if side)
                parts += [*item.contexts, *(ast.unparse(substituted(s, numbered)) for s in sides)]
        return "\n".join([*parts, ast.unparse(substituted(function.result, numbered))])


def parse(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def packed(parts: Sequence[str]) -> str:
    """One value as itself, and any other number of them as a tuple."""
    return parts[0] if len(parts) == 1 else as_tuple(parts)


def as_tuple(parts: Iterable[str]) -> str:
    return f"({''.join(f'{part}, ' for part in parts)})"


def blanks(count: int) -> list[Text]:
    """Placeholders for a spelling that serves any operands."""
    return [Text(f"{_PREFIX}_{position}") for position in range(count)]


def filled(spelling: str, operands: Sequence[str]) -> str:
    given = dict[str, str](zip(blanks(len(operands)), operands, strict=True))
    return ast.unparse(substituted(parse(spelling), lambda name: parse(given.get(name, name))))


def is_placeholder(name: str) -> bool:
    return name.startswith(_PREFIX)


def variables(node: ast.AST | None) -> list[str]:
    """From left to right, with repeats."""
    if isinstance(node, ast.Name):
        return [node.id] if is_placeholder(node.id) else []
    return [name for part in ast.iter_child_nodes(node) for name in variables(part)] if node else []


def defined(item: Item) -> list[str]:
    return [item.name] if isinstance(item, Function) else variables(item.target)


def used(item: Item) -> list[str]:
    if isinstance(item, Line):
        return variables(item.value)
    return free(item.body, variables(item.result), item.parameters)


def free(body: Sequence[Item], results: Iterable[str] = (), bound: Iterable[str] = ()) -> list[str]:
    own = {*bound, *(name for item in body for name in defined(item))}
    read = dict.fromkeys([*(name for item in body for name in used(item)), *results])
    return [name for name in read if name not in own]


def substituted(node: Any, replacement: Callable[[str], ast.expr]) -> Any:
    """A copy, with each placeholder replaced."""
    if isinstance(node, list):
        return [substituted(part, replacement) for part in node]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.Name) and is_placeholder(node.id):
        return replacement(node.id)
    return type(node)(**{k: substituted(v, replacement) for k, v in ast.iter_fields(node)})
