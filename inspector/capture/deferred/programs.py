"""A tape as a compiled program. Programs are remembered, so a second run compiles nothing."""

from __future__ import annotations

import collections
import marshal
import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from inspector.capture.deferred.tape import CLOSE, NEXT, OPEN, Tape
from inspector.capture.garbage import without_collections
from inspector.capture.state.graph import Graph
from inspector.capture.state.loops import OpenLoop
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.program import StatementIR, Variable
from inspector.ir.statement import Statement
from inspector.runtime.binding.inputs import Inputs
from inspector.runtime.hardware.speed import Speed
from inspector.runtime.planning.parts import Part
from inspector.runtime.running.host import Host
from inspector.runtime.sharding.replay import MeshReplay

_MOST_FAMILIES = 256
_MOST_ENTRIES = 2_000_000
"""Of all the remembered tapes together."""
_MOST_VARIANTS = 32
_MOST_LIFTED = 64


class Program(MeshReplay):
    """Its results stay on the device."""

    def __init__(
        self, tape: Tape, wanted: Sequence[int], lifted: Sequence[Sequence[int]], speed: Speed
    ) -> None:
        """Each of `lifted` lists positions in the tape's numbers that share one argument."""
        self.remarks: dict[str, None] = {}
        self.on_host: dict[Statement, str] = {}
        self.fell_back = False
        self._lifted = lifted
        self._constants = self._baked(tape.numbers)
        with without_collections():
            super().__init__(_assemble(tape, wanted, lifted), Inputs(), speed)

    def fits(self, numbers: list[Any]) -> bool:
        return self._baked(numbers) == self._constants and all(
            len({repr(numbers[position]) for position in group}) == 1 for group in self._lifted
        )

    def _baked(self, numbers: list[Any]) -> bytes:
        numbers = numbers.copy()
        for group in self._lifted:
            for position in group:
                numbers[position] = type(numbers[position]).__name__
        # Unlike `==`, this tells 0.0 from -0.0 and 1 from 1.0, and takes NaN as equal to itself.
        return marshal.dumps(numbers, 2)

    def launch(self, inputs: Sequence[Any], numbers: Sequence[Any], device: Any) -> list[Any]:
        given = (*inputs, *(numbers[group[0]] for group in self._lifted))
        self.fell_back = False
        results = self.execute({~position: x for position, x in enumerate(given)}, device)
        return list(results.values())

    def _results(self, values: dict[int, Any], device: Any) -> dict[str, Any]:
        return {name: values[result.leaves[0].id] for name, result in self.ir._results.items()}

    def _run_quickly(self, part: Part, execution: int, host: Host, device: Any) -> bool:
        has_run = super()._run_quickly(part, execution, host, device)
        self.fell_back |= not has_run
        return has_run

    def _leave_to_host(self, statement: Statement, cause: str) -> None:
        self.on_host[statement] = cause

    def _warn(self, message: str) -> None:
        self.remarks[message] = None


def _assemble(tape: Tape, wanted: Sequence[int], lifted: Sequence[Sequence[int]]) -> StatementIR:
    graph = Graph(strict=False, most_statements=sys.maxsize)
    inputs = [graph.input_symbol(meta, "input") for meta in tape.input_metas]
    numbers, symbols = tape.numbers.copy(), list[Symbol]()
    arguments = [graph.input_symbol(MetaInfo.of(numbers[g[0]]), "number") for g in lifted]
    for group, argument in zip(lifted, arguments, strict=True):
        for position in group:
            numbers[position] = argument
    loops: list[OpenLoop] = []
    for span, node in zip(tape.spans, nodes_of(tape, inputs, numbers, symbols), strict=True):
        if type(node) is Node:
            graph.newest = node.outputs[-1].id
            graph.emit(node)
        elif node is OPEN:
            loops.append(OpenLoop(graph, span.one_line(60), span))
        elif node is NEXT:
            loops[-1].next()
        else:
            assert node is CLOSE
            _close(loops.pop())
    while loops:
        _close(loops.pop())
    results = [symbols[value] for value in wanted]
    whole = graph.finish()
    whole.prune(results)
    whole.finish([*inputs, *arguments])
    named = {str(position): Variable(None, (s,)) for position, s in enumerate(results)}
    return StatementIR("the cell", whole.nodes, (*inputs, *arguments), (), named)


def _close(loop: OpenLoop) -> None:
    loop.has_entered = True
    loop.close()


def nodes_of(
    tape: Tape, inputs: Sequence[Symbol], numbers: Sequence[Any], symbols: list[Symbol]
) -> Iterator[Node | str]:
    """One for each entry. It adds to `symbols` one for each of the tape's values."""
    used = 0
    for entry, span in zip(tape.entries, tape.spans, strict=True):
        if isinstance(entry, str):
            yield entry
            continue
        step, values, count = entry
        operands = [symbols[value] if value >= 0 else inputs[~value] for value in values]
        node = step.node(operands, numbers[used : used + count])
        used, first = used + count, len(symbols)
        symbols += (Symbol(first + i, "", s.meta) for i, s in enumerate(step.model.outputs))
        # A step serves many places, whose statements must not pass for one another.
        node.span, node.outputs, node.model = span, tuple(symbols[first:]), None
        yield node


class _Family:
    """Tapes that differ in their numbers alone. Those that were seen to vary become arguments."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.programs: collections.deque[Program] = collections.deque(maxlen=_MOST_VARIANTS)
        self._history: collections.deque[list[Any]] = collections.deque(maxlen=8)

    def lift(self, numbers: list[Any]) -> list[list[int]]:
        self._history.append(numbers)
        groups: dict[str, list[int]] = collections.defaultdict(list)
        for position, column in enumerate(zip(*self._history, strict=True)):
            texts = list(map(repr, column))
            if len(set(texts)) > 1:
                groups[" ".join(texts)].append(position)
                if len(groups) > _MOST_LIFTED:
                    return []
        return list(groups.values())


_families: dict[Hashable, _Family] = {}


class Lookup:
    """The program for a tape, if one was compiled before."""

    def __init__(self, tape: Tape, wanted: Sequence[int], speed: Speed) -> None:
        self._tape, self._wanted, self._speed = tape, wanted, speed
        key = _Key((tuple(tape.entries), tuple(tape.input_metas), tuple(wanted), speed))
        known = _families.pop(key, None)
        self._family = _families[key] = known or _Family(len(tape.entries))
        self.program = next((p for p in self._family.programs if p.fits(tape.numbers)), None)

    def build(self) -> Program:
        lifted = self._family.lift(self._tape.numbers)
        program = Program(self._tape, self._wanted, lifted, self._speed)
        self._family.programs.appendleft(program)
        return program

    def tidy(self) -> None:
        size = sum(family.size * (1 + len(family.programs)) for family in _families.values())
        while len(_families) > 1 and (len(_families) > _MOST_FAMILIES or size > _MOST_ENTRIES):
            oldest = _families.pop(next(iter(_families)))
            size -= oldest.size * (1 + len(oldest.programs))


class _Key(tuple[Any, ...]):
    """A tuple would work its hash out anew each time."""

    _hash: int | None = None

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = super().__hash__()
        return self._hash
