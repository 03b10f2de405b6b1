"""What the view model says of each part of the hierarchy."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence

from inspector.ir.nodes import GROUP_KINDS
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement, data_symbols
from inspector.ir.text import counted
from inspector.ir.totals import Totals, ledger
from inspector.meta.hazards import Hazard
from inspector.view import fields
from inspector.view.census import census, count_within, flags_of
from inspector.view.edges import Wiring
from inspector.view.fields import Fields
from inspector.view.hierarchy import Hierarchy, Part
from inspector.view.iterations import varying_names

_MOST_PATH = 400
_NAMES_IN_A_CHUNK = 6


class Describer:
    """It does not hold the IR, so that it can be kept for as long as that lives."""

    def __init__(
        self, ir: StatementIR, hierarchy: Hierarchy, wiring: Wiring, hazards: Sequence[Hazard]
    ) -> None:
        self._census, self._ledger = census(ir), ledger(ir)
        self._hierarchy, self._wiring = hierarchy, wiring
        self._hazards = [(hazard.kind, sorted(hazard.node_ids)) for hazard in hazards]
        self._totals: dict[Part, Totals] = {}
        self._senders = sorted(ir._traffic)

    def node(self, part: Part, ir: StatementIR, statement: Statement | None = None) -> Fields:
        """`statement` is the iteration to speak of, if that is not the first."""
        parent = part.parent.id if part.parent else None
        if part.role == "statement":
            own = self._statement(part, statement or part.statement(ir), ir)
        else:
            own = self._run(part, ir) if part.role == "run" else self._chunk(part, ir)
        node = fields.plain_node(part.id, "loop", "", parent) | own
        if node["kind"] in GROUP_KINDS or part.is_group:
            node["totals"] = fields.totals(self.totals(part))
        if part.iterates is not None:
            node |= self._iterations(part, ir)
        if ir._traffic:
            inside = (ir._traffic[node_id] for node_id in self._senders_within(part.ids))
            node["collectives"] = fields.collectives(itertools.chain.from_iterable(inside))
        required = ("id", "parent", "label", "op", "expr", "meta")
        return {k: v for k, v in node.items() if v or v == 0 or k in required}

    def _senders_within(self, ids: range) -> list[int]:
        start, stop = (bisect.bisect_left(self._senders, end) for end in (ids.start, ids.stop))
        return self._senders[start:stop]

    def withheld(self, part: Part) -> Fields:
        """What stands in for the contents of a group that a view leaves to the kernel."""
        ids = part.ids
        kinds = dict.fromkeys(kind for kind, marked in self._hazards if count_within(marked, ids))
        flags = [*self._census.flags(ids), *kinds]
        return {
            "start": ids.start,
            "stop": ids.stop,
            "size": self._census.size(ids),
            "flags": flags,
        }

    def totals(self, part: Part) -> Totals:
        if part.role == "statement":
            return self._ledger.of(part.node)
        if part.iterates is not None:
            return self._ledger.of_run(part.node, part.iterates)
        if part not in self._totals:
            self._totals[part] = self._chunk_totals(part)
        return self._totals[part]

    def _chunk_totals(self, part: Part) -> Totals:
        totals = Totals()
        if self._hierarchy.holds_chunks(part):
            for child in self._hierarchy.children(part):
                totals.add(self.totals(child))
            return totals
        totals.add(self._ledger.of_all(part.nodes))
        for position in part.runs:
            totals.add(self._ledger.of_run(part.node, position))
        return totals

    def _statement(self, part: Part, statement: Statement, ir: StatementIR) -> Fields:
        node = statement._node
        results = self._wiring.results(node)
        is_scope = node.operation.style == "group"
        operands = [] if is_scope else list(dict.fromkeys(data_symbols(node)))
        outer = dict.fromkeys(map(self._wiring.outer, operands))
        is_layer = node.kind == "layer"
        params = statement.params if is_layer else [s for s in outer if s in ir._param_set]
        forward = statement.forward
        own = range(node.id, node.id + 1)
        hazards = [i for i, (_, marked) in enumerate(self._hazards) if count_within(marked, own)]
        described = {
            "kind": node.kind,
            "label": statement.name if node.kind in GROUP_KINDS else fields.label(results),
            "op": fields.operation(node),
            "expr": fields.expression(node),
            "meta": fields.metas(results),
            "span": fields.span(node.span),
            "path": statement.path[:_MOST_PATH],
            "operands": fields.values(operands),
            "results": fields.values(results),
            "params": fields.values(params),
            "param_arrays": len(params) if len(params) > fields.MOST_VALUES else None,
            "forward": forward.id if forward and forward.id in self._census.shown else None,
            "contexts": [str(context) for context in node.contexts],
            "flags": [*flags_of(node), *dict.fromkeys(self._hazards[i][0] for i in hazards)],
            "hazards": hazards,
            **fields.gradient(results),
        }
        if node.kind == "loop":
            described |= {
                "count": statement.count,
                "label": self._loop_label(part) or statement.name,
            }
        return described

    def _loop_label(self, loop: Part) -> str | None:
        """A loop around one function, or one class of layer, goes by that name."""
        names = set()
        for run in loop.node.runs:
            body = [node for node in run.body if node.id in self._census.shown]
            if len(body) != 1 or not body[0].body:
                return None
            names.add(body[0].operation.name)
        return names.pop() if len(names) == 1 else None

    def _run(self, part: Part, ir: StatementIR) -> Fields:
        assert part.iterates is not None
        node = part.node
        return {
            "label": _iterations_label(part, [part.iterates], ir),
            "expr": fields.expression(node),
            "span": fields.span(node.span),
            "path": part.statement(ir).path[:_MOST_PATH],
            "flags": ["backward"] * node.backward,
            "is_run": True,
        }

    def _chunk(self, part: Part, ir: StatementIR) -> Fields:
        if part.runs:
            label = _iterations_label(part, part.runs, ir)
            span = fields.span(part.node.span)
            return {"kind": "chunk", "label": label, "span": span, "is_run": True}
        first, last = part.nodes[0].span, part.nodes[-1].span
        is_one_stretch = first.file == last.file and first.line < last.line
        steps = counted(len(part.nodes), "step")
        labels = (fields.label(self._wiring.results(node)) for node in part.nodes[:50])
        names = list(dict.fromkeys(filter(None, labels)))[:_NAMES_IN_A_CHUNK]
        return {
            "kind": "chunk",
            "label": f"lines {first.line}–{last.line}" if is_one_stretch else steps,
            "expr": ", ".join([*names, "…"]) if names else "",
        }

    def _iterations(self, part: Part, ir: StatementIR) -> Fields:
        assert part.iterates is not None
        run = part.node.runs[part.iterates]
        first, last = _numbers(part, [part.iterates], ir)
        return {
            "count": run.count,
            "first": run.first,
            "counts_down_from": first if first > last or first != run.first else None,
            "varying": varying_names(run, self._wiring.outer),
        }


def _numbers(part: Part, runs: list[int], ir: StatementIR) -> tuple[int, int]:
    """Of the first and the last iteration. A backward pass keeps the forward one's numbers."""
    first, last = part.node.runs[runs[0]], part.node.runs[runs[-1]]
    ends = first.first, last.first + last.count - 1
    if not part.node.backward:
        return ends
    loop = part.statement(ir)
    start, stop = (loop.iteration(index)[0]._counted_forward() for index in ends)
    return start, stop


def _iterations_label(part: Part, runs: list[int], ir: StatementIR) -> str:
    first, last = _numbers(part, runs, ir)
    return f"iteration {first}" if first == last else f"iterations {first}–{last}"
