"""The arithmetic of NumPy's and SciPy's operations, by name.

Their lowerings do more than the originals, to agree with them in every corner, and some have none.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.rules.costs import primitive_costs as costs
from inspector.rules.costs.primitive_costs import Arithmetic, size_of

PICKING = frozenset({"getitem", "get_flat", "take", "take_along_axis", "item", "diag", "trace"})
"""They read little more of their first operand than they return."""
SHAPED_LIKE = frozenset({"zeros_like", "ones_like", "empty_like", "full_like", "len"})
"""They do not read their first operand."""

_MOVING = """
    setitem set_flat set_real set_imag put put_along_axis putmask place copyto fill fill_diagonal
    copy deepcopy astype array asarray asanyarray ascontiguousarray asfortranarray reshape ravel
    flatten concatenate stack hstack vstack dstack column_stack block append insert delete tile
    repeat roll pad where choose select tril triu zeros ones empty full eye identity arange
    linspace meshgrid fftshift ifftshift nonzero flatnonzero argwhere compress extract tolist
    float int bool complex float16 float32 float64 int32 int64 T transpose squeeze real imag
"""
_SIMPLE = """
    add sub mul truediv floordiv neg pos abs lt le gt ge eq ne and or xor invert lshift rshift
    subtract multiply divide true_divide negative absolute maximum minimum square sqrt sign floor
    ceil round clip conj conjugate outer diff
"""
_COSTLY = "pow mod power"
_DRAWING = """
    random rand randn randint integers normal standard_normal uniform choice permutation shuffle
    binomial poisson exponential gamma beta random_sample
"""
# For each element of the operand.
_REDUCING = {
    **dict.fromkeys(["sum", "prod", "mean", "max", "min", "amax", "amin", "argmax", "argmin"], 1),
    **dict.fromkeys(["cumsum", "cumprod", "any", "all", "count_nonzero", "bincount"], 1),
    **dict.fromkeys(["reduce", "accumulate", "reduceat", "nansum", "nanmax", "nanmin"], 1),
    **dict.fromkeys(["norm", "ptp", "nanmean"], 2),
    **dict.fromkeys(["var", "std", "nanvar", "nanstd"], 4),
}
_SORTING = "sort argsort unique median percentile quantile partition argpartition"
# A name, the factorization behind it, and how many triangles it then solves with.
_FACTORING = {
    **{name: (name, 0) for name in ("cholesky", "lu", "qr", "eigh", "eig", "svd", "schur")},
    **dict.fromkeys(["det", "slogdet", "lu_factor"], ("lu", 0)),
    **dict.fromkeys(["solve", "inv"], ("lu", 2)),
    **dict.fromkeys(["svdvals", "pinv", "lstsq", "matrix_rank", "cond"], ("svd", 0)),
    "cho_factor": ("cholesky", 0),
    "eigvalsh": ("eigh", 0),
    "eigvals": ("eig", 0),
}


class Call(NamedTuple):
    """With a `MetaInfo` for each array."""

    name: str
    function: Any
    arrays: Sequence[MetaInfo]
    options: Mapping[str, Any]
    results: Sequence[MetaInfo]

    @property
    def last_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_floating(self) -> bool:
        return any(meta.is_floating for meta in (*self.arrays, *self.results))


def of_call(call: Call) -> Arithmetic | None:
    """None if no rule fits."""
    name = call.last_name
    if not call.results:
        return costs.NOTHING
    is_in_place = name not in _RULES and name.startswith("i") and "." not in call.name
    rule = _RULES.get(name[is_in_place:])
    if rule is None and isinstance(call.function, np.ufunc) and call.function.signature is None:
        is_cheap = name.startswith(("is", "logical", "bitwise", "less", "greater", "equal", "not"))
        rule = _per_result(costs.SIMPLE if is_cheap else costs.COSTLY)
    if rule is None and ".fft." in call.name and name.rstrip("2n").endswith("fft"):
        rule = _fft
    needs_operand = rule is not _move and rule is not _draw
    return rule(call) if rule and (call.arrays or not needs_operand) else None


def _per_result(effort: int) -> Callable[[Call], Arithmetic]:
    return lambda call: costs.elementwise(size_of(call.results[0]), effort, call.is_floating)


def _move(call: Call) -> Arithmetic:
    """The bytes tell all."""
    return costs.NOTHING


def _draw(call: Call) -> Arithmetic:
    if isinstance(call.function, np.ufunc):
        return _per_result(costs.COSTLY)(call)
    return costs.elementwise(size_of(call.results[0]), 10 * costs.COSTLY, is_floating=False)


def _reduction(call: Call) -> Arithmetic:
    count = sum(map(size_of, call.arrays[: 1 if "." in call.name else None]))
    return costs.elementwise(count * _REDUCING[call.last_name], costs.SIMPLE, call.is_floating)


def _sort(call: Call) -> Arithmetic:
    keys = call.arrays[0]
    return costs.sorting(size_of(keys), keys.shape[-1] if keys.shape else 1)


def _matmul(call: Call) -> Arithmetic:
    left, result = call.arrays[0], call.results[0]
    if len(call.arrays) < 2 or not (left.shape and call.arrays[1].shape):
        return _per_result(costs.SIMPLE)(call)
    length = size_of(left) if call.last_name == "vdot" else left.shape[call.options.get("axis", -1)]
    return costs.product(size_of(result) * length, result)


def _convolution(call: Call) -> Arithmetic | None:
    """Done directly. Each weight meets each position of the signal at most once."""
    if len(call.arrays) < 2 or len({len(meta.shape) for meta in call.arrays[:2]}) > 1:
        return None
    result, count = call.results[0], 1
    for a, b, own in zip(call.arrays[0].shape, call.arrays[1].shape, result.shape, strict=True):
        count *= jax.core.min_dim(a, b) * jax.core.min_dim(jax.core.max_dim(a, b), own)
    return costs.product(count, result)


def _fft(call: Call) -> Arithmetic | None:
    name, result = call.last_name, call.results[0]
    signal = call.arrays[0] if name.startswith(("rfft", "ihfft")) else result
    usual = {"2": (-2, -1), "n": range(len(signal.shape))}.get(name[-1], (-1,))
    axes = call.options.get("axes") or np.ravel(call.options.get("axis", usual)).tolist()
    is_real = "rfft" in name or "hfft" in name
    return costs.fourier(size_of(signal), [signal.shape[axis] for axis in axes], is_real=is_real)


def _factoring(call: Call) -> Arithmetic | None:
    matrix, result = call.arrays[0], call.results[0]
    if len(matrix.shape) < 2:
        return None
    name, triangles = _FACTORING[call.last_name]
    has_vectors = len(call.results) > 1 or call.last_name == "pinv"
    flops, effort = costs.factoring(name, matrix, has_vectors=has_vectors)
    if call.last_name == "inv":
        # 2 n**3 in all, since the right side is the identity.
        flops = 2 * size_of(matrix) * math.prod(matrix.shape[-1:])
        return Arithmetic(flops, 4 * flops)
    solving = costs.substitution(matrix, result) if triangles else costs.NOTHING
    return Arithmetic(flops + triangles * solving.flops, effort + triangles * solving.effort)


def _substitution(call: Call) -> Arithmetic:
    flops, effort = costs.substitution(call.arrays[0], call.results[0])
    triangles = 1 if call.last_name == "solve_triangular" else 2
    return Arithmetic(triangles * flops, triangles * effort)


_RULES: dict[str, Callable[[Call], Arithmetic | None]] = {
    **dict.fromkeys([*_MOVING.split(), *PICKING, *SHAPED_LIKE], _move),
    **dict.fromkeys(_SIMPLE.split(), _per_result(costs.SIMPLE)),
    **dict.fromkeys(_COSTLY.split(), _per_result(costs.COSTLY)),
    **dict.fromkeys(_DRAWING.split(), _draw),
    **dict.fromkeys(_REDUCING, _reduction),
    **dict.fromkeys(_SORTING.split(), _sort),
    **dict.fromkeys(_FACTORING, _factoring),
    **dict.fromkeys(["matmul", "dot", "inner", "vdot", "vecdot", "matvec", "vecmat"], _matmul),
    **dict.fromkeys(["convolve", "correlate", "convolve2d", "correlate2d"], _convolution),
    **dict.fromkeys(["solve_triangular", "cho_solve", "lu_solve"], _substitution),
}
