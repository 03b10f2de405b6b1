"""What inference and an abstract trace cost, against JAX's own ways to find shapes."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from timing import report
from workloads import SEVEN_BILLION, decoder, decoder_parameters

import inspector

REPEATS = 3
SMALL = {"layers": 48, "width": 256, "hidden": 1024, "words": 1000}


def seconds(job: Callable[[], Any]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def cold(job: Callable[[], Any]) -> float:
    jax.clear_caches()
    return seconds(job)


def inference() -> None:
    params = decoder_parameters(jax.random.key(0), **SMALL)
    tokens = jnp.zeros((2, 16), jnp.int32)
    other = jax.ShapeDtypeStruct((8, 128), jnp.int32)
    times: dict[str, list[float]] = {}
    for _ in range(REPEATS):
        trace = inspector.trace(decoder)(params, tokens)
        jobs = {
            "eval_shape": lambda: jax.eval_shape(decoder, params, other),
            "infer 48 layers, other sizes": lambda t=trace: t.infer({"tokens": other}),
            "infer 48 layers, symbolic": lambda t=trace: t.infer({"tokens": "B, T"}),
            "infer 48 layers, symbolic again": lambda t=trace: t.infer({"tokens": "B, T"}),
        }
        for label, job in jobs.items():
            times.setdefault(label, []).append(cold(job))
    baseline = min(times.pop("eval_shape"))
    for label, own in times.items():
        report(label, min(own), baseline)


def train(key: Any, tokens: Any) -> Any:
    params = decoder_parameters(key, **SEVEN_BILLION)
    optimizer = optax.adamw(1e-4)

    def loss(params: Any, tokens: Any) -> Any:
        logits = decoder(params, tokens[:, :-1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    def step(params: Any, state: Any, tokens: Any) -> Any:
        value, grads = jax.value_and_grad(loss)(params, tokens)
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state, value

    return (jax.jit(step) if "jit" in sys.argv else step)(params, optimizer.init(params), tokens)


def measure_alone(tool: str) -> None:
    """In a process of its own, so that both start cold and the peak of memory is its own."""
    wrap = jax.make_jaxpr if tool == "make_jaxpr" else lambda f: inspector.trace(f, abstract=True)
    key, tokens = jax.random.key(0), jax.ShapeDtypeStruct((8, 2049), jnp.int32)
    taken = seconds(lambda: wrap(train)(key, tokens))
    unit = 1 if sys.platform == "darwin" else 1024
    print(json.dumps([taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6]))


def abstract_trace(form: str) -> None:
    def run(tool: str) -> list[float]:
        return json.loads(subprocess.check_output([sys.executable, __file__, tool, form]))

    rounds = [(run("abstract"), run("make_jaxpr")) for _ in range(REPEATS)]
    (ours, our_peak), (theirs, their_peak) = map(min, zip(*rounds, strict=True))
    remark = f"{our_peak - their_peak:+.0f} MB"
    report(f"abstract 7B init and {form} step", ours, theirs, remark)


if __name__ == "__main__":
    if sys.argv[1:]:
        measure_alone(sys.argv[1])
    else:
        abstract_trace("eager")
        abstract_trace("jit")
        inference()
