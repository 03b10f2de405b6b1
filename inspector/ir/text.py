"""The readable text form of an IR."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from inspector.ir import retraces
from inspector.ir.dimensions import Spelled
from inspector.ir.meta import MetaInfo, is_ndarray
from inspector.ir.nodes import Node, Symbol
from inspector.ir.saved import SavedObject
from inspector.ir.statement import TRANSPOSED
from inspector.ir.tree import PLAIN_TYPES, Branch, Tree

if TYPE_CHECKING:
    from inspector.ir.program import StatementIR

BINARY_SIGNS = {
    "add": "+", "sub": "-", "mul": "*", "matmul": "@", "truediv": "/", "floordiv": "//",
    "mod": "%", "pow": "**", "lshift": "<<", "rshift": ">>", "and": "&", "or": "|", "xor": "^",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip
UNARY_SIGNS = {"neg": "-", "pos": "+", "invert": "~"}

_COMMENT_COLUMN = 56
_SUBSCRIPTED = {id(getattr(np, n)): f"numpy.{n}" for n in ("mgrid", "ogrid", "r_", "c_")}
_SPELLED_MODULES = ("inspector.capture", "inspector.quantization")
_SPELLED_NUMPY = (np.number, np.bool_, np.datetime64, np.character, np.dtype, np.ufunc)
_LITERAL_TYPES = frozenset({bool, float, complex, str, range, type(None), type(Ellipsis)})
_MOST_BITS = 10_000
"""Python refuses to print a much longer integer."""
_MOST_ITEMS = 12
_MOST_REASONS = 3


def lines(ir: StatementIR) -> Iterator[str]:
    yield f"StatementIR: {ir.name}"
    yield f"  inputs:  {_listed(map(str, ir.inputs))}".rstrip()
    if ir.params:
        yield f"  params:  {_listed(map(str, ir.params))}"
    yield f"  outputs: {', '.join(ir._results)}".rstrip()
    yield from _Printer((*ir.inputs, *ir.params), _remarks(ir)).block(ir._nodes, "  ")


def _remarks(ir: StatementIR) -> dict[int, list[str]]:
    """By the statement's id: its collectives, and why it was traced again."""
    remarks = {number: list(map(str, traffic)) for number, traffic in ir._traffic.items()}
    reasons: dict[int, list[retraces.Retrace]] = {}
    for retrace in retraces.collect(ir):
        reasons.setdefault(retrace.statement.id, []).append(retrace)
    for number, found in reasons.items():
        shown, rest = found[:_MOST_REASONS], sum(r.count for r in found[_MOST_REASONS:])
        texts = [f"traced again{f' ×{r.count}' * (r.count > 1)}: {r.reason}" for r in shown]
        remarks.setdefault(number, []).extend(texts + [f"and {rest} more"] * bool(rest))
    return remarks


def constant_text(value: Any) -> str:
    """A short spelling that runs none of the user's code, and shows no array's elements."""
    kind = type(value)
    if type(value) is SavedObject:
        return value.text
    if is_ndarray(value):
        return f"<{MetaInfo.of(value)}>"
    if kind is bytes or (kind is int and not is_spelled_whole(value)):
        return f"<{kind.__name__}>"
    if value is Ellipsis:
        return "..."
    if id(value) in _SUBSCRIPTED:
        return _SUBSCRIPTED[id(value)]
    is_shape = type(value) is tuple and all(type(size) in (int, Spelled) for size in value)
    if (
        is_shape
        or type(value) in (*PLAIN_TYPES, Spelled)
        or kind.__module__.startswith(_SPELLED_MODULES)
        or (kind.__module__.startswith("numpy") and _is_numpys_own(value))
    ):
        spelled = " ".join(repr(value).split())
        return spelled if len(spelled) <= 40 else spelled[:39] + "…"
    return value.__name__ if isinstance(value, type) else f"<{type(value).__name__}>"


def is_spelled_whole(value: Any) -> bool:
    """Whether it is a constant of Python's that its `repr` tells all about."""
    kind = type(value)
    return value.bit_length() <= _MOST_BITS if kind is int else kind in _LITERAL_TYPES


def _is_numpys_own(value: Any) -> bool:
    """A scalar, a dtype, a function or a marker: unlike a polynomial, it holds no array."""
    return issubclass(type(value), _SPELLED_NUMPY) or type(value).__name__ in (
        "_ArrayFunctionDispatcher",
        "_NoValueType",
        "_CopyMode",
    )


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def _listed(items: Iterable[str]) -> str:
    shown = list(items)
    if len(shown) > _MOST_ITEMS:
        shown[_MOST_ITEMS:] = [f"… {len(shown) - _MOST_ITEMS} more"]
    return ", ".join(shown)


class _Printer:
    """A name means its latest binding, as in Python; `x~1` is the binding before that."""

    def __init__(self, given: Iterable[Symbol], remarks: dict[int, list[str]]) -> None:
        self._remarks = remarks
        self._bindings: collections.Counter[str] = collections.Counter()
        self._ranks: dict[int, int] = {}
        self._define(given)

    def block(self, nodes: list[Node], indent: str) -> Iterator[str]:
        for node in nodes:
            if node.kind == "loop":
                yield from self._loop(node, indent)
                continue
            is_group = node.operation.style == "group"
            code = f"{_group_name(node)}:" if is_group else self._assignment(node)
            is_linked = node.backward and not is_group
            link = [f"backward of {self._operand(node.operands[-1])}"] if is_linked else []
            yield _line(node, indent, code, *link, *self._remarks.get(node.id, ()))
            self._define(node.outputs if is_group else ())
            yield from self.block(node.body, indent + "  ")
            self._define(() if is_group else node.outputs)

    def _loop(self, loop: Node, indent: str) -> Iterator[str]:
        for run in loop.runs:
            which = f", from iteration {run.first}" if len(loop.runs) > 1 else ""
            yield _line(loop, indent, f"{loop.operation.name}: ×{run.count}{which}")
            yield from self.block(run.body, indent + "  ")

    def _define(self, symbols: Iterable[Symbol]) -> None:
        for symbol in symbols:
            self._bindings[symbol.name] += 1
            self._ranks[symbol.id] = self._bindings[symbol.name]

    def _operand(self, operand: Any) -> str:
        if type(operand) is not Symbol:
            return constant_text(operand)
        latest = self._bindings[operand.name]
        age = latest - self._ranks.get(operand.id, latest)
        return f"{operand.name}~{age}" if age else operand.name

    def _assignment(self, node: Node) -> str:
        assert node.form is not None
        texts = map(self._operand, node.operands)
        positional, named = node.form.children
        assert positional is not None and named is not None  # noqa: PT018
        args = [_spell(tree, texts) for tree in positional.children]
        args = args[:-1] if node.backward else args
        pairs = zip(named.keys, named.children, strict=True)
        expression = _expression(node, args, [f"{k}={_spell(tree, texts)}" for k, tree in pairs])
        return f"{_listed(map(str, node.outputs))} = {expression}" if node.outputs else expression


def _group_name(node: Node) -> str:
    kind = node.operation.name
    name = node.operands[-1] if node.kind == "layer" and node.operands else kind
    return kind if name == kind else f"{name} ({kind})"


def _line(node: Node, indent: str, code: str, *notes: str) -> str:
    remarks = [f"line {node.span.line}", *notes, *(f"with {context}" for context in node.contexts)]
    if node.raised:
        remarks.append(f"raised {node.raised}")
    if node.cause and not node.implicit:
        remarks.append("break")
    kind = "guard" if node.is_guard and node.implicit else node.kind
    return f"{f'{indent}{kind:6} | {code}':{_COMMENT_COLUMN}} # {', '.join(remarks)}"


def _expression(node: Node, args: list[str], keywords: list[str]) -> str:
    name, style = node.operation.name, node.operation.style
    if args[:1] in (["<Program>"], ["<Composite>"], ["<Recall>"]):
        args = args[1:]
    is_unary = style != "operator" or name in UNARY_SIGNS
    if len(args) < (1 if is_unary else 3 if name == "setitem" else 2):
        style = "function"
    if style == "attribute":
        return f"{args[0]}.{name}"
    if style == "method":
        return f"{args[0]}.{name}({_listed(args[1:] + keywords)})"
    if style == "operator" and name in BINARY_SIGNS:
        return f"{args[0]} {BINARY_SIGNS[name]} {args[1]}"
    if style == "operator" and name in UNARY_SIGNS:
        return UNARY_SIGNS[name] + args[0]
    if style == "operator" and name[1:] in BINARY_SIGNS:
        return f"({args[0]} {BINARY_SIGNS[name[1:]]}= {args[1]})"
    if style == "operator" and name in ("getitem", "setitem"):
        index = args[1][1:-1] if args[1].startswith("(") and args[1] != "()" else args[1]
        return f"{args[0]}[{index}]" if name == "getitem" else f"({args[0]}[{index}] = {args[2]})"
    return f"{name}{'ᵀ' if node.operation.rule == TRANSPOSED else ''}({_listed(args + keywords)})"


def _spell(tree: Tree, texts: Iterator[str]) -> str:
    if tree is None:
        return next(texts)
    parts = [_spell(child, texts) for child in tree.children]
    if tree.maker is slice:
        return ":".join("" if part == "None" else part for part in parts).removesuffix(":")
    if tree.maker is tuple:
        return f"({parts[0]},)" if len(parts) == 1 else f"({_listed(parts)})"
    return _spell_container(tree, parts)


def _spell_container(tree: Branch, parts: list[str]) -> str:
    if tree.kind in ("sequence", "pytree"):
        return f"[{_listed(parts)}]"
    pairs = zip(tree.keys, parts, strict=True)
    if tree.kind == "mapping":
        return "{" + _listed(f"{constant_text(key)}: {part}" for key, part in pairs) + "}"
    return f"{tree.maker.__name__}({_listed(f'{key}={part}' for key, part in pairs)})"
