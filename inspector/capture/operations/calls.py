"""Decide what to record for a call."""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any

import numpy as np

from inspector.capture.functions import Follower
from inspector.capture.operations import placement
from inspector.capture.operations.operators import Operators
from inspector.capture.operations.pending import FillsDict, Followed, Moving, Pending
from inspector.capture.operations.reach import Reach
from inspector.capture.operations.recorded import Recorded
from inspector.capture.operations.staged import Staged, Stager
from inspector.capture.state.graph import is_exact
from inspector.capture.state.provenance import Operand, Provenance
from inspector.capture.state.variables import Variables
from inspector.ir.meta import MetaInfo, is_generator
from inspector.ir.nodes import Operation, Symbol
from inspector.ir.source import Span
from inspector.ir.tree import PLAIN_TYPES, attributes
from inspector.rules import effects, jax_internals
from inspector.rules.effects import Effect
from inspector.rules.names import public_name, qualified_name

_SIZE_FUNCTIONS = frozenset(
    {"builtins.len", "numpy.shape", "numpy.size", "jax.numpy.shape", "jax.numpy.size"}
)
_HARMLESS_MAGICS = frozenset(
    [
        "matplotlib",
        "config",
        "pip",
        "conda",
        "env",
        "pwd",
        "cd",
        "ls",
        "who",
        "whos",
        "load_ext",
        "reload_ext",
        "autoreload",
        "xmode",
    ]
)
_MAKES_GENERATOR = frozenset({"default_rng", "RandomState"})


@functools.lru_cache(maxsize=512)
def _method(name: str) -> Operation:
    def call(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, name)(*args, **kwargs)

    return Operation(name, "method", call)


@functools.cache
def _at_method(name: str) -> Operation:
    def call(array: Any, index: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(array.at[index], name)(*args, **kwargs)

    return Operation(f"at.{name}", "method", call)


class Call:
    """A call that is about to be made."""

    def __init__(
        self, callee: Operand, receiver: Operand | None, method: str, span: Span, callee_span: Span
    ) -> None:
        self.callee, self.span, self._callee_span = callee, span, callee_span
        self.args: list[Operand] = []
        self.kwargs: dict[str, Operand] = {}
        function = callee.value
        is_bound = type(function) in (types.MethodType, types.BuiltinFunctionType)
        owner = getattr(function, "__self__", None) if is_bound else None
        if owner is not None and type(owner) is not types.ModuleType:
            if receiver is None or receiver.value is not owner:
                receiver, method = Operand(owner), function.__name__.lstrip("_")
        elif receiver is not None and not type(receiver.value).__module__.startswith("jax"):
            receiver = None
        self.receiver, self.method = receiver, method

    @property
    def text(self) -> str:
        """The callee in the user's words."""
        return self._callee_span.one_line(40)

    @property
    def operands(self) -> list[Operand]:
        return [*self.args, *self.kwargs.values()]


class Calls:
    def __init__(self, provenance: Provenance, follower: Follower, variables: Variables) -> None:
        self._provenance = provenance
        self._follower = follower
        self._variables = variables
        self.operators = Operators(provenance, follower)
        self.stager = Stager(provenance, self._reach)

    def _reach(self, span: Span, entered: set[int] | None = None) -> Reach:
        return Reach(self._follower, self._provenance, self._variables, span, entered)

    def begin(self, call: Call) -> Pending | None:
        return (
            self._array_method(call) or self._users(call) or self._library(call, call.callee.value)
        )

    def _array_method(self, call: Call) -> Pending | None:
        provenance, receiver, name = self._provenance, call.receiver, call.method
        if public_name(call.callee.value) == "numpy.random.seed":
            receiver, name = Operand(effects.GLOBAL_GENERATOR), "seed"
        if receiver is None:
            return None
        owner = receiver.value
        if target := jax_internals.at_target(owner):
            args = [*map(Operand, target), *call.args]
            return Recorded(
                provenance,
                call.span,
                _at_method(name),
                f"jax.at.{name}",
                Effect.COMPUTES,
                args,
                call.kwargs,
            )
        if is_generator(owner):
            if owner is effects.GLOBAL_GENERATOR and owner not in provenance.tracked:
                self._variables.add_input("numpy.random", owner, call.span)
            is_unseeded = name == "seed" and all(o.value is None for o in call.operands)
            key, effect = f"numpy.random.{name}", Effect.VARIES if is_unseeded else Effect.COMPUTES
        elif not provenance.is_array(owner):
            return None
        elif name in ("block_until_ready", "copy_to_host_async", "devices", "is_deleted", "delete"):
            return Pending()
        elif name == "resize":
            # NumPy refuses to resize an array that anything else refers to.
            provenance.forget(owner)
            return Pending()
        else:
            key = f"{'ndarray' if MetaInfo.of(owner).is_numpy else 'jax'}.{name}"
            effect = effects.effect_of(key) if not name.startswith("__") else Effect.UNKNOWN
        return Recorded(
            provenance, call.span, _method(name), key, effect, [receiver, *call.args], call.kwargs
        )

    def _users(self, call: Call) -> Pending | None:
        function, bound = self._python_function(call.callee.value)
        is_class = isinstance(call.callee.value, type) and self._follower.follow_class(
            call.callee.value
        )
        is_followed = function is not None and self._follower.follow(function)
        if not (is_class or is_followed):
            return None
        if type(callee := call.callee.value) is functools.partial:
            self._provenance.escape(Operand((callee.args, callee.keywords)), call.span)
        arguments = {}
        if function is not None and is_followed and bound is not None:
            code = function.__code__
            if not code.co_flags & (
                inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
            ):
                arguments = dict(
                    zip(code.co_varnames[bound : code.co_argcount], call.args, strict=False)
                )
                named = code.co_varnames[
                    code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount
                ]
                arguments |= {name: value for name, value in call.kwargs.items() if name in named}
        return Followed(self._provenance, call.span, call.operands, function, arguments)

    def _python_function(self, callee: Any) -> tuple[types.FunctionType | None, int | None]:
        """The function that a call runs first, and how many of its parameters are already bound."""
        kind = type(callee)
        if kind is types.FunctionType:
            return callee, 0
        if kind is functools.partial:
            return self._python_function(callee.func)[0], None
        if kind is types.MethodType:
            function = callee.__func__
        elif isinstance(callee, type):
            function = inspect.getattr_static(callee, "__init__", None)
        else:
            function = inspect.getattr_static(kind, "__call__", None)
        return (function, 1) if type(function) is types.FunctionType else (None, None)

    def effect(self, callee: Any, first_argument: Any) -> tuple[str, Effect]:
        name = qualified_name(callee)
        if name in effects.MAPPERS:
            function = self._python_function(first_argument)[0]
            is_followed = function is not None and self._follower.follow(function)
            if is_followed or name.startswith("jax."):
                return name, Effect.MOVES if is_followed else Effect.STAGES
            is_pure = name == "functools.reduce" and placement.is_plain(first_argument)
            return name, Effect.COMPUTES if is_pure else Effect.UNKNOWN
        if (
            isinstance(callee, type)
            and issubclass(callee, (BaseException, tuple))
            and name != "builtins.tuple"
        ):
            return name, Effect.MOVES
        if type(callee) is types.FunctionType and self._follower.is_users(callee):
            return name, Effect.UNKNOWN
        return name, effects.effect_of(name)

    def _library(self, call: Call, callee: Any) -> Pending | None:
        provenance, span = self._provenance, call.span
        first = call.args[0] if call.args else Operand(None)
        name, effect = self.effect(callee, first.value)
        if call.callee.shadow or callee in provenance.tracked:
            effect = Effect.UNKNOWN
        if name == "builtins.abs" and len(call.operands) == 1:
            return self.operators.operator("abs", call.args, span)
        if effect is Effect.INSPECTS:
            if name not in _SIZE_FUNCTIONS or not provenance.measure(first, span):
                return None
            effect = Effect.COMPUTES
        if effect is Effect.REFLECTS:
            is_harmless = (
                type(first.value) is str and "magic" in name and first.value in _HARMLESS_MAGICS
            )
            if not (is_harmless or (name == "builtins.vars" and call.args)):
                provenance.graph.refuse(name.rpartition(".")[2], span)
            effect = Effect.MOVES
        if (
            name in effects.DRAINING
            and "key" in call.kwargs
            and not placement.is_plain(call.kwargs["key"].value)
        ):
            self._move(call, name)
            return Moving(reads_callbacks=True)
        if effect is Effect.MOVES:
            self._move(call, name)
            if name.endswith(("dict", "Dict", ".update", ".fromkeys")):
                return FillsDict(provenance, span, call.receiver and call.receiver.value)
            return Moving()
        reach = self._reach(span).walk(
            [callee, *(o.value for o in call.operands if not provenance.is_array(o.value))]
        )
        if effect is Effect.STAGES:
            is_first_order = (
                public_name(callee) and name.startswith("jax.") and self._are_plain(call)
            )
            if not is_first_order and (reach.is_all_jax or jax_internals.is_jitted(callee)):
                return self._stage(call, name)
            effect = Effect.COMPUTES if is_first_order else Effect.UNKNOWN
        return self._record(call, name, effect, reach)

    def _are_plain(self, call: Call) -> bool:
        provenance = self._provenance
        leaves = (leaf for operand in call.operands for leaf in provenance.leaves(operand))
        return all(
            provenance.is_array(leaf.value)
            or (
                placement.is_plain(leaf.value)
                and (isinstance(leaf.value, type) or not callable(leaf.value))
            )
            for leaf in leaves
        )

    def _move(self, call: Call, name: str) -> None:
        provenance, span, receiver = self._provenance, call.span, call.receiver
        owner = receiver.value if receiver else None
        if (
            name == "builtins.list.append"
            and call.args
            and owner not in provenance.tracked
            and type(owner) is list
        ):
            provenance.remember(owner, len(owner), call.args[0])
            return
        if receiver is not None:
            provenance.open_up(owner, span)
        if name in ("builtins.getattr", "builtins.setattr") and call.args:
            tracked = provenance.tracked.get(call.args[0].value)
            if tracked is not None:
                provenance.steer(call.args[0], span)
        for position, operand in enumerate(call.operands):
            value = operand.value
            is_key = position == 0 and isinstance(owner, dict) and not name.endswith(".update")
            is_count = provenance.is_array(value) and is_exact(MetaInfo.of(value))
            is_object = (
                not provenance.is_array(value)
                and not is_generator(value)
                and type(value) is not float
                and value in provenance.tracked
            )
            if is_key or is_object or (is_count and not name.startswith(_STORES_ITS_ARGUMENTS)):
                provenance.steer(operand, span)
            else:
                provenance.escape(operand, span)

    def _stage(self, call: Call, name: str) -> Pending:
        callee = call.callee.value
        if jax_internals.is_jitted(callee) and jax_internals.donates(callee):
            leaves = [leaf.value for o in call.operands for leaf in self._provenance.leaves(o)]
            self._variables.before_donation(leaves)
        label = _label(callee)
        # One that calls the user's functions turns out to be a transform in any case.
        is_transform = label is not None and not label.startswith(("jax.tree", "optax", "einops"))
        return Staged(
            self.stager,
            call.span,
            label or call.text,
            callee,
            call.args,
            call.kwargs,
            is_transform=is_transform,
        )

    def _record(self, call: Call, name: str, effect: Effect, reach: Reach) -> Pending:
        callee, args = call.callee.value, call.args
        operation = Operation(name.removeprefix("builtins."), "function", callee)
        owner = call.receiver.value if call.receiver else callee
        if name.rpartition(".")[2] in _MAKES_GENERATOR and name.startswith("numpy.random"):
            is_seeded = any(operand.value is not None for operand in call.operands)
            effect = Effect.COMPUTES if is_seeded else Effect.VARIES
        elif call.receiver is not None and not (public_name(owner) or isinstance(owner, type)):
            operation, args = _method(call.method), [call.receiver, *args]
            if effect is Effect.COMPUTES and type(owner) not in (*PLAIN_TYPES, list, tuple):
                effect = Effect.UNKNOWN
        elif not public_name(callee) and not _is_stateless(callee):
            # An object that is called may hold arrays and state of its own.
            args, effect = (
                [call.callee, *args],
                effect if effect is Effect.SHOWS else Effect.UNKNOWN,
            )
        if effect is Effect.UNKNOWN and reach.has_unfollowed:
            # Code without hooks can read, and write, all that it can name.
            args = [*args, *reach.operands]
        kind = Draining if name in effects.DRAINING else Recorded
        return kind(self._provenance, call.span, operation, name, effect, args, call.kwargs)


_STORES_ITS_ARGUMENTS = (
    "builtins.dict",
    "builtins.setattr",
    "jax.",
    "types.",
    "dataclasses.",
    "functools.",
    "collections.deque.append",
)


def _is_stateless(callee: Any) -> bool:
    kinds = (type, types.FunctionType, types.BuiltinFunctionType, types.MethodType, np.ufunc)
    return isinstance(callee, (*kinds, type(np.concatenate), type(np.random.default_rng)))


def _label(callee: Any) -> str | None:
    """`jit(step)` for a jitted function, and `grad(loss)` for what `jax.grad(loss)` returned."""
    wrapped = attributes(callee).get("__wrapped__")
    transform = wrapped is not None and jax_internals.transform_name(callee)
    if public_name(callee) or not transform:
        return public_name(callee)
    inner = _label(wrapped) or getattr(wrapped, "__name__", type(wrapped).__name__).strip("<>")
    return f"{transform}({inner})"


class Collected:
    """Stands in the arguments for an iterator whose items are noted as the callee takes them."""

    def __init__(self, provenance: Provenance, span: Span) -> None:
        self.items: list[Any] = []
        self._provenance, self._span = provenance, span

    def note(self, item: Any) -> None:
        symbol = self._provenance.symbol(Operand(item), self._span)
        if symbol is not None and symbol.meta.is_array:
            # Its meta holds its place, so that the array itself can be freed.
            self._provenance.remember(self.items, len(self.items), Operand(symbol.meta, symbol))
            item = symbol.meta
        self.items.append(item)


class Draining(Recorded):
    """`sum(x for ...)` and its like, recorded as if they had been given a list."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.reads_callbacks = False

    def entered(self, code: types.CodeType) -> dict[str, Operand]:
        return {}

    def finish(self, result: Any) -> Symbol | None:
        self.read_operands()
        return super().finish(result)
