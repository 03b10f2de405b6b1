"""Every operation of the user's passes here first: it goes on tape, or gets filled arrays.

Whatever is not known to be harmless has all arrays filled, since it can reach any of them.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from inspector.capture.deferred import reach, templates
from inspector.capture.deferred.callees import Callee, Callees, Conduct
from inspector.capture.deferred.deferral import Deferral, Deferred
from inspector.capture.deferred.store import Store
from inspector.capture.deferred.templates import SCALAR_TYPES, Declined
from inspector.capture.functions import Follower
from inspector.capture.operations.operators import operator_operation
from inspector.capture.state.graph import Graph
from inspector.ir.meta import NUMBER_TYPES
from inspector.ir.source import Span
from inspector.ir.text import BINARY_SIGNS
from inspector.ir.tree import PLAIN_TYPES
from inspector.rules import effects

Verdict = Deferred | bool
"""True if it runs as it is, and only passes on what the user's functions return to it."""

UNSEEN = "code without hooks may read any array"
READ = "Python reads a value"

_NUMPYS = SCALAR_TYPES | {np.ndarray}
_OPERANDS = _NUMPYS | NUMBER_TYPES
_IN_PLACE = frozenset(f"i{name}" for name in BINARY_SIGNS)
_JOINING = frozenset({"add", "iadd", "mul", "imul"})


class Gate:
    def __init__(self, store: Store, follower: Follower, graph: Graph) -> None:
        self.store = store
        self._graph = graph
        self._callees = Callees(follower)
        self._deferral = Deferral(store)
        self._shows_warnings = _warning_handler()
        self._wants_errors: bool | None = None
        self._host_since: float | None = None

    def settle(self, span: Span, reason: str = UNSEEN) -> bool:
        self._wants_errors = None
        self.store.settle(span, reason)
        return False

    def note_context(self) -> None:
        """A `with` block begins or ends."""
        self._wants_errors = None

    def read(self, values: Iterable[Any], span: Span, reason: str = READ) -> list[Any] | None:
        """Returns the arrays that were filled, or None if all were."""
        if self.store.is_idle:
            return None
        if (arrays := reach.arrays_in(values)) is None:
            self.settle(span)
        for array in arrays or ():
            self.store.read(array, span, reason)
        return arrays

    def test(self, value: Any, span: Span) -> None:
        kind = type(value)
        if kind in _NUMPYS:
            self.read([value], span, "a condition needs a value")
        elif kind in PLAIN_TYPES or kind in reach.SEQUENCES or kind in reach.MAPPINGS:
            return
        elif hasattr(kind, "__bool__") or hasattr(kind, "__len__"):
            self.read([value], span)

    def finished(self) -> None:
        """An operation has returned."""
        if self._host_since is not None:
            self.store.ledger.seconds["host"] += time.perf_counter() - self._host_since
            self._host_since = None

    def attribute(self, owner: Any, name: str, span: Span, *, is_set: bool = False) -> bool:
        if self._callees.is_plain_attribute(owner, name, is_set=is_set):
            return True
        if type(owner) in SCALAR_TYPES:
            self.read([owner], span)
            return False
        return self.settle(span)

    def call(
        self, function: Any, args: list[Any], kwargs: dict[str, Any], span: Span, *, may_defer: bool
    ) -> Verdict:
        callee = self._callees.classify(function)
        conduct, store = callee.conduct, self.store
        if conduct is Conduct.HARMLESS:
            return True
        if callee.has_owner:
            args = [function.__self__, *args]
        if conduct is Conduct.NUMPYS:
            return self._numpys(callee, args, kwargs, span, may_defer=may_defer)
        if conduct is Conduct.UNKNOWN:
            return self.settle(span)
        if conduct is Conduct.ITERATES:
            return self._iterates(callee.name, [*args, *kwargs.values()], span)
        if conduct is Conduct.TELLS_TIME:
            # A time must include the work before it, but a launch each round costs too much.
            if not store.is_in_a_loop and store.taped:
                store.launch(span, "")
        elif conduct is Conduct.STORES:
            is_known = self.read(args[:1], span) is not None
            return is_known and getattr(function.__self__, "default_factory", None) is None
        else:
            arrays = self.read([*args, *kwargs.values()], span)
            self._give_up(arrays if conduct is Conduct.READS_AND_WRITES else None, span, READ)
        return False

    def _iterates(self, name: str, values: list[Any], span: Span) -> bool:
        only_measures = name.startswith("numpy.") or name == "builtins.len"
        for value in values:
            if type(value) in SCALAR_TYPES:
                self.store.read(value, span, READ)
            elif (arrays := reach.read_by_iterating(value)) is None:
                return self.settle(span)
            elif not only_measures:
                self.read(arrays, span)
        return True

    def operator(self, name: str, values: Sequence[Any], span: Span) -> Verdict:
        kinds = list(map(type, values))
        if PLAIN_TYPES.issuperset(kinds):
            return True
        first, deferral = kinds[0], self._deferral
        if name.endswith("item"):
            if first is not np.ndarray or name == "delitem":
                return self._subscript(name, values, span)
            action = deferral.getitem if name == "getitem" else deferral.setitem
            found = self._attempt(action, *values, span)
            written = values[:1] if name == "setitem" else ()
        elif _OPERANDS.issuperset(kinds) and not name.endswith("in"):
            operation = operator_operation(name)
            found = self._attempt(
                deferral.operation, operation, f"ndarray.{name}", values, {}, span
            )
            written = values[:1] if name in _IN_PLACE else ()
        else:
            return self._on_objects(name, values, span)
        return found if type(found) is Deferred else self._on_host(found, values, written, span)

    def _subscript(self, name: str, values: Sequence[Any], span: Span) -> bool:
        container, key, *stored = values
        kind = type(container)
        if kind in reach.SEQUENCES or kind in reach.MAPPINGS or reach.is_record(kind):
            if type(key) not in PLAIN_TYPES:
                self.read([key, *(stored if type(key) is slice else ())], span)
            factory = getattr(container, "default_factory", None)
            return factory in (None, list, dict, int, float) or self.settle(span)
        if self._callees.has_hooked(kind, f"__{name}__"):
            return True
        self.read(values, span)
        return False

    def _on_objects(self, name: str, values: Sequence[Any], span: Span) -> bool:
        kinds = list(map(type, values))
        if name in _JOINING and {*kinds} <= {list, tuple, int}:
            return True
        is_hooked = not name.endswith("in") and self._callees.has_hooked(kinds[0], f"__{name}__")
        # If it answers NotImplemented, the other operand's turn comes without a hook.
        if is_hooked and (kinds[-1] is kinds[0] or kinds[-1] in PLAIN_TYPES):
            return True
        written = values[:1] if name in _IN_PLACE else ()
        is_numpys = any(kind is np.ndarray for kind in kinds) and kinds[0] is not str
        is_jaxs = any(kind.__module__.startswith("jax") for kind in kinds)
        reason = "JAX cannot take one of its arguments" if is_numpys and not is_jaxs else ""
        return self._on_host(Declined(reason), values, written, span)

    def _numpys(
        self,
        callee: Callee,
        args: list[Any],
        kwargs: dict[str, Any],
        span: Span,
        *,
        may_defer: bool,
    ) -> Verdict:
        operation, name = callee.operation, callee.name
        assert operation is not None
        found: Deferred | Declined = Declined("its arguments are unpacked with `*`")
        if name == "ndarray.abs" and not _NUMPYS.issuperset(map(type, args)):
            found = Declined()
        elif may_defer:
            found = self._attempt(self._deferral.operation, operation, name, args, kwargs, span)
        if isinstance(found, Deferred):
            return found
        values = [*args, *kwargs.values()]
        if effects.effect_of(name) is not effects.Effect.COMPUTES:
            found = Declined()
        written = values
        if not name.startswith("scipy.") and found.reads:
            written = effects.written_arguments(name, operation.function, args, kwargs)
        return self._on_host(found, values, written, span)

    def _attempt(self, action: Callable[..., Deferred | Declined], *args: Any) -> Any:
        if self._graph.hoisting is not None:
            # JAX is tracing, and takes NumPy's results as constants.
            return Declined()
        if self.store.is_stopped:
            return Declined("the device was given up")
        if self._graph.is_too_deep:
            # Near the recursion limit there would be no room to fill them.
            self.settle(args[-1])
            return Declined("it is deep in a recursion")
        if self._wants_errors is None:
            self._wants_errors = self._are_errors_wanted()
        if self._wants_errors:
            return Declined("only NumPy reports floating-point errors")
        self.store.launch_if_full(args[-1], 2)
        return action(*args)

    def _on_host(
        self, declined: Declined, values: Sequence[Any], written: Iterable[Any], span: Span
    ) -> bool:
        if declined is templates.MAKES_A_VIEW:
            return False
        reason = f"NumPy runs it: {declined.reason}" if declined.reason else READ
        if self.read(values, span, reason) is not None:
            self._give_up(reach.arrays_in(written), span, reason)
        if declined.reason:
            self.store.ledger.on_host[span, declined.reason] += 1
        self._host_since = time.perf_counter()
        return False

    def _give_up(self, arrays: list[Any] | None, span: Span, reason: str) -> None:
        for array in arrays or ():
            for buffer in self.store.memory.overlapping(array) if type(array) is np.ndarray else ():
                self.store.give_up(buffer, span, reason)

    def _are_errors_wanted(self) -> bool:
        """Whether the code would notice that a device is silent about overflow and the like."""
        modes = set(np.geterr().values())
        if not modes <= {"warn", "ignore"}:
            return True
        if "warn" not in modes:
            return False
        for action, message, category, module, _ in warnings.filters:
            if issubclass(RuntimeWarning, category):
                if action == "error":
                    return True
                if message is None and module is None:
                    return action != "ignore" and _warning_handler() != self._shows_warnings
        return bool(_warning_handler() != self._shows_warnings)


def _warning_handler() -> Any:
    """`catch_warnings(record=True)` replaces it."""
    return getattr(warnings, "_showwarnmsg_impl", None)
