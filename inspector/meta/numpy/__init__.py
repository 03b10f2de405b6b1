"""The shapes and dtypes that one NumPy or SciPy statement gives, found without any values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from inspector.ir.meta import GENERATOR_TYPES, MetaInfo, is_array
from inspector.ir.nodes import Operation
from inspector.ir.tree import leaves_of
from inspector.meta.numpy import (
    draws,
    elementwise,
    indexing,
    layout,
    linalg,
    makers,
    patterns,
    python,
    reductions,
    selections,
    signals,
)
from inspector.meta.numpy.rows import resolve
from inspector.meta.numpy.sizes import NoMetaRuleError
from inspector.rules.custom import table as custom
from inspector.rules.registry import lookup_meta

__all__ = ["NoMetaRuleError", "infer", "is_left_to_jax"]

for _table in (
    draws, elementwise, indexing, layout, linalg, makers,
    patterns, python, reductions, selections, signals,
):  # fmt: skip
    _table.register_rules()

_GENERATORS = tuple(kind.__name__ for kind in GENERATOR_TYPES)
_MOST_SHOWN = 6
_CALLING_METHODS = """
    all amax amin any argmax argmin argpartition argsort around array_split choose clip compress
    cumprod cumsum diff dsplit flip hsplit imag isreal max mean min moveaxis nonzero prod real
    repeat reshape rollaxis round searchsorted split squeeze std sum swapaxes take take_along_axis
    transpose trim_zeros unstack var vsplit
"""
_LEFT_TO_THE_ARRAY = frozenset(
    [*(f"numpy.{name}" for name in _CALLING_METHODS.split()), "abs", "divmod", "round"]
)


def infer(operation: Operation, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """What the operation would return, with a `MetaInfo` for each array and unknown number.

    Sizes are ints, JAX's symbolic dimensions, or None where they depend on the data. It raises
    what NumPy would raise at these shapes, `InconclusiveDimensionOperation` where that turns on
    the value of a dimension, and `NoMetaRuleError` where it cannot know.
    """
    try:
        return _rule_for(operation, args)(*args, **kwargs)
    except NoMetaRuleError as error:
        raise NoMetaRuleError(f"{_call_text(operation, args, kwargs)}: {error}") from None
    except (ValueError, IndexError) as error:
        message = f"{_call_text(operation, args, kwargs)}: {error}"
        is_simple = type(error) in (IndexError, np.exceptions.AxisError, np.linalg.LinAlgError)
        raise (type(error) if is_simple else ValueError)(message) from None


def is_left_to_jax(operation: Operation, args: Sequence[Any]) -> bool:
    """Whether a function calls the methods of a JAX array, as `np.sum` does, and so gives one."""
    if operation.name not in _LEFT_TO_THE_ARRAY and not operation.name.startswith("einops."):
        return False
    arrays = args[:2] if operation.name in ("divmod", "numpy.compress") else args[:1]
    return any(isinstance(a, jax.Array) or getattr(a, "holder", None) == "jax" for a in arrays)


def _rule_for(operation: Operation, args: Sequence[Any]) -> Callable[..., Any]:
    if is_left_to_jax(operation, args):
        raise NoMetaRuleError("JAX computes it")
    op = custom.op_for(operation.function)
    if op is not None and (op is operation.function or operation.rule in ("", custom.RULE)):
        return functools.partial(_of_custom_op, op)
    rule = lookup_meta(_key(operation, args))
    if rule is not None:
        return rule
    function = operation.function
    if operation.style == "function":
        if function is None and operation.name.startswith(("numpy.", "scipy.special.")):
            function = resolve(operation.name)
        if isinstance(function, np.ufunc):
            return functools.partial(elementwise.call, function)
        owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
        if isinstance(owner, np.ufunc) and name in elementwise.METHODS:
            return functools.partial(elementwise.METHODS[name], owner)
    raise NoMetaRuleError("there is no rule for its shapes")


def _of_custom_op(op: custom.Op, /, *args: Any, **kwargs: Any) -> Any:
    if any(type(x) is MetaInfo and x.is_sized_by_data for x in leaves_of((args, kwargs))):
        raise NoMetaRuleError("the size of an operand depends on the data")
    return op._definition.numpy_metas(args, kwargs)


def _key(operation: Operation, args: Sequence[Any]) -> str:
    """The name of its rule, which is the name that the tables of effects know it by."""
    name = operation.name.removeprefix("not ")
    if operation.style == "function":
        if "." in name or lookup_meta(name):
            return name
        return operation.rule or f"{'ndarray' if name == 'write_back' else 'builtins'}.{name}"
    first = args[0] if args else None
    if type(first) is MetaInfo and first.holder == "jax":
        return f"jax.{name}" if operation.style == "operator" else f"jax.Array.{name}"
    if type(first) is MetaInfo and not first.is_array and first.dtype in _GENERATORS:
        return f"numpy.random.{name}"
    is_numpys = first.is_numpy if type(first) is MetaInfo else is_array(first)
    return f"ndarray.{name}" if is_numpys or operation.style == "operator" else f"object.{name}"


def _call_text(operation: Operation, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    leaves = leaves_of([*args, *kwargs.values()])
    metas = [MetaInfo.of(leaf) if is_array(leaf) else leaf for leaf in leaves]
    arrays = [str(meta) for meta in metas if type(meta) is MetaInfo and meta.is_array]
    shown = [*arrays[:_MOST_SHOWN], "..."] if len(arrays) > _MOST_SHOWN else arrays
    return f"{operation.name} of {', '.join(shown)}" if shown else operation.name
