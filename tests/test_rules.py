"""Every NumPy rule against NumPy itself, on other values than it was recorded with."""

import logging

import numpy as np
import pytest
import scipy.special

import inspector
from inspector.rules import registry
from notebook_driver import assert_same

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 49.0, 1e3, np.inf, -np.inf, np.nan, 3.5]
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


EXPRESSIONS = """
np.sum(i, axis=0), i.sum(), b.sum(1), a.prod(0), np.prod(i[0]), np.nansum(a), i.sum(dtype='f4')
a.mean(1, keepdims=True), np.mean(i), b.mean(), a.cumsum(), np.cumsum(b, 1), i.cumprod(0), np.cumprod(a)
a.trace(), np.trace(i, 1), b.any(0), np.any(i), a.all(), np.all(b, 1), np.count_nonzero(b, axis=0)
a.swapaxes(0, 1), np.swapaxes(a, 1, 0), np.moveaxis(a, 0, -1), a.diagonal(1), np.diagonal(a), np.flip(a, 0)
np.fliplr(a), np.flipud(i), np.real(z), np.imag(z), z.real, z.imag, a.imag, z.conj(), np.tril(a, -1), np.triu(b)
np.diag(a), np.diag(v, 1), np.roll(a, 2, 1), np.tile(v, (2, 2)), v.repeat(2), np.repeat(a, 2, axis=0)
np.broadcast_to(v, (2, 4)), np.split(a, 2), np.array_split(v, 3), np.pad(a, 1), np.diff(a, 2, 0), np.diff(b)
np.meshgrid(v, i[0], indexing='ij'), np.concatenate([a, i], 1), np.stack((v, i[0]), axis=-1), np.vstack([a, v])
np.hstack([v, [1, 2]]), np.dstack([a, b]), np.column_stack([v, v]), a.dot(i), np.dot(v, 2), np.outer(v, i[0])
np.inner(v, v), np.kron(a, i), np.tensordot(a, i, axes=1), np.einsum('ij,j->i', i, v), b @ b, i @ i
a.var(), np.var(i, 0, ddof=1), z.std(), np.std(a, axis=1, keepdims=True), np.linalg.norm(a, axis=1), np.linalg.norm(i[0], 1)
np.fft.fft(v), np.fft.ifft(z, axis=0), np.fft.rfft(i, 6), np.fft.irfft(z, n=5), np.fft.fft2(a), np.fft.ifft2(z)
np.fft.fftn(a), np.fft.ifftn(z), np.fft.fftshift(a), np.fft.ifftshift(v)
a.max(), np.max(i, 0), a.min(1), np.min(b), np.amax(v), np.amin(v), a.argmax(), np.argmax(i, 1), b.argmin(0), np.argmin(v)
np.ptp(a, 0), np.sort(a, 0), np.median(i, 1), a.clip(0, 1), np.clip(i, None, 2.5), np.where(b, a, 0), np.where(a, 1, i)
np.linalg.solve(s, v), np.linalg.inv(s), np.linalg.cholesky(s), np.linalg.eigvalsh(s + np.triu(a, 1))
np.array([v[0], 1, 2.5]), np.array([v, v], 'f4'), np.asarray(i, float), np.ascontiguousarray(a.T), a.astype(int), np.astype(i, bool)
np.float16(v[0]), np.float32(v[1]), np.float64(i[0, 0]), np.int8(i[0]), np.int16(i), np.int32(v[0]), np.int64(a)
np.uint8(i), np.uint16(i), np.uint32(b), np.uint64(i), a.copy(), np.copy(v)
a.reshape(2, -1), np.reshape(a, (8, 2)), a[:1].squeeze(), np.squeeze(a[:, :1], 1), np.expand_dims(v, 0), a.T.ravel(), np.ravel(a)
a.flatten(), np.atleast_1d(v[0]), np.atleast_2d(v), a.transpose(), a.transpose((1, 0)), np.transpose(a), a.T
np.zeros(3) + v[0], np.ones((2, 2), int) * i[0, 0], np.zeros_like(i), np.ones_like(a, bool), np.full(2, v[0]), np.full_like(i, 2)
np.arange(4) * v, np.linspace(0, 1, 4) * v, np.eye(4) @ a, sum([v, v * 2]), np.empty(2).fill(1), np.empty_like(v).fill(2)
a[1], a[-1, ::-2], a[..., None], a[i[0] % 4], a[[0, 2], 1:], a[i % 4, i.T % 4], a[None, [1, 1]], v[i[0, 0] % 4]
i // 2, i % 3, a // 0.3, a % -0.7, i ** 2, a ** 3, abs(a) ** 0.5, 2 ** i, -i, +a, ~b, abs(z), i << 2, i >> 1, i & 3, b | b.T, i ^ i.T
a + i, a - 1, z * a, i / 3, a == a.T, a != 0, i < 300, i <= a, a > 0, 1 >= v, z ** 2
""".strip().splitlines()

WRITES = """
a[0] = v; a[:, 1] = 2; a[-1, -1] = i[0, 0]; i[1:] = v; i[0, 0] = 2.7
a[[0, 0, 2]] = a[:3] * 2; v[i[0] % 4] = a[0]; a[i[0] % 4, 1] += 1; a[b] = 0; a[b[0]] = v[0]
a += i; a -= 1; a *= v; a /= 3; i //= 2; i %= 3; a **= 2; a @= s; i <<= 1; i >>= 1; b &= b.T; b |= b.T; i ^= 5
np.add(a, 1, out=a); np.exp(v, a[0]); v.fill(a[0, 1]); np.copyto(s, v); np.fill_diagonal(i, 7)
a.T[0] = v; a.reshape(-1)[::3] = 1; np.flip(v)[0] = 9; a[1:][::2][0] *= 2
""".strip().splitlines()

SETUP = """
rng = np.random.default_rng({seed})
a, v, i = rng.normal(size=(4, 4)), rng.normal(size=4), rng.integers(0, 6, (4, 4))
b, z, s = a > 0, a + 1j * a.T, a @ a.T + np.eye(4)
"""


@pytest.mark.parametrize("code", [f"r = [{line}]" for line in EXPRESSIONS] + WRITES)
def test_functions_compile_and_agree(nb, code, caplog):
    nb.setup(SETUP.format(seed=0))
    trace = nb.trace(code)
    nb.setup(SETUP.format(seed=1))
    with caplog.at_level(logging.INFO, logger="inspector"):
        got = trace.run({name: nb[name] for name in trace.inputs})
    nb.setup(code)

    assert got
    assert_same(got, {name: nb[name] for name in got})
    assert not trace.breaks
    assert not caplog.records, "a statement fell back to the host"


def test_every_rule_is_exercised():
    text = "\n".join(EXPRESSIONS + WRITES)
    tested = {f"{prefix}.{u.__name__}" for u in UFUNCS for prefix in ("numpy", "scipy.special")}
    functions = [name for name in registry.rule_names() if name.startswith("numpy.")]
    missing = [
        name
        for name in functions
        if name not in tested and f"np.{name.removeprefix('numpy.')}(" not in text
    ]
    assert missing == ["numpy.constant"]


@pytest.mark.parametrize(
    ("function", "recorded", "fresh"),
    [
        (lambda x: np.floor(x / 49), np.array([1.0]), np.array([49.0])),
        (lambda x: x.max(), np.ones(5000, "f4"), np.r_[np.ones(4999), np.nan].astype("f4")),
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
