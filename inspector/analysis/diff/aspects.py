"""In what a statement differs from its partner."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from inspector.analysis.diff import arguments
from inspector.analysis.diff.alignment import Alignment
from inspector.analysis.diff.outline import Item, operation_of, unnumbered
from inspector.analysis.diff.programs import Programs
from inspector.analysis.diff.report import Aspect
from inspector.analysis.diff.wiring import Wiring
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.statement import TRANSPOSED
from inspector.ir.text import BINARY_SIGNS

_LABELS = ("jax.named_scope", "numpy.errstate")
"""Contexts that change no result."""
_MOST_RESULTS = 3


class Finding(NamedTuple):
    aspect: Aspect
    text: str
    is_inherited: bool = False


def is_derived(node: Node) -> bool:
    """Whether JAX made it from a forward statement, unlike the statements of a custom rule."""
    is_made = node.operation.rule == TRANSPOSED or node.operation.name == "recompute"
    return node.backward and (is_made or node.operation.style == "group" or bool(node.body))


class Aspects:
    """Ask it in program order: what many statements share is a cause only at the first."""

    def __init__(self, alignment: Alignment, wiring: Wiring, programs: Programs) -> None:
        self._alignment, self._wiring, self._programs = alignment, wiring, programs
        self._told: set[Any] = set()
        self._literals: dict[tuple[int, int], list[arguments.Altered]] = {}

    def of_leaves(self, old: Item, new: Item) -> list[Finding]:
        a, b = old.node, new.node
        if is_derived(a) and is_derived(b):
            found = [*_operation(a, b), *self._results(a, b, follows=True)]
            return [finding._replace(is_inherited=True) for finding in found]
        found = [*_operation(a, b)]
        is_other_call = bool(found) and a.operation.style != b.operation.style
        follows = self.have_other_types(old, new)
        if not is_other_call:
            found += self.operands(old, new)
            found += (
                Finding("constant", altered.text, follows and altered.may_be_a_size)
                for altered in self._constants(a, b)
            )
        if arguments.is_resized(a, b):
            # What follows from the number of arrays is told by that.
            text = f"takes {len(old.reads):,} → {len(new.reads):,} arrays"
            found = [own for own in found if not own.is_inherited]
            return [*found, Finding("operand", text, self._wiring.has_gaps)]
        settings = [*self.settings(a, b)]
        follows = follows or bool(found or settings)
        return [*found, *settings, *self._results(a, b, follows=follows)]

    def _constants(self, old: Node, new: Node) -> list[arguments.Altered]:
        found = arguments.differences(old, new, self._programs)
        if found or not (arguments.is_recovered(old) or arguments.is_recovered(new)):
            return found
        # A folded loop has the equations of its first iteration only.
        if (old.id, new.id) not in self._literals:
            self._literals[old.id, new.id] = list(arguments.literal_differences(old, new))
        return self._literals[old.id, new.id]

    def have_other_types(self, old: Item, new: Item) -> bool:
        ours, theirs = ([s.meta for s in item.node.symbols()] for item in (old, new))
        return ours != theirs and sorted(map(_type, ours)) != sorted(map(_type, theirs))

    def operands(self, old: Item, new: Item) -> Iterator[Finding]:
        a, b = old.node, new.node
        is_mixed = arguments.is_recovered(a) != arguments.is_recovered(b)
        if is_mixed and (a.span.text == b.span.text or a.operation.style != "operator"):
            # Which operand of a cached statement is which is partly a guess.
            pairs = _namesakes(old.reads, new.reads)
        else:
            pairs = list(arguments.operand_pairs(a, b))
        for ours, theirs in pairs[: -1 if b.backward else None]:
            source = self._alignment.new.origin(theirs)
            if self._wiring.is_rewired(ours, theirs):
                is_shifted = self._wiring.has_gaps and arguments.is_opaque(b)
                yield Finding("operand", self.rewiring(ours, theirs), is_shifted)
            elif source.id < 0 and ours.meta != theirs.meta and source.id not in self._told:
                before = self._alignment.old.origin(ours)
                if before.id < 0 and _type(before.meta) != _type(source.meta):
                    self._told.add(source.id)
                    yield from _types(f"{source.name}: ", before.meta, source.meta, False)

    def rewiring(self, old: Symbol, new: Symbol) -> str:
        before, after = old.name, new.name
        if before == after or "%" in (before[:1], after[:1]):
            sides = zip((self._alignment.old, self._alignment.new), (old, new), strict=True)
            before, after = (_source(o.makers.get(o.origin(s).id), o.origin(s)) for o, s in sides)
        return f"takes {after} instead of {before}"

    def settings(self, old: Node, new: Node) -> Iterator[Finding]:
        is_same = old.settings.jax == new.settings.jax and not (old.contexts or new.contexts)
        if is_same or "nowhere" in (old.place, new.place):
            return
        before, after = settings_of(old), settings_of(new)
        names = before.keys() & after.keys() if before["library"] != after["library"] else None
        for name in before | after:
            if before.get(name) != after.get(name) and (names is None or name in names):
                text = f"{name}: {before.get(name, 'none')} → {after.get(name, 'none')}"
                yield Finding("setting", text, text in self._told)
                self._told.add(text)

    def _results(self, old: Node, new: Node, *, follows: bool) -> list[Finding]:
        found: list[Finding] = []
        for symbol in new.outputs:
            before = self._alignment.to_old.get(symbol.id)
            if before is not None and before.meta is not symbol.meta:
                name = f"{symbol.name}: " * (len(new.outputs) > 1 and symbol.name[:1] != "%")
                found += _types(name, before.meta, symbol.meta, follows)
        is_guess = "nowhere" in (old.place, new.place) and len(old.outputs) + len(new.outputs) > 2
        if is_guess:
            ours, theirs = ({_type(s.meta) for s in node.outputs} for node in (old, new))
            return [] if ours <= theirs or theirs <= ours else found[:_MOST_RESULTS]
        return found[:_MOST_RESULTS]


def _type(meta: MetaInfo) -> str:
    return meta.text


def _types(label: str, old: MetaInfo, new: MetaInfo, is_inherited: bool) -> Iterator[Finding]:
    if old.text != new.text:
        text = f"{label}{old.text} → {new.text}"
        if old.dtype != new.dtype:
            yield Finding("dtype", text, is_inherited)
        if old.shape != new.shape or old.dtype == new.dtype:
            yield Finding("shape", text, is_inherited)


def _operation(old: Node, new: Node) -> Iterator[Finding]:
    before, after = operation_of(old), operation_of(new)
    if before == after:
        return
    is_mixed = arguments.is_recovered(old) != arguments.is_recovered(new)
    # A cached function's statement may go by the name of the variable that held its function.
    if not (is_mixed or is_derived(new)) or old.span.text != new.span.text:
        yield Finding("operation", f"{_sign(old)} → {_sign(new)}")


def _sign(node: Node) -> str:
    name = node.operation.name
    if node.operation.style != "operator":
        return name
    return (
        BINARY_SIGNS[name[1:]] + "=" if name[1:] in BINARY_SIGNS else BINARY_SIGNS.get(name, name)
    )


def settings_of(node: Node) -> dict[str, Any]:
    contexts = [c.text for c in node.contexts if c.name not in _LABELS and not _sets_a_flag(c.name)]
    return {
        "library": "JAX" if node.settings.jax else "NumPy",
        "context": ", ".join(contexts) or "none",
        **{name: str(value) for name, value in node.settings.jax},
    }


def _sets_a_flag(name: str) -> bool:
    """Its effect is among the settings."""
    return name.startswith("jax.") and name != "jax.default_device"


def _namesakes(old: Sequence[Symbol], new: Sequence[Symbol]) -> list[tuple[Symbol, Symbol]]:
    """The inputs that both read, each alone of its name."""
    ours, theirs = ([unnumbered(s.name) if s.id < 0 else "" for s in own] for own in (old, new))
    return [
        (old[ours.index(name)], symbol)
        for name, symbol in zip(theirs, new, strict=True)
        if name and ours.count(name) == theirs.count(name) == 1
    ]


def _source(maker: Item | None, symbol: Symbol) -> str:
    if maker is None or not maker.computes:
        return symbol.name
    span, indices = maker.statement.span, maker.statement.indices
    return f"`{span.one_line(40)}` of line {span.line}" + f" {list(indices)}" * bool(indices)
