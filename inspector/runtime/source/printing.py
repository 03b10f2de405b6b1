"""Lay out tidied code as the text of a file."""

from __future__ import annotations

import ast
import builtins
import itertools
from collections.abc import Iterator, Mapping, Sequence

from inspector.runtime.source import library, naming
from inspector.runtime.source.code import (
    Code,
    Function,
    Item,
    Line,
    is_placeholder,
    parse,
    substituted,
    used,
)

_WIDTH = 100
_INDENT = "    "
_ENTRY = "run"
_HEADER = '''"""Exported from a trace by graph-inspector.

`run` takes the traced code's inputs, and returns a dict of its outputs by name. It changes none of
its arguments, and raises where the recorded path does not hold for them.
"""'''


def file_text(
    code: Code, entry: Function, defaults: Mapping[str, str], settings: Sequence[str]
) -> str:
    """`defaults` has the text for some of the entry's parameters. It runs under `settings`."""
    reached = _reached(code, entry)
    functions = [function for name, function in code.functions.items() if name in reached]
    constants = {name: parse(text) for text, name in code.constants.items() if name in reached}
    roots = [*constants.values(), *map(parse, (*defaults.values(), *settings))]
    roots += [node for function in (entry, *functions) for node in _expressions(function)]
    spelled = {n.id for root in roots for n in ast.walk(root) if isinstance(n, ast.Name)}
    spelled = {name for name in spelled if not is_placeholder(name)}
    reserved = {*spelled, *library.sources()}
    parameters: dict[str, str] = {}
    for name in entry.parameters:
        parameters[name] = naming.unused(code.hints[name], reserved, parameters.values())
    shared: dict[str, str] = {}
    for name in (*constants, *(function.name for function in functions)):
        taken = reserved, parameters.values(), library.IMPORTED, vars(builtins), [_ENTRY]
        shared[name] = naming.unused(code.hints[name], *taken)
        reserved.add(shared[name])
    printer = _Printer(code, reserved)
    imports, helpers = library.needed(spelled)
    parts = [
        printer.function(_ENTRY, entry, shared | parameters, "", defaults, settings),
        *(printer.function(shared[f.name], f, shared, "") for f in reversed(functions)),
        *(_wrapped(f"{shared[name]} = ", value, "") for name, value in constants.items()),
    ]
    texts = [f"{_HEADER}\n\n{imports}", *("\n".join(part).strip("\n") for part in parts), *helpers]
    return "\n\n\n".join(texts) + "\n"


def _reached(code: Code, entry: Function) -> set[str]:
    found, pending = set[str](), used(entry)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += used(code.functions[name]) if name in code.functions else ()
    return found


def _expressions(function: Function) -> Iterator[ast.expr]:
    for item in function.body:
        if isinstance(item, Function):
            yield from _expressions(item)
        else:
            yield from (item.value, *map(parse, item.contexts))
    yield function.result


class _Printer:
    def __init__(self, code: Code, reserved: set[str]) -> None:
        self._code, self._reserved = code, reserved

    def function(
        self,
        name: str,
        function: Function,
        outer: dict[str, str],
        indent: str,
        defaults: Mapping[str, str] | None = None,
        settings: Sequence[str] = (),
    ) -> Iterator[str]:
        names = naming.local_names(self._code, function, outer, self._reserved)
        parameters = [
            f"{names[p]}={ast.unparse(parse(defaults[p]))}"
            if p in (defaults or ()) and defaults
            else names[p]
            for p in function.parameters
        ]
        yield from _bracketed(f"def {name}(", parameters, "):", indent)
        indent += _INDENT
        if settings:
            yield f"{indent}with {', '.join(settings)}:"
            indent += _INDENT
        runs = itertools.groupby(function.body, lambda i: i.contexts if isinstance(i, Line) else ())
        for contexts, items in runs:
            if contexts:
                yield f"{indent}with {', '.join(contexts)}:"
            for item in items:
                yield from self._item(item, names, indent + _INDENT * bool(contexts), function)
        yield from _wrapped("return ", _named(function.result, names), indent)

    def _item(self, item: Item, names: dict[str, str], indent: str, of: Function) -> Iterator[str]:
        if isinstance(item, Function):
            yield from [""] * (item is not of.body[0])
            outer = {name: names[name] for name in used(item)}
            yield from self.function(names[item.name], item, outer, indent)
            yield ""
            return
        target = "" if item.target is None else _bare(_named(item.target, names))
        value = _named(item.value, names)
        if len(indent + target) > _WIDTH - 20 and isinstance(item.target, ast.Tuple):
            parts = [ast.unparse(_named(part, names)) for part in item.target.elts]
            yield from [f"{indent}(", *_filled(parts, indent + _INDENT)]
            target = ")"
        if target != ast.unparse(value):
            yield from _wrapped(f"{target} = " * bool(target), value, indent)


def _named(node: ast.expr, names: Mapping[str, str]) -> ast.expr:
    named: ast.expr = substituted(node, lambda name: ast.Name(names[name]))
    return named


def _bare(node: ast.expr) -> str:
    text = ast.unparse(node)
    return text[1:-1] if isinstance(node, ast.Tuple) and len(node.elts) > 1 else text


def _wrapped(before: str, node: ast.expr, indent: str, after: str = "") -> list[str]:
    """The lines of an expression, broken inside its outermost brackets if it is too long."""
    is_whole = not after and before.endswith((" = ", "return "))
    line = f"{indent}{before}{_bare(node) if is_whole else ast.unparse(node)}{after}"
    if len(line) <= _WIDTH:
        return [line]
    parts: list[tuple[str, ast.expr]]
    match node:
        case ast.Call(function, args, keywords) if args or keywords:
            opening, closing = f"{ast.unparse(ast.Call(function, [], []))[:-1]}", ")"
            parts = [("", arg) for arg in args]
            parts += [(f"{k.arg}=" if k.arg else "**", k.value) for k in keywords]
        case ast.Tuple(items) | ast.List(items):
            opening, closing = ("(", ")") if isinstance(node, ast.Tuple) else ("[", "]")
            parts = [("", item) for item in items]
        case ast.Dict(keys, values):
            opening, closing = "{", "}"
            parts = [(f"{ast.unparse(k)}: ", v) for k, v in zip(keys, values, strict=True) if k]
        case ast.BinOp() if is_whole:
            return [f"{indent}{before}(", *_terms(node, indent + _INDENT), f"{indent})"]
        case ast.ListComp(item, [loop]):
            lines = _wrapped("", item, indent + _INDENT)
            source = f"{indent}{_INDENT}{ast.unparse(loop).strip()}"
            return [f"{indent}{before}[", *lines, source, f"{indent}]{after}"]
        case ast.BinOp() if not before:
            *lines, last = _terms(node, indent)
            return [*lines, last + after]
        case _:
            return [line]
    inner, texts = indent + _INDENT, [label + ast.unparse(part) for label, part in parts]
    if len(inner + ", ".join(texts)) < _WIDTH or max(map(len, texts)) <= 30:
        lines = _filled(texts, inner)
    else:
        lines = [text for label, part in parts for text in _wrapped(label, part, inner, ",")]
    return [f"{indent}{before}{opening}", *lines, f"{indent}{closing}{after}"]


def _terms(node: ast.BinOp, indent: str) -> list[str]:
    """Broken before its last operator."""
    text, left = ast.unparse(node), ast.unparse(node.left)
    if len(indent + text) <= _WIDTH:
        return [indent + text]
    if not ast.unparse(ast.BinOp(node.left, node.op, ast.Name("x"))).startswith(f"{left} "):
        lines, left = [f"{indent}({left})"], f"({left})"
    else:
        lines = _wrapped("", node.left, indent)
    return [*lines, indent + text.removeprefix(f"{left} ")]


def _filled(parts: Sequence[str], indent: str) -> list[str]:
    lines = [indent]
    for part in parts:
        if lines[-1] != indent and len(lines[-1] + part) >= _WIDTH:
            lines.append(indent)
        lines[-1] += f"{part}, "
    return [line.rstrip() for line in lines]


def _bracketed(opening: str, parts: Sequence[str], closing: str, indent: str) -> list[str]:
    line = f"{indent}{opening}{', '.join(parts)}{closing}"
    if len(line) <= _WIDTH:
        return [line]
    return [indent + opening, *_filled(parts, indent + _INDENT), indent + closing]
