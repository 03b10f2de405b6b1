"""The proxy through which `a[i] = v`, `a.b += v` and `del a[i]` pass, so that they can be seen."""

from __future__ import annotations

import functools
import types
from typing import TYPE_CHECKING, Any

from inspector.capture.rewrite.sites import Site
from inspector.capture.state.provenance import Operand, shadow_for

if TYPE_CHECKING:
    from inspector.capture.observe.activation import Activation
    from inspector.capture.observe.observer import Observer
    from inspector.capture.operations.pending import Pending

_ACTIONS = {
    "getitem": "def act(owner, key): return owner[key]",
    "setitem": "def act(owner, key, value): owner[key] = value",
    "delitem": "def act(owner, key): del owner[key]",
    "getattr": "def act(owner, key, get=getattr): return get(owner, key)",
    "setattr": "def act(owner, key, value, set=setattr): set(owner, key, value)",
    "delattr": "def act(owner, key, delete=delattr): delete(owner, key)",
}


@functools.lru_cache(maxsize=1024)
def _action(name: str, filename: str, line: int) -> tuple[types.CodeType, Any]:
    namespace: dict[str, Any] = {}
    exec(_ACTIONS[name], namespace)
    act = namespace["act"]
    return act.__code__.replace(co_filename=filename, co_firstlineno=line), act.__defaults__


class Store:
    """One store. It runs as if on the user's own line, which is where its warnings point."""

    def __init__(
        self, observer: Observer, activation: Activation, site: Site, frame: types.FrameType
    ) -> None:
        self._observer = observer
        self._activation = activation
        self._site = site
        self._filename, self._globals = frame.f_code.co_filename, frame.f_globals
        self._owner = activation.take(site.operands[0])
        self._key: Operand | None = None
        self.ready: tuple[Any] | None = None
        """The result, where a device is to do the work."""

    def perform(self, name: str, owner: Any, key: Any, *value: Any) -> Any:
        observer = self._observer
        if observer.is_active:
            observer.guarded(self._begin, None, name, key, *value)
        if self.ready is None:
            code, defaults = _action(name, self._filename, self._site.span.line)
            result = types.FunctionType(code, self._globals, None, defaults)(owner, key, *value)
        else:
            (result,), self.ready = self.ready, None
        if observer.is_active:
            observer.guarded(self._finish, None, name, result)
        return result

    def _begin(self, name: str, key: Any, *value: Any) -> None:
        observer, site, activation = self._observer, self._site, self._activation
        operators = observer.calls.operators
        if self._key is None:
            self._key = activation.take(site.operands[1]) if name.endswith("item") else Operand(key)
        pending: Pending | None = None
        if name == "getitem":
            pending = observer.operator(site, name, [self._owner, self._key], site.value)
        elif name == "getattr":
            pending = operators.attribute(key, self._owner, site.value)
        elif name == "setitem":
            pending = observer.operator(
                site, name, [self._owner, self._key, self._stored(*value)], site.span
            )
        elif name == "setattr":
            pending = operators.set_attribute(key, self._owner, self._stored(*value), site.span)
        else:
            observer.provenance.steer(self._key, site.span)
            observer.provenance.open_up(self._owner.value, site.span)
        observer.push(pending, site)

    def _stored(self, value: Any) -> Operand:
        if self._site.name:
            return Operand(value, self._observer.pop(self._site, value))
        return Operand(value, shadow_for(self._activation.assigned, value))

    def _finish(self, name: str, result: Any) -> None:
        shadow = self._observer.pop(self._site, result)
        if name.startswith("get"):
            self._activation.updating.append((self._site, Operand(result, shadow)))
        else:
            self._activation.end_store()


def proxy(store: Store, owner: Any) -> Any:
    return _Proxy(store.perform, owner)


def _forward(name: str) -> Any:
    def method(self: Any, key: Any, *value: Any) -> Any:
        perform, owner = object.__getattribute__(self, "parts")
        try:
            return perform(name, owner, key, *value)
        except BaseException as error:
            # Drop this frame, `perform` and the action. A bare `raise` adds none.
            entry = error.__traceback__
            for _ in range(3):
                entry = entry and entry.tb_next
            error.__traceback__ = entry
            del entry
            raise

    return method


class _Proxy:
    __slots__ = ("parts",)

    def __init__(self, *parts: Any) -> None:
        object.__setattr__(self, "parts", parts)

    __getitem__ = _forward("getitem")
    __setitem__ = _forward("setitem")
    __delitem__ = _forward("delitem")
    __getattribute__ = _forward("getattr")
    __setattr__ = _forward("setattr")
    __delattr__ = _forward("delattr")
