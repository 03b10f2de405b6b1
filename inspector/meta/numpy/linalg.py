"""Rules for products and linear algebra."""

from __future__ import annotations

import collections
import functools
import re
import string
from typing import Any

import numpy as np

from inspector.meta.numpy import layout, reductions, sizes
from inspector.meta.numpy.elementwise import matmul
from inspector.meta.numpy.rows import Row, row, rule
from inspector.meta.numpy.sizes import (
    UNKNOWN,
    Shape,
    along,
    axes_of,
    broadcast,
    count,
    ranked,
    refuse,
    replaced,
    require,
    same,
    smaller,
)
from inspector.meta.numpy.values import shape_of
from inspector.rules.registry import register_meta


def _tensordot(a: Shape, b: Shape, axes: Any = 2) -> Shape:
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, (int, np.integer)) else axes
    left, right = axes_of(left, len(a)), axes_of(right, len(b))
    sizes.same_shape(tuple(a[i] for i in left), tuple(b[i] for i in right))
    return (*sizes.without(a, left), *sizes.without(b, right))


def _dot(a: Shape, b: Shape) -> Shape:
    return _tensordot(a, b, (-1, max(len(b) - 2, 0))) if a and b else a or b


def _vecdot(x1: Shape, x2: Shape, axis: int = -1) -> Shape:
    same(along(x1, axis), along(x2, axis))
    return broadcast(replaced(x1, axis), replaced(x2, axis))


def _cross(a: Shape, b: Shape, axis: Any = -1) -> Shape:
    if along(a, axis) != 3 or along(b, axis) != 3:
        refuse("its vectors may not have three components")
    rest = broadcast(replaced(a, axis), replaced(b, axis))
    index = sizes.axis_of(axis, len(rest) + 1)
    return (*rest[:index], 3, *rest[index:])


def _cross_along_one(
    a: Shape, b: Shape, axisa: Any = None, axisb: Any = None, axisc: Any = None, axis: Any = None
) -> Shape:
    if (axisa, axisb, axisc) != (None, None, None):
        refuse("its operands may have different axes")
    return _cross(a, b, -1 if axis is None else axis)


def einsum(subscripts: str, operands: list[Shape]) -> Shape:
    if not isinstance(subscripts, str):
        refuse("its subscripts are not text")
    inputs, arrow, output = subscripts.replace(" ", "").replace("...", ".").partition("->")
    terms = inputs.split(",")
    require(len(terms) == len(operands), "the subscripts and the operands differ in number")
    bound: dict[str, Shape] = {}
    for term, shape in zip(terms, operands, strict=True):
        for label, part in _labelled(term, shape).items():
            bound[label] = broadcast(bound.get(label), part)
    if not arrow:
        uses = collections.Counter(re.findall(r"\w", inputs))
        output = "." + "".join(sorted(label for label in uses if uses[label] == 1))
    require(set(output) <= {".", *bound}, "the result has a subscript that no operand has")
    if bound.get(".") and "." not in output:
        refuse("the result leaves out the axes under `...`")
    return tuple(size for label in output for size in bound.get(label, ()))


def _labelled(term: str, shape: Shape) -> dict[str, Shape]:
    spare = len(shape) - len(term.replace(".", ""))
    is_valid = set(term) <= {".", *string.ascii_letters} and term.count(".") < 2
    require(
        is_valid and (spare >= 0 if "." in term else spare == 0), f"`{term}` does not fit {shape}"
    )
    parts: dict[str, Shape] = {}
    for label in term:
        width = spare if label == "." else 1
        parts[label] = sizes.same_shape(parts.get(label, shape[:width]), shape[:width])
        shape = shape[width:]
    return parts


def _square(a: Shape) -> Shape:
    if len(a) < 2 or not sizes.may_equal(a[-1], a[-2]):
        raise np.linalg.LinAlgError("the last two axes must form square matrices")
    return a


def _solved(a: Shape, b: Shape) -> Shape:
    return matmul(_square(a), b)


def _inverted_tensor(a: Shape, ind: int = 2) -> Shape:
    _square((count(a[:ind]), count(a[ind:])))
    return (*a[ind:], *a[:ind])


def _solved_tensor(a: Shape, b: Shape) -> Shape:
    rank = len(ranked(a, len(b) + 1)) - len(b)
    _solved(_square((count(a[:-rank]), count(a[-rank:]))), (count(b),))
    return a[-rank:]


def _solved_once(a: Shape, b: Shape) -> Shape:
    return _solved(a, b) if len(a) == 2 and len(b) <= 2 else refuse("it solves a batch")


def _factors(a: Shape, is_full: bool) -> list[Shape]:
    """The shapes of the left, the diagonal and the right factor."""
    *batch, m, n = ranked(a, 2)
    k = smaller(m, n)
    return [(*batch, m, m if is_full else k), (*batch, k), (*batch, n if is_full else k, n)]


def _svd(a: Shape, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return _factors(a, full_matrices)[slice(None) if compute_uv else 1]


def _qr(a: Shape, mode: str = "reduced") -> Any:
    q, _, r = _factors(a, False)
    whole = [_factors(a, True)[0], a]
    modes = {"reduced": [q, r], "economic": [q, r], "r": r, "complete": whole, "full": whole}
    return modes.get(mode) or refuse(f"the mode {mode} is unknown")


def _least_squares(a: Shape, b: Shape) -> list[Shape]:
    """Residuals are left out where the matrix lacks full rank."""
    m, n = ranked(a, 2, None)
    same(m, ranked(b, 1, 2)[0])
    return [(n, *b[1:]), (UNKNOWN,), (), (smaller(m, n),)]


def _norm(x: Shape, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Shape:
    if ord is not None and 0 in x:
        refuse("NumPy's versions differ on the norms of empty arrays")
    return reductions.reduced(x, axis, keepdims)


def _polyfit(x: Shape, y: Shape, deg: Any, w: Shape | None = None) -> Shape:
    sizes.same_shape(x, y[:1], w or x)
    return (deg + 1, *y[1:])


def _distances(XA: Shape, XB: Shape) -> Shape:  # noqa: N803 - SciPy's names
    same(ranked(XA, 2, None)[1], ranked(XB, 2, None)[1])
    return (XA[0], XB[0])


def _register_products() -> None:
    row("numpy ndarray: dot", "$a $b out", _dot)
    row("numpy: vdot", "$a $b", lambda a, b: _dot((count(a),), (count(b),)))
    row("numpy: inner", "$a $b", lambda a, b: _tensordot(a, b, (-1, -1)) if a and b else a or b)
    row("numpy numpy.linalg: outer", "$a $b out", lambda a, b: (count(a), count(b)))
    row("numpy numpy.linalg: tensordot", "$a $b axes", _tensordot)
    row("numpy: kron", "$a $b", layout.multiplied)
    row("numpy.linalg: cross", "$a $b axis", _cross, extent=3)
    row("numpy: cross", "$a $b axisa axisb axisc axis", _cross_along_one, extent=3)
    row("numpy: einsum", "subscripts $operands... out dtype order casting optimize", einsum)
    row("numpy.linalg: matmul", "$a $b", matmul)
    row("numpy.linalg: vecdot", "$x1 $x2 axis", _vecdot)
    row("numpy.linalg: multi_dot", "@arrays out", lambda arrays: functools.reduce(matmul, arrays))
    row(
        "numpy ndarray: trace",
        "$a #offset axis1 axis2 dtype out",
        lambda a, axis1=0, axis2=1: layout.diagonal(a, 0, axis1, axis2)[:-1],
    )
    row("numpy.linalg: trace", "$x #offset dtype", lambda x: ranked(x, 2)[:-2])


def _register_numpy() -> None:
    row("numpy.linalg: inv cholesky", "$a upper", _square)
    row("numpy.linalg: matrix_power", "$a n", lambda a, n: _square(a))
    row("numpy.linalg: det slogdet", "$a", lambda a: _square(a)[:-2])
    row("numpy.linalg: tensorinv", "$a ind", _inverted_tensor)
    row("numpy.linalg: tensorsolve", "$a $b", _solved_tensor)
    row("numpy.linalg: solve", "$a $b", _solved)
    row("numpy.linalg: eigh", "$a UPLO", lambda a: [_square(a)[:-1], a])
    for name, found in (
        ("numpy.linalg.eig", Row("$a", lambda a: [_square(a)[:-1], a], least=1)),
        ("numpy.linalg.eigvals", Row("$a", lambda a: _square(a)[:-1], least=1)),
    ):
        register_meta(name, functools.partial(_if_complex, name, found))
    row("numpy.linalg: eigvalsh", "$a UPLO", lambda a: _square(a)[:-1])
    row("numpy.linalg: svd", "$a full_matrices compute_uv hermitian", _svd)
    row("numpy.linalg: svdvals", "$a", lambda a: _factors(a, False)[1])
    row("numpy.linalg: qr", "$a mode", _qr)
    row(
        "numpy.linalg: pinv",
        "$a rcond hermitian rtol",
        lambda a: (*ranked(a, 2)[:-2], a[-1], a[-2]),
        least=1,
    )
    row("numpy.linalg: lstsq", "$a $b rcond", _least_squares)
    row("numpy.linalg: cond", "$x p", lambda x: ranked(x, 2)[:-2], least=1)
    row("numpy.linalg: matrix_rank", "$A tol hermitian rtol", lambda A: A[:-2], least=1)  # noqa: N803
    row("numpy.linalg: norm", "$x ord axis keepdims", _norm)
    row("numpy.linalg: vector_norm", "$x axis keepdims ord", _norm)
    row(
        "numpy.linalg: matrix_norm",
        "$x keepdims ord",
        lambda x, keepdims=False, ord=None: _norm(x, ord, (-2, -1), keepdims),
    )
    row("numpy: polyfit", "$x $y #deg rcond $w", _polyfit, least=1, extent=2)


def _register_scipy() -> None:
    scipy = functools.partial(row, least=1, extent=2)
    flags = "overwrite_a overwrite_b check_finite"
    scipy("scipy.linalg: inv", f"$a {flags} assume_a lower", _square)
    scipy("scipy.linalg: cholesky", f"$a lower {flags}", _square)
    scipy("scipy.linalg: expm sinm cosm tanm", "$a", _square, least=2)
    scipy("scipy.linalg: det", f"$a {flags}", lambda a: _square(a)[:-2])
    scipy("scipy.linalg: solve", f"$a $b lower {flags} assume_a transposed", _solved_once, least=2)
    scipy(
        "scipy.linalg: solve_triangular", f"$a $b trans lower unit_diagonal {flags}", _solved_once
    )
    rule("scipy.linalg: cho_factor", _cho_factor)
    rule("scipy.linalg: cho_solve lu_solve", _solved_by_factors)
    scipy("scipy.linalg: eigvals", "$a", lambda a: _square(a)[:-1])
    scipy("scipy.linalg: lu_factor", f"$a {flags}", lambda a: [a, _factors(a, False)[1]])
    scipy("scipy.linalg: eigvalsh", f"$a $b lower {flags}", lambda a, b=None: _pencil(a, b)[:-1])
    scipy(
        "scipy.linalg: eigh",
        f"$a $b lower eigvals_only {flags} driver",
        lambda a, b=None, eigvals_only=False: [_pencil(a, b)[:-1], a][
            0 if eigvals_only else slice(2)
        ],
    )
    scipy("scipy.linalg: svd", f"$a full_matrices compute_uv {flags} lapack_driver", _svd)
    scipy("scipy.linalg: svdvals", f"$a {flags}", lambda a: _factors(a, False)[1])
    scipy(
        "scipy.linalg: qr",
        "$a overwrite_a lwork mode check_finite",
        lambda a, mode="full": [a] if mode == "r" else _qr(a, mode),
    )
    scipy("scipy.linalg: lu", f"$a permute_l {flags}", _lu, least=2)
    scipy("scipy.linalg: pinv", "$a atol rtol check_finite", lambda a: (*a[:-2], *a[:-3:-1]))
    scipy("scipy.linalg: norm", "$x ord axis keepdims check_finite", _norm)
    scipy("scipy.linalg: block_diag", "$arrs...", _block_diagonal)
    scipy(
        "scipy.linalg: toeplitz hankel circulant",
        "$c $r",
        lambda c, r=None: (*c, *(r or c)) if len(c) == len(r or c) == 1 else refuse("a batch"),
    )
    row("scipy.spatial.distance: cdist", "$XA $XB metric p", _distances, extent=2, least=1)
    row(
        "scipy.spatial.distance: pdist",
        "$X metric p",
        lambda X: (ranked(X, 2, None)[0] * (X[0] - 1) // 2,),  # noqa: N803
        extent=2,
        least=1,
    )


def _pencil(a: Shape, b: Shape | None) -> Shape:
    return sizes.same_shape(_square(a), b or a)


def _lu(a: Shape, permute_l: bool = False) -> list[Shape]:
    lower, _, upper = _factors(a, False)
    return [lower, upper] if permute_l else [_factors(a, True)[0], lower, upper]


def _cho_factor(a: Any, lower: bool = False, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    import scipy.linalg

    if len(shape_of(a)) != 2:
        refuse("it factors a batch")
    # SciPy hands the flag back as it came, or from 1.18 on as an array.
    _, flag = scipy.linalg.cho_factor(np.eye(1), lower)
    return _CHOLESKY.named("scipy.linalg.cholesky", a), flag


def _solved_by_factors(factors: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
    return _TRIANGULAR.named("scipy.linalg.solve_triangular", factors[0], b)


_CHOLESKY = Row("$a", _square, least=1, extent=2)
_TRIANGULAR = Row("$a $b", _solved_once, least=1, extent=2)


def _if_complex(name: str, found: Row, a: Any) -> Any:
    """Real matrices may have real or complex eigenvalues, and the dtype may follow."""
    result = found.named(name, a)
    parts = result if isinstance(result, tuple) else (result,)
    is_complex = all(part.dtype.kind == "c" for part in parts)
    return result if is_complex else refuse("its dtype depends on the values")


def _block_diagonal(arrs: list[Shape]) -> Shape:
    if not arrs or any(len(shape) > 2 for shape in arrs):
        refuse("its blocks are not matrices")
    return tuple(map(sum, zip(*(sizes.padded(shape, 2) for shape in arrs), strict=True)))


def register_rules() -> None:
    _register_products()
    _register_numpy()
    _register_scipy()
