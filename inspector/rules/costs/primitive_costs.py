"""The arithmetic of JAX's primitives, in closed form. Sizes may be JAX's symbolic ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from inspector.rules import jax_internals
from inspector.rules.custom import primitive as custom


class Arithmetic(NamedTuple):
    flops: Any
    """None if they are not known."""
    effort: Any
    """How many FLOPs of a matrix product take as long, roughly. Integer work counts too."""


NOTHING = Arithmetic(0, 0)
UNKNOWN = Arithmetic(None, 0)

# The effort for one element.
MOVE, SIMPLE, COSTLY, COMPARISON_IN_A_SORT = 4, 8, 80, 400

RELABELLING = frozenset({"reshape", "squeeze", "stop_gradient", "name", "sharding_constraint"})
"""In a compiled program, the result is the operand's memory."""
PICKING = frozenset({"slice", "dynamic_slice", "gather"})
"""They read no more of their first operand than they return."""

_FREE = RELABELLING | {"broadcast_in_dim", "iota", "empty", "empty2", "optimization_barrier"}
_MOVING = """
    transpose concatenate pad rev split stack unstack tile copy device_put convert_element_type
    bitcast_convert_type select_n real imag complex reduce_precision random_wrap random_unwrap
    random_seed random_clone reshard pvary all_gather all_to_all ppermute axis_index
    lu_pivots_to_permutation dim_as_value
"""
_SIMPLE = """
    add add_any sub mul div neg abs sign max min clamp floor ceil round square integer_pow sqrt
    rsqrt conj nextafter is_finite eq ne lt le gt ge eq_to lt_to le_to and or xor not clz
    population_count shift_left shift_right_logical shift_right_arithmetic psum psum_invariant
    pmax pmin
"""
_COSTLY = """
    exp exp2 expm1 log log1p logistic pow rem cbrt sin cos tan asin acos atan atan2 sinh cosh tanh
    asinh acosh atanh erf erfc erf_inv lgamma digamma polygamma igamma igammac igamma_grad_a zeta
    bessel_i0e bessel_i1e regularized_incomplete_beta random_bits random_split random_fold_in
    random_gamma threefry2x32 rng_bit_generator rng_uniform
"""
_REDUCING = """
    reduce reduce_sum reduce_prod reduce_max reduce_min reduce_and reduce_or reduce_xor argmax
    argmin cumsum cumprod cummax cummin cumlogsumexp
"""
_FACTORING = "cholesky lu qr geqrf geqp3 householder_product eigh eig svd schur hessenberg"


def of_equation(equation: Any) -> Arithmetic:
    """For one that neither calls nor loops."""
    name = equation.primitive.name
    if name in _FREE:
        return NOTHING
    if (call := custom.call_of(equation)) is not None:
        flops = call.flops()
        return UNKNOWN if flops is None else Arithmetic(flops, flops)
    if name in _RULES:
        return _RULES[name](equation)
    if (update := update_of(equation)) is not None:
        is_move = name in ("scatter", "dynamic_update_slice")
        return elementwise(size_of(update), SIMPLE, not is_move and is_inexact(update))
    inner, times = jax_internals.computing_jaxprs(equation)
    if not inner:
        return UNKNOWN
    parts = [of_equation(inside) for jaxpr in inner for inside in jaxpr.eqns]
    flops = sum(part.flops for part in parts if part.flops is not None)
    return Arithmetic(times * flops, times * sum(part.effort for part in parts))


def update_of(equation: Any) -> Any:
    """The type of what it writes into its first operand, if it is such a primitive."""
    name = equation.primitive.name
    if name == "dynamic_update_slice":
        return equation.invars[1].aval
    return equation.invars[2].aval if name.startswith("scatter") else None


def size_of(array: Any) -> Any:
    """The elements of anything with a shape. A token has none."""
    return math.prod(getattr(array, "shape", (0,)))


def bytes_of(array: Any) -> Any:
    return size_of(array) * getattr(getattr(array, "dtype", None), "itemsize", 0)


def is_inexact(array: Any) -> bool:
    return hasattr(array, "dtype") and bool(jax.numpy.issubdtype(array.dtype, jax.numpy.inexact))


def elementwise(count: Any, effort: int, is_floating: bool) -> Arithmetic:
    return Arithmetic(count if is_floating else 0, count * effort)


def product(multiplications: Any, result: Any) -> Arithmetic:
    """Each comes with an addition, and takes four real ones if it is complex."""
    flops = 2 * multiplications * _real_parts(result)
    return Arithmetic(flops, flops)


def sorting(count: Any, length: Any) -> Arithmetic:
    return Arithmetic(0, count * math.ceil(_log2(length) or 10) * COMPARISON_IN_A_SORT)


def fourier(count: Any, lengths: Sequence[Any], *, is_real: bool) -> Arithmetic:
    """5 n log2(n) for each transform, and half of that for real data."""
    levels = _log2(math.prod(lengths))
    if levels is None:
        return Arithmetic(None, count * 50 * SIMPLE)
    each = levels * (2.5 if is_real else 5)
    flops = round(count * each) if isinstance(count, int) else count * round(each)
    return Arithmetic(flops, flops * SIMPLE)


def factoring(name: str, matrix: Any, *, has_vectors: bool = True) -> Arithmetic:
    """The leading terms in Golub and Van Loan's counts."""
    *batch, rows, columns = matrix.shape
    m, n = jax.core.max_dim(rows, columns), jax.core.min_dim(rows, columns)
    tall, square = m * n * n, n * n * n
    thirds = {
        "cholesky": square,
        "lu": 3 * tall - square,
        "geqrf": 6 * tall - 2 * square,
        "geqp3": 6 * tall - 2 * square,
        "householder_product": 6 * tall - 2 * square,
        "qr": 12 * tall - 4 * square,
        "hessenberg": 10 * square,
        "eigh": (27 if has_vectors else 4) * square,
        "eig": (75 if has_vectors else 30) * square,
        "schur": 75 * square,
        "svd": 42 * tall + 24 * square if has_vectors else 12 * tall - 4 * square,
    }[name]
    flops = math.prod(batch) * thirds * _real_parts(matrix) // 3
    return Arithmetic(flops, 4 * flops)


def substitution(matrix: Any, solution: Any) -> Arithmetic:
    """With one triangle."""
    flops = size_of(solution) * matrix.shape[-1] * _real_parts(solution)
    return Arithmetic(flops, 2 * flops)


def _real_parts(array: Any) -> int:
    return 4 if getattr(array.dtype, "kind", "") == "c" else 1


def _log2(size: Any) -> float | None:
    return math.log2(max(size, 1)) if isinstance(size, int) else None


def _per_result(effort: int, *, computes: bool = True) -> Callable[[Any], Arithmetic]:
    def rule(equation: Any) -> Arithmetic:
        count = sum(size_of(variable.aval) for variable in equation.outvars)
        is_floating = computes and any(is_inexact(atom.aval) for atom in equation.invars)
        return elementwise(count, effort, is_floating)

    return rule


def _reduction(equation: Any) -> Arithmetic:
    operand = equation.invars[0].aval
    return elementwise(size_of(operand), SIMPLE, is_inexact(operand))


def _window(equation: Any) -> Arithmetic:
    is_scatter = "scatter" in equation.primitive.name
    windows = (equation.invars if is_scatter else equation.outvars)[0].aval
    count = size_of(windows) * math.prod(equation.params["window_dimensions"])
    return elementwise(count, SIMPLE, is_inexact(windows))


def _dot(equation: Any) -> Arithmetic:
    (summed, _), _ = equation.params["dimension_numbers"]
    left, result = equation.invars[0].aval, equation.outvars[0].aval
    return product(size_of(result) * math.prod(left.shape[axis] for axis in summed), result)


def _convolution(equation: Any) -> Arithmetic:
    """A transposed one, or a gradient, costs what the plain one does: inserted zeros are free."""
    image, kernel = (atom.aval.shape for atom in equation.invars)
    result = equation.outvars[0].aval
    image_axes, kernel_axes, result_axes = equation.params["dimension_numbers"]
    count = math.prod(result.shape[axis] for axis in result_axes[:2])
    count *= kernel[kernel_axes[1]]
    is_gradient = "transpose" in jax_internals.name_stack(equation)[1]
    for axis, spread in enumerate(equation.params["lhs_dilation"], 2):
        before, taps = image[image_axes[axis]], kernel[kernel_axes[axis]]
        after = result.shape[result_axes[axis]]
        # In the gradient of the weights, they are the result, and the cotangent is the kernel.
        if spread > 1:
            count *= before * (jax.core.min_dim(taps, after) if is_gradient else taps)
        else:
            count *= taps * (jax.core.min_dim(before, after) if is_gradient else after)
    return product(count, result)


def _sort(equation: Any) -> Arithmetic:
    keys = equation.invars[0].aval
    return sorting(size_of(keys), keys.shape[equation.params.get("dimension", -1)])


def _fft(equation: Any) -> Arithmetic:
    ends = equation.invars[0].aval, equation.outvars[0].aval
    real = [end for end in ends if end.dtype.kind != "c"]
    return fourier(size_of([*real, *ends][0]), equation.params["fft_lengths"], is_real=bool(real))


def _factoring(equation: Any) -> Arithmetic:
    name, matrix = equation.primitive.name, equation.invars[0].aval
    return factoring(name, matrix, has_vectors=len(equation.outvars) > 1)


def _triangular_solve(equation: Any) -> Arithmetic:
    return substitution(equation.invars[0].aval, equation.outvars[0].aval)


_RULES: dict[str, Callable[[Any], Arithmetic]] = {
    **dict.fromkeys([*_MOVING.split(), *PICKING], _per_result(MOVE, computes=False)),
    **dict.fromkeys(_SIMPLE.split(), _per_result(SIMPLE)),
    **dict.fromkeys(_COSTLY.split(), _per_result(COSTLY)),
    **dict.fromkeys(_REDUCING.split(), _reduction),
    **dict.fromkeys(_FACTORING.split(), _factoring),
    **{f"reduce_window{kind}": _window for kind in ("", "_sum", "_max", "_min")},
    **dict.fromkeys(["select_and_scatter_add", "select_and_gather_add"], _window),
    **dict.fromkeys(["sort", "top_k", "approx_top_k"], _sort),
    "dot_general": _dot,
    "conv_general_dilated": _convolution,
    "fft": _fft,
    "triangular_solve": _triangular_solve,
}
