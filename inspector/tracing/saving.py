"""Gather what a file keeps of a live trace."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from inspector.analysis.diff.outline import samples_of
from inspector.analysis.profile.estimates import Estimates, estimate
from inspector.analysis.subject import installed_versions
from inspector.capture.garbage import without_collections
from inspector.errors import InspectorError
from inspector.runtime.hardware import devices
from inspector.storage.contents import Contents
from inspector.storage.findings import Findings

if TYPE_CHECKING:
    from inspector.tracing.trace import Trace

logger = logging.getLogger("inspector")


def contents_of(trace: Trace) -> Contents:
    found = Findings(
        trace.breaks,
        trace.guards,
        trace.warnings,
        trace.error,
        trace._fault,
        trace._partitioned.gap,
        trace.execution,
    )
    samples, variables = samples_of(trace._structure()), trace._inputs.variables
    versions, estimates = installed_versions(), _estimates(trace)
    return Contents(trace.ir, trace._program, variables, samples, found, versions, estimates)


@without_collections()
def _estimates(trace: Trace) -> Estimates | str:
    """They are not worth the whole file, so a failure only leaves its reason."""
    # A mesh's label is a count of devices, and its profile is for the default one.
    ran_on = trace.execution.device if trace.execution else ""
    is_placed = ":" in ran_on.partition(" ")[0]
    try:
        label = ran_on if is_placed else devices.label(None)
        return estimate(trace._structure(), label, is_numpy_moved=is_placed)
    except InspectorError as error:
        return str(error)
    except OverflowError:
        return "Its sizes are too large to count."
    except Exception as error:
        logger.debug("%s is saved without estimates", trace.name, exc_info=True)
        # Its message might hold an address or an array.
        return f"Counting raised a {type(error).__name__}."
