"""What a call or an attribute may do to arrays that are not filled yet."""

from __future__ import annotations

import abc
import enum
import functools
import inspect
import types
from typing import Any, NamedTuple

import numpy as np

from inspector.capture.deferred import reach
from inspector.capture.deferred.templates import SCALAR_TYPES
from inspector.capture.functions import Follower, functions_in
from inspector.capture.operations import calls
from inspector.capture.operations.call import python_function
from inspector.capture.operations.operators import operator_operation
from inspector.ir.meta import is_generator
from inspector.ir.nodes import Operation
from inspector.ir.origins import is_generated, is_user_class
from inspector.ir.tree import PLAIN_TYPES
from inspector.rules import effects
from inspector.rules.effects import Effect
from inspector.rules.names import public_name, qualified_name


class Conduct(enum.Enum):
    HARMLESS = enum.auto()
    """It has hooks, or looks into nothing."""
    STORES = enum.auto()
    """A container's method, which reads at most its first argument, as a key or a position."""
    ITERATES = enum.auto()
    TELLS_TIME = enum.auto()
    NUMPYS = enum.auto()
    """The device may be able to take it. Else NumPy reads its arguments, and writes some."""
    READS = enum.auto()
    READS_AND_WRITES = enum.auto()
    UNKNOWN = enum.auto()


class Callee(NamedTuple):
    conduct: Conduct
    name: str = ""
    operation: Operation | None = None
    has_owner: bool = False
    """Whether the object that it is bound to is an operand."""


_HOOKED, _UNKNOWN = Callee(Conduct.HARMLESS), Callee(Conduct.UNKNOWN)


def _names(text: str) -> frozenset[str]:
    groups = (group.split(":") for group in text.split(";"))
    return frozenset(f"{m}.{n}" for ms, ns in groups for m in ms.split() for n in ns.split())


_HARMLESS = _names(
    """builtins: isinstance issubclass type id callable slice super object; types: SimpleNamespace;
    functools: partial; numpy: errstate finfo iinfo isscalar issubdtype;
    builtins.list collections.deque: append appendleft clear copy reverse popleft;
    builtins.dict collections.OrderedDict collections.defaultdict: items keys values copy clear"""
)
_STORING = _names(
    """builtins.list collections.deque: pop insert;
    builtins.dict collections.OrderedDict collections.defaultdict: get pop setdefault"""
)
_ITERATING = _names(
    """builtins: list tuple zip enumerate reversed iter next len range; builtins.list: extend;
    itertools: product combinations permutations islice repeat count;
    numpy: shape ndim size iscomplexobj isrealobj"""
)
_CLOCKS = _names(
    "time: time time_ns perf_counter perf_counter_ns monotonic monotonic_ns process_time"
)
_READING_PACKAGES = ("builtins.", "math.", "cmath.", "jax.", "copy.", "statistics.", "ufunc.")
_HARMLESS_OF_ARRAYS = frozenset(
    [
        "shape",
        "ndim",
        "size",
        "dtype",
        "itemsize",
        "nbytes",
        "strides",
        "base",
        "flags",
        "device",
        "T",
        "mT",
        "real",
        "imag",
    ]
)
_HARMLESS_OF_SCALARS = _HARMLESS_OF_ARRAYS - {"T", "mT", "real", "imag"}
_PLAIN_BASES = (object, tuple, abc.ABC, types.SimpleNamespace)
_PLAIN_MEMBERS = (
    types.FunctionType, types.MemberDescriptorType, types.MethodDescriptorType,
    types.ClassMethodDescriptorType, types.WrapperDescriptorType, staticmethod, classmethod,
    type(Callee.name),
)  # fmt: skip
_FUNCTIONS = (np.ufunc, type(np.concatenate), types.BuiltinFunctionType, types.FunctionType)
_CONTAINERS = reach.SEQUENCES | reach.MAPPINGS | {set, frozenset}
_MISSING = object()


def may_be_numpys(value: Any) -> bool:
    """A quick test, which is true of all that `Callees` takes for `NUMPYS`."""
    kind = type(value)
    if kind is types.FunctionType:
        return str(value.__globals__.get("__name__")).startswith(("numpy", "scipy"))
    if kind is types.BuiltinFunctionType:
        owner = type(value.__self__)
        is_method = owner is np.ndarray or owner is np.ufunc or owner in SCALAR_TYPES
        return is_method or value is abs or value.__module__ == "numpy"
    return kind in _FUNCTIONS


class Callees:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._members: dict[tuple[type, str, bool], bool] = {}

    def classify(self, callee: Any) -> Callee:
        kind = type(callee)
        if kind is types.BuiltinFunctionType:
            holder = type(callee.__self__)
            if holder is np.ndarray or holder in SCALAR_TYPES:
                return _array_method(callee.__name__)
        if issubclass(kind, type) and is_user_class(callee):
            return _HOOKED if self._builds_plainly(callee) else _UNKNOWN
        function = python_function(callee)[0]
        if function is not None and self._follower.is_users(function):
            return _HOOKED if self._follower.follow(function) else _UNKNOWN
        if public_name(callee):
            return _public(callee)
        owner = getattr(callee, "__self__", None) if _is_method(callee) else None
        if type(owner) is np.ufunc and public_name(owner):
            return _public(callee)
        name = qualified_name(callee)
        if name in effects.MAKES_A_GENERATOR or callee is np.random.seed:
            return Callee(Conduct.READS, name)
        if is_generator(owner) or (owner is not None and name.startswith(("random.", "_random."))):
            return Callee(Conduct.READS_AND_WRITES, name, has_owner=True)
        if effects.effect_of(name) is Effect.SHOWS and not issubclass(kind, functools.partial):
            return Callee(Conduct.READS, name)
        if kind is not types.BuiltinFunctionType and not issubclass(kind, type):
            return _UNKNOWN
        if (conduct := _listed(name)) is not None:
            return Callee(conduct, name)
        if owner is not None and (type(owner) in PLAIN_TYPES or type(owner) in _CONTAINERS):
            return Callee(Conduct.READS, name, has_owner=True)
        return _UNKNOWN

    def _builds_plainly(self, kind: type) -> bool:
        makers = ("__new__", "__init__", "__post_init__", "__setattr__")
        return (
            type(kind) in (type, abc.ABCMeta)
            and all(base in _PLAIN_BASES or is_user_class(base) for base in kind.__mro__)
            and all(
                is_generated(f.__code__) or reach.is_record(kind) or self._follower.follow(f)
                for name in makers
                for f in functions_in(inspect.getattr_static(kind, name, None))
            )
        )

    def has_hooked(self, kind: type, name: str) -> bool:
        method = inspect.getattr_static(kind, name, None)
        return type(method) is types.FunctionType and self._follower.follow(method)

    def is_plain_attribute(self, owner: Any, name: str, *, is_set: bool = False) -> bool:
        """Whether getting or setting it runs no code, or only code with hooks."""
        kind = type(owner)
        if kind is np.ndarray or kind in SCALAR_TYPES:
            harmless = _HARMLESS_OF_ARRAYS if kind is np.ndarray else _HARMLESS_OF_SCALARS
            is_method = type(getattr(kind, name, None)) is types.MethodDescriptorType
            return not is_set and (is_method or name in harmless)
        if kind is types.ModuleType or kind in PLAIN_TYPES or kind is type:
            return True
        if (
            issubclass(kind, (np.dtype, np.ufunc, np.finfo, np.iinfo))
            or kind.__name__ == "flagsobj"
        ):
            return not is_set
        if (known := self._members.get((kind, name, is_set))) is None:
            known = self._members[kind, name, is_set] = self._is_plain_member(kind, name, is_set)
        return known

    def _is_plain_member(self, kind: type, name: str, is_set: bool) -> bool:
        if kind.__module__.startswith(("jax.", "jaxlib.")):
            return not is_set
        for special in ("__setattr__",) if is_set else ("__getattribute__", "__getattr__"):
            method = inspect.getattr_static(kind, special, None)
            is_native = method is None or type(method) is types.WrapperDescriptorType
            if not (is_native or self.has_hooked(kind, special)):
                return False
        member = next((vars(b)[name] for b in kind.__mro__ if name in vars(b)), _MISSING)
        if type(member) in _PLAIN_MEMBERS or not hasattr(type(member), "__get__"):
            return True
        functions = list(functions_in(member))
        return bool(functions) and all(map(self._follower.follow, functions))


def _is_method(callee: Any) -> bool:
    kind = type(callee)
    is_routine = kind in (types.BuiltinFunctionType, types.MethodType)
    return is_routine and type(callee.__self__) is not types.ModuleType


@functools.cache
def _array_method(method: str) -> Callee:
    name = f"ndarray.{method}"
    if method.startswith("__") or effects.effect_of(name) is Effect.UNKNOWN:
        return _UNKNOWN
    return Callee(Conduct.NUMPYS, name, calls.method_operation(method), has_owner=True)


@functools.lru_cache(maxsize=4096)
def _public(function: Any) -> Callee:
    name = qualified_name(function)
    effect = effects.effect_of(name)
    if function is abs:
        return Callee(Conduct.NUMPYS, "ndarray.abs", operator_operation("abs"))
    if (conduct := _listed(name)) is not None:
        return Callee(conduct, name)
    if effect not in (Effect.COMPUTES, Effect.SHOWS, Effect.INSPECTS, Effect.STAGES):
        return _UNKNOWN
    if name.startswith(("numpy.", "scipy.")):
        return Callee(Conduct.NUMPYS, name, Operation(name, "function", function))
    is_reading = name.startswith(_READING_PACKAGES) and name != "builtins.hasattr"
    return Callee(Conduct.READS if is_reading else Conduct.READS_AND_WRITES, name)


def _listed(name: str) -> Conduct | None:
    tables = (
        (_HARMLESS, Conduct.HARMLESS),
        (_STORING, Conduct.STORES),
        (_ITERATING, Conduct.ITERATES),
        (_CLOCKS, Conduct.TELLS_TIME),
    )
    return next((conduct for names, conduct in tables if name in names), None)
