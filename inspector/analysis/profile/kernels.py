"""Which ops of a plan each instruction of its optimized HLO computes."""

from __future__ import annotations

import collections
import dataclasses
import re
from collections.abc import Container, Iterator

from inspector.analysis.profile.counting import arithmetic_of
from inspector.analysis.profile.marking import FILLER, SCOPE
from inspector.analysis.profile.plans import Plan
from inspector.rules.costs.primitive_costs import MOVE, size_of

_COMPUTATION = re.compile(r"(?:ENTRY )?%([\w.-]+) .*\{$")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%([\w.-]+) = .*?\s([a-z][\w-]*)\((.*)")
_NAME = re.compile(r"%([\w.-]+)")
_OP_NAME = re.compile(r'op_name="([^"]*)"')
_MARK = re.compile(rf"{SCOPE}(\d+)")
_CONTROL = ("while", "conditional", "call")
# They do no work. One constant serves many statements, under the name of any.
_IDLE = ("parameter", "constant", "tuple", "get-tuple-element")
_PRODUCTS = {"dot": "dot_general", "convolution": "conv_general_dilated"}
_MOVING = {"bitcast": 0, "reshape": 0, "broadcast": 0, "transpose": MOVE, "copy": MOVE}
_FARTHEST = 6


@dataclasses.dataclass(slots=True)
class _Instruction:
    opcode: str
    names: list[str]
    """Of its operands, and of the computations that it calls."""
    op: int | None
    is_filler: bool


class Kernels:
    def __init__(self, hlo: str, plan: Plan) -> None:
        self._plan = plan
        self._instructions: dict[str, _Instruction] = {}
        self._computations: dict[str, list[str]] = {}
        self._users: dict[str, list[str]] = collections.defaultdict(list)
        self._ops: dict[str, set[int]] = {}
        current: list[str] = []
        for line in hlo.splitlines():
            if header := _COMPUTATION.match(line):
                current = self._computations[header[1]] = []
            elif found := _INSTRUCTION.match(line):
                current.append(found[1])
                self._add(*found.groups())

    def _add(self, name: str, opcode: str, rest: str) -> None:
        scopes = named[1] if (named := _OP_NAME.search(rest)) else ""
        marks = _MARK.findall(scopes)
        op = int(marks[-1]) if marks and opcode not in _IDLE else None
        names = _NAME.findall(rest.partition(", metadata=")[0])
        is_primitive = op is not None and not self._plan.ops[op].blocks
        self._instructions[name] = _Instruction(
            opcode, names, op if is_primitive else None, FILLER in scopes
        )
        for operand in names:
            self._users[operand].append(name)

    def __contains__(self, name: object) -> bool:
        return name in self._instructions

    def is_control(self, name: str) -> bool:
        return self._instructions[name].opcode in _CONTROL

    def holds(self, name: str, others: Container[str]) -> bool:
        """Whether it is a loop or a branch around any of them."""
        return self.is_control(name) and any(x in others for x in self._inside(name) if x != name)

    def efforts(self, name: str) -> dict[int, float]:
        """Its ops, each with the work that it does here in one run. Empty for bookkeeping."""
        if self._instructions[name].is_filler:
            return {}
        efforts: dict[int, float] = {}
        for inner in map(self._instructions.__getitem__, self._inside(name)):
            op = self._product(name, inner) if inner.opcode in _PRODUCTS else inner.op
            if op is not None:
                efforts[op] = max(efforts.get(op, 1), self._effort(op, inner.opcode))
        if not efforts and (nearest := self._nearest(name, None)) is not None:
            return {nearest: 1}
        return efforts

    def _effort(self, number: int, opcode: str) -> float:
        """The reshapes around a product bear its name, and may be fused with other ops."""
        op = self._plan.ops[number]
        if opcode in _MOVING:
            return float(size_of(self._plan.types[op.outputs[0]]) * _MOVING[opcode])
        return float(arithmetic_of(op).effort)

    def _product(self, name: str, instruction: _Instruction) -> int | None:
        """XLA rewrites some, and then gives them the name of what follows, or none."""
        plan, primitive = self._plan, _PRODUCTS[instruction.opcode]
        op = None if instruction.op is None else plan.ops[instruction.op]
        while op is not None and op.name != primitive:
            op = plan.makers.get(op.inputs[0]) if len(op.inputs) == 1 else None
        found = self._nearest(name, primitive) if op is None else op.number
        return instruction.op if found is None else found

    def _inside(self, name: str) -> Iterator[str]:
        yield name
        for called in self._instructions[name].names:
            for inner in self._computations.get(called, ()):
                yield from self._inside(inner)

    def _marked(self, name: str) -> set[int]:
        """Remembered, since one large kernel may be the neighbour of an op of every layer."""
        if name not in self._ops:
            ops = (self._instructions[inner].op for inner in self._inside(name))
            self._ops[name] = {op for op in ops if op is not None}
        return self._ops[name]

    def _nearest(self, name: str, primitive: str | None) -> int | None:
        """The op that first takes its result, or else the last that made an operand."""
        for is_forward in (True, False):
            front = {name}
            for _ in range(_FARTHEST):
                ops = {op for near in front for op in self._marked(near)}
                if ops := {op for op in ops if primitive in (None, self._plan.ops[op].name)}:
                    return min(ops) if is_forward else max(ops)
                front = {
                    near
                    for own in front
                    for near in (self._users[own] if is_forward else self._instructions[own].names)
                    if near in self and self._instructions[near].opcode not in _IDLE + _CONTROL
                }
        return None
