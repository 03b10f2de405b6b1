"""Loops replay as compiled loops: rightly on other inputs, and at a cost that does not grow."""

import copy
import logging
import re
from pathlib import Path
from random import Random

import jax
import numpy as np
import pytest
import tqdm

import inspector
from inspector.runtime.running import evaluation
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


@pytest.mark.sweep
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


BIG = """
A += N * np.eye(N)
A[np.triu_indices(N, 20)] = unused
for j in range(N):
    x[j:] -= A[j:, :j] @ y[:j] / N
    y[:j] += x[j:] @ A[j:, :j] / N**2
for _ in range(5):
    B[1:-1, 2:] = (B[:-2, 2:] + B[2:, 1:-1]) / 2
    B[0] = B[-1]
"""


@pytest.mark.sweep
@pytest.mark.parametrize("unused", ["0", "np.nan"])
def test_big_arrays_swap_buffers_and_multiply_in_place(nb, caplog, unused):
    code = BIG.replace("unused", unused)
    trace = traced(nb, code, 40)
    with caplog.at_level(logging.INFO, logger="inspector"):
        assert_replays(nb, trace, code, 40)
    assert not caplog.records


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("x = scipy.ndimage.median_filter(x * 0.9, 3) + y[i % N]", "median_filter.* on the host"),
        ("x = x * 0.5 + np.tril(A, i % 7).sum(0)", "tril.* another setting"),
        ("y[i % N] = np.median(x[: 1 + i % N]) * 0.5", "median.* whose size changes"),
    ],
)
def test_a_loop_that_cannot_fold_says_why_and_compiles_once(nb, lowered, caplog, body, reason):
    code = f"for i in range(420):\n    {body}\n    x = np.sin(x) + 1"
    assert_replays(nb, traced(nb, code), code)
    assert re.search(rf"`for i in range\(420\)`.*line 2.* does not fold.*{reason}", caplog.text)
    assert len(lowered) < 30


def test_irregular_iterations_compile_in_parts_under_a_progress_bar(
    nb, caplog, capsys, monkeypatch
):
    for module in ("planning.plan", "planning.parts", "replay", "loops.unrolling"):
        monkeypatch.setattr(f"inspector.runtime.{module}.LONGEST_PART", 20)
    monkeypatch.setattr("tqdm.auto.tqdm", tqdm.tqdm)
    code = "for i in range(70):\n    x = [np.sin, np.cos, np.tanh][i * i % 37 % 3](x)"
    trace = traced(nb, code)
    assert_replays(nb, trace, code)
    assert "its iterations run different statements" in caplog.text
    assert re.search(r"Compiling cell_\d+: 100%", capsys.readouterr().err)
    trace.run()
    assert not capsys.readouterr().err


def test_an_error_in_a_folded_loop_names_its_iteration(nb):
    trace = traced(nb, "for i in range(N):\n    x[i] += y[k[i]]")
    k = np.where(np.arange(14) == 9, 14, 0)
    with pytest.raises(IndexError, match=r"index 14 is out of bounds.*loop\[9\]"):
        trace.run({"k": k})


@pytest.mark.parametrize(
    ("name", "inputs", "where"),
    [
        ("a clock that steers", {"rate": float("inf")}, "t < N / 10"),
        ("a window whose width is an input", {"width": 4}, "width"),
    ],
)
def test_guards_hold_in_a_folded_loop(nb, name, inputs, where):
    trace = traced(nb, LOOPS[name])
    with pytest.raises(inspector.GuardError, match=where):
        trace.run(inputs)


def test_a_loop_that_would_end_sooner_refuses(nb):
    trace = traced(nb, "while np.abs(x).max() > 1e-4:\n    x = x / 2")
    with pytest.raises(inspector.GuardError, match=r"x\).max\(\) > 1e-4"):
        trace.run({"x": np.full(14, 0.01)})


def test_pythons_errors_and_big_integers_in_a_folded_loop(nb):
    code = (
        "n = width\nfor i in range(8):\n    n = n * n % 1000003**3\n    x = x + n % 7 / (rate - i)"
    )
    trace = traced(nb, code)
    assert_replays(nb, trace, code)
    with pytest.raises(ZeroDivisionError, match=r"loop\[5\]"):
        trace.run({"rate": 5.0})


def test_a_python_number_changes_without_compiling(nb, lowered):
    trace = traced(nb, LOOPS["scalars that change each round"])
    trace.run()
    lowered.clear()
    assert_replays(nb, trace, LOOPS["scalars that change each round"])
    assert not lowered


def generated_loop(seed):
    """Nested loops over slices that move, grow and shrink, with swaps, lists and scalars."""
    random = Random(seed)
    pick = random.choice

    def vector(i, size):
        array = pick(["x", "y", f"A[{i}]", f"B[:, {i}]", "A[1]"])
        starts = {"N": ["0"], "3": ["2", f"{i} % 9", f"8 - {i} // 2"]}.get(
            size, ["0", f"N - ({size})"]
        )
        start = pick(starts)
        return f"{array}[{start} : {start} + {size}]" + pick(["", "", "[::-1]"])

    def number(i):
        return pick([f"x[{i}]", f"A[{i}, -1 - {i}]", "s", "t", f"{i} / 9", "rate", f"y[k[{i}]]"])

    def statement(i):
        size = pick(["N", "3", "3", f"{i} + 1", f"N - {i}", i])
        a, b, c = (vector(i, size) for _ in range(3))
        return pick(
            [
                f"{a} = np.tanh({b} * {number(i)} + {c})",
                f"{a} += np.sin({b}) / 4",
                f"s = np.tanh({a} @ {b} + {number(i)})",
                f"x[{i}] = np.cos(({a} - {b}).sum())",
                pick(["x, y = y, x", "A, B = B, A", "x, y = np.cos(y), x"]),
                pick(["t = t / 2 + rate", "t = math.cos(float(s))", "s, r = r, s * 0.5"]),
                pick(["kept.append(x * s)", "kept.append(np.sin(kept[-2]) + y)"]),
                pick(["y = y / 2 + rng.random(N)", "x = scipy.ndimage.median_filter(x, 3)"]),
            ]
        )

    def block(counters):
        lines = []
        for _ in range(random.randint(2, 3)):
            i, form = pick(counters), random.random()
            if form < 0.25 and len(counters) < 2:
                bounds = pick(["5", "2", "i", "i, N"])
                lines += [f"for j in range({bounds}):", *("    " + s for s in block(["i", "j"]))]
            elif form < 0.35:
                lines += [f"if {i} % {pick([2, 3])} == 1:", "    " + statement(i)]
            else:
                lines.append(statement(i))
        return lines

    head = ["s, r, t, kept = x[0], y[0], 0.5, [x + 1, y + 1]", "for i in range(N):"]
    return "\n".join([*head, *("    " + line for line in block(["i"])), "total = sum(kept)"])


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(30))
def test_generated_loops(nb, caplog, seed):
    code = generated_loop(seed)
    trace = traced(nb, code)
    with caplog.at_level(logging.INFO, logger="inspector"):
        assert_replays(nb, trace, code)
    assert "original libraries" not in caplog.text
