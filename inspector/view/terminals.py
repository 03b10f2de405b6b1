"""The nodes of a view that are not statements: its inputs and its outputs."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence

from inspector.ir.nodes import GROUP_KINDS, Symbol
from inspector.ir.program import StatementIR
from inspector.ir.text import counted
from inspector.view import fields
from inspector.view.census import census
from inspector.view.edges import Link, Wiring
from inspector.view.fields import Fields

_MOST_TERMINALS = 100


class Terminals:
    """One node for each variable, however many arrays it holds. `links` has all of the graph's."""

    def __init__(self, ir: StatementIR, wiring: Wiring) -> None:
        self._ids = itertools.count(-1, -1)
        self._sources: dict[int, int] = {}
        self.symbols: dict[int, Sequence[Symbol]] = {}
        """Of each node."""
        inputs = self._inputs(ir)
        self.links = wiring.links(self._sources)
        self.outputs = self._outputs(ir, wiring)
        connected = {link[0] for link in self.links}
        self.inputs = [node for node in inputs if node["id"] in connected]

    def _inputs(self, ir: StatementIR) -> list[Fields]:
        variables = collections.defaultdict(list)
        for symbol in ir.inputs:
            variables[fields.variable_of(symbol.name)].append(symbol)
        nodes = []
        for name, symbols in _limited(variables):
            label = name if len(symbols) > 1 else symbols[0].name
            nodes.append(self._node("input", label, symbols, "results"))
            self._sources.update((symbol.id, nodes[-1]["id"]) for symbol in symbols)
        return nodes

    def _outputs(self, ir: StatementIR, wiring: Wiring) -> list[Fields]:
        """Only where no statement at the top bears the name already."""
        named = {symbol.name for symbol in ir.inputs}
        shown = census(ir).shown
        for node in ir._nodes:
            if node.id in shown:
                results = wiring.results(node)
                named.update(symbol.name for symbol in results[: fields.MOST_VALUES])
                if len(results) > 1 and node.kind not in GROUP_KINDS:
                    named.add(fields.label(results))
        variables = {}
        for name, variable in ir._results.items():
            symbols = [] if name in named else list(variable.symbols())
            if not all(wiring.is_named_in_loop(symbol, name) for symbol in symbols):
                variables[name] = symbols
        nodes = []
        for name, symbols in _limited(variables):
            if ends := wiring.ends(symbols, self._sources):
                nodes.append(self._node("output", name, symbols, "operands"))
                links: list[Link] = [(end, nodes[-1]["id"], s, False) for end, s in ends.items()]
                self.links += links
        return nodes

    def _node(self, kind: str, name: str, symbols: Sequence[Symbol], key: str) -> Fields:
        described = {"meta": fields.metas(symbols), key: fields.values(symbols)}
        node_id = next(self._ids)
        self.symbols[node_id] = symbols
        return fields.plain_node(node_id, kind, name) | described | fields.gradient(symbols)


def _limited(variables: dict[str, list[Symbol]]) -> list[tuple[str, list[Symbol]]]:
    """Past the limit, the remaining variables share one node."""
    items = list(variables.items())
    if len(items) > _MOST_TERMINALS:
        rest = items[_MOST_TERMINALS - 1 :]
        symbols = [symbol for _, own in rest for symbol in own]
        items[_MOST_TERMINALS - 1 :] = [(counted(len(rest), "more variable"), symbols)]
    return items
