"""Remember the last call of each jitted function, from one trace to the next."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import logging
import threading
import traceback
import types
import weakref
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, TypeVar

from inspector.capture.functions import Follower, is_hooked_for_users
from inspector.capture.operations.call import Call
from inspector.capture.retraces import reasons, wrappers
from inspector.capture.retraces.reasons import Argument
from inspector.capture.retraces.signature import Reader, name_of, text_of
from inspector.ir.meta import NUMBER_TYPES
from inspector.ir.nodes import Settings
from inspector.ir.source import Span
from inspector.rules import contexts

logger = logging.getLogger("inspector")

MOST_FUNCTIONS = 128

V = TypeVar("V")


@dataclasses.dataclass
class _Seen:
    owner: weakref.ref[Any]
    arguments: dict[str, Argument]
    settings: Settings
    trace: int
    place: str
    cache_size: int
    shows_when_traced: bool = False
    """Whether hooks have seen its Python run, at this call or an earlier one."""


_calls: collections.OrderedDict[Hashable, _Seen] = collections.OrderedDict()
"""By the id of the function."""
_origins: collections.OrderedDict[Hashable, None] = collections.OrderedDict()
_lock = threading.Lock()
_traces = itertools.count()


def forget() -> None:
    with _lock:
        _calls.clear()
        _origins.clear()


class Watch:
    """One for each trace."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self.is_on = True
        self.number = next(_traces)
        self.wrapped: set[Hashable] = set()
        """The origins of what the traced code handed to `jit`."""
        self._announced: Watched | None = None

    def announce(self, call: Call) -> None:
        """A framework is called, and may go on to call a jitted function."""
        if watched := self._watch(call):
            self._announced = watched

    def begin(self, call: Call) -> Watched | None:
        announced, self._announced = self._announced, None
        if announced is not None and announced.jitted() is call.callee.value:
            announced.is_announced = True
            return announced
        return self._watch(call)

    def has_run(self, definer: tuple[str, str] | None) -> bool:
        """Whether this function, cell or module is part of the traced code."""
        codes = [frame.f_code for frame, _ in traceback.walk_stack(None)]
        codes += (function.__code__ for function in self._follower.followed())
        return any((code.co_filename, code.co_qualname) == definer for code in codes)

    def _watch(self, call: Call) -> Watched | None:
        if not self.is_on or contexts.jax_flag("disable_jit"):
            return None
        with _harmlessly(call.span):
            callee, args = call.callee.value, [operand.value for operand in call.args]
            if wrappers.is_maker(callee) and args:
                self.wrapped.add(wrappers.origin(args[0], ""))
            kwargs = {name: operand.value for name, operand in call.kwargs.items()}
            if found := wrappers.find(callee, args, kwargs):
                return Watched(self, found, call.span)
        return None


class Watched:
    """A call of a jitted function that is running. It holds nothing of the user's."""

    def __init__(self, watch: Watch, call: wrappers.JitCall, span: Span) -> None:
        self.jitted = weakref.ref(call.jitted)
        self.is_announced = False
        reader, owner = Reader(), call.owner
        arguments = {
            name: Argument(reader.read(value, role), is_keyword and not call.is_filtered)
            for name, value, role, is_keyword in call.arguments()
        }
        size = 0 if call.is_filtered else wrappers.cache_size(call.jitted)
        settings = contexts.jax_settings()
        self._seen = _Seen(weakref.ref(owner), arguments, settings, watch.number, str(span), size)
        self._is_filtered = call.is_filtered
        is_method = type(owner) is types.MethodType
        self._key = (id(owner.__func__), id(owner.__self__)) if is_method else id(owner)
        inner = wrappers.layers_of(call.function)[-1]
        self._name = name_of(inner).replace("<lambda>", "the lambda")
        self._origin = wrappers.origin(call.function, span.text)
        self._watch, self._definer = watch, wrappers.definer(inner)
        self._is_wrapped_here = (
            owner is not inner and wrappers.origin(call.function, "") in watch.wrapped
        )
        self._shows_when_traced = is_hooked_for_users(call.function)
        self._untraced: set[Any] = set()

    def note_entry(self, leaves: Iterable[Any]) -> None:
        """JAX called a function with these, so the numbers among them are static."""
        self._untraced.update((type(leaf), leaf) for leaf in leaves if type(leaf) in NUMBER_TYPES)

    def finish(self, *, has_run: bool) -> str | None:
        """Why it was traced again, if it was. `has_run` tells whether hooks saw its Python run."""
        seen, size_before = self._seen, self._seen.cache_size
        if not self._is_filtered:
            seen.cache_size = wrappers.cache_size(self.jitted())
        with _lock:
            last, has_twin = _calls.get(self._key), self._origin in _origins
            if last is not None and last.owner() is None:
                last = None
            seen.owner = last.owner if last else seen.owner
            seen.shows_when_traced = has_run or bool(last and last.shows_when_traced)
            _remember(_calls, self._key, seen)
            _remember(_origins, self._origin, None)
        # The size also grows where only a quick path is new, so alone it proves nothing.
        would_show = self._shows_when_traced or seen.shows_when_traced
        if not (has_run or (seen.cache_size > size_before and not would_show)):
            return None
        if last is not None:
            return self._against(last, has_run=has_run, has_gap=size_before > last.cache_size)
        if size_before and has_run:
            now = [f"{name} is {text_of(given.part)}" for name, given in seen.arguments.items()]
            known = f"; now {reasons.listed(now, ', ')}" if now else ""
            return f"what changed is unknown, since no earlier call of it is on record{known}"
        # One that another cell defined again is only being called for the first time.
        is_new = has_twin and not size_before
        if is_new and (self._is_wrapped_here or self._watch.has_run(self._definer)):
            return f"{self._name} is a new function object each time, so jit it once and reuse that"
        return None

    def _against(self, last: _Seen, *, has_run: bool, has_gap: bool) -> str | None:
        seen = self._seen
        old, new = dict(last.settings.jax), dict(seen.settings.jax)
        found = [
            f"the setting {name} changed from {old.get(name)} to {new.get(name)}"
            for name in old | new
            if old.get(name) != new.get(name)
        ]
        found += reasons.explain(last.arguments, seen.arguments, self._untraced)
        if not (found or has_run):
            return None
        text = reasons.listed(found) or (
            "no argument seems to have changed, so JAX's caches were cleared or a context differs"
        )
        if last.trace == seen.trace:
            return text
        return f"{text} (since {last.place}{', with untraced calls between' * has_gap})"


def _remember(table: collections.OrderedDict[Hashable, V], key: Hashable, value: V) -> None:
    table[key] = value
    table.move_to_end(key)
    if len(table) > MOST_FUNCTIONS:
        table.popitem(last=False)


@contextlib.contextmanager
def _harmlessly(span: Span) -> Iterator[None]:
    """An argument that cannot be read costs the reason, and not the graph."""
    try:
        yield
    except Exception:
        logger.debug("the arguments at %s were not read", span, exc_info=True)
