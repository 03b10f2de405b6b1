"""The registered ops, by name, and the rules that users gave to library functions."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import jax

from inspector.errors import OpError, StaleOpError
from inspector.rules import names, registry
from inspector.rules.custom import scopes
from inspector.rules.custom.definitions import Definition
from inspector.rules.custom.origins import Origin

RULE = "custom"
"""The key in the registry of the rule that lowers all of them."""


class Op:
    """A registered op. It always calls the newest definition under its name."""

    def __init__(self, definition: Definition, origin: Origin) -> None:
        self.name = definition.name
        self.__name__ = self.__qualname__ = self.name.rpartition(":")[2]
        self._is_registered = True
        self._rule_of: Any = None
        """The library function that it stands in for."""
        self._define(definition, origin)

    def _define(self, definition: Definition, origin: Origin) -> None:
        self._definition, self._origin = definition, origin
        _ruled.pop(_identity(self._rule_of), None)
        self._rule_of = None
        self.__doc__ = getattr(definition.source, "__doc__", None)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self._is_registered:
            raise StaleOpError(f"{self.name} is no longer registered.")
        return self._definition.call(args, kwargs)

    @property
    def default(self) -> Op:
        return self

    @property
    def __signature__(self) -> inspect.Signature | None:
        try:
            return inspect.signature(self._definition.source)
        except (TypeError, ValueError):
            return None

    def _is_among(self, attributes: Collection[str]) -> bool:
        """Whether code that uses these attributes may get it from `inspector.ops`."""
        return all(part in attributes for part in self.name.split("::"))

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    def __repr__(self) -> str:
        text = getattr(self._definition.meta, "text", None)
        return f"<op {self.name} {text}>" if text else f"<op {self.name}>"


class BuiltIn:
    """A library function that has a rule. A trace records the function itself."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function, self.__doc__ = name, function, function.__doc__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def default(self) -> BuiltIn:
        return self

    def __repr__(self) -> str:
        return f"<rule {self.name}>"


_ops: dict[str, Op] = {}
_ruled: dict[object, Op] = {}
_namespaces: set[str] = set()
_changes = 0


def generation() -> int:
    """It changes whenever a definition is replaced or removed, so caches key on it."""
    return _changes


def registered() -> dict[str, Op]:
    return dict(_ops)


def _named(name: str) -> Op:
    if name not in _ops:
        raise OpError(f"{name} is not registered.")
    return _ops[name]


def find(name: str) -> Op | None:
    return _ops.get(name)


def has_namespace(name: str) -> bool:
    return name in _namespaces


def _identity(function: Any) -> object:
    """A bound method is made anew each time that it is named."""
    if type(function) in (types.MethodType, types.BuiltinFunctionType):
        return id(function.__self__), getattr(function, "__name__", None)
    return id(function)


def op_for(function: Any) -> Op | None:
    """The op itself, or the one that is a library function's rule."""
    return function if type(function) is Op else _ruled.get(_identity(function))


def op_under(callee: Any) -> Op | None:
    """Like `op_for`, through any `functools.partial`."""
    while type(callee) is functools.partial:
        callee = callee.func
    return op_for(callee)


def unwrapped(callee: Any) -> Any:
    return callee.function if type(callee) is BuiltIn else callee


def add(definitions: Sequence[Definition], origin: Origin, *, replace: bool) -> list[Op]:
    """All of them, or none."""
    known = registered()
    for definition in definitions:
        earlier = known.get(definition.name)
        if earlier is not None and not (replace or origin.repeats(earlier._origin)):
            raise OpError(
                f"{definition.name} is already registered, by {earlier._origin}. Choose another "
                "name, or pass replace=True."
            )
    _drop([known[d.name] for d in definitions if d.name in known])
    for definition in definitions:
        if definition.name in known:
            _ops[definition.name]._define(definition, origin)
        else:
            _ops[definition.name] = op = Op(definition, origin)
            names.publish(op, definition.name)
            _namespaces.add(definition.name.partition("::")[0])
    return [_ops[definition.name] for definition in definitions]


def give_rule(function: Any, op: Op) -> None:
    op._rule_of, _ruled[_identity(function)] = function, op


def remove(ops: Sequence[Op]) -> None:
    _drop(ops)
    for op in ops:
        op._is_registered = False
        del _ops[op.name]
        _ruled.pop(_identity(op._rule_of), None)
    _namespaces.intersection_update(name.partition("::")[0] for name in _ops)


def _drop(ops: Sequence[Op]) -> None:
    global _changes  # noqa: PLW0603
    _changes += bool(ops)
    if any(op._definition.was_staged for op in ops):
        # JAX cannot tell which of its caches hold the op.
        jax.clear_caches()  # type: ignore[no-untyped-call]


def check_current(labels: Iterable[str]) -> None:
    """For the ops that a recorded jaxpr holds."""
    for label in labels:
        name = scopes.name_in(label)
        if name not in _ops or _ops[name]._definition.label != label:
            raise StaleOpError(
                f"{name} has been replaced or removed since this transform was recorded with "
                "it. Trace the code again."
            )


def _lower(target: registry.Target, /, *args: Any, **kwargs: Any) -> Any:
    op = op_for(target.function)
    if op is None:
        name = names.qualified_name(target.function)
        raise StaleOpError(f"The rule for {name} has been removed. Trace the code again.")
    return op(*args, **kwargs)


def register_rules() -> None:
    registry.register(RULE, _lower, None)
