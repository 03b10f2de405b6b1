"""A statement's operands in the user's words: what each is called, and where it came from."""

from __future__ import annotations

import ast
import functools
import re
import sys
from typing import Any

from inspector.ir import tree as trees
from inspector.ir.nodes import Node, Symbol
from inspector.ir.origins import is_user_file
from inspector.ir.source import Span
from inspector.ir.statement import Statement, passed_in

_MOST_TEXT = 60


def short_name(node: Node) -> str:
    """The same for a function of NumPy's, JAX's, and the method: `dot` for `jax.numpy.dot`."""
    return node.operation.last_name


def is_users(span: Span) -> bool:
    """A library's file goes by its path from its package."""
    package = re.split(r"[/\\]", span.file)[0].removesuffix(".py")
    file = getattr(sys.modules.get(package), "__file__", None)
    return not isinstance(file, str) or is_user_file(file)


def users_span(statement: Statement) -> Span:
    """Its own, or in a library's layer that of the user's call which led there."""
    spans = (s.span for s in reversed(statement._chain()))
    return next(filter(is_users, spans), statement.span)


def quoted(span: Span) -> str:
    return f"`{span.one_line(_MOST_TEXT)}` ({span})"


def is_temporary(symbol: Symbol) -> bool:
    return not symbol.name or symbol.name.startswith("%")


class Operands:
    """Of one statement, in its iteration."""

    def __init__(self, statement: Statement) -> None:
        self._statement = statement
        self._ir = statement._ir

    def name(self, symbol: Symbol) -> str:
        """As the statement's source spells it, or else by its variable or what made it."""
        text = self._spelled.get(symbol.id) or self._variable(symbol)
        if text is None:
            producer = self._producer(symbol)
            is_made = producer is not None and producer._node.operation.style != "group"
            text = producer.span.text if producer and is_made else "an argument"
        text = " ".join(text.split())
        return text if len(text) <= _MOST_TEXT else text[: _MOST_TEXT - 1] + "…"

    def row(self, symbol: Symbol) -> str:
        name = self.name(symbol)
        origin = self._origin(symbol, name)
        return f"{name}: {symbol.meta}" + (f", {origin}" if origin else "")

    def _origin(self, symbol: Symbol, name: str) -> str:
        given, through = symbol, None
        while (maker := self._producer(given)) and maker._node.operation.style == "group":
            outer = dict(passed_in(maker._node)).get(given)
            transform = maker.parent or maker
            if outer is None:
                return f"an argument that {quoted(transform.span)} passes"
            given, through = outer, through or transform
        variable = self._variable(given)
        alias = f" `{variable}`" if variable and variable != name else ""
        if self._ir is None:
            return ""
        if maker is None:
            role = "parameter" if given in self._ir._param_set else "input"
            source = f"the {role}{alias}" if alias else f"a{'n' * (role == 'input')} {role}"
        else:
            source = f"{alias} {self._made_by(maker, name)}".lstrip()
        if through is None:
            return source
        whole = f"{given.meta}, " if given.meta.shape != symbol.meta.shape else ""
        return f"passed in by {through.name} (line {through.span.line}): {whole}{source}"

    def _made_by(self, maker: Statement, name: str) -> str:
        span = users_span(maker)
        inside = f" in {maker.path}" if maker.path not in ("", self._statement.path) else ""
        text = span.one_line(_MOST_TEXT)
        return f"from {span}{inside}" if text == name else f"from `{text}` ({span}{inside})"

    def _producer(self, symbol: Symbol) -> Statement | None:
        return self._ir.producer(symbol) if self._ir and symbol.id >= 0 else None

    def _variable(self, symbol: Symbol) -> str | None:
        if not is_temporary(symbol):
            return symbol.name
        # What a loop puts into a container has no name of its own.
        for name, variable in self._ir._results.items() if self._ir else ():
            for path, leaf in zip(trees.paths(variable.tree, name), variable.leaves, strict=True):
                if type(leaf) is Symbol and leaf.id == symbol.id:
                    return path
        return None

    @functools.cached_property
    def _spelled(self) -> dict[int, str]:
        node = self._statement._node
        if node.form is None or node.operation.rule == "jax" or not is_users(node.span):
            return {}
        parsed = _parsed(node.span.text) or _parsed(f"({node.span.text})")
        if parsed is None:
            return {}
        source, tree = parsed
        found: dict[int, str] = {}

        def match(expression: ast.AST, value: Any) -> None:
            if type(value) is Symbol:
                text = ast.get_source_segment(source, expression)
                found.setdefault(value.id, text or ast.unparse(expression))
            elif type(value) in (list, tuple) and isinstance(expression, (ast.List, ast.Tuple)):
                match_all(expression.elts, value)

        def match_all(expressions: list[ast.expr], values: Any) -> None:
            is_starred = any(isinstance(e, ast.Starred) for e in expressions)
            if len(expressions) == len(values) and not is_starred:
                for expression, value in zip(expressions, values, strict=True):
                    match(expression, value)

        match_all(_arguments(tree, node), self._statement._arguments(lambda s: s)[0])
        return found


def _parsed(source: str) -> tuple[str, ast.AST] | None:
    try:
        (statement,) = ast.parse(source).body
    except (SyntaxError, ValueError):
        return None
    return source, statement.value if isinstance(statement, ast.Expr) else statement


def _arguments(tree: ast.AST, node: Node) -> list[ast.expr]:
    """The expressions of a node's positional arguments, where its source shows them."""
    is_store = node.operation.name == "setitem"
    match tree, node.operation.style:
        case ast.BinOp(left=left, right=right), "operator":
            return [left, right]
        case ast.Compare(left=left, comparators=[right]), "operator":
            return [left, right]
        case ast.AugAssign(target=target, value=value), "operator" if "item" not in short_name(
            node
        ):
            return [target, value]
        case ast.Assign(targets=[ast.Subscript() as target], value=value), "operator" if is_store:
            return [target.value, target.slice, value]
        case ast.Subscript(value=value, slice=index), "operator":
            return [value, index]
        case ast.Call(func=ast.Attribute(value=owner, attr=name), args=args), "method":
            return [owner, *args] if name == node.operation.name else []
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name), args=args), "function":
            return args if name == short_name(node) else []
    return []
