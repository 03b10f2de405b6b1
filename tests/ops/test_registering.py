"""Names, namespaces, and definitions that run again."""

import importlib
import sys

import jax
import jax.numpy as jnp
import nbclient
import nbformat
import numpy as np
import pytest

from inspector import InspectorError, ops
from notebook_driver import assert_same

DEFINITION = """
@inspector.ops.register("lib::scale"{options})
def scale(x):
    return {factor} * x
"""


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("swish", {}, "namespace::name"),
        ("a::b::c", {}, "namespace::name"),
        ("_a::b", {}, "begin with a letter"),
        (abs, {}, "namespace::name"),
        ("numpy::mine", {}, "register_rule"),
        *((f"{name}::f", {}, "cannot be a namespace") for name in ops.__all__),
        ("a::b", {"function": 3}, "needs a function"),
        ("a::b", {"meta": 3}, "must be a function, or a signature"),
        ("a::b", {"meta": "n->n"}, "should look like"),
        ("a::b", {"meta": "(n)->(m)"}, "no input has the axis m"),
        ("a::b", {"meta": "(n+1)->()"}, "neither a name nor a number"),
        ("a::b", {"meta": "(n)->f33()"}, "no dtype"),
        ("a::b", {"gradient": True}, "gradient of a::b must be a function"),
        ("a::b", {"platforms": {"npu": abs}}, "names the platform 'npu'"),
        ("a::b", {"platforms": ["gpu"]}, "must be a dict"),
    ],
)
def test_bad_registration(name, options, message):
    with pytest.raises(InspectorError, match=message):
        ops.register(name, **{"function": abs, **options})
    assert ops.namespaces() == ["numpy", "scipy"]


def test_namespaces(nb):
    ops.register("lib::swish", jnp.sin)
    space = ops.lib
    ops.register("lib::gelu", jnp.cos)
    assert dir(space) == list(space) == ["gelu", "swish"]
    assert ops.names("lib") == ["lib::gelu", "lib::swish"]
    assert "lib" in dir(ops)
    assert not hasattr(ops, "other")
    assert getattr(space, "other", None) is None
    for fault, nearest in [
        (lambda: space.swsh, "lib::swish"),
        (lambda: ops.libb, "lib"),
        (lambda: ops.lookup("lob::gelu"), "lib::gelu"),
        (lambda: ops.numpy.linalg.solv, "numpy::linalg.solve"),
    ]:
        with pytest.raises(InspectorError, match=f"Did you mean {nearest}\\?"):
            fault()
    assert nb.shell.Completer.attr_matches("inspector.ops.lib.sw") == ["inspector.ops.lib.swish"]
    op = space.gelu
    ops.unregister("lib::gelu")
    assert list(space) == ["swish"]
    with pytest.raises(InspectorError, match="no longer registered"):
        op(1.0)


def test_built_in_rules(nb):
    assert {"numpy::sum", "numpy::linalg.solve", "scipy::special.erf"} <= set(ops.names())
    nb.setup("a = np.eye(2) * 2")
    trace = nb.trace("b = inspector.ops.numpy.linalg.inv.default(a)")
    assert ([s.name for s in trace.ir.statements], trace.breaks) == (["numpy.linalg.inv"], [])
    assert_same(trace.run({"a": np.eye(2) * 4})["b"], np.eye(2) / 4)
    with pytest.raises(InspectorError, match="built-in"):
        ops.unregister("numpy::sum")


def test_duplicates(nb):
    cell = DEFINITION.format(options="", factor=2)
    assert "already registered" in str(nb.run(cell + cell).error)
    assert "by `scale`" in str(nb.run(cell.replace("def scale", "def other")).error)
    with pytest.raises(InspectorError, match="replace=True"):
        ops.register("lib::scale", jnp.sin)
    assert ops.lib.scale(1.0) == 2
    assert ops.register("lib::scale", jnp.negative, replace=True)(1.0) == -1


@pytest.mark.parametrize("options", ["", ", meta='()->()'"])
def test_running_the_cell_again(nb, options):
    nb.setup(DEFINITION.format(options=options, factor=2))
    nb.setup(DEFINITION.format(options=options, factor=2))
    nb.setup("x = jnp.ones(3); f = jax.jit(lambda x: inspector.ops.lib.scale(x)); held = scale")
    direct, staged = nb.trace("y = scale(x)"), nb.trace("y = f(x)")
    x = nb["x"] * 5
    assert direct.run({"x": x})["y"][0] == staged.run({"x": x})["y"][0] == nb["f"](x)[0] == 10
    nb.setup("# edited\n" + DEFINITION.format(options=options, factor=3))
    assert direct.run({"x": x})["y"][0] == nb["f"](x)[0] == nb["held"](x)[0] == 15
    for use in (staged.run, staged.verify, staged.find_nans, lambda: staged.as_function()({})):
        with pytest.raises(InspectorError, match="lib::scale has been replaced"):
            use()
    assert nb.trace("y = f(x)").run({"x": x})["y"][0] == 15


def test_new_definition_with_other_shapes(nb):
    nb.setup("x = jnp.ones((3, 4))\n" + DEFINITION.format(options="", factor=2))
    old = nb.trace("y = scale(x)")
    assert str(old.infer({"x": "B, 4"}).outputs["y"]) == "f32[B,4]"
    nb.setup(DEFINITION.format(options="", factor="x[None]"))
    assert str(nb.trace("y = scale(x)").infer({"x": "B, 4"}).outputs["y"]) == "f32[1,B,4]"
    with pytest.raises(InspectorError, match=r"now gives f32\[1,3,4\]"):
        old.run()


def test_two_definitions_in_one_trace_refuse(nb):
    nb.setup("""
        x = jnp.ones(3)
        def make(k):
            return inspector.ops.register("lib::scale", lambda x: k * x)
    """)
    trace = nb.trace("y = make(2)(x) + make(3)(x)")
    assert nb["y"][0] == 5
    with pytest.raises(InspectorError, match="another definition"):
        trace.run()


def test_a_kernel_knows_cells_by_their_ids():
    notebook = nbformat.v4.new_notebook()
    client = nbclient.NotebookClient(notebook)
    with client.setup_kernel():

        def status(code, cell):
            content = {"code": code, "silent": False}
            message = client.kc.session.msg("execute_request", content, metadata={"cellId": cell})
            client.kc.shell_channel.send(message)
            return client.wait_for_reply(message["header"]["msg_id"])["content"]["status"]

        register = "import inspector; inspector.ops.register('a::b', {})".format
        cells = [("lambda x: x", "one"), ("abs", "one"), ("lambda x: -x", "two")]
        assert [status(register(code), cell) for code, cell in cells] == ["ok", "ok", "error"]


def test_import_module_and_reload(install, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    install("my_ops", "import inspector" + DEFINITION.format(options="", factor=2))
    module = ops.import_module("my_ops")
    assert ops.import_module("my_ops") is module
    jitted = jax.jit(ops.lib.scale)
    assert jitted(1.0) == 2
    edited = DEFINITION.format(options="", factor=3).replace("def scale", "def renamed")
    install("my_ops", "import inspector\n" + edited)
    importlib.reload(module)
    assert jitted(1.0) == 3
    with pytest.raises(InspectorError, match="there is no module absent"):
        ops.import_module("absent.ops")
    install("needy", "import absent")
    with pytest.raises(ModuleNotFoundError):
        ops.import_module("needy")
