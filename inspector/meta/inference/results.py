"""What a leaf gives at new sizes: by its rule, else by trials, else as far as can be known."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.source import Span
from inspector.meta.inference import sampling
from inspector.meta.inference.leaves import Leaves
from inspector.meta.inference.measuring import MisfitError
from inspector.meta.inference.space import AtLeast, Space
from inspector.meta.numpy import NoMetaRuleError

# Of the operations that give no array, only these have a say in sizes or depend on them.
_MEASURING = frozenset({"len", "shape", "size", "item", "float", "int", "bool"})


class Results:
    def __init__(self, leaves: Leaves, space: Space) -> None:
        self.small_bounds: dict[AtLeast, Span] = {}
        """Assumptions that would make the formulas simpler, or true."""
        self._leaves, self._space = leaves, space
        self._placed: dict[tuple[int, int], tuple[MetaInfo, MetaInfo]] = {}
        self._bounded: set[int] = set()

    def of(self, old: Node, given: Sequence[Any]) -> list[Any]:
        """For each of its `picks` a meta, or a size that it reads."""
        recorded = [symbol.meta for symbol in old.outputs[: len(old.picks)]]
        found = self._found(old, given)
        if found is None:
            found = [dataclasses.replace(m, shape=(None,) * len(m.shape)) for m in recorded]
        results = [
            self._placed_as(before, result) if type(result) is MetaInfo else result
            for before, result in zip(recorded, found, strict=True)
        ]
        self.note_bounds(results, old.span, given)
        return results

    def _placed_as(self, before: MetaInfo, meta: MetaInfo) -> MetaInfo:
        """An unchanged meta stays the same object, as symbolic sizes are slow to compare."""
        key = id(before), id(meta)
        if key not in self._placed:
            placed = dataclasses.replace(
                meta,
                device=before.device,
                sharding=before.sharding,
                stop_gradient=before.stop_gradient,
            )
            is_same = not before.is_array or (
                placed == before and placed.weak_type == before.weak_type
            )
            self._placed[key] = before if is_same else self._leaves.shared(placed), meta
        return self._placed[key][0]

    def _found(self, old: Node, given: Sequence[Any]) -> list[Any] | None:
        name = old.operation.last_name
        if name == "tolist" and old.returned is not None and given[0] != old.operands[0].meta:
            raise MisfitError(old.span, f"needs a list of {old.returned} items", given)
        if name not in _MEASURING and not any(symbol.meta.is_array for symbol in old.outputs):
            return None
        try:
            return self._leaves.infer(old, given, self._space)
        except NoMetaRuleError:
            return None
        except Exception as error:
            if not self._space.bounds_for(str(error), sampling.dimensions_in(given)):
                if (results := self._sampled(old, given)) is not None:
                    return results
                if self._is_beyond_us(old, given):
                    return None
            raise MisfitError(old.span, "", given, error) from error

    def _sampled(self, old: Node, given: Sequence[Any]) -> list[Any] | None:
        results = sampling.sample(old, given, self._space)
        # A formula that was found at large sizes says nothing of those where it is negative.
        for size in sampling.dimensions_in(results or ()):
            self.small_bounds.update(dict.fromkeys(self._space.bounds_to_exist(size), old.span))
        return results

    def _is_beyond_us(self, old: Node, given: Sequence[Any]) -> bool:
        """Whether a failure is the inference's own: it lacks a value, or fails at any size."""
        metas = [operand for operand in given if type(operand) is MetaInfo]
        if any(m.is_sized_by_data or (not m.is_array and m.dtype == "int") for m in metas):
            return True
        recorded = [
            (o.meta if o.meta.is_array else new) if type(o) is Symbol else o
            for o, new in zip(old.operands, given, strict=True)
        ]
        try:
            self._leaves.infer(old, recorded, self._space)
        except Exception:
            return True
        return False

    def note_bounds(self, metas: Iterable[Any], span: Span, given: Sequence[Any] = ()) -> None:
        for meta in metas:
            if id(meta) not in self._bounded:
                self._bounded.add(id(meta))
                # A `min` that the user wrote stays.
                own = set(sampling.dimensions_in([meta])).difference(sampling.dimensions_in(given))
                for bound in (b for size in own for b in self._space.small_bounds(size)):
                    self.small_bounds.setdefault(bound, span)
