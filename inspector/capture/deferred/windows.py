"""Where a view lies in the array that owns its memory, found from offsets and strides alone."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

Sizes = tuple[int, ...]


class Cut(NamedTuple):
    """A view is a box of its owner, with the box's axes flipped, reordered and added to.

    If the owner's own axes do not fit, they are first put in `order` and reshaped to `grid`.
    """

    order: Sizes | None
    grid: Sizes
    counts: Sizes
    """For each axis of the grid. An axis with the count 0 is indexed away."""
    steps: Sizes
    flipped: Sizes
    """Axes of the box."""
    axes: tuple[int | None, ...]
    """For each axis of the view, the box's axis. None has the size 1, or is broadcast."""
    shape: Sizes

    @property
    def is_broadcast(self) -> bool:
        return any(a is None and n > 1 for a, n in zip(self.axes, self.shape, strict=True))

    @property
    def permutation(self) -> Sizes:
        return tuple(axis for axis in self.axes if axis is not None)

    @property
    def is_subscript(self) -> bool:
        """Whether one subscript of the grid gives the view."""
        order = self.permutation
        return not self.flipped and not self.is_broadcast and list(order) == sorted(order)


class Window(NamedTuple):
    cut: Cut
    starts: Sizes


@functools.lru_cache(maxsize=1 << 14)
def locate(
    owner_shape: Sizes, owner_strides: Sizes, offset: int, shape: Sizes, strides: Sizes
) -> Window | None:
    """All in elements, for an owner without gaps. None for a view that is no box."""
    moving = [(n, s) if n > 1 else (1, 0) for n, s in zip(shape, strides, strict=True)]
    offset += sum((n - 1) * s for n, s in moving if s < 0)
    found = _box(None, owner_shape, owner_strides, offset, moving, shape)
    if found is not None:
        return found
    order = tuple(sorted(range(len(owner_shape)), key=lambda axis: -owner_strides[axis]))
    size = math.prod(owner_shape)
    units = sorted({abs(s) for _, s in moving if s}, reverse=True)
    # The smallest stride may be a step along the last axis, or an axis of its own.
    for pitches in ((*units[:-1], 1), (*units, 1)):
        spans = (size, *pitches[:-1])
        if all(span % pitch == 0 for span, pitch in zip(spans, pitches, strict=True)):
            grid = tuple(span // pitch for span, pitch in zip(spans, pitches, strict=True))
            if (found := _box(order, grid, pitches, offset, moving, shape)) is not None:
                return found
    return None


def _box(
    order: Sizes | None,
    grid: Sizes,
    pitches: Sizes,
    offset: int,
    moving: list[tuple[int, int]],
    shape: Sizes,
) -> Window | None:
    widest_first = sorted((a for a, n in enumerate(grid) if n > 1), key=lambda a: -pitches[a])
    starts, counts, steps = [0] * len(grid), [0] * len(grid), [1] * len(grid)
    for axis in widest_first:
        starts[axis], offset = divmod(offset, pitches[axis])
    if offset or not all(0 <= start < n for start, n in zip(starts, grid, strict=True)):
        return None
    homes: list[int | None] = []
    for count, stride in moving:
        home = next((a for a in widest_first if pitches[a] <= abs(stride)), None)
        homes.append(home)
        if not stride:
            continue
        if home is None or counts[home] or stride % pitches[home]:
            return None
        counts[home], steps[home] = count, abs(stride) // pitches[home]
        if starts[home] + (count - 1) * steps[home] >= grid[home]:
            return None
    kept = [axis for axis, count in enumerate(counts) if count]
    axes = tuple(None if home is None else kept.index(home) for home in homes)
    flipped = tuple(a for a, (_, s) in zip(axes, moving, strict=True) if a is not None and s < 0)
    cut = Cut(order, grid, tuple(counts), tuple(steps), flipped, axes, shape)
    return Window(cut, tuple(starts))
