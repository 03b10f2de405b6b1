"""Every NumPy rule against NumPy itself, on other values than it was recorded with."""

import logging
import pathlib

import numpy as np
import pytest
import scipy.special

import inspector
from inspector.rules import registry
from notebook_driver import assert_same

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 49.0, 1e3, np.inf, -np.inf, np.nan, 3.5]
UFUNCS = [
    function
    for name in registry.rule_names()
    for module, prefix in ((np, "numpy."), (scipy.special, "scipy.special."))
    if name.startswith(prefix)
    and isinstance(function := getattr(module, name.removeprefix(prefix), None), np.ufunc)
]


def sample(dtype, seed, *, special):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "b":
        return rng.random((12, 12)) < 0.5
    if np.dtype(dtype).kind in "iu":
        return rng.integers(-70 if special else 1, 70 if special else 6, (12, 12)).astype(dtype)
    values = rng.choice(SPECIAL, (2, 12, 12)) if special else rng.uniform(0.1, 3, (2, 12, 12))
    return (values[0] + 1j * values[1] if dtype == "c16" else values[0]).astype(dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_ufunc(ufunc):
    pairs = [("f8", "f8"), ("f4", "i4"), ("i8", "i8"), ("u1", "i1"), ("?", "?"), ("c16", "f4")]

    def operands(pair, seed, *, special):
        return [sample(d, seed + i, special=special) for i, d in enumerate(pair[: ufunc.nin])]

    def apply(groups):
        return [ufunc(*group) for group in groups]

    def is_defined(pair):
        try:
            return ufunc(*operands(pair, 0, special=False)) is not None
        except TypeError:
            return False

    for pair in filter(is_defined, pairs):
        trace = inspector.trace(apply)([operands(pair, 0, special=False)])
        for special in (False, True):
            fresh = [operands(pair, 5, special=special)]
            try:
                want = apply(fresh)
            except ValueError:
                with pytest.raises(ValueError, match="negative integer powers"):
                    trace.run({"groups": fresh})
            else:
                assert_same(trace.run({"groups": fresh})["result"], want)


CASES = pathlib.Path(__file__).with_name("cases")
EXPRESSIONS = (CASES / "numpy-expressions.txt").read_text().splitlines()
WRITES = (CASES / "numpy-writes.txt").read_text().splitlines()

SETUP = """
rng = np.random.default_rng({seed})
a, v, i = rng.normal(size=(4, 4)), rng.normal(size=4), rng.integers(0, 6, (4, 4))
b, z, s = a > 0, a + 1j * a.T, a @ a.T + np.eye(4)
"""


@pytest.mark.parametrize("code", [f"r = [{line}]" for line in EXPRESSIONS] + WRITES)
def test_functions_compile_and_agree(nb, code, caplog):
    nb.setup(SETUP.format(seed=0))
    trace = nb.trace(code)
    nb.setup(SETUP.format(seed=1))
    with caplog.at_level(logging.INFO, logger="inspector"):
        got = trace.run({name: nb[name] for name in trace.inputs})
    nb.setup(code)

    assert got
    assert_same(got, {name: nb[name] for name in got})
    assert not trace.breaks
    assert not caplog.records, "a statement fell back to the host"


def test_every_rule_is_exercised():
    text = "\n".join(EXPRESSIONS + WRITES)
    tested = {f"{prefix}.{u.__name__}" for u in UFUNCS for prefix in ("numpy", "scipy.special")}
    functions = [name for name in registry.rule_names() if name.startswith("numpy.")]
    missing = [
        name
        for name in functions
        if name not in tested and f"np.{name.removeprefix('numpy.')}(" not in text
    ]
    assert missing == ["numpy.constant"]


@pytest.mark.parametrize(
    ("function", "recorded", "fresh"),
    [
        (lambda x: np.floor(x / 49), np.array([1.0]), np.array([49.0])),
        (lambda x: x.max(), np.ones(5000, "f4"), np.r_[np.ones(4999), np.nan].astype("f4")),
        (lambda x: 7 // x, np.array([2]), np.array([0])),
        (lambda x: x.astype(np.uint8), np.array([1.0]), np.array([-1.0])),
        (lambda x: x**0.5, np.array([4.0]), np.array([-np.inf])),
        (lambda x: 1**x + 2**x, np.array([4]), np.array([65])),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_numpy_answers_where_xla_would_differ(function, recorded, fresh):
    trace = inspector.trace(function)(recorded)
    assert_same(trace.run({"x": fresh})["result"], function(fresh), exact=True)


def test_singular_matrix_raises_numpys_error():
    trace = inspector.trace(np.linalg.inv)(np.eye(2))
    with pytest.raises(np.linalg.LinAlgError, match="Singular") as raised:
        trace.run({"a": np.zeros((2, 2))})
    assert isinstance(raised.value, inspector.InspectorError)
