"""Which arrays code without hooks can get at through a value. None means: perhaps any."""

from __future__ import annotations

import collections
import gc
import inspect
import io
import itertools
import logging
import random
import types
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from inspector.capture.hooks import HOOKS
from inspector.capture.operations import placement
from inspector.capture.rewrite.sites import HOOKS_NAME
from inspector.ir.meta import GENERATOR_TYPES
from inspector.ir.tree import PLAIN_TYPES

SEQUENCES = frozenset({list, tuple, collections.deque})
MAPPINGS = frozenset({dict, collections.OrderedDict, collections.defaultdict})
_SETS = frozenset({set, frozenset, type({}.keys()), type({}.values()), type({}.items())})
_SELF_CONTAINED = (
    *GENERATOR_TYPES, jax.Array, jax.core.Tracer, io.TextIOBase, logging.Logger, random.Random,
)  # fmt: skip
_MOST_VISITED = 100_000

_SAMPLES: tuple[Any, ...] = (
    [], (), {}, {}.values(), {}.items(), range(0), collections.deque(), "", "é",
)  # fmt: skip
_OVER_CONTAINERS = frozenset(
    type(iterate(sample))
    for sample in _SAMPLES
    for iterate in (iter, reversed)
    if iterate is iter or type(sample) not in (tuple, str)
) | {type(iter(set())), itertools.count}
_OVER_ITERATORS = frozenset({zip, enumerate, reversed, itertools.islice, type(iter(np.empty(0)))})
_HOLDING_ITEMS = frozenset(
    {itertools.product, itertools.combinations, itertools.permutations, itertools.repeat}
)


class Watched(map):  # type: ignore[type-arg]
    """An iterator that sees to it that what it reads is filled."""


def arrays_in(values: Iterable[Any]) -> list[Any] | None:
    """The NumPy arrays and scalars in them."""
    found, pending = list[Any](), list(values)
    for _ in range(_MOST_VISITED):
        if not pending:
            return found
        kind = type(value := pending.pop())
        if kind in PLAIN_TYPES:
            continue
        if kind is np.ndarray or issubclass(kind, np.generic):
            if value.dtype.hasobject or kind is np.void or not kind.__module__.startswith("numpy"):
                return None
            found.append(value)
        elif kind in SEQUENCES or kind in _SETS or is_record(kind):
            pending += () if PLAIN_TYPES.issuperset(map(type, value)) else value
        elif kind in MAPPINGS:
            pending += (*value, *value.values())
        elif kind is slice:
            pending += (value.start, value.stop, value.step)
        elif not (issubclass(kind, _SELF_CONTAINED) or placement.is_plain(value)):
            return None
    return None


def is_record(kind: type) -> bool:
    """A named tuple whose methods are those of a tuple."""
    return (
        issubclass(kind, tuple)
        and hasattr(kind, "_fields")
        and all(
            inspect.getattr_static(kind, name) is vars(tuple)[name]
            for name in ("__iter__", "__getitem__", "__len__")
        )
    )


def read_by_iterating(iterable: Any) -> list[Any] | None:
    """The arrays whose elements it hands out. Rows are views, and read nothing."""
    kind = type(iterable)
    if kind is np.ndarray:
        return [iterable] if iterable.ndim == 1 else []
    if kind is types.GeneratorType:
        return [] if has_hooks(iterable.gi_code) else None
    is_container = kind in SEQUENCES or kind in MAPPINGS or kind in _SETS or kind in PLAIN_TYPES
    if is_container or kind is Watched or kind in _OVER_CONTAINERS or kind in _HOLDING_ITEMS:
        return []
    if is_record(kind) or issubclass(kind, jax.Array):
        return []
    if is_progress_bar(iterable):
        return read_by_iterating(iterable.iterable)
    if kind not in _OVER_ITERATORS:
        return None
    parts = [part for part in gc.get_referents(iterable) if part is not kind]
    if kind in (zip, enumerate):
        # They also refer to the last item, which does no harm but is not worth a look.
        parts = list(iterable.__reduce__()[1])
    found = list(map(read_by_iterating, parts))
    return None if any(f is None for f in found) else [a for f in found for a in f or ()]


def is_progress_bar(value: Any) -> bool:
    return type(value).__module__.startswith("tqdm.") and "iterable" in getattr(
        value, "__dict__", ()
    )


def has_hooks(code: types.CodeType) -> bool:
    return HOOKS in code.co_consts or HOOKS_NAME in code.co_names
