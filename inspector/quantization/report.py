"""What `Trace.quantize` returns."""

from __future__ import annotations

import bisect
import dataclasses
import math
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from inspector import writing
from inspector.analysis.profile import units
from inspector.analysis.report import Report
from inspector.errors import ExportError, QuantizationError
from inspector.ir.statement import Statement
from inspector.quantization import export, probes
from inspector.quantization.config import QuantConfig
from inspector.quantization.plan import Plan
from inspector.quantization.sites import Site
from inspector.quantization.trials import Trials
from inspector.runtime.progress import Work

if TYPE_CHECKING:
    from inspector.tracing.trace import Trace

_MOST_PRINTED = 10


@dataclasses.dataclass(frozen=True, repr=False)
class Ranked:
    """One site, measured with it alone quantized.

    Attributes:
        name: What `QuantConfig(paths=...)` knows it by.
        statement: The product, in the trace that was quantized.
        snr: The signal-to-noise ratio of the product's own result, in decibels. None if it did
            not run on the way to the outputs.
        effect: The relative error of the outputs.
        bytes_saved: Of its weights, less their scales and zero points.
    """

    name: str
    statement: Statement
    snr: float | None
    effect: float
    bytes_saved: int
    _site: Site

    @property
    def formats(self) -> str:
        """Such as `weight int8 per channel, activation int8`."""
        named = dict.fromkeys(f"{s.role} {s}" for s in self._site.schemes if s)
        return ", ".join(sorted(named, reverse=True))

    def __repr__(self) -> str:
        figures = f"effect {percent(self.effect)}, own SNR {decibels(self.snr)}"
        return f"{self.name} ({self.statement.span}): {figures}, saves {memory(self.bytes_saved)}"


@dataclasses.dataclass(repr=False, eq=False)
class Quantization(Report):
    """Attributes:
    trace: The quantized program, which runs and differentiates like any other.
    ranking: The quantized sites, worst first.
    error: The relative error of the `outputs` with all of them quantized.
    notes: What was left as it is, and why.
    """

    config: QuantConfig
    trace: Trace
    ranking: list[Ranked]
    outputs: list[str]
    error: float
    bytes_saved: int
    notes: list[str]
    _plan: Plan
    _trials: Trials
    _encoder: probes.Probe
    _default_inputs: probes.Batch

    @property
    def headline(self) -> str:
        count = len(self.ranking)
        sites = (
            f"{count} of {len(self._plan.sites.all)}"
            if count < len(self._plan.sites.all)
            else count
        )
        return (
            f"Quantizing {sites} site{'s' * (sites != 1)} changes {_listed(self.outputs)} by "
            f"{percent(self.error)} and saves {memory(self.bytes_saved)}"
        )

    def __str__(self) -> str:
        rows = [f"  {row}" for row in self.ranking[:_MOST_PRINTED]]
        more = len(self.ranking) - len(rows)
        return "\n".join([self.headline, *rows, *[f"  and {more} more"] * bool(more), *self.notes])

    def propose(self, budget: float) -> QuantConfig:
        """The config with a few sites left as they are, so that `error` is at most `budget`.

        It keeps the worst sites until the budget is met, and then lets go of those it can.
        """
        if isinstance(budget, bool) or not isinstance(budget, numbers.Real) or not budget >= 0:
            raise QuantizationError(
                f"The budget is a relative error, such as 0.01 for 1%, not {budget!r}."
            )
        sites = [row._site for row in self.ranking]
        with Work("Proposing", len(sites).bit_length()) as work:

            def fits(quantized: list[Site]) -> bool:
                work.advance()
                return not quantized or self._trials.run(quantized).error <= budget

            # Errors may cancel, so this need not be the least count. But it is one that was tried.
            count = 0
            if self.error > budget:
                count = bisect.bisect_left(
                    range(len(sites)), True, 1, key=lambda n: fits(sites[n:])
                )
            kept, quantized = [], sites[count:]
            for site in reversed(sites[:count]):
                if fits([*quantized, site]):
                    quantized.append(site)
                else:
                    kept.insert(0, site.name)
        paths = {path: own for path, own in self.config.paths.items() if path not in kept}
        return dataclasses.replace(self.config, paths=paths | dict.fromkeys(kept))

    def weights(self, inputs: Mapping[str, Any] | None = None) -> dict[str, export.StoredWeight]:
        """By name, each with its integer `values`, its `scale`, `zero_point` and `format`.

        `inputs` replaces recorded ones, as with the weights that training has made since.
        """
        given = {**(self._default_inputs or {}), **inputs} if inputs else self._default_inputs
        return export.stored_weights(self._plan, self._encoder, given)

    def export(self, path: str | os.PathLike[str], inputs: Mapping[str, Any] | None = None) -> None:
        """Write `weights(inputs)` to an `.npz` file, as `NAME/values`, `NAME/scale` and so on."""
        target = writing.path_of(path)
        if target.suffix.lower() != ".npz":
            raise ExportError(f"Quantized weights go to an .npz file, not to {str(target)!r}.")
        writing.replace(target, export.as_npz(self.weights(inputs)))


def _listed(names: Iterable[str]) -> str:
    *first, last = list(names) or ["nothing"]
    first[3:] = [f"{len(first) - 3} more"] if len(first) > 4 else first[3:]
    return f"{', '.join(first)} and {last}" if first else last


def percent(error: float) -> str:
    if math.isinf(error):
        return "∞"
    return f"{100 * error:.3g}%" if error < 10 else f"{100 * error:,.0f}%"


def decibels(snr: float | None) -> str:
    return "not run" if snr is None else "exact" if snr == math.inf else f"{snr:z.1f} dB"


def memory(amount: int) -> str:
    """Scales can take more room than the values save."""
    return "-" * (amount < 0) + units.memory(abs(amount))
