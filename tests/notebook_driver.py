"""Run cells in an in-process IPython, and compare what they leave behind."""

import dataclasses
import re
import textwrap
import warnings

import jax
import numpy as np
from IPython.utils.capture import capture_output

import inspector

MIME = "application/vnd.graph-inspector+json"


@dataclasses.dataclass
class Outcome:
    error: BaseException | None
    value: object
    stdout: str
    stderr: str
    displayed: list[dict]
    warnings: list


class Notebook:
    def __init__(self, shell):
        self.shell = shell

    def __getitem__(self, name):
        return self.shell.user_ns[name]

    def variables(self):
        hidden = self.shell.user_ns_hidden
        return {k: v for k, v in self.shell.user_ns.items() if k not in hidden and k[0] != "_"}

    def reset(self):
        for name in self.variables():
            del self.shell.user_ns[name]
        self.setup("import inspector, jax, jax.numpy as jnp, numpy as np")

    def run(self, code):
        with capture_output() as output, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = self.shell.run_cell(textwrap.dedent(code).lstrip("\n"), store_history=True)
        error = result.error_before_exec or result.error_in_exec
        displayed = [shown.data for shown in output.outputs]
        stdout = re.sub(r"Out\[\d+\]|0x[0-9a-f]+", "", output.stdout)
        return Outcome(error, result.result, stdout, output.stderr, displayed, caught)

    def setup(self, code):
        if (error := self.run(code).error) is not None:
            raise error

    def run_traced(self, code, options=""):
        outcome = self.run(f"%%trace {options}\n" + textwrap.dedent(code).lstrip("\n"))
        faults = [w for w in outcome.warnings if w.category is inspector.InspectorWarning]
        assert not faults, faults[0].message
        return outcome

    def trace(self, code, options=""):
        """The trace of a cell that must not raise. Its IR is linted."""
        earlier = inspector.last()
        if (error := self.run_traced(code, options).error) is not None:
            raise error
        trace = inspector.last()
        assert trace is not earlier
        trace.ir.lint()
        return trace


def is_array(value):
    return isinstance(value, (np.ndarray, np.generic, jax.Array))


def assert_same(got, want, *, exact=False):
    """Arrays, or structures of them, with equal shapes and dtypes and values up to rounding."""
    got_leaves, want_leaves = jax.tree.leaves(got), jax.tree.leaves(want)
    assert len(got_leaves) == len(want_leaves)
    for a, b in zip(got_leaves, want_leaves, strict=True):
        if not is_array(b):
            continue
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        assert isinstance(a, jax.Array) == isinstance(b, jax.Array)
        if jax.dtypes.issubdtype(b.dtype, jax.dtypes.prng_key):
            np.testing.assert_array_equal(jax.random.key_data(a), jax.random.key_data(b))
        elif exact or not jax.numpy.issubdtype(b.dtype, np.inexact):
            np.testing.assert_array_equal(a, b)
        else:
            tolerance = float(jax.numpy.finfo(b.dtype).eps) ** 0.5
            # XLA flushes subnormal numbers to zero.
            tiny = float(jax.numpy.finfo(b.dtype).tiny)
            wide = np.complex128 if b.dtype.kind == "c" else np.float64
            x, y = np.asarray(a).astype(wide), np.asarray(b).astype(wide)
            scale = min(np.abs(y[np.isfinite(y)]).max(initial=0), 1e3)
            np.testing.assert_allclose(x, y, rtol=tolerance, atol=max(tolerance * scale, tiny))
