"""Graph breaks and guards, as they are reported to the user."""

from __future__ import annotations

import dataclasses
from typing import Any

from inspector.ir.nodes import Node, Symbol
from inspector.ir.program import StatementIR
from inspector.ir.sizes import Axis, Computed, Formula, Returned
from inspector.ir.source import Span
from inspector.ir.statement import Statement, select
from inspector.ir.text import BINARY_SIGNS, constant_text

_MAKE_AN_INPUT = "Give it a variable of its own in an earlier cell, to make it an input here."

# The reason and the hint for each cause of a graph break.
CAUSES = {
    "branch": (
        "An array's value decides which Python code runs.",
        (
            "Use `where`, `jax.lax.cond` or `jax.lax.while_loop`. "
            "As it is, a replay refuses inputs that take another path."
        ),
    ),
    "steers": (
        "An array's value is used by Python as a size, an index or a key.",
        "Keep it in array operations. As it is, a replay refuses inputs that change the value.",
    ),
    "converted": (
        "`{name}` turns an array's value into a Python object.",
        "Keep it as an array. As it is, a replay computes it between two compiled parts.",
    ),
    "shown": (
        "`{name}` prints, formats or stores an array's value.",
        "A replay skips it. Under `jax.jit`, use `jax.debug.print`.",
    ),
    "sized": (
        "The shape of the result of `{name}` depends on the data.",
        "Use `where` with a mask, or give a fixed `size=`. As it is, it replays on the host.",
    ),
    "no-rule": (
        "`{name}` has no faithful JAX rule for these arguments.",
        (
            "A replay calls it on the host, between two compiled parts. Use a `jax.numpy` "
            "counterpart to keep it on the device, or give it one with "
            "`inspector.ops.register_rule`."
        ),
    ),
    "random": (
        "`{name}` draws from a NumPy generator.",
        "A replay draws the same stream on the host. Use `jax.random` to draw on the device.",
    ),
    "unknown": (
        "`{name}` is not known to depend on its arguments alone, so a replay does not call it.",
        (
            f"A replay refuses if an output needs its result. {_MAKE_AN_INPUT} If it is pure, "
            "allow it with `inspector.ops.register_rule(function, meta=...)`."
        ),
    ),
    "closure": (
        "The op `{name}` reads an array that the traced code computed, and that is no argument.",
        "Pass the array to the op. As it is, a replay refuses if an output needs its result.",
    ),
    "redefined": (
        "After a call of `{name}`, the code gave it another definition or changed a global of its.",
        "A replay refuses. Pass what changes to the op as an argument.",
    ),
    "no-source": (
        "`{name}` was not followed: its source cannot be read, or has changed since it was loaded.",
        "Define it in a cell or a file, or reload its module. As it is, a replay refuses.",
    ),
    "untraced": (
        "This array comes from, or was changed by, code that was not traced.",
        f"A replay refuses if an output needs it. {_MAKE_AN_INPUT}",
    ),
    "unstaged": (
        "`{name}` cannot be staged by JAX: it reads values in Python or has side effects.",
        (
            "Make the function fit for `jax.jit`, without prints or callbacks. "
            "As it is, a replay refuses if an output needs its result."
        ),
    ),
    "overlap": (
        "This write overlaps the array that it copies from, and NumPy reads changed values.",
        "Assign a `.copy()` instead. As it is, a replay refuses if an output needs the result.",
    ),
    "unseen": (
        "`{name}` can read and change any variable, out of the trace's sight.",
        "A replay refuses. Move it out of the traced code.",
    ),
    "unsaved": (
        "At these sizes the code reads `{name}`, which it did not when it was traced.",
        "A replay refuses. Trace the code at these sizes.",
    ),
    "caught": (
        "`{name}` raised an exception that the code caught.",
        "Test for the condition instead. As it is, a replay checks that it raises again.",
    ),
}


@dataclasses.dataclass(frozen=True)
class GraphBreak:
    """A place where an array's value leaves for Python or an unknown library."""

    reason: str
    hint: str
    span: Span
    count: int
    statement: Statement = dataclasses.field(repr=False)

    def __str__(self) -> str:
        times = f" ({self.count} times)" if self.count > 1 else ""
        return f"{self.span}: `{self.span.one_line(60)}`{times}: {self.reason} {self.hint}"


@dataclasses.dataclass(frozen=True)
class Guard:
    """Something that must hold for a replay to be valid."""

    condition: str
    span: Span
    count: int = 1

    def __str__(self) -> str:
        times = f" (the first of {self.count} checks)" if self.count > 1 else ""
        return f"{self.span}: {self.condition}{times}"


class Guards(list[Guard]):
    """A list that prints one guard on each line."""

    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "No guards."


def formula_text(formula: Any, depth: int = 4) -> str:
    if type(formula) is Axis:
        name = formula.symbol.name
        return f"{'…' if name.startswith('%') or not name else name}.shape[{formula.axis}]"
    if type(formula) is Returned:
        return f"{formula.call.text}(…)"
    if type(formula) is not Computed:
        return constant_text(formula.value if isinstance(formula, Formula) else formula)
    if not depth:
        return "…"
    parts = [formula_text(operand, depth - 1) for operand in formula.operands]
    name = formula.operation.name
    sign = BINARY_SIGNS.get(name) or BINARY_SIGNS.get(name[1:])
    if formula.operation.style != "operator" or sign is None:
        return f"{name}({', '.join(parts)})"
    return f" {sign} ".join(f"({part})" if " " in part else part for part in parts)


def size_guards(ir: StatementIR) -> list[Guard]:
    """What a run at other sizes must keep, once for each place."""
    guards: dict[Span, Guard] = {}
    for formula, measure, span in ir._size_guards:
        value = (
            str(bool(formula.value)).lower() if measure == "truth" else constant_text(formula.value)
        )
        guard = guards.get(span) or Guard(f"`{formula_text(formula)}` is {value}", span, 0)
        guards[span] = dataclasses.replace(guard, count=guard.count + 1)
    return list(guards.values())


def explain(node: Node) -> tuple[str, str]:
    reason, hint = CAUSES[node.cause or "unknown"]
    return reason.format(name=node.operation.name), hint


def guard_condition(node: Node) -> str:
    if node.raised:
        return f"`{node.span.one_line(60)}` raises {node.raised}"
    symbol: Symbol = node.operands[0]
    subject = symbol.name if symbol.id < 0 else f"`{node.span.one_line(60)}`"
    if node.operation.name == "unchanged":
        return f"the inputs behind {subject} keep their recorded values"
    expected = constant_text(node.operands[1])
    if node.operation.name == "truth":
        return f"{subject} is {expected.lower()}"
    if node.operation.name in ("length", "shape"):
        return f"{subject} has {node.operation.name} {expected}"
    return (
        f"{subject} is {expected}"
        if symbol.id < 0
        else f"the value used in {subject} is {expected}"
    )


def collect(ir: StatementIR) -> tuple[list[GraphBreak], list[Guard]]:
    """One break and one guard for each source site, with the number of times that it ran."""
    breaks: dict[Span, GraphBreak] = {}
    guards: dict[tuple[Span, str], Guard] = {}
    for statement, count in select(ir, lambda node: bool(node.cause) or node.is_guard):
        node = statement._node
        if node.cause and not node.implicit:
            known = breaks.get(node.span) or GraphBreak(*explain(node), node.span, 0, statement)
            breaks[node.span] = dataclasses.replace(known, count=known.count + count)
        if node.is_guard and node.place != "nowhere":
            key = (node.span, next((symbol.name for symbol in node.symbols()), ""))
            guard = guards.get(key) or Guard(guard_condition(node), node.span, 0)
            guards[key] = dataclasses.replace(guard, count=guard.count + count)
    return list(breaks.values()), [*guards.values(), *size_guards(ir)]
