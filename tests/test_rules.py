"""Every NumPy rule against NumPy itself, on other values than it was recorded with."""

import ast
import copy
import itertools
import logging
import os
import pathlib
import re
import warnings
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import inspector
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Symbol, walk_nodes
from inspector.ir.tree import build, leaves_of
from inspector.meta.numpy import NoMetaRuleError, infer
from inspector.rules import registry
from inspector.runtime.running.evaluation import Lowering
from notebook_driver import assert_same

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 49.0, 1e3, np.inf, -np.inf, np.nan, 3.5]
NAN_AMONG_MANY = np.r_[np.ones(4999), np.nan].astype("f4")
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


@pytest.mark.sweep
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
LINES = (CASES / "numpy-expressions.txt").read_text().splitlines()
EXPRESSIONS = [ast.unparse(e) for line in LINES for e in ast.parse(f"[{line}]").body[0].value.elts]
WRITES = (CASES / "numpy-writes.txt").read_text().splitlines()
CELLS = [f"r = {expression}" for expression in EXPRESSIONS] + WRITES
KINDS = ["f4", "i8", "i1", "u1", "?", "c16", "empty"]


def variables(seed, kind="f8", *, nasty=False):
    """`a` and `v` are of the kind. Nasty ones have ties, zeros, NaN and indices out of range."""
    rng = np.random.default_rng(seed)
    a, v, i = rng.normal(size=(4, 4)), rng.normal(size=4), rng.integers(0, 6, (4, 4))
    s = a @ a.T + np.eye(4)
    if nasty:
        odd = SPECIAL if seed % 2 else [x for x in SPECIAL if abs(x) < 4]
        a, v = (np.where(rng.random(x.shape) < 0.4, rng.choice(odd, x.shape), x) for x in (a, v))
        i, s = (i - 2, s) if seed % 2 else (i * 4, s - 2 * np.eye(4))
    with np.errstate(invalid="ignore"):
        found = {"i": i, "b": a > 0, "z": a + 1j * a.T, "s": s, "k": 0.5 + seed / 8}
    if kind == "empty":
        return found | {"a": a[:0], "v": v[:0]}
    if kind == "c16":
        return found | {"a": found["z"].copy(), "v": v + 1j * v[::-1]}
    scale = 1 if kind[0] == "f" else 3
    whole = (lambda x: x) if kind[0] == "f" else (lambda x: np.nan_to_num(x).clip(-99, 99) // 1)
    return found | {"a": whole(a * scale).astype(kind), "v": whole(v * scale).astype(kind)}


def plain_run(code, given):
    """The variables afterwards, or the exception."""
    names = {"np": np, "scipy": scipy} | copy.deepcopy(given)
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(code, names)
    except Exception as error:
        return error
    return names


def traced(nb, code, given):
    nb.setup("import scipy")
    nb.shell.user_ns.update(copy.deepcopy(given))
    return nb.trace(code)


def comparable(results, dtype):
    """No more precise than the operands, and complex numbers in parts, each of which may be NaN."""
    arrays = [np.asarray(leaf) for leaf in leaves_of(results)]
    arrays = [np.stack([x.real, x.imag]) if x.dtype.kind == "c" else x for x in arrays]
    return [x.astype("f4") if x.dtype == "f8" and dtype.itemsize < 8 else x for x in arrays]


def check(trace, code, given):
    want = plain_run(code, given)
    inputs = {name: given[name] for name in trace.inputs}
    if isinstance(want, Exception):
        with pytest.raises(type(want)):
            trace.run(inputs)
    else:
        got = trace.run(inputs)
        got.pop("result", None)
        assert got or want["r"] is None
        want = {name: want[name] for name in got}
        assert [*map(MetaInfo.of, leaves_of(got))] == [*map(MetaInfo.of, leaves_of(want))]
        assert_same(*(comparable(side, given["a"].dtype) for side in (got, want)))


def check_nasty(trace, code, kind):
    # NumPy's own SVD may never return from an infinity.
    for seed in (2, 4) if re.search("svd|pinv|lstsq|polyfit|rank|norm", code) else (2, 3, 5):
        try:
            check(trace, code, variables(seed, kind, nasty=True))
        except inspector.GuardError as error:
            # A result's dtype or size may depend on the values.
            assert "now gives" in str(error)  # noqa: PT017


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("code", CELLS)
def test_functions_compile_and_agree(nb, code, caplog):
    trace = traced(nb, code, variables(0))
    with caplog.at_level(logging.INFO, logger="inspector"):
        check(trace, code, variables(1))
    assert not trace.breaks
    assert not caplog.records, "a statement fell back to the host"
    check_nasty(trace, code, "f8")


@pytest.mark.parametrize("name", ["multiply", "greater", "maximum"])
@pytest.mark.parametrize("dtype", ["i1", "f4"])
def test_outer_promotes_a_python_number_as_this_numpy_does(name, dtype):
    def f(x, k):
        outer = getattr(np, name).outer
        return outer(x, 100), outer(k, x), outer(x, 0.1), outer(k, 2)

    trace = inspector.trace(f)(np.ones(3, dtype), 3)
    x = np.array([0.1, -7, 90], dtype)
    want = f(x, 5)
    for got, expected in zip(trace.run({"x": x, "k": 5})["result"], want, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
    inferred = trace.infer({"x": "N"}).outputs["result"]
    assert [meta.dtype for meta in inferred] == [each.dtype for each in want]


# Python's loop over a mask is guarded, and rounding picks among equal pivots.
UNSTEADY = re.compile(r"for x in v.* \?$|linalg\.lu\(.* c16$")


def other_kinds():
    """A sample of the pairs that NumPy takes, or with ALL_KINDS=1 all, which takes minutes."""
    for code, kind in itertools.product(filter(re.compile(r"\b[av]\b").search, CELLS), KINDS):
        pair = f"{code} {kind}"
        is_picked = os.getenv("ALL_KINDS") or zlib.crc32(pair.encode()) % 32 == 0
        if is_picked and not UNSTEADY.search(pair):
            want = plain_run(code, variables(0, kind))
            if not isinstance(want, Exception) and not isinstance(want.get("r"), int):
                yield code, kind


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("code", "kind"), list(other_kinds()))
def test_functions_agree_on_other_kinds(nb, code, kind):
    check_nasty(traced(nb, code, variables(0, kind)), code, kind)


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:24])
def test_functions_infer(nb, line):
    trace = traced(nb, f"r = [{line}]", variables(0))
    unknown = []
    for node in walk_nodes(trace.ir._nodes):
        if node.place == "device" and node.picks:
            given = (o.meta if type(o) is Symbol else o for o in node.operands)
            try:
                found = leaves_of(infer(node.operation, *build(node.form, given)))
            except NoMetaRuleError as error:
                unknown.append(str(error))
                continue
            metas = [
                found[i] if type(found[i]) is MetaInfo else MetaInfo.of(found[i])
                for i in node.picks
            ]
            assert all(map(MetaInfo.admits, metas, (s.meta for s in node.outputs))), node.span.text
    assert not "\n".join(text for text in unknown if "depends on" not in text)


def test_every_rule_is_exercised():
    text = "\n".join(CELLS).replace("np.", "numpy.")
    tested = {f"{prefix}.{u.__name__}" for u in UFUNCS for prefix in ("numpy", "scipy.special")}
    # One function lowers each method for all ufuncs, and each transform for both libraries.
    shared = re.compile(
        r"\.(at|outer|accumulate)$|^scipy\.fft|^ndarray|^operator|^selection|^window"
    )
    names = {name.partition("/")[0].removeprefix("builtins.") for name in registry.rule_names()}
    missing = [n for n in names - tested if f"{n}(" not in text and not shared.search(n)]
    implied = {"jax", "jax.device_put", "numpy.constant", "max.mixed", "min.mixed", "as_picked"}
    assert set(missing) == implied | {"custom"}


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("function", "recorded", "fresh"),
    [
        (lambda x: np.floor(x / 49), np.array([1.0]), np.array([49.0])),
        (lambda x: x.max(), np.ones(5000, "f4"), NAN_AMONG_MANY),
        (lambda x: np.clip(np.maximum(x, 0), 0, 2), np.ones(5000, "f4"), NAN_AMONG_MANY),
        (lambda x: [x.reshape(2, -1).min(1), x.argmax()], np.ones(5000, "f4"), NAN_AMONG_MANY),
        (lambda x: np.maximum.reduceat(x, [0, 9]), np.ones(5000, "f4"), NAN_AMONG_MANY),
        (lambda x: np.linspace(x[0], x[1], 50), np.arange(2.0), np.array([0.1, 7.3])),
        (lambda x: x.argsort(), np.arange(40.0), np.arange(40.0) % 2),
        (lambda x: np.convolve(x, x), np.arange(2), np.array([2**31 + 1, 3])),
        (lambda x: np.sqrt(x).imag, np.ones(1, "c16"), np.array([complex(-4, -0.0)])),
        (lambda x: np.insert(x, x.argmax(), 0), np.arange(3), np.array([5, 1, 2])),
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


SMOOTH = [
    "np.divide(a, i, out=a * 0, where=i != 0)", "np.max(a, 0)", "np.maximum.accumulate(a)",
    "np.add.reduceat(a, [0, 3])", "np.sort(a)", "np.quantile(a, 0.3, 0)", "np.gradient(a)[1]",
    "np.interp(a, [-1, 0, 2], a[0, :3])", "np.linspace(a[0], a[1], 3)", "np.polyval(a[0], a)",
    "np.pad(a, 1, constant_values=a[0, 0])", "np.take(a, i)", "np.convolve(a[0], a[1])",
    "np.linalg.eigvalsh(a)", "np.linalg.cholesky(a + 9 * np.eye(4))", "np.linalg.svdvals(a)",
    "np.linalg.solve(a, a[0])", "np.linalg.qr(a)[1]", "np.cov(a)", "a % 0.7",
    "np.linalg.norm(a, 1)",
    "scipy.special.gammaln(a * a + 1)", "abs(np.sqrt(a + 1j))", "max(a[0, 0], a[0, 1], -9) * a",
]  # fmt: skip


@pytest.mark.sweep
@pytest.mark.parametrize("expression", SMOOTH)
def test_rules_differentiate_and_batch(nb, expression):
    given, code = variables(0), f"r = ({expression} * 1.5).sum()"
    trace = traced(nb, code, given)
    symbols = {symbol.name: symbol.id for symbol in trace.ir.inputs}

    def lowered(a):
        values = {number: jnp.asarray(given[name]) for name, number in symbols.items()}
        lowering = Lowering(values | {symbols["a"]: a})
        lowering.run(trace.ir._top())
        return lowering.read(trace.ir._results["r"].leaves[0])

    points, step = np.stack([variables(seed)["a"] for seed in (1, 2)]), variables(3)["a"] * 1e-6
    with jax.enable_x64(True):
        gradients = jax.jit(jax.vmap(jax.grad(lowered)))(points)
    for a, gradient in zip(points, np.asarray(gradients), strict=True):
        above, below = (plain_run(code, given | {"a": x})["r"] for x in (a + step, a - step))
        assert (gradient * step).sum() == pytest.approx((above - below) / 2, rel=1e-4, abs=1e-12)
