"""Write the steps of a program as code, with a function for the body of each folded loop."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from inspector.errors import ExportError
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Symbol
from inspector.ir.statement import Statement
from inspector.rules import python_numbers
from inspector.runtime.loops import merging, windows
from inspector.runtime.loops.blocks import NONE, Facts, Loop, Pick, Put, birth_clocks
from inspector.runtime.loops.lowering import dtype_of
from inspector.runtime.loops.series import Series
from inspector.runtime.loops.unrolling import fold, is_short
from inspector.runtime.loops.writer import UnfoldableError
from inspector.runtime.planning.selection import Selection
from inspector.runtime.planning.tables import Repeat, Row, Step, rows_of
from inspector.runtime.source import counters, exactness, hosts, settings, slices
from inspector.runtime.source.code import (
    Code,
    Function,
    Group,
    Text,
    UnspellableError,
    packed,
    parse,
)
from inspector.runtime.source.literals import call, literal, python_type
from inspector.runtime.source.naming import short_name
from inspector.runtime.source.statements import NoRuleError, StatementWriter

_LONGEST_UNROLLED = 1500
"""In statements."""


class Translation:
    """`values` has the variable for each symbol, by id. It starts with the inputs."""

    def __init__(
        self, code: Code, selection: Selection, values: dict[int, Any], *, is_wide: bool
    ) -> None:
        self._code, self._values, self._is_wide = code, values, is_wide
        self._steps, last_use = merging.merge(selection.steps), selection.last_use
        born = birth_clocks(self._steps, len(last_use))
        # Registers are numbered after the symbols, and so share `values` with them.
        self._facts = Facts(born, last_use, set(), itertools.count(len(last_use)))
        self._statements = StatementWriter(
            code,
            values,
            is_wide=is_wide,
            has_jumps=exactness.has_jumps([row.node for row in rows_of(self._steps)]),
        )
        self._reversed: set[int] = set()
        self._needs_values = False
        """Whether the code calls NumPy, which takes no traced arrays."""

    def write(self) -> None:
        self._write(self._steps)

    def _write(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Row):
                self._statement(step.instance(0))
            elif is_short(step):
                self._write(step.unrolled())
            else:
                self._repeat(step)

    def _statement(self, statement: Statement) -> None:
        code, node, values = self._code, statement._node, self._values
        code.scope = _scope(statement)
        try:
            if node.is_guard:
                hosts.guard(code, statement, values)
            elif slices.function_of(node):
                values[node.outputs[0].id] = code.let(
                    node.outputs[0].name, slices.spell(node, values)
                )
            elif python_numbers.can_lower(node):
                values[node.outputs[0].id] = hosts.arithmetic(code, statement, values)
            elif node.place == "host":
                self._native(statement)
            else:
                try:
                    self._statements.write(statement)
                except NoRuleError:
                    self._native(statement)
        except UnspellableError as error:
            raise ExportError(f"Cannot export {statement._where()}: {error}.") from None
        finally:
            code.contexts = ()

    def _native(self, statement: Statement) -> None:
        node, self._needs_values = statement._node, True
        with settings.entered(node, is_wide=self._is_wide) as self._code.contexts:
            results = hosts.native(self._code, statement, self._values)
        self._values.update(zip((symbol.id for symbol in node.outputs), results, strict=True))

    def _repeat(self, repeat: Repeat) -> None:
        """What only the last iteration hands on may stand in the way, so that may run apart."""
        try:
            loop, last = self._fold(repeat), []
        except UnfoldableError as error:
            try:
                loop = self._fold(repeat.part(repeat.firsts, repeat.counts - 1))
                last = repeat.part(repeat.counts - 1, 0 * repeat.counts + 1).body
            except UnfoldableError:
                if not _can_unroll(repeat):
                    reason = f"it does not fold, since {error}, and is too long to write out"
                    raise ExportError(f"Cannot export {repeat.loop._where()}: {reason}.") from None
                self._write(repeat.unrolled())
                return
        self._outermost(loop)
        self._write(last)

    def _fold(self, repeat: Repeat) -> Loop:
        loop = fold(self._facts, repeat, _can_unroll)
        for stack in (*loop.stacked_in, *loop.stacked_out):
            if not (stack.item.is_array or python_type(stack.item)):
                raise UnfoldableError(f"it gathers values of type {stack.item}")
        return loop

    def _outermost(self, loop: Loop) -> None:
        code, values = self._code, self._values
        code.scope = _scope(loop.repeat.loop)
        for symbol, table in loop.reads:
            values[symbol.id] = Text(_zeros(symbol.meta)) if table[0] == NONE else values[table[0]]
        for stack in loop.stacked_in:
            ids = stack.ids[0].tolist()
            if max(ids) < 0:
                # The ids of inputs count down.
                self._reversed.add(stack.symbol.id)
                ids.reverse()
            items = [values[symbol_id] for symbol_id in ids]
            stacked = call("jnp.stack" if stack.item.is_array else "jnp.array", [items])
            values[stack.symbol.id] = code.let(_plural(code.hints.get(items[0])), stacked)
        for stack in loop.stacked_out:
            values[stack.symbol.id] = code.let(
                _plural(stack.symbol.name), _zeros(stack.symbol.meta)
            )
        self._loop(loop, [], "0")
        values.update((int(table[0]), values[symbol.id]) for symbol, table in loop.finals)
        for stack in loop.stacked_out:
            for position, symbol_id in enumerate(stack.ids[0].tolist()):
                item = _typed(f"{values[stack.symbol.id]}[{position}]", stack.item)
                values[symbol_id] = code.let(stack.symbol.name, item, is_cheap=True)

    def _loop(self, loop: Loop, around: list[counters.Counter], execution: str) -> None:
        code, values, scope = self._code, self._values, _scope(loop.repeat.loop)
        code.scope = scope
        values.update((inner.id, values[outer.id]) for inner, outer in loop.links)
        spares = {
            s._node.operands[0].id
            for s in loop.instructions
            if isinstance(s, Statement) and slices.function_of(s._node) is windows.copy_border
        }
        carries = [carry for carry in loop.carries if carry.symbol.id not in spares]
        values.update(dict.fromkeys(spares, Text("None")))
        stacks = [i.stack for inner in loop.loops() for i in inner.instructions if type(i) is Put]
        state = [*(carry.symbol for carry in carries), *stacks]
        hints = [_carried_name(c.following, c.symbol) for c in carries]
        hints += [_plural(stack.name) for stack in stacks]
        initial = [values[c.initial.id] if c.initial else _zeros(c.symbol.meta) for c in carries]
        initial += [values[stack.id] for stack in stacks]
        counter = counters.counter_of(code, loop.repeat, len(around))
        tables = [table[loop.repeat.firsts] for table in loop.counters[:-1]]
        first, count = (
            counters.spell(code, series, around, tables, execution)
            for series in (loop.first, loop.count)
        )
        position = counter.variable + f" - {counter.start}" * bool(counter.start)
        needed_values, self._needs_values = self._needs_values, False
        with code.nested(scope) as body:
            inside = self._bind(state, hints)
            whole = inside[0] if len(inside) == 1 else code.variable("state")
            if len(inside) > 1:
                code.assign(packed(inside), whole)
            self._body(
                loop, [*around, counter], position if first == "0" else f"{first} + {position}"
            )
            following = [*(carry.following for carry in carries), *stacks]
            result = parse(packed([values[symbol.id] for symbol in following]))
        name = code.variable("body")
        code.body.append(Function(name, [counter.variable, whole], body, result, scope))
        stop = f"{count} + {counter.start}" if counter.start else count
        if loop.count.slopes is not None:
            stop = counters.affine(loop.count, around, counter.start)
        driver = f"lax.fori_loop({counter.start}, {stop}"
        if self._needs_values or any(
            not s.meta.is_array and not python_type(s.meta) for s in state
        ):
            driver, self._needs_values = f"_python_loop({counter.start}, {stop}", True
        elif not loop.repeat.is_uniform:
            limit = counter.start + int(loop.repeat.counts.max())
            driver = f"_bounded_loop({counter.start}, {stop}, {limit}"
        self._needs_values |= needed_values
        target = packed(self._bind(state, hints)) if state else None
        code.assign(target, f"{driver}, {name}, {packed(initial)})", is_fixed=True)

    def _bind(self, symbols: Sequence[Symbol], hints: Sequence[str]) -> list[Text]:
        names = [self._code.variable(hint) for hint in hints]
        self._values.update(zip((symbol.id for symbol in symbols), names, strict=True))
        return names

    def _body(self, loop: Loop, around: list[counters.Counter], execution: str) -> None:
        """Rows are picked first and put last, so that they do not split the user's functions."""
        code, values, scope = self._code, self._values, self._code.scope
        picks, numbers = [i for i in loop.instructions if type(i) is Pick], dict(loop.series)
        for at, pick in enumerate(picks):
            if pick.stack.id in self._reversed:
                last = pick.stack.meta.shape[0] - 1
                if type(pick.position) is not Symbol:
                    picks[at] = pick._replace(position=last - pick.position)
                    continue
                picks[at] = pick._replace(position=(own := loop.register_like(pick.position)))
                numbers[own] = Series.fit(last - numbers[pick.position].table, loop.counters)
        for symbol, series in numbers.items():
            text = counters.spell(code, series, around, loop.counters, execution)
            hint = code.hints.get(text, "n") if series.table.dtype.kind == "i" else "value"
            values[symbol.id] = code.let(
                hint, text, is_cheap=series.slopes is not None or "_number" not in text
            )

        def row(position: Any) -> str:
            return str(values[position.id]) if type(position) is Symbol else literal(position)

        for pick in picks:
            stack = values[pick.stack.id]
            item = _typed(f"{stack}[{row(pick.position)}]", pick.symbol.meta)
            values[pick.symbol.id] = code.let(short_name(pick.symbol.name), item, is_cheap=True)
        for instruction in loop.instructions:
            if isinstance(instruction, Statement):
                self._statement(instruction)
            elif isinstance(instruction, Loop):
                self._loop(instruction, around, execution)
        code.scope = scope
        for put in (i for i in loop.instructions if type(i) is Put):
            text = f"{values[put.stack.id]}.at[{row(put.position)}].set({values[put.symbol.id]})"
            values[put.stack.id] = code.let(_plural(put.stack.name), text)


def _carried_name(*symbols: Symbol) -> str:
    names = (symbol.name for symbol in reversed(symbols))
    return next((short_name(name) for name in names if name and name[0] != "%"), "carried")


def _plural(name: str | None) -> str:
    return f"all_{short_name(name)}" if name and not name.startswith("%") else "stacked"


def _typed(text: str, meta: MetaInfo) -> str:
    """For a row of a stack, which has a strong type."""
    if kind := python_type(meta):
        return f"_number({text}, {kind})"
    return f"_weak({text})" if meta.weak_type else text


def _zeros(meta: MetaInfo) -> str:
    if not meta.is_array and not meta.shape:
        return {"bool": "False", "int": "0", "float": "0.0", "complex": "0j"}.get(
            meta.dtype, "None"
        )
    if jnp.issubdtype(dtype_of(meta), jax.dtypes.prng_key):
        key = Text(literal(jnp.zeros((), meta.dtype)))
        return call("jnp.broadcast_to", [key, meta.shape])
    return call("jnp.zeros", [meta.shape, dtype_of(meta)])


def _scope(statement: Statement) -> tuple[Group, ...]:
    """Layers of one class, such as `Dense_0` and `Dense_1`, may share a function."""
    return tuple(
        Group(
            (s.id, s.indices),
            re.sub(r"_\d+$", "", s.name) if s.kind == "layer" else s.name.rpartition(".")[2],
        )
        for s in statement._chain()[:-1]
        if s.kind in ("call", "layer")
    )


def _can_unroll(repeat: Repeat) -> bool:
    count = int(repeat.counts[0]) * len(list(rows_of(repeat.body)))
    return repeat.is_uniform and count <= _LONGEST_UNROLLED
