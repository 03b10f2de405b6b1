"""Find the repeats in a library's container, such as `Sequential`, whose loops are not shown."""

from __future__ import annotations

from typing import Any

from inspector.ir.nodes import Node, Operation, Run, walk_nodes

_LONGEST_PERIOD = 6
_FEWEST_REPEATS = 3


def loop_repeats(nodes: list[Node]) -> None:
    """Put each stretch of siblings that repeats a layer into a loop."""
    outlines = [_outline(node) for node in nodes]
    result, start = [], 0
    while start < len(nodes):
        periods = range(1, _LONGEST_PERIOD + 1)
        found = ((period, _repeats(outlines, start, period)) for period in periods)
        period, count = next((pair for pair in found if pair[1] >= _FEWEST_REPEATS), (1, 1))
        layer = next((n for n in nodes[start : start + period] if n.kind == "layer"), None)
        if count == 1 or layer is None:
            result.append(nodes[start])
            start += 1
            continue
        loop = Node("loop", Operation(layer.operation.name, "group"), layer.span)
        loop.contexts, loop.backward = layer.contexts, layer.backward
        for index in range(count):
            # A container may call its first layer from another line than the others.
            for position in range(start, start + period):
                nodes[position].span = nodes[position - index * period].span
            loop.runs.append(Run(nodes[start : start + period], index))
            start += period
        result.append(loop)
    nodes[:] = result


def _outline(node: Node) -> list[Any]:
    return [
        (
            inner.operation.name,
            inner is node or inner.span,
            [symbol.meta for symbol in inner.outputs],
        )
        for inner in walk_nodes([node])
    ]


def _repeats(outlines: list[Any], start: int, period: int) -> int:
    first, count = outlines[start : start + period], 1
    while outlines[start + count * period : start + (count + 1) * period] == first:
        count += 1
    return count
