"""The results of one statement from the metas of its operands, cached."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from inspector.ir import tree as trees
from inspector.ir.dimensions import JAX_DIMENSION
from inspector.ir.meta import MetaInfo, is_array
from inspector.ir.nodes import Node
from inspector.meta import numpy as numpy_rules
from inspector.meta.inference.space import DATA, Space
from inspector.meta.numpy import NoMetaRuleError
from inspector.rules import contexts, jax_internals, registry
from inspector.rules.custom.table import generation, op_for
from inspector.rules.mixed import precision
from inspector.rules.staged.programs import meta_of

_MOST_ENTRIES = 20_000
_STAND_INS = {"bool": True, "int": 1, "float": 1.0, "complex": 1j}
NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


class CacheInfo(NamedTuple):
    hits: int
    misses: int
    size: int


class Leaves:
    """An operand is a `MetaInfo`, a dimension or a constant, and so is each result."""

    def __init__(self) -> None:
        self._results: dict[Hashable, tuple[list[Any], Any]] = {}
        self._metas: dict[tuple[MetaInfo, bool], MetaInfo] = {}
        self._hits = self._misses = 0

    def cache_info(self) -> CacheInfo:
        return CacheInfo(self._hits, self._misses, len(self._results))

    def shared(self, meta: MetaInfo) -> MetaInfo:
        """Equal metas are one object, which makes them quick to look up and to fold."""
        return self._metas.setdefault((meta, meta.weak_type), meta)

    def infer(self, node: Node, operands: Sequence[Any], space: Space) -> list[Any]:
        """One for each of its `picks`. It raises what the library would, or `NoMetaRuleError`."""
        key = _key(node, operands)
        if (known := self._results.get(key)) is not None:
            self._hits += 1
            return known[0]
        self._misses += 1
        results = evaluate(node, operands, space)
        results = [self.shared(r) if type(r) is MetaInfo else r for r in results]
        if len(self._results) >= _MOST_ENTRIES:
            self._results.clear()
            self._metas.clear()
        # The node and the operands keep the ids in the key from being used again.
        self._results[key] = results, (node, operands)
        return results


def _key(node: Node, operands: Sequence[Any]) -> Hashable:
    name = node.operation.name
    # A float is data, and may differ in each iteration, unless it is a step or the like.
    is_data = (
        node.place == "device" and "arange" not in name and node.operation.rule != "numpy.constant"
    )
    parts: list[Any] = []
    for operand in operands:
        kind = type(operand)
        if kind is MetaInfo:
            parts += (operand, operand.weak_type)
        elif kind in trees.PLAIN_TYPES:
            parts += (kind, None if is_data and kind is float else operand)
        else:
            parts.append(id(operand))
    form = node.form
    try:
        hash(form)
    except TypeError:
        form = id(form)  # type: ignore[assignment]
    low = tuple([context.text for context in node.contexts])
    parts.append(generation())
    return node.operation, form, node.picks, node.returned, node.settings, low, *parts


def evaluate(node: Node, operands: Sequence[Any], space: Space) -> list[Any]:
    """Without the cache."""
    outputs = node.outputs[: len(node.picks)]
    is_jax = bool(outputs) and all(symbol.meta.holder == "jax" for symbol in outputs)
    # NumPy's functions and einops hand a JAX array to JAX. Any other op may have its own rule.
    name = node.operation.name
    has_own_rule = not name.startswith(("jax.", "numpy.", "einops.")) and registry.lookup_meta(name)
    if is_jax and node.cause != "sized" and not has_own_rule:
        return _with_jax(node, operands, space)
    args, kwargs = trees.build(node.form, iter(operands))
    results = _picked(node, numpy_rules.infer(node.operation, args, kwargs))
    return [MetaInfo.of(result) if is_array(result) else result for result in results]


def _picked(node: Node, result: Any) -> list[Any]:
    if not node.picks or node.returned is None:
        return [result][: len(node.picks)]
    leaves = trees.leaves_of(result)
    if len(leaves) != node.returned:
        raise ValueError(f"it gives {len(leaves)} results instead of {node.returned}")
    return [leaves[position] for position in node.picks]


def _with_jax(node: Node, operands: Sequence[Any], space: Space) -> list[Any]:
    if node.operation.function is None or node.place == "nowhere":
        raise NoMetaRuleError("it is not called again")
    original = node.operation.function
    function = precision.applied(node.contexts, op_for(original) or original)
    positions = [i for i, o in enumerate(operands) if type(o) is MetaInfo and o.is_array]
    constants = [_python_operand(node, operand, space) for operand in operands]
    found: list[Any] = []

    def call(*tracers: Any) -> None:
        leaves = list(constants)
        for position, tracer in zip(positions, tracers, strict=True):
            leaves[position] = tracer
        args, kwargs = trees.build(node.form, iter(leaves))
        found.extend(map(jax.typeof, _picked(node, function(*args, **kwargs))))

    with contexts.restored(node.settings, ()), warnings.catch_warnings(action="ignore"):
        structs = [to_struct(operands[position], space) for position in positions]
        try:
            closed = jax.make_jaxpr(call)(*structs)
        except NEEDS_VALUES as error:
            raise NoMetaRuleError("it needs its operands' values") from error
    if shapes := jax_internals.unchecked_reshape(closed.jaxpr):
        raise jax_internals.reshape_error(*shapes)
    return [meta_of(aval, tuple(map(known_size, aval.shape))) for aval in found]


def _python_operand(node: Node, operand: Any, space: Space) -> Any:
    if type(operand) is not MetaInfo or operand.is_array:
        return operand
    if operand.dtype not in _STAND_INS:
        raise NoMetaRuleError(f"a {operand} is not understood")
    is_size = operand.dtype == "int" and node.operation.name not in ("pow", "ipow")
    return space.data if is_size else _STAND_INS[operand.dtype]


def to_struct(meta: MetaInfo, space: Space) -> Any:
    shape = [space.data if size is None else size for size in meta.shape]
    dtype = jax.dtypes.canonicalize_dtype(meta.dtype, allow_extended_dtype=True)
    return jax.ShapeDtypeStruct(shape, dtype, weak_type=meta.weak_type)  # type: ignore[no-untyped-call]


def known_size(size: Any) -> Any:
    if type(size) is JAX_DIMENSION:
        return None if DATA in str(size) else size
    return int(size) if isinstance(size, np.integer) else size
