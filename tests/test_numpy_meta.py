"""Inferred shapes and dtypes against NumPy's own, at concrete and symbolic sizes."""

import dataclasses
import re
import tracemalloc
import zlib

import jax
import numpy as np
import pytest
from jax.errors import InconclusiveDimensionOperation

from inspector.ir.dimensions import JAX_DIMENSION, Polynomial
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Operation
from inspector.meta.numpy import NoMetaRuleError, infer
from inspector.rules import registry
from statement_cases import make, operand_names, outcome, parse, read_cases, shape_named

SECTIONS = read_cases()
ORDINARY = {"n": 6, "m": 4, "k": 3}


def metas(real, sizes):
    """The variables as `infer` gets them, for these sizes."""
    described = {name: MetaInfo.of(value) for name, value in real.items()}
    return sizes | {
        name: dataclasses.replace(meta, shape=shape_named(name, sizes)) if meta.shape else meta
        for name, meta in described.items()
    }


def sized_by_data(real, sizes):
    """With None for `n` in shapes. As a number it stays, since a case may compute with it."""
    return metas(real, sizes | {"n": None}) | sizes


def infer_symbolically(operation, arguments, real, sizes):
    """Assumes what holds at `sizes` wherever a comparison is open."""
    constraints = []
    for _ in range(12):
        dimensions = jax.export.symbolic_shape("n, m, k", constraints=constraints)
        # A dimension is at least 1.
        symbolic = {
            name: dim if sizes[name] else 0 for name, dim in zip("nmk", dimensions, strict=True)
        }
        got = outcome(infer, (operation, *arguments(metas(real, symbolic))), {})
        found = re.search(r"'(.+?)' ([<>]=?) '(.+?)' is inconclusive", str(got))
        if not isinstance(got, InconclusiveDimensionOperation) or found is None:
            break
        left, sign, right = found.groups()
        left, right = (left, right) if sign in (">=", "<") else (right, left)
        holds = evaluated(left, sizes) >= evaluated(right, sizes)
        constraints.append(f"{left} >= {right}" if holds else f"{right} >= {left} + 1")
    return got


def evaluated(size, sizes):
    return size if size is None else eval(str(Polynomial.of(size)), dict(sizes))


def agrees(got, want, sizes):
    if isinstance(want, (tuple, list)):
        is_alike = type(got) is type(want) and len(got) == len(want)
        return is_alike and all(agrees(a, b, sizes) for a, b in zip(got, want, strict=True))
    if got is None or want is None:
        return got is want
    if type(got) is not MetaInfo:
        return want == (evaluated(got, sizes) if type(got) is JAX_DIMENSION else got)
    got = dataclasses.replace(got, shape=[evaluated(size, sizes) for size in got.shape])
    return got.admits(MetaInfo.of(want)) and got.holder == MetaInfo.of(want).holder


def fault(case, sizes, rng):
    """What is wrong with the inference of a statement at these sizes, if anything."""
    real = {name: make(name, sizes, rng) for name in operand_names(case)}
    operation, arguments = parse(case, real | sizes)
    concrete = outcome(infer, (operation, *arguments(metas(real, sizes))), {})
    symbolic = infer_symbolically(operation, arguments, real, sizes)
    by_data = outcome(infer, (operation, *arguments(sized_by_data(real, sizes))), {})
    given = {name: MetaInfo.of(value) for name, value in real.items()}
    want = outcome(operation.function, *arguments(real | sizes))
    is_open = re.search(r"\b(count|real|e_|[bi]_[nmk]*)\b", case)
    # On empty arrays NumPy has special cases, which a size from the data cannot foresee.
    is_open = is_open or (isinstance(want, (ZeroDivisionError, IndexError)) and not sizes["n"])
    for got in (concrete, symbolic, by_data) if sizes["n"] else (concrete, symbolic):
        if isinstance(want, Exception):
            is_right = isinstance(got, Exception) or is_open or got is by_data
        elif isinstance(got, NoMetaRuleError):
            is_right = sizes != ORDINARY or got is by_data
        elif isinstance(got, Exception):
            # Code that works only because two sizes are equal, or one is 1, pins a dimension.
            is_pinned = len({1, *sizes.values()}) < 4 or re.search(r"[_ \[]\d|\d\]", case)
            is_right = got is symbolic and isinstance(got, (ValueError, IndexError)) and is_pinned
        else:
            is_right = agrees(got, want, sizes)
        if not is_right:
            shown = jax.tree.map(lambda x: MetaInfo.of(x) if hasattr(x, "shape") else x, want)
            return f"{case} at {sizes}, {given}: {got!r}, but NumPy gives {shown!r}"
    return None


@pytest.mark.sweep
@pytest.mark.parametrize("section", SECTIONS)
def test_agrees_with_numpy(section):
    faults = []
    for case in SECTIONS[section]:
        rng = np.random.default_rng(zlib.crc32(case.encode()))
        others = [rng.choice([0, 1, 1, 2, 5], 3).tolist() for _ in range(2 * (section != "JAX"))]
        drawn = [dict(zip("nmk", sizes, strict=True)) for sizes in others]
        faults += [fault(case, sizes, rng) for sizes in (ORDINARY, *drawn)]
    assert not "\n".join(filter(None, faults))


def test_nothing_grows_with_the_sizes():
    huge = {name: size * 10**6 for name, size in ORDINARY.items()}
    calls = []
    for section, cases in SECTIONS.items():
        for case in cases if section != "einops" else ():
            real = {
                name: make(name, ORDINARY, np.random.default_rng(0)) for name in operand_names(case)
            }
            operation, arguments = parse(case, real | ORDINARY)
            calls.append((operation, *arguments(metas(real, huge))))
    tracemalloc.start()
    results = (outcome(infer, call, {}) for call in calls)
    assert not any(isinstance(result, MemoryError) for result in results)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 10**6


def inferred(case, **variables):
    operation, arguments = parse(case, {"x": np.ones(1)})
    return infer(operation, *arguments(variables))


def array(*shape, dtype=float):
    return MetaInfo(shape, dtype, holder="ndarray")


@pytest.mark.parametrize(
    ("case", "want"),
    [
        ("x[mask]", "f64[?,3]"),
        ("x[:, mask]", "f64[3,?]"),
        ("x[:count]", "f64[?,3]"),
        ("x[[True, False, True]]", "f64[2,3]"),
        ("np.zeros((3, count))", "f64[3,?]"),
        ("np.argwhere(x)", "i64[?,2]"),
        ("np.unique(x, return_inverse=True)", "(f64[?], i64[3,3])"),
        ("np.histogram(x, 'auto')", "(i64[?], f64[?])"),
        ("some + x", "f64[3,3]"),
        ("np.sum(some, 1, keepdims=True)", "f64[?,1]"),
        ("np.concatenate([some, x])", "f64[?,3]"),
        ("some @ x", "f64[?,3]"),
        ("len(some)", "int"),
    ],
)
def test_only_the_axis_that_the_data_sizes_is_unknown(case, want):
    variables = {"x": array(3, 3), "mask": array(3, dtype=bool), "some": array(None, 3)}
    assert str(inferred(case, **variables, count=MetaInfo.of(1))) == want


def test_errors_give_the_shapes():
    b, t = jax.export.symbolic_shape("B, T")
    with pytest.raises(ValueError, match=r"add of f64\[B,4\], f64\[T,4\]: the sizes B and T"):
        inferred("x + y", x=array(b, 4), y=array(t, 4))
    with pytest.raises(IndexError, match=r"f64\[B,4\]: the index 4 is out of bounds"):
        inferred("x[:, 4]", x=array(b, 4))


@pytest.mark.parametrize("case", ["x[3]", "np.squeeze(x)", "x.reshape(-1, 2)"])
def test_what_turns_on_a_dimension_is_left_open(case):
    with pytest.raises(InconclusiveDimensionOperation):
        inferred(case, x=array(*jax.export.symbolic_shape("T")))


@pytest.mark.parametrize(
    "case",
    [
        "np.real_if_close(x)",
        "np.sum(x, axis=count)",
        "np.sum(x, keepdims=flag)",
        "np.split(x, count)",
        "np.squeeze(some)",
        "np.sum(on_jax)",
        "np.array([(1, 2)], 'i4,i4')",
        "np.array(['2020-01'], 'M8')",
        "np.cross(x, x, axisa=0)",
        "max(element, 1)",
        "count ** count",
    ],
)
def test_it_never_guesses(case):
    variables = {"count": MetaInfo.of(1), "flag": MetaInfo.of(True), "some": array(None, 3)}
    others = {"on_jax": MetaInfo((3,), "f4"), "element": MetaInfo.of(np.float32(1))}
    with pytest.raises(NoMetaRuleError):
        inferred(case, x=array(3, 3), **variables, **others)


def test_an_operation_can_bring_its_own_rule(monkeypatch):
    monkeypatch.setattr(registry, "_meta_rules", dict(registry._meta_rules))
    registry.register_meta("mine.double", lambda x, *, times: array(x.shape[0] * times))
    assert infer(Operation("mine.double", "function"), [array(3)], {"times": 2}) == array(6)
