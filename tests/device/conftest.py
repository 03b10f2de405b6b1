import re

import numpy as np
import pytest

import inspector
from inspector.capture.deferred import memory
from notebook_driver import assert_same

SETUP = """
import collections, contextlib, copy, dataclasses, functools, itertools, math, operator, pickle
import time, warnings
rng = np.random.default_rng(0)
a, b, v = rng.random((4, 6)), rng.random((4, 6)), rng.random(6)
n = np.arange(12).reshape(3, 4)
"""


@pytest.fixture(autouse=True)
def poisoned(monkeypatch):
    monkeypatch.setattr(memory, "POISONS", True)


def rounded(text):
    return re.sub(r"\d+\.\d+(e[-+]?\d+)?", lambda number: f"{float(number[0]):.6g}", text)


def assert_alike(got, want, name):
    assert type(got).__name__ == type(want).__name__, name
    if isinstance(want, (list, tuple)):
        for ours, theirs in zip(got, want, strict=True):
            assert_alike(ours, theirs, name)
    elif isinstance(want, (np.ndarray, np.generic)) and want.dtype.kind in "biufc":
        assert_same(got, want)
        flags = ("C", "F", "W")
        assert [got.flags[f] for f in flags] == [want.flags[f] for f in flags], name
    elif isinstance(want, (float, complex)):
        assert got == pytest.approx(want, nan_ok=True), name
    elif isinstance(want, (int, str, dict, set, np.ndarray)):
        assert rounded(repr(got)) == rounded(repr(want)), name


def sharing(variables):
    arrays = {k: v for k, v in sorted(variables.items()) if type(v) is np.ndarray}
    return [(k, m) for k, x in arrays.items() for m, y in arrays.items() if np.shares_memory(x, y)]


@pytest.fixture
def as_plain(nb):
    """Check that a cell does on the device what it does plainly. Returns the `Execution`."""

    def check(cell, setup="", device="cpu"):
        nb.reset()
        nb.setup(SETUP + setup)
        plain, want = nb.run(cell), nb.variables()
        nb.reset()
        nb.setup(SETUP + setup)
        traced, got = nb.run_traced(cell, f"--device {device} --quiet"), nb.variables()
        assert rounded(repr(traced.error)) == rounded(repr(plain.error))
        assert plain.error or rounded(traced.stdout) == rounded(plain.stdout)
        assert got.keys() == want.keys()
        for name, value in want.items():
            assert_alike(got[name], value, name)
        assert_alike(traced.value, plain.value, "the last value")
        assert sharing(got) == sharing(want)
        check.error = traced.error
        inspector.last().ir.lint()
        return inspector.last().execution

    return check
