"""Rules for `scipy.special`, each with the operands on which JAX is as accurate as SciPy."""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
import jax.scipy.special as jsp
import numpy as np

from inspector.rules.numpy.rows import FINITE, NONEMPTY, REAL, Function, Given, dtype_of, row, rule
from inspector.rules.registry import Target


def _positive(*operands: Any) -> Any:
    return functools.reduce(jnp.logical_and, [(x > 0) & (x < np.inf) for x in operands])


def _off_the_poles(x: Any) -> Any:
    return _positive(x) | (abs(x - jnp.rint(x)) > 1e-6)


def _moderate(*shapes: Any) -> Any:
    return functools.reduce(jnp.logical_and, [(a > 1e-3) & (a < 1e4) for a in shapes])


def _betaln(a: Any, b: Any) -> Any:
    """JAX's own has only six digits."""
    return jsp.gammaln(a) + jsp.gammaln(b) - jsp.gammaln(a + b)


# The parameters, and where JAX's finite results hold. With None, all its results do.
_DOMAINS: dict[str, tuple[str, Function | None]] = {
    "erf erfc expit ndtr ndtri erfinv entr i0e i1e": ("x", None),
    "logit i0 i1 log_ndtr spence": ("x", jnp.isfinite),
    "gamma gammaln gammasgn psi": ("x", _off_the_poles),
    "xlogy xlog1py rel_entr kl_div": ("x y", lambda x, y: jnp.isfinite(x) & jnp.isfinite(y)),
    "beta betaln": ("a b", _moderate),
    "gammainc gammaincc": ("a x", lambda a, x: _moderate(a) & (x >= 0) & (x < np.inf)),
    "betainc": ("a b x", lambda a, b, x: _moderate(a, b) & (x >= 0) & (x <= 1)),
    "poch": ("z m", lambda z, m: _moderate(z, z + m)),
    "zeta": ("x q", lambda x, q: _moderate(x - 1, q)),
}
_OTHERWISE: dict[str, Function] = {
    "psi": jsp.digamma,
    "betaln": _betaln,
    "beta": lambda a, b: jnp.exp(_betaln(a, b)),
}
# The others lose digits to cancellation, and so are computed in 64 bits.
_NARROW = frozenset(["erf", "erfc", "expit", "ndtr", "xlogy", "entr"])


def _special(name: str, domain: Function | None, target: Target, *operands: Any) -> Any:
    dtype = target.dtype if name in _NARROW else target.widest
    operands = tuple(operand.astype(dtype) for operand in operands)
    result = (_OTHERWISE.get(name) or getattr(jsp, name))(*operands)
    if domain is not None:
        target.require(domain(*operands) & jnp.isfinite(result))
    return result


def _polygamma(target: Target, n: Any, x: Any) -> Any:
    target.require((n >= 0) & (n < 20) & _moderate(x))
    return jsp.polygamma(n, x)


def _has_all(parameters: list[str], given: Given) -> bool:
    return all(given.get(name) is not None for name in parameters)


def register_rules() -> None:
    for names, (parameters, domain) in _DOMAINS.items():
        words = parameters.split()
        for name in names.split():
            rule(
                f"scipy.special: {name}",
                " ".join(f"${word}" for word in words),
                functools.partial(_special, name, domain),
                REAL,
                functools.partial(_has_all, words),
            )
    rule(
        "scipy.special: polygamma",
        "$n ^x",
        _polygamma,
        REAL | FINITE,
        lambda given: dtype_of(given["n"]).kind == "i",
    )
    traits = REAL | NONEMPTY | FINITE
    row("scipy.special: logsumexp", "&a axis &b keepdims", traits, jsp.logsumexp)
    for name in ("softmax", "log_softmax"):
        row(
            f"scipy.special: {name}",
            "&x axis",
            traits,
            functools.partial(getattr(jsp, name), axis=None),
            lambda given: dtype_of(given["x"]).kind == "f" or dtype_of(given["x"]) == np.int64,
        )
