"""Pass a call's arguments to the parameters of a recovered function."""

from __future__ import annotations

import ast
import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from inspector.capture.recovery.leaves import meta_seen, symbol_of
from inspector.capture.recovery.stacks import Level, differentiates
from inspector.capture.recovery.steps import Entry, Step, Value
from inspector.capture.recovery.variables import Structure, Variables, split_path, symbols_in
from inspector.capture.state.graph import Graph
from inspector.ir.nodes import Node, Symbol

# These hand their function the arguments that they got.
_WRAPPERS = frozenset({
    "jit", "grad", "value_and_grad", "jacfwd", "jacrev", "vmap", "checkpoint", "shard_map",
    "custom_jvp", "custom_vjp",
})  # fmt: skip


@dataclasses.dataclass
class Arguments:
    call: Any = None
    """The call's source."""
    callee: Any = None
    positional: Sequence[Any] = ()
    named: dict[str, Any] = dataclasses.field(default_factory=dict)
    unplaced: Sequence[Any] = ()
    """Arguments whose positions are unknown."""
    batch_sizes: dict[Symbol, list[int]] = dataclasses.field(default_factory=dict)
    """Of the arguments that `vmap` maps over."""

    @classmethod
    def of_call(cls, node: Any, variables: Variables | None) -> Arguments:
        if not isinstance(node, ast.Call) or variables is None:
            return cls()
        callee = node.func
        while isinstance(callee, ast.Call) and callee.args and _is_a_transform(callee.func):
            callee = callee.args[0]
        positional = []
        for argument in node.args:
            if isinstance(argument, ast.Starred):
                break
            positional.append(variables.evaluate(argument))
        named = {k.arg: variables.evaluate(k.value) for k in node.keywords if k.arg}
        return cls(node, variables.evaluate(callee), positional, named)

    @classmethod
    def of_symbols(cls, source: str, symbols: Sequence[Symbol | None]) -> Arguments:
        """For a call that the hooks saw. Its source names the variables that they belong to."""
        variables: dict[Any, list[tuple[str, Symbol]]] = collections.defaultdict(list)
        for symbol in filter(None, symbols):
            root, path = split_path(symbol.name)
            variables[root or symbol].append((path, symbol))
        values = {
            root: parts[0][1] if not parts[0][0] else Structure(root, tuple(parts))
            for root, parts in variables.items()
        }
        try:
            call = ast.parse(source, mode="eval").body
        except SyntaxError:
            call = None
        written = getattr(call, "args", []) if isinstance(call, ast.Call) else []
        positional = [values.pop(getattr(node, "id", None), None) for node in written]
        if positional.count(None) == len(values):
            positional = [value or values.pop(next(iter(values))) for value in positional]
        return cls(call, None, positional, unplaced=list(values.values()))

    def for_level(self, level: Level) -> Arguments:
        """Decorators and frameworks pass on the call's arguments, but these do not."""
        is_changed = level.is_mapped or (not level.is_direct and self._is_through("apply", "init"))
        return Arguments(self.call, self.callee) if is_changed else self

    def _is_through(self, *methods: str) -> bool:
        return getattr(getattr(self.call, "func", None), "attr", None) in methods

    def symbols(self) -> list[list[Symbol]]:
        return [
            [symbol for _, symbol in symbols_in(value)]
            for value in (*self.positional, *self.unplaced)
        ]

    def by_name(self, parameters: Sequence[str]) -> dict[str, Any]:
        names = parameters[1:] if parameters[:1] in (["self"], ["cls"]) else parameters
        return dict(zip(names, self.positional, strict=False)) | self.named


def _is_a_transform(node: ast.expr) -> bool:
    name = getattr(node, "attr", None) or getattr(node, "id", "")
    return name.removeprefix("filter_") in _WRAPPERS


def bind_parameters(
    graph: Graph,
    group: Node,
    level: Level | None,
    entries: Sequence[Entry],
    arguments: Arguments,
    steps: Sequence[Step],
) -> AbstractContextManager[dict[str, Any]]:
    """Give a transform's function symbols for its parameters. The context has its variables."""
    is_passed_on = level is not None and _WRAPPERS.issuperset(level.transforms)
    given = arguments.by_name(level.place.function.parameters) if level and is_passed_on else {}
    if not entries and not (level and level.transforms):
        return contextlib.nullcontext(given)
    paths = {s: path for name, value in given.items() for path, s in symbols_in(value, name)}
    if entries:
        bound = _of_jaxpr(graph, entries[-1], paths, level)
    else:
        assert level is not None
        is_differentiated = any(map(differentiates, level.transforms))
        count = 0 if not is_passed_on else 1 if is_differentiated else None
        first = arguments.symbols()[:count] if level.transforms != ("vmap",) else []
        bound = _of_tracers(graph, [s for part in first for s in part], arguments, paths)
    group.outputs = tuple(inner for inner, _ in bound)
    group.operands = tuple(outer for _, outer in bound)
    structures: dict[str, list[tuple[str, Symbol]]] = collections.defaultdict(list)
    for inner, _ in bound:
        root, path = split_path(inner.name)
        structures[root].append((path, inner))
    # What the jaxpr took is no longer the caller's symbol.
    values = {} if entries else dict(given)
    for root, parts in structures.items():
        values[root] = parts[0][1] if not parts[0][0] else Structure(root, tuple(parts))
    return _rebound(values, bound, () if entries else steps)


def _of_jaxpr(
    graph: Graph, entry: Entry, paths: dict[Symbol, str | None], level: Level | None
) -> list[tuple[Symbol, Symbol | None]]:
    names, bound = entry.signature.arguments, []
    roots = {split_path(name)[0] for name in names or () if name}
    # A framework's wrapper has packed the arguments anew, under names of its own.
    is_repacked = level is not None and not roots <= level.place.function.local_names
    for position, value in enumerate(entry.parameters):
        outer = symbol_of(value)
        name = names[position] if names else (outer and paths.get(outer)) or ""
        is_closed_over = value in entry.hoisted or (names and not name)
        if is_repacked and outer is not None:
            name = paths.get(outer) or outer.name
        if not is_closed_over and hasattr(value.aval, "dtype"):
            value.symbol = graph.symbol(meta_seen(value), name)
            bound.append((value.symbol, outer))
    return bound


def _of_tracers(
    graph: Graph, symbols: list[Symbol], arguments: Arguments, paths: dict[Symbol, str | None]
) -> list[tuple[Symbol, Symbol | None]]:
    """`grad` and `vmap` have no jaxpr, and so only the call tells what they traced."""
    bound: list[tuple[Symbol, Symbol | None]] = []
    for outer in dict.fromkeys([*symbols, *arguments.batch_sizes]):
        if outer.meta.is_array:
            seen = Value(outer.meta, batch_sizes=tuple(arguments.batch_sizes.get(outer, ())))
            bound.append((graph.symbol(meta_seen(seen), paths.get(outer) or ""), outer))
    return bound


@contextlib.contextmanager
def _rebound(
    values: dict[str, Any], bound: list[tuple[Symbol, Symbol | None]], steps: Sequence[Step]
) -> Iterator[dict[str, Any]]:
    """While the function is recovered, its steps read the inner symbols."""
    inner_of = {outer: inner for inner, outer in bound}
    read = [value for step in steps for value in step.inputs]
    read += [value for step in steps for entry in step.entries for value in entry.parameters]
    before: dict[Value, Symbol] = {}
    for value in read:
        holder: Value | None = value
        while holder is not None and holder.symbol is None:
            holder = holder.source
        if holder is not None and holder.symbol in inner_of and holder.symbol is not None:
            before[holder], holder.symbol = holder.symbol, inner_of[holder.symbol]
    yield values
    for value, symbol in before.items():
        value.symbol = symbol
    for inner, outer in bound:
        inner.name = inner.name or (outer.name if outer else "")
