"""A program as the text of a Python module."""

from __future__ import annotations

import jax

from inspector.errors import ExportError
from inspector.ir.program import StatementIR
from inspector.rules.arrays.memory import OVERLAY
from inspector.runtime.binding.inputs import Inputs
from inspector.runtime.planning.selection import select
from inspector.runtime.planning.tables import rows_of
from inspector.runtime.source import boundary, printing, settings, tidying
from inspector.runtime.source.code import Code, Function
from inspector.runtime.source.translation import Translation


def python_source(ir: StatementIR, inputs: Inputs) -> str:
    selection, code = select(ir), Code()
    rows = list(rows_of(selection.steps))
    if row := next((row for row in rows if row.node.operation == OVERLAY), None):
        raise ExportError(
            f"Cannot export {row.statement._where()}: it writes to an input that shares memory "
            "with another. Trace the code on separate arrays."
        )
    nodes = [row.node for row in rows]
    given = [s.meta for variable in inputs.variables.values() for s in variable.symbols()]
    is_wide = settings.is_wide(nodes, given)
    with jax.enable_x64(is_wide):
        entry = boundary.Entry(code, inputs, selection)
        Translation(code, selection, entry.values, is_wide=is_wide).write()
    function = Function("", entry.parameters, code.body, boundary.results(ir, entry.values))
    tidying.tidy(code, function)
    return printing.file_text(
        code, function, entry.defaults, settings.of_file(nodes, is_wide=is_wide)
    )
