"""A serialized export gives what the plain code does, on other inputs and sizes, or is refused."""

import math
import pickle
import subprocess
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage

import inspector

RATE = 0.1
generator = np.random.default_rng(0)


def heat(x, w):
    x = x.copy()
    for _ in range(50):
        x[1:-1] += RATE * (x[2:] + x[:-2] - 2 * x[1:-1])
    return x


def with_rows(x, w):
    for row in w:
        x = x + row
    return x


def branch(x, w):
    return x if x.sum() > 0 else -x


def branch_on_size(x, w):
    return x if len(x) > 2 else -x


@jax.jit
def special_case(x, w):
    return x * 2 if x.shape[0] == 1 else x


@jax.jit
def with_callback(x, w):
    return jax.pure_callback(np.sin, jax.typeof(x), x)


def branch_on_constants(x, w):
    return x * RATE if np.sin(np.ones(2) * RATE).sum() > 0 else x


def gradient(x, w):
    return jax.grad(lambda w: (jax.nn.gelu(x @ w) ** 2).sum() / len(x))(w)


NUMPY = {
    "dense": lambda x, w: np.maximum(x @ w, 0).mean(0) + 1e-12,
    "sizes as numbers": lambda x, w: x / len(x) * (RATE / len(x)) / math.sqrt(len(x)),
    "sizes as shapes": lambda x, w: np.eye(len(x)) @ x + np.arange(len(x))[:, None],
    "integers": lambda x, w: x.argmax(1) % 3,
    "a record": lambda x, w: np.linalg.slogdet(w + x.sum()).logabsdet,
    "a mask": lambda x, w: x[x > 0].sum(),
    "a Python float": lambda x, w: x * float(w.sum()),
    "a loop of writes": heat,
    "a loop over rows": with_rows,
    "a guard on constants": branch_on_constants,
}
JAX = {
    "a gradient": gradient,
    "a scan": lambda x, w: jax.lax.scan(lambda c, row: (c + row, c @ w), w[0], x)[1],
}


def arrays(batch, *, for_jax=False):
    random = np.random.default_rng(batch)
    found = {"x": random.normal(0.3, size=(batch, 4)), "w": random.normal(size=(4, 4))}
    return jax.tree.map(jnp.asarray, found) if for_jax else found


@pytest.fixture
def export(tmp_path):
    def export(trace):
        trace.export(path := tmp_path / "f.JaxExport")
        return jax.export.deserialize(bytearray(path.read_bytes()))

    return export


@pytest.mark.sweep
@pytest.mark.parametrize("name", [*NUMPY, *JAX])
def test_symbolic_sizes(export, name):
    function, for_jax = (NUMPY | JAX)[name], name in JAX
    trace = inspector.trace(function, dims="x=B,_")(**arrays(8, for_jax=for_jax))
    exported = export(trace)
    for batch in (3, 11):
        given = arrays(batch, for_jax=for_jax)
        with jax.enable_x64(not for_jax):
            got = exported.call({key: given[key] for key in given.keys() & trace.inputs})["result"]
        want = function(**given)
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got, want, rtol=1e-4 if for_jax else 1e-12)


def test_it_runs_in_a_process_without_this_package(tmp_path):
    trace = inspector.trace(NUMPY["dense"])(**arrays(8))
    trace.infer({"x": "B, 4"}).export(tmp_path / "f.jaxexport")
    batches = [arrays(size) for size in (1, 5)]
    code = """if True:
        import pickle, sys
        sys.modules["inspector"] = None
        import jax
        jax.config.update("jax_enable_x64", True)
        call = jax.export.deserialize(bytearray(open("f.jaxexport", "rb").read())).call
        results = [call(given)["result"].tolist() for given in pickle.load(sys.stdin.buffer)]
        pickle.dump(results, sys.stdout.buffer)"""
    output = subprocess.check_output(
        [sys.executable, "-c", code], input=pickle.dumps(batches), cwd=tmp_path
    )
    want = [NUMPY["dense"](**given) for given in batches]
    np.testing.assert_allclose(pickle.loads(output), want, rtol=1e-12)


def test_narrowed_inputs_and_sizes_out_of_bounds_are_errors(export):
    with pytest.raises(ValueError, match="float64"):
        export(inspector.trace(NUMPY["dense"])(**arrays(8))).call(arrays(8))
    trace = inspector.trace(lambda x, w: x + w[: len(x)], dims="x=B,_")(**arrays(3, for_jax=True))
    with pytest.raises(ValueError, match=r"constraint|shapes"):
        export(trace).call(arrays(5, for_jax=True))


def test_stablehlo_text(tmp_path):
    trace = inspector.trace(NUMPY["dense"], dims="x=B,_")(**arrays(8))
    trace.export(path := tmp_path / "f.mlir")
    for part in ("stablehlo.dot_general", "tensor<?x4xf64>", "tensor<4x4xf64>"):
        assert part in path.read_text()


def test_containers_become_plain_and_keep_no_recorded_array(export):
    def f(model, table, key):
        y = model.w * table[0][1] + model.tied + jax.random.normal(key, (2,))
        return types.SimpleNamespace(y=y, name=model.name, count=3)

    w, key = jnp.ones(2), jax.random.key(1)
    model = types.SimpleNamespace(w=w, tied=w, name="a")
    exported = export(inspector.trace(f)(model, {0: ["a", jnp.ones(2)]}, jax.random.key(0)))
    got = exported.call({"model": {"w": 2 * w}, "table": {"0": [None, 3 * w]}, "key": key})
    assert got["result"].keys() == {"y", "count"}
    np.testing.assert_allclose(got["result"]["y"], 8 + jax.random.normal(key, (2,)), rtol=1e-6)


def test_abstract_and_autocast_traces(export):
    given = arrays(8, for_jax=True)
    structs = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), given)
    trace = inspector.trace(lambda x, w: x @ w, abstract=True)(**structs)
    np.testing.assert_allclose(export(trace).call(given)["result"], given["x"] @ given["w"], 1e-5)
    low = export(trace.infer({"x": "B, 4"}, autocast="bfloat16"))
    assert low.call(arrays(3, for_jax=True))["result"].dtype == jnp.bfloat16


def test_where_numpy_would_raise_the_results_are_nan(export):
    table = np.arange(4.0)
    exported = export(inspector.trace(lambda table, i: table[i])(table, np.array([1])))
    with jax.enable_x64(True):
        assert exported.call({"table": table, "i": np.array([3])})["result"] == 3
        assert np.isnan(exported.call({"table": table, "i": np.array([4])})["result"])


@pytest.mark.parametrize(
    ("function", "dims", "message"),
    [
        (branch, None, r"holds only if `x.sum\(\) > 0` is true"),
        (lambda x, w: scipy.ndimage.laplace(x), None, r"laplace.*line \d+.*runs on the host"),
        (lambda x, w: x[x > 0], None, "depends on the data"),
        (lambda x, w: x + generator.random(4), None, "draws from generator"),
        (lambda x, w: w[x.argmax(1)].argmax(), None, "no NaN to show"),
        (lambda x, w: 7 % (x.argmax(1) + 1), None, "no NaN to show"),
        (lambda x, w: x.astype(str), None, "astype"),
        (with_callback, None, r"line \d+.*callback"),
        (branch_on_size, "x=B,_", "needs B > 2"),
        (special_case, "x=B,_", "needs B != 1"),
        (lambda x, w: x[:, :1].squeeze(), "x=B,_", "Give it an axis"),
        (lambda x, w: x[: int(0.8 * len(x))], "x=B,_", r"`int\(0.8\*B\)` with symbolic"),
        (lambda x, w: np.fft.fft(x, axis=0), "x=B,_", "np.fft.fft"),
    ],
)
def test_refusals(tmp_path, function, dims, message):
    trace = inspector.trace(function, dims=dims)(**arrays(8))
    for name in ("f.jaxexport", "f.mlir"):
        (path := tmp_path / name).write_text("earlier")
        with pytest.raises(inspector.ExportError, match=message):
            trace.export(path)
        assert path.read_text() == "earlier"


def test_a_branch_on_a_size_is_guarded_even_without_statements():
    with pytest.raises(inspector.GuardError, match=r"> 2"):
        inspector.trace(branch_on_size)(**arrays(8)).run({"x": np.ones((1, 4))})
