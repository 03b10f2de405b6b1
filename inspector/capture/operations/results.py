"""Tie what an operation returned and wrote to the symbols of its statement."""

from __future__ import annotations

from typing import Any

import numpy as np

from inspector.capture.operations.arguments import Arguments
from inspector.capture.state.buffers import Tracked, View
from inspector.capture.state.provenance import Operand, has_identity
from inspector.ir.meta import NUMBER_TYPES, is_array, is_generator, is_ndarray
from inspector.ir.nodes import Node, Symbol
from inspector.ir.tree import PLAIN_TYPES, Leaf
from inspector.runtime.binding.equality import generator_state


def track(node: Node, arguments: Arguments, results: list[Leaf]) -> Symbol | None:
    """Returns the shadow of the whole result, if only a shadow can carry its symbol."""
    for position, symbol in zip(node.writes, node.outputs[len(results) :], strict=True):
        _track_write(node, arguments, arguments.leaves[position], symbol)
    shadows = [track_result(node, arguments, number, leaf) for number, leaf in enumerate(results)]
    return shadows[0] if results and results[0].container is None else None


def _track_write(node: Node, arguments: Arguments, value: Any, symbol: Symbol) -> None:
    provenance = arguments.provenance
    tracked = provenance.tracked.get(value)
    if tracked is not None and is_ndarray(value):
        provenance.buffers.write(tracked, symbol, node.span)
    elif tracked is not None and is_generator(value):
        tracked.symbol, tracked.state = symbol, generator_state(value)
    else:
        exposed = _expose(arguments)
        provenance.tracked[value] = Tracked(symbol, exposes=exposed)
        is_window = type(value).__module__ in ("numpy", "builtins")
        if is_window and node.operation.name in ("setitem", "setattr"):
            # Such as `a.flat[0] = 0`, which is a write even if no value changes.
            for array in exposed:
                array.root.is_stale = True


def _expose(arguments: Arguments) -> tuple[Tracked, ...]:
    """The arrays that a library's object may now refer to, and so may write later."""
    provenance, exposed = arguments.provenance, dict[Tracked, None]()
    for value in arguments.leaves:
        if (tracked := provenance.tracked.get(value)) is None:
            continue
        exposed.update(dict.fromkeys(tracked.exposes))
        if is_ndarray(value) and value.flags.writeable:
            provenance.buffers.watch(tracked, value)
            exposed[tracked] = None
    return tuple(exposed)


def track_result(node: Node, arguments: Arguments, number: int, leaf: Leaf) -> Symbol | None:
    provenance, value, symbol = arguments.provenance, leaf.value, node.outputs[number]
    graph = provenance.graph
    if type(value) in NUMBER_TYPES:
        graph.note_number(symbol, value, node)
    is_operand = arguments.holds(value)
    # Which operand these hand back depends on the values.
    if is_operand and node.place == "device" and node.operation.name not in ("max", "min"):
        same = (operand for _, leaf, operand in arguments.tracked() if leaf is value)
        graph.equal_to_operand[symbol.id] = next(same, None)
    if is_operand or value in provenance.tracked or not has_identity(value):
        if leaf.container is not None:
            provenance.remember(leaf.container, leaf.key, Operand(value, symbol))
        return symbol
    if is_ndarray(value) and value.base is not None:
        _track_view(node, arguments, number, value)
    elif is_generator(value):
        provenance.adopt(value, symbol)
    else:
        is_data = is_array(value) or type(value) in PLAIN_TYPES or type(value) in (list, tuple)
        provenance.tracked[value] = Tracked(symbol, exposes=() if is_data else _expose(arguments))
    return None


def _track_view(node: Node, arguments: Arguments, number: int, value: Any) -> None:
    provenance, symbol = arguments.provenance, node.outputs[number]
    can_be_derived_again = node.place != "nowhere" and not node.writes
    for position, base, _ in arguments.tracked() if can_be_derived_again else ():
        parent = provenance.tracked.get(base) if is_ndarray(base) else None
        if parent is None:
            continue
        if value.base is base or value.base is base.base or np.may_share_memory(value, base):
            view = View(parent, parent.root, node, position, number)
            provenance.tracked[value] = Tracked(symbol, view=view, version=parent.root.version)
            return
    # It may still share memory with another result, or with what a library kept.
    provenance.adopt(value, symbol).is_stale = False
