"""A native op against a bare `jax.ffi` call of the same handler. It needs g++."""

import ctypes
import pathlib
import subprocess
import tempfile
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import best_seconds

import inspector

CALLS = 1000
SOURCE = r"""
#include "inspector_ops.h"
namespace ffi = xla::ffi;
using F32 = ffi::Buffer<ffi::F32>;

ffi::Error Scale(F32 x, float factor, ffi::Result<F32> y) {
  const size_t count = x.element_count();
  for (size_t i = 0; i < count; ++i) y->typed_data()[i] = factor * x.typed_data()[i];
  return ffi::Error::Success();
}
INSPECTOR_OPS_HANDLER(scale, Scale, ffi::Ffi::Bind().Arg<F32>().Attr<float>("factor").Ret<F32>());
INSPECTOR_OPS_MANIFEST(R"json({"version": 1, "ops": [{"name": "bench::scale", "signature": "()->()",
  "handlers": {"cpu": "scale"}, "attributes": {"factor": "float32"}}]})json");
"""


def load(folder: str) -> None:
    path = pathlib.Path(folder) / "libscale.so"
    includes = [f"-I{each}" for each in inspector.ops.include_dirs()]
    command = ["g++", "-std=c++17", "-O2", "-w", "-shared", "-fPIC", *includes, "-x", "c++", "-"]
    subprocess.run([*command, "-o", path], input=SOURCE, text=True, check=True)
    inspector.ops.load_library(path)
    jax.ffi.register_ffi_target("bare_scale", jax.ffi.pycapsule(ctypes.CDLL(path).scale))


def ours(x: Any) -> Any:
    return inspector.ops.bench.scale(x, factor=2.0)


def bare(x: Any) -> Any:
    result = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax.ffi.ffi_call("bare_scale", result)(x, factor=np.float32(2))


def repeated(function: Callable[[Any], Any], x: Any) -> Callable[[], None]:
    def job() -> None:
        for _ in range(CALLS):
            function(x).block_until_ready()

    return job


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        load(folder)
    print(f"{'':28} {'op':>10} {'jax.ffi':>10}")
    for size in (16, 1 << 18):
        x = jnp.arange(float(size))
        for label, transform in (("eager", lambda f: f), ("under jit", jax.jit)):
            functions = transform(ours), transform(bare)
            np.testing.assert_array_equal(*(function(x) for function in functions))
            own, baseline = best_seconds(*(repeated(function, x) for function in functions))
            times = " ".join(f"{seconds / CALLS * 1e6:7.1f} µs" for seconds in (own, baseline))
            print(f"{f'{size:,} elements, {label}':28} {times} {own / baseline:6.2f}x")


if __name__ == "__main__":
    main()
