"""Rules for einops on NumPy arrays. einops finds the shapes itself, on JAX's abstract arrays."""

from __future__ import annotations

import functools
import re
from typing import Any

import jax
import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.meta.numpy.rows import resolve, rule
from inspector.meta.numpy.sizes import UNKNOWN, Shape, refuse
from inspector.meta.numpy.values import (
    array,
    as_meta,
    element_or_array,
    probe,
    shape_of,
    size_of,
    tiny,
)


def _shape(name: str, operands: list[Any], *args: Any, **lengths: Any) -> Shape:
    shapes = list(map(shape_of, operands))
    lengths = {axis: size_of(length) for axis, length in lengths.items()}
    if any(UNKNOWN in shape for shape in (*shapes, lengths.values())):
        refuse("a size depends on the data")
    structs = [MetaInfo(shape, np.float32).to_struct() for shape in shapes]
    function = resolve(f"einops.{name}")
    try:
        shape: Shape = jax.eval_shape(lambda *xs: function(*xs, *args, **lengths), *structs).shape
    except (resolve("einops.EinopsError"), TypeError) as error:  # type: ignore[misc]
        raise ValueError(re.split(r"\n\s*", str(error).strip())[-1]) from None
    return shape


def _moved(name: str, tensor: Any, pattern: str, **lengths: Any) -> MetaInfo:
    return array(_shape(name, [tensor], pattern, **lengths), as_meta(tensor).dtype)


def _reduced(tensor: Any, pattern: str, reduction: Any, **lengths: Any) -> MetaInfo:
    if not isinstance(reduction, str):
        refuse("it calls a function that it is given")
    shape = _shape("reduce", [tensor], pattern, reduction, **lengths)
    left, right = (set(re.findall(r"\w+|\.\.\.", side)) for side in pattern.split("->"))
    if not left - right - {"1", "..."}:
        refuse("it may reduce no axis")
    sample = probe(resolve("einops.reduce"), tiny([as_meta(tensor)]).ravel(), "a ->", reduction)
    return element_or_array(shape, sample.dtype)


def _einsum(*args: Any) -> MetaInfo:
    *operands, pattern = args
    dtype = np.result_type(*(as_meta(operand).dtype for operand in operands))
    return element_or_array(_shape("einsum", operands, pattern), dtype)


def register_rules() -> None:
    for name in ("rearrange", "repeat"):
        rule(f"einops: {name}", functools.partial(_moved, name))
    rule("einops: reduce", _reduced)
    rule("einops: einsum", _einsum)
