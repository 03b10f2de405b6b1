"""Functions that JAX has cached, and whose Python therefore does not run."""

import logging
import tomllib
from pathlib import Path

import pytest

CASES = tomllib.loads((Path(__file__).parent / "cases/warm/functions.toml").read_text())
ARRAYS = """
    x, w = jnp.arange(8.0).reshape(2, 4) / 8, jnp.eye(4) / 2
    ws = [w + i / 9 for i in range(3)]
"""


@pytest.fixture(autouse=True)
def no_faults(caplog):
    yield
    assert not [r.exc_text for r in caplog.get_records("call") if r.levelno >= logging.WARNING]


def outline(trace):
    def named(statement):
        if statement._node.operation.style == "group":
            return statement.count
        # A jaxpr does not keep the order of a structure's parts.
        return sorted(f"{s.name.partition('%')[0]}: {s.meta}" for s in statement.outputs)

    def where(span):
        return span.line, span.column, span.text

    return [
        (s.path, s.kind, s.name, where(s.span), named(s), [str(c) for c in s.contexts])
        for s in trace.ir.walk(unroll=True)
    ]


@pytest.mark.parametrize("name", CASES)
def test_warm_is_as_cold(nb, name):
    nb.setup(ARRAYS)
    nb.setup(CASES[name]["setup"])
    cell = CASES[name].get("cell", "y = f(x)")
    cold, warm = nb.trace(cell), nb.trace(cell)
    assert any(s._node.equations and not s.backward for s in warm.ir.walk())
    assert outline(warm) == outline(cold)
    assert len(list(warm.ir.walk())) == len(list(cold.ir.walk()))
