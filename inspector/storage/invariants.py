"""What the passes over an IR take for granted, and a file may lack. No loop is unfolded."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from inspector.ir.columns import Column
from inspector.ir.nodes import GROUP_KINDS, Node, Symbol, walk_nodes
from inspector.ir.statement import data_symbols
from inspector.ir.tree import Tree
from inspector.rules.staged.programs import Program
from inspector.view.edges import SAMPLED_ITERATIONS


def is_uniform(column: Column) -> bool:
    """Whether it has only symbols of one type, or only names, or only programs, or none."""
    pending, kinds = list(column.values), set[Any]()
    while pending:
        value = pending.pop()
        if type(value) is Column:
            pending += value.values
        elif type(value) is Symbol:
            kinds.add((value.meta.shape, str(value.meta.dtype)))
        else:
            kinds.add(type(value) if type(value) in (str, Program) else None)
    return len(kinds) == 1


def visits(nodes: list[Node], sampled: int = 1, unrolled: int = 0) -> int:
    """How many statements a view looks at: a few iterations of each loop, and in a layer all."""
    count = len(nodes) * (sampled + unrolled)
    for node in nodes:
        if node.body:
            count += visits(node.body, sampled, unrolled + (node.kind == "layer"))
        for run in node.runs:
            some = min(run.count, SAMPLED_ITERATIONS + 1)
            count += visits(run.body, sampled * some, unrolled * run.count)
    return count


def problems(nodes: list[Node], *, in_backward: bool = False) -> Iterator[tuple[Node, str]]:
    """Each with the end of a sentence about its node."""
    for node in nodes:
        if problem := _problem(node) or (node.backward and _of_backward(node, in_backward)):
            yield node, problem
        if node.body or node.runs:
            yield from problems(list(node.children()), in_backward=in_backward or node.backward)


def _problem(node: Node) -> str | None:
    is_group = node.operation.style == "group"
    if bool(node.runs) != (node.kind == "loop") or (node.runs and (node.body or node.outputs)):
        return 'must have "runs" if it is a loop, and then neither a body nor results'
    if node.kind != "transform" and is_group != (node.kind in GROUP_KINDS):
        return f"has the style {node.operation.style}, which no {node.kind} statement has"
    if node.kind == "layer" and not (node.operands and type(node.operands[-1]) is str):
        return "is a layer, and lacks its name as the last operand"
    if is_group:
        return "is a group, and cannot write" if node.writes else None
    if not _is_call(node.form):
        return 'must have a tuple and a dict as its "arguments"'
    if len(node.writes) > len(node.outputs) or any(n >= len(node.operands) for n in node.writes):
        return 'has "writes" that do not fit its operands and results'
    return None


def _is_call(form: Tree) -> bool:
    if form is None or form.maker is not tuple or len(form.children) != 2:
        return False
    args, kwargs = form.children
    is_tuple = args is not None and args.kind == "sequence"
    is_dict = kwargs is not None and kwargs.kind == "mapping"
    return is_tuple and is_dict and all(type(key) is str for key in kwargs.keys)  # type: ignore[union-attr]


def _of_backward(node: Node, in_backward: bool) -> str | None:
    if node.operation.style != "group":
        if not (node.operands and type(node.operands[-1]) is Symbol):
            return "is part of a backward pass, and lacks the link to a forward statement"
        is_placed = in_backward or any(data_symbols(node))
        return None if is_placed else "begins a backward pass outside of a backward group"
    if all(inner.operation.style == "group" for inner in walk_nodes([node])):
        return "is a backward group without a statement"
    if any(all(inner.is_guard and inner.implicit for inner in run.body) for run in node.runs):
        return "is a backward loop with an empty iteration"
    return None
