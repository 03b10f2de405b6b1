"""The table `types`: the shape, dtype and placement of values."""

from __future__ import annotations

import functools
import re
import typing
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.ir.meta import Holder, MetaInfo, _split_marks
from inspector.ir.saved import SavedDtype, SavedSharding
from inspector.storage import formulas
from inspector.storage.entries import Entry, Json, filled

_MOST_AXES = 64
_PLAIN_DTYPE = re.compile(r"object|[<>|][SUVbiufc]\d{1,9}|(datetime|timedelta)64(\[\w{1,8}\])?")
_KEY_KINDS = ("threefry2x32", "rbg", "unsafe_rbg")


def write(meta: MetaInfo) -> Json:
    if not meta.is_array:
        return {"holder": "python", "dtype": str(meta.dtype)} | _flags(meta)
    name = str(meta.dtype)
    return {
        "holder": meta.holder,
        "dtype": name,
        "shape": [_size(size) for size in meta.shape],
        **({} if name in _named_dtypes() else {"itemsize": int(meta.dtype.itemsize)}),
        **_flags(meta),
        **filled(device=meta.device, sharding=_write_sharding(meta)),
    }


def _flags(meta: MetaInfo) -> Json:
    return filled(stop_gradient=bool(meta.stop_gradient), weak=bool(meta.weak_type))


def _size(size: Any) -> int | str | None:
    if size is None:
        return None
    return int(size) if isinstance(size, (int, np.integer)) else str(size)


def _write_sharding(meta: MetaInfo) -> Json | None:
    sharding = meta.sharding
    if sharding is None:
        return None
    row: Json = {
        "splits": list(_split_marks(sharding, len(meta.shape))),
        "devices": int(sharding.num_devices),
    }
    if (spec := getattr(sharding, "spec", None)) is not None:
        axes = (() if axis is None else axis if type(axis) is tuple else (axis,) for axis in spec)
        row["spec"] = [list(map(str, names)) for names in axes]
    return row


def read(entry: Entry) -> MetaInfo:
    holder = entry["holder"].choice(typing.get_args(Holder))
    is_stopped, is_weak = (entry.get(key, False).flag() for key in ("stop_gradient", "weak"))
    if holder == "python":
        return MetaInfo((), entry["dtype"].text(), is_stopped, holder=holder, weak_type=is_weak)
    return MetaInfo(
        _read_shape(entry["shape"]),
        _read_dtype(entry),
        is_stopped,
        entry.optional("device", Entry.text),
        entry.optional("sharding", _read_sharding),
        holder,
        is_weak,
    )


def _read_shape(entry: Entry) -> tuple[int | str | None, ...]:
    shape = tuple(
        size.value if size.value is None or type(size.value) is str else size.integer()
        for size in entry
    )
    if len(shape) > _MOST_AXES:
        entry.fail(f"has {len(shape):,} axes, and the limit is {_MOST_AXES}")
    try:
        formulas.check_shape(shape)
    except ValueError as error:
        entry.fail(str(error))
    return shape


def _read_dtype(entry: Entry) -> Any:
    name = entry["dtype"].text()
    if name in _named_dtypes():
        return _named_dtypes()[name]
    saved = SavedDtype(name, entry["itemsize"].integer(0, 2**32))
    if name in number_dtypes():
        return number_dtypes()[name]
    try:
        dtype = np.dtype(name) if _PLAIN_DTYPE.fullmatch(name) else saved
    except (TypeError, ValueError):
        return saved
    return dtype if str(dtype) == name else saved


def _read_sharding(entry: Entry) -> SavedSharding:
    def spec(axes: Entry) -> Any:
        names = [tuple(name.text() for name in axis) for axis in axes]
        parts = (own[0] if len(own) == 1 else own or None for own in names)
        return jax.sharding.PartitionSpec(*parts)  # type: ignore[no-untyped-call]

    splits = tuple(split.text() for split in entry["splits"])
    return SavedSharding(splits, entry["devices"].integer(1), entry.optional("spec", spec))


@functools.cache
def _named_dtypes() -> dict[str, Any]:
    """Those that every release knows. A name from a file is looked up, and never parsed."""
    numbers = map(np.dtype, "?bBhHiIqQefdFD")
    keys = map(jax.random.key_dtype, _KEY_KINDS)
    return {str(dtype): dtype for dtype in (*numbers, np.dtype(jnp.bfloat16), *keys)}


@functools.cache
def number_dtypes() -> dict[str, Any]:
    """With the narrow ones that this JAX has, and the wide ones of this platform."""
    narrow = (x for name, x in vars(jnp).items() if re.fullmatch(r"(float|u?int)\d\w*", name))
    dtypes = map(np.dtype, (*"?bBhHiIqQefdgFDG", jnp.bfloat16, *narrow))
    return {str(dtype): dtype for dtype in dtypes}
