"""Views, writes, memory order and errors are NumPy's under `--device`."""

import numpy as np
import pytest

from inspector.capture.deferred import windows

ON_DEVICE = {
    "views": "c = a * 2; r = c[1]; t = c.T; c += 1; r *= 2; t[2] = 0; d = c[::-1, 1::2] + 1",
    "flipped-write": "c = a * 1; c[::-1, ::-2] = b[:, :3]; c.T[1:, ::-1] += v[1:, None]",
    "reshaped": "c = a * 1; f = c.reshape(2, 2, 6); f[1, :, 2:] -= 1; g = c.ravel()[3:20:4] * 2",
    "reshape-copies": "c = (a * 1).T; f = c.reshape(-1); f += 1; g = c.ravel('C')",
    "diagonal": "c = a[:, :4] * 1; d = c.diagonal() + 1; c.ravel()[::5] = 0",
    "broadcast": "c = np.broadcast_to(v * 2, (3, 6)) + 1; d = v[:, None] * v[None]",
    "overlap": "w = v * 1; w[1:] += w[:-1]; w[:-1] = w[1:]; a += a[::-1]",
    "out": "c = np.empty((4, 6)); r = np.add(a, b, out=c); np.multiply(c, 2, c)\n"
    "np.exp(v, out=c[0])",
    "where": "c = a * 1; np.add(a, b, out=c, where=a > 0.5)",
    "orders": "f = np.asfortranarray(a * 1); g = f * 2; h = a.T + 1; i = g.copy()\n"
    "j = g.astype('f4')",
    "large-orders": "x = rng.random((70, 80, 3)).transpose(1, 2, 0); y = x * 2; z = y.sum(1)\n"
    "w = x[::2, :, ::-1] + 1; u = x[:, [0, 2]]",
    "complex": "z = np.fft.fft(v); r = z.real * 2; i = z.imag[1:] + 1; z *= 2",
    "scalars": "s = a.sum(); t = s * 2 + 1; c = a / t; k = n.max() - 1\n"
    "f = (a * 1).astype('f4').min()",
    "elements": "c = a * 1\nfor i in range(4):\n    c[i, i] += c[i - 1, i] * 2",
    "zero-d": "z = np.asarray(a.sum()); y = z * 2; z += 1; c = a * 1; e = c[1, 2, ...]; e += 1",
    "fancy": "c = a * 1; i = np.array([0, 2, 0]); r = c[i]; c[i, 1] = v[:3]; c[[1, 3]] += 1",
    "computed-index": "i = v.argsort(); r = v[i]; c = a * 1; c[:, i] = b",
    "mask-write": "c = a * 1; c[c > 0.5] = 0; c[b > 0.5] = a.sum()",
    "methods": "c = a * 1; c.sort(); d = b * 1; d.fill(3); np.fill_diagonal(d, 0); e = abs(-c)",
    "several-results": "q, r = np.linalg.qr(a.T @ a + np.eye(6)); w = np.linalg.eigvalsh(q + q.T)\n"
    "x, y = np.divmod(n, 5)",
    "lists": "c = np.stack([a * 2, b]); d = np.array([a.sum(), b.sum()]); a[0, :2] = [1, b.max()]",
    "swap": "x, y = a * 1, b * 1\nfor _ in range(9):\n    y[1:] = x[:-1] * 0.5; x, y = y, x",
    "appended": "r = []\nfor k in range(20):\n    v = v * 0.9 + k; r.append(v.sum()); r.append(v)",
    "draws": "for _ in range(20):\n    v += np.sqrt(0.1) * rng.normal(size=6)",
    "refilled": "z = np.empty(6)\nfor _ in range(9):\n    rng.random(out=z); v += z",
    "growing": "c = a * 1\nfor k in range(1, 6):\n    c[:, k] += c[:, :k].sum(1)",
    "attributes": "class S:\n    def __init__(self): self.u = a * 1\n"
    "    def step(self): self.u += 1; self.u[0] *= 2\ns = S(); s.step(); s.step(); u = s.u",
    "foreign": "m = bytearray(48); x = np.frombuffer(m); y = np.frombuffer(m)\n"
    "x += v; c = y * 2; y += 1",
    "windows": "w = v * 2; s = np.lib.stride_tricks.sliding_window_view(w, 3)\n"
    "r = s.sum(1); w += 1; q = s.sum(1)",
    "integers": "k = n.astype('i1') * 100; j = n // 5; u = n.astype('u1') - 1\n"
    "p = n**2; n[0] = 2.7",
}

RAISING = {
    "shapes": "a += 1; c = a + v[:5]",
    "casting": "a += 1; n += 0.5",
    "overflow": "k = np.ones(9000, 'i1') * 2; j = k + 300",
    "index": "c = a * 2; c[0] = 1; r = c[9]",
    "fancy-index": "c = a * 2; c[[0, 9]] = 1; print('after')",
    "computed-index": "c = a * 2; i = n[0] * 3; r = c[i]; after = 1",
    "computed-write": "c = a * 2; i = n[0] * 3; c[i] = 0; after = 1",
    "singular": "z = a[:, :4] * 0; r = np.linalg.inv(z); after = 1",
    "negative-power": "e = n - 5; r = n**e; after = 1",
    "nan-to-int": "s = (a * np.nan).sum(); n[0, 0] = s; after = 1",
    "mask-count": "c = a * 1; c[c > 0.5] = v[:2]; after = 1",
    "read-only": "c = a * 2; c.flags.writeable = False; c += 1",
    "errstate": "z = a * 0\nwith np.errstate(divide='raise'):\n    r = 1 / z",
    "warnings-as-errors": "z = a * 0\nwith warnings.catch_warnings():\n"
    "    warnings.simplefilter('error'); r = 1 / z",
    "ambiguous": "c = a * 2\nif c: pass",
    "not-iterable": "for x in a.sum(): pass",
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", ON_DEVICE)
def test_the_device_does_all_of_it(as_plain, name):
    execution = as_plain(ON_DEVICE[name])
    assert as_plain.error is None
    assert execution.statements
    assert not [place for place in execution.on_host if "sliding" not in place.span.text]


@pytest.mark.sweep
@pytest.mark.parametrize("name", RAISING)
def test_an_error_comes_at_its_line_and_leaves_what_numpy_leaves(as_plain, name):
    assert as_plain(RAISING[name]).statements
    assert as_plain.error is not None


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("c = a * 2; r = c[c > 1] + 1", "size depends on the values"),
        ("c = a * 2; r = np.unique(c) * 2", "size depends on the values"),
        ("c = (a * 2).astype(np.longdouble) + 1", "JAX"),
        ("c = a * 2; r = c.view('i8') + 0", "no box"),
        ("w = v * 1; w[::2] = w[:3]; w[[1, 2, 3]] = w[:3]", "overwrites what it reads"),
    ],
)
def test_what_the_host_ran_is_named(as_plain, cell, reason):
    assert any(reason in place.reason for place in as_plain(cell).on_host)


def test_an_array_can_be_resized_in_a_function(as_plain):
    as_plain("def f():\n    c = v * 2\n    c.resize(8)\n    return c + 1\nr = f()")
    assert as_plain.error is None


def random_view(rng, owner):
    view = owner
    for _ in range(rng.integers(1, 4)):
        match rng.integers(4):
            case 0:
                view = view.transpose(rng.permutation(view.ndim))
            case 1 if view.flags.c_contiguous:
                view = view.reshape(next(n for n in (2, 3, 1) if view.size % n == 0), -1)
            case _:
                steps = rng.choice([1, 1, 2, -1, -2], view.ndim)
                key = [
                    rng.integers(n) if rng.random() < 0.2 else slice(rng.integers(n), None, step)
                    for n, step in zip(view.shape, steps, strict=True)
                ]
                key.insert(rng.integers(len(key) + 1), None if rng.random() < 0.3 else ...)
                view = view[(*key,)]
    return view


def test_a_window_holds_the_elements_of_its_view():
    rng, found = np.random.default_rng(0), 0
    for _ in range(500):
        owner = np.arange(120).reshape(4, 5, 6).transpose(rng.permutation(3))
        view = random_view(rng, owner)
        strides = [tuple(stride // 8 for stride in x.strides) for x in (owner, view)]
        window = windows.locate(owner.shape, strides[0], int(view.flat[0]), view.shape, strides[1])
        if window is None:
            continue
        cut, found = window.cut, found + 1
        grid = owner if cut.order is None else owner.transpose(cut.order).reshape(cut.grid)
        parts = zip(window.starts, cut.counts, cut.steps, strict=True)
        box = grid[(*(slice(a, a + n * k, k) if n else a for a, n, k in parts), ...)]
        box = np.flip(box, cut.flipped).transpose(cut.permutation)
        np.testing.assert_array_equal(box.reshape(cut.shape), view)
    assert found > 480


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(4))
def test_random_views_are_read_and_written(as_plain, nb, seed):
    nb.shell.user_ns["_random_view"] = random_view
    setup = f"""
rng = np.random.default_rng({seed})
owner = rng.random((4, 5, 6)).transpose(rng.permutation(3)).copy("K")
views = [_random_view(rng, owner) for _ in range(8)]
"""
    cell = "r = []\nfor k, x in enumerate(views):\n    x += k; r.append(x * 2); x[...] = r[-1] - 1"
    assert as_plain(cell, setup).statements > 16
