"""Keep Python's garbage collector out of work that makes many short-lived objects."""

import contextlib
import gc
from collections.abc import Iterator

from inspector.runtime.interrupts import Shield

_RARE_THRESHOLD = 200_000


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """A full collection walks the user's whole heap, which takes 0.1 s once JAX is loaded."""
    with Shield():
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()


@contextlib.contextmanager
def with_rare_collections() -> Iterator[None]:
    """For the user's code, whose garbage must stay bounded, where that holds no arrays."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], _RARE_THRESHOLD), *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
