"""Run and time one leaf: as the cell ran it, or through JAX on a device."""

from __future__ import annotations

import collections
import contextlib
import functools
import logging
from collections.abc import Hashable, Mapping
from typing import Any

import jax
import numpy as np

from inspector.analysis.alone import Alone, likeness
from inspector.analysis.profile.stopwatch import Rewind, Stopwatch
from inspector.analysis.single import MOST_COMPILATIONS
from inspector.ir.meta import is_generator, is_ndarray
from inspector.ir.nodes import Node, Symbol
from inspector.ir.statement import Statement
from inspector.ir.tree import build, leaves_of
from inspector.rules import contexts
from inspector.rules.arrays import selections
from inspector.rules.mixed import precision
from inspector.runtime.running.compiled import NUMPY_OPTIONS
from inspector.runtime.running.evaluation import Native

logger = logging.getLogger("inspector")

_PLAIN = contextlib.nullcontext()


def run_natively(
    statement: Statement, values: dict[int, Any], stopwatch: Stopwatch | None
) -> tuple[list[Any], float]:
    """Its outputs and seconds. Unlike `Native`, it writes in place, so views see the write."""
    node = statement._node
    operands = [values[o.id] if type(o) is Symbol else o for o in node.operands]
    is_converted = node.contexts and precision.option_in(node.contexts) is not None
    if is_converted and not node.settings.jax:
        apply = functools.partial(Native(values).apply, statement)
        outputs, seconds = stopwatch.time(node.id, apply) if stopwatch else (apply(), 0.0)
        return list(outputs), seconds
    for position in node.writes:
        # An input is read-only here, and is written if it overlaps another that the cell wrote.
        target, is_constant = operands[position], type(node.operands[position]) is not Symbol
        if is_ndarray(target) and (is_constant or not target.flags.writeable):
            operands[position] = target.copy()
    written = [operands[position] for position in node.writes]
    call = _call(node, operands)
    is_plain = not (node.settings.jax or node.contexts)
    with _PLAIN if is_plain else contexts.restored(node.settings, node.contexts):
        if stopwatch is None:
            result, seconds = call(), 0.0
        else:
            # JAX compiles for each shape, and NumPy needs to warm up only once.
            key = node.id if node.settings.jax else (node.span, node.operation.name)
            save = functools.partial(_saved, written) if written else None
            is_spent = bool(written) and node.operation.name in ("sort", "partition")
            result, seconds = stopwatch.time(key, call, save, is_spent=is_spent)
    leaves = [result] if node.returned is None else leaves_of(result)
    return [*(leaves[pick] for pick in node.picks), *written], seconds


def _call(node: Node, operands: list[Any]) -> Any:
    function = node.operation.function
    assert function is not None
    args, kwargs = build(node.form, iter(operands))
    if not node.settings.jax:
        return functools.partial(function, *args, **kwargs)
    applied = precision.applied(node.contexts, function)
    return lambda: wait(applied(*args, **kwargs))


def wait(result: Any) -> Any:
    return jax.block_until_ready(result)  # type: ignore[no-untyped-call]


def _saved(written: list[Any]) -> Rewind:
    arrays = [(array, array.copy()) for array in written if is_ndarray(array)]
    states = [(source, _state(source)) for source in written if is_generator(source)]

    def rewind() -> None:
        for array, contents in arrays:
            array[...] = contents
        for source, state in states:
            if isinstance(source, np.random.RandomState):
                source.set_state(state)
            else:
                source.bit_generator.state = state

    return rewind


def _state(source: Any) -> Any:
    is_legacy = isinstance(source, np.random.RandomState)
    return source.get_state(legacy=False) if is_legacy else source.bit_generator.state


class OnDevice:
    """Times NumPy's statements compiled one by one, with their operands already on the device."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._seconds: dict[Hashable, float | None] = {}
        self._compilations: collections.Counter[Hashable] = collections.Counter()
        self.passed_over: set[int] = set()
        """The statements that it declined, to save compilations."""

    @staticmethod
    def takes(node: Node) -> bool:
        is_numpy = node.place == "device" and not node.settings.jax
        return is_numpy and not selections.involves(node)

    def seconds(self, statement: Statement, values: Mapping[int, Any]) -> float | None:
        """None if it is passed over, or if JAX turns it down."""
        node = statement._node
        key, place = likeness(node), (node.span, node.operation.name)
        if key not in self._seconds:
            self._compilations[place] += 1
            count = self._compilations[place]
            if count > MOST_COMPILATIONS and count.bit_count() > 1:
                self.passed_over.add(node.id)
                return None
            try:
                self._seconds[key] = self._measure(statement, values)
            except Exception:
                logger.debug("%s stays with NumPy", node.span, exc_info=True)
                self._seconds[key] = None
        return self._seconds[key]

    def _measure(self, statement: Statement, values: Mapping[int, Any]) -> float:
        node, alone = statement._node, Alone(statement)
        written = [alone.positions.index(position) for position in node.writes]
        options: dict[str, Any] = NUMPY_OPTIONS
        with jax.enable_x64(True), jax.default_device(self._device):
            # On the CPU, JAX would share an array's memory, which NumPy is about to write.
            copies = [np.array(x) if is_ndarray(x) else x for x in alone.arguments(node, values)]
            arguments = wait(jax.device_put(copies, self._device))
            function = jax.jit(alone.__call__, donate_argnums=written, compiler_options=options)

            def call() -> None:
                # A write takes the buffer that the one before it gave back, as in a replay.
                results = wait(function(*arguments))
                for position, result in zip(written, results[len(node.picks) :], strict=True):
                    arguments[position] = result

            call()
            return Stopwatch().time(None, call)[1]
