"""Which arrays are a model's weights, including those that the traced code itself makes.

They are the IR's `params` less optimizer state and gradients, and the arrays that the code makes
from nothing but keys and constants and then keeps in a container. Loops are never unfolded: a
symbol is taken to be like its first iteration's.
"""

from __future__ import annotations

import bisect
import collections
import enum
import functools
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from inspector.ir import tree as trees
from inspector.ir.nodes import Node, Run, Symbol, walk_nodes

if TYPE_CHECKING:
    from inspector.ir.program import StatementIR

_NOT_WEIGHTS = re.compile(
    r"(\w+_)?(opt|optim|optimi[sz]er|adam|grads?|gradients?|updates|moments?|batch)"
    r"(_?states?)?\d*[.\[]|.*\bopt(imi[sz]er)?_state\b|.*\[\d+\]\.(nu|trace|sum_of_squares)[.\[]"
)
_WEIGHTS = re.compile(r"param|weight|model|layer|variables", re.IGNORECASE)
_INITIALISER = re.compile(
    r"(?<![a-z])init(?![a-z])|initiali[sz]e|(make|create|build)_(param|model)"
)
_OTHER_STATE = re.compile(r"carry|cache|hidden|opt")
_FRAMEWORK_MAKERS = ("self.param", "get_parameter")


class _Source(enum.IntEnum):
    """What a value is made from. It takes the highest of its operands'."""

    CONSTANT = 0
    RANDOM = 1
    DATA = 2
    WEIGHT = 3


class Weights:
    """`symbol in weights` also holds for a transform's own name for one, or for a slice of one."""

    def __init__(self, ir: StatementIR) -> None:
        self._nodes = ir._nodes
        self._outer: dict[int, Symbol] = {}
        self._sources = {symbol.id: _source_of_input(symbol) for symbol in ir.inputs}
        self._sources.update((symbol.id, _Source.WEIGHT) for symbol in ir.params)
        self._plain_names = {name for name, v in ir._results.items() if v.tree is None}
        self._read: set[int] = set()
        self._read_early: set[int] = set()
        self._differentiated: set[int] = set()
        self._is_late = False
        self._holders: dict[int, str] = {}
        """For the arrays that are kept like weights, the variable or function that holds them."""
        self._is_sure: dict[str, bool] = {}
        """For each such holder, whether its name says so."""
        self._initialised: list[Node] = []
        for name, variable in ir._results.items():
            for path, leaf in zip(trees.paths(variable.tree, name), variable.leaves, strict=True):
                self._note_path(leaf, path)
        if ir.params or self._holders or any(map(_may_hold_weights, walk_nodes(ir._nodes))):
            self._survey(ir._nodes, None, is_differentiated=False)
        for number in list(self._holders):
            self._note_if_initialised(number)
        self._made: set[int] = set()
        self._drawn: set[int] = set()
        if self._holders:
            self._follow(ir._nodes)
            self._drop_plain_data()
        self._ids = self._made | self._given(ir.params)

    @functools.cached_property
    def _stored(self) -> dict[int, Symbol]:
        return {s.id: s for node in walk_nodes(self._nodes) for s in node.outputs}

    def __bool__(self) -> bool:
        return bool(self._ids)

    def __contains__(self, symbol: Symbol) -> bool:
        return bool(self._ids) and symbol.meta.is_array and self._root(symbol) in self._ids

    def is_alias(self, symbol: Symbol) -> bool:
        return self.stored_id(symbol) in self._outer

    def stored_id(self, symbol: Symbol) -> int:
        """The id of the same symbol in the first of its like iterations."""
        number, nodes = symbol.id, self._nodes
        while number >= 0 and number not in self._stored:
            position = bisect.bisect_right(nodes, number, key=lambda node: node.stop)
            if position == len(nodes):
                break
            nodes, runs = nodes[position].body, nodes[position].runs
            if runs:
                run = runs[bisect.bisect_right(runs, number, key=lambda run: run.start) - 1]
                number, nodes = run.start + (number - run.start) % (run.stride or 1), run.body
        return number

    def _root(self, symbol: Symbol) -> int:
        number = self.stored_id(symbol)
        while number in self._outer:
            number = self.stored_id(self._outer[number])
        return number

    def _note_path(self, leaf: object, path: str) -> None:
        holder = re.split(r"[.\[]", path, maxsplit=1)[0]
        if type(leaf) is Symbol and holder != path and not _NOT_WEIGHTS.match(path):
            self._note(leaf, holder, is_sure=bool(_WEIGHTS.search(path)))

    def _note(self, symbol: Symbol, holder: str, *, is_sure: bool) -> None:
        if symbol.id >= 0 and symbol.meta.is_floating:
            number = self.stored_id(symbol)
            if is_sure or number not in self._holders:
                self._holders[number] = holder
                self._is_sure[holder] = is_sure or self._is_sure.get(holder, False)

    def _survey(self, nodes: list[Node], init: Node | None, *, is_differentiated: bool) -> None:
        """Note who reads what, and which arrays are kept as weights are."""
        for node in nodes:
            if node.backward:
                self._is_late = True
            elif node.body or node.runs:
                self._survey_group(node, init, is_differentiated=is_differentiated)
            elif node.operation.style != "group" and not node.implicit:
                self._note_reads(node.symbols(), init, is_differentiated=is_differentiated)
                is_maker = _makes_weights(node)
                for symbol in node.outputs:
                    if is_maker or (node.operation.rule == "jax" and _initialises(node)):
                        self._note(symbol, node.operation.name, is_sure=True)
                    elif "." in symbol.name or "[" in symbol.name:
                        self._note_path(symbol, symbol.name)

    def _survey_group(self, node: Node, init: Node | None, *, is_differentiated: bool) -> None:
        is_group = node.operation.style == "group"
        for symbol, outer in zip(node.outputs, node.operands, strict=False) if is_group else ():
            if type(outer) is Symbol:
                self._outer[symbol.id] = outer
                self._note_path(outer, symbol.name)
        is_init = _initialises(node)
        for symbol in () if is_group else node.outputs:
            self._note_path(symbol, symbol.name)
            if is_init and symbol.name not in self._plain_names:
                self._note(symbol, node.operation.name, is_sure=True)
        is_differentiated |= any(child.backward for child in node.body)
        inner = init or (node if is_init and is_group else None)
        self._survey(node.body, inner, is_differentiated=is_differentiated)
        for run in node.runs:
            self._survey(run.body, inner, is_differentiated=is_differentiated)
            self._note_reads(bound_outside(node, run), inner, is_differentiated=is_differentiated)
        if inner is node:
            self._initialised.append(node)

    def _note_reads(
        self, symbols: Iterable[Symbol], init: Node | None, *, is_differentiated: bool
    ) -> None:
        for symbol in symbols:
            root = self._root(symbol)
            self._read.add(root)
            if is_differentiated:
                self._differentiated.add(root)
            elif not self._is_late:
                self._read_early.add(root)
            if init is None:
                self._note_if_initialised(root)

    def _note_if_initialised(self, number: int) -> None:
        """What leaves a function such as `init` is weights, unless a variable of its own has it."""
        at = bisect.bisect_right(self._initialised, number, key=lambda call: call.start)
        if at and number < (maker := self._initialised[at - 1]).stop:
            made = self._stored.get(number)
            if made and made.name not in self._plain_names:
                self._note(made, maker.operation.name, is_sure=True)

    def _follow(self, nodes: list[Node]) -> None:
        """Find what each value is made from. What comes from weights is not weights again."""
        sources = self._sources
        for node in nodes:
            if node.operation.style == "group":
                for symbol, outer in zip(node.outputs, node.operands, strict=False):
                    sources[symbol.id] = self._source(outer) if outer else _Source.DATA
                self._follow(list(node.children()))
                continue
            known = len(self._made)
            self._follow(node.body)
            source = max(map(self._source, node.symbols()), default=_Source.CONSTANT)
            is_init = source == _Source.DATA and node.operation.rule == "jax" and _initialises(node)
            if is_init or (source == _Source.CONSTANT and _draws(node)):
                source = _Source.RANDOM
            made = [s.id for s in node.outputs if source < _Source.DATA and s.id in self._holders]
            if made and node.body:
                # They are the arrays that its function returned, under other symbols.
                self._made -= {s.id for inner in walk_nodes(node.body) for s in inner.outputs}
            elif len(self._made) > known:
                # Such as a scan over layers, which stacks what each of them made.
                holders = ((s.id, self._holders.get(s.id)) for s in node.outputs)
                made = [number for number, holder in holders if holder and self._is_sure[holder]]
            self._made.update(made)
            for symbol in node.outputs:
                sources[symbol.id] = self._source_of_result(symbol, source)
            self._drawn.update(made if source == _Source.RANDOM else ())

    def _source_of_result(self, symbol: Symbol, source: _Source) -> _Source:
        if symbol.id in self._made:
            return _Source.WEIGHT
        if not symbol.meta.is_array:
            return _source_of_input(symbol)
        is_variable = symbol.name in self._plain_names and symbol.meta.shape
        return max(source, _Source.DATA) if is_variable and symbol.meta.is_floating else source

    def _source(self, symbol: Symbol) -> _Source:
        return self._sources.get(self.stored_id(symbol), _Source.DATA)

    def _drop_plain_data(self) -> None:
        """Unless its name says so, a container holds weights only if it is random and is read."""
        held = collections.defaultdict(set)
        for number in self._made:
            held[self._holders[number]].add(number)
        for holder, numbers in held.items():
            is_read = not numbers.isdisjoint(self._read)
            is_trained = not numbers.isdisjoint(self._differentiated)
            if not (self._is_sure[holder] or is_trained or (is_read and numbers & self._drawn)):
                self._made -= numbers

    def _given(self, params: tuple[Symbol, ...]) -> set[int]:
        """Optimizer state is named so, or mirrors what is differentiated and is read after that."""
        names = {symbol.name for symbol in params}
        trained = {s.meta.shape for s in params if s.id in self._differentiated}
        used = self._differentiated | self._read_early

        def is_state(symbol: Symbol) -> bool:
            twin = symbol.name.replace("].mu", "].nu")
            is_named = _NOT_WEIGHTS.match(twin if twin in names else symbol.name)
            is_mirror = symbol.meta.shape in trained and symbol.id not in used
            return bool(is_named or (is_mirror and symbol.id in self._read))

        return {symbol.id for symbol in params if not is_state(symbol)}


def bound_outside(loop: Node, run: Run) -> Iterator[Symbol]:
    """What the later iterations of a run read from outside their loop, where they differ."""
    rows = run.bindings[1:] if run.varying else ()
    return (s for row in rows for s in row if type(s) is Symbol and s.id < loop.start)


def _may_hold_weights(node: Node) -> bool:
    """False only where a survey would note nothing of it. Plain NumPy code needs none."""
    if node.operation.rule == "jax" or node.kind not in ("api", "method", "host"):
        return node.operation.rule == "jax" or _initialises(node) or bool(node.outputs)
    for symbol in node.outputs:
        if "." in symbol.name or "[" in symbol.name:
            return True
    return "param" in node.span.text


def _makes_weights(node: Node) -> bool:
    """A layer's constructor, or a framework's function for one parameter."""
    if node.operands and getattr(node.operands[0], "makes_a_layer", False):
        return True
    return node.span.text.partition("(")[0].endswith(_FRAMEWORK_MAKERS)


def _initialises(node: Node) -> bool:
    name = node.operation.name
    return node.kind != "loop" and bool(_INITIALISER.search(name)) and not _OTHER_STATE.search(name)


def _draws(node: Node) -> bool:
    name = node.operation.name
    return "random" in name or "Rngs" in name


def _source_of_input(symbol: Symbol) -> _Source:
    meta = symbol.meta
    if not meta.is_array:
        return _Source.RANDOM if meta.dtype in ("Generator", "RandomState") else _Source.CONSTANT
    is_key = str(meta.dtype).startswith("key") or meta.dtype == np.dtype("uint32")
    return _Source.RANDOM if is_key else _Source.DATA
