"""NumPy arrays that have a shape and a dtype but no values, for tracing without computing."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeGuard

import jax
import numpy as np

from inspector.errors import AbstractValueError
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo, is_array, is_generator, is_ndarray
from inspector.ir.nodes import Operation
from inspector.meta.numpy import NoMetaRuleError, aliases, infer, is_left_to_jax
from inspector.meta.numpy.rows import resolve
from inspector.rules.names import qualified_name

MOST_COMPUTED_ELEMENTS = 4096

_BINARY = "add sub mul truediv floordiv mod pow lshift rshift and or xor matmul"
_OTHER_OPERATORS = "neg pos invert abs eq ne lt le gt ge getitem setitem"
_READERS = """
    __bool__ __int__ __float__ __complex__ __index__ __contains__ __bytes__ __reduce__
    __reduce_ex__ __dlpack__ item tolist tobytes tofile dump dumps
"""
# These read only what an unfilled array has, so NumPy's own code can run.
_INSPECTORS = frozenset({
    np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj,
    np.common_type, np.may_share_memory, np.shares_memory,
})  # fmt: skip
_PRINTERS = frozenset({np.array2string, np.array_repr, np.array_str})


class Unfilled(np.ndarray[Any, Any]):
    """All its strides are 0, over one element. Operations give new ones and do no work.

    Code that bypasses NumPy's protocols, as `np.asarray` does, sees a plain array of zeros.
    """

    _is_scalar = False
    """It stands for a NumPy scalar, which `+=` replaces instead of changing."""

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        if len(kwargs.get("out", ())) == 1:
            (kwargs["out"],) = kwargs["out"]
        return _apply(_operation_of(function)[0], args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _INSPECTORS:
            return super().__array_function__(function, types, args, kwargs)
        if function in _PRINTERS:
            return repr(self)
        return _apply(_operation_of(function)[0], args, kwargs)

    def __jax_array__(self) -> Any:
        return for_jax(self)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __copy__(self) -> Any:
        return _made(meta_of(self))

    def __deepcopy__(self, memo: Any) -> Any:
        return _made(meta_of(self))

    def __round__(self, ndigits: int | None = None) -> Any:
        return _needs_values("round", self) if ndigits is None else self.round(ndigits)

    def __repr__(self) -> str:
        return f"<abstract {MetaInfo.of(self)}>"

    __str__ = __repr__

    def __format__(self, spec: str) -> str:
        return repr(self)


def unfilled(shape: Sequence[int], dtype: Any) -> Unfilled:
    return _over(np.zeros(1, dtype), tuple(shape), dtype)


def _over(buffer: Any, shape: tuple[int, ...], dtype: Any) -> Unfilled:
    return np.ndarray.__new__(Unfilled, shape, dtype, buffer, strides=(0,) * len(shape))


def _made(meta: MetaInfo, base: Any = None) -> Unfilled:
    if base is None or not base.size or base.itemsize < meta.dtype.itemsize:
        made = unfilled(meta.shape, meta.dtype)
    else:
        # NumPy sets `.base` to the root of the buffer's own bases, as for any view.
        first: Any = (*[slice(1)] * base.ndim, ...)
        corner = np.ndarray.__getitem__(base, first)
        made = _over(corner, meta.shape, meta.dtype)
    made._is_scalar = meta.holder == "scalar"
    return made


def is_unfilled(value: object) -> TypeGuard[Unfilled]:
    return type(value) is Unfilled


def meta_of(value: Any) -> MetaInfo:
    """Like `MetaInfo.of`, but it tells what stands for a NumPy scalar."""
    is_scalar = is_unfilled(value) and value._is_scalar
    return MetaInfo.of(np.zeros((), value.dtype)[()] if is_scalar else value)


def for_jax(value: Any) -> Any:
    """JAX's stand-in for an unfilled array, which is a tracer while JAX traces."""
    if not is_unfilled(value):
        return value
    dtype = jax.dtypes.canonicalize_dtype(value.dtype)
    return jax.lax.empty(value.shape, dtype)  # type: ignore[no-untyped-call]


def deferred(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function of NumPy, SciPy or `operator`, or a bound method of an array or generator.

    The wrapper gives unfilled results, unless the arguments are real and the result is small or
    cannot be inferred. Random arrays are never drawn.
    """
    if is_unfilled(getattr(function, "__self__", None)):
        return function
    operation, bound = _operation_of(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        given = (*bound, *args)
        if is_left_to_jax(operation, given):
            args, kwargs = mapped(for_jax, args, kwargs)
            return function(*args, **kwargs)
        if any(map(_is_abstract, _leaves(given, kwargs))):
            if any(function is inspector for inspector in _INSPECTORS):
                return function(*args, **kwargs)
            return _apply(operation, given, kwargs)
        try:
            result = infer(operation, *mapped(_with_known_values, given, kwargs))
        except Exception:
            # The function has the last word on whether the call is valid.
            return function(*args, **kwargs)
        metas = [meta for meta in _leaves(result) if type(meta) is MetaInfo]
        is_draw = any(map(is_generator, bound))
        if is_draw and result is None and operation.name == "shuffle" and is_ndarray(args[0]):
            return None
        is_large = any(
            meta.is_array and (is_draw or meta.size > MOST_COMPUTED_ELEMENTS)  # type: ignore[operator]
            for meta in metas
            if not meta.is_sized_by_data
        )
        is_free = aliases.shares(operation, given, kwargs, metas[0]) if metas else False
        if not is_large or is_free or any(meta.is_sized_by_data for meta in metas):
            return function(*args, **kwargs)
        return _results(operation, given, kwargs, result)

    return call


def is_costly(operation: Operation, args: Sequence[Any]) -> bool:
    """Whether an operator on real arrays would make one that is too large to compute."""
    if math.prod(array.size for array in args) <= MOST_COMPUTED_ELEMENTS:
        return False
    try:
        return bool(infer(operation, args, {}).size > MOST_COMPUTED_ELEMENTS)
    except Exception:
        # The operator has the last word on whether it is valid.
        return False


def _operation_of(function: Any) -> tuple[Operation, tuple[Any, ...]]:
    """As capture would record a call of it, and the receiver if it is a method."""
    owner = getattr(function, "__self__", None)
    if is_array(owner) or is_generator(owner):
        name = {"ranf": "random", "sample": "random"}.get(function.__name__, function.__name__)
        return Operation(name, "method", resolve(f"ndarray.{name}")), (owner,)
    if getattr(function, "__module__", None) == "_operator":
        return Operation(function.__name__.strip("_"), "operator", function), ()
    return Operation(qualified_name(function).removeprefix("builtins."), "function", function), ()


def _apply(operation: Operation, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if operation.style == "operator" and _goes_to_jax(operation, args):
        assert operation.function is not None
        return operation.function(*mapped(for_jax, args, {})[0])
    try:
        result = infer(operation, *mapped(_with_known_values, args, kwargs))
    except NoMetaRuleError as error:
        raise AbstractValueError(f"An abstract trace cannot run {error}. {HINT}") from None
    return _results(operation, args, kwargs, result)


def _goes_to_jax(operation: Operation, args: Sequence[Any]) -> bool:
    """An array that is subscripted or changed in place stays NumPy's."""
    if is_ndarray(args[0]) and (operation.name.endswith("item") or aliases.is_in_place(operation)):
        return False
    return any(isinstance(arg, jax.Array) for arg in args)


def _results(
    operation: Operation, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any
) -> Any:
    leaves: list[trees.Leaf] = []
    form = trees.flatten(result, leaves, _open)
    targets = iter(aliases.returned(operation, args, kwargs))

    def filled(position: int, meta: Any) -> Any:
        if type(meta) is not MetaInfo:
            return meta
        if meta.is_sized_by_data or not meta.is_array:
            _needs_values(operation.name, *filter(_is_abstract, _leaves(args, kwargs)))
        target = next(targets, None)
        if is_unfilled(target) and not target._is_scalar:
            return target
        source = aliases.source(operation, args, kwargs, position)
        if not (is_unfilled(source) and aliases.shares(operation, args, kwargs, meta, position)):
            return _made(meta)
        is_same = aliases.may_pass(operation) and meta_of(source) == meta
        return source if is_same else _made(meta, None if source._is_scalar else source)

    return trees.build(form, (filled(i, leaf.value) for i, leaf in enumerate(leaves)))


HINT = "Compute this outside the traced code, or trace it without --abstract."


def _needs_values(name: str, *arrays: Any) -> NoReturn:
    raise AbstractValueError(lacking_values(name, *arrays))


def lacking_values(name: str, *arrays: Any) -> str:
    shown = ", ".join(dict.fromkeys(str(MetaInfo.of(array)) for array in arrays))
    return f"`{name}` needs the values of {shown}, which an abstract trace does not compute. {HINT}"


def _is_abstract(value: Any) -> bool:
    return is_unfilled(value) or issubclass(type(value), jax.core.Tracer)


def _with_known_values(value: Any) -> Any:
    """A real array stays, for its values may be sizes, indices or a mask."""
    if is_array(value) and not isinstance(value, (np.ndarray, np.generic)):
        return MetaInfo(value.shape, value.dtype, holder="ndarray")
    return meta_of(value) if is_unfilled(value) or is_generator(value) else value


def _open(value: Any) -> trees.Level | None:
    return trees.open_level(value) if isinstance(value, (tuple, list, slice, dict)) else None


def _leaves(*values: Any) -> list[Any]:
    leaves: list[trees.Leaf] = []
    trees.flatten(values, leaves, _open)
    return [leaf.value for leaf in leaves]


def mapped(function: Callable[[Any], Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    leaves: list[trees.Leaf] = []
    form = trees.flatten((args, kwargs), leaves, _open)
    return trees.build(form, (function(leaf.value) for leaf in leaves))


def _forwarder(operation: Operation, *, is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: Unfilled, /, *args: Any, **kwargs: Any) -> Any:
        is_open = operation.style == "operator" and not operation.name.endswith("item")
        if is_open and args and _is_foreign(args[0]):
            return NotImplemented
        return _apply(operation, (*args, self) if is_reflected else (self, *args), kwargs)

    method.__name__ = operation.name
    return method


def _is_foreign(value: Any) -> bool:
    """Whether it is an object that may have an operator of its own for arrays."""
    return not (is_array(value) or type(value) in (*trees.PLAIN_TYPES, tuple, list))


def _reader(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: _needs_values(name.strip("_"), self)


def _define_methods() -> None:
    """Every method of `ndarray` is replaced, since each of them would do the real work."""
    define = functools.partial(setattr, Unfilled)
    for name, member in vars(np.ndarray).items():
        if callable(member) and name[0] != "_" and name != "setflags":
            define(name, _forwarder(Operation(name, "method")))
    binary = _BINARY.split()
    for name in (*binary, *(f"i{name}" for name in binary), *_OTHER_OPERATORS.split()):
        operation = Operation(name, "operator", getattr(operator, f"__{name}__"))
        define(f"__{name}__", _forwarder(operation))
        if name in binary:
            define(f"__r{name}__", _forwarder(operation, is_reflected=True))
    for name in ("T", "mT", "real", "imag"):
        define(name, property(_forwarder(Operation(name, "attribute"))))
    for name in _READERS.split():
        define(name, _reader(name))
    define("flat", property(lambda self: self.ravel()))
    for name in ("data", "ctypes"):
        define(name, property(_reader(name)))


_define_methods()
