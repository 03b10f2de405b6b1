"""Quantize a trace. The result has the same variants, each rewritten by one plan."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any

from inspector.errors import QuantizationError
from inspector.ir.program import StatementIR
from inspector.meta.inference import solver
from inspector.quantization import ranking
from inspector.quantization.batches import Batches
from inspector.quantization.config import QuantConfig
from inspector.quantization.plan import Plan
from inspector.quantization.report import Quantization
from inspector.runtime.binding.inputs import Inputs
from inspector.tracing.presentation import Presentation
from inspector.tracing.trace import Trace
from inspector.tracing.variants import Shapes, Variants
from inspector.view.answers.quantization import answer


class _Quantized(Variants):
    def __init__(self, original: Variants, plan: Plan) -> None:
        recorded = original.recorded
        ir = plan.rewrite(recorded.ir)
        ir.name = f"{recorded.ir.name}_quantized"
        super().__init__(
            dataclasses.replace(recorded, ir=ir, execution=None), original._new_recording
        )
        self._original, self._plan = original, plan
        self.source = original.source

    def infer(self, shapes: Shapes, autocast: Any) -> tuple[solver.Inferred, Inputs]:
        inferred, inputs = self._original.infer(shapes, autocast)
        return dataclasses.replace(inferred, ir=self._named(self._plan.show(inferred.ir))), inputs

    def program(self, given: Mapping[str, Any] | None, autocast: Any) -> tuple[StatementIR, Inputs]:
        ir, inputs = self._original.program(given, autocast)
        if ir is self._original.recorded.ir:
            return self.recorded.ir, inputs
        return self._named(self._plan.rewrite(ir)), inputs

    def _named(self, ir: StatementIR) -> StatementIR:
        ir.name = self.recorded.ir.name
        return ir


def quantize(
    trace: Trace, config: QuantConfig, calibration: Any, outputs: str | Iterable[str] | None
) -> Quantization:
    variants, autocast = trace._variants, trace._autocast
    if not isinstance(config, QuantConfig):
        raise QuantizationError(
            f"quantize takes a config such as QuantConfig(weight=AbsMax(bits=8)), not {config!r}."
        )
    if isinstance(variants, _Quantized):
        raise QuantizationError(f"{trace.name} is quantized already. Quantize the original again.")
    trace._check_runnable()
    batches = Batches(calibration)
    shown, subject = trace._subject(None)
    if subject.lack is not None:
        with batches.blaming(0):
            shown, subject = trace._subject(batches.first[0])
            subject.values("Quantizing")

    def trace_of(plan: Plan) -> Trace:
        quantized = Trace(_Quantized(variants, plan))
        return quantized if autocast is None else quantized.infer(autocast=autocast)

    replays = functools.partial(variants.replay, autocast=autocast)
    report = ranking.quantize(subject, replays, config, batches, outputs, trace_of)
    return Presentation(shown, answer).of(report)
