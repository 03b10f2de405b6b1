"""Pair the elements of two sequences in order, so that the pairs are as alike as can be."""

from __future__ import annotations

import bisect
import collections
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

Keys = tuple[int, ...]
"""An element, as hashes of its traits."""
Pair = tuple[int, int]

_MOST_CELLS = 8_000_000
_LEAST_MARGIN = 64
_FEW = 8
_CELLS_AT_ONCE = 1 << 16
_PAIR, _SKIP_OLD, _SKIP_NEW = range(3)


def align(
    old: Sequence[Keys], new: Sequence[Keys], weights: Sequence[int], gates: int
) -> list[Pair]:
    """Two elements can pair if one of their first `gates` keys is equal.

    A pair is worth the square of its equal keys' weights, so that one good pair beats two poor
    ones. Where it makes no difference, earlier elements pair.
    """
    limit = min(len(old), len(new))
    head = next((i for i in range(limit) if old[i] != new[i]), limit)
    tail = next((i for i in range(limit - head) if old[-1 - i] != new[-1 - i]), limit - head)
    ours, theirs = old[head : len(old) - tail], new[head : len(new) - tail]
    return [
        *((i, i) for i in range(head)),
        *((head + i, head + j) for i, j in _middle(ours, theirs, weights, gates)),
        *((len(old) - i, len(new) - i) for i in range(tail, 0, -1)),
    ]


def _middle(
    old: Sequence[Keys], new: Sequence[Keys], weights: Sequence[int], gates: int
) -> list[Pair]:
    if not (old and new):
        return []
    if len(old) == len(new) <= _FEW and _is_diagonal(old, new, gates):
        return [(i, i) for i in range(len(old))]
    anchors = _anchors(old, new) if len(old) * len(new) > _MOST_CELLS else []
    if not anchors:
        return _best(np.array(old), np.array(new), weights, gates)
    pairs, top, left = [], 0, 0
    for bottom, right in (*anchors, (len(old), len(new))):
        if top < bottom and left < right:
            between = _best(np.array(old[top:bottom]), np.array(new[left:right]), weights, gates)
            pairs += [(top + i, left + j) for i, j in between]
        pairs.append((bottom, right))
        top, left = bottom + 1, right + 1
    return pairs[:-1]


def _is_diagonal(old: Sequence[Keys], new: Sequence[Keys], gates: int) -> bool:
    """Whether each element can pair with the one in its place, and with no other."""
    return all(
        any(map(operator.eq, ours[:gates], theirs)) == (i == j)
        for i, ours in enumerate(old)
        for j, theirs in enumerate(new)
    )


def _anchors(old: Sequence[Keys], new: Sequence[Keys]) -> list[Pair]:
    """Of the elements that occur once on each side, the most that are in the same order."""
    ours, theirs = collections.Counter(old), collections.Counter(new)
    places = {keys: j for j, keys in enumerate(new) if theirs[keys] == ours[keys] == 1}
    ends: list[int] = []
    chains: list[tuple[Pair, Any]] = []
    for i, keys in enumerate(old):
        if (j := places.get(keys)) is not None:
            length = bisect.bisect_left(ends, j)
            ends[length : length + 1] = [j]
            chains[length : length + 1] = [((i, j), chains[length - 1] if length else None)]
    found, chain = [], chains[-1] if chains else None
    while chain:
        pair, chain = chain
        found.append(pair)
    return found[::-1]


def _best(old: Any, new: Any, weights: Sequence[int], gates: int) -> list[Pair]:
    """Dynamic programming. A table that would be too large is filled near its diagonal."""
    if len(old) > len(new):
        return [(i, j) for j, i in _best(new, old, weights, gates)]
    rows, columns = len(old), len(new)
    width = min(columns, max(_MOST_CELLS // rows, 2 * _LEAST_MARGIN))
    margin = max((width - (columns - rows)) // 2, min(_LEAST_MARGIN, width // 2))
    starts = np.clip(np.arange(rows) - margin, 0, columns - width)
    moves = np.empty((rows, width), np.uint8)
    # The best sum with the rows so far, for each number of columns.
    sums = np.zeros(columns + 1, np.int64)
    batch = max(_CELLS_AT_ONCE // width, 1)
    for first in range(0, rows, batch):
        own = starts[first : first + batch]
        equal = old[first : first + batch, None] == new[own[:, None] + np.arange(width)]
        scores = (equal @ np.array(weights)) ** 2 * equal[..., :gates].any(axis=-1)
        for row, start, score in zip(range(first, rows), own.tolist(), scores, strict=False):
            window = sums[start : start + width + 1]
            window[-1] = max(window[-2:])
            above = window[1:].copy()
            np.maximum(above, window[:-1] + score, out=window[1:])
            np.maximum.accumulate(window, out=window)
            moves[row] = np.where(window[1:] == window[:-1], _SKIP_NEW, window[1:] == above)
    return _path(moves, starts.tolist())


def _path(moves: Any, starts: list[int]) -> list[Pair]:
    rows, width = moves.shape
    pairs, row, column = [], rows - 1, starts[-1] + width - 1
    while row >= 0 and column >= 0:
        column = min(column, starts[row] + width - 1)
        move = moves[row, column - starts[row]] if column >= starts[row] else _SKIP_OLD
        if move == _PAIR:
            pairs.append((row, column))
        row -= int(move != _SKIP_NEW)
        column -= int(move != _SKIP_OLD)
    return pairs[::-1]
