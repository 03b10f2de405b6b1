"""Send SIGINT to a real kernel at random moments. Takes the number of tries for each job."""

import collections
import math
import random
import sys
import time
from pathlib import Path
from typing import Any

from jupyter_client.manager import run_kernel

SETUP = f"""
%load_ext inspector
%xmode Minimal
import sys
sys.path[:0] = {[str(Path(__file__).parents[1] / name) for name in ("tests", "benchmarks")]}
import flax.linen as nn, inspector, jax, jax.numpy as jnp, numpy as np
from inspector.quantization import AbsMax, QuantConfig
from interrupting import process_state
from workloads import heat
plate, x, ws = np.eye(6), jnp.ones((2, 3)), [jnp.eye(3) * i for i in range(4)]
def mlp(ws, x):
    for w in ws:
        x = jnp.tanh(x @ w + 1)
    return x
model = nn.Sequential([nn.Dense(3) for _ in range(4)])
variables = model.init(jax.random.key(0), x)
hot, wanted = heat(plate, 60), mlp(ws, x)
def state():
    # The kernel puts in its handler anew for each cell.
    return process_state(get_ipython()) | {{"sigint": None}}
"""
CHECK = """
assert state() == before, {k: v for k, v in state().items() if v != before[k]}
assert any(np.allclose(u, heat(plate, n)) for n in (0, 60))
assert np.allclose(mlp(ws, x), wanted) and np.allclose(t.run()["result"], wanted)
again = inspector.trace(heat)(plate, 60)
assert again.complete and np.allclose(again.result, hot)
u, t = plate, inspector.trace(mlp)(ws, x)
"""
JOBS = {
    "untraced": "for _ in range(30): u = heat(plate, 60)",
    "plain": "%%trace\nu = heat(plate, 60)",
    "jit": "%%trace\ny = jax.jit(lambda ws: jax.grad(lambda ws: mlp(ws, x).sum())(ws))(ws)",
    "flax": "%%trace\ny = model.apply(variables, x)",
    "--device": "%%trace --device cpu\nu = heat(plate, 60)",
    "--abstract": "%%trace --abstract\ny = model.apply(variables, mlp(ws, x))",
    "run": "t.run();",
    "infer": "for n in range(9): t.infer(dict(x=f'B{n}, 3'))",
    "find_nans": "for _ in range(9): t.find_nans()",
    "profile": "t.profile()",
    "quantize": "t.quantize(QuantConfig(weight=AbsMax()))",
}
_RESET = "u, t = plate, inspector.trace(mlp)(ws, x)\nbefore = state()"
_PATIENCE_S = 120
_SLACK_S = 0.02
"""From the end of a cell to its reply, when a signal has nothing left to interrupt."""


def outcome(client: Any, request: str, signalled: float = math.inf) -> str:
    """How the cell ended, and whether it complained of an interrupt that it then ignored."""
    complaint = ""
    while True:
        message = client.get_iopub_msg(timeout=_PATIENCE_S)
        content = message["content"]
        if message["parent_header"].get("msg_id") != request:
            continue
        if any(text in content.get("text", "") for text in ("Exception ignored", "in callback")):
            complaint = f", with {content['text'][:90]!r}"
        if content.get("execution_state") == "idle":
            break
    # Where a signal comes in the kernel's own code, it may send no reply.
    while client.shell_channel.socket.poll(1000):
        reply = client.get_shell_msg()
        if reply["parent_header"]["msg_id"] == request:
            content, replied = reply["content"], reply["header"]["date"].timestamp()
            if content["status"] == "ok" and replied > signalled + _SLACK_S:
                return f"LOST{complaint}"
            return (
                f"{content.get('ename', 'ended')} {content.get('evalue', '')}".strip() + complaint
            )
    return "no reply"


def main(tries: int) -> None:
    rng = random.Random(0)
    with run_kernel() as client:

        def start(code: str) -> str:
            return client.execute(code, stop_on_error=False)

        for name, code in {"": SETUP, **JOBS}.items():
            for each in (code, _RESET):
                assert (ending := outcome(client, start(each))) == "ended", ending
            if not name:
                continue
            began = time.monotonic()
            outcome(client, start(code))
            seconds, endings = time.monotonic() - began, collections.Counter[str]()
            for _ in range(tries):
                request = start(code)
                # Until it begins, a kernel ignores signals.
                while client.get_iopub_msg(timeout=_PATIENCE_S)["msg_type"] != "execute_input":
                    pass
                time.sleep(rng.uniform(0.05, 0.9) * seconds)
                client.parent.interrupt_kernel()
                endings[outcome(client, request, time.time())] += 1
                if (found := outcome(client, start(CHECK))) != "ended":
                    endings[f"LEFT WRONG: {found}"] += 1
            print(f"{name:12}", dict(endings), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
