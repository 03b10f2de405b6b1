"""How the constants of two statements differ, and which of their operands correspond."""

from __future__ import annotations

import ast
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from inspector.analysis import rounding
from inspector.analysis.diff import programs
from inspector.capture.operations.regions import Recall
from inspector.capture.recovery.leaves import Text
from inspector.ir import tree as trees
from inspector.ir.nodes import Node, Symbol
from inspector.ir.saved import SavedObject, checksum
from inspector.ir.text import BINARY_SIGNS, _spell, constant_text
from inspector.rules.arrays.memory import Overlap
from inspector.rules.staged.composites import Composite, _Slot
from inspector.rules.staged.programs import Program
from inspector.runtime.binding.equality import checksum_of, same_value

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


def is_resized(old: Node, new: Node) -> bool:
    """Whether a library or a transform got another number of arrays, which have no names."""
    return is_opaque(old) and is_opaque(new) and len(old.operands) != len(new.operands)


def operand_pairs(old: Node, new: Node) -> Iterator[tuple[Symbol, Symbol]]:
    if is_resized(old, new):
        return iter(())
    if _are_parallel(old, new):
        pairs: Any = zip(old.operands, new.operands, strict=True)
    else:
        before, after = _arguments(old), _arguments(new)
        shared = ((before[key], own) for key, own in after.items() if key in before)
        alike = ((a.leaves, b.leaves) for a, b in shared if len(a.leaves) == len(b.leaves))
        pairs = (pair for leaves in alike for pair in zip(*leaves, strict=True))
    return ((a, b) for a, b in pairs if type(a) is Symbol and type(b) is Symbol)


def differences(old: Node, new: Node, jaxprs: programs.Programs) -> list[Altered]:
    if old.is_guard or new.is_guard:
        return []
    if is_recovered(old) != is_recovered(new):
        return [] if is_opaque(old) or is_opaque(new) else list(_of_spelled(old, new))
    if is_opaque(old) and is_opaque(new):
        return list(_of_opaque(old.operands[0], new.operands[0], jaxprs))
    if _are_parallel(old, new) and all(map(_same, old.operands, new.operands)):
        return []
    return list(_of_arguments(_arguments(old), _arguments(new)))


def _are_parallel(old: Node, new: Node) -> bool:
    return len(old.operands) == len(new.operands) and _same_form(old.form, new.form)


def _same_form(a: trees.Tree, b: trees.Tree) -> bool:
    if a is b or a is None or b is None:
        return a is b
    are_equal = tuple(a.keys) == tuple(b.keys) or (
        len(a.keys) == len(b.keys) and all(map(_same, a.keys, b.keys))
    )
    return are_equal and all(map(_same_form, a.children, b.children))


def _same(a: Any, b: Any) -> bool:
    kind = type(a)
    if kind is Symbol or type(b) is Symbol or kind in _OPAQUE:
        return kind is type(b)
    if SavedObject in (kind, type(b)):
        return constant_checksum(a) == constant_checksum(b)
    if kind is Overlap:
        return kind is type(b)
    if kind is np.poly1d is type(b):
        return bool(a == b)
    if kind in trees.PLAIN_TYPES:
        return a is b or (a == b if kind is int is type(b) else repr(a) == repr(b))
    return same_value(a, b) or _dtype(a) == _dtype(b) != ""


def constant_checksum(value: Any) -> str:
    """What a file keeps of a constant, to tell whether another is the same."""
    if type(value) in (*_OPAQUE, Overlap):
        return checksum(type(value).__name__)
    return checksum(name) if (name := _dtype(value)) else checksum_of(value)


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


def _of_opaque(old: Any, new: Any, jaxprs: programs.Programs) -> Iterator[Altered]:
    """What a library computes in one call depends on settings that are no arguments of it."""
    if old is new or Recall in (type(old), type(new)):
        return
    if type(old) is not type(new):
        text = None
    elif isinstance(old, Program):
        text = jaxprs.difference(old, new)
    else:
        text = _of_composites(old, new, jaxprs)
    if text is not None or type(old) is not type(new):
        # A number says the most, and shows also where the number of arrays has changed.
        found = next(_replaced(list(_numbers_in(old)), list(_numbers_in(new))), None)
        if found is not None and not found.may_be_a_size:
            yield found
        elif text is not None:
            yield Altered(text, True)


def _of_composites(old: Composite, new: Composite, jaxprs: programs.Programs) -> str | None:
    for ours, theirs in zip(old._steps, new._steps, strict=False):
        name = ours.operation.name
        if name != theirs.operation.name:
            return f"inside it, {name} → {theirs.operation.name}"
        if len(ours.operands) != len(theirs.operands):
            return f"inside it, {name} has other arguments"
        for a, b in zip(ours.operands, theirs.operands, strict=True):
            if type(a) in _OPAQUE and (found := next(_of_opaque(a, b, jaxprs), None)):
                return found.text
            if not _same(a, b):
                are_constant = _Slot not in (type(a), type(b))
                own = (
                    _from_to(constant_text(a), constant_text(b))
                    if are_constant
                    else "another operand"
                )
                return f"inside it, {name} has {own}"
    counts = len(old._steps), len(new._steps)
    return None if counts[0] == counts[1] else "it takes {} → {} operations".format(*counts)


def literal_differences(old: Node, new: Node) -> Iterator[Altered]:
    """Where the source of a cached function names a variable, its jaxpr has the value."""
    recovered = old if is_recovered(old) else new
    kinds = {type(operand) for operand in recovered.operands}
    if Text in kinds or kinds == {Symbol}:
        yield from _replaced(list(_numbers(old)), list(_numbers(new)))


def _replaced(old: list[Any], new: list[Any]) -> Iterator[Altered]:
    """A number that only the old ones have, for one that only the new ones have."""
    old, new = ([*{repr(x): x for x in numbers}.values()] for numbers in (old, new))
    gone = [a for a in old if not any(_is_close(a, b) for b in new)]
    come = [b for b in new if not any(_is_close(a, b) for a in old)]
    if gone and come:
        a, b = (min(numbers, key=_is_whole) for numbers in (gone, come))
        yield Altered(f"{a!s} → {b!s}", _is_whole(a) and _is_whole(b))


def _is_whole(number: Any) -> bool:
    return complex(number).real.is_integer()


def is_opaque(node: Node) -> bool:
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
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return False
    return True


def _numbers(node: Node) -> Iterable[Any]:
    """Those that are literals of its equations, or bound to become such."""
    if is_recovered(node):
        return programs.literals(node.equations)
    if node.operation.name.removeprefix("i") in BINARY_SIGNS:
        numbers = (operand for operand in node.operands if type(operand) in (int, float))
        return (x for x in numbers if type(x) is float or abs(x) <= sys.float_info.max)
    return (number for operand in node.operands for number in _numbers_in(operand))


def _numbers_in(operand: Any) -> Iterator[Any]:
    if isinstance(operand, Program):
        yield from programs.literals_of(operand)
    elif isinstance(operand, Composite):
        yield from (x for step in operand._steps for own in step.operands for x in _numbers_in(own))
    elif type(operand) is float:
        yield operand


def _is_close(old: Any, new: Any) -> bool:
    """A literal is a Python number, rounded to a dtype."""
    a, b, epsilon = complex(old), complex(new), max(map(rounding.epsilon, (old, new)))
    return repr(a) == repr(b) or abs(a - b) <= epsilon * abs(b) < math.inf
