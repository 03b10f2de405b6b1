"""Factories, which hold a quanter's class and arguments, and the decorator that declares them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from inspector.errors import QuantizationError
from inspector.quantization.base import Quanter


class Factory:
    """It prints as it was written, and gives each site an instance of its own."""

    def __init__(self, name: str, kind: type, args: tuple[Any, ...], kwargs: dict[str, Any]):
        self._name, self._kind, self._args, self._kwargs = name, kind, args, kwargs
        try:
            inspect.signature(kind).bind(*args, **kwargs)
        except TypeError as error:
            raise QuantizationError(f"{self!r}: {error}.") from None
        try:
            # Bad arguments are to fail on the line where they were written.
            self.make()
        except QuantizationError as error:
            raise QuantizationError(f"{self!r}: {error}") from None

    def make(self) -> Any:
        """A new instance of the class."""
        return self._kind(*self._args, **self._kwargs)

    def __repr__(self) -> str:
        named = (f"{name}={value!r}" for name, value in self._kwargs.items())
        return f"{self._name}({', '.join([*map(repr, self._args), *named])})"

    def __eq__(self, other: object) -> bool:
        return type(other) is Factory and (self._kind, repr(self)) == (other._kind, repr(other))

    def __hash__(self) -> int:
        return hash((self._kind, repr(self)))


class Declared:
    """What `quanter` makes of a class. A call gives a factory, and a subclass gets the class."""

    def __init__(self, name: str, kind: type) -> None:
        functools.update_wrapper(self, kind, updated=())
        self._name, self._kind = name, kind
        self.__signature__ = inspect.signature(kind)

    def __call__(self, *args: Any, **kwargs: Any) -> Factory:
        return Factory(self._name, self._kind, args, kwargs)

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        return (self._kind,)

    def __repr__(self) -> str:
        return f"<quanter {self._name}>"


def quanter(name: str) -> Callable[[type], Declared]:
    """Declare a class as a quanter. Calling it then makes a factory, which prints as `name(...)`.

    The class derives from `Quanter` or from a built-in one. Or else it has a `__call__(x)` that
    returns `x` rounded, written in JAX, and may have an `observe(x)` and a `bits`.
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise QuantizationError(f'quanter takes a name, as in @quanter("MyQuanter"), not {name!r}.')

    def declare(kind: type) -> Declared:
        if not isinstance(kind, type) or not (issubclass(kind, Quanter) or "__call__" in dir(kind)):
            raise QuantizationError(
                f"@quanter({name!r}) needs a subclass of Quanter, or a class with a __call__(x) "
                f"that rounds x. It got {kind!r}."
            )
        return Declared(name, kind)

    return declare
