"""Rules for the methods of `Generator` and `RandomState`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.meta.numpy import sizes
from inspector.meta.numpy.rows import row, rule
from inspector.meta.numpy.sizes import Shape, as_shape, broadcast, refuse
from inspector.meta.numpy.values import array, as_meta, described, probe, shape_of, size_of, tiny
from inspector.rules.names import qualified_name
from inspector.rules.registry import register_meta

# Each distribution's parameters, with values that are valid together.
_DISTRIBUTIONS: dict[str, dict[str, int]] = {
    "random random_sample standard_normal standard_exponential standard_cauchy": {},
    "normal laplace logistic gumbel": {"loc": 0, "scale": 1},
    "uniform integers randint": {"low": 0, "high": 1},
    "exponential rayleigh": {"scale": 1},
    "lognormal": {"mean": 0, "sigma": 1},
    "poisson": {"lam": 1},
    "binomial negative_binomial": {"n": 1, "p": 1},
    "geometric": {"p": 1},
    "logseries": {"p": 0},
    "beta": {"a": 1, "b": 1},
    "gamma": {"shape": 1, "scale": 1},
    "standard_gamma": {"shape": 1},
    "chisquare standard_t": {"df": 1},
    "noncentral_chisquare": {"df": 1, "nonc": 1},
    "f": {"dfnum": 1, "dfden": 1},
    "noncentral_f": {"dfnum": 1, "dfden": 1, "nonc": 1},
    "pareto power weibull zipf": {"a": 2},
    "vonmises": {"mu": 0, "kappa": 1},
    "wald": {"mean": 1, "scale": 1},
    "triangular": {"left": 0, "mode": 0, "right": 1},
    "hypergeometric": {"ngood": 1, "nbad": 1, "nsample": 1},
}


def _draw(name: str, valid: dict[str, int], generator: Any, /, *args: Any, **kwargs: Any) -> Any:
    names = [*valid, "size", "dtype"]
    if len(args) > len(names):
        refuse("it has arguments that its rule does not know")
    given = dict(zip(names, args, strict=False)) | kwargs
    if name in ("integers", "randint") and given.get("high") is None:
        given["low"], given["high"] = 0, given.get("low")
    shapes = [shape_of(given[key]) for key in valid if key in given]
    shape = broadcast(*shapes)
    for key in valid.keys() & given.keys():
        given[key] = np.full((1,) * len(shape_of(given[key])), valid[key])
    if given.get("size") is not None:
        shape = sizes.fit(shape, as_shape(size_of(given["size"])))
        given["size"] = (1,) * len(shape)
    if given.get("out") is not None:
        shape, given["out"] = sizes.fit(shape, shape_of(given["out"])), tiny(given["out"])
    return described(probe(_method(generator, name), **given), shape)


def _method(generator: Any, name: str) -> Any:
    return getattr(tiny(generator), name, None) or refuse(f"a {generator} has no such method")


def _population(a: Any) -> MetaInfo:
    """An integer stands for the range up to it."""
    return as_meta(a) if shape_of(a) else array((size_of(a),), int)


def _choice(
    generator: Any,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: int = 0,
    shuffle: bool = True,
) -> Any:
    population, drawn = shape_of(_population(a)), () if size is None else as_shape(size_of(size))
    available = sizes.along(population, axis)
    if p is not None:
        sizes.same_shape(shape_of(p), (available,))
    needed = sizes.count(drawn) if replace is False else sizes.smaller(sizes.count(drawn), 1)
    sizes.at_least(available, needed, f"there are too few to choose {sizes.count(drawn)} from")
    options = {"axis": axis} if axis else {}
    few = None if size is None else (1,) * len(drawn)
    sample = probe(_method(generator, "choice"), tiny(a) if shape_of(a) else 1, few, **options)
    return described(sample, sizes.replaced(population, axis, *drawn))


def _permutation(generator: Any, x: Any, axis: int = 0) -> MetaInfo:
    population = _population(x)
    return array(tuple(sizes.larger(size, 0) for size in shape_of(population)), population.dtype)


def _vectors(parameters: Shape, size: Any = None) -> Shape:
    return (*(() if size is None else as_shape(size)), *sizes.ranked(parameters, 1, None))


def _multivariate_normal(mean: Shape, cov: Shape, size: Any = None) -> Shape:
    sizes.same_shape(cov, mean * 2)
    return _vectors(mean, size)


def _multinomial(n: Shape, pvals: Shape, size: Any = None) -> Shape:
    batch = broadcast(n, sizes.ranked(pvals, 1)[:-1])
    return (*(batch if size is None else sizes.fit(batch, as_shape(size))), pvals[-1])


def register_rules() -> None:
    for names, valid in _DISTRIBUTIONS.items():
        for name in names.split():
            register_meta(f"numpy.random.{name}", functools.partial(_draw, name, valid))
    row("numpy.random: rand randn", "$self #sizes...", as_shape)
    rule("numpy.random: choice", _choice)
    rule("numpy.random: permutation", _permutation)
    rule("numpy.random: shuffle seed", lambda generator, *args, **kwargs: None)
    row("numpy.random: permuted", "$self $x axis out", lambda x: x)
    row(
        "numpy.random: dirichlet",
        "$self $alpha #size",
        lambda alpha, size=None: _vectors(alpha, size),
    )
    row("numpy.random: multinomial", "$self $n $pvals #size", _multinomial)
    row(
        "numpy.random: multivariate_normal",
        "$self $mean $cov #size check_valid tol method",
        _multivariate_normal,
    )
    for maker in (np.random.default_rng, np.random.RandomState):
        made = MetaInfo.of(maker(0))
        register_meta(qualified_name(maker), lambda seed=None, *, made=made: made)
