"""Show each observer what its operand is on every batch, in the program as it was recorded."""

from __future__ import annotations

import numpy as np

from inspector.quantization import probes
from inspector.quantization.batches import Batches
from inspector.quantization.plan import Plan
from inspector.quantization.sites import Site
from inspector.runtime.progress import Work


def calibrate(plan: Plan, replays: probes.Replays, batches: Batches) -> list[Site]:
    """Returns the sites at which there was nothing to see but zeros, if anything."""
    schemes = [(site, scheme) for site in plan.quantized for scheme in site.schemes if scheme]
    if any(scheme.observes for _, scheme in schemes):
        probe = probes.Probe(plan, replays, probes.observing)
        with Work("Calibrating", batches.expected) as work:
            for number, batch in enumerate(batches):
                _observe(plan, probe, batches, number, batch)
                work.advance()
    return list(dict.fromkeys([site for site, scheme in schemes if not scheme.settle()]))


def _observe(
    plan: Plan, probe: probes.Probe, batches: Batches, number: int, batch: probes.Batch
) -> None:
    with batches.blaming(number):
        _, received = probe.run(batch)
    # By site, so that an error names the first one.
    for site_number, side, array in sorted(received, key=lambda sent: int(sent[0])):
        site = plan.sites.all[site_number]
        scheme = site.schemes[side]
        if scheme is None or not scheme.observes or not array.size:
            continue
        if not np.isfinite(array).all():
            where = f"the {scheme.role} of {site.statement._where()}"
            raise batches.not_finite(number, batch, where)
        scheme.observe(array)
