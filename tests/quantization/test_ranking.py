"""What `quantize` reports, from cells as users write them."""

import json
import logging

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import inspector
from inspector.quantization import FP8, AbsMax, MinMax, QuantConfig
from notebook_driver import MIME

INT8 = QuantConfig(weight=AbsMax(bits=8), activation=AbsMax(bits=8))
WEIGHTS = QuantConfig(weight=AbsMax(bits=8))


def block(p, x):
    return x + jnp.tanh(x @ p["up"]) @ p["down"]


def model(params, x):
    for p in params:
        x = block(p, x)
    return x


def batch(seed, rows=16):
    return {"x": jax.random.normal(jax.random.key(seed), (rows, 16))}


def parameters(depth=4, outliers_in=None):
    rng = np.random.default_rng(0)
    drawn = rng.normal(size=(depth, 2, 16, 16)).astype(np.float32) / 8
    if outliers_in is not None:
        drawn[outliers_in, 0, 3, 5] = 30
    return [{"up": jnp.asarray(up), "down": jnp.asarray(down)} for up, down in drawn]


@pytest.fixture(scope="module")
def planted():
    return inspector.trace(model)(parameters(outliers_in=2), **batch(0))


def relative_error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def fake(x):
    scale = abs(x).max() / 127
    return np.round(x / scale) * scale


def test_a_layer_with_planted_outliers_ranks_first(planted):
    result = planted.quantize(INT8, calibration=map(batch, range(3)))
    first, second, *_ = ranking = result.ranking
    assert (first.name, first.statement.path) == ("params[2]['up']", "model/block[2]")
    assert first.statement in set(planted.ir.walk(unroll=True))
    assert first.effect > 10 * second.effect
    assert first.snr == min(row.snr for row in ranking)
    assert [row.effect for row in ranking] == sorted((row.effect for row in ranking), reverse=True)


def test_a_sites_figures_are_those_of_rounding_it_alone(planted):
    params, x = parameters(outliers_in=2), batch(0)["x"]
    result = planted.quantize(WEIGHTS)
    row = next(row for row in result.ranking if row.name == "params[1]['up']")
    exact, before, up = model(params, x), block(params[0], x), params[1]["up"]
    params[1]["up"] = fake(up)
    assert row.effect == pytest.approx(relative_error(model(params, x), exact), rel=1e-3)
    own = relative_error(before @ fake(up), before @ up)
    assert row.snr == pytest.approx(-20 * np.log10(own), abs=0.01)
    assert (row.bytes_saved, result.bytes_saved) == (16 * 16 * 3 - 4, 8 * row.bytes_saved)


def test_scales_are_calibrated_and_then_fixed(planted):
    def two_layers(x, w1, w2):
        return jax.nn.relu(x @ w1) @ w2

    w1, w2 = parameters()[0].values()
    seen = [batch(seed)["x"] for seed in range(12)]
    result = inspector.trace(two_layers)(seen[0], w1, w2).quantize(INT8, ({"x": x} for x in seen))

    def static(x, largest):
        return np.clip(np.round(x / (largest / 127)), -127, 127) * (largest / 127)

    x, every = 2 * batch(99)["x"], np.concatenate(seen)
    hidden = jax.nn.relu(static(x, abs(every).max()) @ fake(w1))
    expected = static(hidden, (every @ w1).max()) @ fake(w2)
    np.testing.assert_allclose(result.trace.run({"x": x})["result"], expected, atol=1e-5)


def test_a_budget_gives_a_config_that_meets_it(planted):
    result = planted.quantize(INT8)
    assert result.error > 0.05
    config = result.propose(0.05)
    assert config.paths == {"params[2]['up']": None}
    kept = planted.quantize(config)
    assert relative_error(kept.trace.run()["result"], planted.result) <= 0.05
    assert len(kept.ranking) == 7
    assert result.propose(1) == INT8
    assert planted.quantize(result.propose(0)).error == 0
    with pytest.raises(inspector.QuantizationError, match="relative error"):
        result.propose(-1)


def test_the_number_of_compilations_does_not_grow_with_the_sites(caplog):
    def compilations(depth):
        trace = inspector.trace(model)(parameters(depth), **batch(0))
        batches = [batch(1), batch(2)]
        caplog.clear()
        with jax.log_compiles(), caplog.at_level(logging.WARNING):
            trace.quantize(INT8, batches).propose(0.001)
        return sum(record.getMessage().startswith("Compiling") for record in caplog.records)

    assert 0 < compilations(6) <= compilations(2) <= 3


def test_the_ranking_is_an_overlay(planted):
    result = planted.quantize(INT8)
    view = result._repr_mimebundle_()[MIME]
    text = json.dumps(view, allow_nan=False)
    assert "Effect on the output" in text
    entries = next(o for o in view["overlays"] if o["name"] == "Effect on the output")["entries"]
    node, value, indices = max(entries, key=lambda entry: entry[1])
    first = result.ranking[0]
    assert (node, tuple(indices)) == (first.statement.id, first.statement.indices)
    assert value == pytest.approx(100 * first.effect, rel=1e-3)
    assert str(result).splitlines()[1].startswith("  params[2]['up'] (")


def test_weights_are_exported_in_their_own_layout(tmp_path):
    def tied(params, tokens):
        return params["table"][tokens] @ params["mix"] @ params["table"].T

    table, mix = np.random.default_rng(0).normal(size=(2, 12, 12)).astype(np.float32)
    params = {"table": table[:, :8].copy(), "mix": mix[:8, :8].copy()}
    config = QuantConfig(MinMax(4, per="channel"), paths={"mix": QuantConfig(FP8())})
    result = inspector.trace(tied)(params, np.arange(3)).quantize(config)
    doubled = {name: 2 * w for name, w in params.items()}
    result.export(tmp_path / "weights.NPZ", {"params": doubled})
    with np.load(tmp_path / "weights.NPZ") as file:
        values, scale, zero = (
            file[f"params['table']/{k}"] for k in ("values", "scale", "zero_point")
        )
        assert str(file["params['mix']/format"]) == "float8_e4m3fn"
    assert (values.shape, values.dtype, scale.shape) == ((12, 8), np.uint8, (12, 1))
    assert (abs((values - zero.astype(int)) * scale - doubled["table"]) <= scale * 0.501).all()
    with pytest.raises(inspector.ExportError, match=r"\.npz"):
        result.export(tmp_path / "weights.pt")


def test_a_weight_used_twice_is_saved_once():
    def twice(x, w):
        h = x @ w
        return h @ w

    result = inspector.trace(twice)(
        np.ones((2, 8), np.float32), np.eye(8, dtype=np.float32)
    ).quantize(WEIGHTS)
    assert [row.name for row in result.ranking] == ["twice/w", "twice/w#2"]
    assert (result.bytes_saved, list(result.weights())) == (64 * 3 - 4, ["w"])


SETUP = """
import numpy as np
rng = np.random.default_rng(0)
a, b, c = rng.normal(size=(3, 8, 8))
x, W1 = rng.normal(size=(2, 8, 8))
data = {"inputs": x.copy(), "scale": c.copy()}
"""


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("y = np.tanh(a @ b) @ c", ["b", "c"]),
        ("y = c @ np.tanh(W1 @ a)", ["W1", "c"]),
        ("y = a @ x", ["a"]),
        ("y = data['inputs'] @ a", ["a"]),
        ("m = rng.normal(size=(8, 4))\ny = x @ m", ["m"]),
        ("h = x @ W1\ny = h @ h.T", ["W1"]),
        ("for _ in range(5):\n    y = x @ W1\n    W1 = W1 - 0.01 * x.T @ y", ["W1"]),
    ],
)
def test_weights_are_told_from_data_in_a_plain_cell(nb, cell, names):
    nb.setup(SETUP)
    assert list(nb.trace(cell).quantize(WEIGHTS).weights()) == names


def test_batches_and_params_tell_which_input_is_data(nb):
    nb.setup(SETUP)
    changed = [{"b": np.ones((8, 8))}]
    assert list(nb.trace("y = a @ b").quantize(WEIGHTS, changed).weights()) == ["a"]
    assert list(nb.trace("y = a @ b", "--params a").quantize(WEIGHTS).weights()) == ["a"]


def test_the_last_outputs_are_compared_unless_others_are_named(nb):
    nb.setup(SETUP)
    trace = nb.trace("h = x @ a\nlogits = h @ b\nbest = logits.argmax(1)\nother = c + 1")
    assert trace.quantize(WEIGHTS).outputs == ["logits"]
    early = trace.quantize(WEIGHTS, outputs="h").ranking
    assert [(row.name, row.effect > 0) for row in early] == [("a", True), ("b", False)]
    with pytest.raises(inspector.QuantizationError, match="takes some of: h, logits"):
        trace.quantize(WEIGHTS, outputs=["logit"])


def test_rounding_that_changes_a_branch_ranks_first():
    def steered(x, w1, w2):
        h = x @ w1
        return h @ w2 if h[0, 1] > 0 else h

    result = inspector.trace(steered)(np.ones((1, 1)), np.array([[1, 1e-4]]), np.eye(2)).quantize(
        WEIGHTS
    )
    assert [(row.name, row.effect) for row in result.ranking] == [("w1", np.inf), ("w2", 0)]
    assert "changes the course of the program" in str(result)
    json.dumps(result._repr_mimebundle_()[MIME], allow_nan=False)
    with pytest.raises(inspector.GuardError):
        result.trace.run()


def test_an_activation_that_was_always_zero_gets_its_scale_at_run_time():
    trace = inspector.trace(lambda x, w: x @ w)(np.zeros((2, 4)), np.eye(4))
    result = trace.quantize(INT8)
    assert (result.error, result.ranking[0].snr) == (0, np.inf)
    assert "nothing but zeros" in result.notes[0]
    x = np.full((2, 4), 1e-3)
    np.testing.assert_allclose(result.trace.run({"x": x})["result"], x)
    assert np.isnan(result.trace.run({"x": x * np.nan})["result"]).all()


@pytest.mark.parametrize("config", [INT8, WEIGHTS], ids=repr)
def test_a_nan_in_a_batch_is_an_error_that_names_both(planted, config):
    spoiled = {"x": batch(1)["x"].at[3, 3].set(np.nan)}
    with pytest.raises(inspector.QuantizationError, match=r"batch 1, .*block\[0\].* x has a NaN"):
        planted.quantize(config, [batch(0), spoiled])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((INT8, []), "no batches"),
        ((INT8, iter(())), "no batches"),
        ((INT8, 3), "calibration is of type int"),
        ((INT8, [np.ones((2, 16))]), "batch 0 is of type ndarray"),
        ((INT8, [batch(0), {"z": 1}]), "In calibration batch 1: .*z"),
        ((INT8, [{"x": jnp.ones((2, 5))}]), "In calibration batch 0: "),
        ((AbsMax(),), "takes a config"),
        (
            (QuantConfig(AbsMax(group_size=5)),),
            r"of params\[0\]\['up'\].* divide the 16 .* 2, 4, 8",
        ),
    ],
)
def test_bad_input_names_its_cause(planted, arguments, message):
    with pytest.raises(inspector.InspectorError, match=message):
        planted.quantize(*arguments)


def test_a_trace_that_cannot_be_quantized_says_why(planted):
    with pytest.raises(inspector.QuantizationError, match="no matmul, einsum or convolution"):
        inspector.trace(lambda x: x + 1)(np.ones(3)).quantize(INT8)
    with pytest.raises(inspector.QuantizationError, match="--params"):
        inspector.trace(lambda x: x @ x.T)(np.ones((3, 2))).quantize(WEIGHTS)
    with pytest.raises(inspector.QuantizationError, match="quantized already"):
        planted.quantize(WEIGHTS).trace.quantize(WEIGHTS)


def test_an_abstract_trace_needs_batches_with_all_its_inputs():
    given = {"params": parameters(1), **batch(0)}
    trace = inspector.trace(model, abstract=True)(**given)
    with pytest.raises(inspector.ReplayError, match="Quantizing needs values"):
        trace.quantize(INT8)
    expected = inspector.trace(model)(**given).quantize(INT8)
    assert trace.quantize(INT8, [given]).error == expected.error
