"""Turn one line for each statement into functions and expressions, as a person writes them."""

from __future__ import annotations

import ast
import collections
import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from inspector.runtime.source.code import (
    Code,
    Function,
    Item,
    Line,
    defined,
    free,
    packed,
    parse,
    substituted,
    used,
    variables,
)

SET_ONCE = "set_once"
"""Stands for `.at[index].set`, where the index names no element twice."""
_LONGEST_EXPRESSION = 80
_SHORTEST_RUN = 3
_UPDATES = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply"}


def tidy(code: Code, entry: Function) -> None:
    _prune(entry)
    rows = {defined(item)[0]: item for item in entry.body if _is_row(item)}
    _outline(code, entry, 0, rows)
    for function in (entry, *code.functions.values()):
        _prune(function)
        _inline(code, function)


def _prune(function: Function) -> None:
    live, kept = set(variables(function.result)), []
    for item in reversed(function.body):
        if (isinstance(item, Line) and item.is_fixed) or not live.isdisjoint(defined(item)):
            if isinstance(item, Function):
                _prune(item)
            live.update(used(item))
            kept.append(item)
    function.body = kept[::-1]


def _is_row(item: Item) -> bool:
    return isinstance(item, Line) and item.is_cheap and _row(0, item.value) is not None


def _outline(code: Code, function: Function, depth: int, rows: dict[str, Any]) -> None:
    """Move the lines of each call that the user made into a function."""
    last_use = {name: at for at, item in enumerate(function.body) for name in used(item)}
    last_use |= dict.fromkeys(variables(function.result), len(function.body))
    body: list[Item] = []
    end, shared = 0, set(code.constants.values())
    for groups, run in itertools.groupby(function.body, lambda i: i.scope[depth : depth + 1]):
        items = list(run)
        end += len(items)
        if not groups:
            for inner in (item for item in items if isinstance(item, Function)):
                _outline(code, inner, len(inner.scope), rows)
            body += items
            continue
        results = [name for item in items for name in defined(item) if last_use.get(name, 0) >= end]
        # A function that reads many rows of one list takes the list.
        read = [rows[name] for name in free(items) if name in rows]
        counts = collections.Counter(used(row)[0] for row in read)
        items[:0] = [copy.copy(row) for row in read if counts[used(row)[0]] >= _SHORTEST_RUN]
        arguments = [name for name in free(items) if name not in code.functions.keys() | shared]
        callee = Function("", arguments, items, parse(packed(results) if results else "None"))
        _outline(code, callee, depth + 1, rows)
        _prune(callee)
        name = code.define(groups[0].name, arguments, callee.body, callee.result)
        target = parse(packed(results)) if results else None
        has_effects = any(isinstance(item, Line) and item.is_fixed for item in items)
        body.append(Line(target, parse(f"{name}({', '.join(arguments)})"), is_fixed=has_effects))
    function.body = body


def _inline(code: Code, function: Function) -> None:
    """Write each temporary where it is used."""
    last = Line(None, function.result)
    uses: dict[str, list[tuple[str, ...] | None]] = collections.defaultdict(list)
    for item in (*function.body, last):
        deferred = set(_deferred(item))
        for name in used(item):
            uses[name].append(
                None if isinstance(item, Function) or name in deferred else item.contexts
            )
    pending: dict[str, ast.expr] = {}
    body: list[Item] = []
    for item in (*function.body, last):
        if isinstance(item, Function):
            _inline(code, item)
            body.append(item)
            continue
        item.value = substituted(item.value, lambda name: pending.get(name) or ast.Name(name))
        item.value = _Idioms().visit(item.value)
        if (
            _is_row(item)
            and isinstance(item.value, ast.Subscript)
            and None not in uses[defined(item)[0]]
        ):
            pending[defined(item)[0]] = item.value
            continue
        if isinstance(item.target, ast.Name) and set(uses[name := item.target.id]) == {
            item.contexts
        }:
            is_temporary = code.hints[name] is None and len(uses[name]) == 1
            if item.is_cheap or (
                is_temporary and not item.is_fixed and _is_short(code, item.value)
            ):
                pending[name] = item.value
                continue
        body.append(item)
    function.body, function.result = body[:-1], last.value
    match function.body[-1:], function.result:
        case [Line(target=ast.expr() as target, contexts=()) as line], result if ast.unparse(
            target
        ) == ast.unparse(result):
            function.body, function.result = function.body[:-1], line.value


def _deferred(item: Item) -> Iterator[str]:
    """The variables that it may read many times."""
    for node in ast.walk(item.value) if isinstance(item, Line) else ():
        if isinstance(node, (ast.Lambda, ast.ListComp)):
            yield from variables(node)


def _is_short(code: Code, value: ast.expr) -> bool:
    named = substituted(value, lambda name: ast.Name((code.hints[name] or "t1")[-12:]))
    return len(ast.unparse(named)) <= _LONGEST_EXPRESSION


class _Idioms(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match node:
            case ast.Call(
                func=ast.Attribute(
                    ast.Subscript(ast.Attribute(array, "at"), index), name
                ) as method,
                args=[value],
            ) if name == SET_ONCE:
                method.attr, before = "set", ast.unparse(ast.Subscript(array, index))
                is_update = isinstance(value, ast.BinOp) and type(value.op) in _UPDATES
                if isinstance(value, ast.BinOp) and is_update and ast.unparse(value.left) == before:
                    method.attr, node.args = _UPDATES[type(value.op)], [value.right]
            case ast.Call(
                func=ast.Attribute(ast.Name("jnp"), "stack" | "array" | "asarray"),
                args=[ast.Call(ast.Name("list"), [rows]), *others],
            ):
                node.args = [rows, *others]
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        match node.slice:
            case ast.Tuple([ast.Slice() | ast.Constant() | ast.Name() | ast.BinOp() as only]):
                node.slice = only
        return node

    def visit_List(self, node: ast.List) -> ast.expr:
        self.generic_visit(node)
        match list(_joined(node.elts)):
            case [ast.Starred(rows)]:
                return ast.Call(ast.Name("list"), [rows], [])
            case parts:
                return ast.List(parts)


def _joined(parts: Sequence[ast.expr]) -> Iterator[ast.expr]:
    """`a[0], a[1], a[2]` becomes `*a[0:3]`, so that a list is as short for any trip count."""
    for key, group in itertools.groupby(enumerate(parts), lambda pair: _row(*pair)):
        run = list(group)
        if key is None or len(run) < _SHORTEST_RUN:
            yield from (part for _, part in run)
        else:
            start = key[1] + run[0][0]
            yield ast.Starred(parse(f"{key[0]}[{start or ''}:{start + len(run)}]"))


def _row(position: int, part: ast.expr) -> tuple[str, int] | None:
    match part:
        case ast.Subscript(ast.Name(name), ast.Constant(int(index))) | ast.Call(
            ast.Name("_number"), [ast.Subscript(ast.Name(name), ast.Constant(int(index))), _]
        ):
            return name, index - position
    return None
