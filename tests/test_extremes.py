"""Python's `min` and `max` on NumPy scalars and Python numbers together."""

import logging

import numpy as np
import pytest

import inspector
from notebook_driver import assert_same


def align(scores, gap):
    table, best = np.zeros((5, 5), scores.dtype), 0
    for i in range(1, 5):
        for j in range(1, 5):
            value = max(table[i - 1, j - 1] + scores[i, j], table[i - 1, j] - gap, 0)
            table[i, j] = value
            best = max(best, value)
    return table, best + scores[0, 0]


def clamp(scores, gap):
    total = scores[0, 0]
    for x in scores[1]:
        total += min(max([x, -1]), gap)
    return total


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
@pytest.mark.parametrize("function", [align, clamp])
def test_either_type_may_win(function, dtype, caplog):
    def scores(seed):
        return (np.random.default_rng(seed).normal(size=(5, 5)) * 3).astype(dtype)

    trace = inspector.trace(function)(scores(0), 1)
    assert not trace.breaks
    with caplog.at_level(logging.INFO, logger="inspector"):
        for seed in range(1, 4):
            got = trace.run({"scores": scores(seed), "gap": 2})["result"]
            assert_same(got, function(scores(seed), 2))
    assert not caplog.records


def test_the_first_of_unordered_operands_wins():
    def both(x):
        return [max(x[0], 0.0), max(0.0, x[0]), min(x), min(x[::-1])]

    trace = inspector.trace(both)(np.ones(2))
    assert_same(
        trace.run({"x": np.array([np.nan, 1])})["result"], [*np.array([np.nan, 0, np.nan, 1])]
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_a_use_that_shows_the_type_is_guarded(sign):
    def scale(x, narrow):
        return max(x[0], 0) * narrow

    x, narrow = np.array([2.0 * sign]), np.ones(2, "f4")
    trace = inspector.trace(scale)(x, narrow)
    assert_same(trace.run({"x": x * 3})["result"], scale(x * 3, narrow))
    with pytest.raises(inspector.GuardError, match="now gives"):
        trace.run({"x": -x})


def test_a_winner_is_not_taken_for_the_operand_that_it_was():
    def larger(x):
        return np.array([next(max(x[0], x[1]) for _ in range(1))])

    trace = inspector.trace(larger)(np.array([2.0, 1.0]))
    with pytest.raises(inspector.GuardError):
        trace.run({"x": np.array([1.0, 2.0])})


def test_iterations_stay_alike():
    def rectify(x):
        for i in range(len(x)):
            x[i] = max(x[i], 0)

    short, long = (inspector.trace(rectify)(np.sin(np.arange(n) ** 2)) for n in (20, 200))
    assert str(short.ir).count("max") == str(long.ir).count("max")
