"""How the constants of two statements differ, and which of their operands correspond."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from inspector.analysis import rounding
from inspector.analysis.diff import programs
from inspector.capture.operations.regions import Recall
from inspector.capture.recovery.leaves import Text
from inspector.ir import tree as trees
from inspector.ir.nodes import Node, Symbol
from inspector.ir.text import BINARY_SIGNS, _spell, constant_text
from inspector.rules.composites import Composite, _Slot
from inspector.rules.programs import Program
from inspector.runtime.equality import same_value

_OPAQUE = (Program, Composite, Recall)


class Altered(NamedTuple):
    text: str
    may_be_a_size: bool


class _Argument(NamedTuple):
    tree: trees.Tree
    leaves: tuple[Any, ...]

    @property
    def text(self) -> str:
        texts = (x.name if type(x) is Symbol else constant_text(x) for x in self.leaves)
        return _spell(self.tree, texts)


def is_recovered(node: Node) -> bool:
    """Whether it was read from the jaxpr of a function that JAX had cached."""
    return node.place == "nowhere" and not node.backward and node.kind != "host"


def operand_pairs(old: Node, new: Node) -> Iterator[tuple[Symbol, Symbol]]:
    if _are_parallel(old, new):
        pairs: Any = zip(old.operands, new.operands, strict=True)
    else:
        before, after = _arguments(old), _arguments(new)
        shared = ((before[key], own) for key, own in after.items() if key in before)
        alike = ((a.leaves, b.leaves) for a, b in shared if len(a.leaves) == len(b.leaves))
        pairs = (pair for leaves in alike for pair in zip(*leaves, strict=True))
    return ((a, b) for a, b in pairs if type(a) is Symbol and type(b) is Symbol)


def differences(old: Node, new: Node) -> list[Altered]:
    if old.is_guard or new.is_guard:
        return []
    if is_recovered(old) != is_recovered(new):
        return [] if _is_opaque(old) or _is_opaque(new) else list(_of_spelled(old, new))
    found: list[Altered] = []
    if not (_are_parallel(old, new) and all(map(_same, old.operands, new.operands))):
        found += _of_arguments(_arguments(old), _arguments(new))
    if old.operands and new.operands and not found:
        ours, theirs = old.operands[0], new.operands[0]
        if isinstance(ours, Composite) and isinstance(theirs, Composite) and ours is not theirs:
            found += _of_composites(ours, theirs)
    return found


def _are_parallel(old: Node, new: Node) -> bool:
    return len(old.operands) == len(new.operands) and _same_form(old.form, new.form)


def _same_form(a: trees.Tree, b: trees.Tree) -> bool:
    if a is b or a is None or b is None:
        return a is b
    return tuple(a.keys) == tuple(b.keys) and all(map(_same_form, a.children, b.children))


def _same(a: Any, b: Any) -> bool:
    kind = type(a)
    if kind is Symbol or type(b) is Symbol or kind in _OPAQUE:
        return kind is type(b)
    if kind in trees.PLAIN_TYPES:
        return a is b or repr(a) == repr(b)
    return same_value(a, b) or _dtype(a) == _dtype(b) != ""


def _dtype(value: Any) -> str:
    """`np.float32`, `jnp.float32` and their dtype are one."""
    is_dtype = isinstance(value, np.dtype) or (isinstance(value, type) and hasattr(value, "dtype"))
    try:
        return str(np.dtype(value)) if is_dtype else ""
    except TypeError:
        return ""


def _arguments(node: Node) -> dict[int | str, _Argument]:
    """By position or by keyword."""
    found: dict[int | str, _Argument] = {}
    start = 0
    for branch in node.form.children if node.form else ():
        assert branch is not None
        for key, tree in zip(branch.keys, branch.children, strict=True):
            stop = start + trees.count_leaves(tree)
            found[key], start = _Argument(tree, node.operands[start:stop]), stop
    return found


def _of_arguments(
    before: dict[int | str, _Argument], after: dict[int | str, _Argument]
) -> Iterator[Altered]:
    for key in before | after:
        a, b = before.get(key), after.get(key)
        if a and b and _same_form(a.tree, b.tree) and all(map(_same, a.leaves, b.leaves)):
            continue
        leaves = [leaf for own in (a, b) if own for leaf in own.leaves]
        if a is None or b is None:
            keyword = f"{key}=" * isinstance(key, str)
            text = f"{'now' if b else 'no longer'} takes {keyword}{(b or before[key]).text}"
        else:
            text = f"{key}: " * isinstance(key, str) + _from_to(a.text, b.text)
        yield Altered(text, bool(a and b) and not any(type(leaf) is float for leaf in leaves))


def _from_to(before: str, after: str) -> str:
    return f"{before} → {after}" if before != after else f"another {after}"


def _of_composites(old: Composite, new: Composite) -> Iterator[Altered]:
    """What a library computes in one call depends on settings that are no arguments of it."""
    for ours, theirs in zip(old._steps, new._steps, strict=False):
        name = ours.operation.name
        if name != theirs.operation.name:
            yield Altered(f"inside it, {name} → {theirs.operation.name}", True)
            return
        if len(ours.operands) != len(theirs.operands):
            yield Altered(f"inside it, {name} has other arguments", True)
            return
        for a, b in zip(ours.operands, theirs.operands, strict=True):
            if not (_same_in_composite(a, b)):
                text = _from_to(
                    *("operand" if type(x) is _Slot else constant_text(x) for x in (a, b))
                )
                yield Altered(f"{name} inside it has {text}", type(b) is not float)
                return
    if len(old._steps) != len(new._steps):
        yield Altered(f"it takes {len(old._steps)} → {len(new._steps)} operations", True)


def _same_in_composite(a: Any, b: Any) -> bool:
    if isinstance(a, Program) and isinstance(b, Program):
        return programs.Programs().difference(a, b) is None
    if isinstance(a, Composite) and isinstance(b, Composite):
        return not any(_of_composites(a, b))
    return _same(a, b)


def literal_differences(old: Node, new: Node) -> Iterator[Altered]:
    """Where the source of a cached function names a variable, its jaxpr has the value."""
    recovered, recorded = (old, new) if is_recovered(old) else (new, old)
    if not any(type(operand) is Text for operand in recovered.operands):
        return
    literals = list(programs.literals(recovered.equations))
    numbers = list(
        programs.literals(new.equations) if is_recovered(recorded) else _numbers(recorded)
    )
    missing = [x for x in numbers if not any(_stands_for(own, x) for own in literals)]
    spare = [own for own in literals if not any(_stands_for(own, x) for x in numbers)]
    if missing and spare:
        sides = (spare[0], missing[0]) if recovered is old else (missing[0], spare[0])
        yield Altered("{!s} → {!s}".format(*sides), float(missing[0].real).is_integer())


def _is_opaque(node: Node) -> bool:
    return bool(node.operands) and type(node.operands[0]) in _OPAQUE


def _of_spelled(old: Node, new: Node) -> Iterator[Altered]:
    """The arguments that the source spells out as literals, and keywords that only one has."""
    if old.span.text == new.span.text:
        return
    before, after = _arguments(old), _arguments(new)
    known = [
        key
        for key in before | after
        if (key in before and key in after and _is_spelled(before[key]) and _is_spelled(after[key]))
        or (isinstance(key, str) and (key in before) != (key in after))
    ]
    for key in known:
        ours, theirs = ({key: side[key]} if key in side else {} for side in (before, after))
        if not (ours and theirs) or ours[key].text != theirs[key].text:
            yield from _of_arguments(ours, theirs)


def _is_spelled(argument: _Argument) -> bool:
    try:
        ast.literal_eval(argument.text)
    except (ValueError, SyntaxError):
        return False
    return True


def _numbers(node: Node) -> Iterator[Any]:
    """Those that are bound to become literals."""
    is_arithmetic = node.operation.name.removeprefix("i") in BINARY_SIGNS
    operands = node.operands
    if operands and isinstance(operands[0], Composite):
        operands = tuple(operand for step in operands[0]._steps for operand in step.operands)
    return (x for x in operands if type(x) is float or (type(x) is int and is_arithmetic))


def _stands_for(literal: Any, number: Any) -> bool:
    a, b = complex(literal), complex(number)
    return repr(a) == repr(b) or abs(a - b) <= rounding.epsilon(literal) * abs(b)
