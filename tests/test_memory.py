"""Writes that reach an array through another one: what they cost, and what a run may pass."""

import jax
import numpy as np
import pytest

import inspector
from inspector.ir.nodes import walk_nodes
from inspector.runtime.running.evaluation import Lowering
from notebook_driver import assert_same


def staged(trace):
    ir = trace.ir

    def replay(*arrays):
        lowering = Lowering({s.id: array for s, array in zip(ir.inputs, arrays, strict=True)})
        lowering.run(ir._top())
        return [lowering.read(symbol) for symbol in ir.outputs]

    with jax.enable_x64(True):
        return jax.make_jaxpr(replay)(*(symbol.meta.to_struct() for symbol in ir.inputs))


@pytest.mark.parametrize(
    "code",
    [
        "a.reshape(-1)[3] = 1",
        "a.T[1] = 1",
        "np.flip(a.reshape(6, 10, 40).swapaxes(0, 2), 1)[0] = 1",
        "np.split(a, 2, axis=1)[1][0] = 1",
        "part += 1",
        "a[i] = a[:3] * 2",
        "a[i, i] = a[0, :3] * 2",
    ],
)
def test_writes_need_no_table_as_large_as_the_array(nb, code):
    nb.setup("a, i = np.zeros((60, 40)), np.array([1, 1, 2])\npart = a[::2, 5:]")
    closed = staged(nb.trace(code))
    made = [variable.aval for equation in closed.jaxpr.eqns for variable in equation.outvars]
    tables = [x for x in (*closed.consts, *made) if x.dtype != np.float64]
    assert max((table.size for table in tables), default=0) < 100


def test_overlapping_inputs_are_passed_together(nb):
    nb.setup("base = np.arange(4.0)\nx, y = base[:3], base[1:]")
    trace = nb.trace("x += 10\nr = y * 1")
    want = {"x": np.array([10.0, 11, 12]), "y": np.array([11.0, 12, 3])}
    assert_same(trace.run(), want | {"r": want["y"], "base": nb["base"]})
    assert trace.verify().ok

    new = np.arange(5.0)
    assert trace.run({"x": new[2:], "y": new[:3]})["r"].tolist() == [0, 1, 12]
    assert trace.run({"x": new[:2], "y": new[2:]})["r"].tolist() == [2, 3, 4]
    for name in ("x", "y", "base"):
        with pytest.raises(inspector.GuardError, match="Pass both or neither"):
            trace.run({name: nb[name]})


def test_an_unread_base_need_not_be_passed(nb):
    nb.setup("data = np.ones((4, 2))\ncolumn = data[:, 0]")
    trace = nb.trace("column *= 2")
    assert trace.run({"column": np.arange(3.0)})["column"].tolist() == [0, 2, 4]


@pytest.mark.parametrize("turn", ["u, v = v, u", "u, v, w = v, w, u"])
def test_swapped_buffers_fold_to_one_run(nb, turn):
    nb.setup("u, v, w = np.arange(6.0), np.ones(6), np.zeros(6)")
    trace = nb.trace(
        f"for _ in range(7):\n    v[1:-1] = u[2:] + u[:-2]\n    v[1:] *= 2\n    {turn}"
    )
    assert [run.count for run in trace.ir._nodes[0].runs] == [7]
    assert_same(trace.run()["u"], nb["u"])


def test_augmented_assignment_to_a_slice_writes_once(nb):
    nb.setup("a = np.ones(4)")
    nodes = walk_nodes(nb.trace("for i in range(3):\n    a[1:] += 1").ir._nodes)
    assert sum(node.operation.name == "setitem" for node in nodes) == 1
