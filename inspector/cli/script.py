"""A script's source, cut where tracing begins."""

from __future__ import annotations

import ast
import importlib.util
import symtable
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from inspector.errors import OptionError


class Script(NamedTuple):
    lines: list[str]
    untraced: ast.Module
    traced: ast.Module


def read(name: str) -> bytes:
    try:
        return Path(name).read_bytes()
    except OSError as error:
        raise OptionError(f"Cannot read the script {name}: {error.strerror}.") from None


def parse(source: bytes, filename: str, line: int | None, needed: Mapping[str, str]) -> Script:
    """Tracing begins at `line`, or once all that is `needed` exists: a flag for each variable.

    It raises what Python would for a script that does not compile.
    """
    module = ast.parse(source, filename)
    with warnings.catch_warnings(action="ignore"):
        compile(module, filename, "exec", dont_inherit=True)
    body = list(_top_level(module))
    cut = _after_definitions(body, needed) if line is None else _at_line(body, line)
    cut = max(cut, _prologue(module))
    lines = importlib.util.decode_source(source).split("\n")
    return Script(lines, ast.Module(body[:cut], []), ast.Module(body[cut:], []))


def _top_level(module: ast.Module) -> Iterator[ast.stmt]:
    for statement in module.body:
        match statement:
            case ast.If(test=test, body=body, orelse=[]) if (
                ast.unparse(test) == "__name__ == '__main__'"
            ):
                yield from body
            case _:
                yield statement


def _prologue(module: ast.Module) -> int:
    """The docstring, which has to stay first, and the `__future__` imports."""
    futures = (s for s in module.body if isinstance(s, ast.ImportFrom) and s.module == "__future__")
    return (ast.get_docstring(module) is not None) + len(list(futures))


def _at_line(body: list[ast.stmt], line: int) -> int:
    for position, statement in enumerate(body):
        first = min(n.lineno for n in (statement, *getattr(statement, "decorator_list", ())))
        if line <= first:
            return position
        if line <= (statement.end_lineno or first):
            raise OptionError(
                f"--from {line} is inside the statement at line {first}. "
                "Tracing can begin only at the script's top level."
            )
    raise OptionError(f"--from {line} is past the script's last statement.")


def _after_definitions(body: list[ast.stmt], needed: Mapping[str, str]) -> int:
    missing, count = dict(needed), 0
    while missing and count < len(body):
        missing = {name: flag for name, flag in missing.items() if not _binds(body[count], name)}
        count += 1
    for name, flag in missing.items():
        raise OptionError(f"{flag} names {name}, but the script's top level does not define it.")
    return count


def _binds(statement: ast.stmt, name: str) -> bool:
    with warnings.catch_warnings(action="ignore"):
        symbols = symtable.symtable(ast.unparse(statement), "", "exec").get_symbols()
    return any(s.get_name() == name and (s.is_assigned() or s.is_imported()) for s in symbols)
