"""What the variables of a recovered function held, as far as its source tells.

No code of the user's runs. A wrong guess costs a name or the order of operands, and no edge.
"""

from __future__ import annotations

import ast
import bisect
import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

from inspector.capture.recovery.sources import Function, Loop, Place
from inspector.capture.rewrite import syntax
from inspector.ir.nodes import Symbol

NO_ARRAY = object()
"""A size, or another value that is unknown but is no array. Any other unknown value is None."""
_METADATA = frozenset({"shape", "ndim", "dtype", "size"})
_STEP = re.compile(r"\[[^\]]*\]|\.\w+")


@dataclasses.dataclass(frozen=True)
class Structure:
    """A container, with the symbols that may be in it."""

    path: str | None
    """How the source reaches it: `params['blocks'][3]`."""
    parts: tuple[tuple[str | None, Symbol], ...] = ()
    """Each with its path from here, where that is known."""
    is_result: bool = False
    """All that one statement returned."""

    def select(self, step: str | None) -> Any:
        path = self.path and step and self.path + step
        if step and step[1:-1].isdigit() and any(p and p[0] == "." for p, _ in self.parts[:1]):
            # NNX keeps a list's items as attributes.
            step = f".{step[1:-1]}"
        inside = [
            (rest[len(step) :], symbol)
            for rest, symbol in self.parts
            if step and rest and rest.startswith(step)
            and rest[len(step) : len(step) + 1] in ("", ".", "[")
        ]  # fmt: skip
        if len(inside) == 1 and not inside[0][0]:
            return inside[0][1]
        return Structure(path, tuple(inside) or tuple((None, s) for _, s in self.parts))


def symbols_in(value: Any, path: str = "") -> Iterator[tuple[str | None, Symbol]]:
    if type(value) is Symbol:
        yield path, value
    elif type(value) is Structure:
        yield from ((None if rest is None else path + rest, s) for rest, s in value.parts)
    elif type(value) in (tuple, dict):
        for key, part in enumerate(value) if type(value) is tuple else value.items():
            yield from symbols_in(part, f"{path}[{key!r}]")


def replaced(value: Any, symbols: dict[Symbol | None, Symbol]) -> Any:
    """The same structure with other symbols."""
    if type(value) is Symbol:
        return symbols.get(value)
    if type(value) is Structure:
        parts = tuple((path, symbols[symbol]) for path, symbol in value.parts if symbol in symbols)
        return Structure(None, parts, value.is_result)
    if type(value) is dict:
        return {key: replaced(part, symbols) for key, part in value.items()}
    return tuple(replaced(part, symbols) for part in value) if type(value) is tuple else value


def split_path(name: str) -> tuple[str, str]:
    """`params[0]['w']` is `params` and `[0]['w']`."""
    found = _STEP.search(name)
    return (name[: found.start()], name[found.start() :]) if found else (name, "")


def path_steps(path: str) -> list[str]:
    return _STEP.findall(path)


class Variables:
    """Runs a function's assignments on symbols, as far as its recovered statements have come."""

    def __init__(self, function: Function, values: dict[str, Any], older_symbols: int) -> None:
        self.function = function
        self.values = values
        self.result_paths: dict[Symbol, str] = {}
        """Where the jaxpr has a symbol in this function's result."""
        self.results: dict[ast.AST, Any] = {}
        self._unpacked: dict[ast.AST, tuple[Symbol, ...]] = {}
        """The rows of an array that was assigned to several targets."""
        self.unnamed: set[Symbol] = set()
        """Parameters that the jaxpr has no names for. The first expression to read one names it."""
        self.returned: Any = None
        self.older_symbols = older_symbols
        self._next = 0
        self._arms: set[tuple[ast.AST, str]] = set()

    def advance(self, place: Place) -> None:
        self._arms.update(place.arms)
        self._run_until(place.rank)

    def finish(self) -> Any:
        """The function's result."""
        self._run_until(1 << 62)
        definition = self.function.definition
        is_lambda = isinstance(definition, ast.Lambda)
        return self.evaluate(definition.body) if is_lambda else self.returned

    def begin_iteration(self, loop: Loop, index: int, newest: int) -> None:
        self._run_until(loop.start)
        if not index:
            self.results.pop(loop.node, None)
        self._next = bisect.bisect_left(self.function.bindings, loop.start, key=lambda p: p.rank)
        self._begin_naming(loop, newest)
        if loop.header is not None:
            older, self.older_symbols = self.older_symbols, newest
            self._assign(loop.header.target, self._item(loop.header.iter, index))
            self.older_symbols = older

    def end_iteration(self, loop: Loop, newest: int) -> None:
        self._run_until(loop.stop)
        self._begin_naming(loop, newest)
        self._arms.clear()
        if not isinstance(loop.node, (ast.For, ast.While)):
            item = self.evaluate(getattr(loop.node, "elt", None) or loop.node.value)
            self.results[loop.node] = (*self.results.get(loop.node, ()), item)

    def _begin_naming(self, loop: Loop, newest: int) -> None:
        """A name from outside an iteration would make it unlike the others."""
        if not isinstance(loop.node, ast.GeneratorExp):
            self.older_symbols = newest

    def take_rows(self, node: ast.expr, rows: Sequence[Symbol], *, is_one_row: bool) -> None:
        """`node` is the target of a loop or of an assignment, or else what a loop runs over."""
        if is_one_row:
            self._assign(node, rows[0])
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            self._unpacked[node] = tuple(rows)
        else:
            self.results[node] = tuple(rows)

    def _run_until(self, rank: int) -> None:
        bindings = self.function.bindings
        while self._next < len(bindings) and bindings[self._next].rank < rank:
            place = bindings[self._next]
            self._next += 1
            if self._arms.issuperset(place.arms):
                self._run(place.node)

    def _run(self, node: Any) -> None:
        if isinstance(node, ast.Return):
            if self.returned is None and node.value is not None:
                self.returned = self.evaluate(node.value)
        elif isinstance(node, ast.AugAssign):
            self._assign(node.target, self.results.pop(node, None))
        elif node.value is not None:
            value = self.evaluate(node.value)
            for target in getattr(node, "targets", None) or [node.target]:
                self._assign(target, value)

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.values[target.id] = value
            for path, symbol in symbols_in(value, target.id):
                if path and not symbol.name and symbol.id > self.older_symbols:
                    symbol.name = path
        elif isinstance(target, (ast.Tuple, ast.List)):
            items = self._unpacked.pop(target, None) or self._unpack(value, target.elts)
            for part, item in zip(target.elts, items, strict=False):
                self._assign(part, item)

    def _unpack(self, value: Any, targets: Sequence[ast.expr]) -> list[Any]:
        count = len(targets)
        if type(value) is tuple and len(value) == count:
            return list(value)
        if type(value) is Symbol:
            # The others are no arrays, as in `carry, _ = scan(...)`.
            return [value, *[None] * (count - 1)]
        if type(value) is not Structure:
            return [NO_ARRAY if value is NO_ARRAY else None] * count
        if not value.is_result:
            return [value.select(f"[{position}]") for position in range(count)]
        symbols = [symbol for _, symbol in value.parts]
        has_parts = any(path for path, _ in value.parts)
        names = [node for t in targets for node in ast.walk(t) if isinstance(node, ast.Name)]
        if len(symbols) <= len(names) and not (has_parts and len(symbols) < len(names)):
            items = iter(symbols)
            return [_filled(target, items) for target in targets]
        return self._share_out(value, targets)

    def _share_out(self, value: Structure, targets: Sequence[ast.expr]) -> list[Any]:
        """The jaxpr's result tells the targets that are returned. One other gets the rest."""
        shares: list[list[tuple[str | None, Symbol]]] = [[] for _ in targets]
        returned = self._returned_names()
        names = [getattr(target, "id", None) for target in targets]
        rest = []
        for path, symbol in value.parts:
            head, *tail = path_steps(self.result_paths.get(symbol, "")) or [""]
            if head in returned and returned[head] in names:
                shares[names.index(returned[head])].append(("".join(tail), symbol))
            else:
                rest.append((path, symbol))
        empty = [share for share in shares if not share]
        is_distinct = len({path for path, _ in rest}) == len(rest)
        for position, share in enumerate(empty):
            share.extend(rest if is_distinct and not position else [(None, s) for _, s in rest])
        return [Structure(None, tuple(share)) for share in shares]

    def _returned_names(self) -> dict[str, str]:
        node = self.function.bindings[-1].node
        parts = getattr(node.value, "elts", ()) if isinstance(node, ast.Return) else ()
        return {f"[{i}]": part.id for i, part in enumerate(parts) if isinstance(part, ast.Name)}

    def _item(self, iterable: ast.expr, index: int) -> Any:
        match iterable:
            case ast.Call(ast.Name("range"), [_]):
                return index
            case ast.Call(ast.Name("range"), [ast.Constant(int(start)), _]):
                return start + index
            case ast.Call(ast.Name("range")):
                return NO_ARRAY
            case ast.Call(ast.Name("enumerate"), [inner, *_]):
                return index, self._item(inner, index)
            case ast.Call(ast.Name("zip"), inners):
                return tuple(self._item(inner, index) for inner in inners)
            case ast.Subscript(inner, ast.Slice(None, _, None)) if iterable not in self.results:
                return self._item(inner, index)
            case ast.Subscript(inner, ast.Slice(ast.Constant(int(start)), _, None)) if (
                iterable not in self.results
            ):
                return self._item(inner, start + index)
        value = self.evaluate(iterable)
        if type(value) is Structure and value.is_result:
            value = tuple(symbol for _, symbol in value.parts)
        return _select(value, index)

    def evaluate(self, node: ast.expr) -> Any:
        if node in self.results:
            return self.results[node]
        match node:
            case ast.Name(name):
                return self.values.get(name, Structure(name))
            case ast.Constant(value):
                return value if type(value) in (int, str) else NO_ARRAY
            case ast.Attribute(_, name) if name in _METADATA:
                return NO_ARRAY
            case ast.Attribute(owner, name):
                value = self.evaluate(owner)
                return value.select(f".{name}") if type(value) is Structure else value
            case ast.Subscript(owner, key):
                index = syntax.constant_value(key)
                index = index if type(index) is int else self.evaluate(key)
                return _select(self.evaluate(owner), index)
            case ast.Tuple(parts) | ast.List(parts):
                return tuple(map(self.evaluate, parts))
            case ast.Dict(keys, parts):
                pairs = zip(map(syntax.constant_value, keys), parts, strict=True)
                return {k: self.evaluate(part) for k, part in pairs if type(k) in (int, str)}
            case ast.Starred(inner) | ast.NamedExpr(_, inner) | ast.FormattedValue(inner):
                return self.evaluate(inner)
            case ast.IfExp(_, body, other):
                return self.evaluate(body if (node, "body") in self._arms else other)
            case ast.JoinedStr(parts):
                texts = [self.evaluate(part) for part in parts]
                return (
                    "".join(map(str, texts)) if all(type(t) in (int, str) for t in texts) else None
                )
            case ast.Call(ast.Attribute(owner)) if type(value := self.evaluate(owner)) is Symbol:
                # Such as an `astype` that had nothing to do.
                return value
            case ast.BinOp() | ast.UnaryOp() | ast.Lambda() | ast.Slice() | ast.Compare():
                # With arrays it would have left an equation.
                return NO_ARRAY
        return None


def _filled(target: ast.expr, items: Iterator[Symbol]) -> Any:
    if isinstance(target, (ast.Tuple, ast.List)):
        return tuple(_filled(part, items) for part in target.elts)
    return next(items, None)


def _select(value: Any, key: Any) -> Any:
    is_known = type(key) in (int, str)
    if type(value) is Structure:
        if type(key) is int and key < 0:
            heads = {rest.partition("]")[0] for rest, _ in value.parts if rest}
            key += len(heads)
            is_known = key >= 0
        return value.select(f"[{key!r}]" if is_known else None)
    if type(value) is tuple and type(key) is int and -len(value) <= key < len(value):
        return value[key]
    if type(value) is dict and is_known:
        return value.get(key)
    return value if value is NO_ARRAY or type(value) is Symbol else None
