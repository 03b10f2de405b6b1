"""A profile's FLOPs, bytes and trips against their closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.signal

import inspector

BOTH_WAYS = pytest.mark.parametrize("abstract", [False, True], ids=["measured", "abstract"])


def profile(function, *arguments, abstract=False):
    return inspector.trace(function, abstract=abstract)(*arguments).profile()


def row(report, text, *, backward=False):
    rows = (r for r in report.rows if r.statement.backward == backward)
    [found] = (r for r in rows if r.statement.span.text == text)
    return found


@pytest.mark.sweep
@pytest.mark.parametrize("xp", ["np", "jnp"])
@pytest.mark.parametrize(
    ("product", "left", "right", "multiplications"),
    [
        ("a @ b", (3, 5), (5, 7), 3 * 5 * 7),
        ("a @ b", (5,), (5,), 5),
        ("a @ b", (3, 5), (5,), 3 * 5),
        ("a @ b", (2, 1, 3, 5), (4, 5, 7), 2 * 4 * 3 * 5 * 7),
        ("a.dot(b)", (2, 3, 5), (4, 5, 7), 2 * 3 * 4 * 7 * 5),
        ("xp.inner(a, b)", (3, 5), (7, 5), 3 * 5 * 7),
        ("xp.vdot(a, b)", (3, 5), (3, 5), 3 * 5),
        ("xp.tensordot(a, b, 2)", (3, 4, 5), (4, 5, 7), 3 * 4 * 5 * 7),
        ("xp.einsum('bik,bjk->bij', a, b)", (2, 3, 5), (2, 7, 5), 2 * 3 * 5 * 7),
        ("xp.linalg.matmul(a, b)", (3, 5), (5, 7), 3 * 5 * 7),
        ("xp.convolve(a, b, 'valid')", (20,), (5,), 16 * 5),
    ],
)
def test_a_product_takes_two_flops_for_each_multiplication(
    nb, xp, product, left, right, multiplications
):
    nb.setup(f"xp = {xp}\na, b = xp.ones({left}, 'float32'), xp.ones({right}, 'float32')")
    for options in ("", "--abstract"):
        [only] = nb.trace(f"c = {product}", options).profile().rows
        assert only.flops == 2 * multiplications
        assert only.nbytes == nb["a"].nbytes + nb["b"].nbytes + nb["c"].nbytes


def test_a_complex_product_takes_four_real_ones():
    a = np.ones((3, 3), complex)
    assert profile(lambda a: a @ a, a).flops == 8 * 27


@BOTH_WAYS
@pytest.mark.parametrize(
    ("options", "channels", "positions"),
    [
        ({"window_strides": (1, 1), "padding": "VALID"}, 4, 10 * 8),
        ({"window_strides": (1, 1), "padding": "SAME"}, 4, 12 * 12),
        ({"window_strides": (1, 1), "padding": ((2, 2), (4, 4))}, 4, 14 * 16),
        ({"window_strides": (2, 3), "padding": "SAME"}, 4, 6 * 4),
        ({"window_strides": (1, 1), "padding": "VALID", "rhs_dilation": (2, 2)}, 4, 8 * 4),
        ({"window_strides": (1, 1), "padding": "SAME", "feature_group_count": 2}, 2, 12 * 12),
    ],
)
def test_convolutions(options, channels, positions, abstract):
    def convolve(image, kernel):
        return jax.lax.conv_general_dilated(image, kernel, **options)

    image, kernel = jnp.ones((2, 4, 12, 12)), jnp.ones((6, channels, 3, 5))
    report = profile(convolve, image, kernel, abstract=abstract)
    assert report.flops == 2 * 2 * 6 * positions * channels * 3 * 5


@pytest.mark.parametrize(
    ("stride", "padding", "groups"),
    [(1, "SAME", 1), (1, "VALID", 1), (2, "SAME", 1), (2, "VALID", 1), (1, "SAME", 2)],
)
def test_each_gradient_of_a_convolution_costs_what_it_does(stride, padding, groups):
    def convolve(image, kernel):
        return jax.lax.conv_general_dilated(
            image, kernel, (stride, stride), padding, feature_group_count=groups
        )

    def gradients(image, kernel):
        return jax.grad(lambda *both: convolve(*both).sum(), (0, 1))(image, kernel)

    image, kernel = jnp.ones((2, 4, 12, 12)), jnp.ones((6, 4 // groups, 3, 3))
    rows = profile(gradients, image, kernel, abstract=True).rows
    flops = {r.statement.backward: r.flops for r in rows if "conv_" in r.statement.span.text}
    forward = 2 * convolve(image, kernel).size * kernel[0].size
    assert flops == {False: forward, True: 2 * forward}


def test_the_zeros_of_a_transposed_convolution_are_free():
    def loss(image, kernel):
        larger = jax.lax.conv_transpose(image, kernel, (2, 2), "SAME")
        return larger.sum()

    report = profile(jax.grad(loss, (0, 1)), jnp.ones((1, 8, 8, 4)), jnp.ones((3, 3, 4, 5)))
    flops = {r.statement.backward: r.flops for r in report.rows if "conv_" in r.statement.span.text}
    forward = 2 * 8 * 8 * 3 * 3 * 4 * 5
    assert flops == {False: forward, True: 2 * forward}


def test_scipy_convolution():
    report = profile(
        lambda a, b: scipy.signal.convolve2d(a, b, "valid"), np.ones((9, 8)), np.ones((3, 2))
    )
    assert report.flops == 2 * 7 * 7 * 3 * 2


def test_a_view_moves_nothing_and_a_subscript_only_what_it_picks():
    def pick(a, where):
        a[0] = 1.0
        return a.T, a[where]

    report = profile(pick, np.ones((100, 10)), np.array([1, 2]))
    assert row(report, "a.T").nbytes == 0
    assert row(report, "a[where]").nbytes == 2 * 20 * 8 + 2 * 8
    assert report.nbytes == row(report, "a[where]").nbytes + 10 * 8


def test_unknown_flops_are_not_taken_for_none():
    report = profile(lambda a: scipy.linalg.sqrtm(a) @ a, np.eye(4))
    assert row(report, "scipy.linalg.sqrtm(a)").flops is None
    assert report.flops == 2 * 4**3
    assert "leave out `scipy.linalg.sqrtm(a)`" in str(report)


LOOPS = {
    "python": "for _ in range(3):\n    for _ in range(4):\n        x = step(x)",
    "triangle": "for i in range(4):\n    for _ in range(2 * i):\n        x = step(x)",
    "scan": "y, _ = jax.lax.scan(lambda x, _: (step(x), None), x, length=12)",
    "unrolled": "y, _ = jax.lax.scan(lambda x, _: (step(x), None), x, length=12, unroll=5)",
    "fori": "y = jax.lax.fori_loop(0, 12, lambda i, x: step(x), x)",
    "nested": "for _ in range(2):\n    x = six_times(x)",
    "map": "y = jax.lax.map(step, stack)",
}
STEP = """
    x, w, stack = jnp.ones((3, 5)), jnp.eye(5), jnp.ones((12, 3, 5))
    def step(x):
        return x @ w
    def thrice(i, x):
        return jax.lax.fori_loop(0, 3, lambda j, x: step(x), x)
    six_times = jax.jit(lambda x: jax.lax.fori_loop(0, 2, thrice, x))
"""
ONE_STEP = 2 * 3 * 5 * 5


@pytest.mark.parametrize("options", ["", "--abstract"])
@pytest.mark.parametrize("loop", LOOPS)
def test_loops_count_their_trips(nb, loop, options):
    nb.setup(STEP)
    report = nb.trace(LOOPS[loop], options).profile()
    product = row(report, "x @ w")
    assert (product.count, product.flops, report.flops) == (12, 12 * ONE_STEP, 12 * ONE_STEP)


def test_vmap_counts_every_example(nb):
    nb.setup(STEP)
    assert row(nb.trace("y = jax.vmap(step)(stack)").profile(), "x @ w").flops == 12 * ONE_STEP


def test_values_decide_the_trips_of_a_while_loop(nb):
    nb.setup(STEP + "    limit = jnp.array(7)")
    cell = "jax.lax.while_loop(lambda s: s[0] < limit, lambda s: (s[0] + 1, step(s[1])), (0, x))"
    trace = nb.trace(cell)
    assert row(trace.profile(), "x @ w").flops == 7 * ONE_STEP
    assert row(trace.profile(), "s[0] < limit").count == 8
    assert row(trace.profile({"limit": jnp.array(30)}), "x @ w").flops == 30 * ONE_STEP
    guess = nb.trace(cell, "--abstract").profile()
    assert row(guess, "x @ w").flops == ONE_STEP
    assert "counts as one trip" in str(guess)


def test_a_branch_counts_as_often_as_it_is_taken(nb):
    nb.setup(STEP)
    cell = "jax.lax.fori_loop(0, 10, lambda i, x: jax.lax.cond(i < 3, step, lambda x: -x, x), x)"
    report = nb.trace(cell).profile()
    assert (row(report, "x @ w").count, row(report, "-x").count) == (3, 7)


def test_a_checkpoint_computes_its_forward_pass_twice():
    def layer(x, w):
        return jnp.tanh(x @ w)

    def flops(wrap):
        def gradient(x, w):
            return jax.grad(lambda w: wrap(layer)(x, w).sum())(w)

        rows = profile(gradient, jnp.ones((3, 5)), jnp.eye(5), abstract=True).rows
        return sum(r.flops for r in rows if r.statement.span.text == "x @ w")

    assert (flops(lambda f: f), flops(jax.checkpoint)) == (2 * ONE_STEP, 3 * ONE_STEP)


def test_a_growing_slice_is_summed_exactly():
    def sums(a):
        return [a[:n] @ a[:n] for n in range(1, 41)]

    product = row(profile(sums, np.ones(40)), "a[:n] @ a[:n]")
    assert (product.count, product.flops) == (40, 40 * 41)


@pytest.mark.parametrize("cell", ["y = step(x)", "y = jax.jit(step)(x)"])
def test_symbolic_sizes_give_formulas(nb, cell):
    nb.setup(STEP)
    report = nb.trace(cell, "--abstract").infer({"x": "B, 5"}).profile()
    assert report.flops == "50*B"
    assert "Times and memory are for B = " in str(report)
