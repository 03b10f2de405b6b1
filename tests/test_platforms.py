"""What a replay does about a platform's limits and faults.

The CPU carries out the plans that are made for a GPU or a TPU.
"""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend import core
from jax.interpreters import mlir

import inspector
from inspector.runtime.hardware import devices, platforms
from inspector.runtime.hardware.speed import EXACT, Speed
from inspector.runtime.running import evaluation
from notebook_driver import assert_same

F64 = np.diag([1.0, 2, 3, 4]) + np.arange(16).reshape(4, 4) / 50
F32, I64 = F64.astype(np.float32), np.arange(16).reshape(4, 4)


@pytest.fixture
def pretend(monkeypatch):
    return lambda platform: monkeypatch.setattr(devices, "platform_of", lambda _: platform)


@pytest.fixture
def compiled(monkeypatch):
    """The text of each statement that goes into a compiled part."""
    texts, step = [], evaluation.Lowering.step
    monkeypatch.setattr(
        evaluation.Lowering, "step", lambda self, s: texts.append(s.span.text) or step(self, s)
    )
    return texts


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("function", "operand", "gpu", "tpu", "narrow_tpu"),
    [
        (lambda a: a @ a, F32, None, None, None),
        (lambda a: a.astype(int), F32, None, None, None),
        (lambda a: a * 3, I64, None, None, None),
        (lambda a: a * 3, F64, None, "emulates", None),
        (lambda a: a.T, F64, None, "emulates", None),
        (lambda a: a / 3, I64, None, "emulates", None),
        (lambda a: a * 1j, F64, None, "emulates", None),
        (lambda a: a @ a, I64, None, "64-bit integer", None),
        (lambda a: np.fft.fft(a, 4), F64, None, "64-bit Fourier", None),
        (lambda a: np.linalg.solve(a, a), F64, None, "64-bit matrix factorisation", None),
        # NumPy factors in double precision, whatever it is given.
        (lambda a: np.linalg.solve(a, a), F32, None, "64-bit matrix factorisation", None),
        (lambda a: np.linalg.qr(a, "r"), F32, "LAPACK", "LAPACK", "LAPACK"),
        (lambda a: np.linalg.eig(a)[0], F32, "LAPACK", "LAPACK", "LAPACK"),
        (lambda a: jnp.linalg.solve(a, a), F64, None, None, None),
        (lambda a: jnp.diagonal(a, 1), F32, None, None, None),
        (lambda a: jnp.linalg.eig(a)[0], F32, "host's LAPACK", "no eig", "no eig"),
        (lambda a: jax.scipy.linalg.schur(a)[0], F32, "no schur", "no schur", "no schur"),
    ],
)
def test_obstacles(function, operand, gpu, tpu, narrow_tpu):
    node = inspector.trace(function)(operand).ir.statements[0].body[0]._node
    assert platforms.obstacle(node, "cpu", EXACT) is None
    cases = [("gpu", EXACT, gpu), ("tpu", EXACT, tpu), ("tpu", Speed(narrow=True), narrow_tpu)]
    for platform, speed, words in cases:
        reason = platforms.obstacle(node, platform, speed)
        assert reason is None if words is None else words in reason


def mixed(a, b):
    small = a @ a
    wide = np.linalg.inv(b) + small
    return np.tanh(wide.astype(np.float32))


def test_a_tpu_leaves_64_bits_to_the_host_and_says_so(pretend, compiled, caplog):
    trace = inspector.trace(mixed)(F32, F64)
    pretend("tpu")
    assert_same(trace.run({"b": F64.T})["result"], mixed(F32, F64.T))
    assert compiled == ["a @ a", "np.tanh(wide.astype(np.float32))"]
    first, second = caplog.messages
    line = mixed.__code__.co_firstlineno + 2
    assert first.startswith("`np.linalg.inv(b)`")
    assert f"line {line} in mixed) runs on the host" in first
    assert "So does 1 more statement." in second
    assert "narrow" in first

    caplog.clear()
    trace.run()
    trace.run(narrow=True)
    assert "np.linalg.inv(b)" in compiled
    assert not caplog.messages


def test_each_platform_has_its_plan(pretend, compiled):
    trace = inspector.trace(lambda a: np.linalg.eigh(a @ a.T)[1] * 2)(F64)
    counts = []
    for platform in ("gpu", "cpu", "gpu", "cpu"):
        pretend(platform)
        compiled.clear()
        assert_same(trace.run()["result"], trace.result)
        counts.append((len(compiled), "np.linalg.eigh(a @ a.T)" in compiled))
    assert counts == [(3, False), (4, True), (0, False), (0, False)]


def test_pythons_floats_stay_off_a_tpu(pretend, compiled):
    def function(a):
        total = 0.0
        for _ in range(8):
            a = a * 2
            total += float(a[0, 0])
        return a * total

    trace = inspector.trace(function)(F32)
    for platform in ("tpu", "gpu"):
        pretend(platform)
        assert_same(trace.run()["result"], trace.result)
        assert "a * 2" in compiled
        assert ("float(a[0, 0])" in compiled) == (platform == "gpu")


def test_a_tpu_refuses_jaxs_own_64_bits(pretend):
    with jax.enable_x64(True):
        trace = inspector.trace(lambda x: jax.jit(lambda y: jnp.exp(y).sum())(x) + 1)(jnp.ones(3))
    pretend("tpu")
    for narrow in (False, True):
        with pytest.raises(inspector.DeviceError, match=r"`jnp.exp\(y\)`.*jax_enable_x64"):
            trace.run(narrow=narrow)


def test_a_function_for_a_tpu_warns_of_64_bits(pretend, caplog):
    function = inspector.trace(lambda a: a * 2)(F64).as_function()
    pretend("tpu")
    with jax.enable_x64(True):
        jax.jit(function)({"a": F64})
    assert "`a * 2`" in caplog.text
    assert "emulates" in caplog.text


def outer(v):
    doubled = v * 2
    table = doubled[:, None] * v
    return doubled, table.astype("int8")


@pytest.mark.sweep
@pytest.mark.parametrize("library", [np, jnp])
def test_out_of_memory_names_the_statement_and_the_buffers(library):
    trace = inspector.trace(outer)(library.ones(3, "float32"))
    # No address space holds the result.
    huge = library.ones(1 << 25, "float32")
    arrays = len(jax.live_arrays())
    with pytest.raises(inspector.DeviceError) as caught:
        trace.run({"v": huge}, device="cpu")

    message = str(caught.value)
    assert message.startswith("cpu:0 ran out of memory at `doubled[:, None] * v`")
    assert "table f32[33554432,33554432] (4.0 PiB" in message
    gc.collect()
    assert len(jax.live_arrays()) <= arrays
    assert_same(trace.run()["result"], trace.result)


@pytest.mark.parametrize("fails_in", ["JAX", "XLA"])
def test_a_failed_compile_names_the_statement(fails_in):
    primitive = core.Primitive("exotic")
    primitive.def_abstract_eval(lambda x: x)
    if fails_in == "XLA":
        mlir.register_lowering(primitive, jax.ffi.ffi_lowering("nobody_registered_this"))
    exotic = jax.jit(primitive.bind)

    def function(x):
        y = exotic(x + 1)
        return y * 2

    trace = inspector.trace(function, abstract=True)(jnp.ones(3))
    with pytest.raises(inspector.DeviceError, match=r"could not compile or run `exotic\(x \+ 1\)`"):
        trace.run({"x": jnp.ones(3)})
