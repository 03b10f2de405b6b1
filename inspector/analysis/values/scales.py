"""How large the activations and their gradients are, across the program."""

from __future__ import annotations

import dataclasses
import itertools
import math
from typing import Any

import numpy as np

from inspector.analysis.report import Report
from inspector.analysis.stepping.walker import Walker
from inspector.analysis.subject import Subject
from inspector.analysis.values.summary import as_reals
from inspector.ir.statement import Statement

_MOST_LISTED = 16


@dataclasses.dataclass
class Scale:
    """Root mean squares of the finite elements of a statement's first floating-point result."""

    statement: Statement
    iterations: tuple[int, ...] = ()
    """Of the scans around it."""
    activation: float | None = None
    gradient: float | None = None

    @property
    def path(self) -> str:
        return self.statement.path + "".join(f"[{index}]" for index in self.iterations)


@dataclasses.dataclass(repr=False, eq=False)
class Scales(Report):
    rows: list[Scale]
    """In program order."""
    layers: list[Scale]
    """The last statement of each layer, call or iteration."""

    @property
    def headline(self) -> str:
        rows = self.layers or self.rows
        parts = {
            "Activations": [row.activation for row in rows if row.activation is not None],
            "Gradients": [row.gradient for row in rows if row.gradient is not None],
        }
        sentences = [
            f"{name} go from {sizes[0]:.3g} in the first {'layer' if self.layers else 'statement'} "
            f"to {sizes[-1]:.3g} in the last."
            for name, sizes in parts.items()
            if sizes
        ]
        return " ".join(sentences) or "No statement gives floating-point numbers."

    def __str__(self) -> str:
        rows = self.layers or self.rows
        stride = math.ceil(len(rows) / _MOST_LISTED) or 1
        lines = [self.headline, *[f"{'activation':>10} {'gradient':>10}"] * bool(rows)]
        for row in [*rows[:-1:stride], *rows[-1:]]:
            place = f"{row.path} {row.statement.span.one_line(40)}".lstrip()
            lines.append(f"{figure(row.activation):>10} {figure(row.gradient):>10}  {place}")
        return "\n".join(lines)


def figure(size: float | None) -> str:
    return "" if size is None else f"{size:.3g}"


def scales(subject: Subject) -> Scales:
    values, is_given = subject.values("Measuring scales"), subject.given is not None
    walker = Walker(subject.ir, values, device=subject.device, checks_guards=is_given)
    rows: dict[tuple[Statement, tuple[int, ...]], Scale] = {}
    for event in walker.events(f"Measuring {subject.ir.name}"):
        statement, node = event.statement, event.statement._node
        if node.backward or node.body or node.implicit:
            continue
        size = next((s for s in map(root_mean_square, event.arrays) if s is not None), None)
        if size is not None:
            key = statement, tuple(index for _, index in event.rounds)
            row = rows.setdefault(key, Scale(*key))
            setattr(row, "gradient" if event.is_gradient else "activation", size)
    if walker.failure is not None:
        raise walker.failure[1]
    return Scales(list(rows.values()), _layers(list(rows.values())))


def root_mean_square(value: Any) -> float | None:
    array = as_reals(value) if hasattr(value, "dtype") else None
    if array is None or array.dtype.kind != "f":
        return None
    finite = array[np.isfinite(array)].astype(np.float64)
    if not finite.size:
        return math.nan if array.size else None
    # In units of the largest, no square overflows.
    unit = float(np.abs(finite).max()) or 1.0
    return math.sqrt(np.mean(np.square(finite / unit))) * unit


def _layers(rows: list[Scale]) -> list[Scale]:
    """The outermost groups that are repeated, or that are a model's layers beside others."""
    has_gradients = any(row.gradient is not None for row in rows)
    chains = [_units(row) for row in rows]
    for depth in range(max(map(len, chains), default=0)):
        members: dict[Any, list[Scale]] = {}
        for row, chain in zip(rows, chains, strict=True):
            if depth < len(chain):
                members.setdefault(tuple(chain[: depth + 1]), []).append(row)
        layers = [_last(own) for own in members.values()]
        # The optimizer's calls are no layers.
        layers = [layer for layer in layers if layer.gradient is not None or not has_gradients]
        if len(layers) > 2:
            return layers
    return []


def _units(row: Scale) -> list[Any]:
    chain = row.statement._chain()
    units: list[Any] = []
    for group, inner in itertools.pairwise(chain):
        if group.kind == "loop":
            units.append((group.id, inner.indices))
        elif group.kind == "transform" and "scan" in group.name:
            units.append((group, row.iterations[:1]))
        elif group.kind == "layer" or (group.kind == "call" and not group._node.outputs):
            units.append(group)
    return units


def _last(rows: list[Scale]) -> Scale:
    """A sum has no gradient of its own: it is that of its last term."""
    gradients = (row.gradient for row in reversed(rows) if row.gradient is not None)
    return dataclasses.replace(rows[-1], gradient=next(gradients, None))
