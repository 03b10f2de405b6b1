"""Ops from shared libraries, which g++ builds."""

import json
import pathlib
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from inspector import InspectorError, MetaInfo, ops
from notebook_driver import assert_same

X = jnp.arange(12.0).reshape(3, 4)
ENTRY = {"name": "bad::f", "handlers": {"cpu": "handler"}, "signature": "()->()"}


def link(path, source, *objects):
    command = ["g++", "-shared", "-fPIC", *objects, "-x", "c++", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def offset(value):
    return f'extern "C" float offset() {{ return {value}; }}'


def without_a_kernel(manifest):
    return f"""extern "C" void handler() {{}}
        extern "C" const char* inspector_ops_manifest() {{ return {json.dumps(manifest)}; }}"""


@pytest.fixture(scope="module")
def handlers(tmp_path_factory):
    path = tmp_path_factory.mktemp("ops") / "energy.o"
    source = pathlib.Path(__file__).with_name("energy.cc")
    flags = ["-std=c++17", "-fPIC", "-fvisibility=hidden", "-w"]
    includes = [f"-I{folder}" for folder in ops.include_dirs()]
    subprocess.run(["g++", *flags, *includes, "-c", source, "-o", path], check=True)
    return path


@pytest.fixture(scope="module")
def library(handlers):
    return link(handlers.with_name("libenergy.so"), offset(0), handlers)


def test_calls(library):
    energy, _ = ops.load_library(library)
    assert energy is ops.native.energy
    want = (X * X).sum(1)
    assert_same(energy(X[1]), want[1])
    assert_same(energy(np.asarray(X)), np.asarray(want))
    assert_same(jax.jit(lambda x: energy(x, scale=2))(X), 2 * want)
    assert_same(jax.vmap(energy, 1)(X), (X * X).sum(0))
    assert_same(jax.grad(lambda x: energy(x, scale=0.5) @ want)(X), X * want[:, None])
    assert_same(jax.jit(jax.vmap(jax.grad(energy)))(X), 2 * X)
    for args, kwargs, message in [
        ((X.astype(int),), {}, "takes float32, not int32"),
        ((np.ones(3),), {}, "takes float32, not float64"),
        ((X, 2.0), {}, "attributes by keyword"),
        ((X,), {"scal": 1}, "no attribute scal"),
        ((X,), {"scale": "big"}, "must be a Python number"),
    ]:
        with pytest.raises(InspectorError, match=message):
            energy(*args, **kwargs)


@pytest.mark.parametrize("cell", ["y = f(x)", "y = jax.jit(f)(x)"])
def test_traces(nb, library, cell):
    ops.load_library(library, cost={"native::energy": lambda x, **_: 2 * x.size})
    nb.setup("""
        x = jnp.ones((3, 4))
        def f(x):
            return inspector.ops.native.energy(x, scale=3.0)
    """)
    trace = nb.trace(cell)
    assert [s.name for s in trace.ir.walk() if s.kind == "api"] == ["native::energy"]
    assert trace.breaks == []
    assert_same(trace.run({"x": X})["y"], 3 * (X * X).sum(1))
    assert str(trace.infer({"x": "B, N"}).outputs["y"]) == "f32[B]"
    assert_same(jax.grad(lambda x: trace.as_function()({"x": x})["y"].sum())(X), 6 * X)
    assert trace.profile().flops == 24
    assert "native::energy has a handler only for cpu" in str(trace.lower("gpu").first)


def test_python_gives_the_meta_and_the_gradient(library):
    energy, _ = ops.load_library(
        library,
        meta={"native::energy": lambda x: MetaInfo((), x.dtype)},
        gradient={"native::energy": lambda g, x: -x},
    )
    assert_same(jax.vmap(jax.value_and_grad(energy))(X), ((X * X).sum(1), -X))
    with pytest.raises(InspectorError, match="cost= names native::other"):
        ops.load_library(library, cost={"native::other": len})


def test_rebuilt_library(handlers, library, tmp_path):
    path = tmp_path / "libenergy.so"
    path.write_bytes(library.read_bytes())
    ops.load_library(path)
    jitted = jax.jit(lambda x: ops.native.energy(x))  # noqa: PLW0108
    assert jitted(X[0]) == 14
    path.write_bytes(link(tmp_path / "new.so", offset(100), handlers).read_bytes())
    assert jitted(X[0]) == 14
    ops.load_library(path)
    assert jitted(X[0]) == 114
    path.write_bytes(library.read_bytes()[:5000])
    with pytest.raises(InspectorError, match="cut short"):
        ops.load_library(path)
    with pytest.raises(InspectorError, match="already registered, by the library"):
        ops.load_library(library)
    assert jitted(X[0]) == 114
    assert sorted(file.name for file in tmp_path.iterdir()) == ["libenergy.so", "new.so"]


def test_global_symbols(tmp_path, handlers):
    # Under another name, since a global symbol stays for the life of the process.
    base = link(tmp_path / "base.so", 'extern "C" float ops_test_base() { return 7; }')
    source = 'extern "C" float ops_test_base();' + offset("ops_test_base()")
    dependent = link(tmp_path / "dependent.so", source, handlers)
    with pytest.raises(InspectorError, match="no library of ops"):
        ops.load_library(base)
    with pytest.raises(InspectorError, match=r"ops_test_base.*global_symbols=True"):
        ops.load_library(dependent)
    assert ops.load_library(base, global_symbols=True) == []
    assert ops.load_library(dependent)[0](X[0]) == 21


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="its handler is empty")
def test_cuda_handler_lowers_for_a_gpu_only(nb, tmp_path):
    manifest = json.dumps({"version": 1, "ops": [ENTRY | {"handlers": {"cuda": "handler"}}]})
    (op,) = ops.load_library(link(tmp_path / "cuda.so", without_a_kernel(manifest)))
    with pytest.raises(InspectorError, match="bad::f has a handler only for cuda"):
        op(X)
    nb.setup("x = jnp.ones(3)")
    assert nb.trace("y = inspector.ops.bad.f(x)", "--abstract").lower("gpu").ok


def test_rebuilt_library_with_global_symbols_uses_its_own(handlers, tmp_path):
    builds = [link(tmp_path / f"{value}.so", offset(value), handlers) for value in (1, 2)]
    code = """
import shutil, sys, numpy as np, inspector
for value, build in enumerate(sys.argv[1:], 1):
    op = inspector.ops.load_library(shutil.copy(build, "lib.so"), global_symbols=True)[0]
    assert op(np.zeros(3, np.float32)) == value
"""
    subprocess.run([sys.executable, "-c", code, *builds], cwd=tmp_path, check=True)


def test_missing_and_foreign_files(tmp_path):
    (tmp_path / "text.so").write_text("no library")
    for name, message in [("absent.so", "No such file"), (".", "directory"), ("text.so", "load")]:
        with pytest.raises(InspectorError, match=message):
            ops.load_library(tmp_path / name)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("{", "not JSON"),
        ('{"version": 2}', "version 2"),
        ('{"version": 1, "ops": []}', "one or more"),
        ({"name": "f"}, "namespace::name"),
        ({"name": "bad::first"}, "twice"),
        ({"handlers": {"cpu": "absent"}}, "exports no handler absent"),
        ({"handlers": {"tpu": "handler"}}, '"cpu" or "cuda"'),
        ({"signature": "(n)->(m)"}, "malformed"),
        ({"signatur": ""}, "the field 'signatur'"),
        ({"dtypes": "float32"}, "must be an array"),
        ({"attributes": {"k": "real"}}, "no dtype"),
        ({"attributes": {"k": "int8"}, "defaults": {"k": 300}}, "fits int8"),
        ({"gradient": "bad::g"}, "which it lacks"),
    ],
)
def test_bad_manifest(tmp_path, manifest, message):
    if not isinstance(manifest, str):
        entries = [ENTRY | {"name": "bad::first"}, ENTRY | manifest]
        manifest = json.dumps({"version": 1, "ops": entries})
    with pytest.raises(InspectorError, match=f"manifest of .*bad.so.*{message}"):
        ops.load_library(link(tmp_path / "bad.so", without_a_kernel(manifest)))
    assert "bad" not in ops.namespaces()
