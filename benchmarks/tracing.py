"""What `%%trace` adds to a cell, its output included."""

import gc
import tracemalloc

from cells import run, shell
from timing import best_seconds, report

import inspector

SETUP = """
from workloads import *
blocks, x = transformer_inputs()
linen = LinenTransformer()
variables = linen.init(jax.random.key(0), x)
jitted = jax.jit(transformer)
small, on_device, plate = np.ones(3), jnp.ones(3), np.ones((6, 6))
"""
RATIOS = {
    "eager transformer": "y = transformer(blocks, x)",
    "eager transformer in Flax linen": "y = linen.apply(variables, x)",
    "cached jit of the transformer": "y = jitted(blocks, x)",
    "pure-Python loop": "y = python_loop(small)",
    "recursive fib(27)": "y = small * fib(27)",
}
PER_STATEMENT = {
    "tiny NumPy operations": "y = tiny_operations(np, small, 3000)",
    "tiny JAX operations": "y = tiny_operations(jnp, on_device, 3000)",
    "tiny stencil, with views and writes": "y = heat(plate, 1000)",
}


def compare(cell: str) -> list[float]:
    return best_seconds(lambda: run(f"%%trace\n{cell}"), lambda: run(cell))


def statements() -> int:
    walk = inspector.last().ir.walk(unroll=True)
    return sum(s.kind in ("api", "method") and not s._node.implicit for s in walk)


def peak_bytes(cell: str) -> int:
    gc.collect()
    tracemalloc.start()
    run(f"%%trace\n{cell}")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def main() -> None:
    shell.run_line_magic("load_ext", "inspector")
    run(SETUP)
    for label, cell in RATIOS.items():
        report(label, *compare(cell))
    for label, cell in PER_STATEMENT.items():
        traced, plain = compare(cell)
        report(label, traced, plain, f"{(traced - plain) / statements() * 1e6:.1f} µs a statement")
    traced, plain = compare("y = small + 1")
    report("one-line cell, with Flax loaded", traced, plain)
    few, many = (peak_bytes(f"y = heat(plate, {steps})") for steps in (1000, 5000))
    print(f"peak memory: {(many - few) / 4000:.0f} bytes for each further round of the stencil")


if __name__ == "__main__":
    main()
