"""Count without calling the functions that the user gave to a custom op."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator

from inspector.rules.custom import scopes

_is_barred = contextvars.ContextVar("is_barred", default=False)


class BarredError(Exception):
    """Raised in place of a call of an op's function, `meta`, `gradient` or `cost`."""


@contextlib.contextmanager
def barred() -> Iterator[None]:
    token = _is_barred.set(True)
    try:
        yield
    finally:
        _is_barred.reset(token)


def _gate() -> contextlib.nullcontext[None]:
    if _is_barred.get():
        raise BarredError
    return contextlib.nullcontext()


scopes.muffle_with(_gate)
