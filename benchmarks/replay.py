"""What a warm replay costs, against the code that it stands for."""

import jax
import numpy as np
from timing import best_seconds, report
from workloads import heat, transformer, transformer_inputs

import inspector


def main() -> None:
    blocks, x = transformer_inputs()
    model, jitted = inspector.trace(transformer)(blocks, x), jax.jit(transformer)
    times = best_seconds(lambda: model.run({"x": x}), lambda: jitted(blocks, x))
    report("transformer against jax.jit", *times)

    plate = np.random.default_rng(0).random((512, 512))
    stencil = inspector.trace(heat)(plate, 100)
    times = best_seconds(lambda: stencil.run({"u": plate}), lambda: heat(plate, 100))
    report("heat stencil against NumPy", *times)


if __name__ == "__main__":
    main()
