"""Which axes of a statement's operands disagree, in words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from inspector.ir.nodes import Symbol
from inspector.ir.statement import Statement
from inspector.meta import families
from inspector.meta.mismatches import transforms
from inspector.meta.mismatches.axes import Call
from inspector.meta.mismatches.operations import RULES
from inspector.meta.operands import Operands


def describe(
    statement: Statement, operands: Operands, message: str, numbers: Mapping[Symbol, Any]
) -> str | None:
    node = statement._node
    if node.form is None:
        return None
    try:
        if node.kind == "transform":
            call = Call(statement, statement.name, (), {}, operands, message)
            return (
                transforms.mapped_axes(call) or transforms.carry(call) or transforms.branches(call)
            )
        name = families.known_name(node)
        args, kwargs = statement._arguments(lambda symbol: numbers.get(symbol, symbol))
        return RULES[name](Call(statement, name, args, kwargs, operands, message))
    except (LookupError, TypeError, ValueError, AttributeError):
        # No rule, or arguments that it does not expect: the call has failed, after all.
        return None
