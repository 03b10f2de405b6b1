"""What is known about a value without its contents."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Literal

import jax
import numpy as np

from inspector.ir import dimensions
from inspector.ir.dimensions import Size
from inspector.ir.origins import cached_by_type
from inspector.ir.saved import SavedSharding

Holder = Literal["jax", "ndarray", "scalar", "python"]

ARRAY_TYPES = (np.ndarray, np.generic, jax.Array)
GENERATOR_TYPES = (np.random.Generator, np.random.RandomState)
NUMBER_TYPES = frozenset({bool, int, float, complex})
UNNAMED_AXIS = "#"
"""Begins the name of a mesh's axis that XLA cut out of the user's."""

_ABBREVIATIONS = (
    ("bfloat", "bf"),
    ("float", "f"),
    ("uint", "u"),
    ("int", "i"),
    ("complex", "c"),
)


def is_array(value: object) -> bool:
    kind: type = type(value)
    return _is_array_type(kind)


@cached_by_type
def _is_array_type(kind: type) -> bool:
    # By type, because isinstance would run a user's `__class__` property.
    return issubclass(kind, (*ARRAY_TYPES, jax.core.Tracer))


def is_tracer(value: object) -> bool:
    return issubclass(type(value), jax.core.Tracer)


def is_ndarray(value: object) -> bool:
    return issubclass(type(value), np.ndarray)


def is_generator(value: object) -> bool:
    return type(value) in GENERATOR_TYPES


@dataclasses.dataclass(frozen=True, slots=True)
class MetaInfo:
    """Shape, dtype and placement of a value.

    A symbolic size is a formula such as `"B*T"`. One of `None` depends on the data and prints as
    `?`. `holder` tells a JAX array, a NumPy array, a NumPy scalar and a Python object apart; the
    last has its type's name as `dtype`.
    """

    shape: tuple[Any, ...]
    dtype: Any
    stop_gradient: bool = False
    device: str | None = None
    sharding: Any = None
    holder: Holder = "jax"
    weak_type: bool = dataclasses.field(default=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        if self.is_array and isinstance(self.dtype, (str, type)):
            object.__setattr__(self, "dtype", np.dtype(self.dtype))

    @classmethod
    def of(cls, value: Any) -> MetaInfo:
        kind = type(value)
        if not is_array(value):
            return _python_meta(kind.__name__)
        if issubclass(kind, (np.ndarray, np.generic)):
            holder: Holder = "ndarray" if issubclass(kind, np.ndarray) else "scalar"
            return _array_meta(value.shape, value.dtype, None, holder, False)
        sharding = None if is_tracer(value) else value.sharding
        return _array_meta(
            value.shape, value.dtype, sharding, "jax", getattr(value.aval, "weak_type", False)
        )

    @property
    def is_array(self) -> bool:
        return self.holder != "python"

    @property
    def is_numpy(self) -> bool:
        return self.holder in ("ndarray", "scalar")

    @property
    def is_floating(self) -> bool:
        return self.holder != "python" and _is_floating(self.dtype)

    @property
    def is_sized_by_data(self) -> bool:
        return None in self.shape

    @property
    def size(self) -> Size:
        """The number of elements."""
        return dimensions.product(self.shape)

    @property
    def nbytes(self) -> Size:
        return dimensions.product((*self.shape, self.dtype.itemsize)) if self.is_array else 0

    def admits(self, other: MetaInfo) -> bool:
        """Whether a value described by `other` can stand where this one was recorded."""
        return (
            self.is_array == other.is_array
            and self.dtype == other.dtype
            and len(self.shape) == len(other.shape)
            and all(a is None or a == b for a, b in zip(self.shape, other.shape, strict=True))
        )

    def to_struct(self) -> jax.ShapeDtypeStruct:
        if not self.is_array or self.is_sized_by_data:
            raise ValueError(f"{self} has no fixed array shape")
        return jax.ShapeDtypeStruct(  # type: ignore[no-untyped-call]
            tuple(map(dimensions.to_jax, self.shape)),
            self.dtype,
            sharding=None if type(self.sharding) is SavedSharding else self.sharding,
            weak_type=self.weak_type,
        )

    def with_sharding(self, sharding: Any) -> MetaInfo:
        return dataclasses.replace(self, device=None, sharding=sharding)

    @property
    def text(self) -> str:
        """Like `str()`, with the mesh's axes that split each of its own: `f32[32@data,20]`."""
        if self.sharding is None:
            return str(self)
        pairs = zip(self.shape, _split_marks(self.sharding, len(self.shape)), strict=True)
        sizes = ",".join(f"{'?' if size is None else size}{mark}" for size, mark in pairs)
        return f"{_short_name(self.dtype)}[{sizes}]"

    def __str__(self) -> str:
        if not self.is_array:
            return str(self.dtype)
        sizes = ",".join("?" if size is None else str(size) for size in self.shape)
        return f"{_short_name(self.dtype)}[{sizes}]"

    __repr__ = __str__


@functools.lru_cache(maxsize=256)
def _split_marks(sharding: Any, rank: int) -> list[str]:
    """Where no whole axes of a mesh describe it, an axis has the number of its parts."""
    if type(sharding) is SavedSharding:
        return [*sharding.splits, *[""] * rank][:rank]
    if not isinstance(sharding, jax.sharding.NamedSharding):
        count = sharding.num_devices
        try:
            part = sharding.shard_shape((count,) * rank)
        except (IndexError, ValueError):
            return [""] * rank
        return [f"@{count // size}" if size < count else "" for size in part]
    marks = []
    for entry in (*sharding.spec, *[None] * rank)[:rank]:
        names = entry if isinstance(entry, tuple) else (entry,)
        sizes = {str(name): sharding.mesh.shape.get(name, 1) for name in names}
        shown = (n if k.startswith(UNNAMED_AXIS) else k for k, n in sizes.items() if n > 1)
        marks.append("".join(f"@{name}" for name in shown))
    return marks


@functools.lru_cache(maxsize=256)
def _is_floating(dtype: Any) -> bool:
    return getattr(dtype, "kind", "") in "fcV" and bool(jax.numpy.issubdtype(dtype, np.inexact))


@functools.lru_cache(maxsize=256)
def _short_name(dtype: Any) -> str:
    name = str(dtype)
    for long, short in _ABBREVIATIONS:
        if name.startswith(long):
            return short + name.removeprefix(long)
    return name


@functools.lru_cache(maxsize=256)
def _python_meta(type_name: str) -> MetaInfo:
    return MetaInfo((), type_name, stop_gradient=True, holder="python")


@functools.lru_cache(maxsize=4096)
def _array_meta(
    shape: tuple[int, ...], dtype: Any, sharding: Any, holder: Holder, weak_type: bool
) -> MetaInfo:
    device = None
    if sharding is not None and len(sharding.device_set) == 1:
        (only,) = sharding.device_set
        device, sharding = f"{only.platform}:{only.id}", None
    return MetaInfo(shape, dtype, not _is_floating(dtype), device, sharding, holder, weak_type)
