"""A recording whose array work runs on a device."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from inspector.capture.deferred.launcher import Target
from inspector.capture.deferred.observer import DeferringObserver
from inspector.capture.functions import Follower
from inspector.capture.recording import Captured, Recording, argument_names
from inspector.capture.state.provenance import Provenance
from inspector.capture.state.variables import Variables
from inspector.errors import InspectorWarning
from inspector.ir.source import Span
from inspector.runtime.hardware import devices


class DeferredRecording(Recording):
    _observer: DeferringObserver

    def __init__(self, *args: Any, target: Target, **options: Any) -> None:
        self._target = target
        self._exits = contextlib.ExitStack()
        super().__init__(*args, **options)

    def __exit__(self, *_: object) -> None:
        with self._exits:
            try:
                self._observer.stop()
            finally:
                super().__exit__()

    def _new_observer(
        self, provenance: Provenance, follower: Follower, variables: Variables, span: Span
    ) -> DeferringObserver:
        return DeferringObserver(provenance, follower, variables, span, self._target)

    def take_inputs(self, namespace: dict[str, Any]) -> None:
        if (layout := self._target.layout) is not None:
            self._shard(namespace)
            self._exits.enter_context(layout.applied_to(namespace))

    def take_arguments(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if (layout := self._target.layout) is None:
            return args, kwargs
        names = argument_names(function, len(args))
        self._shard({**dict(zip(names, args, strict=True)), **kwargs})
        return self._exits.enter_context(layout.arguments(names, args, kwargs))

    def _shard(self, variables: Mapping[str, Any]) -> None:
        assert self._target.layout is not None
        for array, sharding in self._target.layout.arrays(variables):
            if type(array) is np.ndarray:
                self._observer.store.memory.shard(array, sharding)

    def start(self) -> None:
        self._exits.enter_context(jax.default_device(devices.local(self._target.place)))
        self._exits.callback(self._observer.interrupts.uninstall)
        self._observer.interrupts.install()
        super().start()

    def fill(self) -> None:
        self._observer.settle(self._span, "")

    def finish(self, error: BaseException | None) -> Captured:
        store = self._observer.store
        with self._exits:
            self._observer.stop()
            execution = store.ledger.report(devices.label(self._target.place), self._target.speed)
            captured = super().finish(error)
        captured.execution, captured.layout = execution, self._target.layout
        for fault in store.launcher.faults:
            # Even where warnings are errors, the code has run and its variables are right.
            with contextlib.suppress(InspectorWarning):
                warnings.warn(fault, InspectorWarning, stacklevel=3)
        return captured
