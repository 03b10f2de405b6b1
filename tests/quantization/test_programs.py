"""Each kind of program, quantized, against the same program with the rounding written into it."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax import lax

import inspector
from inspector.quantization import AbsMax, QuantConfig

# Every scale is found at run time, so that a function can say what to expect.
CONFIG = QuantConfig(AbsMax(4, per="channel"), AbsMax(6, per="channel"))


def rounded(x, axes, largest):
    fixed = lax.stop_gradient(x)
    scale = abs(fixed).max(axes, keepdims=True) / largest
    return jnp.round(fixed / jnp.where(scale > 0, scale, 1)) * scale + (x - fixed)


def by_hand(x, w):
    return rounded(x, -1, 31) @ rounded(w, 0, 7)


def inputs(seed, rows=5):
    rng = np.random.default_rng(seed)
    return {
        "x": jnp.asarray(rng.normal(size=(rows, 8)), np.float32),
        "weights": jnp.asarray(rng.normal(size=(3, 8, 8)) / 3, np.float32),
    }


def layers(times, x, weights):
    for w in weights:
        x = jax.nn.relu(times(x, w)) + x
    return x


def recurrence(times, x, weights):
    for _ in range(4):
        x = jnp.tanh(times(x, weights[0]))
    return x


def scanned(times, x, weights, reverse=False):
    return lax.scan(lambda h, w: (jnp.tanh(times(h, w)), h), x, weights, reverse=reverse)[0]


def scanned_over_time(times, x, weights):
    w = weights[1]
    return lax.scan(lambda h, row: (jnp.tanh(times(h, w) + row),) * 2, x[0], x)[1]


def nested_scans(times, x, weights):
    return lax.fori_loop(0, 2, lambda _, h: scanned(times, h, weights), x)


def branches(times, x, weights):
    return lax.cond(x[0, 0] > 0, lambda: times(x, weights[0]), lambda: -times(x, weights[1]))


def repeated(times, x, weights):
    w = weights[0]
    step = lambda state: (state[0] + 1, jnp.tanh(times(state[1], w)))  # noqa: E731
    return lax.while_loop(lambda state: state[0] < 3 + (x.sum() > 0), step, (0, x))[1]


def mapped(times, x, weights):
    return jax.vmap(lambda row: repeated(times, row, weights))(x)


def checkpointed(times, x, weights):
    for w in weights:
        x = jax.checkpoint(lambda h, w: jnp.tanh(times(jnp.sin(h), w)))(x, w)
    return x


def with_a_custom_rule(times, x, weights):
    clipped = jax.custom_vjp(lambda h: h)
    clipped.defvjp(lambda h: (h, None), lambda _, g: (jnp.clip(g, -0.1, 0.1),))
    return clipped(times(x, weights[0]))


def shared_input(times, x, weights):
    again = jax.jit(lambda h, w: times(h, w))  # noqa: PLW0108
    return again(x, weights[0]) * again(x, weights[1]) + sum(times(x, w) for w in weights[1:])


def gradient_of(program):
    def gradient(times, x, weights):
        return jax.grad(lambda weights: (program(times, x, weights) ** 2).sum())(weights)

    return gradient


def tangent(times, x, weights):
    return jax.jvp(
        lambda x, weights: layers(times, x, weights), (x, weights), (x + 1, weights + 1)
    )[1]


PROGRAMS = {
    "layers": (layers, 3),
    "recurrence": (recurrence, 1),
    "scan": (scanned, 3),
    "reversed scan": (functools.partial(scanned, reverse=True), 3),
    "scan over time": (scanned_over_time, 1),
    "nested scans": (nested_scans, 3),
    "cond": (branches, 2),
    "while": (repeated, 1),
    "vmap of while": (mapped, 1),
    "checkpoint": (checkpointed, 3),
    "custom rule": (with_a_custom_rule, 1),
    "jvp": (tangent, 3),
    "grad": (gradient_of(layers), 3),
    "grad of a shared input": (gradient_of(shared_input), 4),
    "grad of scan": (gradient_of(scanned), 3),
    "grad of scan over time": (gradient_of(scanned_over_time), 1),
    "grad of cond": (gradient_of(branches), 2),
    "grad of checkpoint": (gradient_of(checkpointed), 3),
}


def traced(program, mode="eager"):
    def function(x, weights):
        return program(jnp.matmul, x, weights)

    if mode == "cached":
        function = jax.jit(function)
        function(**inputs(0))
    return inspector.trace(function)(**inputs(0))


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.sweep
@pytest.mark.parametrize("mode", ["eager", "cached"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_quantized_program_is_the_one_written_by_hand(name, mode):
    program, sites = PROGRAMS[name]
    result = traced(program, mode).quantize(CONFIG)
    result.trace.ir.lint()
    assert (len(result.ranking), result.notes) == (sites, [])
    assert "quantize" in {statement.name for statement in result.trace.ir.walk()}
    expected = jax.jit(functools.partial(program, by_hand))
    for seed in (1, 2):
        close(result.trace.run(inputs(seed))["result"], expected(**inputs(seed)))
    exact, noisy = program(jnp.matmul, **inputs(0)), expected(**inputs(0))
    assert result.error == pytest.approx(
        np.linalg.norm(noisy - exact) / np.linalg.norm(exact), 1e-3
    )


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["layers", "scan", "checkpoint", "custom rule"])
def test_the_gradient_goes_straight_through(name):
    program, given = PROGRAMS[name][0], inputs(1)
    replay = traced(program, "cached").quantize(CONFIG).trace.as_function()
    found = jax.grad(lambda given: (replay(given)["result"] ** 2).sum())(given)
    expected = jax.grad(lambda given: (program(by_hand, **given) ** 2).sum())(given)
    jax.tree.map(close, found, expected)


@pytest.mark.sweep
@pytest.mark.parametrize("mode", ["eager", "cached"])
def test_a_quantized_trace_takes_other_sizes(mode):
    quantized = traced(layers, mode).quantize(CONFIG, [inputs(1, 3), inputs(2, 9)]).trace
    close(quantized.run(inputs(3, 7))["result"], layers(by_hand, **inputs(3, 7)))
    inferred = quantized.infer({"x": "B, 8"})
    shapes = {str(s.outputs[0].meta) for s in inferred.ir.walk() if s.name == "quantize"}
    assert shapes == {"f32[B,8]", "f32[8,8]"}
    close(inferred.run(inputs(4, 2))["result"], layers(by_hand, **inputs(4, 2)))


@pytest.mark.sweep
@pytest.mark.parametrize("mode", ["eager", "cached"])
def test_the_other_questions_work_on_a_quantized_trace(mode, tmp_path):
    original = traced(layers, mode)
    quantized, given = original.quantize(CONFIG).trace, inputs(0)
    assert quantized.verify(inputs(1)).ok
    assert quantized.find_nans().ok
    assert quantized.lower("gpu").ok
    assert quantized.profile().rows
    assert original.diff(quantized).changes
    first = next(s for s in quantized.ir.walk() if s.name in ("jax.numpy.matmul", "times"))
    close(quantized.value(first), by_hand(given["x"], given["weights"][0]))
    quantized.export(tmp_path / "program.py")
    module = {}
    exec((tmp_path / "program.py").read_text(), module)
    close(module["run"](**inputs(1))["result"], layers(by_hand, **inputs(1)))
    close(original.run(inputs(1))["result"], layers(jnp.matmul, **inputs(1)))


def in_place(x, w):
    x = x.copy()
    x @= w
    return x


def into(x, w):
    out = np.zeros((7, 8))
    np.dot(x, w, out=out[1:6])
    return out[1:6]


SPELLINGS = [
    lambda x, w: x @ w,
    lambda x, w: x.dot(w),
    lambda x, w: (w.T @ x.T).T,
    lambda x, w: np.einsum("ij,kj->ik", x, w.T),
    lambda x, w: np.tensordot(w, x, (0, 1)).T,
    lambda x, w: np.inner(x, w.T),
    lambda x, w: np.stack([row @ w for row in x]),
    lambda x, w: (x[None] @ w[None])[0],
    in_place,
    into,
]


@pytest.mark.sweep
@pytest.mark.parametrize("number", range(len(SPELLINGS)))
def test_numpy_is_rounded_along_the_axis_that_it_sums(number):
    def arrays(seed):
        rng = np.random.default_rng(seed)
        return {"x": rng.normal(size=(5, 8)), "w": rng.normal(size=(8, 8))}

    result = inspector.trace(SPELLINGS[number])(**arrays(0)).quantize(CONFIG)
    found = result.trace.run(arrays(1))["result"]
    assert (type(found), found.dtype, len(result.ranking)) == (np.ndarray, np.float64, 1)
    with jax.enable_x64(True):
        np.testing.assert_allclose(
            found, by_hand(*map(jnp.asarray, arrays(1).values())), 1e-12, 1e-12
        )
    assert result.trace.verify(arrays(1)).ok


def test_a_convolution_has_a_scale_for_each_output_channel():
    model, x = (
        nn.Conv(4, (3, 3), use_bias=False),
        jax.random.normal(jax.random.key(0), (2, 6, 6, 2)),
    )
    params = model.init(jax.random.key(1), x)

    def loss(params, x):
        return (model.apply(params, x) ** 2).sum()

    result = inspector.trace(jax.grad(loss, (0, 1)))(params, x).quantize(CONFIG)
    (weight,) = result.weights().values()
    assert weight.scale.shape == (1, 1, 1, 4)
    given = {"params": {"kernel": weight.dequantize()}}, rounded(x + 1, (1, 2, 3), 31)
    found = result.trace.run({"x": x + 1})["result"]
    jax.tree.map(close, found, jax.grad(loss, (0, 1))(*given))


@pytest.mark.slow
def test_the_products_inside_a_librarys_attention_are_sites():
    q, k, v = jax.random.normal(jax.random.key(0), (3, 2, 4, 2, 8))
    trace = inspector.trace(lambda x, y: nn.dot_product_attention(x, y, x + y))(q, k)
    result = trace.quantize(QuantConfig(activation=CONFIG.activation))
    scores = jnp.einsum("bqhd,bkhd->bhqk", rounded(v / 8**0.5, -1, 31), rounded(k, -1, 31))
    mixed = rounded(jax.nn.softmax(scores), -1, 31), rounded(v + k, 1, 31)
    close(result.trace.run({"x": v})["result"], jnp.einsum("bhqk,bkhd->bqhd", *mixed))
    assert [row.bytes_saved for row in result.ranking] == [0, 0]


def test_overrides_go_by_path_then_layer_then_op():
    class Model(nnx.Module):
        def __init__(self, rngs):
            self.conv = nnx.Conv(2, 4, (3,), rngs=rngs)
            self.blocks = nnx.List([nnx.Linear(4, 4, rngs=rngs) for _ in range(3)])

        def __call__(self, x):
            x = self.conv(x)
            for block in self.blocks:
                x = block(x)
            return x

    trace = inspector.trace(lambda model, x: model(x))(Model(nnx.Rngs(0)), jnp.ones((1, 5, 2)))

    def formats(**overrides):
        weights = trace.quantize(QuantConfig(AbsMax(8), **overrides)).weights()
        return [weight.format for weight in weights.values()]

    two, four = QuantConfig(AbsMax(2)), QuantConfig(AbsMax(4))
    assert formats(layers={nnx.Linear: four}, ops={"matmul": two, "conv": two}) == [
        "int2",
        *["int4"] * 3,
    ]
    assert formats(layers={"Linear": four}, paths={"*[1]": two, "conv": None}) == [
        "int4",
        "int2",
        "int4",
    ]
    with pytest.raises(inspector.QuantizationError, match=r"paths\['blokcs'\] matches no .*blocks"):
        formats(paths={"blokcs": None})
    with pytest.raises(inspector.QuantizationError, match=r"layers\[Embed\] matches no site"):
        formats(layers={nnx.Embed: None})
    with pytest.raises(inspector.QuantizationError, match=r"ops\['einsum'\] matches no site"):
        formats(ops={"einsum": None})


def test_one_layer_of_a_scan_can_be_left_out():
    config = QuantConfig(CONFIG.weight, CONFIG.activation, paths={"weights[1]": None})
    given = inputs(1)
    x, weights = given.values()
    for times, w in zip((by_hand, jnp.matmul, by_hand), weights, strict=True):
        x = jnp.tanh(times(x, w))
    close(traced(scanned).quantize(config).trace.run(given)["result"], x)


@pytest.mark.parametrize("mode", ["eager", "cached"])
def test_the_steps_of_jaxs_algorithms_and_integer_products_are_no_sites(mode):
    def program(times, x, weights):
        counts = jnp.ones((8, 8), int)
        others = jnp.linalg.pinv(weights[1]) + jnp.cov(weights[2]) + counts @ counts
        return times(x, weights[0]) + (others + jnp.einsum("i,j->ij", x[0], x[1])).sum()

    result = traced(program, mode).quantize(CONFIG)
    assert [row.name for row in result.ranking] == ["weights[0]"]


@pytest.mark.sweep
@pytest.mark.parametrize("mode", ["eager", "cached"])
def test_a_custom_op_stays_whole(mode):
    gram = inspector.ops.register("quantizing::gram", lambda h: h @ h.T)
    try:
        result = traced(lambda times, x, weights: gram(times(x, weights[0])), mode).quantize(CONFIG)
        x, weights = inputs(1).values()
        close(result.trace.run(inputs(1))["result"], gram(by_hand(x, weights[0])))
    finally:
        inspector.ops.unregister("quantizing::gram")


def test_a_product_that_cannot_be_reached_is_named():
    def program(x, w):
        return (x[x[:, 0] > 0] @ w).sum() + x @ w

    result = inspector.trace(program)(np.eye(3), np.eye(3)).quantize(CONFIG)
    assert len(result.ranking) == 1
    assert "`x[x[:, 0] > 0] @ w`" in result.notes[0]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("function", "x", "w"),
    [
        (lambda x, w: x @ w, np.arange(32).reshape(4, 8), np.eye(8, dtype=np.float32) + 0.3),
        (lambda x, w: np.convolve(x, w, "same"), np.sin(np.arange(99.0)), np.cos(np.arange(64.0))),
    ],
)
def test_operands_that_numpy_converts_or_flips_are_rounded_as_ranked(function, x, w):
    result = inspector.trace(function)(x, w).quantize(CONFIG)
    exact, found = function(x, w), result.trace.run()["result"]
    assert np.linalg.norm(found - exact) / np.linalg.norm(exact) == pytest.approx(result.error)
    assert result.bytes_saved == w.nbytes - 32 - 4 * result.weights()["w"].scale.size
    assert result.trace.find_nans().ok
    assert result.trace.profile().rows
