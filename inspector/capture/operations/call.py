"""A call that is about to be made."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import types
from typing import Any

from inspector.capture.state.provenance import Operand
from inspector.frameworks import packages
from inspector.ir import tree as trees
from inspector.ir.meta import is_array
from inspector.ir.origins import is_user_class
from inspector.ir.source import Span
from inspector.rules.custom.table import unwrapped
from inspector.rules.jax_internals import transform_name

_ROUTINES = (types.FunctionType, types.MethodType, types.BuiltinFunctionType)


@dataclasses.dataclass
class Call:
    callee: Operand
    span: Span
    text: str
    """The callee in the user's words."""
    receiver: Operand | None = None
    method: str = ""
    args: list[Operand] = dataclasses.field(default_factory=list)
    kwargs: dict[str, Operand] = dataclasses.field(default_factory=dict)
    is_collected: bool = False
    """Its first argument is a list that fills as the callee drains an iterator."""

    def __post_init__(self) -> None:
        """`a.f` is a method only if it is bound to `a`; one of JAX's may not show that."""
        function, receiver = self.callee.value, self.receiver
        is_bound = type(function) in (types.MethodType, types.BuiltinFunctionType)
        owner = function.__self__ if is_bound else None
        if owner is not None and type(owner) is not types.ModuleType:
            if receiver is None or receiver.value is not owner:
                is_forwarded = is_array(owner) and self.method and hasattr(owner, self.method)
                self.receiver = Operand(owner)
                self.method = self.method if is_forwarded else function.__name__.lstrip("_")
        elif receiver is not None and not type(receiver.value).__module__.startswith("jax"):
            self.receiver = None

    @property
    def operands(self) -> list[Operand]:
        return [*self.args, *self.kwargs.values()]

    @property
    def first(self) -> Operand:
        return self.args[0] if self.args else Operand(None)

    @property
    def owner(self) -> Any:
        return self.receiver.value if self.receiver else None

    def by_parameter(self, code: types.CodeType, bound: int) -> dict[str, Operand]:
        """The arguments that go to named parameters, where the first `bound` are already taken."""
        names = code.co_varnames
        keywords = names[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
        positional = dict(zip(names[bound : code.co_argcount], self.args, strict=False))
        return positional | {name: value for name, value in self.kwargs.items() if name in keywords}

    def by_position(self, code: types.CodeType, bound: int) -> dict[str, Operand]:
        """The arguments that go to a `*args` parameter, as `args[0]` and so on."""
        if not code.co_flags & inspect.CO_VARARGS or bound > code.co_argcount:
            return {}
        name = code.co_varnames[code.co_argcount + code.co_kwonlyargcount]
        rest = self.args[code.co_argcount - bound :]
        return {f"{name}[{position}]": operand for position, operand in enumerate(rest)}


def decorated_call(callee: Any) -> Any:
    """For an object of the user's whose `__call__` is jitted, say, that method; else the callee."""
    callee = unwrapped(callee)
    kind = type(callee)
    if kind in _ROUTINES or issubclass(kind, type) or not is_user_class(kind):
        return callee
    method = inspect.getattr_static(kind, "__call__", None)
    is_wrapped = "__wrapped__" in trees.attributes(method) or packages.derives(type(method))
    is_followed = type(method) is types.FunctionType and not transform_name(method)
    return types.MethodType(method, callee) if is_wrapped and not is_followed else callee


def python_function(callee: Any) -> tuple[types.FunctionType | None, int | None]:
    """The function that a call runs first, and how many of its parameters are already bound."""
    kind = type(callee)
    if kind is types.FunctionType:
        return callee, 0
    if issubclass(kind, functools.partial):
        return python_function(callee.func)[0], None
    if kind is types.MethodType:
        function = callee.__func__
        if type(function) is not types.FunctionType:
            return python_function(function)[0], None
    elif issubclass(kind, type):
        function = inspect.getattr_static(callee, "__init__", None)
    else:
        function = inspect.getattr_static(kind, "__call__", None)
    return (function, 1) if type(function) is types.FunctionType else (None, None)
