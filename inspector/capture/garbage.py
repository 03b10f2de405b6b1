"""Keep Python's garbage collector out of work that makes many short-lived objects."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """A full collection walks the user's whole heap, which takes 0.1 s once JAX is loaded."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
