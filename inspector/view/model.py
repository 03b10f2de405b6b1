"""The view model: what the viewer draws. docs/viewer.md describes the format."""

from __future__ import annotations

import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from inspector.ir.findings import GraphBreak
from inspector.ir.nodes import GROUP_KINDS, Node, Symbol, walk_nodes
from inspector.ir.program import StatementIR
from inspector.ir.source import Span
from inspector.ir.statement import TRANSPOSED, Statement, data_symbols
from inspector.ir.totals import Totals, ledger
from inspector.meta import hazards
from inspector.meta.failure import Failure
from inspector.view import amounts
from inspector.view.edges import Wiring, edge

View = dict[str, Any]

VERSION = 1
MOST_NODES = 2000
_MOST_VALUES = 12
_MOST_BREAKS = 200
_MOST_TEXT = 400
_MOST_ERROR_TEXT = 4000


def summary(ir: StatementIR, breaks: Sequence[GraphBreak]) -> str:
    count = _count(ir._nodes)
    if not count and not ir._results:
        return "no array operations"
    # Numbers that are only guarded, such as sizes, are not drawn.
    read = {s for node in walk_nodes(ir._nodes) if not node.is_guard for s in node.symbols()}
    inputs = sum(symbol.meta.is_array or symbol in read for symbol in ir.inputs)
    parts = [_counted(count, "statement"), _counted(inputs, "input")]
    totals = _totals(ledger(ir).whole)
    parts += [totals["params"]] if "params" in totals else []
    parts += [f"{totals['computed']} computed"] if "computed" in totals else []
    parts += [_counted(len(breaks), "graph break")] if breaks else []
    return ", ".join(parts)


def _totals(totals: Totals) -> dict[str, str]:
    fields = {}
    if count := totals.param_count:
        noun = "param" if count == 1 else "params"
        fields["params"] = f"{amounts.count(count)} {noun} · {amounts.memory(totals.param_bytes)}"
        exact = f"{count:,}" if type(count) is int else count
        fields["exact"] = f"{exact} in {_counted(len(totals.weights), 'array')}"
    if computed := totals.activation_bytes:
        fields["computed"] = amounts.memory(computed)
    return {key: text[:_MOST_TEXT] for key, text in fields.items()}


def _count(nodes: list[Node]) -> int:
    return sum(
        _count(node.body) + sum(run.count * _count(run.body) for run in node.runs)
        or int(_is_shown(node))
        for node in nodes
    )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _is_shown(node: Node) -> bool:
    if node.operation.style == "group":
        return any(_is_shown(child) for child in node.children())
    return not node.implicit


@dataclasses.dataclass(eq=False)
class _Item:
    """A statement, or one run of a loop whose iterations differ."""

    id: int
    statement: Statement
    run: int | None = None
    children: list[_Item] = dataclasses.field(default_factory=list)
    omitted: list[Node] = dataclasses.field(default_factory=list)


def build(
    ir: StatementIR,
    trace_id: str,
    breaks: Sequence[GraphBreak],
    error: Failure | None,
    fault: str | None,
) -> View:
    failed = error.statement if error else None
    builder = _Builder(ir, failed)
    notes = [fault] if fault else []
    if builder.omitted:
        notes.append(
            f"{_counted(builder.omitted, 'statement')} did not fit in this view; see `trace.ir`."
        )
    return {
        "version": VERSION,
        "id": trace_id,
        "name": ir.name,
        "summary": summary(ir, breaks),
        "nodes": builder.nodes,
        "edges": builder.edges,
        "breaks": [
            {
                "node": builder.shown_as.get(b.statement.id),
                "reason": b.reason,
                "hint": b.hint,
                "span": _span(b.span),
                "count": b.count,
            }
            for b in breaks[:_MOST_BREAKS]
        ],
        "hazards": [
            {
                "nodes": sorted({builder.shown_as[i] for i in h.node_ids if i in builder.shown_as}),
                "kind": h.kind,
                "reason": h.reason,
                "span": _span(h.span),
                "count": h.count,
            }
            for h in hazards.collect(ir)[:_MOST_BREAKS]
        ],
        "error": error
        and {
            "node": failed and builder.shown_as.get(failed.id),
            "text": error.headline[:_MOST_ERROR_TEXT],
            "explanation": error.explanation[:_MOST_ERROR_TEXT],
        },
        "notes": notes,
        "overlays": [],
    }


class _Builder:
    """Statements keep their ids. All other nodes get negative ones."""

    def __init__(self, ir: StatementIR, failed: Statement | None) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.shown_as: dict[int, int] = {}
        self.omitted = 0
        self._ir = ir
        self._params = set(ir.params)
        self._ledger = ledger(ir)
        self._failed = {s.id: s for s in failed._chain()} if failed else {}
        """The way to the failure is told in the words of the iteration that failed."""
        self._extra_ids = iter(range(-1, -(1 << 30), -1))
        self._wiring = Wiring(ir)
        sources = self._add_inputs()
        self._forward_ids: dict[int, int] = {}
        self._add_items(self._select(), None)
        for node in self.nodes:
            if (forward := self._forward_ids.get(node["id"])) in self.shown_as:
                node["forward"] = self.shown_as[forward]
        self.edges = self._wiring.edges(self.shown_as, sources)
        self._add_outputs(sources)
        connected = {edge["from"] for edge in self.edges}
        self.nodes = [n for n in self.nodes if n["kind"] != "input" or n["id"] in connected]

    def _add_inputs(self) -> dict[int, int]:
        """One node for each variable, however many arrays it holds."""
        variables = collections.defaultdict(list)
        for symbol in self._ir.inputs:
            variables[re.split(r"[.\[]", symbol.name)[0]].append(symbol)
        sources: dict[int, int] = {}
        for name, symbols in variables.items():
            node = self._plain_node("input", name if len(symbols) > 1 else symbols[0].name, None)
            self.nodes.append(node | _terminal(symbols, "results"))
            sources.update((symbol.id, node["id"]) for symbol in symbols)
        return sources

    def _add_outputs(self, sources: dict[int, int]) -> None:
        named = {v["name"] for n in self.nodes if n["parent"] is None for v in n.get("results", ())}
        named |= {n["label"] for n in self.nodes if n["parent"] is None and n["kind"] != "input"}
        for name, variable in self._ir._results.items():
            symbols = list(variable.symbols())
            ends = self._wiring.ends(symbols, self.shown_as, sources)
            is_in_loop = all(self._wiring.is_named_in_loop(s, name) for s in symbols)
            if name in named or not ends or is_in_loop:
                continue
            node = self._plain_node("output", name, None)
            self.nodes.append(node | _terminal(symbols, "operands"))
            self.edges += [edge(end, node["id"], symbol) for end, symbol in ends.items()]

    def _plain_node(self, kind: str, label: str, parent: int | None) -> dict[str, Any]:
        node_id = next(self._extra_ids)
        return {
            "id": node_id,
            "parent": parent,
            "kind": kind,
            "label": label,
            "op": "",
            "expr": "",
            "meta": "",
        }

    def _select(self) -> _Item:
        """Fill the view level by level until it is full. The way to a failure always fits."""
        root = _Item(0, Statement(Node("call", None, None, body=self._ir._nodes), self._ir))  # type: ignore[arg-type]
        room = MOST_NODES
        queue = collections.deque([root])
        while queue:
            item = queue.popleft()
            # Leave room for what lies deeper.
            share = max(room // 2, min(room, 30))
            for child in self._children(item, is_root=item is root):
                node = child.statement._node
                nodes = [node] if child.run is None else node.runs[child.run].body
                if len(item.children) < share or any(n.raised and not n.is_guard for n in nodes):
                    item.children.append(child)
                else:
                    item.omitted += nodes
            room = max(room - len(item.children), 0)
            queue.extend(item.children)
        return root

    def _children(self, item: _Item, *, is_root: bool) -> Iterator[_Item]:
        statement, node = item.statement, item.statement._node
        runs = [i for i, run in enumerate(node.runs) if any(map(_is_shown, run.body))]
        if item.run is None and len(runs) > 1:
            yield from (_Item(next(self._extra_ids), statement, i) for i in runs)
            return
        children: Iterable[Statement] = (
            self._ir._top() if is_root else statement._wrap(node.body, statement.indices)
        )
        if runs:
            run = node.runs[runs[0] if item.run is None else item.run]
            children = statement._wrap(run.body, (*statement.indices, run.first))
        yield from (_Item(child.id, child) for child in children if _is_shown(child._node))

    def _add_items(self, item: _Item, parent: int | None) -> None:
        for child in item.children:
            self.nodes.append(self._node(child, parent))
            if child.run is None:
                self.shown_as[child.id] = child.id
            self._add_items(child, child.id)
        if item.omitted:
            count = _count(item.omitted)
            self.omitted += count
            self.nodes.append(
                self._plain_node("omitted", f"{_counted(count, 'more statement')}", parent)
            )
            shown = (node for node in walk_nodes(item.omitted) if not node.implicit)
            self.shown_as.update((node.id, self.nodes[-1]["id"]) for node in shown)

    def _node(self, item: _Item, parent: int | None) -> dict[str, Any]:
        statement = self._failed.get(item.id, item.statement)
        node = statement._node
        is_group = node.kind in GROUP_KINDS
        results = self._wiring.results(node)
        operands = (
            [] if node.operation.style == "group" else list(dict.fromkeys(data_symbols(node)))
        )
        outer = dict.fromkeys(map(self._wiring.outer, operands))
        params = (
            statement.params if node.kind == "layer" else [s for s in outer if s in self._params]
        )
        if forward := statement.forward:
            self._forward_ids[item.id] = forward.id
        names = [symbol.name for symbol in results if not symbol.name.startswith("%")]
        if len(names) > 1:
            names = list(dict.fromkeys(re.split(r"[.\[]", name)[0] for name in names))
        flags = {
            "break": node.cause,
            "write": any(
                node.operands[i].meta.is_array
                for i in node.writes
                if type(node.operands[i]) is Symbol
            ),
            "error": statement.failed and node.operation.style != "group",
            "guard": node.is_guard,
            "backward": node.backward,
        }
        fields = {
            "path": statement.path,
            "operands": _values(operands),
            "results": _values(results),
            "params": _values(params),
            "totals": is_group and _totals(self._totals_of(item)),
            "stop_gradient": _stops_gradient(results),
            "param_arrays": len(params) if len(params) > _MOST_VALUES else 0,
            "contexts": [str(context) for context in node.contexts],
            "flags": [flag for flag, is_set in flags.items() if is_set],
        }
        return {
            "id": item.id,
            "parent": parent,
            "kind": node.kind,
            "label": statement.name
            if is_group
            else ", ".join(names[:3]) + (", …" if names[3:] else ""),
            "op": ""
            if node.operation.style == "group" and node.kind != "layer"
            else node.operation.name,
            "expr": _expression(node),
            "meta": _metas(results),
            "span": _span(node.span),
            **{key: value for key, value in fields.items() if value},
            **(self._loop_fields(item) if node.kind == "loop" else {}),
        }

    def _totals_of(self, item: _Item) -> Totals:
        node = item.statement._node
        return self._ledger.of(node) if item.run is None else self._ledger.of_run(node, item.run)

    def _loop_fields(self, item: _Item) -> dict[str, Any]:
        fields: dict[str, Any] = {"count": item.statement.count}
        if item.run is not None:
            run = item.statement._node.runs[item.run]
            first, last = run.first, run.first + run.count - 1
            if item.statement.backward:
                first, last = (
                    item.statement.iteration(i)[0]._counted_forward() for i in (first, last)
                )
            label = f"iteration {last}" if run.count == 1 else f"iterations {first}-{last}"
            return {"count": run.count, "label": label, "meta": "", "results": []}
        bodies = [list(filter(_is_shown, run.body)) for run in item.statement._node.runs]
        names = {body[0].operation.name for body in bodies if body}
        is_one_group = all(len(body) == 1 and body[0].body for body in bodies)
        if is_one_group and len(names) == 1:
            fields["label"] = names.pop()
        return fields


def _expression(node: Node) -> str:
    if node.operation.rule == TRANSPOSED:
        return f"vjp({node.span.one_line(100)})"
    is_recomputed = node.backward and node.operation.name == "recompute"
    return f"recompute({node.span.one_line(100)})" if is_recomputed else node.span.one_line()


def _stops_gradient(symbols: Sequence[Symbol]) -> bool:
    return bool(symbols) and all(symbol.meta.stop_gradient for symbol in symbols)


def _gradient_field(symbols: Sequence[Symbol]) -> dict[str, Any]:
    return {"stop_gradient": True} if _stops_gradient(symbols) else {}


def _terminal(symbols: Sequence[Symbol], key: str) -> dict[str, Any]:
    return {"meta": _metas(symbols), key: _values(symbols)} | _gradient_field(symbols)


def _values(symbols: Sequence[Symbol]) -> list[dict[str, Any]]:
    return [
        {"name": s.name[:_MOST_TEXT], "meta": str(s.meta)} | _gradient_field([s])
        for s in symbols[:_MOST_VALUES]
    ]


def _metas(symbols: Sequence[Symbol]) -> str:
    metas = [str(symbol.meta) for symbol in symbols]
    if len(metas) > 1 and len(set(metas)) == 1:
        return f"{len(metas)} × {metas[0]}"
    return ", ".join(metas) if len(metas) <= 2 else f"{len(metas)} values"


def _span(span: Span) -> dict[str, Any]:
    return dataclasses.asdict(span) | {"text": span.text[:_MOST_TEXT]}
