"""The statements that check, at replay, a value that Python used."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from inspector.ir.meta import is_array
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.ir.source import Span
from inspector.ir.tree import plain_form


def python_value(value: Any) -> Any:
    return value.item() if is_array(value) else value


_MEASURES: dict[str, Callable[[Any], Any]] = {
    "truth": bool,
    "value": python_value,
    "length": len,
    "shape": operator.attrgetter("shape"),
    "unchanged": python_value,
}


def guard_node(
    measure: str, symbol: Symbol, expected: Any, span: Span, *, is_break: bool = True
) -> Node:
    operation = Operation(measure, "guard", _MEASURES[measure])
    node = Node("method", operation, span, plain_form(2), (symbol, expected), place="host")
    if is_break and symbol.meta.is_array:
        node.kind, node.cause = "host", "branch" if measure == "truth" else "steers"
    else:
        node.implicit = True
    return node


def untraced_node(symbol: Symbol, span: Span) -> Node:
    """Defines a value whose origin the hooks did not see."""
    node = Node("host", Operation("untraced", "function"), span, plain_form(0), (), (symbol,), (0,))
    node.place, node.cause = "nowhere", "untraced"
    return node
