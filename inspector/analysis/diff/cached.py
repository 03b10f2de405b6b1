"""Statements that one trace lacks only because JAX had their function cached."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from inspector.analysis.diff.arguments import is_recovered
from inspector.analysis.diff.outline import Item, Outline, descend
from inspector.analysis.diff.programs import is_empty
from inspector.ir.nodes import Node
from inspector.rules.staged.composites import Composite
from inspector.rules.staged.programs import Program

_CONVERSIONS = ("astype", "asarray", "array", "reshape", "broadcast_to", "moveaxis")


def unseen(outline: Outline) -> set[Item]:
    """Where Python ran in this trace and not in the other, those that leave no equation."""
    ran: set[Item] = set()
    for item in descend(outline.items):
        if item.partner and is_recovered(item.partner.node) and not is_recovered(item.node):
            around = item.parent
            while around is not None and around not in ran:
                ran.add(around)
                around = around.parent
    found: set[Item] = set()
    for transform in (item for item in ran if item.role == "transform"):
        inside = [item for item in descend(transform.children) if item.computes]
        found.update(item for item in inside if _leaves_no_equation(item.node))
        siblings = transform.parent.children if transform.parent else outline.items
        found.update(_hoisted(transform, inside, siblings))
    return found


def _leaves_no_equation(node: Node) -> bool:
    if node.place == "nowhere":
        return False
    types = {symbol.meta.text for symbol in (*node.symbols(), *node.outputs)}
    names = node.operation.last_name, getattr(node.operation.function, "__name__", "")
    is_idle = any(name in _CONVERSIONS for name in names) and len(types) == 1
    is_constant = all(symbol.meta.holder != "jax" for symbol in node.symbols())
    if is_idle or (is_constant and node.operation.name.endswith(("asarray", ".array"))):
        return True
    return not (node.settings.jax and node.outputs) or any(map(_is_empty, node.operands[:1]))


def _is_empty(operand: Any) -> bool:
    if isinstance(operand, Composite):
        return all(any(map(_is_empty, step.operands[:1])) for step in operand._steps)
    return isinstance(operand, Program) and is_empty(operand)


def _hoisted(transform: Item, inside: Sequence[Item], siblings: Sequence[Item]) -> Iterator[Item]:
    """What uses no tracer stands just ahead of its transform. Only its source shows its home."""
    call = transform.node.span
    spans = {item.node.span for item in inside}
    lines = {span.line for span in spans if span.file == call.file}
    for position in reversed(range(siblings.index(transform))):
        item = siblings[position]
        span = item.node.span
        nearest = min((abs(line - span.line) for line in lines), default=None)
        is_nearer = nearest is not None and (not nearest or nearest < call.line - span.line)
        is_elsewhere = span.file != call.file or span.line > call.end_line
        if item.role != "leaf" or item.partner or not (is_elsewhere or is_nearer):
            return
        yield item
