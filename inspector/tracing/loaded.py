"""A trace that comes from a file: it can be viewed, compared and estimated, and runs nothing."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from inspector.analysis.partitioning import Partitioned
from inspector.analysis.subject import Subject
from inspector.errors import DeviceError, ReplayError
from inspector.runtime.binding.inputs import Inputs
from inspector.runtime.interrupts import shielded
from inspector.tracing.presentation import Presentation
from inspector.tracing.trace import Trace

if TYPE_CHECKING:
    from inspector.analysis.profile import Profile
    from inspector.storage.contents import Contents


def load(path: str | os.PathLike[str]) -> Trace:
    """A trace that `Trace.save` wrote, to view, diff and profile. It has no values, and cannot run.

    Nothing in the file is imported, unpickled or evaluated.
    """
    from inspector.storage import files

    return LoadedTrace(files.load(path))


class LoadedTrace(Trace):
    def __init__(self, saved: Contents) -> None:
        found = saved.findings
        self._saved = saved
        self.result, self.execution = None, found.execution
        self._fault, self._conditions = found.fault, []
        self._autocast = self._previous = None
        primitives = saved.traced._primitives
        self._show(saved.traced, Inputs(saved.variables), found.error)
        saved.traced._primitives = primitives
        # A live trace works these out when it is first asked.
        self._partitioned = Partitioned(saved.ir, found.gap)
        self._findings = list(found.breaks), list(found.guards)
        self.error, saved.ir._hazards = found.error, found.warnings

    @property
    def compilations(self) -> list[str]:
        return []

    @property
    def _variants(self) -> NoReturn:  # type: ignore[override]
        """All that needs values or functions begins here."""
        self._check_runnable()

    def _check_runnable(self) -> NoReturn:
        raise ReplayError(
            f"The trace {self.name} was loaded from a file, which has no values and no functions. "
            "It can be viewed, compared with `diff` and estimated with `profile()`. "
            "For anything else, trace the code again."
        )

    @shielded
    def profile(self, inputs: Mapping[str, Any] | None = None, *, device: Any = None) -> Profile:
        """The estimates. `device` may be `"cpu"`, `"gpu"` or `"tpu"`, and need not be present."""
        from inspector.analysis.profile import profile_saved
        from inspector.analysis.profile.counting import MACHINES
        from inspector.view.answers.profile import answer

        saved = self._saved.estimates
        if inputs is not None:
            raise ReplayError(
                f"The trace {self.name} was loaded from a file, and cannot run on `inputs`. "
                "Call `profile()` without them for the estimates, or trace the code again."
            )
        if device is not None and not (isinstance(device, str) and device in MACHINES):
            raise DeviceError(
                f"The trace {self.name} was loaded from a file, and runs on no device. "
                'For estimates at the rates of a kind of device, pass "cpu", "gpu" or "tpu".'
            )
        if saved is None or isinstance(saved, str):
            reason = f" {saved}" if saved else ""
            raise ReplayError(
                f"The trace {self.name} was loaded from a file that has no estimates.{reason} "
                "Trace the code again, and profile that."
            )
        lack = "It was loaded from a file. Trace the code again to measure it."
        subject = dataclasses.replace(self._structure(), lack=lack)
        return Presentation(self, answer).of(profile_saved(subject, saved, device))

    def lower(self, platform: str, *, narrow: bool = False) -> NoReturn:
        self._check_runnable()

    def infer(self, shapes: Mapping[str, Any] | None = None, *, autocast: Any = None) -> NoReturn:
        self._check_runnable()

    def release(self) -> None:
        """It keeps no inputs."""

    def _structure(self) -> Subject:
        saved = self._saved
        return Subject(
            self._program,
            self._inputs,
            is_complete=self.complete,
            samples=saved.samples,
            versions=saved.versions,
        )

    def _contents(self) -> Contents:
        return self._saved
