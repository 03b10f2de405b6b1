"""Name what an expression called, as the hooks would have, from its source and its frames."""

from __future__ import annotations

import ast
import builtins
import inspect
import sys
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from inspector.capture.recovery import sources
from inspector.capture.recovery.sources import Function, Place
from inspector.capture.recovery.stacks import CALLBACK
from inspector.capture.recovery.steps import Step
from inspector.capture.rewrite.syntax import OPERATOR_NAMES
from inspector.ir.nodes import Operation
from inspector.rules.custom import scopes
from inspector.rules.jax_internals import is_jax_code
from inspector.rules.names import public_name

# These take their function and its arguments in one call.
_CALLED_AT_ONCE = {
    "scan": "jax.lax.scan",
    "cond": "jax.lax.cond",
    "while_loop": "jax.lax.while_loop",
    "vjp": "jax.vjp",
    "jvp": "jax.jvp",
    "linearize": "jax.linearize",
}


class Usage(NamedTuple):
    """An operation, and the expressions for its arguments."""

    operation: Operation
    args: Sequence[ast.expr] = ()
    keywords: Sequence[ast.keyword] = ()


def usage(place: Place | None, steps: Sequence[Step]) -> Usage:
    node = place.node if place else None
    match node:
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return Usage(Operation(OPERATOR_NAMES.get(type(op), "eq"), "operator"), (left, right))
        case ast.AugAssign(target, op, value):
            return Usage(Operation("i" + OPERATOR_NAMES[type(op)], "operator"), (target, value))
        case ast.UnaryOp(op, operand) if type(op) in OPERATOR_NAMES:
            return Usage(Operation(OPERATOR_NAMES[type(op)], "operator"), (operand,))
        case ast.Subscript(value, index):
            return Usage(Operation("getitem", "operator"), (value, index))
        case ast.Attribute(value, name):
            return Usage(Operation(name, "attribute"), (value,))
        case ast.Call() if place:
            return _call(node, place.function, steps)
    return Usage(
        Operation(_custom_op(steps) or _from_frames(steps) or _primitive(steps), "function")
    )


def _call(node: ast.Call, function: Function, steps: Sequence[Step]) -> Usage:
    if name := resolved_name(node.func, function):
        if name == "abs":
            return Usage(Operation(name, "operator"), node.args)
        return Usage(Operation(name, "function"), node.args, node.keywords)
    if name := _custom_op(steps):
        return Usage(Operation(name, "function"), node.args, node.keywords)
    name = _from_frames(steps)
    match node.func:
        case ast.Attribute(ast.Subscript(ast.Attribute(array, "at"), index), method):
            args = (array, index, *node.args)
            return Usage(Operation(f"at.{method}", "method"), args, node.keywords)
        case ast.Attribute(owner, method) if hasattr(jax.Array, method) and not name:
            return Usage(Operation(method, "method"), (owner, *node.args), node.keywords)
    if name is None and _resolve(node.func, function) is None:
        name = _jitted_name(node, steps)
    name = name or function.span(node.func).one_line(40)
    return Usage(Operation(name, "function"), node.args, node.keywords)


def resolved_name(callee: ast.expr, function: Function) -> str | None:
    name = public_name(_resolve(callee, function))
    return name and name.removeprefix("builtins.")


def _resolve(node: ast.expr, function: Function) -> Any:
    """A global, or an attribute of one, found without running a descriptor."""
    if isinstance(node, ast.Name) and node.id not in function.local_names:
        return function.namespace().get(node.id, vars(builtins).get(node.id))
    if isinstance(node, ast.Attribute) and (owner := _resolve(node.value, function)) is not None:
        return inspect.getattr_static(owner, node.attr, None)
    return None


def _custom_op(steps: Sequence[Step]) -> str | None:
    """Its name, if the steps are those of one op, and what JAX added to batch or derive it."""
    labels = {label for step in steps for label in scopes.labels_on(step.equation)[:1]}
    is_direct = all(step.stack.calls_jax for step in steps)
    return scopes.name_in(labels.pop()) if len(labels) == 1 and is_direct else None


def _from_frames(steps: Sequence[Step]) -> str | None:
    """The public name of the first library function on the stack, which a jitted one is not."""
    for code, _ in steps[-1].stack.library[:1]:
        module = sys.modules.get(sources.module_of(code.co_filename) or "")
        found = vars(module).get(code.co_qualname) if type(module) is types.ModuleType else None
        return public_name(found) if found is not None else None
    return None


def _jitted_name(node: ast.Call, steps: Sequence[Step]) -> str | None:
    """For a function of JAX's that a variable holds, such as `self.activation`."""
    own = [step.equation.params.get("name") for step in steps]
    inner = [getattr(s.equation.params.get("call_jaxpr"), "debug_info", None) for s in steps]
    called = getattr(node.func, "attr", None)
    names = [info.func_name for info in inner if info] or list(filter(None, own))
    is_jax = all(is_jax_code(code) for code, _ in steps[0].stack.library)
    is_one_call = all(step.stack.library == steps[0].stack.library for step in steps)
    if not (is_jax and is_one_call):
        return None
    for name in (*names[:1], called, _primitive(steps)):
        for module in (jax.numpy, jax.nn, jax.numpy.linalg, jax.random):
            if found := public_name(vars(module).get(str(name))):
                return found
    return None


def _primitive(steps: Sequence[Step]) -> str:
    equation = steps[-1].equation
    return str(equation.params.get("name") or equation.primitive.name)


def transform_label(place: Place, transforms: Sequence[str], function: str) -> str:
    """`jax.lax.scan`, or `vmap(grad(loss))`."""
    if isinstance(place.node, ast.Call):
        if name := resolved_name(place.node.func, place.function):
            return name
        if CALLBACK in transforms[:1]:
            return place.function.span(place.node.func).one_line(40)
    if transforms and transforms[0] in _CALLED_AT_ONCE:
        return _CALLED_AT_ONCE[transforms[0]]
    if transforms and transforms[-1].startswith("custom_") and isinstance(place.node, ast.Call):
        # Under differentiation its rule runs in its place.
        function = getattr(place.node.func, "id", function)
    wrappers = [name for name in transforms if name not in (*_CALLED_AT_ONCE, CALLBACK)]
    return "".join(f"{name}(" for name in wrappers) + function + ")" * len(wrappers)
