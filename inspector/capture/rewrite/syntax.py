"""Questions about Python syntax trees that the rewriter asks."""

from __future__ import annotations

import ast
import copy
import inspect
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from inspector.capture.rewrite.sites import Pattern
from inspector.ir.source import Span

N = TypeVar("N", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

OPERATOR_NAMES: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "matmul", ast.Div: "truediv",
    ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift",
    ast.RShift: "rshift", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Eq: "eq", ast.NotEq: "ne",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.In: "in", ast.NotIn: "not in",
}  # fmt: skip

_NEEDS_HOOKS = (
    ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith, ast.Global, ast.Nonlocal,
    ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Match,
)  # fmt: skip

COMPUTED_ATTRIBUTES = frozenset({"T", "mT", "real", "imag"})
SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
NOT_CONSTANT = object()
_MOST_SPAN_LINES = 12


class Source:
    """The text that a tree was parsed from, and the lines and columns before it in its file."""

    def __init__(self, file: str, lines: Sequence[str], origin: tuple[int, int] = (0, 0)) -> None:
        self._origin = origin
        self._file = file
        self._lines = [line.rstrip("\r\n") for line in lines]

    def span(self, first: Any, last: Any = None) -> Span:
        """From the start of one node to the end of another."""
        last = last or first
        line, end_line = first.lineno, last.end_lineno or last.lineno
        column = self._column(line, first.col_offset)
        end_column = self._column(end_line, last.end_col_offset or 0)
        lines = self._lines[line - 1 : end_line] or [""]
        lines[-1] = lines[-1][:end_column]
        lines[0] = lines[0][column:]
        text = "\n".join(lines[:_MOST_SPAN_LINES])
        down, right = self._origin
        return Span(
            self._file, line + down, column + right, end_line + down, end_column + right, text
        )

    def _column(self, line: int, offset: int) -> int:
        text = self._lines[line - 1] if line <= len(self._lines) else ""
        return offset if text.isascii() else len(text.encode()[:offset].decode(errors="ignore"))


def changed(node: N, **fields: Any) -> N:
    """A copy with other fields. Trees are cached, so they are never edited."""
    result = copy.copy(node)
    for name, value in fields.items():
        setattr(result, name, value)
    return result


def constant_value(node: ast.expr | None) -> Any:
    """The value of an immutable literal, slices included, or `NOT_CONSTANT`."""
    if node is None:
        return None
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        value = constant_value(node.operand)
        return -value if type(value) in (int, float, complex) else NOT_CONSTANT
    if isinstance(node, (ast.Tuple, ast.Slice)):
        parts = node.elts if isinstance(node, ast.Tuple) else [node.lower, node.upper, node.step]
        values = [constant_value(part) for part in parts]
        if not any(value is NOT_CONSTANT for value in values):
            return tuple(values) if isinstance(node, ast.Tuple) else slice(*values)
    return NOT_CONSTANT


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All nodes but the bodies of nested functions and classes, and comprehensions' targets."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        is_scope = isinstance(node, (*Function.__args__, ast.ClassDef))
        skipped = "body" if is_scope else "target" if isinstance(node, ast.comprehension) else ""
        for field, value in ast.iter_fields(node):
            if field != skipped:
                children = value if isinstance(value, list) else [value]
                pending += [child for child in children if isinstance(child, ast.AST)]


def bound_names(roots: Iterable[ast.AST]) -> list[str]:
    names = []
    for node in own_nodes(roots):
        match node:
            case ast.Name(ctx=ast.Store() | ast.Del()):
                names.append(node.id)
            case ast.alias(name=name) if name != "*":
                names.append(node.asname or name.partition(".")[0])
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names.append(node.name)
            case ast.ExceptHandler(name=str(name)) | ast.MatchMapping(rest=str(name)):
                names.append(name)
            case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
                names.append(name)
    return list(dict.fromkeys(reversed(names)))


def resized_name(call: ast.Call) -> ast.Name | None:
    """The `a` of `a.resize(n)`, if the arguments can be compiled twice."""
    method = call.func
    if not (isinstance(method, ast.Attribute) and method.attr == "resize") or call.keywords:
        return None
    has_code = (*_NEEDS_HOOKS, ast.Lambda, ast.comprehension)
    is_simple = not any(isinstance(node, has_code) for node in ast.walk(call))
    ends_plainly = call.args and not isinstance(call.args[-1], ast.Starred)
    owner = method.value
    return owner if is_simple and ends_plainly and isinstance(owner, ast.Name) else None


def names_in_plain_loop(loop: ast.For | ast.AsyncFor | ast.While) -> list[str] | None:
    """The variables that a loop names, or None if it may not run without hooks."""
    header = loop.test if isinstance(loop, ast.While) else loop.target
    nodes = [node for root in (header, *loop.body) for node in ast.walk(root)]
    if isinstance(loop, ast.AsyncFor) or any(isinstance(node, _NEEDS_HOOKS) for node in nodes):
        return None
    return sorted({node.id for node in nodes if isinstance(node, ast.Name)})


def names_in_plain_comprehension(node: Any) -> list[str] | None:
    """The outer variables that it names past its first iterable, or None if it needs hooks."""
    first = node.generators[0]
    rest = changed(node, generators=[changed(first, iter=ast.Constant(None)), *node.generators[1:]])
    nodes = list(ast.walk(rest))
    is_async = any(generator.is_async for generator in node.generators)
    if is_async or any(isinstance(n, (*_NEEDS_HOOKS, ast.NamedExpr, ast.Lambda)) for n in nodes):
        return None
    names = {n.id for n in nodes if isinstance(n, ast.Name)}
    return sorted(names.difference(bound_names(g.target for g in node.generators)))


def getter(value: ast.expr, at: ast.AST) -> ast.expr:
    """`lambda: value`, whose closure holds the cells of the variables in `value`."""
    function = ast.Lambda(ast.arguments([], [], None, [], [], None, []), value)
    return ast.fix_missing_locations(ast.copy_location(function, at))


def parameter_names(function: Function) -> list[str]:
    arguments = function.args
    named = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
    return [a.arg for a in (*named, arguments.vararg, arguments.kwarg) if a is not None]


def local_names(function: Function) -> set[str]:
    body = function.body if isinstance(function.body, list) else [function.body]
    declared = [n.names for n in own_nodes(body) if isinstance(n, (ast.Global, ast.Nonlocal))]
    return {*parameter_names(function), *bound_names(body)}.difference(*declared)


def pattern_of(target: ast.expr) -> Pattern:
    if isinstance(target, ast.Name):
        return target.id
    if isinstance(target, (ast.Tuple, ast.List)):
        return tuple(pattern_of(part) for part in target.elts)
    if isinstance(target, ast.Starred):
        return f"*{target.value.id}" if isinstance(target.value, ast.Name) else "*"
    return None


def star_position(pattern: tuple[Pattern, ...]) -> int | None:
    return next((i for i, part in enumerate(pattern) if str(part).startswith("*")), None)


def mangled(name: str, class_name: str) -> str:
    owner = class_name.lstrip("_")
    is_private = name.startswith("__") and not name.endswith("__")
    return f"_{owner}{name}" if owner and is_private else name
