"""One statement from the steps that a library took for one expression."""

from __future__ import annotations

import ast
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any

from inspector.capture.recovery.callees import Usage
from inspector.capture.recovery.steps import Step, Value
from inspector.capture.recovery.variables import (
    NO_ARRAY,
    Structure,
    Variables,
    split_path,
    symbols_in,
)
from inspector.capture.rewrite import syntax
from inspector.capture.state.graph import Graph
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Operation, StatementKind, Symbol
from inspector.ir.source import Span
from inspector.ir.tree import Branch, Tree, plain_form
from inspector.rules.custom import scopes
from inspector.rules.jax_internals import inner_jaxprs, only_calls
from inspector.rules.staged.programs import meta_of

_ADDED_BY_TRANSFORMS = frozenset({"broadcast_in_dim", "transpose", "convert_element_type"})


@dataclasses.dataclass(frozen=True)
class Text:
    """Stands for an argument of which only the source is known."""

    source: str

    def __repr__(self) -> str:
        return self.source


def symbol_of(value: Value | None) -> Symbol | None:
    while value is not None and value.symbol is None:
        value = value.source
    return value.symbol if value else None


def meta_seen(value: Value) -> MetaInfo:
    """Without the axes of `vmap`, as the user's function saw it."""
    shape = list(getattr(value.aval, "shape", ()))
    for size in value.batch_sizes:
        if size in shape:
            shape.remove(size)
    return meta_of(value.aval, tuple(shape))


def read_by(steps: Iterable[Step]) -> list[Symbol]:
    """The symbols that steps read from outside themselves."""
    found = dict.fromkeys(symbol_of(value) for step in steps for value in step.inputs)
    return [symbol for symbol in found if symbol]


def results_of(steps: Sequence[Step]) -> list[Value]:
    """The values that leave these steps, without what was only kept for a derivative."""
    last, depth = max(step.index for step in steps), min(step.depth for step in steps)
    results: list[Value] = []
    for step in steps:
        used = [value for value in step.outputs if value.last_read > last]
        if used and step.depth == depth:
            keeps_residuals = "jvp" in step.passes and step.equation.primitive.name != "split"
            is_unstacked = step.equation.primitive.name == "unstack"
            results += used if keeps_residuals and not is_unstacked else step.outputs
    if results:
        return results
    ends = [step for step in steps if all(value.last_read < 0 for value in step.outputs)]
    ends = [step for step in ends if step.outputs and step.depth == depth] or [steps[-1]]
    return ends[0].outputs[:1] if "jvp" in ends[0].passes else ends[-1].outputs


def equations_for(steps: Sequence[Step], results: Sequence[Value]) -> tuple[Any, ...]:
    """Those that the results need. The others prepare a derivative."""
    depth, needed, kept = min(step.depth for step in steps), set(results), []
    for step in reversed(steps):
        if step.depth == depth and (not step.outputs or needed.intersection(step.outputs)):
            needed.update(step.inputs)
            kept.append(step.equation)
    return tuple(reversed(kept))


def describing(
    kind: StatementKind,
    operation: Operation,
    span: Span,
    operands: Sequence[Any],
    outputs: Sequence[Symbol],
) -> Node:
    """A statement that no replay runs."""
    form, picks = plain_form(len(operands)), tuple(range(len(outputs)))
    node = Node(kind, operation, span, form, tuple(operands), tuple(outputs), picks)
    node.place = "nowhere"
    return node


def define(graph: Graph, values: Sequence[Value]) -> list[Symbol]:
    symbols = [graph.symbol(meta_seen(value)) for value in values]
    for value, symbol in zip(values, symbols, strict=True):
        value.symbol = symbol
    return symbols


def as_result(values: Sequence[Value]) -> Any:
    """What an expression with these results evaluates to."""
    parts = tuple((value.part, value.symbol) for value in values if value.symbol)
    return parts[0][1] if len(parts) == 1 else Structure(None, parts, is_result=True)


def note_parts(steps: Iterable[Step]) -> None:
    """`grads['w']` makes `updates['w']`: a result is named after the operand of its shape."""
    for step in steps:
        for value in step.inputs:
            symbol = symbol_of(value)
            if symbol is not None and symbol.name:
                value.part = split_path(symbol.name)[1] or None
        # An inner `jit` maps a whole structure in one equation, part by part.
        named = [value for value in step.inputs if value.part]
        for output in step.outputs if named else ():
            alike = next(
                (v for v in named if v.aval.shape == getattr(output.aval, "shape", 0)), None
            )
            if alike is not None:
                output.part = alike.part
                named.remove(alike)


def leaf(
    graph: Graph, usage: Usage, span: Span, steps: Sequence[Step], variables: Variables | None
) -> tuple[Node, list[Value]]:
    operation = usage.operation
    form, operands = _Operands(read_by(steps), variables).arrange(usage)
    results = _primal_results(steps) if _carries_tangents(steps[-1]) else results_of(steps)
    kind: StatementKind = "api" if operation.style == "function" else "method"
    node = describing(kind, operation, span, operands, define(graph, results))
    node.form, node.equations = form, equations_for(steps, results)
    return node, results


def lone_op(graph: Graph, span: Span, steps: Sequence[Step]) -> list[Node]:
    """For a transform that was handed a custom op itself, and so ran none of the user's lines."""
    parts = {step: _parts_of(step.equation) for step in steps}
    labels = set[str]().union(*parts.values())
    if len(labels) != 1 or "" in labels:
        return []
    own = [step for step in steps if parts[step]]
    own = [step for step in own if not step.transposes] or own
    results = results_of(own)
    operation = Operation(scopes.name_in(labels.pop()), "function")
    node = describing("api", operation, span, read_by(steps), define(graph, results))
    node.equations = equations_for(own, results)
    return [node]


def _parts_of(equation: Any) -> set[str]:
    """The labels of the ops in it, and an empty one if it does other work."""
    if labels := scopes.labels_on(equation):
        return {labels[0]}
    if only_calls(equation):
        inner = (each for found in inner_jaxprs(equation) for each in found.jaxpr.eqns)
        return set[str]().union(*map(_parts_of, inner))
    return set() if equation.primitive.name in _ADDED_BY_TRANSFORMS else {""}


def _carries_tangents(step: Step) -> bool:
    applied = (name for level in step.levels for name in level.transforms)
    return "jvp" in step.passes and any(name in ("jvp", "jacfwd") for name in applied)


def _primal_results(steps: Sequence[Step]) -> list[Value]:
    """Forward mode computes each result and then its tangent, which the user's code never sees."""
    last = steps[-1].index
    ends = [v for step in steps for v in step.outputs if not 0 <= v.last_read <= last]
    count = (len(ends) + 1) // 2
    for tangent, primal in zip(ends[count:], ends, strict=False):
        tangent.source = primal
    return ends[:count]


class _Operands:
    """Matches the symbols that a statement reads with the arguments in its source."""

    def __init__(self, read: list[Symbol], variables: Variables | None) -> None:
        self._read = dict.fromkeys(read)
        self._variables = variables

    def arrange(self, usage: Usage) -> tuple[Tree, list[Any]]:
        named = [keyword for keyword in usage.keywords if keyword.arg]
        nodes = [*usage.args, *(keyword.value for keyword in named)]
        values = [self._variables.evaluate(node) if self._variables else None for node in nodes]
        shares = [
            [symbol for _, symbol in symbols_in(value) if symbol in self._read] for value in values
        ]
        matched = {symbol for share in shares for symbol in share}
        unmatched = [symbol for symbol in self._read if symbol not in matched]
        open_ended = [i for i, v in enumerate(values) if not shares[i] and _may_hold_arrays(v)]
        # A variable that stands for nothing so far is more likely a number than `p['w']` is.
        open_ended.sort(key=lambda i: (i >= len(usage.args), self._is_a_global(nodes[i])))
        for position in sorted(open_ended[: len(unmatched)]):
            shares[position].append(unmatched.pop(0))
            self._learn(nodes[position], values[position], shares[position][0])
        if open_ended:
            shares[max(open_ended)] += unmatched
            unmatched = []
        spelled = [self._spell(node, share) for node, share in zip(nodes, shares, strict=True)]
        count = len(usage.args)
        spelled[count:count] = [(None, [symbol]) for symbol in unmatched]
        count += len(unmatched)
        trees = tuple(tree for tree, _ in spelled)
        args = Branch("sequence", tuple, range(count), trees[:count])
        kwargs = Branch("mapping", (dict, None), tuple(k.arg for k in named), trees[count:])
        form = Branch("sequence", tuple, range(2), (args, kwargs))
        return form, [operand for _, operands in spelled for operand in operands]

    def _is_a_global(self, node: ast.expr) -> bool:
        assert self._variables is not None
        return isinstance(node, ast.Name) and node.id not in self._variables.function.local_names

    def _learn(self, node: ast.expr, value: Any, symbol: Symbol) -> None:
        variables = self._variables
        if variables is None:
            return
        if type(value) is Structure and value.path and symbol in variables.unnamed:
            symbol.name = symbol.name or value.path
        if isinstance(node, ast.Name) and len(self._read) == 1:
            variables.values[node.id] = symbol

    def _spell(self, node: ast.expr, share: list[Symbol]) -> tuple[Tree, list[Any]]:
        if len(share) > 1 or (share and isinstance(node, (ast.List, ast.GeneratorExp))):
            return Branch("sequence", list, range(len(share)), (None,) * len(share)), list(share)
        return None, list(share) or [_constant(node)]


def _may_hold_arrays(value: Any) -> bool:
    if type(value) is tuple:
        return any(map(_may_hold_arrays, value))
    return value is not NO_ARRAY and type(value) not in (int, str)


@functools.lru_cache(maxsize=1024)
def _constant(node: ast.expr) -> Any:
    value = syntax.constant_value(node)
    if value is syntax.NOT_CONSTANT or type(value) in (tuple, slice):
        return Text(ast.unparse(node))
    return value
