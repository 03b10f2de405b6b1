"""The weights as they would be stored: integers, scales and zero points."""

from __future__ import annotations

import dataclasses
import io
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.errors import InspectorWarning, QuantizationError
from inspector.quantization import probes
from inspector.quantization.plan import Plan
from inspector.quantization.rounding import Encoded

Array = np.ndarray[Any, Any]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class StoredWeight:
    """`scale` and `zero_point` have the rank of `values`, and one entry for each block of them."""

    values: Array
    scale: Array
    zero_point: Array | None
    format: str

    def dequantize(self) -> Array:
        """The floats that the quantized trace multiplies by."""

        def spread(grid: Array) -> Array:
            for axis, (blocks, size) in enumerate(zip(grid.shape, self.values.shape, strict=True)):
                grid = grid if blocks in (1, size) else np.repeat(grid, size // blocks, axis)
            return grid

        values = self.values.astype(self.scale.dtype)
        if self.zero_point is not None:
            values -= spread(self.zero_point)
        return np.asarray(values * spread(self.scale))

    def __repr__(self) -> str:
        shape = ",".join(map(str, self.values.shape))
        return (
            f"<{self.format}[{shape}] with {self.scale.size:,} scale{'s' * (self.scale.size > 1)}>"
        )


def stored_weights(
    plan: Plan, probe: probes.Probe, inputs: probes.Batch
) -> dict[str, StoredWeight]:
    """A weight goes by its own name, in its own layout. One derived from it goes by its site."""
    wanted = {
        (site.number, side): (site, scheme)
        for site in plan.quantized
        for side, scheme in enumerate(site.schemes)
        if scheme and scheme.role == "weight"
    }
    for site, scheme in wanted.values():
        if not scheme.has_steps:
            raise QuantizationError(
                f"{scheme.factory!r} at {site.name} only rounds, and so has no integers to export. "
                "Derive it from Quanter."
            )
    sent = {
        (int(number), int(side)): parts for number, side, parts in reversed(probe.run(inputs)[1])
    }
    weights: dict[str, StoredWeight] = {}
    for (number, side), (site, scheme) in wanted.items():
        if (number, side) not in sent:
            message = f"{site.name} does not run on these inputs, so its weight is left out."
            warnings.warn(message, InspectorWarning, stacklevel=3)
            continue
        operand, parts = site.product.operands[side], sent[number, side]
        names = [site.name, f"{site.name}:{side}"]
        if (order := operand.source.order) is not None:
            parts = Encoded(*(x if x is None else x.transpose(np.argsort(order)) for x in parts))
            names.insert(0, str(site.name_of(operand)))
        weight = StoredWeight(parts.values, parts.scale, parts.zero_point, scheme.quanter.format)
        weights[next(n for n in names if _same(weights.get(n, weight), weight))] = weight
    return weights


def _same(ours: StoredWeight, theirs: StoredWeight) -> bool:
    """Tied weights are stored once, if their sites round them alike."""
    pairs = ((getattr(ours, field), getattr(theirs, field)) for field in Encoded._fields)
    return ours is theirs or all(np.array_equal(*pair) for pair in pairs)


def as_npz(weights: Mapping[str, StoredWeight]) -> bytes:
    arrays: dict[str, Any] = {}
    for name, weight in weights.items():
        is_fp8 = weight.values.dtype.name.startswith("float8")
        # NumPy's files do not know these floats.
        arrays[f"{name}/values"] = weight.values.view(np.uint8) if is_fp8 else weight.values
        arrays[f"{name}/scale"] = weight.scale
        arrays[f"{name}/format"] = np.array(weight.format)
        if weight.zero_point is not None:
            arrays[f"{name}/zero_point"] = weight.zero_point
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()
