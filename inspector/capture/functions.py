"""Give functions hooked code for the duration of a trace."""

from __future__ import annotations

import ast
import collections
import functools
import threading
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from inspector.capture.hooks import HOOKS
from inspector.capture.library.hooks import LIBRARY_HOOKS, call_natively
from inspector.capture.library.rewrite import rewrite_library_function
from inspector.capture.rewrite import code as compiling
from inspector.capture.rewrite.statements import rewrite_function
from inspector.capture.state.identity import IdentityMap
from inspector.frameworks import packages
from inspector.ir.origins import is_user_class, is_user_file

_OPERATORS = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift"
# The methods of a library's class that Python calls unseen, and that may compute.
_CALLED_UNSEEN = frozenset(
    f"__{name}__"
    for name in (
        *["init", "post_init", "new", "call", "next", "iter", "getattr", "getitem", "setitem"],
        *(f"i{operator}" for operator in _OPERATORS.split()),
    )
)

_hooked: dict[object, IdentityMap[list[types.CodeType]]] = collections.defaultdict(IdentityMap)
_originals: weakref.WeakKeyDictionary[Any, types.CodeType] = weakref.WeakKeyDictionary()
_followers: weakref.WeakSet[Follower] = weakref.WeakSet()
_lock = threading.RLock()


class Follower:
    """Swaps `__code__`, which also catches the calls that libraries make.

    The user's functions get all the hooks. Those of frameworks, and of other libraries written in
    JAX, get the few that find their calls of JAX.
    """

    def __init__(self, describe_file: Callable[[str], str], modules: Sequence[str]) -> None:
        self.describe_file = describe_file
        self._prefixes = tuple(f"{module}." for module in modules)
        self._classes: dict[type, bool] = {}

    def begin(self) -> None:
        """From now until `restore`, other traces leave the hooked code in place."""
        with _lock:
            _followers.add(self)

    def is_users(self, function: types.FunctionType) -> bool:
        return self.is_users_code(function.__code__, function.__globals__.get("__name__"))

    def is_users_code(self, code: types.CodeType, module: str | None) -> bool:
        return is_user_file(code.co_filename) or f"{module}.".startswith(self._prefixes)

    def is_librarys(self, function: types.FunctionType) -> bool:
        return packages.is_followed(function.__globals__) and not self.is_users(function)

    def is_followed(self, function: types.FunctionType) -> bool:
        return packages.is_followed(function.__globals__) or self.is_users(function)

    def follow(self, function: types.FunctionType) -> bool:
        """Hook the function if it is the user's and its source is at hand."""
        return self.is_users(function) and self._swap(function, rewrite_function, HOOKS)

    def meet(self, value: Any) -> None:
        """Hook whatever a call of `value`, or Python's use of it, may run first."""
        kind = type(value)
        if kind is types.FunctionType:
            if not (_is_hooked(value.__code__) or self.follow(value)) and self.is_librarys(value):
                self._follow_library(value)
            if "__wrapped__" in value.__dict__:
                self.meet(value.__wrapped__)
        elif kind is types.MethodType:
            self.meet(value.__func__)
            self.follow_class(type(value.__self__))
        elif issubclass(kind, functools.partial):
            self.meet(value.func)
        else:
            self.follow_class(value if issubclass(kind, type) else kind)

    def follow_class(self, kind: type) -> bool:
        """Hook the methods that Python may call unseen. Returns whether the class is the user's."""
        if kind not in self._classes:
            bases = type.__getattribute__(kind, "__mro__")
            own = [base for base in bases if self._is_users_class(base)]
            self._classes[kind] = bool(own)
            members = [member for base in own for member in vars(base).values()]
            for base in filter(packages.defines, {*bases, *type(kind).__mro__}):
                members += [m for name, m in vars(base).items() if name in _CALLED_UNSEEN]
            for member in members:
                for function in functions_in(member):
                    self.meet(function)
        return self._classes[kind]

    def _is_users_class(self, kind: type) -> bool:
        return is_user_class(kind) or f"{kind.__module__}.".startswith(self._prefixes)

    def _follow_library(self, function: types.FunctionType) -> None:
        if not packages.is_bookkeeping(function):
            rewrite = functools.partial(rewrite_library_function, function.__globals__)
            self._swap(function, rewrite, LIBRARY_HOOKS)
        if "__wrapped__" not in function.__dict__:
            call_natively(function.__code__)

    def _swap(self, function: types.FunctionType, rewrite: compiling.Rewrite, hooks: Any) -> bool:
        code = function.__code__
        with _lock:
            if function in _originals or _is_hooked(code):
                return True
            if (found := _hooked[hooks].get(code)) is None:
                file = self.describe_file(code.co_filename)
                hooked = compiling.compile_with_hooks(function, file, rewrite, hooks)
                found = _hooked[hooks][code] = [hooked] if hooked else []
            if found:
                _originals[function] = code
                function.__code__ = found[0]
        return bool(found)

    def unfollow(self, function: types.FunctionType) -> None:
        code = _originals.get(function)
        # A reloader may have given it new code meanwhile.
        if code is not None and _is_hooked(function.__code__):
            function.__code__ = code
        _originals.pop(function, None)

    def followed(self) -> list[types.FunctionType]:
        return list(_originals)

    def restore(self) -> None:
        """Traces that run at once share the hooked code, so the last one takes it away."""
        self._classes.clear()
        with _lock:
            _followers.discard(self)
            if not _followers:
                for function in list(_originals):
                    self.unfollow(function)
                compiling.forget_sources()


def original_code(function: types.FunctionType) -> types.CodeType:
    return _originals.get(function, function.__code__)


def is_hooked_for_users(function: Any) -> bool:
    return type(function) is types.FunctionType and HOOKS in function.__code__.co_consts


def current_source(code: types.CodeType) -> tuple[list[str], ast.Module] | None:
    """The lines and the tree of the file that a function is in, unless they have changed since."""
    return compiling.source_of(
        code, is_checked=not (_is_hooked(code) or code.co_name == "<module>")
    )


def _is_hooked(code: types.CodeType) -> bool:
    return HOOKS in code.co_consts or LIBRARY_HOOKS in code.co_consts


def functions_in(member: Any) -> Iterator[types.FunctionType]:
    """The functions behind a member of a class."""
    kind = type(member)
    if kind is types.FunctionType:
        yield member
    elif kind in (staticmethod, classmethod):
        yield from functions_in(member.__func__)
    elif kind is property:
        for accessor in (member.fget, member.fset, member.fdel):
            yield from functions_in(accessor)
    elif kind is functools.cached_property:
        yield from functions_in(member.func)
    elif packages.defines(kind):
        # Such as linen's wrapper around a property.
        yield from functions_in(getattr(member, "__dict__", {}).get("wrapped"))
