"""Work that grows with the square of a program's size, found by counting calls."""

import collections
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import inspector


def layers(weights, x):
    for w in weights:
        x = jnp.tanh(x @ w)
    return x.sum()


def unlike_rounds(x, rounds):
    for i in range(rounds):
        x = np.sin(np.pad(x[:1], (0, i % 97 + 1)))
    return x


def profile(size):
    weights = [jnp.eye(2) for _ in range(size)]
    return inspector.trace(jax.jit(layers))(weights, jnp.ones(2)).profile


def diff(size):
    old, new = (inspector.trace(unlike_rounds)(np.ones(1), n * size) for n in (3, 4))
    return lambda: old.diff(new)


def calls_of_ours(work):
    calls = collections.Counter()

    def count(frame, *_):
        if frame.f_globals.get("__name__", "").startswith("inspector."):
            calls[frame.f_code.co_qualname] += 1

    before = sys.gettrace()
    sys.settrace(count)
    try:
        work()
    finally:
        sys.settrace(before)
    return calls


@pytest.mark.parametrize("prepare", [profile, diff])
def test_four_times_the_program_takes_about_four_times_the_calls(prepare):
    small, large = (calls_of_ours(prepare(size)) for size in (6, 24))
    assert large.total() > 2 * small.total()
    grown = {name: (small[name], n) for name, n in large.items() if n > 8 * small[name] + 300}
    assert not grown
