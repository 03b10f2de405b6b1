"""Memory and time over 1,000 cells in one session, traced and plain. Takes another count."""

import collections
import gc
import json
import subprocess
import sys
import time

import psutil
from cells import shell
from IPython.utils.capture import capture_output

SETUP = """
%load_ext inspector
import flax.linen as nn, inspector, jax, jax.numpy as jnp, numpy as np
a, x, w = np.ones((64, 64)), jnp.ones((4, 8)), jnp.ones((8, 8))
model = nn.Sequential([nn.Dense(8), nn.relu, nn.Dense(2)])
variables = model.init(jax.random.key(0), x)
cached = jax.jit(lambda w, x: jnp.tanh(x @ w).sum())
"""
# Options, code, and what is then asked of the trace. `{n}` makes each cell's text new.
KINDS = [
    ("", "b = np.tanh(a @ a) + {n}\nb[0] += 1\nb.sum()", "run()"),
    ("", "y = jax.nn.softmax(x @ w) * {n}", "infer(dict(x='B, 8'))"),
    ("", "y = cached(w, x) + {n}", "find_nans()"),
    ("", "y = model.apply(variables, x) + {n}", ""),
    ("", "b = a.copy()\nfor i in range(20):\n    b[1:] += b[:-1] / {n}", ""),
    ("", "b = a + {n}\nb = b @ b[:3]", ""),
    ("", "def f(v):\n    return np.sin(v) * {n}\nclass C:\n    g = f\nb = C.g(a)", "find_nans()"),
    ("", "@jax.jit\ndef g(v):\n    return jnp.sin(v) * {n}\ny = jax.vmap(g)(x)", "run()"),
    ("--device cpu", "b = np.exp(-a) * {n}\nb[0] = b.mean()", ""),
    ("named --quiet", "y = jax.grad(lambda w: (x @ w).sum() * {n})(w)", ""),
]
CHECKS = 5


def run(code: str, cell_id: str) -> None:
    with capture_output():
        result = shell.run_cell(code, store_history=True, cell_id=cell_id)
    if "b[:3]" not in code:
        result.raise_error()


def measure(*, is_traced: bool, count: int) -> None:
    run(SETUP, "setup")
    start, checks, kinds = time.process_time(), [], []
    for n in range(1, count + 1):
        options, code, question = KINDS[n % len(KINDS)]
        run(f"%%trace {options}\n" * is_traced + code.format(n=n), f"cell {n % 100}")
        if is_traced and question:
            run(f"inspector.last().{question};", "question")
        if n % (count // CHECKS) == 0:
            seconds = (time.process_time() - start) / (count // CHECKS)
            gc.collect()
            kinds.append(collections.Counter(type(o).__name__ for o in gc.get_objects()))
            resident = psutil.Process().memory_info().rss / 1e6
            checks.append([n, seconds * 1e3, resident, kinds[-1].total(), kinds[-1]["Trace"]])
            start = time.process_time()
    print(json.dumps([checks, (kinds[-1] - kinds[1]).most_common(12)]))


def main(count: str) -> None:
    for mode in ("plain", "traced"):
        checks, grown = json.loads(subprocess.check_output([sys.executable, __file__, count, mode]))
        print(f"{mode}: {'cells':>6} {'ms a cell':>10} {'RSS in MB':>10} {'objects':>10} traces")
        for cells, ms, resident, objects, traces in checks:
            print(f"{cells:{len(mode) + 8}} {ms:10.1f} {resident:10.1f} {objects:10} {traces:6}")
        print("grew most:", ", ".join(f"{name} {n}" for name, n in grown), flush=True)


if __name__ == "__main__":
    if sys.argv[2:]:
        measure(is_traced=sys.argv[2] == "traced", count=int(sys.argv[1]))
    else:
        main(sys.argv[1] if sys.argv[1:] else "1000")
