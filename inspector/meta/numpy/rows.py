"""A row of a table of rules: a function's parameters, and the shape of its result."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from inspector.ir.meta import MetaInfo
from inspector.meta.numpy import sizes, values
from inspector.meta.numpy.sizes import NoMetaRuleError, is_symbolic, refuse
from inspector.rules.registry import expand, register_meta

_METHODS = ("ndarray.", "numpy.random.")


@functools.cache
def resolve(name: str) -> Callable[..., Any]:
    """The library's function. A method takes its receiver first."""
    module, _, last = name.rpartition(".")
    if f"{module}." in _METHODS:
        return lambda owner, /, *args, **kwargs: getattr(owner, last)(*args, **kwargs)
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(name)
    except (AttributeError, ImportError, ValueError):
        refuse("there is no such function")
    return found


@dataclasses.dataclass(frozen=True)
class Row:
    """`shape` gets the parameters that it names, and gives a shape or a list of shapes.

    A mark before a parameter in `signature` says what `shape` gets for it: `$` an array's shape,
    `@` a list of shapes, `#` a size or a tuple of sizes, `%` the argument as it is. An unmarked
    one is a constant. A name that ends in `...` takes all further positions, as a list.
    """

    signature: str
    shape: Callable[..., Any]
    extent: int = 1
    """The size of each axis of the stand-ins."""
    least: int = 0
    """The library makes special cases of arrays with an axis shorter than this."""
    instead: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Arguments for the probe, where the real ones would not suit the stand-ins."""
    joins: bool = False
    """Each item of its first argument adds to the result, and so may be the row of an array."""

    @functools.cached_property
    def _marks(self) -> dict[str, str]:
        return {word.strip("$@#%."): word[0] for word in self.signature.split()}

    @functools.cached_property
    def _variadic(self) -> str | None:
        return next((w.strip("$@#%.") for w in self.signature.split() if w.endswith("...")), None)

    @functools.cached_property
    def _wanted(self) -> frozenset[str]:
        return frozenset(inspect.signature(self.shape).parameters)

    def named(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        function = resolve(name)
        shape = args[0].shape if self.joins and args and type(args[0]) is MetaInfo else ()
        if not (shape and is_symbolic(shape[0])) or len(args) > 2 or "out" in kwargs:
            return self(function, *args, **kwargs)
        one, two = (
            self(function, dataclasses.replace(args[0], shape=(n, *shape[1:])), *args[1:], **kwargs)
            for n in (1, 2)
        )
        grown = (a if a == b else a * shape[0] for a, b in zip(one.shape, two.shape, strict=True))
        return dataclasses.replace(one, shape=tuple(grown))

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        names = list(self._marks)
        if self._variadic:
            names = names[: names.index(self._variadic)]
            names += [self._variadic] * (len(args) - len(names))
        if len(args) > len(names) or not kwargs.keys() <= self._marks.keys():
            refuse("it has arguments that its rule does not know")
        given = [*zip(names, args, strict=False), *kwargs.items()]
        shape = self._shape_for(given)
        stand_ins = [self._stand_in(name, value) for name, value in given]
        keywords = dict(zip(kwargs, stand_ins[len(args) :], strict=True))
        out = dict(given).get("out")
        if out is not None:
            sizes.same_shape(values.shape_of(out), shape)
        sample = values.probe(function, *stand_ins[: len(args)], **keywords)
        return values.described(sample, shape) if out is None else values.as_meta(out)

    def _shape_for(self, given: list[tuple[str, Any]]) -> Any:
        read: dict[str, Any] = {self._variadic: []} if self._variadic in self._wanted else {}
        try:
            for name, value in given:
                if name in self._wanted and name == self._variadic:
                    read[name].append(self._read(name, value))
                elif name in self._wanted:
                    read[name] = self._read(name, value)
            return self.shape(**read)
        except TypeError as error:
            raise NoMetaRuleError(f"its rule does not know these arguments: {error}") from error

    def _read(self, name: str, value: Any) -> Any:
        mark = self._marks[name]
        if value is None or mark == "%":
            return value
        if mark == "$":
            shape = values.shape_of(value)
            if self.least and any(size < self.least for size in shape):
                refuse(f"it treats sizes below {self.least} in its own way")
            return shape
        if mark == "@":
            return list(map(values.shape_of, values.items_of(value)))
        if mark == "#":
            return values.size_of(value)
        return value if values.is_known(value) else refuse(f"the value of `{name}` is unknown")

    def _stand_in(self, name: str, value: Any) -> Any:
        mark = self._marks[name]
        if value is None or name in self.instead:
            return value if value is None else self.instead[name]
        if mark == "@":
            return [values.tiny(item, self.extent) for item in values.items_of(value)]
        if mark == "#":
            return _filled(values.size_of(value), self.extent)
        if mark == "%":
            return values.tiny(0 if type(value) is int else value, self.extent, fill=0)
        return values.tiny(value, self.extent) if mark == "$" or name == "out" else _setting(value)


def _filled(size: Any, fill: int) -> Any:
    if type(size) is tuple:
        return tuple(_filled(part, fill) for part in size)
    return None if size is None else fill


def _setting(value: Any) -> Any:
    """Any number will do for one that has no say in the shape."""
    if isinstance(value, (tuple, list)):
        return [*map(_setting, value)] if type(value) is list else tuple(map(_setting, value))
    if type(value) is MetaInfo and (value.shape or value.dtype == "bool"):
        refuse(f"an argument {value} is not understood")
    if callable(value) and not isinstance(value, type):
        refuse("it calls a function that it is given")
    return value if values.is_known(value) else values.tiny(value)


def row(names: str, signature: str, shape: Callable[..., Any], **options: Any) -> None:
    found = Row(signature, shape, **options)
    for name in expand(names):
        register_meta(name, functools.partial(found.named, name))


def rule(names: str, function: Callable[..., Any]) -> None:
    """Register a rule that works on metas and needs no probe of the same call."""
    signature = inspect.signature(function)

    def checked(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except TypeError:
            try:
                signature.bind(*args, **kwargs)
            except TypeError:
                refuse("it has arguments that its rule does not know")
            raise

    register_meta(" ".join(expand(names)), checked)
