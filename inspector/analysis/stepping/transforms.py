"""Stage a transform, and make the body that the walker steps through."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax

from inspector.analysis.stepping import claims
from inspector.analysis.stepping.bodies import Body, flatten
from inspector.ir.nodes import Node, Symbol
from inspector.ir.statement import Statement
from inspector.rules import contexts
from inspector.rules.mixed import precision
from inspector.runtime.running.evaluation import uses_x64


def staged(node: Node, function: Callable[..., Any], *arguments: Any) -> Any:
    """The jaxpr of a function that does a JAX statement's work, under that statement's settings."""
    with jax.enable_x64(uses_x64(node)), contexts.restored(node.settings, node.contexts):
        return jax.make_jaxpr(precision.applied(node.contexts, function))(*arguments)


def body_of(transform: Statement, arguments: list[Any]) -> Body:
    node = transform._node
    body = flatten(transform, staged(node, functools.partial(node.operands[0]), *arguments))
    given = zip(body.parameters, node.operands[1:], strict=True)
    # For a temporary, the function's own name for its parameter says more.
    named = ((slot, operand.name) for slot, operand in given if type(operand) is Symbol)
    body.names |= {slot: name for slot, name in named if not name.startswith("%")}
    claims.settle(body, transform)
    return body
