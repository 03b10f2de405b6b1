"""Keep XLA's simplifier from the rewrites that would change more than a result's last digits.

A replay turns the simplifier off. A file cannot, as it runs under its caller's `jit`.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping, Sequence

from inspector.ir.nodes import Node
from inspector.runtime.source.code import Text, parse
from inspector.runtime.source.literals import call

_JUMPS = "floor ceil trunc fix rint round around floordiv floor_divide mod remainder fmod modf"
_EQUALITIES = "eq ne equal not_equal"


def _name(node: Node) -> str:
    return node.operation.last_name


def has_jumps(nodes: Sequence[Node]) -> bool:
    """Whether a float is rounded or tested for equality, so that its last digit may matter."""
    return any(
        _name(node) in f"{_JUMPS} {_EQUALITIES}".split()
        or (_name(node) in ("astype", "int") and not node.outputs[0].meta.is_floating)
        for node in nodes
        if node.outputs and any(symbol.meta.is_floating for symbol in node.symbols())
    )


def protected(node: Node, spelling: str, texts: Mapping[int, str], *, has_jumps: bool) -> str:
    """For a NumPy statement. `texts` has what stands for each operand in the spelling."""
    name, result = _name(node), node.outputs[0].meta
    if not result.is_floating:
        return spelling
    flags = [s for s in node.symbols() if s.meta.is_array and s.meta.dtype == bool]
    factors = {texts[s.id]: call("_factor", [Text(texts[s.id]), result.dtype]) for s in flags}
    if name == "astype" and flags:
        return factors[texts[flags[0].id]]
    match parse(spelling):
        case ast.BinOp(left, sign) | ast.Call(ast.Attribute(ast.Name("jnp"), sign), [left, _]) as e:
            right = e.right if isinstance(e, ast.BinOp) else e.args[1]
            sides = [f"({ast.unparse(side)})" for side in (left, right)]
        case _:
            return spelling
    if flags and (isinstance(sign, ast.Mult) or sign == "multiply"):
        return " * ".join(next((f for x, f in factors.items() if x in s), s) for s in sides)
    is_division = isinstance(sign, ast.Div) or sign in ("divide", "true_divide")
    if is_division and has_jumps and not _is_power_of_two(node.operands[1]):
        return f"_divide({', '.join(sides)})"
    return spelling


def _is_power_of_two(operand: object) -> bool:
    return isinstance(operand, (int, float)) and math.frexp(operand)[0] == 0.5
