"""Arrays without values behave as NumPy's do, as far as shapes, dtypes and views go."""

import copy
import operator
import re
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

import inspector
from inspector import AbstractValueError
from inspector.meta.numpy.unfilled import (
    Unfilled,
    deferred,
    for_jax,
    meta_of,
    unfilled,
)
from statement_cases import make, operand_names, outcome, parse, read_cases

HUGE = 10**6
SIZES = {"n": 6, "m": 4, "k": 3}
SECTIONS = read_cases()
# Whether NumPy shares memory here depends on the memory order, or is an accident of its code.
ALWAYS_COPIED = r".*(conj|diff|max\(f_|asfortran|view\(.f4|np.[a-z]+\d+\(|einsum|rearrange)"


def described(result, operands):
    """Each array's meta, and the operands that it is or shares memory with."""
    return [
        (
            meta_of(leaf),
            [
                (name, leaf is operand)
                for name, operand in operands.items()
                if isinstance(leaf, np.ndarray) and np.may_share_memory(leaf, operand)
            ],
        )
        for leaf in jax.tree.leaves(result)
    ]


def fault(case):
    rng = np.random.default_rng(0)
    real = {name: make(name, SIZES, rng) for name in operand_names(case)}
    arrays = {name: value for name, value in real.items() if type(value) is np.ndarray}
    empty = {name: unfilled(value.shape, value.dtype) for name, value in arrays.items()}
    operation, arguments = parse(case, real | SIZES)
    args, kwargs = arguments(real | empty | SIZES)
    function = deferred(operation.function)
    if operation.style == "method":
        function = deferred(getattr(args.pop(0), operation.name))
    elif operation.style != "function":
        function = operation.function
    got = outcome(function, args, kwargs)
    want = outcome(operation.function, *arguments(real | SIZES))
    if isinstance(got, AbstractValueError) and re.search("needs the|on the values", str(got)):
        return None
    if isinstance(want, Exception) or isinstance(got, Exception):
        is_right = isinstance(want, Exception) and (isinstance(got, Exception) or "b_" in case)
        return None if is_right else f"{case}: {got!r}, but NumPy gives {want!r}"
    if re.match(ALWAYS_COPIED, case):
        empty = arrays = {}
    got, want = described(got, empty), described(want, arrays)
    return None if got == want else f"{case}: {got}, but NumPy gives {want}"


@pytest.mark.sweep
@pytest.mark.parametrize("section", [name for name in SECTIONS if name != "JAX"])
def test_results_and_views_agree_with_numpy(section):
    assert not "\n".join(filter(None, map(fault, SECTIONS[section])))


def test_a_huge_model_allocates_nothing():
    rng = np.random.default_rng(0)
    state = rng.bit_generator.state
    tracemalloc.start()
    x = deferred(rng.normal)(size=(HUGE, HUGE))
    w = deferred(np.random.randn)(HUGE, 8).astype(np.float32)
    h = np.maximum(x @ w + deferred(np.arange)(HUGE)[:, None], 0)
    h /= np.linalg.norm(h, axis=-1, keepdims=True)
    x[h.argmax(1)] = x.T.ravel()[:HUGE]
    x.sort()
    x.fill(0)
    solved = deferred(scipy.linalg.solve)(copy.deepcopy(x) + deferred(np.eye)(HUGE), h)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert repr(solved) == "<abstract f64[1000000,8]>"
    assert f"{solved.mean():.3f}" == "<abstract f64[]>"
    assert peak < 2**20
    assert rng.bit_generator.state == state


def test_views_have_their_root_as_base():
    a = unfilled((4, 6), "f4")
    for view in (a[1:], a.T, a.reshape(-1)[::2], np.moveaxis(a, 0, 1), next(iter(a))):
        assert view.base is a
        assert view.flags.writeable
    assert not np.may_share_memory(a, a[[0, 1]])
    assert not np.may_share_memory(a, copy.copy(a))


def test_a_reduction_is_replaced_as_a_scalar_would_be():
    total = first = unfilled((3,), int).sum()
    total += 0.5
    assert (first.dtype, total.dtype, total.shape) == (int, float, ())


@pytest.mark.parametrize(
    "code",
    """
    bool(a.any()); float(a.sum()); int(a[0,0]); range(a.argmax()); a.item(0); a.tolist()
    a.tobytes()
    1 in a; a[a>0]; np.unique(a); np.roots(a[0]); np.allclose(a,a); a.data; max(a[0]); a.resize(9)
    round(a.sum()); deferred(np.zeros)(a.argmax()); a[:a.argmax()]; np.save("never",a); "%d"%a.sum()
    """.strip().replace("\n    ", "; ").split("; "),
)  # fmt: skip
def test_values_are_refused(code):
    # Python and NumPy replace some errors of `__index__` with their own.
    kind = TypeError if "%d" in code else AbstractValueError
    with pytest.raises(kind) as caught:
        eval(code, {"np": np, "deferred": deferred, "a": unfilled((3, 3), float)})
    assert kind is TypeError or isinstance(caught.value, inspector.InspectorError)


def test_eigenvalues_are_refused_where_their_dtype_follows_the_values():
    a = unfilled((3, 3), float)
    if np.linalg.eigvals(np.eye(3)).dtype == complex:  # from NumPy 2.5 on
        assert [repr(part) for part in np.linalg.eig(a)] == [
            "<abstract c128[3]>",
            "<abstract c128[3,3]>",
        ]
    else:
        with pytest.raises(AbstractValueError, match="dtype depends on the values"):
            np.linalg.eig(a)


def test_shapes_that_do_not_fit_raise_as_in_numpy():
    with pytest.raises(ValueError, match=r"f32\[3,4\], f32\[5,6\]: the sizes 4 and 5 differ"):
        unfilled((3, 4), "f4") @ unfilled((5, 6), "f4")


def test_operators_with_jax_go_to_jax():
    def mixed(x):
        w = unfilled((HUGE, HUGE), float)
        results = [x @ w, w @ x, w + x, x < w, w < x, deferred(operator.sub)(x, w), for_jax(w)]
        assert type(w[x.astype(int)]) is Unfilled
        assert all(isinstance(result, jax.core.Tracer) for result in results)
        return [*results, deferred(np.sum)(x)]

    results = jax.eval_shape(mixed, jax.ShapeDtypeStruct((HUGE,), jnp.float32))
    assert [len(result.shape) for result in results] == [1, 1, 2, 2, 2, 2, 2, 0]
    assert results[0].dtype == jnp.float32


def test_small_and_unknown_results_stay_real():
    rng, big = np.random.default_rng(0), np.zeros(5000)
    assert deferred(np.sqrt)(16) == 4
    assert int(deferred(np.prod)((2, 3))) == 6
    assert deferred(np.zeros)(4096).sum() == 0
    assert deferred(np.unique)(big).tolist() == [0]
    assert deferred(np.asarray)(big) is big
    assert deferred(big.reshape)(2, -1).base is big
    assert type(deferred(rng.random)()) is float
    assert type(deferred(rng.random)(2)) is Unfilled
    assert type(deferred(np.zeros)(4097)) is Unfilled
    assert deferred(np.arange(3).repeat)(np.int64(HUGE)).shape == (3 * HUGE,)
    assert deferred(np.zeros)(np.array([HUGE, 2])).shape == (HUGE, 2)
    assert deferred(operator.getitem)(big, unfilled((2, 3), int)).shape == (2, 3)
