"""From a frame of a traceback to the expression that was running, and what surrounds it."""

from __future__ import annotations

import ast
import dataclasses
import dis
import itertools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from inspector.capture.functions import current_source
from inspector.capture.rewrite import syntax
from inspector.ir.source import Span

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
BINDINGS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.NamedExpr, ast.Return)
_ITERATING = ("GET_ITER", "FOR_ITER", "UNPACK_SEQUENCE", "UNPACK_EX")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_EVALUATION_ORDER: dict[type, tuple[str, ...]] = {
    ast.Assign: ("value", "targets"),
    ast.AnnAssign: ("value",),
    ast.For: ("iter", "target", "body", "orelse"),
    ast.comprehension: ("iter", "target", "ifs"),
    ast.DictComp: ("generators", "key", "value"),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.GeneratorExp), ("generators", "elt")),
}


@dataclasses.dataclass(eq=False)
class Loop:
    """A `for`, a `while` or a comprehension. An iteration has the ranks `start` to `stop`."""

    node: Any
    name: str
    span: Span
    start: int = 0
    stop: int = 0

    @property
    def header(self) -> Any:
        """What has its `target` and `iter`; None for a `while`."""
        if isinstance(self.node, COMPREHENSIONS):
            return self.node.generators[0]
        return self.node if isinstance(self.node, ast.For) else None


@dataclasses.dataclass(eq=False)
class Place:
    """An expression or a statement of a function. Without a source, `node` is None."""

    function: Function
    node: Any
    rank: int
    """Rises in the order of evaluation."""
    loops: tuple[Loop, ...] = ()
    arms: tuple[tuple[ast.AST, str], ...] = ()
    """Each `if` around it, and the side that it is on."""
    managers: tuple[ast.expr, ...] = ()
    """What the `with` blocks around it entered."""
    returns: ast.AST | None = None
    """The `return` that it is a part of."""
    is_iterated: bool = False
    """Python takes rows out of an array here."""
    known_span: Span | None = None

    @property
    def span(self) -> Span:
        if self.known_span is None:
            self.known_span = self.function.span(self.node)
        return self.known_span

    @property
    def takes_next_item(self) -> bool:
        return self.is_iterated and bool(self.loops) and self.rank < self.loops[-1].start

    @property
    def maps(self) -> bool:
        """Whether it runs `map` or `reduce`, which call a function and leave no frame."""
        if not isinstance(self.node, ast.Call):
            return False
        calls = [node for node in (self.node, *self.node.args) if isinstance(node, ast.Call)]
        names = (
            getattr(call.func, "id", None) or getattr(call.func, "attr", None) for call in calls
        )
        return any(name in ("map", "reduce", "starmap") for name in names)

    def excludes(self, other: Place) -> bool:
        """Whether the two are on opposite sides of an `if`."""
        pairs = zip(self.arms, other.arms, strict=False)
        return any(a[0] is b[0] and a[1] != b[1] for a, b in pairs)


class Function:
    """A function's definition, with its places."""

    def __init__(self, code: types.CodeType, file: str) -> None:
        self.namespace = namespace_of(code)
        self.method = code.co_name.strip("<>")
        owner = code.co_qualname.rpartition(".")[0].rpartition(".")[2]
        is_the_class = code.co_name in ("__call__", "__init__") and owner.isidentifier()
        self.name = owner if is_the_class else self.method
        self.parameters = list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        self.local_names = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        self.suspends = bool(code.co_flags & syntax.SUSPENDS)
        self.bindings: list[Place] = []
        """Its assignments and returns, by rank."""
        self.definition: Any = None
        self._file = file
        self._identity = code.co_filename, code.co_qualname
        self._source = syntax.Source(file, [])
        self._by_end: dict[tuple[int, int], list[Place]] = {}
        self._unknown: dict[Any, Place] = {}
        self._loops: dict[ast.AST, Loop] = {}
        self._ranks = itertools.count()
        if found := current_source(code):
            self._source = syntax.Source(file, found[0])
            self.definition = _definition(found[1], code)
        if self.definition is not None:
            body = self.definition.body
            for node in body if isinstance(body, list) else [body]:
                self._index(node, Place(self, None, 0))

    def span(self, node: ast.AST) -> Span:
        return self._source.span(node)

    def holds(self, code: types.CodeType) -> bool:
        """Whether `code` is that of one of its comprehensions."""
        owner = code.co_qualname.rpartition(".<locals>.")[0]
        return (code.co_filename, owner) == self._identity

    def place(self, code: types.CodeType, offset: int) -> Place:
        """`code` is the function's, a hooked copy of that, or one of its comprehensions'."""
        position = next(itertools.islice(code.co_positions(), max(offset, 0) // 2, None))
        line, end_line, column, end_column = (number or 0 for number in position)
        # A method call on a line of its own begins at the method, so the end is what counts.
        ending = self._by_end.get((end_line, end_column), ())
        around = [p for p in ending if (p.node.lineno, p.node.col_offset) <= (line, column)]
        if around:
            place = max(around, key=lambda p: (p.node.lineno, p.node.col_offset))
            instruction = dis.opname[code.co_code[max(offset, 0)]]
            return self._iterating(place, instruction) if instruction in _ITERATING else place
        if position not in self._unknown:
            span = Span(self._file, line, column, end_line, end_column, "")
            rank = end_line * 1000 + end_column
            self._unknown[position] = Place(self, None, rank, known_span=span)
        return self._unknown[position]

    def _iterating(self, place: Place, instruction: str) -> Place:
        """Python takes items out of what a loop runs over, or of what it unpacks."""
        node = place.node
        if (node, instruction) not in self._unknown:
            loop = self._loops.get(node)
            if loop and instruction == "FOR_ITER":
                place = self._in_loop(loop, place)
                place.node, place.rank = loop.header.target, loop.start - 1
                place.known_span = self.span(loop.header.iter)
            elif loop:
                place = dataclasses.replace(place, node=loop.header.iter, rank=loop.start - 1)
            else:
                place = self._unpacking(place)
            place.is_iterated = True
            self._unknown[node, instruction] = place
        return self._unknown[node, instruction]

    def _unpacking(self, place: Place) -> Place:
        """The statements are at the assigned value, as the hooks put them."""
        after = next((p.node for p in self.bindings if p.rank >= place.rank), None)
        if not isinstance(after, ast.Assign) or after.lineno > place.node.lineno:
            return dataclasses.replace(place)
        target = after.targets[0] if place.node is after else place.node
        rank = place.rank - (place.node is after)
        return dataclasses.replace(place, node=target, rank=rank, known_span=self.span(after.value))

    def _index(self, node: Any, around: Place) -> None:
        loop = self._loop(node)
        if loop is not None and loop.header is not None:
            # Python 3.11 puts the iterating at the loop, and later versions at its iterable.
            self._loops[node] = self._loops[loop.header.iter] = loop
        if isinstance(node, ast.Return):
            around = dataclasses.replace(around, returns=node)
        for field, child in () if isinstance(node, _SCOPES) else _children(node):
            inside = around
            if loop is not None and field == "generators" and child is node.generators[0]:
                self._index(child.iter, around)
                inside = self._in_loop(loop, around)
                for condition in child.ifs:
                    self._index(condition, inside)
                continue
            if loop is not None and field not in ("iter", "orelse"):
                inside = self._in_loop(loop, around)
            elif isinstance(node, (ast.If, ast.IfExp)) and field != "test":
                inside = dataclasses.replace(around, arms=(*around.arms, (node, field)))
            elif isinstance(node, ast.With) and field == "body":
                entered = (item.context_expr for item in node.items)
                inside = dataclasses.replace(around, managers=(*around.managers, *entered))
            self._index(child, inside)
            if loop is not None and field != "orelse":
                loop.stop = next(self._ranks)
        if hasattr(node, "end_lineno"):
            place = dataclasses.replace(around, node=node, rank=next(self._ranks))
            self._by_end.setdefault((node.end_lineno, node.end_col_offset), []).append(place)
            if isinstance(node, BINDINGS):
                self.bindings.append(place)

    def _in_loop(self, loop: Loop, around: Place) -> Place:
        loop.start = loop.start or next(self._ranks) + 1
        return dataclasses.replace(around, loops=(*around.loops, loop))

    def _loop(self, node: Any) -> Loop | None:
        if isinstance(node, COMPREHENSIONS):
            first = node.generators[0]
            name = f"for {ast.unparse(first.target)} in {ast.unparse(first.iter)}"
            return Loop(node, name, self.span(node))
        if not isinstance(node, (ast.For, ast.While)):
            return None
        span = self._source.span(node, node.iter if isinstance(node, ast.For) else node.test)
        return Loop(node, span.one_line(60), span)


def _children(node: ast.AST) -> Iterator[tuple[str, Any]]:
    for field in _EVALUATION_ORDER.get(type(node), node._fields):
        value = getattr(node, field, None)
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and child._fields:
                yield field, child


def _definition(module: ast.Module, code: types.CodeType) -> Any:
    ends = {(end_line, end_column) for _, end_line, _, end_column in code.co_positions()}
    if code.co_name == "<module>":
        return module
    found, pending = list[Any](), list[Any](module.body)
    while pending:
        node = pending.pop()
        if hasattr(node, "end_lineno"):
            first = min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))
            if not first <= code.co_firstlineno <= node.end_lineno:
                continue
            if first == code.co_firstlineno and isinstance(node, syntax.Function):
                found.append(node)
        pending += ast.iter_child_nodes(node)
    named = [node for node in found if getattr(node, "name", "<lambda>") == code.co_name]
    if len(named) > 1:
        # Lambdas on one line differ in where they end, or else in their parameters.
        named = [n for n in named if (n.body.end_lineno, n.body.end_col_offset) in ends] or named
        count = code.co_argcount + code.co_kwonlyargcount
        own = list(code.co_varnames[:count])
        named = [n for n in named if syntax.parameter_names(n)[:count] == own] or named
    return named[0] if named else None


def is_comprehension(code: types.CodeType) -> bool:
    return code.co_name in ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


class _Modules:
    """The loaded modules by file."""

    def __init__(self) -> None:
        self._count = 0
        self._names: dict[Any, str] = {}

    def name_of(self, filename: str) -> str | None:
        if len(sys.modules) != self._count:
            self._count = len(sys.modules)
            self._names = {
                vars(module).get("__file__"): name
                for name, module in list(sys.modules.items())
                if type(module) is types.ModuleType
            }
        return self._names.get(filename)


module_of: Callable[[str], str | None] = _Modules().name_of


def namespace_of(code: types.CodeType) -> Callable[[], dict[str, Any]]:
    """A way to its globals that does not keep them alive. A cell's are those of `__main__`."""
    name = module_of(code.co_filename) or "__main__"
    return lambda: getattr(sys.modules.get(name), "__dict__", {})
