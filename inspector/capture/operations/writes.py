"""Find out which of its arguments an operation changed."""

from __future__ import annotations

from typing import Any

from inspector.capture.operations import placement
from inspector.capture.operations.arguments import Arguments
from inspector.ir import tree as trees
from inspector.ir.meta import is_generator, is_ndarray
from inspector.ir.text import BINARY_SIGNS
from inspector.rules import effects, registry
from inspector.rules.effects import Callee, Effect
from inspector.runtime.binding.kept import checksum

_AUGMENTED = frozenset(f"i{name}" for name in BINARY_SIGNS)
_REARRANGE_BY_VALUE = (
    "builtins.list.sort",
    "builtins.list.remove",
    "collections.deque.remove",
    "_heapq.",
    "_bisect.",
)


class WriteWatch:
    """Made before the operation. Tables tell NumPy's own writes, and checksums all others."""

    def __init__(self, callee: Callee, arguments: Arguments) -> None:
        self.chose_an_operand = False
        """Which array a function such as `max` hands back depends on the values."""
        self._callee, self._arguments = callee, arguments
        is_known = (
            callee.effect is Effect.SHOWS
            or callee.is_jax
            or registry.fitting(callee.name, len(arguments.args), list(arguments.kwargs))
        )
        self.knows_the_writes = bool(is_known) or not any(map(is_ndarray, arguments.leaves))
        self._checksums = {
            position: checksum(value)
            for position, value, _ in (() if is_known else arguments.tracked())
            if is_ndarray(value) and value.flags.writeable
        }

    def written(self, result: Any) -> list[int]:
        """Positions of the leaves that it changed, each object once."""
        callee, arguments = self._callee, self._arguments
        if callee.effect is Effect.SHOWS:
            return []
        changed = {id(array) for array in self._by_definition(result)}
        changed.update(
            id(arguments.leaves[position])
            for position, before in self._checksums.items()
            if checksum(arguments.leaves[position]) != before
        )
        if not (callee.is_numpy or callee.is_jax):
            returned = filter(is_ndarray, trees.leaves_of(result))
            chosen = {id(array) for array in returned if arguments.holds(array)}
            self.chose_an_operand = bool(chosen)
            changed |= chosen
        # An unknown library may store what it is given in any of its objects.
        taints = callee.effect is Effect.UNKNOWN and any(arguments.symbols)
        positions = {
            id(value): position
            for position, value in enumerate(arguments.leaves)
            if (id(value) in changed and arguments.symbols[position] and is_ndarray(value))
            or is_generator(value)
            or (taints and placement.is_stateful(value))
        }
        return sorted(positions.values())

    def _by_definition(self, result: Any) -> list[Any]:
        callee, args = self._callee, self._arguments.args
        operation = callee.operation
        if operation.style == "operator":
            in_place = operation.name in _AUGMENTED and result is args[0]
            return args[:1] if in_place or operation.name == "setitem" else []
        if not callee.is_numpy:
            return []
        kwargs = self._arguments.kwargs
        return effects.written_arguments(callee.name, operation.function, args, kwargs)

    def rearranged_a_container(self) -> bool:
        callee = self._callee
        if callee.name.startswith(_REARRANGE_BY_VALUE):
            # Even if these values happened to be in order.
            return True
        may_have = callee.effect in (Effect.UNKNOWN, Effect.VARIES) or callee.name.endswith(
            "shuffle"
        )
        return may_have and self._arguments.were_rearranged()
