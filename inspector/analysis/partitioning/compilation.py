"""Read the collectives from a marked program's optimized HLO."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from inspector.analysis.partitioning.marking import SCOPE, Marks
from inspector.analysis.partitioning.probes import Tiling

_MOST_REMEMBERED = 256
# Combiners would make one collective of those of many statements.
_COMBINERS = (
    "cpu-all-reduce-combiner,all-reduce-combiner,all-gather-combiner,reduce-scatter-combiner,"
    "collective-permute-combiner"
)
# Nothing will run. Under jax.distributed, shared tuning would wait for the other processes.
_QUICK = {
    "xla_backend_optimization_level": 0,
    "xla_gpu_autotune_level": 0,
    "xla_gpu_shard_autotuning": False,
}
_KINDS = "all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute|collective-broadcast"
# An asynchronous one has a start, whose type also holds its operands, and an end.
_COLLECTIVE = re.compile(rf" = (.*?) ({_KINDS})(?:-done)?\(")
_OP_NAME = re.compile(r'op_name="([^"]*)"')
_MARK = re.compile(rf"{SCOPE}(\d+)")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")
_INSTRUCTION = re.compile(r"\s*(?:ROOT )?(%[\w.-]+) = ")
_NAME = re.compile(r"%[\w.-]+")
_ADDRESS = re.compile(r'(@InspectSharding\(.*backend_config = )"(?:[^"\\]|\\.)*"')


class Examined(NamedTuple):
    collectives: list[tuple[int, str, int]]
    """The number of a scope, a kind and the bytes."""
    tilings: dict[int, Tiling]
    """By the number of the probe."""


_remembered: dict[Hashable, Examined] = {}


def examine(lowered: Any, mesh: Any, marks: Marks, options: dict[str, Any] | None) -> Examined:
    """A cell that is run again lowers to the same text, and is not compiled again."""
    text = _ADDRESS.sub(r"\1", lowered.as_text())
    options = _QUICK | (options or {})
    disabled = [options.get("xla_disable_hlo_passes"), _COMBINERS]
    options["xla_disable_hlo_passes"] = ",".join(filter(None, disabled))
    key = hashlib.sha256(f"{text}{marks.outline}{options}".encode()).digest(), mesh
    if key not in _remembered:
        hlo = lowered.compile(options).as_text()
        if len(_remembered) >= _MOST_REMEMBERED:
            del _remembered[next(iter(_remembered))]
        _remembered[key] = Examined(list(collectives(hlo)), marks.tilings)
    return _remembered[key]


def collectives(hlo: str) -> Iterator[tuple[int, str, int]]:
    lines = {m[1]: line for line in hlo.splitlines() if (m := _INSTRUCTION.match(line))}
    for name, line in lines.items():
        if found := _COLLECTIVE.search(line):
            arrays = _ARRAY.findall(found[1])
            nbytes = sum(
                math.prod(int(size) for size in sizes.split(",") if size) * int(bits or 8) // 8
                for bits, sizes in arrays
            )
            yield _scope(name, lines), found[2], nbytes


def _scope(name: str, lines: dict[str, str]) -> int:
    """What only moves a value between statements has none, and goes by its nearest operand's."""
    pending, seen = [name], {name}
    for current in pending:
        named = _OP_NAME.search(lines[current])
        if named and (numbers := _MARK.findall(named[1])):
            return int(numbers[-1])
        operands = [n for n in _NAME.findall(lines[current]) if n in lines and n not in seen]
        pending += operands
        seen.update(operands)
    return 0
