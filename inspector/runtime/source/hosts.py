"""Spell what a replay leaves to Python: guards, arithmetic on numbers, and calls of NumPy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.ir.findings import guard_condition
from inspector.ir.meta import GENERATOR_TYPES, MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.statement import Statement
from inspector.rules.arrays import numpy_values
from inspector.rules.names import public_name
from inspector.runtime.source import proposals
from inspector.runtime.source.code import Code, Text, UnspellableError
from inspector.runtime.source.literals import aliased, call, literal, place, python_type

_MODULES = ("numpy.", "math.", "cmath.", "builtins.", "operator.")
_GENERATORS = {kind.__name__ for kind in GENERATOR_TYPES}
_FUNCTIONS = {"abs": "abs", "int": "jnp.trunc", "round": "jnp.rint", "erf": "lax.erf"}
_CONVERSIONS = ("float", "bool", "item", "pos")
_EXACT = "2**53"


def is_generator(meta: MetaInfo) -> bool:
    return not meta.is_array and meta.dtype in _GENERATORS


def guard(code: Code, statement: Statement, values: Mapping[int, Any]) -> None:
    node = statement._node
    if node.raised:
        raise UnspellableError(f"it must raise {node.raised}, which the code catches")
    symbol, expected = node.operands
    value, name = values[symbol.id], node.operation.name
    if type(expected) is Symbol:
        wanted, condition = values[expected.id], f"{place(statement)} goes as it was recorded"
    else:
        wanted, condition = literal(expected), f"{guard_condition(node)} (line {node.span.line})"
    if name == "truth":
        is_numeric = symbol.meta.is_array or python_type(symbol.meta)
        truth = f"({value} != 0)" if is_numeric else f"bool({value})"
        truth = value if symbol.meta.dtype in (bool, "bool") else truth
        holds = {"True": truth, "False": f"jnp.logical_not({truth})"}.get(wanted)
        holds = holds or f"{truth} == {wanted}"
    elif wanted == "np.nan":
        holds = f"jnp.isnan({value})"
    else:
        measure = {"length": f"len({value})", "shape": f"{value}.shape"}.get(name, value)
        holds = f"{measure} == {wanted}"
    code.effect(call("_check", [Text(holds), f"This code holds only if {condition}"]))


def arithmetic(code: Code, statement: Statement, values: Mapping[int, Any]) -> Text:
    """For Python's numbers and for traced ones. It raises where those would differ."""
    node = statement._node
    name, kind = node.operation.last_name, node.outputs[0].meta.dtype
    sign, hint = proposals.operator_sign(name), node.outputs[0].name
    operands = [_as_number(code, statement, o, values) for o in node.operands]
    problem = f"Python would raise, or give another result, in {place(statement)}"

    def require(holds: str) -> None:
        code.effect(call("_check", [Text(holds), problem]))

    if name in _CONVERSIONS:
        is_done = operands[0].endswith(f", {kind})")
        return code.let(hint, operands[0] if is_done else f"_number({operands[0]}, {kind})")
    if name == "neg":
        return code.let(hint, f"-{operands[0]}")
    if name in ("min", "max"):
        best = operands[0]
        for other in operands[1:]:
            wins = f"{other} {'<' if name == 'min' else '>'} {best}"
            best = code.let(hint, f"_number(jnp.where({wins}, {other}, {best}), {kind})")
        return Text(best)
    if sign is None or (sign == "**" and node.operation.style != "operator"):
        function = _FUNCTIONS.get(name, f"jnp.{name}")
        if name != "abs":
            operands = [
                x if _kind(o) == "float" else f"1.0 * {x}"
                for o, x in zip(node.operands, operands, strict=True)
            ]
        result = code.let(None, f"{function}({', '.join(operands)})")
        if kind == "int" and name != "abs":
            require(f"(abs({result}) < {_EXACT}) & ({result} % 1 == 0)")
        elif kind == "float" and name != "abs":
            require(f"jnp.isfinite({result})")
        return code.let(hint, f"_number({result}, {kind})")
    left, right = operands
    is_fixed = type(node.operands[1]) is not Symbol
    if sign in ("/", "//", "%") and not is_fixed:
        require(f"{right} != 0")
    if kind == "int" and sign in ("+", "-", "*", "**"):
        require(f"abs((1.0 * {left}) {sign} {right}) < {_EXACT}")
    if sign == "**" and kind == "int" and not is_fixed:
        require(f"{right} >= 0")
    if sign == "**" and kind == "float" and _kind(node.operands[0]) != "float":
        left = f"(1.0 * {left})"
    result = code.let(hint, f"{left} {sign} {right}")
    is_natural = is_fixed and type(node.operands[1]) is int and node.operands[1] >= 0
    if sign == "**" and kind == "float" and not is_natural:
        require(f"jnp.isfinite({result}) & jnp.isreal({result})")
    return result


def _kind(operand: Any) -> str:
    meta = operand.meta if type(operand) is Symbol else MetaInfo.of(operand)
    return ("float" if meta.dtype.kind == "f" else "int") if meta.is_array else str(meta.dtype)


def _as_number(code: Code, statement: Statement, operand: Any, values: Mapping[int, Any]) -> str:
    if type(operand) is not Symbol:
        return literal(operand)
    value = values[operand.id]
    if operand.meta.dtype == np.uint64:
        message = f"An integer is too large in {place(statement)}"
        code.effect(call("_check", [Text(f"{value} < {_EXACT}"), message]))
    if operand.meta.is_array or operand.meta.dtype == "bool":
        return f"_number({value}, {_kind(operand).replace('bool', 'int')})"
    return str(value)


def native(code: Code, statement: Statement, values: Mapping[int, Any]) -> list[Text]:
    """The original call, on copies of the arrays. It needs their values, so not under `jit`."""
    node = statement._node
    if node.settings.numpy_errors or node.contexts:
        raise UnspellableError("it runs on the host, in a context that the file cannot enter")
    written = [node.operands[position] for position in node.writes]
    texts = {symbol.id: _for_host(symbol.meta, values[symbol.id]) for symbol in node.symbols()}
    for symbol in written:
        if symbol.meta.is_array:
            texts[symbol.id] = code.let(symbol.name, texts[symbol.id], is_fixed=True)
    args, kwargs = proposals.arguments(node, texts)
    text = _native_call(node, args, kwargs)
    if not node.picks:
        code.effect(text)
        results = []
    elif node.returned is None:
        results = [text]
    else:
        leaves = f"jax.tree.leaves({text}, is_leaf=lambda part: part is None)"
        parts = code.let("parts", leaves, is_fixed=True)
        message = f"{place(statement)} must give {node.returned} values"
        code.effect(call("_check", [Text(f"len({parts}) == {node.returned}"), message]))
        results = [f"{parts}[{pick}]" for pick in node.picks]
    results += [texts[symbol.id] for symbol in written]
    return [
        Text(result)
        if is_generator(symbol.meta) and result in texts.values()
        else code.let(symbol.name, checked(symbol.meta, result, place(statement)), is_fixed=True)
        for symbol, result in zip(node.outputs, results, strict=True)
    ]


def _native_call(node: Node, args: list[Any], kwargs: dict[str, Any]) -> str:
    name, path = node.operation.name, public_name(node.operation.function) or ""
    if node.operation.style == "operator" and node.writes:
        if name != "setitem" and not proposals.operator_sign(name):
            raise UnspellableError(f"its operator {name} has no spelling")
        return call(f"operator.__{name}__", args)
    if node.operation.style == "function" and not path.startswith((*_MODULES, "jax.")):
        raise UnspellableError(f"it calls {name} on the host, and that is not part of NumPy or JAX")
    if node.operation.style == "method" and node.operands and type(node.operands[0]) is Symbol:
        meta = node.operands[0].meta
        if not (meta.is_array or is_generator(meta) or python_type(meta)):
            raise UnspellableError(f"it calls a method of a {meta}")
    return proposals.as_called(node, args, kwargs, aliased(path))


def _for_host(meta: MetaInfo, value: Any) -> str:
    if not isinstance(value, str):
        raise UnspellableError("it runs on the host, on what a mask selected")
    if meta.is_numpy:
        return f"np.array({value})" + "[()]" * (meta.holder == "scalar")
    return f"_number({value}, {kind})" if (kind := python_type(meta)) else value


def checked(meta: MetaInfo, value: str, name: str) -> str:
    """Code that gives the value as JAX takes it, if it fits the meta."""
    if kind := python_type(meta):
        return call("_scalar", [Text(value), Text(kind), name])
    if not meta.is_array:
        return value
    if (
        meta.is_numpy
        and not numpy_values.is_supported(meta.dtype)
        and meta.dtype.name != "bfloat16"
    ):
        raise UnspellableError(f"JAX has no dtype {meta.dtype}")
    text = call("_array", [Text(value), str(meta.dtype), meta.shape, name])
    return f"_weak({text})" if meta.weak_type else text
