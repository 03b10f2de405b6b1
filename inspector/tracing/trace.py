"""The object that users hold."""

from __future__ import annotations

import copy
import dataclasses
import functools
import types
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from inspector.analysis import lowering, partitioning, verification
from inspector.analysis.subject import Subject
from inspector.errors import InspectorWarning, ReplayError
from inspector.ir import collectives, findings, retraces
from inspector.ir import tree as trees
from inspector.ir.nodes import Symbol
from inspector.ir.program import Variable
from inspector.meta import hazards
from inspector.meta.inference import specs
from inspector.rules.mixed import precision
from inspector.runtime import primitives
from inspector.runtime.hardware import devices
from inspector.runtime.hardware.speed import Speed
from inspector.runtime.interrupts import shielded
from inspector.runtime.traceable import function
from inspector.tracing import files
from inspector.tracing.debugging import Debugging
from inspector.view import bundle, model
from inspector.view.execution import overlays_of

if TYPE_CHECKING:
    import os

    import graphviz

    from inspector.ir.meta import MetaInfo
    from inspector.ir.program import StatementIR
    from inspector.meta.failure import Failure
    from inspector.meta.inference.leaves import CacheInfo
    from inspector.quantization.config import QuantConfig
    from inspector.quantization.report import Quantization
    from inspector.runtime.binding.inputs import Inputs
    from inspector.runtime.hardware.execution import Execution
    from inspector.storage.contents import Contents
    from inspector.tracing.variants import Variants
    from inspector.view.answers.answer import Answer

_alive: weakref.WeakValueDictionary[str, Trace] = weakref.WeakValueDictionary()


class Trace(Debugging):
    """What one traced cell or call did with arrays. It displays as its graph.

    Attributes:
        result: The return value of a call that `inspector.trace` traced.
        execution: Under `--device`, where each part ran and how the time split; else None.
    """

    def __init__(self, variants: Variants, result: Any = None) -> None:
        captured = variants.recorded
        self.result = result
        self._variants = variants
        self._fault = captured.fault
        self._show(captured.ir, captured.inputs, captured.error)
        self._conditions: list[findings.Guard] = []
        self._autocast: Any = None
        self._previous: Trace | None = None
        """The trace of its cell's run before."""
        self.execution: Execution | None = variants.recorded.execution

    def _show(self, ir: StatementIR, inputs: Inputs, error: Failure | None) -> None:
        self._program, self._inputs, self._error = ir, inputs, error
        ir._primitives = primitives.expand
        self._id = uuid.uuid4().hex
        _alive[self._id] = self

    @property
    def name(self) -> str:
        return self._program.name

    @property
    def ir(self) -> StatementIR:
        """The statements. If they are sharded, the first use compiles them to learn how."""
        return self._partitioned.ir

    @functools.cached_property
    @shielded
    def _partitioned(self) -> partitioning.Partitioned:
        recorded = self._variants.recorded
        if self._program is not recorded.ir:
            return partitioning.Partitioned(self._program)
        return partitioning.partitioned(recorded.ir, recorded.inputs, recorded.layout)

    @functools.cached_property
    def error(self) -> Failure | None:
        """None, or the failure that ended the code: its `exception` and `statement`."""
        is_recorded = self._error is None or self.ir is self._variants.recorded.ir
        return self._error if is_recorded else _failure_in(self.ir, self._error)

    @property
    def complete(self) -> bool:
        """Whether the code ran to its end and all of it was recorded."""
        return self._error is None and self._fault is None

    @property
    def inputs(self) -> Mapping[str, Any]:
        """A `MetaInfo`, or a structure of them, for each variable that `run` can replace."""
        shown = {symbol.id: symbol.meta for symbol in (*self.ir.inputs, *self.ir.params)}
        return _metas(self._inputs.variables, shown)

    @property
    def outputs(self) -> Mapping[str, Any]:
        """A `MetaInfo`, or a structure of them, for each variable that `run` returns."""
        return _metas(self.ir._results, {})

    @property
    def breaks(self) -> list[findings.GraphBreak]:
        """Where an array's value left for Python or an unknown library, once for each place."""
        return list(self._findings[0])

    @property
    def guards(self) -> list[findings.Guard]:
        """What must hold for a replay to be valid, beside the inputs' ranks and dtypes.

        An inferred trace first lists what its formulas assume, such as `T <= 1024`.
        """
        return findings.Guards([*self._conditions, *self._findings[1]])

    @property
    def warnings(self) -> list[hazards.Hazard]:
        """Silent promotions, and broadcasts that blow up a size, once for each place."""
        return hazards.collect(self.ir)

    @property
    def collectives(self) -> list[collectives.Collective]:
        """What XLA has the devices exchange: each has a `statement`, `kind`, `nbytes` and `count`.

        If some could not be found, an `InspectorWarning` says why.
        """
        if gap := self._partitioned.gap:
            warnings.warn(gap, InspectorWarning, stacklevel=2)
        return collectives.collect(self.ir)

    @property
    def retraces(self) -> list[retraces.Retrace]:
        """The calls at which JAX traced a jitted function anew, each with its `reason`."""
        return retraces.collect(self.ir)

    @property
    def compilations(self) -> list[str]:
        """Why `run` compiled, for each time that it did."""
        return list(self._variants.compilations)

    @shielded
    def infer(self, shapes: Mapping[str, Any] | None = None, *, autocast: Any = None) -> Trace:
        """A new trace with the shapes for other or symbolic inputs: `{"tokens": "B, T"}`.

        Nothing is computed. With `autocast="bfloat16"`, the dtypes are those of mixed precision.
        Where the code does not take the sizes, a `ShapeError` names the dimension and the line.
        """
        variables, recorded = self._inputs.variables, self._variants.recorded
        metas = {s.id: s.meta for variable in variables.values() for s in variable.symbols()}
        metas |= specs.resolve({} if shapes is None else shapes, variables)
        before = (s for variable in recorded.inputs.variables.values() for s in variable.symbols())
        changed = {s.id: metas[s.id].shape for s in before if metas[s.id].shape != s.meta.shape}
        trace = Trace(self._variants, self.result)
        trace._autocast = self._low_dtype(autocast)
        inferred, inputs = self._variants.infer(changed, trace._autocast)
        trace._conditions = inferred.conditions
        trace._show(inferred.ir, inputs, recorded.error)
        trace.ir._primitives = functools.partial(inferred.primitives, primitives.expand)
        return trace

    def cache_info(self) -> CacheInfo:
        """The `hits`, `misses` and `size` of inference's cache, which inferred traces share."""
        return self._variants.source.leaves.cache_info()

    @shielded
    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        device: Any = None,
        shard: Any = None,
        autocast: Any = None,
        narrow: bool = False,
        fast: bool = False,
    ) -> dict[str, Any]:
        """Replay through `jax.jit`, and return the outputs by name.

        `inputs` replaces recorded inputs by name, also by arrays of other sizes. No array of yours
        is changed, no generator is advanced and no side effect is repeated. Where the result could
        differ from that of the code itself, this raises an `InspectorError` instead.

        `device` may be a mesh. `shard` splits inputs over it, or over all devices of the platform:
        `"x=0"`, or a mapping to axes or partition specs. Both default to the trace's own layout.

        `narrow` computes NumPy's 64-bit statements in 32 bits, and `fast` lets the device multiply
        float32 matrices at its quickest precision.
        """
        self._check_runnable()
        low = self._low_dtype(autocast)
        return self._variants.run(inputs, device, low, Speed(narrow, fast), shard)

    @shielded
    def lower(self, platform: str, *, narrow: bool = False) -> lowering.Lowered:
        """Whether a `"gpu"` or a `"tpu"` can take the program. It needs no such device.

        With `libtpu` installed, `"tpu:v5e:2x2"` compiles for that machine and reports its memory.
        """
        return lowering.lower(self._program, self._inputs, self._fault, platform, Speed(narrow))

    def as_function(self, *, narrow: bool = False) -> Callable[..., dict[str, Any]]:
        """The replay as a JAX function from a dict of inputs to a dict of outputs.

        It works under `jit`, `grad` and `vmap`, and checks the guards when it runs. It refuses
        64-bit inputs that JAX has narrowed to 32 bits, unless `narrow` allows that.
        """
        self._check_runnable()
        variants, autocast = self._variants, self._autocast
        variants.replay(None, autocast)

        @shielded
        def replay(inputs: Mapping[str, Any] | None = None) -> dict[str, Any]:
            return function.call(variants.replay(inputs, autocast), inputs, narrow=narrow)

        return replay

    @shielded
    def quantize(
        self,
        config: QuantConfig,
        calibration: Iterable[Mapping[str, Any]] | None = None,
        *,
        outputs: str | Iterable[str] | None = None,
    ) -> Quantization:
        """What `config` does to the program: its quantized `trace`, and a `ranking` of the sites.

        `calibration` has dicts of inputs, and defaults to the recorded ones. Errors are measured
        on `outputs`, by default on the last that the products lead to.
        """
        from inspector.tracing.quantized import quantize

        return quantize(self, config, calibration, outputs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the trace as JSON, without array values. `inspector.load` reads it."""
        from inspector.storage.files import save

        save(path, self._contents())

    def _contents(self) -> Contents:
        from inspector.tracing.saving import contents_of

        return contents_of(self)

    @shielded
    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a file in the format that its extension names.

        `.html` is the viewer in one page. `.svg`, `.png`, `.pdf` and `.dot` have the first screen,
        and `.txt` and `.json` the whole IR. `.py` is JAX source, `.mlir` StableHLO, and
        `.jaxexport` a serialized `jax.export`. Where that cannot be done, an `InspectorError`
        says why, and no file changes.
        """
        files.export(self, path)

    def _check_runnable(self) -> None:
        if not self.complete:
            cause = self._fault or f"Its code raised {self.error}"
            raise ReplayError(f"The trace {self.name} is incomplete, and cannot run. {cause}")
        if refusal := self._variants.recorded.refusal:
            raise ReplayError(f"The trace {self.name} cannot run. {refusal}")

    @shielded
    def verify(
        self, inputs: Mapping[str, Any] | None = None, *, device: Any = None, shard: Any = None
    ) -> verification.Verification:
        """Compare the replay with the original libraries. It refuses where `run` does.

        The report's `first` is the first statement that differs by more than rounding, or None.
        """
        returned = self.run(inputs, device=device, shard=shard)
        ir, recorded = self._variants.program(inputs, self._autocast)
        device, layout = self._variants.place(device, shard)
        split = layout.symbols(recorded, strict=False) if layout else None
        return verification.verify(ir, recorded, inputs, device, returned, split)

    def _structure(self) -> Subject:
        return Subject(self._program, self._inputs, is_complete=self.complete)

    def _subject(self, given: Mapping[str, Any] | None) -> tuple[Trace, Subject]:
        variants, shown, lack = self._variants, self, None
        recorded = variants.recorded
        sizes = {symbol.id: symbol.meta.shape for symbol in recorded.inputs.kept}
        if given is None and recorded.is_abstract:
            lack = "It is abstract. Trace the code without --abstract, or pass `inputs`."
        elif recorded.refusal:
            lack = recorded.refusal
        elif given is None and any(_is_resized(sizes[s.id], s) for s in self._inputs.kept):
            lack = "Its sizes are inferred. Pass `inputs`, or ask the trace that was recorded."
        elif given is not None or self._program is not recorded.ir:
            ir, inputs = variants.program(given, self._autocast)
            if ir is not self._program:
                shown = Trace(variants, self.result)
                shown._autocast = self._autocast
                shown._show(ir, inputs, recorded.error)
        # A mesh's label is a count of devices.
        label = self.execution.device.split()[0] if self.execution else ""
        device = devices.resolve(label) if ":" in label else None
        return shown, Subject(shown._program, shown._inputs, given, lack, self.complete, device)

    def _low_dtype(self, autocast: Any) -> Any:
        return self._autocast if autocast is None else precision.low_dtype(autocast)

    def release(self) -> None:
        """Let go of the kept inputs. `run` then needs them passed in, if they are gone."""
        for kept in self._inputs.kept.values():
            kept.weaken()
        self._forget_frames()

    def _forget_frames(self) -> None:
        recorded = self._variants.recorded
        if self._error is not None and self._error.exception.__traceback__ is not None:
            bare = _without_frames(self._error.exception)
            self._error = dataclasses.replace(self._error, exception=bare)
            recorded.error = recorded.error and dataclasses.replace(recorded.error, exception=bare)
            vars(self).pop("error", None)

    def widget(self) -> Any:
        """The viewer as an ipywidgets widget."""
        from inspector.notebook.widget import GraphWidget

        return GraphWidget(view=self._view())

    def to_graphviz(self) -> graphviz.Digraph:
        """The graph as it first appears."""
        from inspector.view import dot

        return dot.to_graphviz(self._view())

    @functools.cached_property
    def _findings(self) -> tuple[list[findings.GraphBreak], list[findings.Guard]]:
        return findings.collect(self.ir)

    def _view(self, answer: Answer | None = None, most_bytes: int | None = None) -> model.View:
        execution = self.execution
        overlays = [] if execution is None else overlays_of(self.ir, execution)
        view = model.build(
            self.ir, self._id, self.breaks, self.error, self._fault, overlays, answer, most_bytes
        )
        if gap := self._partitioned.gap:
            view["notes"].append(gap)
        if execution is not None:
            view["notes"] += execution.lines()
        return view

    @shielded
    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return bundle.mime_bundle(self.ir, self._view())

    def __repr__(self) -> str:
        return f"<Trace {self.name}: {model.summary(self.ir, self.breaks)}>"


def find(view_id: str) -> Trace | None:
    """The trace that a view model was made from, while anything still holds it."""
    return _alive.get(view_id)


def _is_resized(recorded: tuple[Any, ...], symbol: Symbol) -> bool:
    """A symbolic size stands for the recorded one too."""
    pairs = zip(recorded, symbol.meta.shape, strict=True)
    return any(type(new) is int and new != old for old, new in pairs)


def _without_frames(error: BaseException) -> BaseException:
    """A copy, since the user may hold the error. Their own `__init__` does not run again."""
    kind = type(error)
    try:
        bare = copy.copy(error) if kind.__module__ == "builtins" else kind.__new__(kind)
    except Exception:
        return error
    bare.args = error.args
    vars(bare).update(vars(error))
    return bare


def _failure_in(ir: StatementIR, failure: Failure | None) -> Failure | None:
    if failure is None or failure.statement is None:
        return failure
    failed = [statement for statement in ir.walk() if statement.failed]
    return dataclasses.replace(failure, statement=failed[-1] if failed else None)


def _metas(variables: dict[str, Variable], shown: Mapping[int, MetaInfo]) -> Mapping[str, Any]:
    def metas(variable: Variable) -> Any:
        leaves = (shown.get(x.id, x.meta) if type(x) is Symbol else x for x in variable.leaves)
        return trees.build(trees.as_plain_data(variable.tree), leaves)

    return types.MappingProxyType({name: metas(variable) for name, variable in variables.items()})
