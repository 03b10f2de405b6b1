"""IRs with symbolic sizes, made by renaming the sizes of a recorded one."""

import dataclasses

from inspector.ir.nodes import Symbol, walk_nodes


def with_formulas(ir, formulas):
    copy = ir.copy()
    symbols = [*copy.inputs, *copy.params, *(s for v in copy._results.values() for s in v.leaves)]
    for node in walk_nodes(copy._nodes):
        bound = (value for run in node.runs for row in run.bindings for value in row)
        symbols += [*node.operands, *node.outputs, *bound]
    for symbol in symbols:
        if type(symbol) is Symbol:
            shape = tuple(formulas.get(size, size) for size in symbol.meta.shape)
            symbol.meta = dataclasses.replace(symbol.meta, shape=shape)
    return copy
