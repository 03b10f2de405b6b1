"""Decide what to record for a call."""

from __future__ import annotations

import functools
import types
from typing import Any

import jax
import numpy as np

from inspector.capture.functions import Follower
from inspector.capture.library.boundary import LibraryCall
from inspector.capture.library.routes import without_wrappers
from inspector.capture.operations import extremes, placement, sequences, stops
from inspector.capture.operations.arguments import Arguments
from inspector.capture.operations.call import Call, decorated_call, python_function
from inspector.capture.operations.custom import CalledOps, CustomCall
from inspector.capture.operations.grids import OnGrid
from inspector.capture.operations.measures import Measuring, guard_shapes
from inspector.capture.operations.moves import Moving
from inspector.capture.operations.operators import Operators
from inspector.capture.operations.pending import Followed, Pending
from inspector.capture.operations.reach import Reach
from inspector.capture.operations.recorded import Draining, Recorded
from inspector.capture.operations.saving import Saver
from inspector.capture.operations.staged import Staged
from inspector.capture.operations.staging import Stager
from inspector.capture.recovery.description import Describer
from inspector.capture.retraces.watch import Watch
from inspector.capture.rewrite.syntax import SUSPENDS
from inspector.capture.state.provenance import Operand, Picked, Provenance
from inspector.capture.state.variables import Variables
from inspector.frameworks import layers, packages
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo, is_array, is_generator, is_ndarray
from inspector.ir.nodes import Operation
from inspector.ir.source import Span
from inspector.ir.tree import PLAIN_TYPES
from inspector.rules import effects, jax_internals
from inspector.rules.custom import table as custom
from inspector.rules.effects import Callee, Effect
from inspector.rules.names import public_name, qualified_name

# Functions of these types hold no arrays and no state of their own.
_STATELESS = (
    type,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodType,
    np.ufunc,
    type(np.concatenate),
    type(np.random.default_rng),
)
# The other functions of `np.random` are bound methods of the global generator.
_GLOBAL_METHODS = {
    id(np.random.seed): "seed",
    id(np.random.sample): "random_sample",
    id(np.random.ranf): "random_sample",
}


@functools.lru_cache(maxsize=512)
def method_operation(name: str) -> Operation:
    def call(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, name)(*args, **kwargs)

    return Operation(name, "method", call)


@functools.cache
def _at_method(name: str) -> Operation:
    def call(array: Any, index: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(array.at[index], name)(*args, **kwargs)

    return Operation(f"at.{name}", "method", call)


class Calls:
    def __init__(self, provenance: Provenance, follower: Follower, variables: Variables) -> None:
        self._provenance = provenance
        self._follower = follower
        self._variables = variables
        self.ops = CalledOps(provenance, follower)
        self.saver = Saver(provenance, variables)
        self.watch = Watch(follower)
        self.operators = Operators(provenance, follower, self.saver)
        self.stager = Stager(
            provenance, self.reach, Describer(provenance.graph, follower), self.saver
        )

    def reach(self, span: Span, entered: set[int] | None = None) -> Reach:
        return Reach(self._follower, self._provenance, self._variables, span, entered)

    def _arguments(self, call: Call, *first: Operand) -> Arguments:
        return Arguments(self._provenance, call.span, [*first, *call.args], call.kwargs)

    def _is_followed(self, callee: Any) -> bool:
        function = python_function(callee)[0]
        return function is not None and self._follower.follow(function)

    def begin(self, call: Call) -> Pending | None:
        call.callee = call.callee._replace(value=decorated_call(call.callee.value))
        return (
            self._draw(call)
            or self._array_method(call)
            or self._into_library(call)
            or self._users(call)
            or self._library(call)
        )

    def begin_in_library(self, call: Call) -> Pending | None:
        """For a call that a followed library makes, of a function that is not followed."""
        return self._array_method(call) or self._library(call)

    def _into_library(self, call: Call) -> Pending | None:
        callee = call.callee.value
        function = python_function(callee)[0]
        function = function and without_wrappers(function, self._follower.is_followed)
        if issubclass(type(callee), type):
            if not packages.derives(callee) or issubclass(callee, BaseException):
                return None
            home = callee.__module__
        elif function is not None and self._follower.is_librarys(function):
            home = function.__globals__["__name__"]
        else:
            return None
        self._follower.meet(callee)
        self.watch.announce(call)
        held = [Operand(callee)] if type(callee) is functools.partial else []
        is_trusted = home.partition(".")[0] in packages.ADAPTED or self._follower.follow_class(
            callee if isinstance(callee, type) else type(callee)
        )
        operands = [*held, *call.operands]
        is_layer = issubclass(type(callee), type) and layers.framework_of(callee) is not None
        return self.saver.around(
            call,
            lambda: LibraryCall(
                self._provenance,
                call.span,
                call.text,
                operands,
                is_trusted=is_trusted,
                makes_a_layer=is_layer,
            ),
        )

    def _draw(self, call: Call) -> Pending | None:
        generator, method = call.owner, call.method
        if id(call.callee.value) in _GLOBAL_METHODS:
            generator, method = effects.GLOBAL_GENERATOR, _GLOBAL_METHODS[id(call.callee.value)]
        if not is_generator(generator):
            return None
        if generator is effects.GLOBAL_GENERATOR and generator not in self._provenance.tracked:
            self._variables.add_input("numpy.random", generator, call.span)
        effect = _seeding_effect(call) if method == "seed" else Effect.COMPUTES
        callee = Callee(method_operation(method), f"numpy.random.{method}", effect)
        return Recorded(callee, self._arguments(call, Operand(generator)))

    def _array_method(self, call: Call) -> Pending | None:
        owner, method = call.owner, call.method
        if target := jax_internals.at_target(owner):
            callee = Callee(_at_method(method), f"jax.at.{method}", Effect.COMPUTES)
            index = Operand(target[1], self._provenance.recall(owner, "index", target[1]))
            return Recorded(callee, self._arguments(call, Operand(target[0]), index))
        if call.receiver is None or not self._provenance.is_array(owner):
            return None
        if method == "resize":
            # NumPy refuses to resize an array that anything else refers to.
            self._provenance.forget(owner, call.span)
        name = f"{'ndarray' if MetaInfo.of(owner).is_numpy else 'jax.Array'}.{method}"
        effect = Effect.UNKNOWN if method.startswith("__") else effects.effect_of(name)
        if method == "resize" or effect is Effect.INSPECTS:
            return Pending()
        return Recorded(
            Callee(method_operation(method), name, effect), self._arguments(call, call.receiver)
        )

    def _users(self, call: Call) -> Pending | None:
        callee = call.callee.value
        if self._names_a_scope_for_users(callee):
            return Followed(self._provenance, call.span, call.operands)
        is_class = issubclass(type(callee), type) and self._follower.follow_class(callee)
        is_followed = self._is_followed(callee)
        if not (is_class or is_followed):
            return None
        if isinstance(callee, functools.partial):
            self._provenance.escape(Operand((callee.args, callee.keywords)), call.span)
        function, bound = python_function(callee)
        arguments = {}
        if (
            is_followed
            and function
            and bound is not None
            and not function.__code__.co_flags & SUSPENDS
        ):
            arguments = call.by_parameter(function.__code__, bound)
            arguments |= call.by_position(function.__code__, bound)
        return Followed(self._provenance, call.span, call.operands, function, arguments)

    def _names_a_scope_for_users(self, callee: Any) -> bool:
        function = python_function(callee)[0]
        is_scope = function is not None and jax_internals.only_names_a_scope(function)
        return is_scope and self._is_followed(getattr(function, "__wrapped__", None))

    def effect(self, callee: Any, first_argument: Any) -> tuple[str, Effect]:
        name = qualified_name(callee)
        if name in effects.MAPPERS:
            return name, self._mapper_effect(name, first_argument)
        if issubclass(type(callee), type) and issubclass(callee, (BaseException, tuple)):
            return name, Effect.MOVES
        is_users = type(callee) is types.FunctionType and self._follower.is_users(callee)
        if is_users or callee in self._provenance.tracked:
            return name, Effect.UNKNOWN
        return name, effects.effect_of(name)

    def _mapper_effect(self, name: str, function: Any) -> Effect:
        first = python_function(function)[0]
        if self._is_followed(function) or (first and self._follower.is_librarys(first)):
            return Effect.MOVES
        if name.startswith("jax."):
            return Effect.STAGES
        is_pure = name == "functools.reduce" and placement.is_plain(function)
        return Effect.COMPUTES if is_pure else Effect.UNKNOWN

    def _custom(self, call: Call) -> Pending:
        function, args, kwargs = call.callee.value, call.args, call.kwargs
        while type(function) is functools.partial:
            self._provenance.escape(Operand((function.args, function.keywords)), call.span)
            args = [*map(Operand, function.args), *args]
            kwargs = {key: Operand(value) for key, value in function.keywords.items()} | kwargs
            function = function.func
        op = custom.op_for(function)
        assert op is not None
        hidden = self.reach(call.span, set()).walk([op]).operands
        self.ops.note(op, call.span)
        arguments = Arguments(self._provenance, call.span, args, kwargs)
        return CustomCall(function, op, arguments, hidden)

    def _library(self, call: Call) -> Pending | None:
        provenance, first = self._provenance, call.first
        if custom.op_under(call.callee.value) is not None:
            return self._custom(call)
        name, effect = self.effect(call.callee.value, first.value)
        if name == "builtins.abs" and len(call.operands) == 1:
            return self.operators.operator("abs", call.args, call.span)
        if pending := extremes.for_call(provenance, name, call):
            return pending
        is_plain_function = type(first.value) is types.FunctionType
        if (
            name == "numpy.fromfunction"
            and OnGrid.fits(call)
            and is_plain_function
            and self._is_followed(first.value)
        ):
            return OnGrid(provenance, call)
        if effect is Effect.INSPECTS:
            if name not in effects.MEASURING or not provenance.measure(first, call.span):
                return self._inspection(call, name)
            effect = Effect.COMPUTES
        if effect is Effect.MOVES and (pending := sequences.for_call(provenance, name, call)):
            return pending
        if effect is Effect.REFLECTS and effects.reaches_variables(name, first.value):
            provenance.graph.refuse(name.rpartition(".")[2], call.span)
        key = call.kwargs.get("key") if name in effects.DRAINING else None
        is_keyed = key is not None and self._is_followed(key.value)
        if effect in (Effect.MOVES, Effect.REFLECTS) or is_keyed:
            moving = Moving(provenance, call, name)
            moving.reads_callbacks = is_keyed
            return moving
        is_staged = effect is Effect.STAGES
        pending = (
            self._written_in_jax(call, name) if is_staged else self._record(call, name, effect)
        )
        pending.stops_gradients = stops.stops_gradients(call, name)
        return pending

    def _inspection(self, call: Call, name: str) -> Pending | None:
        provenance, last = self._provenance, name.rpartition(".")[2]
        if type(call.first.shadow) is Picked:
            provenance.drop_shadow(call.first, call.span)
        if last in ("ndim", "isscalar"):
            provenance.graph.sizes.note_rank(provenance.peek(call.first))
        reads_shapes = last in ("typeof", "einsum_path")
        if name not in effects.MEASURING and not reads_shapes:
            return None
        if last == "len":
            return Measuring.of(provenance, call.first, 0)
        if (
            not reads_shapes
            and len(call.args) == 1 == len(call.operands)
            and is_array(call.first.value)
        ):
            return Measuring.of(provenance, call.first, last)
        guard_shapes(provenance, [operand.value for operand in call.operands], call.span)
        return None

    def _written_in_jax(self, call: Call, name: str) -> Pending:
        provenance, callee = self._provenance, call.callee.value
        leaves = [leaf.value for operand in call.operands for leaf in provenance.leaves(operand)]
        others = [leaf for leaf in leaves if not provenance.is_array(leaf)]
        is_plain = all(_is_setting(leaf) for leaf in others) and not any(
            callable(o.value) and not _is_setting(o.value) for o in call.operands
        )
        is_numpys = name.startswith("einops.") and any(map(is_ndarray, leaves))
        if public_name(callee) and is_plain and (is_numpys or name.startswith("jax.")):
            return self._record(call, name, Effect.COMPUTES)
        reach = self.reach(call.span).walk([callee, *(operand.value for operand in call.operands)])
        is_jitted = jax_internals.is_jitted(callee)
        if not (reach.is_all_jax or is_jitted):
            return self._record(call, name, Effect.UNKNOWN)
        if is_jitted and jax_internals.donates(callee):
            self._variables.before_donation(leaves)
        return self.saver.around(call, lambda: self._staged(call))

    def _staged(self, call: Call) -> Staged:
        given = call.span, call.args, call.kwargs
        arguments = Arguments(self._provenance, *given, self._open_for_jax)
        watched = self.watch.begin(call)
        return Staged(self.stager, call.callee.value, call.text, arguments, watched)

    def _open_for_jax(self, value: Any) -> trees.Level | None:
        """An object that is no pytree is static, and a copy of it would miss JAX's cache."""
        level = self._provenance.open_argument(value)
        is_static = level and level.kind == "object" and not jax.tree_util.is_tree_node(type(value))
        return None if is_static else level

    def _record(self, call: Call, name: str, effect: Effect) -> Pending:
        function, owner = call.callee.value, call.owner
        operation, first = Operation(name.removeprefix("builtins."), "function", function), []
        is_pure = effect is Effect.COMPUTES
        if name in effects.MAKES_A_GENERATOR:
            effect, is_pure = _seeding_effect(call), True
        elif call.receiver is not None and not (public_name(owner) or isinstance(owner, type)):
            operation, first = method_operation(call.method), [call.receiver]
            is_pure &= type(owner) in (*PLAIN_TYPES, list, tuple)
        elif type(function) is np.poly1d:
            operation, first = method_operation("__call__"), [call.callee]
        elif not public_name(function) and not isinstance(function, _STATELESS):
            first, is_pure = [call.callee], False
        if effect is not Effect.SHOWS and (hidden := self._hidden_operands(call)):
            first, is_pure = [*first, *hidden], False
        if effect is Effect.COMPUTES and not is_pure:
            effect = Effect.UNKNOWN
        arguments = self._arguments(call, *first)
        for kind in trees.object_types(arguments.form):
            # The library may call their methods.
            self._follower.follow_class(kind)
        is_users = type(function) is types.FunctionType and self._follower.is_users(function)
        callee = Callee(operation, name, effect, "no-source" if is_users else "unknown")
        return (Draining if call.is_collected else Recorded)(callee, arguments)

    def _hidden_operands(self, call: Call) -> list[Operand]:
        """What the functions in a call can read and write without a hook seeing it."""
        given = [] if call.receiver else [call.callee]
        leaves = [leaf for o in (*given, *call.operands) for leaf in self._provenance.leaves(o)]
        functions = [leaf.value for leaf in leaves if callable(leaf.value)]
        return self.reach(call.span).walk(functions).operands


def _seeding_effect(call: Call) -> Effect:
    is_seeded = any(operand.value is not None for operand in call.operands)
    return Effect.COMPUTES if is_seeded else Effect.VARIES


def _is_setting(value: Any) -> bool:
    return placement.is_plain(value) and (isinstance(value, type) or not callable(value))
