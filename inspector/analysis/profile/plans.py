"""A statement's jaxpr with its calls inlined, and the leaf that each primitive belongs to."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from jax.extend import core

from inspector.analysis.partitioning.owners import Owners, Trail
from inspector.ir.nodes import Node, walk_nodes
from inspector.ir.statement import Statement
from inspector.rules import jax_internals

Kind = Literal["primitive", "scan", "while", "cond", "checkpoint"]


class Owner(NamedTuple):
    """A leaf, counted from the transform around it, so that like transforms can share a plan."""

    offset: int = 0
    indices: tuple[int, ...] = ()


@dataclasses.dataclass(eq=False, slots=True)
class Block:
    """The top of a plan, a loop's test or body, or a branch. Values go by their slots."""

    number: int
    parent: Op | None
    parameters: list[int]
    operands: list[int]
    """What the op around it passes for the parameters."""
    ops: list[Op] = dataclasses.field(default_factory=list)
    results: list[int] = dataclasses.field(default_factory=list)

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()


@dataclasses.dataclass(eq=False, slots=True)
class Op:
    number: int
    kind: Kind
    equation: Any
    block: Block
    inputs: list[int]
    outputs: list[int]
    owner: Owner | None
    blocks: list[Block] = dataclasses.field(default_factory=list)
    is_in_leaf: bool = False
    """Whether it is its owner's own. What a transform adds, such as a loop, is only adopted."""

    @property
    def home(self) -> Block:
        """The block that runs as often as its leaf does."""
        around = self.block.parent
        return around.home if around is not None and around.is_in_leaf else self.block

    @property
    def name(self) -> str:
        return str(self.equation.primitive.name)


def is_leaf(node: Node) -> bool:
    """A transform is one if no statement of its function is known."""
    inner = (n for n in walk_nodes(node.body) if n.operation.style != "group" and not n.implicit)
    return node.operation.style != "group" and next(inner, None) is None


class Plan:
    """Ops are numbered in program order, each before those that it holds."""

    def __init__(self, statement: Statement, closed: Any, platform: str) -> None:
        self.types: list[Any] = []
        self.constants: dict[int, Any] = {}
        self.ops: list[Op] = []
        self.blocks: list[Block] = []
        self._statement, self._platform = statement, platform
        self._owners = None if is_leaf(statement._node) else Owners(statement, closed.jaxpr)
        self.top = self._block(closed.jaxpr, closed.consts, [], None, Trail())
        self.makers = {slot: op for op in self.ops for slot in op.outputs}
        self.is_dynamic = any(op.kind in ("while", "cond") for op in self.ops)
        """Whether values decide how often some block runs."""
        self._adopt()
        del self._statement, self._owners

    def _slot(self, aval: Any) -> int:
        self.types.append(aval)
        return len(self.types) - 1

    def _constant(self, aval: Any, value: Any) -> int:
        self.constants[len(self.types)] = value
        return self._slot(aval)

    def _block(
        self, jaxpr: Any, constants: Sequence[Any], operands: list[int], op: Op | None, trail: Trail
    ) -> Block:
        parameters = [self._slot(variable.aval) for variable in jaxpr.invars]
        self.blocks.append(block := Block(len(self.blocks), op, parameters, operands))
        block.results = self._inline(jaxpr, constants, parameters, block, trail)
        return block

    def _inline(
        self, jaxpr: Any, constants: Sequence[Any], given: list[int], block: Block, around: Trail
    ) -> list[int]:
        closed_over = zip(jaxpr.constvars, constants, strict=True)
        slots = {variable: self._constant(variable.aval, x) for variable, x in closed_over}
        slots.update(zip(jaxpr.invars, given, strict=True))

        def read(atom: Any) -> int:
            is_literal = isinstance(atom, core.Literal)
            return self._constant(atom.aval, atom.val) if is_literal else slots[atom]

        for equation in jaxpr.eqns:
            if not equation.outvars:
                # Such as a print.
                continue
            trail = around.then(equation) if self._owners else around
            kind, inners = self._opened(equation)
            if kind is None:
                operands = list(map(read, inners[0].operands))
                outputs = self._inline(inners[0].jaxpr, inners[0].constants, operands, block, trail)
            else:
                inputs = list(map(read, equation.invars))
                outputs = [self._slot(variable.aval) for variable in equation.outvars]
                owner = self._owner(equation, trail)
                op = Op(len(self.ops), kind, equation, block, inputs, outputs, owner)
                op.is_in_leaf = owner is not None
                self.ops.append(op)
                block.ops.append(op)
                for inner in inners:
                    operands = list(map(read, inner.operands))
                    op.blocks.append(self._block(inner.jaxpr, inner.constants, operands, op, trail))
            slots.update(zip(equation.outvars, outputs, strict=True))
        return list(map(read, jaxpr.outvars))

    def _opened(self, equation: Any) -> tuple[Kind | None, list[jax_internals.Inner]]:
        """No kind stands for a call."""
        name = equation.primitive.name
        if name == "cond":
            branches = jax_internals.branches_on(equation, self._platform)
            return "cond" if len(branches) > 1 else None, branches
        if name in ("scan", "while"):
            return name, jax_internals.inner_jaxprs(equation)
        if jax_internals.only_calls(equation):
            is_kept = jax_internals.is_recomputation(equation)
            return "checkpoint" if is_kept else None, jax_internals.inner_jaxprs(equation)[:1]
        return "primitive", []

    def _owner(self, equation: Any, trail: Trail) -> Owner | None:
        if self._owners is None:
            return Owner()
        found, whole = self._owners.of(equation, trail), self._statement
        if not is_leaf(found._node):
            return None
        return Owner(found.id - whole.id, found.indices[len(whole.indices) :])

    def _adopt(self) -> None:
        """What a transform adds by itself goes to a leaf that it feeds, is fed by or follows."""
        readers: dict[int, Owner] = {}
        for op in reversed(self.ops):
            inside = (inner.owner for block in op.blocks for inner in block.ops)
            near = (*inside, *map(readers.get, op.outputs))
            op.owner = op.owner or next(filter(None, near), None)
            readers.update((slot, op.owner) for slot in op.inputs if op.owner)
        last = next(filter(None, (op.owner for op in self.ops)), Owner())
        for op in self.ops:
            makers = (self.makers[slot].owner for slot in op.inputs if slot in self.makers)
            op.owner = last = op.owner or next(filter(None, makers), last)

    def owner(self, op: Op) -> Owner:
        assert op.owner is not None
        return op.owner

    def is_stacked(self, outer: int, inner: int) -> bool:
        """Whether a scan has in one slot an entry for each step, which its body has in another."""
        return len(self.types[outer].shape) > len(self.types[inner].shape)

    def trips(self, counted: dict[int, Any]) -> list[Any]:
        """How often each block runs, given that for the bodies of `while` and for branches."""
        trips: list[Any] = []
        for block in self.blocks:
            op = block.parent
            around = 1 if op is None else trips[op.block.number]
            if op is None or op.kind == "checkpoint":
                trips.append(around)
            elif op.kind == "scan":
                length = jax_internals.scan_options(op.equation)["length"]
                trips.append(counted.get(block.number, around * length))
            elif op.kind == "while" and block is op.blocks[0]:
                trips.append(around + counted.get(op.blocks[1].number, 0))
            else:
                trips.append(counted.get(block.number, around))
        return trips

    def read(self, slot: int, values: dict[int, Any]) -> Any:
        return self.constants[slot] if slot in self.constants else values[slot]
