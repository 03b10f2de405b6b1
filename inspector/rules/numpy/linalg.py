"""Rules for `numpy.linalg` and `scipy.linalg`.

NumPy factors every matrix in double precision, and SciPy in the matrix's own.
"""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np

from inspector.rules.numpy.reductions import along_last
from inspector.rules.numpy.rows import (
    FINITE,
    FINITE_OPERANDS,
    LAPACK,
    NONEMPTY,
    RAISES,
    REAL,
    Function,
    Given,
    dtype_of,
    in_common,
    only_finite,
    option,
    row,
    rule,
)
from inspector.rules.registry import Target

_SOLVES = NONEMPTY | FINITE | RAISES
_FACTORS = _SOLVES | FINITE_OPERANDS
_CHOOSES = _FACTORS | LAPACK


def _hermitian(a: Any, *, lower: bool) -> Any:
    """The matrix that one triangle stands for, so that the other one gets no gradient."""
    is_read = np.tri(a.shape[-1], dtype=bool)
    return jnp.where(is_read if lower else is_read.T, a, a.mT.conj())


def _cholesky(a: Any, upper: bool = False) -> Any:
    factor = jnp.linalg.cholesky(_hermitian(a, lower=not upper), symmetrize_input=False)
    return factor.mT.conj() if upper else factor


def _eigh(a: Any, UPLO: str = "L") -> Any:  # noqa: N803 - NumPy's name
    lower = UPLO.upper() == "L"
    matrix = _hermitian(a, lower=lower)
    vectors, values = jax.lax.linalg.eigh(matrix, lower=lower, symmetrize_input=False)
    return values, vectors


def _eig(function: Function, target: Target, a: Any) -> Any:
    def elsewhere(a: Any) -> Any:
        return jax.tree.map(
            lambda x: jnp.full(x.shape, np.nan, x.dtype), jax.eval_shape(function, a)
        )

    result = jax.lax.platform_dependent(a, cpu=function, default=elsewhere)
    is_real = (jax.tree.leaves(result)[0].imag == 0).all()
    if target.dtype.kind == "f":
        target.require(is_real)
        return jax.tree.map(jnp.real, result)
    if a.dtype.kind == "f" and np.linalg.eigvals(np.eye(1)).dtype.kind == "f":
        # This NumPy gives a real dtype where it can.
        target.require(~is_real)
    return result


def _solve(a: Any, b: Any) -> Any:
    return jnp.linalg.solve(*in_common(a, b))


def _above_noise(target: Target, a: Any, cutoff: Any) -> Any:
    """A cutoff that suits 64 bits would take the rounding of 32 for singular values."""
    noise = max(a.shape[-2:]) * float(np.finfo(np.float32).eps)
    return jnp.maximum(cutoff, noise) if target.is_narrow else cutoff


def _pinv(target: Target, a: Any, rcond: Any = None, rtol: Any = 1e-15) -> Any:
    return jnp.linalg.pinv(a, rtol=_above_noise(target, a, rtol if rcond is None else rcond))


def _lstsq(target: Target, a: Any, b: Any, rcond: Any = None) -> Any:
    rows, columns = a.shape
    rcond = np.finfo(float).eps * max(a.shape) if rcond is None else rcond
    rcond = jnp.where((rcond <= 0) | (rcond >= 1), np.finfo(float).eps / 2, rcond)
    a, b = in_common(a, b)
    x, residuals, rank, singular = jnp.linalg.lstsq(a, b, _above_noise(target, a, rcond))
    # The residuals are left out unless the system is overdetermined and has full rank.
    has_residuals = target.outputs[1].shape != (0,)
    target.require(((rank == columns) & (rows > columns)) == has_residuals)
    return x, residuals.reshape(-1)[: None if has_residuals else 0], rank, singular


def _polyfit(target: Target, x: Any, y: Any, *, deg: int) -> Any:
    powers = jnp.vander(x, deg + 1)
    scale = jnp.sqrt((powers * powers).sum(0))
    rcond = len(x) * np.finfo(target.widest).eps
    solution, _, rank, _ = jnp.linalg.lstsq(powers / scale, y, rcond=rcond)
    target.require(rank == deg + 1)
    return (solution.T / scale).T


def _matrix_rank(a: Any, tol: Any = None) -> Any:
    singular = jnp.linalg.svdvals(a.astype(np.result_type(a.dtype, float)))
    if tol is None:
        tol = singular[..., 0] * max(a.shape[-2:]) * np.finfo(a.dtype).eps
    return (singular > tol[..., None]).sum(-1)


def _norm(target: Target, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None:
        # Some of XLA's reductions drop NaN.
        x = only_finite(target, x)
    return jnp.linalg.norm(x, ord, axis, keepdims)


def _vector_norm(target: Target, x: Any, axis: Any = None, ord: Any = 2) -> Any:
    return _norm(target, along_last(x, axis), ord, -1).reshape(target.shape)


def _matrix_norm(target: Target, x: Any, keepdims: bool = False, ord: Any = "fro") -> Any:
    return _norm(target, x, ord, (-2, -1), keepdims)


def _are_wide_matrices(given: Given) -> bool:
    """SciPy's batches and narrow dtypes follow rules that change with its version."""
    arrays = [v for v in given.values() if isinstance(v, (np.ndarray, list))]
    is_wide = all(dtype_of(v).itemsize >= 4 for v in arrays)
    return is_wide and np.ndim(next(iter(given.values()))) == 2 and max(map(np.ndim, arrays)) == 2


def _scipy_solve(a: Any, b: Any, lower: bool = False, assume_a: Any = None) -> Any:
    if assume_a == "pos":
        return jsl.cho_solve((_cholesky(a, upper=not lower), lower), b)
    return jnp.linalg.solve(a, b)


def _scipy_eigvalsh(a: Any, lower: bool = True) -> Any:
    return _eigh(a, "L" if lower else "U")[0]


def _by_factors(function: Function, target: Target, factors: Any, b: Any, **options: Any) -> Any:
    matrix, how = factors
    target.require(jnp.isfinite(matrix))
    if function is jsl.lu_solve:
        target.require((how >= 0) & (how < len(matrix)))
    return function((matrix.astype(target.dtype), how), b, **options)


def _toeplitz(c: Any, r: Any = None) -> Any:
    r = c.conj() if r is None else r
    return jnp.concatenate([r[:0:-1], c])[
        len(r) - 1 + np.subtract.outer(range(len(c)), range(len(r)))
    ]


def _hankel(c: Any, r: Any = None) -> Any:
    r = jnp.zeros_like(c) if r is None else r
    return jnp.concatenate([c, r[1:]])[np.add.outer(range(len(c)), range(len(r)))]


def _are_vectors(given: Given) -> bool:
    return all(value is None or np.ndim(value) == 1 for value in given.values())


def _register_numpy() -> None:
    partial = functools.partial
    row("numpy.linalg: solve", "^a ^b", _SOLVES, _solve)
    row("numpy.linalg: inv", "^a", _FACTORS)
    row("numpy.linalg: det slogdet", "^a", NONEMPTY | FINITE)
    row("numpy.linalg: tensorinv", "^a ind", _FACTORS)
    row("numpy.linalg: tensorsolve", "&a &b axes", _FACTORS)
    row("numpy.linalg: cholesky", "^a ; upper", _SOLVES, _cholesky)
    row("numpy.linalg: matrix_power", "&a n", _SOLVES)
    row("numpy.linalg: eigvalsh", "^a UPLO", _FACTORS, lambda a, **how: _eigh(a, **how)[0])
    row("numpy.linalg: eigh", "^a UPLO", _CHOOSES, _eigh)
    rule("numpy.linalg: eigvals", "^a", partial(_eig, jnp.linalg.eigvals), _CHOOSES)
    rule("numpy.linalg: eig", "^a", partial(_eig, jnp.linalg.eig), _CHOOSES)
    row("numpy.linalg: svdvals", "^x", _FACTORS)
    row("numpy.linalg: svd", "^a full_matrices compute_uv", _CHOOSES)
    modes = option("mode", "reduced", "complete", "r")
    row("numpy.linalg: qr", "^a mode", _CHOOSES, when=modes)
    rule("numpy.linalg: pinv", "^a ^rcond", _pinv, _FACTORS)
    rule("numpy.linalg: lstsq", "^a ^b ^rcond", _lstsq, _FACTORS)
    rule(
        "numpy: polyfit",
        "^x ^y deg",
        _polyfit,
        _FACTORS | REAL,
        lambda given: dtype_of(given["x"]).itemsize == 8,
    )
    row("numpy.linalg: cond", "^x p", _FACTORS)
    row(
        "numpy.linalg: matrix_rank",
        "~A ^tol",
        _FACTORS,
        _matrix_rank,
        lambda g: np.ndim(g["A"]) > 1,
    )
    rule("numpy.linalg: norm", "~x ord axis keepdims", _norm, FINITE)
    rule("numpy.linalg: vector_norm", "~x ; axis -keepdims ord", _vector_norm, FINITE)
    rule("numpy.linalg: matrix_norm", "~x ; keepdims ord", _matrix_norm, FINITE)


def _register_scipy() -> None:
    partial = functools.partial
    plain = partial(row, traits=_FACTORS, when=_are_wide_matrices)
    plain("scipy.linalg: inv", "&a ; -check_finite", function=jnp.linalg.inv)
    plain("scipy.linalg: det", "&a ; -check_finite", function=jnp.linalg.det)
    plain("scipy.linalg: expm", "&A", function=partial(jsl.expm, max_squarings=32))
    plain(
        "scipy.linalg: solve",
        "&a &b lower ; -check_finite assume_a",
        function=_scipy_solve,
        when=lambda g: _are_wide_matrices(g) and option("assume_a", None, "gen", "pos")(g),
    )
    plain(
        "scipy.linalg: solve_triangular",
        "&a &b trans lower unit_diagonal ; -check_finite",
        function=jsl.solve_triangular,
    )
    plain(
        "scipy.linalg: cholesky",
        "&a lower ; -check_finite",
        function=lambda a, lower=False: _cholesky(a, upper=not lower),
    )
    plain("scipy.linalg: lu", "&a permute_l ; -check_finite", function=jsl.lu)
    plain("scipy.linalg: lu_factor", "&a ; -check_finite", function=jsl.lu_factor)
    for name, first, more in (
        ("cho_solve", "c_and_lower", ""),
        ("lu_solve", "lu_and_piv", "trans"),
    ):
        rule(
            f"scipy.linalg: {name}",
            f"%{first} &b {more} ; -check_finite",
            partial(_by_factors, getattr(jsl, name)),
            _FACTORS,
            lambda g, first=first: np.ndim(g[first][0]) == 2 and np.ndim(g["b"]) <= 2,  # type: ignore[misc]
        )
    plain("scipy.linalg: eigvalsh", "~a ; lower -check_finite", function=_scipy_eigvalsh)
    plain("scipy.linalg: svdvals", "~a ; -check_finite", function=jnp.linalg.svdvals)
    signature = "~a full_matrices compute_uv ; -check_finite"
    plain("scipy.linalg: svd", signature, traits=_CHOOSES, function=jnp.linalg.svd)
    plain(
        "scipy.linalg: qr",
        "&a ; mode -check_finite",
        traits=_CHOOSES,
        function=jsl.qr,
        when=lambda g: _are_wide_matrices(g) and option("mode", "full", "economic", "r")(g),
    )
    plain(
        "scipy.linalg: pinv",
        "&a ; -check_finite",
        function=lambda a: jnp.linalg.pinv(a, rtol=max(a.shape) * np.finfo(a.dtype).eps),
    )
    rule("scipy.linalg: norm", "~a ord axis keepdims -check_finite", _norm, _FACTORS)
    row(
        "scipy.linalg: block_diag",
        "&arrs...",
        NONEMPTY,
        jsl.block_diag,
        lambda given: all(np.ndim(block) <= 2 for block in given["arrs..."]),
    )
    row("scipy.linalg: toeplitz", "&c &r", NONEMPTY, _toeplitz, _are_vectors)
    row("scipy.linalg: hankel", "&c &r", NONEMPTY, _hankel, _are_vectors)
    row(
        "scipy.linalg: circulant",
        "&c",
        NONEMPTY,
        lambda c: _toeplitz(c, jnp.roll(c[::-1], 1)),
        _are_vectors,
    )


def register_rules() -> None:
    _register_numpy()
    _register_scipy()
