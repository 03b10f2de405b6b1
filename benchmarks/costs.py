"""What tracing and replay cost, as ratios within one run. docs/benchmarks.md has the method."""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import inspector

REPEATS = 5


def best_seconds(work: Callable[[], Any]) -> float:
    work()
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        jax.block_until_ready(work())
        times.append(time.perf_counter() - start)
    return min(times)


def norm(x: Any) -> Any:
    return (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5)


def transformer(blocks: Any, x: Any) -> Any:
    for p in blocks:
        q, k, v = (norm(x) @ p["qkv"]).reshape(len(x), 3, 12, -1).transpose(1, 2, 0, 3)
        mixed = jax.nn.softmax(q @ k.mT / 8) @ v
        x = x + mixed.swapaxes(0, 1).reshape(x.shape) @ p["out"]
        x = x + jax.nn.gelu(norm(x) @ p["up"]) @ p["down"]
    return x


def heat(u: Any) -> Any:
    u = u.copy()
    for _ in range(100):
        inner = u[1:-1, 1:-1]
        inner += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inner)
    return u


def tiny_arrays(x: Any) -> Any:
    for _ in range(2000):
        x = np.sin(x) * 1.5 + x[0]
    return x


def python_loop(x: Any) -> Any:
    total = 0
    for i in range(300_000):
        total += i * i % 7
    return x * total


def fib(n: int) -> int:
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def recursion(x: Any) -> Any:
    return x * fib(25)


def compare_tracing(label: str, function: Callable[..., Any], *args: Any) -> None:
    def traced() -> Any:
        trace = inspector.trace(function)(*args)
        trace._repr_mimebundle_()
        return trace.result

    plain = best_seconds(lambda: function(*args))
    report(f"tracing: {label}", best_seconds(traced), plain)


def report(label: str, seconds: float, baseline: float) -> None:
    print(f"{label:48} {seconds * 1e3:9.1f} ms {baseline * 1e3:9.1f} ms {seconds / baseline:7.2f}x")


def main() -> None:
    rng = np.random.default_rng(0)
    shapes = {"qkv": (768, 2304), "out": (768, 768), "up": (768, 3072), "down": (3072, 768)}
    blocks = [
        {k: jnp.asarray(rng.normal(size=s) / 30, jnp.float32) for k, s in shapes.items()}
        for _ in range(12)
    ]
    x, plate = jnp.asarray(rng.normal(size=(128, 768)), jnp.float32), rng.random((512, 512))

    compare_tracing("transformer", transformer, blocks, x)
    compare_tracing("heat", heat, plate)
    compare_tracing("8,000 operations on tiny arrays", tiny_arrays, np.ones(3))
    compare_tracing("pure-Python loop", python_loop, np.ones(3))
    compare_tracing("recursive fib", recursion, np.ones(3))

    model, jitted = inspector.trace(transformer)(blocks, x), jax.jit(transformer)
    replay = best_seconds(lambda: model.run({"x": x}))
    report("replay: transformer against jax.jit", replay, best_seconds(lambda: jitted(blocks, x)))
    stencil = inspector.trace(heat)(plate)
    replay = best_seconds(lambda: stencil.run({"u": plate}))
    report("replay: heat against NumPy", replay, best_seconds(lambda: heat(plate)))


if __name__ == "__main__":
    main()
