"""Find a function's source, check that it is current, and compile it again with hooks."""

from __future__ import annotations
import __future__

import ast
import dis
import functools
import linecache
import logging
import sys
import types
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from inspector.capture.rewrite import syntax
from inspector.capture.rewrite.sites import HOOKS_CONSTANT, Site, release_sites
from inspector.ir.origins import is_generated

logger = logging.getLogger("inspector")

Rewrite = Callable[[syntax.Function, types.CodeType, syntax.Source, str], tuple[Any, list[Site]]]
"""Takes a function, its code, its source and the name of its class."""

_FUTURE_FLAGS = __future__.annotations.compiler_flag
# How a method call compiles depends on the imports that are compiled along with it.
_INCIDENTAL = frozenset({"PUSH_NULL", "EXTENDED_ARG", "NOP", "CACHE", "PRECALL", "NOT_TAKEN"})


def compile_with_hooks(
    function: types.FunctionType, file: str, rewrite: Rewrite, hooks: object
) -> types.CodeType | None:
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    lines = lines or _command_lines(code.co_filename)
    try:
        chain = _without_siblings(_locate(_parse("".join(lines)), code))
        if chain and _is_current(chain[0], code):
            hooked = _with_hooks(chain, code, syntax.Source(file, lines), rewrite)
            logger.debug("following %s in %s", code.co_qualname, file)
            return _bound_to_hooks(hooked, hooks)
    except (SyntaxError, RecursionError):
        pass
    if not is_generated(code):
        logger.info("%s is not followed: its source is missing or has changed", code.co_qualname)
    return None


def source_of(code: types.CodeType, *, is_checked: bool) -> tuple[list[str], ast.Module] | None:
    lines = linecache.getlines(code.co_filename) or _command_lines(code.co_filename)
    try:
        module = _parse("".join(lines))
        chain = _without_siblings(_locate(module, code)) if is_checked else []
        is_current = not is_checked or (chain and _is_current(chain[0], code))
    except (SyntaxError, RecursionError):
        return None
    return (lines, module) if lines and is_current else None


def forget_sources() -> None:
    _parse.cache_clear()


def instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """Its own instructions, and those of the functions and comprehensions in it."""
    return (step for inner in _nested(code) for step in dis.get_instructions(inner))


def _command_lines(filename: str) -> list[str]:
    """The source of `python -c`, which older Pythons do not cache."""
    is_command = filename == "<string>" and sys.argv[:1] == ["-c"]
    return sys.orig_argv[-len(sys.argv)].splitlines(keepends=True) if is_command else []


@functools.lru_cache(maxsize=64)
def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)


def _locate(module: ast.Module, code: types.CodeType) -> list[Any]:
    """The nodes from a top-level statement down to the definition of `code`."""
    positions = [p for p in code.co_positions() if None not in p and (p[2], p[3]) != (0, 0)]
    found: list[Any] = []

    def visit(node: Any, chain: list[Any]) -> None:
        if hasattr(node, "end_lineno"):
            first = min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))
            if not first <= code.co_firstlineno <= node.end_lineno:
                return
            if first == code.co_firstlineno and _defines(node, code, positions):
                found[:] = [*chain, node]
        for child in ast.iter_child_nodes(node):
            visit(child, [*chain, node])

    for statement in module.body:
        visit(statement, [])
    return found


def _without_siblings(chain: list[Any]) -> list[Any]:
    """A method compiles alike without the rest of its class, and far sooner."""
    trimmed = chain[-1:]
    for parent, old in zip(chain[-2::-1], chain[:0:-1], strict=True):
        if isinstance(parent, ast.ClassDef) and old in parent.body:
            trimmed.append(syntax.changed(parent, body=[trimmed[-1]]))
        else:
            trimmed.append(_replacing(parent, old, trimmed[-1]))
    return trimmed[::-1]


def _defines(node: Any, code: types.CodeType, positions: list[Any]) -> bool:
    if not isinstance(node, ast.Lambda):
        return (
            isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name == code.co_name
        )
    # Lambdas on one line are told apart by where their bodies are.
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    inside = [
        start <= (line, column) and (last, stop) <= end for line, last, column, stop in positions
    ]
    return code.co_name == "<lambda>" and all(inside) and bool(inside)


def _compiled(statement: ast.stmt, like: types.CodeType) -> Iterator[types.CodeType]:
    flags = (like.co_flags & _FUTURE_FLAGS) | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pending = [compile(ast.Module([statement], []), like.co_filename, "exec", flags, True)]
    while pending:
        code = pending.pop()
        pending += [constant for constant in code.co_consts if type(constant) is types.CodeType]
        if (code.co_name, code.co_firstlineno) == (like.co_name, like.co_firstlineno):
            yield code


def _is_current(statement: ast.stmt, code: types.CodeType) -> bool:
    """Whether the source still says what the code does: a file may have been edited."""
    if any("@pytest_ar" in other.co_names for other in _nested(code)):
        return True
    return _behaviour(code) in map(_behaviour, _compiled(statement, code))


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is types.CodeType:
            yield from _nested(constant)


def _behaviour(code: types.CodeType) -> list[Any]:
    steps: list[Any] = []
    for step in dis.get_instructions(code):
        if step.opname in _INCIDENTAL:
            continue
        argument = None if "JUMP" in step.opname or step.opcode in dis.hasjrel else step.argval
        if type(argument) is types.CodeType:
            argument = _behaviour(argument)
        elif type(argument) is frozenset:
            argument = sorted(map(repr, argument))
        steps.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), repr(argument)))
    return steps


def _with_hooks(
    chain: list[Any], code: types.CodeType, source: syntax.Source, rewrite: Rewrite
) -> types.CodeType:
    """Compile the whole top-level statement, so that closures and private names resolve alike."""
    class_name = next((n.name for n in reversed(chain) if isinstance(n, ast.ClassDef)), "")
    node: Any
    node, sites = rewrite(chain[-1], code, source, class_name)
    weakref.finalize(code, release_sites, sites).atexit = False
    for parent, old in zip(chain[-2::-1], chain[:0:-1], strict=True):
        node = _replacing(parent, old, node)
    for hooked in _compiled(node, code):
        if HOOKS_CONSTANT in hooked.co_consts and hooked.co_freevars == code.co_freevars:
            return hooked.replace(co_flags=code.co_flags)
    raise SyntaxError("the hooked code does not fit the function")


def _replacing(parent: ast.AST, old: ast.AST, new: ast.AST) -> ast.AST:
    for name, value in ast.iter_fields(parent):
        if value is old:
            return syntax.changed(parent, **{name: new})
        if isinstance(value, list) and old in value:
            return syntax.changed(parent, **{name: [new if v is old else v for v in value]})
    raise ValueError("not a child")


def _bound_to_hooks(code: types.CodeType, hooks: object) -> types.CodeType:
    def bound(constant: Any) -> Any:
        if type(constant) is types.CodeType:
            return _bound_to_hooks(constant, hooks)
        return hooks if type(constant) is str and constant == HOOKS_CONSTANT else constant

    return code.replace(co_consts=tuple(map(bound, code.co_consts)))
