"""`jax.lax.stop_gradient` returns its very argument, which identity could not tell from it."""

from __future__ import annotations

import copy
import functools
from typing import Any

import jax

from inspector.capture.operations.call import Call
from inspector.capture.state.provenance import Provenance
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo, is_array, is_tracer
from inspector.rules import effects


def stops_gradients(call: Call, name: str) -> bool:
    function = call.first.value if name in effects.MAPPERS else call.callee.value
    while type(function) is functools.partial:
        function = function.func
    return function is jax.lax.stop_gradient


def with_copies(provenance: Provenance, result: Any) -> Any:
    """The result of such a call, with a copy for each array that already has a symbol."""
    if type(result) is map:
        return map(functools.partial(with_copies, provenance), result)

    def is_passed_on(value: Any) -> bool:
        if not is_array(value) or is_tracer(value) or value not in provenance.tracked:
            return False
        meta = MetaInfo.of(value)
        return meta.is_floating and not meta.is_numpy and not value.is_deleted()

    if not any(map(is_passed_on, trees.leaves_of(result))):
        return result
    return jax.tree.map(lambda leaf: copy.copy(leaf) if is_passed_on(leaf) else leaf, result)
