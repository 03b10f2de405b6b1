"""Trace a saved call again, abstractly, with other sizes."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import types
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import jax

from inspector.capture.abstract.fingerprint import fingerprint
from inspector.capture.abstract.sandbox import sandboxed
from inspector.capture.abstract.substitutes import (
    LibrariesWithSymbolicSizes,
    WithSymbolicSizes,
    needless_length,
)
from inspector.capture.operations.call import Call
from inspector.capture.operations.saving import Path, SavedCall, leaves_after
from inspector.capture.recording import Recording
from inspector.capture.state import snapshot
from inspector.capture.state.provenance import Operand
from inspector.capture.state.snapshot import Copies, Slot
from inspector.errors import InputError
from inspector.ir.dimensions import JAX_DIMENSION
from inspector.ir.meta import NUMBER_TYPES, is_array, is_ndarray, is_tracer
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.ir.sizes import Formula
from inspector.ir.statement import Statement, walk
from inspector.ir.tree import PLAIN_TYPES
from inspector.meta.failure import Failure
from inspector.meta.inference.calls import Given, NotRetracedError, Retraced
from inspector.rules import contexts, jax_internals
from inspector.runtime.binding.equality import same_value
from inspector.runtime.binding.kept import Kept
from inspector.runtime.running.evaluation import Lowering, LoweringError, Native

_MOST_REMEMBERED = 64


@dataclasses.dataclass
class _Copy:
    callee: Any
    args: list[Any]
    kwargs: dict[str, Any]
    live: dict[Any, Any]

    def call(self) -> Any:
        return self.callee(*self.args, **self.kwargs)


class _Rerun:
    """One call with its sizes. `inputs` has a slot for each distinct array or traced number."""

    def __init__(self, call: SavedCall, given: Given | None, kept: Mapping[int, Kept]) -> None:
        self.call, self._given = call, given
        arrays = {s.source.id: s for s in call.slots if _is_array(s)}
        self.inputs = [*arrays.values(), *call.traced_numbers]
        places = {number: position for position, number in enumerate(arrays)}
        self._places = {s: places[s.source.id] for s in call.slots if _is_array(s)}
        self._places.update((s, i) for i, s in enumerate(call.traced_numbers, len(arrays)))
        self.structs = list(map(self._struct, self.inputs))
        self._real = {
            position: array
            for position, slot in enumerate(arrays.values())
            if (array := self._real_array(slot.source, kept)) is not None
        }

    def _real_array(self, symbol: Symbol, kept: Mapping[int, Kept]) -> Any:
        """A NumPy input that keeps its shape stays real, since NumPy may have to compute on it."""
        is_same = self._given is None or self._given.meta(symbol) == symbol.meta
        if not (symbol.meta.is_numpy and is_same and symbol.id in kept):
            return None
        try:
            array = kept[symbol.id].get(symbol.name)
        except InputError:
            return None
        if is_ndarray(array):
            array = array.view()
            array.flags.writeable = False
        return array

    def values(self, tracers: Sequence[Any]) -> list[Any]:
        """One for each of `inputs`."""
        return [self._real.get(position, tracer) for position, tracer in enumerate(tracers)]

    @property
    def is_symbolic(self) -> bool:
        sizes = [size for struct in self.structs for size in getattr(struct, "shape", ())]
        return JAX_DIMENSION in map(type, (*sizes, *map(self._number, self.call.slots)))

    def _struct(self, slot: Slot) -> Any:
        if not _is_array(slot):
            return type(slot.value)(1)
        meta = self._given.meta(slot.source) if self._given else slot.source.meta
        dtype = jax.dtypes.canonicalize_dtype(meta.dtype, allow_extended_dtype=True)
        return dataclasses.replace(meta, dtype=dtype, sharding=None).to_struct()

    def _number(self, slot: Slot) -> Any:
        is_size = self._given and isinstance(slot.source, Formula)
        return self._given.number(slot.source) if is_size and self._given else slot.value

    def key(self) -> Hashable | None:
        def slot_key(slot: Slot) -> Any:
            if slot in self._places:
                return self._places[slot], slot.source.name if _is_array(slot) else ""
            return type(number := self._number(slot)), number

        call, seen = self.call, dict[snapshot.Part, int]()
        parts = [call.callee, *call.arguments.values(), *(g.part for g in call.globals.values())]
        names = (*call.arguments, *call.globals, *call.exports)
        try:
            outlines = tuple(snapshot.outline(part, slot_key, seen) for part in parts)
            real = tuple(self.inputs[position].source.id for position in self._real)
            key = call.span, call.settings, names, outlines, tuple(self.structs), real
            hash(key)
        except Exception:
            return None
        return key

    @contextlib.contextmanager
    def copied(self, tracers: Sequence[Any]) -> Iterator[_Copy]:
        """Nothing that the call prints, binds or changes reaches the user."""
        call, places = self.call, self._places
        copies = Copies(
            lambda slot: tracers[places[slot]] if slot in places else self._number(slot)
        )
        with (
            sandboxed() as sandbox,
            warnings.catch_warnings(),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            warnings.simplefilter("ignore")
            arguments = {key: copies.build(part) for key, part in call.arguments.items()}
            live: dict[Any, Any] = {"callee": copies.build(call.callee)}
            live.update((("argument", key), value) for key, value in arguments.items())
            for key, (owner, name, part, _) in call.globals.items():
                live[key] = copies.build(part)
                sandbox.replace(owner, name, live[key])
            yield _Copy(
                live["callee"],
                [value for key, value in arguments.items() if type(key) is int],
                {key: value for key, value in arguments.items() if type(key) is str},
                live,
            )


def _is_array(slot: Slot) -> bool:
    return type(slot.source) is Symbol and slot.source.meta.is_array


class _Rerecording(Recording):
    def record(self, rerun: _Rerun, copy: _Copy, tracers: Sequence[Any]) -> Retraced:
        call, observer, variables = rerun.call, self._observer, self._variables
        self._call, self._graph.contexts = call, call.contexts
        self._graph.sizes.are_followed = variables.follows_numbers = False
        variables.on_read = self._check_read
        observer.calls.watch.is_on = False
        unequal: list[Any] = []
        if rerun.is_symbolic:
            observer.expressions = WithSymbolicSizes(observer, unequal)
            observer.library = LibrariesWithSymbolicSizes(observer)
        names = (slot.source.name if _is_array(slot) else "" for slot in rerun.inputs)
        inputs = list(map(variables.adopt, tracers, names))
        leaves: dict[Path, Any] = {}
        if rerun.is_symbolic and (key := needless_length(copy.callee, copy.args, copy.kwargs)):
            given: Any = copy.args if type(key) is int else copy.kwargs
            given[key] = None
        self.start()
        try:
            observer.guarded(self._begin, None, copy)
            result = copy.call()
            self.end_call(result)
            leaves = {path: leaf.value for path, leaf in leaves_after(result, copy.live)}
            paths = [path for path in call.exports if is_array(leaves.get(path))]
            observer.cell.result = Operand([leaves[path] for path in paths])
        except BaseException as error:
            captured = self.finish(error)
            if not isinstance(error, Exception):
                raise
            return Retraced(captured.ir, inputs, failure=captured.error)
        captured = self.finish(None)
        if captured.fault:
            raise NotRetracedError(captured.fault)
        for path, recorded in call.statics.items():
            if not same_value(recorded, leaves.get(path)):
                kind = type(recorded).__name__
                raise NotRetracedError(f"it returns a {kind} that depends on the sizes.")
        exported = captured.ir._results.get("result")
        exports = dict(zip(paths, exported.leaves if exported else (), strict=True))
        numbers = {path: value for path, value in leaves.items() if type(value) in PLAIN_TYPES}
        return Retraced(captured.ir, inputs, exports, numbers, unequal=unequal)

    def _begin(self, copy: _Copy) -> None:
        call = Call(Operand(copy.callee), self._span, self._call.text)
        call.args = list(map(Operand, copy.args))
        call.kwargs = {name: Operand(value) for name, value in copy.kwargs.items()}
        self._observer.push(self._observer.calls.begin(call), self._root)

    def _check_read(self, namespace: dict[str, Any], name: str, operand: Operand) -> None:
        """At these sizes the code may take a path that reads a variable that was not saved."""
        is_code = callable(operand.value) or type(operand.value) is types.ModuleType
        if not is_code and (id(namespace), name) not in self._call.globals:
            self._graph.refuse(name, self._span, "unsaved")


class Retracer:
    """One for each trace. It remembers its results, so that a loop's calls are traced once."""

    def __init__(
        self, new_recording: Callable[..., Recording], kept: Mapping[Symbol, Kept]
    ) -> None:
        self._kept = {symbol.id: value for symbol, value in kept.items()}
        self._new_recording = new_recording
        self._results: dict[Hashable, Retraced] = {}
        self._checked: set[Hashable] = set()

    def retrace(self, call: SavedCall, given: Given) -> tuple[Retraced, list[Slot]]:
        """Also returns the slot for each of the result's inputs."""
        with contexts.restored(call.settings, call.contexts):
            rerun = _Rerun(call, given, self._kept)
            key = rerun.key()
            if (result := self._results.get(key)) is None:
                result = self._record(rerun)
        if key is not None:
            self._results[key] = result
            if len(self._results) > _MOST_REMEMBERED:
                del self._results[next(iter(self._results))]
        return result, rerun.inputs

    def _record(self, rerun: _Rerun) -> Retraced:
        results: list[Retraced] = []

        def run(*tracers: Any) -> None:
            recording = self._new_recording(_Rerecording, rerun.call.span, _forget)
            assert isinstance(recording, _Rerecording)
            values = rerun.values(tracers)
            with rerun.copied(values) as copy, recording:
                results.append(recording.record(rerun, copy, values))

        with jax.check_tracer_leaks(False):
            closed = jax.make_jaxpr(run)(*rerun.structs)
        result = results[0]
        if rerun.is_symbolic and result.failure is None:
            shapes = jax_internals.unchecked_reshape(closed.jaxpr)
            result.failure = shapes and _reshape_failure(result.ir, *shapes)
        return result

    def check(self, call: SavedCall, statements: Sequence[Statement], *, strictly: bool) -> None:
        """Raise unless the call's Python, at the recorded sizes, still gives its statements."""
        nodes = [statement._node for statement in walk(statements, unroll=False)]
        is_cached = any(node.equations and not node.backward for node in nodes)
        if not (strictly or is_cached):
            return
        if any(_is_array(slot) and slot.source.meta.is_sized_by_data for slot in call.slots):
            if strictly:
                raise NotRetracedError("it is given an array whose size depends on the data.")
            return
        with contexts.restored(call.settings, call.contexts):
            rerun = _Rerun(call, None, self._kept)
            if (key := rerun.key()) is None or key not in self._checked:
                _compare(rerun, statements, self._record, strictly=strictly)
        if strictly:
            self._checked.add(key)


def _reshape_failure(ir: StatementIR, before: Any, after: Any) -> Failure:
    def likeness(statement: Statement) -> tuple[bool, bool, bool]:
        node = statement._node
        gives = any(symbol.meta.shape == after for symbol in node.outputs)
        return not node.body, gives, any(symbol.meta.shape == before for symbol in node.symbols())

    error = jax_internals.reshape_error(before, after)
    statement = max(ir.walk(), key=likeness, default=None)
    if statement is not None:
        statement._node.raised = type(error).__name__
    return Failure(error, statement, str(error))


def _forget(value: Any) -> Kept:
    return Kept(None, strongly=False)


def _compare(
    rerun: _Rerun,
    statements: Sequence[Statement],
    record: Callable[[_Rerun], Retraced],
    *,
    strictly: bool,
) -> None:
    call = rerun.call
    exports = {path: symbol for path, symbol in call.exports.items() if symbol.id >= 0}

    def recorded(*tracers: Any) -> list[Any]:
        values = {s.source.id: s.value for s in call.slots if type(s.source) is Symbol}
        pairs = list(zip(rerun.inputs, rerun.values(tracers), strict=True))
        values.update((s.source.id, t) for s, t in pairs if type(s.source) is Symbol)
        lowering = _Recorded(values, pairs)
        lowering.run(statements)
        return [lowering.values[symbol.id] for symbol in exports.values()]

    def python(*tracers: Any) -> list[Any]:
        with rerun.copied(rerun.values(tracers)) as copy:
            leaves = dict(leaves_after(copy.call(), copy.live))
        return [leaves[path].value for path in exports]

    def recorded_again(*tracers: Any) -> list[Any]:
        given = zip(again.inputs, rerun.values(tracers), strict=True)
        lowering = _Recorded({symbol.id: value for symbol, value in given}, [])
        lowering.run(list(again.ir._top()))
        return [lowering.values[again.exports[path].id] for path in exports]

    structs = rerun.structs
    try:
        before = fingerprint(jax.make_jaxpr(recorded)(*structs))
    except (LoweringError, KeyError, NotRetracedError) as error:
        if strictly:
            raise NotRetracedError("it has statements that JAX cannot stage.") from error
        return
    try:
        with jax.check_tracer_leaks(False):
            now = fingerprint(jax.make_jaxpr(python)(*structs))
    except Exception as error:
        summary = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise NotRetracedError(f"without values, its Python raises {summary}") from error
    if not now.covers(before):
        # A statement may lower to other primitives than its Python did, as a row of a loop does.
        with contextlib.suppress(LoweringError, KeyError, NotRetracedError):
            again = record(rerun)
            now = fingerprint(jax.make_jaxpr(recorded_again)(*structs))
    if not now.covers(before):
        raise NotRetracedError(
            "its Python no longer gives the recorded program. Something that it reads has "
            "changed, perhaps since JAX cached it; `jax.clear_caches()` mends that."
        )


class _Recorded(Lowering):
    """What needs no tracer is computed, as it was by the Python."""

    def __init__(self, values: dict[int, Any], inputs: list[tuple[Slot, Any]]) -> None:
        super().__init__(values)
        self._constants = [(s.value, t) for s, t in inputs if type(s.source) is not Symbol]

    def step(self, statement: Statement) -> None:
        node = statement._node
        if node.is_guard or node.cause == "shown":
            return
        if node.place == "device" and node.settings.jax:
            super().step(self._with_traced_numbers(statement))
        elif node.place == "nowhere" or any(is_tracer(self.read(s)) for s in node.symbols()):
            raise NotRetracedError("")
        else:
            Native(self.values).step(statement)

    def _with_traced_numbers(self, statement: Statement) -> Statement:
        """A jitted call has its constant numbers among its operands."""
        if not self._constants:
            return statement
        waiting = list(self._constants)

        def traced(operand: Any) -> Any:
            found = (
                pair for pair in waiting if type(operand) in NUMBER_TYPES and pair[0] is operand
            )
            if (pair := next(found, None)) is None:
                return operand
            waiting[:] = [other for other in waiting if other is not pair]
            return pair[1]

        operands = tuple(map(traced, statement._node.operands))
        return Statement(dataclasses.replace(statement._node, operands=operands))

    def _operand(self, symbol: Symbol, *, wide: bool) -> Any:
        value = self.read(symbol)
        is_traced = symbol.meta.is_array and is_tracer(value)
        return super()._operand(symbol, wide=wide) if is_traced else value
