"""Spell a statement that has a rule: naturally where that agrees with the rule, else by jaxpr."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.statement import Statement
from inspector.ir.tree import build, leaves_of
from inspector.rules import registry
from inspector.rules.arrays import selections
from inspector.rules.jax_internals import bind_equation
from inspector.runtime.loops.lowering import BlockLowering, dtype_of
from inspector.runtime.running.evaluation import LoweringError
from inspector.runtime.source import agreement, exactness, jaxprs, proposals, settings
from inspector.runtime.source.code import (
    Code,
    Text,
    UnspellableError,
    blanks,
    filled,
    packed,
)
from inspector.runtime.source.literals import call, literal, place, python_type
from inspector.runtime.source.naming import identifier
from inspector.runtime.source.tidying import SET_ONCE

_GATHERING = registry.expand("numpy jax.numpy: array asarray stack")


class Selected(NamedTuple):
    """The variables for what a mask selects: see `selections.Selection`."""

    values: Text
    mask: Text
    axis: int
    types: tuple[Any, Any]


class NoRuleError(UnspellableError):
    """Its rule does not take traced values."""


class StatementWriter:
    """`values` has the variable for each symbol, by id."""

    def __init__(
        self, code: Code, values: dict[int, Any], *, is_wide: bool, has_jumps: bool
    ) -> None:
        self._has_jumps = has_jumps
        self._masks: dict[tuple[int, str], tuple[Text, list[Any]]] = {}
        self._code, self._values, self._is_wide = code, values, is_wide
        self._jaxprs = jaxprs.JaxprWriter(code)
        self._spellings: dict[Any, str | None] = {}

    def write(self, statement: Statement) -> None:
        node, code = statement._node, self._code
        symbols = list(dict.fromkeys(node.symbols()))
        with settings.entered(node, is_wide=self._is_wide) as code.contexts:
            operands, types = self._operands(node, symbols)
            if _only_gathers(node):
                texts = dict(zip((symbol.id for symbol in symbols), operands, strict=True))
                (items,), _ = proposals.arguments(node, texts)
                text = call("jnp.array", [list(items), node.outputs[0].meta.dtype])
                self._values[node.outputs[0].id] = code.let(node.outputs[0].name, text)
                return
            rule, shapes = self._rule(statement, symbols, types)
            count = len(jax.tree.leaves(shapes))
            self._conditions(statement, rule, count, operands)
            if selections.involves(node):
                self._masked(node, symbols, operands, rule, shapes[0])
                return
            outputs = [code.variable(symbol.name) for symbol in node.outputs]
            self._values.update(zip((symbol.id for symbol in node.outputs), outputs, strict=True))
            if not outputs:
                return
            texts = dict(zip((symbol.id for symbol in symbols), blanks(len(symbols)), strict=True))
            proposed = (proposals.for_jax if node.settings.jax else proposals.for_numpy)(
                node, texts
            )
            spelling = self._choose(node, list(proposed), rule, count)
            if spelling is None:
                code.assign(packed(outputs), self._by_jaxpr(node, rule, count, operands))
            elif node.returned is None or node.writes:
                if not node.settings.jax:
                    spelling = exactness.protected(node, spelling, texts, has_jumps=self._has_jumps)
                code.assign(packed(outputs), filled(spelling, operands))
            else:
                self._unpack(node, filled(spelling, operands), outputs)

    def _operands(self, node: Node, symbols: list[Symbol]) -> tuple[list[Text], list[Any]]:
        """As the statement's settings see them."""
        operands, types = list[Text](), list[Any]()
        is_narrowed = self._is_wide and not jax.config.jax_enable_x64  # type: ignore[attr-defined]
        for symbol in symbols:
            value, meta = self._values[symbol.id], symbol.meta
            if isinstance(value, Selected):
                operands += value[:2]
                types += value.types
                continue
            if meta.is_sized_by_data or not (meta.is_array or python_type(meta)):
                raise NoRuleError(f"it takes a {meta}")
            if is_narrowed and not meta.is_array:
                value = Text(f"_number({value}, {python_type(meta)})")
            elif is_narrowed and dtype_of(meta) != meta.dtype:
                value = Text(call(f"{value}.astype", [dtype_of(meta)]))
            operands.append(value)
            types.append(type_of(meta))
        return operands, types

    def _rule(self, statement: Statement, symbols: list[Symbol], types: list[Any]) -> Any:
        """Its jaxpr, which gives its results and then its conditions, and the results' shapes."""

        def lower(*arguments: Any) -> Any:
            given, values, masks = iter(arguments), {}, dict[str, Any]()
            for symbol in symbols:
                value = self._values[symbol.id]
                values[symbol.id] = next(given)
                if isinstance(value, Selected):
                    mask = masks.setdefault(value.mask, next(given))
                    values[symbol.id] = selections.Selection(values[symbol.id], mask, value.axis)
            lowering = BlockLowering(values, is_nested=False)
            return list(lowering.apply(statement)), lowering.conditions

        try:
            rule, (shapes, _) = jax.make_jaxpr(lower, return_shape=True)(*types)
        except LoweringError as error:
            raise NoRuleError(str(error.__cause__).partition("\n")[0]) from error
        return rule, shapes

    def _choose(self, node: Node, proposed: list[str], rule: Any, count: int) -> str | None:
        key = node.operation.rule, node.settings, node.contexts, node.picks, *proposed
        key += (*rule.in_avals, *rule.out_avals)
        if key not in self._spellings:
            self._spellings[key] = next(_agreeing(node, proposed, rule, count), None)
        return self._spellings[key]

    def _unpack(self, node: Node, text: str, outputs: Sequence[str]) -> None:
        assert node.returned is not None
        picked = dict(zip(node.picks, outputs, strict=True))
        targets = [picked.get(n) or self._code.variable("_") for n in range(node.returned)]
        self._code.assign(f"({', '.join(targets)},)", text)

    def _by_jaxpr(self, node: Node, rule: Any, count: int, operands: Sequence[Text]) -> str:
        types = rule.out_avals[:count]

        def shape(parts: list[Text]) -> str:
            is_weak = (aval.weak_type and bool(node.settings.jax) for aval in types)
            return packed([f"_weak({x})" if w else x for x, w in zip(parts, is_weak, strict=True)])

        return self._jaxprs.apply(_label(node), rule, operands, rule.jaxpr.outvars[:count], shape)

    def _conditions(
        self, statement: Statement, rule: Any, count: int, operands: list[Text]
    ) -> None:
        node, conditions = statement._node, rule.jaxpr.outvars[count:]
        if not conditions:
            return
        indices = list(_indices(node))
        if len(indices) == len(conditions):
            for index, size in indices:
                arguments = [self._values[index.id], size, place(statement)]
                self._code.effect(call("_check_index", arguments))
            return
        if (holds_always := _constant_truth(rule, conditions)) is not None:
            if not holds_always:
                raise NoRuleError("its rule does not cover these constants")
            return
        name = f"{_label(node)}_is_safe"
        holds = self._jaxprs.apply(name, rule, operands, conditions, " & ".join)
        message = f"NumPy would raise, or give another result, in {place(statement)}"
        self._code.effect(call("_check", [Text(holds), message]))

    def _masked(
        self, node: Node, symbols: list[Symbol], operands: list[Text], rule: Any, shape: Any
    ) -> None:
        code, (output,) = self._code, node.outputs
        types = rule.out_avals
        proposed = list(_for_masks(node, symbols, self._values, types[0]))
        spelling = self._choose(node, proposed, rule, len(jax.tree.leaves(shape)))
        text = filled(spelling, operands) if spelling else self._by_jaxpr(node, rule, 1, operands)
        self._values[output.id] = values = code.let(output.name, text)
        if isinstance(shape, selections.Selection):
            mask = self._mask(rule, operands)
            self._values[output.id] = Selected(values, mask, shape.axis, tuple(types[:2]))

    def _mask(self, rule: Any, operands: list[Text]) -> Text:
        """The variable for a rule's second result. Equal masks get one, and so need no check."""
        code, result = self._code, rule.jaxpr.outvars[1]
        given = dict(zip(rule.jaxpr.invars, operands, strict=True))
        if result in given:
            return given[result]
        (first, *others), _ = jaxprs.live_equations(rule.jaxpr, [result])
        if first.primitive.name == "reshape" and not others:
            text = f"{given[first.invars[0]]}.ravel()"
        else:
            text = self._jaxprs.apply("selected", rule, operands, [result])
        # The body is kept, so that no other gets its id.
        if (key := (id(code.body), text)) not in self._masks:
            self._masks[key] = code.let("selected", text), code.body
        return self._masks[key][0]


def type_of(meta: MetaInfo) -> Any:
    is_weak = meta.weak_type or (not meta.is_array and meta.dtype != "bool")
    return jax.ShapeDtypeStruct(meta.shape, dtype_of(meta), weak_type=is_weak)  # type: ignore[no-untyped-call]


def _only_gathers(node: Node) -> bool:
    """Whether it stacks a list of like items. That needs no trial, however long the list is."""
    if node.operation.name not in _GATHERING or node.contexts or selections.involves(node):
        return False
    args, kwargs = build(node.form, iter(node.operands))
    meta = node.outputs[0].meta
    if kwargs or len(args) != 1 or type(args[0]) not in (list, tuple) or meta.weak_type:
        return False
    return len(args[0]) > 1 and all(
        type(item) is Symbol
        and (item.meta.shape, dtype_of(item.meta)) == (meta.shape[1:], meta.dtype)
        for item in args[0]
    )


def _label(node: Node) -> str:
    name = node.operation.name
    return identifier(name if node.kind == "transform" else name.rpartition(".")[2])


def _agreeing(node: Node, proposed: list[str], rule: Any, count: int) -> Iterator[str]:
    """`count` of the rule's outputs are results. Of a selection, only its values are spelled."""
    probes, names = agreement.Probes(rule, count), blanks(len(rule.in_avals))
    for text in proposed:
        tried = text.replace(f"].{SET_ONCE}(", "].set(")
        if node.returned is not None and not node.writes:
            items = "".join(f"jnp.asarray(parts[{pick}]), " for pick in node.picks)
            tried = f"(lambda parts: ({items}) if len(parts) == {node.returned} else ())({tried})"
        found = agreement.traced(tried, names, rule.in_avals)
        if found is None or len(found.out_avals) != len(node.outputs):
            continue
        is_typed_alike = all(
            (a.shape, a.dtype, a.weak_type)
            == (b.shape, b.dtype, b.weak_type and bool(node.settings.jax))
            for a, b in zip(found.out_avals, rule.out_avals, strict=False)
        )
        if is_typed_alike and (
            agreement.is_same_program(found, rule)
            or (not node.settings.jax and probes.agree(found))
        ):
            yield text


def _for_masks(
    node: Node, symbols: list[Symbol], values: dict[int, Any], result: Any
) -> Iterator[str]:
    """What is not selected is replaced before each operation, as the rule does."""
    names = iter(blanks(2 * len(symbols)))
    plain, masks, firsts = dict[int, str](), dict[int, str](), dict[str, str]()
    for symbol in symbols:
        plain[symbol.id] = next(names)
        if isinstance(value := values[symbol.id], Selected):
            after = ", None" * (value.types[0].ndim - value.axis - 1)
            mask = firsts.setdefault(value.mask, next(names))
            masks[symbol.id] = f"{mask}[:{after}]" if after else mask
    with contextlib.suppress(UnspellableError):
        args, _ = proposals.arguments(node, plain)
        if node.operation.name == "getitem":
            yield from (literal(args[0]), call(f"{args[0]}.reshape", [result.shape]))
        elif node.operation.name == "setitem" and type(args[1]) is Text:
            array, mask, given = map(literal, args)
            for new in (given, f"{given}.reshape({array}.shape)"):
                yield from (
                    f"jnp.where({mask}{end}, {new}, {array})" for end in ("", "[..., None]")
                )
        for filler in ("1", "0"):
            texts = plain | {k: f"jnp.where({m}, {plain[k]}, {filler})" for k, m in masks.items()}
            yield from proposals.for_numpy(node, texts) if masks else ()


def _indices(node: Node) -> Iterator[tuple[Symbol, int]]:
    """The symbols in a NumPy subscript, with their axes' sizes, if they are all that may fail."""
    if node.operation.rule not in ("ndarray.getitem", "ndarray.setitem") or selections.involves(
        node
    ):
        return
    (array, index, *_), _ = build(node.form, iter(node.operands))
    parts = [part for part in (index if type(index) is tuple else (index,)) if part is not None]
    symbols = [leaf for leaf in leaves_of(index) if type(leaf) is Symbol]
    if type(array) is not Symbol or any(s.meta.dtype in (bool, "bool") for s in symbols):
        return
    if any(type(part) not in (Symbol, slice, int, type(...)) for part in parts):
        return
    sizes = iter(array.meta.shape)
    for part in parts:
        count = len(array.meta.shape) - len(parts) + 1 if part is Ellipsis else 1
        taken = [next(sizes) for _ in range(count)]
        if type(part) is Symbol:
            yield part, math.prod(taken)


def _constant_truth(rule: Any, conditions: Sequence[Any]) -> bool | None:
    """Whether they hold, if that does not depend on the operands."""
    known = dict(zip(rule.jaxpr.constvars, rule.consts, strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else known.get(atom)

    for equation in jaxprs.live_equations(rule.jaxpr, conditions)[0]:
        operands, first = list(map(read, equation.invars)), equation.outvars[0]
        given = [operand for operand in operands if operand is not None]
        if len(given) == len(operands):
            known.update(zip(equation.outvars, bind_equation(equation, operands), strict=True))
        elif (
            equation.primitive.name == "or" and first.aval.dtype == bool and any(map(np.all, given))
        ):
            known[first] = np.ones(first.aval.shape, bool)
    found = list(map(read, conditions))
    return None if any(value is None for value in found) else all(map(np.all, found))
