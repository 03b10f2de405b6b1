"""Decide where a replay can run a recorded call: on the device, on the host, or nowhere."""

from __future__ import annotations

import datetime
import types
import zoneinfo
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from inspector.capture.operations.arguments import Arguments
from inspector.capture.operations.sizes import is_sized_by_data
from inspector.ir.meta import NUMBER_TYPES, MetaInfo, is_array
from inspector.ir.nodes import Node, Place, Symbol
from inspector.ir.origins import is_user_class
from inspector.ir.tree import PLAIN_TYPES, Tree, object_types
from inspector.rules import effects, registry
from inspector.rules.arrays.numpy_values import is_supported
from inspector.rules.effects import Effect
from inspector.rules.names import public_name

_INDEX_TRICKS = [
    getattr(module, name)
    for module in (np, jax.numpy)
    for name in ("r_", "c_", "s_", "index_exp", "mgrid", "ogrid")
]
_REPLAYABLE_OBJECTS = frozenset(
    {"bool", "int", "float", "complex", "list", "tuple", "Generator", "RandomState"}
)
_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, np.dtype)
_JAX_VALUES = (
    jax.Device,
    jax.sharding.Sharding,
    jax.sharding.PartitionSpec,
    jax.lax.Precision,
    jax.lax.DotAlgorithmPreset,
    jax.lax.GatherScatterMode,
    jax.lax.FftType,
    jax.image.ResizeMethod,
)


class Placement(NamedTuple):
    place: Place
    cause: str | None = None
    rule: str = ""
    fixed: Sequence[int] = ()
    """Operands whose values a compiled program must know, and which are therefore guarded."""
    data: tuple[int, ...] = ()


def is_plain(value: Any) -> bool:
    """Whether a constant means the same, and runs none of the user's code, whenever it is used."""
    if type(value) in PLAIN_TYPES or type(value) in (list, tuple, np.bool_):
        return True
    if isinstance(value, type):
        return not is_user_class(value)
    return (
        issubclass(type(value), (np.dtype, np.ufunc, np.finfo, *_JAX_VALUES))
        or type(value) in (datetime.timezone, zoneinfo.ZoneInfo, np.busdaycalendar)
        or any(value is trick for trick in _INDEX_TRICKS)
        or (callable(value) and _is_pure_function(value))
    )


def is_constant_array(value: Any) -> bool:
    """For an operand that has no symbol: whether a replay can use its recorded value."""
    return issubclass(type(value), (np.ndarray, np.generic)) and not value.dtype.hasobject


def is_constant_set(value: Any) -> bool:
    is_flat = type(value) is set and PLAIN_TYPES.issuperset(map(type, value))
    return is_flat and list(value.copy()) == list(value)


def _is_pure_function(value: Any) -> bool:
    name = public_name(value)
    return name is not None and effects.effect_of(name) in (Effect.COMPUTES, Effect.INSPECTS)


def is_data(value: Any) -> bool:
    return value is not None and value is not NotImplemented and not issubclass(type(value), _CODE)


def is_stateful(value: Any) -> bool:
    """Whether it is some library's object, which a call may change."""
    return is_data(value) and not (is_array(value) or is_plain(value))


def place(node: Node, name: str, arguments: Arguments) -> Placement:
    """For a pure call whose operands and outputs are already in `node`."""
    metas = [symbol.meta for symbol in (*node.symbols(), *node.outputs)]
    if not all(map(_is_replayable, metas)) or not all(
        is_plain(operand) or is_constant_array(operand) or type(operand) in (set, np.poly1d)
        for operand in node.operands
        if type(operand) is not Symbol
    ):
        return Placement("nowhere", "unknown")
    if any(type(operand) is np.poly1d for operand in node.operands):
        return Placement("host", "no-rule" if any(node.symbols()) else None)
    if any(meta.dtype in ("Generator", "RandomState") for meta in metas if not meta.is_array):
        return Placement("host", "random")
    if not node.outputs or not all(symbol.meta.is_array for symbol in node.outputs):
        return Placement("host", "converted" if node.outputs else "no-rule")
    # A call on constants waits for no compiled part, and so cuts none in two.
    is_constant = not any(node.symbols())
    is_jax = all(symbol.meta.holder == "jax" for symbol in node.outputs)
    found = (
        _with_jax(node, name) if is_jax else with_rule(node, name, arguments.args, arguments.kwargs)
    )
    if is_sized_by_data(name, arguments):
        return _on_host(found, None if is_constant else "sized")
    if found is None or not all(
        meta.is_array or meta.dtype in ("bool", "int", "float", "complex") for meta in metas
    ):
        return Placement("host", None if is_constant else "no-rule")
    if any(meta.is_sized_by_data for meta in metas) or node.settings.numpy_errors:
        # It has a rule, so it is no break of its own, but only the host can follow these.
        return _on_host(found, None)
    return found


def _on_host(found: Placement | None, cause: str | None) -> Placement:
    """It keeps its rule, as `runtime/planning/masks.py` may yet compile it."""
    if found is None or found.fixed or found.rule == "jax":
        return Placement("host", cause)
    return found._replace(place="host", cause=cause)


def _is_replayable(meta: MetaInfo) -> bool:
    return meta.is_array or meta.dtype in _REPLAYABLE_OBJECTS


def _with_jax(node: Node, name: str) -> Placement:
    # An integer is an axis or a size to most of JAX's functions, and data only to operators.
    is_arithmetic = node.operation.style == "operator" and node.operation.name not in (
        "pow",
        "ipow",
    )
    traced: tuple[str, ...] = ("float", "complex", "int") if is_arithmetic else ("float", "complex")
    if name.rpartition(".")[2] == "arange":
        traced = ()
    fixed = [
        position
        for position, (operand, in_slice) in enumerate(
            zip(node.operands, _in_slice(node.form), strict=True)
        )
        if type(operand) is Symbol
        and (in_slice or (not operand.meta.is_array and operand.meta.dtype not in traced))
    ]
    return Placement("device", None, name if name == "jax.device_put" else "jax", fixed)


def with_rule(
    node: Node, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Placement | None:
    arrays = [s.meta for s in (*node.symbols(), *node.outputs) if s.meta.is_array]
    if not all(is_supported(meta.dtype) for meta in arrays):
        return None
    for variant, rule, is_data in registry.fitting(name, len(args), list(kwargs)):
        found = _with_roles(node, variant, is_data)
        if found and (rule.accepts is None or rule.accepts(args, kwargs)):
            return found
    positions = [i for i, operand in enumerate(node.operands) if type(operand) is Symbol]
    is_constant = not node.writes and not any(s.meta.is_array for s in node.symbols())
    # Such as `np.arange(n)`: NumPy itself computes it, once, while compiling.
    is_fixed = name == "numpy.arange" or all(
        node.operands[i].meta.dtype == "int" for i in positions
    )
    is_made = is_constant and is_fixed
    return Placement("device", None, "numpy.constant", positions) if is_made else None


def _with_roles(node: Node, name: str, is_data: Sequence[bool]) -> Placement | None:
    assert node.form is not None
    trees = [tree for group in node.form.children if group for tree in group.children]
    roles = [
        data and not cut
        for tree, data in zip(trees, is_data, strict=True)
        for cut in _in_slice(tree)
    ]
    # As a whole argument, None stands for one that is left out.
    are_whole = [tree is None for tree in trees for _ in _in_slice(tree)]
    fixed = []
    for position, (operand, data) in enumerate(zip(node.operands, roles, strict=True)):
        if type(operand) is not Symbol:
            is_left_out = operand is None and position > 0 and are_whole[position]
            if data and not (is_left_out or _is_numeric_constant(operand, name)):
                return None
        elif not data or (operand.meta.dtype == "bool" and not operand.meta.is_array):
            if operand.meta.is_array and (operand.meta.shape or operand.meta.is_floating):
                return None
            fixed.append(position)
    return Placement("device", None, name, fixed, tuple(i for i, data in enumerate(roles) if data))


def _is_numeric_constant(value: Any, name: str) -> bool:
    if value is None or value is Ellipsis:
        return name.endswith(("item", ".at"))
    return type(value) in NUMBER_TYPES or type(value) in (np.bool_, list, tuple, range)


def _in_slice(tree: Tree, *, inside: bool = False) -> Iterator[bool]:
    if tree is None:
        yield inside
        return
    for child in tree.children:
        yield from _in_slice(child, inside=inside or tree.maker is slice)


def holds_users_objects(tree: Tree) -> bool:
    """A library would call their methods, and so the user's code, at replay."""
    return any(kind is not types.SimpleNamespace for kind in object_types(tree))
