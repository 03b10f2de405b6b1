"""What a callable can get at without the hooks seeing it: its closure, and its globals."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterable
from typing import Any

import jax

from inspector.capture.functions import Follower, functions_in
from inspector.capture.rewrite.code import instructions
from inspector.capture.state.provenance import Operand, Provenance
from inspector.capture.state.variables import Variables, storage_of
from inspector.frameworks import packages
from inspector.ir import tree as trees
from inspector.ir.meta import is_array
from inspector.ir.origins import is_generated, is_user_class, is_user_module
from inspector.ir.source import Span
from inspector.ir.tree import PLAIN_TYPES, Leaf
from inspector.rules.custom import table as custom
from inspector.rules.effects import Effect, effect_of
from inspector.rules.jax_internals import is_jitted
from inspector.rules.names import public_name, qualified_name
from inspector.runtime.binding.equality import closure_values
from inspector.runtime.binding.inputs import open_input

_BOUND_BUILTINS = (types.BuiltinFunctionType, types.MethodWrapperType)
_NOT_CALLED_BY_CACHED_CODE = frozenset(
    f"__{name}__" for name in ("init", "post_init", "new", "repr", "str", "del", "hash", "eq")
)
_FORWARDING = (types.MethodType, functools.partial)
_HARMLESS = (Effect.STAGES, Effect.INSPECTS, Effect.MOVES)


class Reach:
    """Walks from some values, and hooks every function of the user's that it finds.

    Given the code that was `entered`, it also walks the closures and globals of other functions.
    """

    def __init__(
        self,
        follower: Follower,
        provenance: Provenance,
        variables: Variables,
        span: Span,
        entered: set[int] | None = None,
    ) -> None:
        self.operands: list[Operand] = []
        self.is_all_jax = True
        """Whether calling all that was found runs only JAX and hooked code."""
        self.opens_libraries = True
        """Whether it looks into a followed library's objects, whose numbers are constants."""
        self.has_unseen_code = False
        """Whether it found a function of the user's that JAX may have run before the trace."""
        self.in_libraries: set[int] = set()
        """The ids of the arrays that a followed library's objects hold."""
        self._follower = follower
        self._provenance = provenance
        self._variables = variables
        self._span = span
        self._entered = entered
        self._sheltered: list[Leaf] = []
        """What only hooked code of a library's calls, and so is not called again in staging."""
        self._names = {"setup"}
        """The attributes that unseen code may use."""
        self._members: list[tuple[str, Any]] = []
        """Those of the user's classes and modules that it has not been seen to name."""
        self._owners: set[int] = set()
        self._seen: dict[int, Any] = {}

    def walk(self, values: Iterable[Any]) -> Reach:
        self._walk([(Leaf(value), False) for value in values])
        is_all_jax = self.is_all_jax
        while leaves := [*self._sheltered, *self._take_named_members()]:
            self._sheltered = []
            self._walk([(leaf, True) for leaf in leaves])
        self.is_all_jax = is_all_jax
        return self

    def _walk(self, pending: list[tuple[Leaf, bool]]) -> None:
        while pending:
            leaf, in_library = pending.pop()
            value = leaf.value
            shadow = self._provenance.recall(*storage_of(leaf), value)
            if shadow or value in self._provenance.tracked or (is_array(value) and not in_library):
                self.operands.append(Operand(value, shadow))
                if in_library or packages.derives(type(leaf.container)):
                    self.in_libraries.add(id(value))
            elif type(value) is str:
                self._names.add(value)
            elif type(value) not in PLAIN_TYPES and id(value) not in self._seen:
                self._seen[id(value)] = value
                pending += self._parts(value, in_library=in_library)

    def _parts(self, value: Any, *, in_library: bool) -> list[tuple[Leaf, bool]]:
        kind = type(value)
        if is_array(value):
            return []
        if kind is types.ModuleType or issubclass(kind, type):
            self._note_members(value)
            return []
        if kind is custom.Op:
            # Its code is no part of the trace, but what that reads is.
            definition = value._definition
            self._sheltered += map(Leaf, (definition.source, *definition.platforms.values()))
            return []
        if kind is jax.tree_util.PyTreeDef:
            return [(Leaf(part), True) for part in (value.node_data(), *value.children())]
        if kind is types.FunctionType and self._follower.is_users(value):
            return [(leaf, False) for leaf in self._users_function(value)]
        if kind is types.FunctionType and self._follower.is_librarys(value):
            self._follower.meet(value)
            self._sheltered += closure_leaves(value)
            return []
        if kind in _BOUND_BUILTINS and type(value.__self__) is not types.ModuleType:
            # Such as `scores.get`.
            self.is_all_jax &= in_library
            return [(Leaf(value.__self__), in_library)]
        is_users = self._follower.follow_class(kind)
        if not self.opens_libraries and packages.derives(kind):
            return []
        is_followed = is_users or packages.derives(kind)
        if callable(value) and not is_followed and not issubclass(kind, _FORWARDING):
            name = qualified_name(value)
            if effect_of(name) not in _HARMLESS and not name.startswith(
                ("operator.", "_operator.")
            ):
                self.is_all_jax &= in_library and kind is not types.FunctionType
            if public_name(value):
                return []
            in_library = True
            if kind is types.FunctionType:
                return [(leaf, True) for leaf in closure_leaves(value)]
            if not is_jitted(value) and trees.open_level(value) is None:
                return [(Leaf(part), True) for part in trees.attributes(value).values()]
        extra = [Leaf(value.__func__)] if kind is types.MethodType else []
        level = open_input(value)
        pairs = zip(level.keys, level.values, strict=False) if level else ()
        leaves = [*extra, *(Leaf(part, value, key) for key, part in pairs)]
        if is_followed and (level is None or level.kind == "pytree"):
            # Its static attributes may hold functions of the user's.
            leaves += [Leaf(part) for part in trees.attributes(value).values()]
        if level is not None and level.kind == "pytree":
            self._sheltered.append(Leaf(level.maker))
        self._note_members(kind)
        if packages.derives(kind) and callable(value):
            self._sheltered += leaves
            return []
        return [(leaf, in_library and not is_users) for leaf in leaves]

    def _note_members(self, owner: Any) -> None:
        if type(owner) is types.ModuleType:
            owners = [owner] if is_user_module(owner) else []
        else:
            is_users = self._follower.follow_class(owner)
            owners = [base for base in owner.__mro__ if is_users and is_user_class(base)]
        for each in owners if self._entered is not None else ():
            if id(each) not in self._owners:
                self._owners.add(id(each))
                self._members += vars(each).items()

    def _take_named_members(self) -> list[Leaf]:
        named: list[Any] = []
        members, self._members = self._members, []
        for name, member in members:
            functions = list(functions_in(member))
            is_special = name.startswith("__") and name not in _NOT_CALLED_BY_CACHED_CODE
            if name in self._names or (functions and is_special):
                named += functions or [member]
            else:
                self._members.append((name, member))
        return list(map(Leaf, named))

    def _users_function(self, function: types.FunctionType) -> list[Leaf]:
        is_followed = self._follower.follow(function)
        self.is_all_jax &= is_followed
        if is_followed and (self._entered is None or id(function.__code__) in self._entered):
            return []
        if is_generated(function.__code__):
            return []
        self.has_unseen_code = True
        self._names.update(attribute_names(function.__code__))
        leaves = closure_leaves(function)
        named = attribute_names(function.__code__)
        leaves += (Leaf(op) for op in custom.registered().values() if op._is_among(named))
        namespace = function.__globals__
        for name in global_names(function.__code__):
            if name in namespace:
                if isinstance(value := namespace[name], type):
                    leaves += (Leaf(getattr(value, n, None)) for n in ("__init__", "__post_init__"))
                shadow = self._variables.read(namespace, name, value, self._span)
                if shadow is not None:
                    self.operands.append(Operand(value, shadow))
                else:
                    leaves.append(Leaf(value))
        return leaves


def closure_leaves(function: types.FunctionType) -> list[Leaf]:
    cells = [Leaf(value, function, name) for name, value in closure_values(function).items()]
    return [Leaf(function.__defaults__), Leaf(function.__kwdefaults__), *cells]


@functools.lru_cache(maxsize=512)
def global_names(code: types.CodeType) -> tuple[str, ...]:
    names = (step.argval for step in instructions(code) if step.opname == "LOAD_GLOBAL")
    return tuple(dict.fromkeys(names))


@functools.lru_cache(maxsize=512)
def attribute_names(code: types.CodeType) -> frozenset[str]:
    """With its strings, since a method may be called by name."""
    steps = (step for step in instructions(code) if step.opname != "LOAD_GLOBAL")
    return frozenset(step.argval for step in steps if type(step.argval) is str)
