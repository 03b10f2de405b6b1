"""Quantize a program, and measure each site's part in the error."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING

from inspector.analysis.subject import Subject
from inspector.quantization import probes
from inspector.quantization.batches import Batches
from inspector.quantization.calibration import calibrate
from inspector.quantization.config import QuantConfig
from inspector.quantization.plan import Plan
from inspector.quantization.report import Quantization, Ranked
from inspector.quantization.sites import Site
from inspector.quantization.trials import Trial, Trials, chosen_outputs
from inspector.runtime.progress import Work

if TYPE_CHECKING:
    from inspector.tracing.trace import Trace


def quantize(
    subject: Subject,
    replays: probes.Replays,
    config: QuantConfig,
    batches: Batches,
    outputs: str | Iterable[str] | None,
    trace_of: Callable[[Plan], Trace],
) -> Quantization:
    plan = Plan(subject.ir, config, batches.changed(subject.inputs))
    compared = chosen_outputs(plan, outputs)
    unseen = calibrate(plan, replays, batches)
    with Work("Ranking sites", len(plan.quantized) + 1) as work:
        trials = Trials(plan, replays, batches, compared)
        alone = {}
        for site in plan.quantized:
            alone[site] = trials.run([site])
            work.advance()
        together = trials.run(plan.quantized)
    ranking = [_ranked(site, trial) for site, trial in alone.items()]
    ranking.sort(key=lambda row: (-row.effect, math.inf if row.snr is None else row.snr))
    saved = dict(saving for site in plan.quantized for saving in _savings(site))
    return Quantization(
        config,
        trace_of(plan),
        ranking,
        compared,
        together.error,
        sum(saved.values()),
        list(_notes(plan, unseen, [*alone.values(), together])),
        plan,
        trials,
        probes.Probe(plan, replays, probes.encoding),
        subject.given,
    )


def _ranked(site: Site, trial: Trial) -> Ranked:
    own = trial.own_errors.get(site.number)
    snr = None if own is None else -20 * math.log10(own) if own else math.inf
    saved = sum(amount for _, amount in _savings(site))
    return Ranked(site.name, site.statement, snr, trial.error, saved, site)


def _savings(site: Site) -> Iterator[tuple[Hashable, int]]:
    """Each with a key that tied weights share."""
    for side, rounding in site.roundings():
        source, meta, _, role = operand = site.product.operands[side]
        if role == "weight":
            key = (site.number, side) if source.order is None else site.name_of(operand)
            before = math.prod(meta.shape) * (source.itemsize or meta.dtype.itemsize)
            yield (source.origins, key), before - rounding.stored_bytes(meta)


def _notes(plan: Plan, unseen: list[Site], trials: list[Trial]) -> Iterator[str]:
    for reason, statement in plan.found.left.items():
        yield f"A product in {statement._where()} is left as it is: {reason}."
    if unseen:
        more = f" and {len(unseen) - 1} more sites" if len(unseen) > 1 else ""
        yield (
            f"Calibration saw nothing but zeros, if anything, at {unseen[0].name}{more}. "
            "Each run finds the scale there anew."
        )
    if fault := next((trial.fault for trial in trials if trial.fault), None):
        yield f"Rounding changes the course of the program, an infinite error. {fault}"
