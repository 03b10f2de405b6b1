"""Run plain Python without hooks, which slow it a hundredfold.

Once the hooks have seen no array for a while, a loop or a call gets its original code back, if
nothing that it can name leads to an array. The next hook that is called ends the bypass.
"""

from __future__ import annotations

import builtins
import collections
import functools
import inspect
import operator
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any

from inspector.capture import hooks
from inspector.capture.functions import Follower, functions_in, original_code
from inspector.capture.observe.activation import Activation
from inspector.capture.operations.reach import closure_leaves, global_names
from inspector.capture.rewrite.code import instructions
from inspector.capture.rewrite.sites import Site
from inspector.capture.rewrite.syntax import SUSPENDS
from inspector.capture.state.provenance import Operand, Provenance, hidden_parts, shadow_for
from inspector.capture.state.sizes import SIZE_ID
from inspector.capture.state.variables import Variables, storage_of
from inspector.ir import tree as trees
from inspector.ir.origins import is_generated, is_user_class
from inspector.ir.source import Span
from inspector.ir.tree import PLAIN_TYPES, Leaf

FIRST_PATIENCE = 1000
LATER_PATIENCE = 30
LONG_COMPREHENSION = 200

_PLAIN_MODULES = frozenset(
    {"builtins", "math", "cmath", "itertools", "functools", "operator", "collections", "heapq"}
    | {"bisect", "re", "string", "_functools", "_operator", "_heapq", "_bisect"}
)
_REACHES_OUT = frozenset({"eval", "exec", "globals", "locals", "vars", "__import__", "open"})
_REBINDING = frozenset({"STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME"})


class _MayMeetArraysError(Exception):
    pass


class Bypass:
    def __init__(self, provenance: Provenance, follower: Follower, variables: Variables) -> None:
        self.site: Site | None = None
        """The loop or the call that is running without hooks."""
        self.is_allowed = True
        self._provenance = provenance
        self._follower = follower
        self._variables = variables
        self._patience: dict[Site, int] = collections.defaultdict(lambda: FIRST_PATIENCE)
        self._left: Site | None = None
        self._unhooked: list[types.FunctionType] = []

    @property
    def _may_unhook(self) -> bool:
        return self.is_allowed and not hooks.are_shared()

    def is_worth_trying(self, site: Site) -> bool:
        graph = self._provenance.graph
        return (
            graph.hooks_since_array > LATER_PATIENCE
            and graph.hooks_since_array > self._patience[site]
            and graph.hoisting is None
            and self._may_unhook
        )

    def is_long(self, iterable: Any) -> bool:
        """Whether a comprehension over it is worth a survey."""
        self._left = None
        if self._provenance.graph.hoisting is not None or not self._may_unhook:
            return False
        parts = [iterable, *hidden_parts(iterable)]
        # A `zip` keeps its iterators in a tuple.
        parts += (item for part in parts[1:] if type(part) is tuple for item in part[:8])
        sized = (part for part in parts if type(part).__module__ == "builtins")
        return any(_length(part) > LONG_COMPREHENSION for part in sized)

    def try_call(self, site: Site, function: Any, operands: Sequence[Operand]) -> None:
        if type(function) is types.FunctionType and self._follower.is_users(function):
            self._try(site, [Operand(function), *operands], [])

    def try_loop(
        self, activation: Activation, loop: Site, frame: types.FrameType, iterable: Any, getter: Any
    ) -> None:
        """`loop.operands` are the variables that it names, and `getter` closes over its cells."""
        if not _REACHES_OUT.isdisjoint(frame.f_code.co_names):
            return
        operands = [Operand(iterable)]
        operands += (self._operand(leaf) for leaf in (closure_leaves(getter) if getter else ()))
        for name, value in _locals(frame, [v.name for v in loop.operands if v.storage == "local"]):
            operands.append(Operand(value, shadow_for(activation.shadows.get(name), value)))
        names = [(frame.f_globals, v.name) for v in loop.operands if v.storage == "global"]
        self._try(loop, operands, names)

    def suspend(self, site: Site) -> None:
        """Take all hooks away from a call that measures time, and that no replay will repeat."""
        if self._may_unhook:
            self.site, self._unhooked = site, self._follower.followed()
            for function in self._unhooked:
                self._follower.unfollow(function)

    def has_just_left(self, span: Span) -> bool:
        """Whether the generator expression here, which was just made, has no hooks."""
        left, self._left = self._left, None
        return left is not None and left.span == span

    def end(self) -> None:
        self._left = self.site
        self.site, hooks.HOOKS.plain = None, -1
        while self._unhooked:
            self._follower.meet(self._unhooked.pop())

    def _try(self, site: Site, operands: list[Operand], names: list[tuple[Any, str]]) -> None:
        try:
            numbers, functions = self._survey(operands, names)
        except _MayMeetArraysError:
            self._patience[site] = 2 * max(self._provenance.graph.hooks_since_array, FIRST_PATIENCE)
            return
        # Only now are the globals read, since that makes inputs of them.
        numbers += self._read(names, site.span)
        for operand in numbers:
            self._provenance.steer(operand, site.span)
        for function in functions:
            self._follower.unfollow(function)
        self.site, self._unhooked, self._patience[site] = site, functions, LATER_PATIENCE
        hooks.HOOKS.plain = site.id

    def _read(self, names: list[tuple[Any, str]], span: Span) -> Iterator[Operand]:
        for namespace, name in names:
            if name in namespace:
                value = namespace[name]
                yield Operand(value, self._variables.read(namespace, name, value, span))
                if type(value) is types.FunctionType:
                    yield from map(self._operand, closure_leaves(value))

    def _operand(self, leaf: Leaf) -> Operand:
        return Operand(leaf.value, self._provenance.recall(*storage_of(leaf), leaf.value))

    def _survey(
        self, operands: list[Operand], names: list[tuple[Any, str]]
    ) -> tuple[list[Operand], list[types.FunctionType]]:
        """The numbers to guard and the functions to unhook. Adds their globals to `names`."""
        provenance = self._provenance
        pending = [*operands, *(self._global(namespace, name) for namespace, name in names)]
        numbers, functions, seen = [], [], set()
        while pending:
            operand = pending.pop()
            value = operand.value
            if symbol := provenance.peek(operand):
                if symbol.id not in provenance.graph.roots and symbol.id != SIZE_ID:
                    raise _MayMeetArraysError
                numbers.append(operand)
            elif type(value) not in PLAIN_TYPES and id(value) not in seen:
                seen.add(id(value))
                if type(value) is types.FunctionType and self._follower.is_users(value):
                    functions.append(value)
                    found = self._globals_of(value)
                    names += found
                    pending += (self._global(namespace, name) for namespace, name in found)
                    pending += map(self._operand, closure_leaves(value))
                else:
                    pending += self._parts(value)
        return numbers, functions

    def _global(self, namespace: dict[str, Any], name: str) -> Operand:
        if name in _REACHES_OUT:
            raise _MayMeetArraysError
        if name not in namespace:
            return Operand(vars(builtins).get(name))
        return self._variables.peek(namespace, name)

    def _globals_of(self, function: types.FunctionType) -> list[tuple[Any, str]]:
        code = original_code(function)
        if code.co_flags & SUSPENDS or _rebinds_globals(code):
            raise _MayMeetArraysError
        return [(function.__globals__, name) for name in global_names(code)]

    def _parts(self, value: Any) -> list[Operand]:
        kind = type(value)
        if kind is type and is_user_class(value):
            return _members(value)
        if kind is types.MethodType:
            return [Operand(value.__func__), Operand(value.__self__)]
        if is_user_class(kind) and (level := trees.open_level(value)) and level.kind != "pytree":
            pairs = zip(level.keys, level.values, strict=False)
            return [Operand(kind), *(self._provenance.operand(Leaf(v, value, k)) for k, v in pairs)]
        if kind is types.ModuleType:
            home = value.__name__
        elif kind in (type, types.BuiltinFunctionType):
            home = value.__module__
        elif kind is types.FunctionType:
            home = value.__globals__.get("__name__") if not value.__closure__ else None
        elif kind in (list, tuple, set, frozenset) and self._is_constants(value):
            return []
        elif (level := trees.open_level(value)) and level.kind in ("sequence", "mapping"):
            pairs = zip(level.keys, level.values, strict=False)
            factory = [Operand(level.maker[1])] if level.kind == "mapping" else []
            return [*factory, *(self._provenance.operand(Leaf(v, value, key)) for key, v in pairs)]
        elif parts := list(hidden_parts(value)):
            return [Operand(part) for part in parts]
        else:
            home = "builtins" if kind.__name__ == "range_iterator" else None
        if home not in _PLAIN_MODULES or getattr(value, "__name__", "") in _REACHES_OUT:
            raise _MayMeetArraysError
        return []

    def _is_constants(self, items: Any) -> bool:
        return (
            PLAIN_TYPES.issuperset(map(type, items))
            and not self._provenance.holds_shadows(items)
            and self._provenance.tracked.ids().isdisjoint(map(id, items))
        )


def _members(kind: type) -> list[Operand]:
    """The bases, methods and data of a class."""
    parts: list[Any] = list(kind.__bases__)
    for name, member in vars(kind).items():
        functions = list(functions_in(member))
        parts += (function for function in functions if not is_generated(function.__code__))
        if not (functions or name.startswith("__") or inspect.isdatadescriptor(member)):
            parts.append(member)
    return list(map(Operand, parts))


def _length(value: Any) -> int:
    try:
        return operator.length_hint(value)
    except OverflowError:
        return sys.maxsize


def _locals(frame: types.FrameType, names: list[str]) -> list[tuple[str, Any]]:
    if not names:
        return []
    variables = frame.f_locals
    found = [(name, variables[name]) for name in names if name in variables]
    if type(variables) is dict:
        # Before Python 3.13 this is a snapshot, which would keep the frame's arrays alive.
        variables.clear()
    return found


@functools.lru_cache(maxsize=512)
def _rebinds_globals(code: types.CodeType) -> bool:
    return any(step.opname in _REBINDING for step in instructions(code))
