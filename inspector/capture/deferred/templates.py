"""Decide once, for each operation and kind of arguments, whether the device can take it."""

from __future__ import annotations

import dataclasses
import logging
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from inspector.capture.deferred import probes, scalars, steps
from inspector.capture.deferred.steps import Step
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Operation, Symbol
from inspector.meta import numpy as meta_rules
from inspector.meta.numpy import aliases
from inspector.rules import effects, registry
from inspector.rules.arrays.numpy_values import is_supported

logger = logging.getLogger("inspector")

SCALAR_TYPES = frozenset(np.dtype(code).type for code in "?bhilqBHILQefdFD")
NO_RULE = "JAX has no faithful rule for it"
BY_DATA = "its size depends on the values"

_NUMBERS = frozenset({int, float, complex})
_SETTINGS = frozenset({bool, str, type(None), type(Ellipsis), type, range})
_MOST_LEAVES = 128
_MOST_REMEMBERED = 1 << 15
_LEAST_MADE = 1 << 14
"""Elements. A smaller array that comes from numbers alone is not worth a statement."""
_LARGEST_INT = 1 << 53
_BY_VALUE = ("pow", "shift", "ldexp")
"""Operations whose numbers NumPy checks, or for which it has shortcuts."""


class Declined(NamedTuple):
    """NumPy is to run it. Without a reason, that is nothing to report."""

    reason: str = ""
    reads: bool = True


MAKES_A_VIEW = Declined(reads=False)


@dataclasses.dataclass(slots=True)
class Template:
    step: Step
    strides: tuple[tuple[int, ...] | None, ...]
    """For each new result. None stands for a scalar."""
    structure: trees.Tree
    written: int | None
    """The leaf that it writes."""
    returns_written: bool
    may_raise: bool
    is_urgent: bool
    """Whether a result cannot be filled in later."""
    work: int


class Arguments:
    """The leaves, in the order of `trees.flatten`, and all that a decision may depend on."""

    __slots__ = ("args", "is_known", "key", "kwargs", "leaves", "numbers")

    def __init__(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self.leaves: list[Any] = []
        self.numbers: list[int] = []
        self.key: list[Any] = [name, *kwargs]
        self.is_known = self._read((*args, *kwargs.values()) if kwargs else args)

    def _read(self, values: Sequence[Any]) -> bool:
        key, leaves = self.key, self.leaves
        for value in values:
            kind = type(value)
            if kind is np.ndarray:
                key += (value.shape, value.strides, value.dtype)
            elif kind in _NUMBERS:
                key.append((kind, abs(value) < _LARGEST_INT) if kind is int else (kind,))
                self.numbers.append(len(leaves))
            elif kind in SCALAR_TYPES:
                key.append((kind,))
            elif kind is slice or kind is tuple or kind is list:
                parts = (value.start, value.stop, value.step) if kind is slice else value
                key.append((len(parts), kind))
                if len(leaves) + len(parts) > _MOST_LEAVES or not self._read(parts):
                    return False
                continue
            elif kind in _SETTINGS or issubclass(kind, np.dtype):
                key.append((kind, kind, value))
            else:
                return False
            leaves.append(value)
        return True


class _Family(NamedTuple):
    """Calls that differ in their Python numbers alone."""

    fixed: tuple[int, ...]
    decisions: dict[Any, Template | Declined]


_families: dict[tuple[Any, ...], _Family] = {}


def decide(operation: Operation, name: str, given: Arguments) -> Template | Declined:
    key = tuple(given.key)
    if (family := _families.get(key)) is not None:
        settings = repr([given.leaves[i] for i in family.fixed]) if family.fixed else ""
        if (decision := family.decisions.get(settings)) is not None:
            return decision
    try:
        decision = _examine(operation, name, given)
    except meta_rules.NoMetaRuleError:
        decision = Declined(NO_RULE)
    except Exception:
        # Most likely NumPy is about to raise or to warn, in its own words.
        logger.debug("%s is left to NumPy", name, exc_info=True)
        decision = Declined("NumPy may raise or warn here")
    free = decision.step.free if type(decision) is Template else ()
    fixed = tuple(position for position in given.numbers if position not in free)
    has_changed = family and type(decision) is Template and not set(fixed) <= set(family.fixed)
    if family is None or has_changed or len(family.decisions) > _MOST_REMEMBERED:
        if len(_families) > _MOST_REMEMBERED:
            _families.clear()
        family = _families[key] = _Family(fixed, {})
    family.decisions[repr([given.leaves[i] for i in family.fixed]) if family.fixed else ""] = (
        decision
    )
    return decision


def _examine(operation: Operation, name: str, given: Arguments) -> Template | Declined:
    args, kwargs, leaves = given.args, given.kwargs, given.leaves
    arrays = [leaf for leaf in leaves if isinstance(leaf, (np.ndarray, np.generic))]
    if name not in effects.PASSES_BY_VALUE and _makes_a_view(operation, given):
        return MAKES_A_VIEW
    if not all(array.size for array in arrays):
        return Declined()
    if not all(is_supported(array.dtype) for array in arrays):
        return Declined("JAX lacks its dtype")
    if name.rpartition(".")[2] in effects.SIZED_BY_DATA:
        return Declined(BY_DATA)
    if not registry.fitting(name, len(args), list(kwargs)) or name in effects.PASSES_BY_VALUE:
        return Declined(NO_RULE if arrays else "")
    if effects.reads_layout(name, leaves):
        return Declined("it reads the memory order")
    form = trees.flatten((tuple(args), kwargs), [])
    metas = [MetaInfo.of(x) if isinstance(x, (np.ndarray, np.generic)) else x for x in leaves]
    meta_args, meta_kwargs = trees.build(form, iter(metas))
    inferred = trees.leaves_of(meta_rules.infer(operation, meta_args, meta_kwargs))
    results = [result for result in inferred if result is not None]
    if not all(type(r) is MetaInfo and r.is_numpy for r in results):
        return Declined("it gives a Python value" if arrays else "")
    if any(result.is_sized_by_data for result in results):
        return Declined(BY_DATA)
    sizes = [math.prod(result.shape) for result in results]
    if not all(sizes) or (not arrays and sum(sizes) < _LEAST_MADE):
        return Declined()
    node = steps.model_of(operation, meta_args, meta_kwargs, [])
    return _template(node, name, given, results)


def _makes_a_view(operation: Operation, given: Arguments) -> bool:
    """These read no value where they copy none, so the unfilled arrays themselves can tell."""
    first = given.args[0] if given.args else None
    if type(first) is not np.ndarray or not aliases.may_share(operation, given.kwargs):
        return False
    if any(isinstance(leaf, np.generic) for leaf in given.leaves):
        return False
    assert operation.function is not None
    result = probes.quietly(operation.function, given.args, given.kwargs)
    arrays = sum(type(leaf) is np.ndarray for leaf in given.leaves)
    shared = probes.shares_memory(result, given.leaves)
    return all(shared) and (arrays == 1 or aliases.has_several_sources(operation))


def _template(
    node: Node, name: str, given: Arguments, results: list[MetaInfo]
) -> Template | Declined:
    operation, is_subscript = node.operation, name in ("ndarray.getitem", "ndarray.setitem")
    assert operation.function is not None
    written = _written(operation, name, given)
    results = [MetaInfo.of(given.leaves[position]) for position in written] or results
    node.outputs, node.writes = tuple(Symbol(0, "", meta) for meta in results), tuple(written)
    if len(written) > 1 or not steps.give_rule(node, name, given.args, given.kwargs):
        return Declined(NO_RULE if any(node.symbols()) else "")
    samples = probes.stand_ins(given.leaves, node, indexes=is_subscript or "take" in name)
    args, kwargs = trees.build(node.form, iter(samples))
    if is_subscript:
        args = _fitting_subscript(*args)
    sample = probes.quietly(operation.function, args, kwargs)
    parts: list[trees.Leaf] = []
    structure = trees.flatten(sample, parts)
    returns_written = bool(written) and sample is samples[written[0]]
    if written:
        if not (returns_written or sample is None):
            return Declined(NO_RULE)
        parts = []
    elif any(probes.shares_memory(sample, samples)) or not _agree(parts, results):
        return Declined(NO_RULE)
    made = [part.value for part in parts]
    node.picks = tuple(range(len(made)))
    node.returned = None if structure is None else len(made)
    pairs = list(zip(results, made, strict=False))
    return Template(
        Step(node, steps.slots_of(node), _free(node, given)),
        tuple(probes.strides_for(m, x) if m.holder == "ndarray" else None for m, x in pairs),
        structure,
        written[0] if written else None,
        returns_written,
        _may_raise(node),
        any(m.holder == "scalar" and not scalars.can_fill(m.dtype) for m, _ in pairs),
        sum(math.prod(symbol.meta.shape) for symbol in (*node.symbols(), *node.outputs)),
    )


def _fitting_subscript(array: Any, key: Any, *value: Any) -> tuple[Any, ...]:
    key = probes.whole_axes(key)
    if value and type(value[0]) is np.ndarray:
        value = (value[0][(0,) * value[0].ndim + (...,)],)
    return array, key, *value


def _written(operation: Operation, name: str, given: Arguments) -> list[int]:
    if aliases.is_in_place(operation) or operation.name == "setitem":
        return [0] if type(given.args[0]) is np.ndarray else []
    found = effects.written_arguments(name, operation.function, given.args, given.kwargs)
    # The same array may be an operand too, and `out` comes after those.
    last = {id(leaf): position for position, leaf in enumerate(given.leaves)}
    is_first = len(found) == 1 and found[0] is given.leaves[0]
    has_out = "out" in given.kwargs or type(operation.function) is np.ufunc
    return [0] if is_first and not has_out else [last[id(array)] for array in found]


def _agree(parts: list[trees.Leaf], results: list[MetaInfo]) -> bool:
    kinds = [MetaInfo.of(part.value) for part in parts]
    return (
        bool(results)
        and [(m.holder, m.dtype, len(m.shape)) for m in kinds]
        == [(m.holder, m.dtype, len(m.shape)) for m in results]
        and all(type(p.value) in SCALAR_TYPES or p.value.flags.writeable for p in parts)
        and all(type(p.value) in SCALAR_TYPES or type(p.value) is np.ndarray for p in parts)
    )


def _free(node: Node, given: Arguments) -> tuple[int, ...]:
    """The numbers on whose values neither an error nor the compiled program depends."""
    if any(word in node.operation.name for word in _BY_VALUE) or _may_raise(node):
        return ()
    dtypes = [symbol.meta.dtype for symbol in (*node.symbols(), *node.outputs)]
    is_inexact = all(dtype.kind in "fcb" for dtype in dtypes)
    is_arithmetic = node.operation.style == "operator" or type(node.operation.function) is np.ufunc
    holds_any_int = all(dtype.kind in "fcb" or dtype == np.int64 for dtype in dtypes)
    is_truncated = node.operation.name == "setitem" and node.outputs[0].meta.dtype.kind in "iu"

    def is_free(number: Any) -> bool:
        return (
            holds_any_int and abs(number) < _LARGEST_INT
            if type(number) is int
            else not is_truncated
        )

    candidates = given.numbers if is_inexact or is_arithmetic else ()
    return tuple(p for p in candidates if p in node.data and is_free(given.leaves[p]))


def _may_raise(node: Node) -> bool:
    rule = registry.lookup(node.operation.rule)
    assert rule is not None
    if "pow" in node.operation.name:
        # Only an integer to a negative power raises, and a constant one was tried.
        exponent = node.operands[1] if len(node.operands) > 1 else None
        return node.outputs[0].meta.dtype.kind in "iu" and type(exponent) is not int
    is_store = (
        node.writes and node.operation.style != "operator"
    ) or "setitem" in node.operation.rule
    target = node.outputs[0].meta.dtype
    if is_store and target.kind in "iu":
        # NumPy checks a scalar's range, and refuses NaN.
        others = [s.meta for s in node.symbols()][1:]
        if any(not m.shape and not np.can_cast(m.dtype, target) for m in others):
            return True
    return rule.may_raise and node.operation.style != "operator"
