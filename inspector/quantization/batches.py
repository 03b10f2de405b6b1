"""The calibration batches: their checks, and which inputs they change."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from inspector.errors import InputError, InspectorError, QuantizationError
from inspector.ir import tree as trees
from inspector.ir.meta import MetaInfo, is_ndarray
from inspector.quantization.probes import Batch
from inspector.runtime.binding.equality import same_value
from inspector.runtime.binding.inputs import Binder, Inputs

MOST_RANKED = 8
"""Ranking runs the program once for each site and batch."""


class Batches:
    """One pass over them, which keeps the first few. None stands for the recorded inputs."""

    def __init__(self, given: Iterable[Mapping[str, Any]] | Mapping[str, Any] | None) -> None:
        self.is_recorded = given is None
        batches: Any = [given] if given is None or isinstance(given, Mapping) else given
        self.expected = operator.length_hint(batches)
        try:
            self._rest = map(self._checked, itertools.count(), batches)
        except TypeError:
            raise _unfit(f"calibration is of type {type(given).__name__}") from None
        # A loader may fill the same arrays again.
        self.first = list(map(_copied, itertools.islice(self._rest, MOST_RANKED)))
        if not self.first:
            raise QuantizationError(
                "calibration has no batches. If it is a generator, it may be used up. "
                "Leave it out to calibrate on the recorded inputs."
            )

    def _checked(self, number: int, batch: Any) -> Batch:
        if not self.is_recorded and not isinstance(batch, Mapping):
            raise _unfit(f"Calibration batch {number} is of type {type(batch).__name__}")
        return batch  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[Batch]:
        return itertools.chain(self.first, self._rest)

    def changed(self, inputs: Inputs) -> set[int]:
        """The ids of the inputs that are data, as far as the batches tell."""
        changed = set()
        for number, batch in enumerate(self.first):
            with self.blaming(number):
                for symbol, array in Binder(inputs, set()).arrays(batch):
                    with contextlib.suppress(InputError):
                        if not same_value(array, inputs.kept[symbol].get(symbol.name)):
                            changed.add(symbol.id)
        return changed

    def title(self, number: int) -> str:
        return "the recorded inputs" if self.is_recorded else f"calibration batch {number}"

    @contextlib.contextmanager
    def blaming(self, number: int) -> Iterator[None]:
        try:
            yield
        except InspectorError as error:
            if not self.is_recorded and not isinstance(error, QuantizationError):
                error.args = (f"In {self.title(number)}: {error}",)
            raise

    def not_finite(self, number: int, batch: Batch, where: str) -> QuantizationError:
        leaves: list[trees.Leaf] = []
        culprit = ""
        for name, value in (batch or {}).items():
            leaves.clear()
            paths = trees.paths(trees.flatten(value, leaves), name)
            for path, leaf in zip(paths, leaves, strict=True):
                if MetaInfo.of(leaf.value).is_floating and np.isnan(leaf.value).any():
                    culprit = culprit or f" The batch's {path} has a NaN."
        given = "" if self.is_recorded else "batch"
        return QuantizationError(
            f"On {self.title(number)}, {where} has a NaN or an infinity, which no scale fits."
            f"{culprit or f' trace.find_nans({given}) tells where it starts.'}"
        )


def _unfit(problem: str) -> QuantizationError:
    return QuantizationError(f'{problem}. It takes dicts of inputs by name: [{{"x": x1}}, ...].')


def _copied(batch: Batch) -> Batch:
    def copy(leaf: Any) -> Any:
        return leaf.copy(order="K") if is_ndarray(leaf) else leaf

    plain = (dict, list, tuple)
    return batch and jax.tree.map(copy, dict(batch), is_leaf=lambda x: type(x) not in plain)
