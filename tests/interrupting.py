"""Interrupt work at a chosen call, and tell what it left changed."""

import gc
import inspect
import signal
import sys
import types
import warnings

import jax
import numpy as np

from inspector.capture import functions, hooks
from inspector.rules import jax_internals

# IPython mishandles an interrupt as it calls anybody's hook before a cell. Ours are brief.
_BEFORE_A_CELL = frozenset({"before_cell", "_before_cell"})
_EDGES = frozenset({"__enter__", "__exit__", "_forget"})


class Interrupter:
    """Counts the places where Python looks for signals, and raises SIGINT at one of them."""

    def __init__(self, moment=None, where=lambda frame: True):
        self.moment, self.where, self.count, self.place = moment, where, 0, None

    def __enter__(self):
        sys.setprofile(self._step)
        return self

    def __exit__(self, *_):
        sys.setprofile(None)

    def _step(self, frame, event, _):
        # A generator also gets a "call" as it is closed, where no signal is handled.
        is_start = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        if not (is_start or event == "c_return") or not self.where(frame):
            return
        self.count += 1
        if self.count == self.moment:
            sys.setprofile(None)
            self.place = f"{event} in {frame.f_code.co_qualname}, line {frame.f_lineno}"
            signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)


def is_in_our_work(frame):
    """Elsewhere, IPython or JAX is interrupted as it would be without us."""
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("inspector."):
            names = frame.f_code.co_name, frame.f_back.f_code.co_name
            return _BEFORE_A_CELL.isdisjoint(names) and names[0] != "mark_cell"
        if module == "__main__":
            return False
        frame = frame.f_back
    return False


def is_at_the_edge_of_a_block(frame):
    names = frame.f_code.co_name, frame.f_back and frame.f_back.f_code.co_name
    return not _EDGES.isdisjoint(names) and is_in_our_work(frame)


def process_state(shell):
    """All that tracing or an analysis changes for a while."""
    own = [f for f in shell.user_ns.values() if type(f) is types.FunctionType]
    return {
        "hooked": [*functions._originals, *filter(functions.is_hooked_for_users, own)],
        "observers": (list(hooks._observers), hooks.current(), hooks._state.is_muffled),
        "gc": (gc.isenabled(), gc.get_threshold()),
        "jax": dict(jax.config.values),
        "eager": jax_internals.is_eager(),
        "numpy": np.geterr(),
        "warnings": list(warnings.filters),
        "sigint": signal.getsignal(signal.SIGINT),
        "recursion": sys.getrecursionlimit(),
        "stdout": sys.stdout,
        "traceback": vars(shell).get("showtraceback"),
    }
