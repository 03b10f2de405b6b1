"""Loops replay as compiled loops: rightly on other inputs, and at a cost that does not grow."""

import copy
import logging
import re
from pathlib import Path

import jax
import pytest

from inspector.runtime import evaluation
from notebook_driver import assert_same

_TEXT = (Path(__file__).parent / "cases" / "loops.txt").read_text()
LOOPS = dict(re.findall(r"^## (.*)\n((?:.+\n)+)", _TEXT, re.MULTILINE))

SETUP = """
import math, scipy.ndimage
N, rng = {size}, np.random.default_rng({seed})
A, B = rng.normal(size=(2, N, N)).copy()
A, B, x, y = A.copy(), B.copy(), rng.normal(size=N), rng.normal(size=N)
vectors = [rng.normal(size=N) for _ in range(N)]
k, rate, width = rng.integers(0, N, N), 0.1 + {seed} / 100, 3
"""


@pytest.fixture
def lowered(monkeypatch):
    statements, apply = [], evaluation.Lowering.apply
    monkeypatch.setattr(
        evaluation.Lowering, "apply", lambda self, s: statements.append(s) or apply(self, s)
    )
    return statements


def traced(nb, code, size=14):
    nb.setup(SETUP.format(size=size, seed=0))
    return nb.trace(code, "--quiet")


def fresh_inputs(nb, trace, size=14):
    nb.setup(SETUP.format(size=size, seed=1))
    return copy.deepcopy({name: nb[name] for name in trace.inputs if name in SETUP})


def assert_replays(nb, trace, code, size=14):
    results = trace.run(fresh_inputs(nb, trace, size))
    nb.setup(code)
    assert results
    for name, value in results.items():
        assert_same(value, nb[name])
        if type(value) is list and type(nb[name][0]) is float:
            assert value == pytest.approx(nb[name])


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_folds(nb, lowered, caplog, name):
    counts = []
    for size in (14, 29):
        trace = traced(nb, LOOPS[name], size)
        lowered.clear()
        with caplog.at_level(logging.INFO, logger="inspector"):
            caplog.clear()
            if size == 14:
                assert_replays(nb, trace, LOOPS[name])
            else:
                jax.eval_shape(lambda: trace.as_function()() and None)  # noqa: B023
        assert not caplog.records
        counts.append(len(lowered))
    assert counts[1] <= counts[0] * 1.1
