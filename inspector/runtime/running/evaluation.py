"""The two passes that compute: with JAX while it compiles, and with the original libraries."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import GuardError, ReplayError, StaleOpError, also_inspector_error
from inspector.interpreter import Interpreter
from inspector.ir.findings import guard_condition
from inspector.ir.meta import MetaInfo, is_array, is_generator, is_ndarray
from inspector.ir.nodes import UNKNOWN_EXCEPTION, Node, Symbol
from inspector.ir.statement import Statement
from inspector.ir.text import constant_text
from inspector.ir.tree import build, leaves_of
from inspector.rules import contexts, registry
from inspector.rules.arrays import selections
from inspector.rules.mixed import casting, narrowing, precision
from inspector.runtime.binding.equality import same_value
from inspector.runtime.hardware.speed import EXACT


class LoweringError(Exception):
    """JAX could not compute a statement as it was recorded."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement._where())
        self.statement = statement


def uses_x64(node: Node) -> bool:
    """NumPy's statements always have 64 bits, and JAX's have what was set when they ran."""
    return bool(dict(node.settings.jax).get("enable_x64", True))


class Lowering(Interpreter):
    """Computes on tracers. `conditions` must all hold for the results to be valid.

    A Python number is bound to a pair of weakly typed values, of 32 and of 64 bits.
    """

    def __init__(self, values: dict[int, Any]) -> None:
        super().__init__(values)
        self.conditions: list[Any] = []
        self.is_simplified = False
        self.speed = EXACT

    def apply(self, statement: Statement) -> Sequence[Any]:
        try:
            with contexts.restored(statement._node.settings, statement.contexts):
                if self.speed.narrow and not statement._node.settings.jax:
                    return self._lower_narrowly(statement)
                return self._lower(statement)
        except StaleOpError as error:
            raise StaleOpError(f"Cannot replay {statement._where()}: {error}") from None
        except Exception as error:
            raise LoweringError(statement) from error

    def _lower_narrowly(self, statement: Statement) -> list[Any]:
        """The rule gets 32-bit operands. What it widens by itself is narrowed in its jaxpr."""
        node, known = statement._node, len(self.conditions)
        operands, outputs = (
            tuple(map(_narrow_operand, each)) for each in (node.operands, node.outputs)
        )
        node = dataclasses.replace(node, operands=operands, outputs=outputs)
        narrow = Statement(node, statement._ir, statement.parent, statement.indices)

        def compute() -> tuple[list[Any], list[Any]]:
            try:
                return self._lower(narrow), self.conditions[known:]
            finally:
                del self.conditions[known:]

        is_integral = not any(map(_is_inexact, (*operands, *outputs)))
        results, conditions = narrowing.call(compute, self.conditions, is_integral=is_integral)
        self.conditions += conditions
        return list(results)

    def _products(self) -> contextlib.AbstractContextManager[Any]:
        """GPUs and TPUs would multiply float32 matrices at a lower precision than NumPy."""
        manager: contextlib.AbstractContextManager[Any] = jax.default_matmul_precision("highest")
        return contextlib.nullcontext() if self.speed.fast else manager

    def _lower(self, statement: Statement) -> list[Any]:
        node = statement._node
        rule, function = registry.lookup(node.operation.rule), node.operation.function
        assert rule is not None and function is not None  # noqa: PT018
        metas = [symbol.meta for symbol in node.outputs]
        target = registry.Target(
            function, metas, self.conditions, self.is_simplified, self.speed.narrow
        )
        wide = uses_x64(node)
        if selections.involves(node):
            with self._products():
                return [selections.lower(statement, target, lambda s: self._operand(s, wide=wide))]
        args, kwargs = statement._arguments(lambda symbol: self._operand(symbol, wide=wide))
        if node.settings.jax:
            lower = precision.applied(node.contexts, functools.partial(rule.lower, target))
            results = picked(node, lower(*args, **kwargs))
            if precision.dtype_in(node.contexts) is not None or precision.current():
                # Inside a transform, a block's statements may have kept their dtypes.
                results = [casting.cast(r, m.dtype) for r, m in zip(results, metas, strict=True)]
        else:
            lower = functools.partial(rule.lower, target)
            if precision.option_in(node.contexts) is not None:
                # NumPy computes on 16-bit floats in float32, and rounds the result.
                target.outputs = [_widened_meta(meta) for meta in metas]
                args, kwargs = statement._arguments(
                    lambda symbol: casting.widened(self._operand(symbol, wide=wide))
                )
                if _goes_low(node):
                    lower = precision.applied([precision.context(metas[0].dtype)], lower)
            with self._products():
                result = lower(*args, **kwargs)
            results = [result] if node.writes else picked(node, result)
            results = [jnp.asarray(r).astype(m.dtype) for r, m in zip(results, metas, strict=True)]
        for meta, result in zip(metas, results, strict=True):
            if not meta.admits(MetaInfo.of(result)):
                raise TypeError(f"JAX gives {MetaInfo.of(result)} instead of {meta}")
        return results

    def _operand(self, symbol: Symbol, *, wide: bool) -> Any:
        value = self.read(symbol)
        if not symbol.meta.is_array:
            return value[wide]
        if wide and self.speed.narrow and symbol.meta.is_floating:
            return jax.tree.map(lambda part: _in_width(part, symbol.meta.dtype), value)
        if wide:
            return value
        dtype = jax.dtypes.canonicalize_dtype(value.dtype, allow_extended_dtype=True)
        return value if dtype == value.dtype else jax.lax.convert_element_type(value, dtype)


def _narrow_operand(operand: Any) -> Any:
    if type(operand) is not Symbol:
        return operand
    return Symbol(operand.id, operand.name, narrowing.narrow_meta(operand.meta))


def _is_inexact(operand: Any) -> bool:
    meta = operand.meta if type(operand) is Symbol else MetaInfo.of(operand)
    return meta.is_floating if meta.is_array else meta.dtype in ("float", "complex")


def _in_width(array: Any, dtype: Any) -> Any:
    """Under `narrow`, a value may be held in the other width. A selection's mask is left alone."""
    is_twin = narrowing.narrow_dtype(array.dtype) == narrowing.narrow_dtype(dtype)
    return array.astype(dtype) if is_twin and array.dtype != dtype else array


def _widened_meta(meta: MetaInfo) -> MetaInfo:
    return dataclasses.replace(meta, dtype=np.float32) if casting.is_half(meta.dtype) else meta


def _goes_low(node: Node) -> bool:
    """For a NumPy statement under the `autocast` option."""
    return node.operation.rule in precision.NUMPY_LOW and casting.is_half(
        node.outputs[0].meta.dtype
    )


def picked(node: Node, result: Any) -> list[Any]:
    if node.returned is None:
        return [result]
    leaves = leaves_of(result)
    if len(leaves) != node.returned:
        raise TypeError(f"{len(leaves)} results instead of {node.returned}")
    return [leaves[position] for position in node.picks]


def as_recorded(meta: MetaInfo, value: Any) -> Any:
    """A value that JAX computed in NumPy's place, as the NumPy object that it stands for."""
    if isinstance(value, selections.Selection):
        return _in_width(value.to_numpy(), meta.dtype)
    if not meta.is_numpy or not is_array(value):
        return value
    if isinstance(value, jax.Array):
        value = np.array(value) if meta.holder == "ndarray" else np.asarray(value)[()]
    return _in_width(value, meta.dtype)


class Native(Interpreter):
    """Calls the original functions, on copies of whatever they could change, and checks guards."""

    def apply(self, statement: Statement) -> Sequence[Any]:
        node = statement._node
        # A subscript changes nothing, and may read little of a big array.
        is_subscript = node.operation.rule == "ndarray.getitem"
        copies = {s: self._private(s, shared=is_subscript) for s in node.symbols()}
        operands = [copies[o] if type(o) is Symbol else o for o in node.operands]
        if node.is_guard and not node.raised:
            self._check(statement, *operands)
            return ()
        function = node.operation.function
        assert function is not None
        if node.settings.jax:
            function = precision.applied(node.contexts, function)
        elif precision.option_in(node.contexts) is not None:
            copies = {symbol: _as_cast_operand(node, value) for symbol, value in copies.items()}
            operands = [copies[o] if type(o) is Symbol else o for o in node.operands]
        args, kwargs = build(node.form, iter(operands))
        try:
            with contexts.restored(node.settings, node.contexts), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                result = function(*args, **kwargs)
        except Exception as error:
            if node.raised in (type(error).__name__, UNKNOWN_EXCEPTION):
                return ()
            raise also_inspector_error(error, f"{error} (at {statement._where()})") from error
        if node.raised:
            raise _guard_error(statement, "it does not")
        return self._outputs(statement, operands, result)

    def _private(self, symbol: Symbol, *, shared: bool = False) -> Any:
        value = self.read(symbol)
        if not shared and (is_ndarray(value) or is_generator(value)):
            value = copy.deepcopy(value)
        return as_recorded(symbol.meta, value)

    def _outputs(self, statement: Statement, operands: list[Any], result: Any) -> list[Any]:
        node = statement._node
        try:
            results = picked(node, result) if node.picks else []
        except TypeError as error:
            raise GuardError(f"{statement._where()} now gives {error}.") from None
        self._check_unwritten(statement, operands)
        outputs = [*results, *(operands[position] for position in node.writes)]
        if (precision.dtype_in if node.settings.jax else precision.option_in)(
            node.contexts
        ) is not None:
            outputs = [_in_dtype(x, s.meta) for x, s in zip(outputs, node.outputs, strict=True)]
        for symbol, value in zip(node.outputs, outputs, strict=True):
            if not symbol.meta.admits(MetaInfo.of(value)):
                raise GuardError(
                    f"{statement._where()} now gives {MetaInfo.of(value)}, but the statements "
                    f"after it were recorded for {symbol.meta}."
                )
        return outputs

    def _check_unwritten(self, statement: Statement, operands: list[Any]) -> None:
        node = statement._node
        written = {node.operands[position].id for position in node.writes}
        for operand, value in zip(node.operands, operands, strict=True):
            is_read = node.kind == "host" and is_ndarray(value) and operand.id not in written
            if is_read and not same_value(value, _like(self.read(operand), value)):
                raise ReplayError(
                    f"{statement._where()} writes to {operand.name}, "
                    "which it did not when the trace was recorded."
                )

    def _check(self, statement: Statement, value: Any, expected: Any) -> None:
        measure = statement._node.operation.function
        assert measure is not None
        found = measure(value)
        if not same_value(found, expected):
            shown = found.item() if is_array(found) and not found.shape else found
            raise _guard_error(statement, f"it is now {constant_text(shown)}")


def _as_cast_operand(node: Node, value: Any) -> Any:
    """What NumPy gets under the `autocast` option. Few of its functions take bfloat16."""
    if node.outputs and _goes_low(node):
        value = _in_dtype(value, node.outputs[0].meta)
    return casting.widened(value)


def _in_dtype(value: Any, meta: MetaInfo) -> Any:
    is_real = is_array(value) and casting.is_real(value.dtype) and casting.is_real(meta.dtype)
    return value.astype(meta.dtype) if is_real and value.dtype != meta.dtype else value


def _like(array: Any, other: Any) -> Any:
    if not is_array(array) or array.dtype == other.dtype:
        return array
    return _in_width(_in_dtype(np.asarray(array), MetaInfo.of(other)), other.dtype)


def _guard_error(statement: Statement, outcome: str) -> GuardError:
    return GuardError(
        f"The trace holds only if {guard_condition(statement._node)} ({statement.span}), "
        f"but {outcome}. Trace the code again on these inputs."
    )
