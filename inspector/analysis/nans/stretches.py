"""JAX statements outside any transform that repeat, as layers do, compiled once for all repeats.

Barriers keep XLA from fusing them, so that each rounds as it did in the cell.
"""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from inspector.analysis.nans.blocks import is_spoiled
from inspector.analysis.nans.causes import short_name
from inspector.analysis.stepping.walker import Numbered
from inspector.ir.nodes import Node, Symbol, walk_nodes
from inspector.ir.statement import Statement
from inspector.rules.mixed.casting import words
from inspector.runtime.running.compiled import EXACT_OPTIONS
from inspector.runtime.running.evaluation import picked

MOST_STATEMENTS = 20_000
"""A longer program is not held unrolled."""
_FEWEST_REPEATS, _FEWEST_STATEMENTS, _LAYER_STATEMENTS = 3, 4, 12
_PASSING_ON = words("""
    add subtract sub mul multiply neg matmul dot dot_general sum mean reshape transpose swapaxes
    T mT sqrt square concatenate
""")


class Stretch:
    """It has the attributes of a `Block`, with symbols' ids for slots."""

    has_backward = False

    def __init__(self, numbered: Numbered, last_steps: Mapping[int, int], kept: Collection[int]):
        self.numbered = numbered
        self.statements = [statement for _, statement in numbered]
        nodes = [statement._node for statement in self.statements]
        made = [symbol.id for node in nodes for symbol in node.outputs]
        read = dict.fromkeys(symbol.id for node in nodes for symbol in node.symbols())
        own = set(made)
        self.reads = [number for number in read if number not in own]
        end = numbered[-1][0]
        self.frees = {n for n in (*made, *read) if last_steps[n] <= end and n not in kept}
        self.writes = [number for number in made if number not in self.frees]
        self._watched, covers = _watch(self.statements)
        self.places: list[Hashable] = [statement.span for statement in self._watched.values()]
        flags = {number: position for position, number in enumerate(self._watched)}
        self.flag_of = {n: flags[covers[n]] for n in self.writes if n in covers}
        local = {number: position for position, number in enumerate((*self.reads, *made))}
        wiring = tuple(_signature(node, local) for node in nodes)
        self.key: Hashable = wiring, tuple(local[number] for number in self.writes)
        self.run: Callable[..., Any] = jax.jit(self._compute, compiler_options=EXACT_OPTIONS)

    def _compute(self, *operands: Any) -> tuple[list[Any], Any]:
        values = dict(zip(self.reads, operands, strict=True))
        for statement in self.statements:
            node = statement._node
            assert node.operation.function is not None
            args, kwargs = statement._arguments(lambda symbol: values[symbol.id])
            results = picked(node, node.operation.function(*args, **kwargs))
            results = jax.lax.optimization_barrier(results)  # type: ignore[no-untyped-call]
            values.update(zip((symbol.id for symbol in node.outputs), results, strict=True))
        flags = jnp.array([is_spoiled(values[number]) for number in self._watched], bool)
        return [values[number] for number in self.writes], flags


def cut(
    numbered: Numbered, last_steps: Mapping[int, int], kept: Collection[int]
) -> list[Stretch | Numbered]:
    length = functools.cache(lambda loop: sum(1 for _ in walk_nodes(loop.runs[0].body)))

    def unit(entry: tuple[int, Statement]) -> Hashable:
        statement = entry[1]
        loops = [group._node for group in statement._chain() if group.kind == "loop"]
        pairs = enumerate(zip(loops, statement.indices, strict=True))
        within = [(x.id, i) for n, (x, i) in pairs if not n or length(x) >= _LAYER_STATEMENTS]
        return (statement._node.settings, *within) if within and _is_plain(statement) else None

    pieces: list[Stretch | Numbered] = []
    for key, entries in itertools.groupby(numbered, unit):
        own = list(entries)
        is_worth = key is not None and len(own) >= _FEWEST_STATEMENTS
        pieces.append(Stretch(own, last_steps, kept) if is_worth else own)
    alike = collections.defaultdict(list)
    for stretch in (piece for piece in pieces if isinstance(piece, Stretch)):
        alike[stretch.key].append(stretch)
        stretch.run = alike[stretch.key][0].run
    return [
        piece.numbered
        if isinstance(piece, Stretch) and len(alike[piece.key]) < _FEWEST_REPEATS
        else piece
        for piece in pieces
    ]


def _is_plain(statement: Statement) -> bool:
    node = statement._node
    is_jax = bool(node.settings.jax) and node.place == "device" and not node.contexts
    gives_arrays = bool(node.outputs) and all(symbol.meta.is_array for symbol in node.outputs)
    return is_jax and gives_arrays and not (node.body or node.raised or node.writes)


def _signature(node: Node, local: Mapping[int, int]) -> Hashable:
    """A constant that may not compare by value goes by its identity."""

    def of(operand: Any) -> Hashable:
        if type(operand) is Symbol:
            return local[operand.id]
        is_simple = type(operand) in (int, float, bool, str, slice, type(None))
        return (repr(operand) if is_simple else id(operand),)

    return node.id, tuple(map(of, node.operands))


def _watch(statements: Sequence[Statement]) -> tuple[dict[int, Statement], dict[int, int]]:
    """The results that get a flag, and for each floating one, that whose flag stands for it."""
    watched: dict[int, Statement] = {}
    covers: dict[int, int] = {}
    for statement in reversed(statements):
        arrays = [s.id for s in statement.outputs if s.meta.is_floating and s.meta.size]
        for number in (number for number in arrays if number not in covers):
            covers[number], watched[number] = number, statement
        if arrays and short_name(statement) in _PASSING_ON and not _has_options(statement):
            covers |= {s.id: covers[arrays[0]] for s in statement.inputs if s.id not in covers}
    return watched, covers


def _has_options(statement: Statement) -> bool:
    """A sum may leave elements out."""
    return "where" in statement._arguments(lambda symbol: symbol)[1]
