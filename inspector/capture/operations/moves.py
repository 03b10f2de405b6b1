"""Library calls that only pass objects along: arrays keep their identity, the rest is guarded."""

from __future__ import annotations

from typing import Any

from inspector.capture.operations.call import Call
from inspector.capture.operations.pending import Pending
from inspector.capture.state.graph import is_exact
from inspector.capture.state.provenance import Operand, Provenance
from inspector.ir.meta import MetaInfo, is_generator
from inspector.ir.nodes import Symbol

# To any other function, an integer scalar may be a count or a position.
_ONLY_STORE = (
    "builtins.dict",
    "builtins.setattr",
    "collections.deque.append",
    "dataclasses.",
    "functools.",
    "jax.",
    "types.",
)
_FILL_A_DICT = ("dict", "Dict", ".update", ".fromkeys")


class Moving(Pending):
    def __init__(self, provenance: Provenance, call: Call, name: str) -> None:
        self._provenance, self._span = provenance, call.span
        self._fills_a_dict = name.endswith(_FILL_A_DICT)
        self._owner = owner = call.owner
        if (
            name == "builtins.list.append"
            and type(owner) is list
            and owner not in provenance.tracked
        ):
            provenance.remember(owner, len(owner), call.first)
            return
        provenance.open_up(owner, call.span)
        if call.method in ("keys", "values", "items", "popitem", "copy"):
            provenance.note_order(owner)
        for position, operand in enumerate(call.operands):
            if not name.startswith("jax."):
                provenance.note_order(operand.value)
            if self._is_read(operand.value, name, is_first=position == 0):
                provenance.steer(operand, call.span)
            else:
                provenance.escape(operand, call.span)

    def _is_read(self, value: Any, name: str, *, is_first: bool) -> bool:
        provenance = self._provenance
        if is_first and isinstance(self._owner, dict) and not self._fills_a_dict:
            return True
        if is_first and name in ("builtins.getattr", "builtins.setattr"):
            return value in provenance.tracked
        if provenance.is_array(value):
            # The items of a mask are shared objects, which nothing could tell from constants.
            is_mask = MetaInfo.of(value).is_numpy and value.dtype.kind in "bO"
            return (is_mask or is_exact(MetaInfo.of(value))) and not name.startswith(_ONLY_STORE)
        return value in provenance.tracked and type(value) is not float and not is_generator(value)

    def finish(self, result: Any) -> Symbol | None:
        for mapping in (self._owner, result) if self._fills_a_dict else ():
            if isinstance(mapping, dict):
                # Whatever it took for a key, it hashed.
                self._provenance.steer(Operand(list(dict.keys(mapping))), self._span)
        return None
