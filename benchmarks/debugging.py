"""`find_nans` beside `run`, and its memory by depth. docs/benchmarks.md has the method."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import workloads
from timing import best_seconds, report

import inspector
from inspector.runtime import progress

WIDTH, HEADS, LENGTH = 384, 6, 128


def block(p: Any, x: Any) -> Any:
    heads = (workloads.norm(x) @ p["qkv"]).reshape(LENGTH, 3, HEADS, -1)
    q, k, v = heads.transpose(1, 2, 0, 3)
    scores = jnp.where(jnp.tril(jnp.ones((LENGTH, LENGTH), bool)), q @ k.mT / 8, -jnp.inf)
    x = x + (jax.nn.softmax(scores) @ v).swapaxes(0, 1).reshape(x.shape) @ p["out"]
    return x + jax.nn.gelu(workloads.norm(x) @ p["up"]) @ p["down"] * jnp.sqrt(p["gain"])


def transformer(blocks: Any, x: Any) -> Any:
    for p in blocks:
        x = block(p, x)
    return x


def scanned(stack: Any, x: Any) -> Any:
    return jax.lax.scan(lambda x, p: (block(p, x), None), x, stack)[0]


def training_step(blocks: Any, x: Any) -> Any:
    loss, gradients = jax.value_and_grad(lambda b: (transformer(b, x) ** 2).mean())(blocks)
    return loss, jax.tree.map(lambda p, g: p - 1e-3 * g, blocks, gradients)


def inputs(depth: int, spoiled: int | None = None) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)

    def draw(*shape: int) -> Any:
        return jnp.asarray(rng.standard_normal(shape, np.float32) / 30)

    sizes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
    blocks = [
        {name: draw(m * WIDTH, n * WIDTH) for name, (m, n) in sizes.items()}
        | {"gain": jnp.float32(-1 if layer == spoiled else 1)}
        for layer in range(depth)
    ]
    return blocks, draw(LENGTH, WIDTH)


def cases() -> Iterator[tuple[str, bool, Callable[..., Any], Any]]:
    """Each with whether it is free of faults."""
    (blocks, x), spoiled = inputs(24), inputs(24, 12)
    stack = jax.tree.map(lambda *rows: jnp.stack(rows), *blocks)
    yield "transformer, jit", True, jax.jit(transformer), (blocks, x)
    yield "transformer, jit, NaN in layer 12", False, jax.jit(transformer), spoiled
    yield "transformer, scan", True, jax.jit(scanned), (stack, x)
    yield "transformer, eager", True, transformer, (blocks, x)
    yield "transformer, eager, NaN in layer 12", False, transformer, spoiled
    yield "training step", True, jax.jit(training_step), inputs(12)
    yield "training step, NaN in layer 6", False, jax.jit(training_step), inputs(12, 6)
    yield "NumPy heat, 512 by 512, 100 steps", True, workloads.heat, (np.eye(512), 100)
    yield "NumPy, 1,000 tiny steps", True, workloads.tiny_operations, (np, np.zeros(8), 1000)


def peak_bytes(trace: inspector.Trace) -> int:
    """Of the arrays that are alive at once, beyond those before. It looks at each advance."""
    samples = []

    def sample(*_: Any) -> None:
        samples.append(sum(array.nbytes for array in jax.live_arrays()))

    reach = progress.Work.reach
    sample()
    progress.Work.reach = sample  # type: ignore[method-assign, assignment]
    try:
        trace.find_nans()
    finally:
        progress.Work.reach = reach  # type: ignore[method-assign]
    return max(samples) - samples[0]


def main() -> None:
    print(f"{'':44} {'find_nans':>12} {'run':>12}")
    for label, is_sound, function, arguments in cases():
        trace = inspector.trace(function)(*arguments)
        assert trace.find_nans().ok == is_sound
        report(label, *best_seconds(trace.find_nans, trace.run, rounds=5))
        inspector.traces.clear()
    for label, wrap in {"jit": jax.jit, "eager": functools.partial}.items():
        traces = (inspector.trace(wrap(transformer))(*inputs(depth)) for depth in (6, 12, 48))
        peaks = ", ".join(f"{peak_bytes(trace) / 2**20:.1f}" for trace in traces)
        print(f"MiB of arrays at 6, 12 and 48 layers, {label}: {peaks}")


if __name__ == "__main__":
    with progress.watched(lambda *_: None):
        main()
