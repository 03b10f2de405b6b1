"""Every error and warning that the package raises."""

from __future__ import annotations

import functools


class InspectorError(Exception):
    """Base of all the inspector's errors."""


class OptionError(InspectorError, ValueError):
    """An option of a trace is unknown or malformed."""


class InputError(InspectorError, ValueError):
    """An input of a replay is unknown, unfit or no longer available."""


class GuardError(InspectorError):
    """The recorded program is not the one that would run on these inputs."""


class ShapeError(InputError, GuardError):
    """An input has another shape or dtype than the recorded program was made for."""


class ReplayError(InspectorError):
    """A trace cannot be replayed."""


class ExportError(InspectorError):
    """A trace cannot be written to that file."""


class LoadError(InspectorError, ValueError):
    """A file is not a trace that this release can load."""


class QuantizationError(InspectorError, ValueError):
    """A quanter, a config or a calibration batch is unfit."""


class DeviceError(InspectorError):
    """A device is unknown or missing."""


class GraphBreakError(InspectorError):
    """A strict trace met a graph break."""


class AbstractValueError(InspectorError, TypeError):
    """Under `--abstract`, code needs the values of an array that was never computed."""


class OpError(InspectorError, ValueError):
    """A custom op is defined, loaded or called wrongly, or contradicts its meta."""


class UnknownOpError(InspectorError, AttributeError):
    """No op or namespace has that name."""


class StaleOpError(ReplayError):
    """An op is gone, or is no longer the one that was recorded."""


class InvalidIRError(InspectorError):
    """An IR breaks one of its invariants."""


class InspectorWarning(UserWarning):
    """Capture failed. The cell ran as usual, but its graph is incomplete."""


def also_inspector_error(error: Exception, message: str) -> Exception:
    """Make an error that handlers of `error`'s type and of `InspectorError` both catch."""
    kind: type = type(error)
    try:
        return _joined_type(kind)(message)
    except TypeError:
        return ReplayError(message)


@functools.cache
def _joined_type(kind: type[Exception]) -> type[Exception]:
    return type(kind.__name__, (kind, ReplayError), {"__module__": __name__})


def quoted(value: object) -> str:
    """`repr` for a message about what a user passed, which may be huge or fail to print."""
    try:
        text = repr(value)
    except Exception:
        return f"this {type(value).__name__}"
    return text if len(text) <= 200 else f"{text[:200]}…"
