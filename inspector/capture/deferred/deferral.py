"""Put one NumPy operation on tape, and make the results that the user's code goes on with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from inspector.capture.deferred import scalars, templates
from inspector.capture.deferred.memory import Buffer, is_dense
from inspector.capture.deferred.store import Store
from inspector.capture.deferred.templates import SCALAR_TYPES, Arguments, Declined, Template
from inspector.capture.deferred.windows import Window
from inspector.capture.operations.operators import operator_operation
from inspector.ir import tree as trees
from inspector.ir.nodes import Operation
from inspector.ir.source import Span
from inspector.meta.numpy import aliases
from inspector.rules.arrays import numpy_indexing
from inspector.runtime.hardware import devices, platforms

_ODD_VIEW = Declined("it uses a view that is no box of its array")
_BASIC = frozenset({int, type(None), type(Ellipsis)})
_BOUNDS = frozenset({int, type(None)})
_ON_HOST = Declined()


class Deferred(NamedTuple):
    result: Any


class _Place(NamedTuple):
    """Where an array lies. Without a window it is the whole buffer."""

    buffer: Buffer
    window: Window | None = None
    part: str = ""


class Deferral:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._memory = store.memory
        self._platform = devices.platform_of(store.target.place)

    def operation(
        self, operation: Operation, name: str, args: Sequence[Any], kwargs: Any, span: Span
    ) -> Deferred | Declined:
        given = Arguments(name, args, kwargs)
        if not given.is_known:
            return Declined("JAX cannot take one of its arguments")
        template = templates.decide(operation, name, given)
        if isinstance(template, Declined):
            return template
        if self._is_trivial(template, given.leaves, span):
            return _ON_HOST
        if declined := self._obstacle(template) or _unsafe_write(template, given.leaves):
            return declined
        return self._apply(template, given.leaves, span, may_raise=template.may_raise)

    def getitem(self, array: Any, key: Any, span: Span) -> Deferred | Declined:
        basic = self._basic(key, span)
        if basic is None:
            return self._fancy("getitem", (array, key), span)
        if len(basic) != array.ndim or not all(type(part) is int for part in basic):
            return templates.MAKES_A_VIEW
        if not any(buffer.is_behind for buffer in self._memory.overlapping(array)):
            self._store.ledger.elementwise[span] += 1
            return templates.MAKES_A_VIEW
        view = _view(array, basic)
        if view is None or not scalars.can_fill(array.dtype):
            return _ON_HOST
        if (place := self._place(view, span)) is None or place.window is None or place.part:
            return _ON_HOST
        store = self._store
        value = store.tape.read(store.value_of(place.buffer), place.window, span, "scalar")
        self._count(span, 1)
        return Deferred(self._scalar(array.dtype, value))

    def setitem(self, array: Any, key: Any, value: Any, span: Span) -> Deferred | Declined:
        basic = self._basic(key, span)
        if basic is None:
            return self._fancy("setitem", (array, key, value), span)
        view, is_array = _view(array, basic), type(value) is np.ndarray
        if view is None or not view.flags.writeable or (is_array and value.ndim > view.ndim):
            return _ON_HOST
        if is_array and _is_same(view, value):
            # The second half of `a[i] += v`.
            return Deferred(None)
        given = Arguments("ndarray.setitem", (view, ..., value), {})
        if not given.is_known or (not view.ndim and type(value) in (list, tuple)):
            return Declined("JAX cannot take one of its arguments")
        template = templates.decide(operator_operation("setitem"), "ndarray.setitem", given)
        if isinstance(template, Declined):
            return template
        if self._is_trivial(template, given.leaves, span):
            return _ON_HOST
        if is_array and numpy_indexing.reads_what_it_wrote(view, ..., value):
            return Declined("it overwrites what it reads")
        if declined := self._obstacle(template):
            return declined
        if template.may_raise or type(value) in (list, tuple, bool, range):
            return self._apply(template, given.leaves, span, may_raise=template.may_raise)
        return self._assign(template, view, value, span)

    def _assign(self, template: Template, view: Any, value: Any, span: Span) -> Deferred | Declined:
        """As one write to the owner, which is the form that loops fold best."""
        store, is_number = self._store, type(value) in (int, float, complex)
        target = self._place(view, span, is_written=True)
        source = self._place(value, span) if type(value) is np.ndarray else None
        if target is None or (source is None and type(value) is np.ndarray):
            return _ODD_VIEW
        if target.window is None or not target.window.cut.is_subscript:
            return self._apply(template, [view, ..., value], span, may_raise=False)
        if is_number and not template.step.free:
            value, is_number = view.dtype.type(np.array(value, view.dtype)), False
        whole = store.value_of(target.buffer)
        if is_number:
            whole = store.tape.write_number(whole, target.window, value, span)
        else:
            operand = store.value_of_scalar(value) if source is None else self._read(source, span)
            whole = store.tape.write(whole, target.window, operand, span)
        store.write(target.buffer, whole)
        self._count(span, template.work)
        return Deferred(None)

    def _basic(self, key: Any, span: Span) -> tuple[Any, ...] | None:
        """The subscript in Python's own types, unless it has arrays or lists."""
        parts = key if type(key) is tuple else (key,)
        for part in parts:
            kind = type(part)
            if kind in _BASIC or (
                kind is slice and {type(part.start), type(part.stop), type(part.step)} <= _BOUNDS
            ):
                continue
            leaves = trees.leaves_of(parts)
            is_basic = all(type(p) in (*_BASIC, slice) or isinstance(p, np.integer) for p in parts)
            if not is_basic or not all(
                type(x) in _BASIC or type(x) in SCALAR_TYPES for x in leaves
            ):
                return None
            for leaf in leaves:
                self._store.read(leaf, span, "a subscript needs its value")
            return tuple(int(p) if isinstance(p, np.integer) else p for p in parts)
        return parts

    def _fancy(self, action: str, args: tuple[Any, ...], span: Span) -> Deferred | Declined:
        name = f"ndarray.{action}"
        given = Arguments(name, args, {})
        if not given.is_known:
            return Declined("JAX cannot take one of its arguments")
        template = templates.decide(operator_operation(action), name, given)
        if isinstance(template, Declined):
            return template
        if declined := self._obstacle(template) or _unsafe_write(template, given.leaves):
            return declined
        may_raise = template.may_raise or not self._is_safe_subscript(*args)
        return self._apply(template, given.leaves, span, may_raise=may_raise)

    def _is_safe_subscript(self, array: Any, key: Any, *value: Any) -> bool:
        """Whether the host can tell that no index is out of range, and that the counts match."""
        parts = key if type(key) is tuple else (key,)
        if numpy_indexing.has_mask(key):
            has_others = any(type(p) not in (slice, np.ndarray, type(Ellipsis)) for p in parts)
            return bool(value) and not has_others and np.size(value[0]) == 1
        for position, axis in numpy_indexing.indexed_axes(array.shape, parts):
            if type(part := parts[position]) is slice:
                continue
            if any(map(self._is_unfilled, trees.leaves_of(part))):
                return False
            if not -array.shape[axis] <= np.min(part) <= np.max(part) < array.shape[axis]:
                return False
        return True

    def _is_unfilled(self, leaf: Any) -> bool:
        if type(leaf) is np.ndarray:
            return any(buffer.is_behind for buffer in self._memory.overlapping(leaf))
        return id(leaf) in self._store.unfilled

    def _is_trivial(self, template: Template, leaves: Sequence[Any], span: Span) -> bool:
        """Whether it works on single values that the host has, or needs at once."""
        if template.work > len(template.step.slots) + 1:
            return False
        is_trivial = template.is_urgent or not any(
            self._memory.overlapping(x) if type(x) is np.ndarray else id(x) in self._store.unfilled
            for x in leaves
        )
        self._store.ledger.elementwise[span] += is_trivial
        return is_trivial

    def _obstacle(self, template: Template) -> Declined | None:
        if self._platform == "cpu":
            return None
        reason = platforms.obstacle(template.step.model, self._platform, self._store.target.speed)
        return None if reason is None else Declined(reason)

    def _apply(
        self, template: Template, leaves: Sequence[Any], span: Span, *, may_raise: bool
    ) -> Deferred | Declined:
        store, step, written = self._store, template.step, template.written
        places: dict[int, _Place] = {}
        for position in step.slots:
            if type(leaves[position]) is np.ndarray:
                place = self._place(leaves[position], span, is_written=position == written)
                if place is None:
                    return _ODD_VIEW
                places[position] = place
        if may_raise:
            store.launch(span, "")
        values = [
            self._read(places[p], span) if p in places else store.value_of_scalar(leaves[p])
            for p in step.slots
        ]
        first = store.tape.add(step, tuple(values), [leaves[p] for p in step.free], span)
        outputs = range(first, first + len(step.model.outputs))
        target = None if written is None else places[written]
        if target is not None and target.window is not None:
            whole = store.tape.write(store.value_of(target.buffer), target.window, first, span)
            outputs = range(whole, whole + 1)
        ready = None
        if may_raise:
            store.tape.work += template.work
            if (ready := store.attempt(outputs, span)) is None:
                return Declined("NumPy may raise here")
        else:
            self._count(span, template.work)
        if target is None:
            try:
                return Deferred(self._results(template, outputs, ready, span))
            except MemoryError:
                # Nothing holds its values, so the device skips it, and NumPy raises its own error.
                return Declined("the host has no room for its result")
        if ready is None:
            store.write(target.buffer, outputs[0])
        else:
            target.buffer.on_device, target.buffer.is_behind = ready[0], True
        assert written is not None
        return Deferred(leaves[written] if template.returns_written else None)

    def _results(
        self, template: Template, outputs: Sequence[int], ready: list[Any] | None, span: Span
    ) -> Any:
        store, made = self._store, list[Any]()
        for position, strides in enumerate(template.strides):
            meta = template.step.model.outputs[position].meta
            if strides is not None:
                array, buffer = self._memory.allocate(meta, strides)
                if ready is None:
                    store.write(buffer, outputs[position])
                else:
                    buffer.on_device = ready[position]
                made.append(array)
            elif ready is None and not template.is_urgent:
                made.append(self._scalar(meta.dtype, outputs[position]))
            else:
                made.append(None)
        if template.is_urgent and ready is None:
            ready = store.launch(span, "Python needs its result", outputs)
        if ready is not None:
            pairs = zip(made, ready, strict=True)
            made = [store.launcher.download(v)[()] if x is None else x for x, v in pairs]
        return (
            made[0] if template.structure is None else trees.build(template.structure, iter(made))
        )

    def _scalar(self, dtype: Any, value: int) -> Any:
        scalar = scalars.unfilled(dtype)
        self._store.unfilled[id(scalar)] = scalar, value
        return scalar

    def _count(self, span: Span, work: int) -> None:
        store = self._store
        store.taped.append(span)
        store.tape.work += work
        if work <= 3:
            store.ledger.elementwise[span] += 1

    def _place(self, array: Any, span: Span, *, is_written: bool = False) -> _Place | None:
        """This may launch, and so must come before the operation's first entry."""
        buffer = self._memory.buffer_of(array)
        for other in self._memory.aliases(buffer):
            (self._store.give_up if is_written else self._store.fill)(other, span, "shared memory")
        if is_written and buffer.is_foreign and not is_dense(buffer.host()):
            return None
        if buffer.is_whole(array):
            return _Place(buffer)
        found = buffer.locate(array)
        if found is None or (is_written and (found[1] or found[0].cut.is_broadcast)):
            return None
        return _Place(buffer, *found)

    def _read(self, place: _Place, span: Span) -> int:
        tape, value = self._store.tape, self._store.value_of(place.buffer)
        if place.window is not None:
            value = tape.read(value, place.window, span)
        return tape.rearrange(getattr(np, place.part), value, span) if place.part else value


def _view(array: Any, key: tuple[Any, ...]) -> Any:
    """None where NumPy is about to raise."""
    try:
        return array[key if any(part is ... for part in key) else (*key, ...)]
    except (IndexError, TypeError, ValueError, OverflowError):
        return None


def _is_same(a: Any, b: Any) -> bool:
    is_alike = a.shape == b.shape and a.strides == b.strides and a.dtype == b.dtype
    return bool(is_alike and a.ctypes.data == b.ctypes.data)


def _unsafe_write(template: Template, leaves: Sequence[Any]) -> Declined | None:
    """Only ufuncs promise to read all that they overwrite first."""
    if template.written is None:
        return None
    target, operation = leaves[template.written], template.step.model.operation
    if not target.flags.writeable:
        return _ON_HOST
    if type(operation.function) is np.ufunc or aliases.is_in_place(operation):
        return None
    others = (x for i, x in enumerate(leaves) if i != template.written and type(x) is np.ndarray)
    is_shared = any(np.may_share_memory(target, other) for other in others)
    return Declined("it overwrites what it reads") if is_shared else None
