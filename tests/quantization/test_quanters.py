"""The quanters alone: their factories, and their numbers against ONNX Runtime and NumPy."""

import ml_dtypes
import numpy as np
import pytest

import inspector
from inspector.quantization import (
    FP8,
    MSE,
    AbsMax,
    MinMax,
    MovingAverage,
    Percentile,
    QuantConfig,
    Quanter,
    quanter,
)

rng = np.random.default_rng(0)
WEIGHT = (rng.standard_t(3, size=(64, 6)) * np.arange(1, 7)).astype(np.float32)
IDENTITY = np.eye(64, dtype=np.float32)


def product(x, w):
    return x @ w


def stored(factory, w=WEIGHT):
    """The exported weight, once it has proved to be what the trace multiplies by."""
    x = np.eye(len(w), dtype=w.dtype)
    result = inspector.trace(product)(x, w).quantize(QuantConfig(weight=factory))
    weight = result.weights()["w"]
    np.testing.assert_array_equal(result.trace.run()["result"], weight.dequantize())
    return weight


def rounded_activation(factory, batches, x):
    trace = inspector.trace(product)(x, IDENTITY)
    result = trace.quantize(QuantConfig(activation=factory), [{"x": b} for b in batches])
    return result.trace.run()["result"]


def onnx_run(nodes, inputs, outputs, constants=()):
    runtime = pytest.importorskip("onnxruntime")
    from onnx import helper

    def described(name, dtype):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)

    graph = helper.make_graph(
        [helper.make_node(op, reads, writes, **options) for op, reads, writes, options in nodes],
        "check",
        [described(name, value.dtype) for name, value in inputs.items()],
        [described(name, np.dtype(dtype)) for name, dtype in outputs.items()],
        list(constants),
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, inputs)


def onnx_round_trip(x, scale, kind, **options):
    onnx = pytest.importorskip("onnx")
    zero = onnx.helper.make_tensor(
        "zero", getattr(onnx.TensorProto, kind), scale.shape, [0] * scale.size
    )
    nodes = [
        ("QuantizeLinear", ["x", "scale", "zero"], ["q"], options),
        ("DequantizeLinear", ["q", "scale", "zero"], ["y"], options),
    ]
    return onnx_run(nodes, {"x": x, "scale": scale}, {"y": np.float32}, [zero])[0]


def onnx_scale(values, bits):
    pytest.importorskip("onnxruntime")
    from onnxruntime.quantization.quant_utils import compute_scale_zp

    end = np.array(2 ** (bits - 1) - 1, np.int8)
    return compute_scale_zp(np.array(values.min()), np.array(values.max()), -end, end, True)[1]


@pytest.mark.sweep
@pytest.mark.parametrize("bits", [8, 4])
def test_absmax_agrees_with_onnx_runtime(bits):
    kind = f"INT{bits}"
    whole = stored(AbsMax(bits=bits))
    np.testing.assert_allclose(whole.scale, onnx_scale(WEIGHT, bits), rtol=1e-6)
    np.testing.assert_array_equal(
        whole.dequantize(), onnx_round_trip(WEIGHT, whole.scale.reshape(()), kind)
    )

    channels = stored(AbsMax(bits=bits, per="channel"))
    np.testing.assert_allclose(channels.scale, [[onnx_scale(c, bits) for c in WEIGHT.T]], rtol=1e-6)
    expected = onnx_round_trip(WEIGHT, channels.scale[0], kind, axis=1)
    np.testing.assert_array_equal(channels.dequantize(), expected)

    groups = stored(AbsMax(bits=bits, group_size=16))
    scales = [[onnx_scale(c, bits) for c in block.T] for block in np.split(WEIGHT, 4)]
    np.testing.assert_allclose(groups.scale, scales, rtol=1e-6)
    expected = onnx_round_trip(WEIGHT, groups.scale, kind, axis=0, block_size=16)
    np.testing.assert_array_equal(groups.dequantize(), expected)


@pytest.mark.sweep
@pytest.mark.parametrize("shift", [0, 3, 100, -100])
def test_minmax_agrees_with_onnx_runtime(shift):
    w = WEIGHT + shift
    node = "DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"], {}
    types = {"q": np.uint8, "scale": np.float32, "zero": np.uint8}
    values, scale, zero_point = onnx_run([node], {"x": w}, types)
    weight = stored(MinMax(), w)
    assert (weight.scale.item(), weight.zero_point.item()) == (scale, zero_point)
    np.testing.assert_array_equal(weight.values, values, strict=True)


def test_fp8_agrees_with_onnx_runtime():
    weight = stored(FP8())
    np.testing.assert_allclose(weight.scale, abs(WEIGHT).max() / 448)
    expected = onnx_round_trip(WEIGHT, weight.scale.reshape(()), "FLOAT8E4M3FN")
    np.testing.assert_array_equal(weight.dequantize(), expected)


def test_fp8_with_more_range_agrees_with_a_cast():
    weight = stored(FP8("e5m2", per="channel"))
    expected = (WEIGHT / weight.scale).astype(ml_dtypes.float8_e5m2)
    assert weight.values.tobytes() == expected.tobytes()
    np.testing.assert_array_equal(abs(weight.values.astype(float)).max(0), 57344)


def test_halves_round_to_even():
    w = np.array([[127, 0.5, 1.5, 2.5, -0.5, -1.5, -2.5]], np.float32).T * 3
    assert stored(AbsMax(), w).values.ravel().tolist() == [127, 0, 2, 2, 0, -2, -2]


@pytest.mark.sweep
@pytest.mark.parametrize("bits", range(2, 9))
def test_every_width_uses_its_whole_range(bits):
    assert abs(stored(AbsMax(bits)).values).max() == 2 ** (bits - 1) - 1
    unsigned = stored(MinMax(bits)).values
    assert (unsigned.min(), unsigned.max()) == (0, 2**bits - 1)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "factory",
    [AbsMax(), AbsMax(per="channel"), MinMax(4), MovingAverage(), Percentile(), MSE(), FP8()],
    ids=repr,
)
def test_weights_that_are_all_zero_stay_zero(factory):
    weight = stored(factory, np.zeros((4, 3), np.float32))
    assert not weight.dequantize().any()
    assert (weight.scale == 1).all()


def test_a_percentile_of_weights_is_numpys():
    weight = stored(Percentile(percentile=90, per="channel"))
    np.testing.assert_allclose(weight.scale[0] * 127, np.percentile(abs(WEIGHT), 90, 0), rtol=1e-5)
    np.testing.assert_array_equal(stored(Percentile(8, 100)).values, stored(AbsMax()).values)


def test_mse_comes_near_the_best_clipping():
    def error(high):
        return ((np.clip(np.round(WEIGHT / high * 3), -3, 3) * high / 3 - WEIGHT) ** 2).sum()

    best = min(map(error, np.linspace(0.01, 1, 500) * abs(WEIGHT).max()))
    assert best < 0.7 * error(abs(WEIGHT).max())
    assert ((stored(MSE(3)).dequantize() - WEIGHT) ** 2).sum() < 1.02 * best
    x = WEIGHT.T.copy()
    assert ((rounded_activation(MSE(3), np.split(x, 3), x) - x) ** 2).sum() < 1.02 * best


BATCHES = [rng.normal(size=(50, 64)).astype(np.float32) * size for size in (1, 4, 2)]
LARGEST = [abs(batch).max() for batch in BATCHES]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("factory", "limit", "rtol"),
    [
        (AbsMax(), max(LARGEST), 1e-6),
        (MinMax(), np.max(BATCHES), 1e-2),
        (MovingAverage(momentum=0.5), np.dot(LARGEST, [0.25, 0.25, 0.5]), 1e-6),
        (Percentile(percentile=99), np.percentile(np.abs(BATCHES), 99), 4e-3),
        (FP8(), max(LARGEST), 1e-6),
    ],
    ids=repr,
)
def test_an_activation_saturates_where_all_the_batches_say(factory, limit, rtol):
    huge = np.full((2, 64), 1000, np.float32)
    np.testing.assert_allclose(rounded_activation(factory, BATCHES, huge), limit, rtol=rtol)


def test_an_activation_per_channel_has_a_scale_for_each_row():
    x = BATCHES[0] * np.arange(1, 51, dtype=np.float32)[:, None]
    scale = abs(x).max(1, keepdims=True) / 7
    found = rounded_activation(AbsMax(4, per="channel"), BATCHES, x)
    np.testing.assert_allclose(found, np.round(x / scale) * scale, rtol=1e-6)


def test_a_factory_prints_as_it_was_written():
    assert repr(AbsMax()) == "AbsMax()"
    assert repr(Percentile(4, percentile=99.9, per="channel")) == (
        "Percentile(4, percentile=99.9, per='channel')"
    )
    config = QuantConfig(AbsMax(bits=8), paths={"a": None}, ops={"conv": QuantConfig(FP8())})
    assert repr(config) == (
        "QuantConfig(weight=AbsMax(bits=8), paths={'a': None}, "
        "ops={'conv': QuantConfig(weight=FP8())})"
    )


def test_each_site_has_its_own_instance_of_a_users_quanter():
    seen = {}

    @quanter("PowerOfTwo")
    class Implementation(AbsMax):
        def observe(self, x):
            seen.setdefault(self, []).append(x.shape)
            super().observe(x)

        def grid(self, low, high):
            import jax.numpy as jnp

            return 2 ** jnp.ceil(jnp.log2(super().grid(low, high)[0])), None

    assert repr(Implementation(bits=4)) == "PowerOfTwo(bits=4)"
    trace = inspector.trace(lambda x, w1, w2: x @ w1 @ w2)(BATCHES[0], WEIGHT, WEIGHT.T.copy())
    config = QuantConfig(Implementation(bits=4), Implementation())
    result = trace.quantize(config, [{"x": batch} for batch in BATCHES])
    assert list(seen.values()) == [[(50, 64)] * 3, [(50, 6)] * 3]
    assert result.weights()["w1"].scale == 2 ** np.ceil(np.log2(abs(WEIGHT).max() / 7))


def test_a_plain_callable_can_be_a_quanter():
    @quanter("Steps")
    class Steps:
        bits = 4

        def __init__(self, step):
            self.step = step

        def __call__(self, x):
            return (x / self.step).round() * self.step

    result = inspector.trace(product)(IDENTITY, WEIGHT).quantize(QuantConfig(Steps(0.5)))
    np.testing.assert_array_equal(result.trace.run()["result"], (WEIGHT * 2).round() / 2)
    assert result.bytes_saved == WEIGHT.nbytes * 7 // 8
    with pytest.raises(inspector.QuantizationError, match=r"Steps\(0.5\) at w .* no integers"):
        result.weights()


def test_a_faulty_quanter_is_named_with_its_site():
    @quanter("Faulty")
    class Faulty(Quanter):
        def range(self, x, axes):
            return 0, float(x.max())

    with pytest.raises(inspector.QuantizationError, match=r"Faulty\(\) cannot round .* of w"):
        inspector.trace(product)(IDENTITY, WEIGHT).quantize(QuantConfig(Faulty()))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: AbsMax(bits=1), r"AbsMax\(bits=1\): bits must be .* from 2 to 8"),
        (lambda: AbsMax(bits=9), "from 2 to 8"),
        (lambda: AbsMax(bits=4.5), "whole number"),
        (lambda: AbsMax(bit=4), "unexpected keyword argument 'bit'"),
        (lambda: MinMax(per="row"), '"tensor", "channel" or "group"'),
        (lambda: AbsMax(group_size=0), "positive integer"),
        (lambda: AbsMax(per="group"), "group_size goes with"),
        (lambda: MovingAverage(momentum=1), "momentum must be"),
        (lambda: Percentile(percentile=0.99), "from 50 to 100"),
        (lambda: FP8("e3m4"), '"e4m3" or "e5m2"'),
        (lambda: QuantConfig(weight=AbsMax), r"Call it: weight=AbsMax\(\)"),
        (lambda: QuantConfig(weight=8), "takes a quanter"),
        (lambda: QuantConfig(paths={"a": AbsMax()}), "takes a QuantConfig"),
        (lambda: QuantConfig(paths=["a"]), "takes a dict"),
        (lambda: QuantConfig(ops={"relu": None}), "matmul, einsum, conv"),
        (lambda: quanter(Quanter), "takes a name"),
        (lambda: quanter("Empty")(object), "subclass of Quanter"),
    ],
)
def test_bad_arguments_fail_where_they_are_written(make, message):
    with pytest.raises(inspector.QuantizationError, match=message):
        make()
