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
    given = {name: MetaInfo.of(value) for name, value in real.items()}
    want = outcome(operation.function, *arguments(real | sizes))
    is_open = re.search(r"\b(count|real|e_|[bi]_[nmk]*)\b", case)
    for got in (concrete, symbolic):
        if isinstance(want, Exception):
            is_right = isinstance(got, Exception) or is_open
        elif isinstance(got, NoMetaRuleError):
            is_right = sizes != ORDINARY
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


@pytest.mark.parametrize("section", SECTIONS)
def test_agrees_with_numpy(section):
    faults = []
    for case in SECTIONS[section]:
        rng = np.random.default_rng(zlib.crc32(case.encode()))
        others = [rng.choice([0, 1, 1, 2, 5], 3).tolist() for _ in range(2 * (section != "JAX"))]
        for sizes in (ORDINARY, *(dict(zip("nmk", drawn, strict=True)) for drawn in others)):
            faults.append(fault(case, sizes, rng))
    assert not "\n".join(filter(None, faults))
