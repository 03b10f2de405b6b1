"""Signatures such as `(n,k),(k)->(n)`, in the manner of NumPy's generalized ufuncs."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import OpError
from inspector.ir.meta import MetaInfo

_PART = re.compile(r"(\w*)\(([^()]*)\)")
_SIDE = re.compile(rf"{_PART.pattern}(,{_PART.pattern})*")
_SIZE = re.compile(r"\d{1,15}")
_SHORT_DTYPE = re.compile(r"(bf|f|u|i|c)(\d+)")
_KINDS = {"bf": "bfloat", "f": "float", "u": "uint", "i": "int", "c": "complex"}


def parse_dtype(text: str) -> Any:
    """`float32` or `f32`. None if it is no numeric dtype."""
    short = _SHORT_DTYPE.fullmatch(text)
    kind = getattr(jnp, _KINDS[short[1]] + short[2] if short else text, None)
    dtype = getattr(kind, "dtype", None) if isinstance(kind, type) else None
    return dtype if isinstance(dtype, np.dtype) else None


class Part(NamedTuple):
    axes: tuple[str, ...]
    dtype: Any


@dataclasses.dataclass(frozen=True)
class Signature:
    text: str
    inputs: tuple[Part, ...]
    outputs: tuple[Part, ...]
    is_vectorized: bool
    """Whether it says that the function takes leading axes by itself."""

    @classmethod
    def parse(cls, name: str, text: str) -> Signature:
        def fault(cause: str) -> OpError:
            return OpError(f"The signature {text!r} of {name} is malformed: {cause}.")

        def part(dtype: str, listed: str) -> Part:
            axes = listed.split(",") if listed else []
            axes = axes[axes[:1] == ["..."] :]
            if bad := [axis for axis in axes if not (axis.isidentifier() or _SIZE.fullmatch(axis))]:
                raise fault(f"{bad[0]!r} is neither a name nor a number")
            if dtype and parse_dtype(dtype) is None:
                raise fault(f"{dtype!r} is no dtype")
            return Part(tuple(axes), parse_dtype(dtype) if dtype else None)

        sides = "".join(text.split()).split("->")
        if len(sides) != 2 or not all(map(_SIDE.fullmatch, sides)):
            raise fault("it should look like '(n,k),(k)->(n)'")
        inputs, outputs = (tuple(part(*found) for found in _PART.findall(s)) for s in sides)
        known = {axis for operand in inputs for axis in operand.axes}
        for axis in (axis for output in outputs for axis in output.axes):
            if axis not in known and not axis.isdecimal():
                raise fault(f"no input has the axis {axis}, so give meta= a function instead")
        is_elementwise = not any(each.axes for each in (*inputs, *outputs))
        return cls(text, inputs, outputs, "..." in text or is_elementwise)

    def apply(
        self, name: str, operands: Sequence[MetaInfo]
    ) -> tuple[tuple[Any, ...], list[MetaInfo]]:
        """The leading axes that the operands broadcast to, and the results without those."""

        def fault(cause: str) -> OpError:
            shown = ", ".join(map(str, operands))
            return OpError(f"{name} has the signature {self.text}, but got {shown}: {cause}.")

        sizes: dict[str, Any] = {}
        leading = []
        for position, (part, meta) in enumerate(zip(self.inputs, operands, strict=True)):
            count = len(meta.shape) - len(part.axes)
            if count < 0:
                raise fault(f"argument {position} has too few axes")
            if part.dtype is not None and meta.dtype != part.dtype and not meta.weak_type:
                raise fault(f"argument {position} is not {part.dtype}")
            leading.append(meta.shape[:count])
            for axis, size in zip(part.axes, meta.shape[count:], strict=True):
                expected = int(axis) if axis.isdecimal() else sizes.setdefault(axis, size)
                if expected != size:
                    raise fault(f"the axis {axis} is both {expected} and {size}")
        try:
            batch = tuple(jnp.broadcast_shapes(*leading))
        except (TypeError, ValueError):
            raise fault("their leading axes do not broadcast") from None
        dtype = self.common_dtype(operands)
        return batch, [
            MetaInfo(
                tuple(int(axis) if axis.isdecimal() else sizes[axis] for axis in part.axes),
                dtype if part.dtype is None else part.dtype,
            )
            for part in self.outputs
        ]

    def common_dtype(self, operands: Sequence[MetaInfo]) -> Any:
        """What the operands without a declared dtype promote to."""
        pairs = zip(self.inputs, operands, strict=False)
        metas = [meta for part, meta in pairs if part.dtype is None] or operands
        strong = [meta.dtype for meta in metas if not meta.weak_type]
        numbers = [np.zeros((), meta.dtype).item() for meta in metas if meta.weak_type]
        is_numpys = all(getattr(dtype, "kind", "V") in "biufc" for dtype in strong)
        promote = np.result_type if is_numpys else jnp.result_type
        return jax.dtypes.canonicalize_dtype(promote(*strong, *numbers))
