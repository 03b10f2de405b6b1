"""Compare what a trace infers and replays at other sizes with what the code does there."""

import copy
import itertools

import jax
import numpy as np

import inspector
from notebook_driver import assert_same, is_array


def at(meta, sizes):
    """A meta's text, with a number for each formula."""
    known = {"min": min, "max": max, "int": int, **sizes}
    shape = tuple(eval(size, known) if isinstance(size, str) else size for size in meta.shape)
    return meta.dtype, shape


def agrees(inferred, real):
    """A size that is shown as depending on the data stands for any."""
    (dtype, shape), (real_dtype, real_shape) = inferred, real
    pairs = zip(shape, real_shape, strict=False)
    is_alike = dtype == real_dtype and len(shape) == len(real_shape)
    return is_alike and all(a is None or a == b for a, b in pairs)


def named_metas(trace, sizes):
    """Of each array that a statement makes, in order, with the text of that statement."""
    return [
        (statement.span.text, at(symbol.meta, sizes))
        for statement in trace.ir.walk(unroll=True)
        if not statement.backward
        and not statement._node.implicit
        # In a transform, `math` on a symbolic size becomes a statement.
        and not statement.span.text.startswith("math.")
        for symbol in statement._node.outputs
        if symbol.meta.is_array
    ]


def assert_metas_equal(inferred, real, sizes):
    inferred.ir.lint()
    got, want = named_metas(inferred, sizes), named_metas(real, {})
    assert got == want, [pair for pair in itertools.zip_longest(got, want) if pair[0] != pair[1]][
        :3
    ]


def assert_outputs_agree(inferred, variables, sizes):
    inferred.ir.lint()
    for name, metas in inferred.outputs.items():
        if isinstance(metas, inspector.MetaInfo) and is_array(value := variables.get(name)):
            assert agrees(at(metas, sizes), (value.dtype, value.shape)), (name, metas, value.shape)


def resized(array, old, new):
    """With `new` elements on each axis that has `old`, taken from those that it has."""
    for axis, size in enumerate(array.shape):
        if size == old:
            array = array.take(np.arange(new) * 5 % old, axis=axis)
    return array


def check_other_size(nb, prepare, cell, old, new):
    """Whatever a trace says at the other size is right. Returns what it refused to do."""
    prepare()
    trace = nb.trace(cell)
    prepare()
    names = [name for name in trace.inputs if is_array(nb.variables().get(name))]
    changed = {name: resized(nb[name], old, new) for name in names if old in nb[name].shape}
    nb.shell.user_ns.update(changed)
    shapes = {name: array.shape for name, array in changed.items()}
    symbolic = {
        name: ["N" if size == old else size for size in trace.inputs[name].shape]
        for name in changed
    }
    inputs, refusals = copy.deepcopy(changed), {}
    jax.clear_caches() if "jit" in cell else None
    error, variables = nb.run(cell).error, nb.variables()
    try:
        got = trace.run(inputs)
    except inspector.InspectorError as refusal:
        refusals["run"] = refusal
    else:
        assert error is None
        for name in got.keys() & variables.keys():
            assert_same(got[name], variables[name])
    for kind, spec in {"concrete": shapes, "symbolic": symbolic}.items():
        try:
            inferred = trace.infer(spec)
        except inspector.ShapeError as refusal:
            refusals[kind] = refusal
        else:
            if error is None and not inferred.guards:
                assert_outputs_agree(inferred, variables, {"N": new})
    return None if error else refusals
