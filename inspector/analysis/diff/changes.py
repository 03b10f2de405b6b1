"""From an alignment to the list of changes."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence

from inspector.analysis.diff import cached
from inspector.analysis.diff.alignment import Alignment
from inspector.analysis.diff.aspects import Aspects, Finding, is_derived, settings_of
from inspector.analysis.diff.outline import Item, descend, operation_of, unnumbered
from inspector.analysis.diff.programs import Programs, operands_in_place
from inspector.analysis.diff.report import Change, Kind
from inspector.analysis.diff.wiring import Wiring
from inspector.ir.nodes import Node
from inspector.ir.statement import Statement
from inspector.ir.text import counted
from inspector.rules.staged.programs import program_of

_MOST_DETAILS = 4


class Changes:
    def __init__(self, alignment: Alignment, wiring: Wiring) -> None:
        self.by_item: dict[Item, Change] = {}
        """For the items of the new program that are, or lie in, something added or changed."""
        self._alignment, self._wiring = alignment, wiring
        self._programs = Programs()
        self._aspects = Aspects(alignment, wiring, self._programs)
        self._found: dict[Hashable, Change] = {}
        self._positions: dict[int, float] = {}
        self._order = {item: n for n, item in enumerate(descend(alignment.new.items))}
        self._noted = 0
        self._counts: dict[Node, int] = {}
        self._same: set[Item] = set()
        """The old transforms whose jaxprs are those of their partners."""
        self._unseen = cached.unseen(alignment.old) | cached.unseen(alignment.new)
        self._explained: set[Item] = set()
        """The old transforms from which something was removed."""
        self._holders: set[Item] = set()
        """The items with a partner or with one inside."""
        for outline in (alignment.old, alignment.new):
            for item in descend(outline.items):
                holder = item if item.partner else None
                while holder is not None and holder not in self._holders:
                    self._holders.add(holder)
                    holder = holder.parent
        self._visit_old(alignment.old.items, None)
        self._visit_new(alignment.new.items)
        self._outputs()

    def listed(self) -> list[Change]:
        return sorted(self._found.values(), key=lambda change: self._positions[id(change)])

    def _is_same(self, old: Item, new: Item) -> bool:
        a, b = old.node, new.node
        ours, theirs = program_of(a), program_of(b)
        if not (ours and theirs) or self._programs.difference(ours, theirs) is not None:
            return False
        # Inference changes the types, and may keep the jaxpr.
        pairs = list(operands_in_place(a, b))
        typed = (*pairs, *zip(a.outputs, b.outputs, strict=False))
        if any(x.meta.text != y.meta.text for x, y in typed) or settings_of(a) != settings_of(b):
            return False
        return not any(itertools.starmap(self._wiring.is_rewired, pairs))

    def _visit_old(self, items: Sequence[Item], around: Item | None) -> None:
        """`around` is the innermost new item whose partner holds them."""
        beside = None
        neighbours = []
        for item in reversed(items):
            beside = item.partner or beside
            neighbours.append(beside)
        last = None
        for item, following in zip(items, reversed(neighbours), strict=True):
            partner = item.partner
            if partner is None:
                self._alone(item, "removed", following or last or around)
                if item in self._holders:
                    self._visit_old(item.children, following or last or around)
                continue
            last = partner
            if item.role == "transform" and self._is_same(item, partner):
                self._same.add(item)
            elif item.children:
                noted = self._noted
                self._visit_old(item.children, partner)
                if item.role == "transform" and self._noted > noted:
                    self._explained.add(item)

    def _visit_new(self, items: Sequence[Item]) -> None:
        for item in items:
            old = item.partner
            if old is None:
                self._alone(item, "added", item)
                if item in self._holders:
                    self._visit_new(item.children)
            elif item.role == "leaf":
                self._changed(old, item, self._aspects.of_leaves(old, item))
            elif item.role == "transform":
                self._transform(old, item)
            else:
                noted = self._noted
                self._visit_new(item.children)
                if item.role == "layer" and self._noted == noted:
                    self._layer(old, item)

    def _layer(self, old: Item, new: Item) -> None:
        """A class may have been renamed. One with other source in it is another kind of layer."""
        before, after = old.node.operation.name, new.node.operation.name
        ours, theirs = ({c.keys[1] for c in own.children if c.computes} for own in (old, new))
        if before != after and ours != theirs:
            self._changed(
                old, new, [Finding("operation", f"{before} → {after}", new.node.backward)]
            )

    def _transform(self, old: Item, new: Item) -> None:
        noted, a, b = self._noted, old.node, new.node
        if old not in self._same:
            self._visit_new(new.children)
        found = []
        if operation_of(a) != operation_of(b):
            found.append(Finding("operation", f"{a.operation.name} → {b.operation.name}"))
        ours, theirs = program_of(a), program_of(b)
        if ours and theirs and not found and self._noted == noted and old not in self._explained:
            # No statement inside tells it: an option, a result, or a constant of a cached function.
            found += self._aspects.operands(old, new)
            if not found and (text := self._programs.difference(ours, theirs)):
                found.append(Finding("constant", text, self._aspects.have_other_types(old, new)))
        self._changed(old, new, found)

    def _changed(self, old: Item, new: Item, found: Sequence[Finding]) -> None:
        if not found:
            return
        is_inherited = all(finding.is_inherited for finding in found)
        if is_inherited and new.node.implicit:
            return
        texts = list(dict.fromkeys(finding.text for finding in found))
        if len(texts) > _MOST_DETAILS:
            texts[_MOST_DETAILS:] = [f"and {len(texts) - _MOST_DETAILS:,} more"]
        change = Change(
            "changed",
            old.statement,
            new.statement,
            tuple(texts),
            tuple(dict.fromkeys(finding.aspect for finding in found)),
            is_inherited,
        )
        self.by_item[new] = self._note(change, new, [new])

    def _alone(self, item: Item, kind: Kind, place: Item | None) -> None:
        """A group that only regroups statements which both have is no change."""
        is_wrapper = item in self._holders
        if is_wrapper and item.role != "transform":
            return
        leaves = [inner for inner in descend([item]) if inner.computes]
        if not is_wrapper and all(map(self._is_silent, leaves)):
            return
        subject = item
        if item.role == "iteration":
            subject = next((c for c in item.children if not c.node.implicit), item.children[0])
        size = counted(sum(not leaf.node.implicit for leaf in leaves), "statement")
        if is_wrapper:
            details = [f"{item.statement.name}, around statements that both have"]
        elif item.role == "iteration":
            index, loop = subject.statement.indices[-1], item.statement
            details = [f"iteration {index} of `{loop.name}`, with {size}"]
            if item.parent and (before := item.parent.partner):
                pair = (loop, before.statement)[:: 1 if kind == "removed" else -1]
                counts = list(map(self._count, pair))
                details += ["{:,} → {:,} iterations".format(*counts)] * (counts[0] != counts[1])
        else:
            details = [size] if item.children else [s.meta.text for s in item.node.outputs[:1]]
        old, new = (subject.statement, None) if kind == "removed" else (None, subject.statement)
        is_inherited = is_derived(subject.node) and all(leaf.node.backward for leaf in leaves)
        change = Change(kind, old, new, tuple(details), inherited=is_inherited)
        places = [] if place is None else place.children if place.role == "iteration" else [place]
        change = self._note(change, place, places if kind == "added" else places[:1])
        if kind == "added" and not is_wrapper:
            self.by_item.update(dict.fromkeys(leaves, change))

    def _count(self, loop: Statement) -> int:
        """Each iteration that one trace lacks asks, and counting goes through all the others."""
        if loop._node not in self._counts:
            self._counts[loop._node] = loop.count
        return self._counts[loop._node]

    def _is_silent(self, leaf: Item) -> bool:
        """Whether it only keeps a view in step, or the other trace could not have seen it."""
        node = leaf.node
        is_view = node.implicit and any(symbol.meta.is_array for symbol in node.outputs)
        return is_view or leaf in self._unseen

    def _note(self, change: Change, at: Item | None, places: Sequence[Item]) -> Change:
        """The iterations of one place in the source share a change."""
        self._noted += 1
        chain = change.statement._chain()
        source = [(s.span, s.backward) for s in chain]
        name = unnumbered(change.statement.name)
        key = change.kind, change.aspects, change.inherited, name, *source
        known = self._found.setdefault(key, change)
        if known is change:
            last = len(self._order)
            self._positions[id(change)] = self._order[at] - (change.new is None) / 2 if at else last
        else:
            known.count += 1
        known.places += (item.statement for item in places)
        return known

    def _outputs(self) -> None:
        """The same statements may leave another value in a variable."""
        alignment = self._alignment
        before, after = (
            dict(alignment.old.ir._outputs_by_path()),
            dict(alignment.new.ir._outputs_by_path()),
        )
        is_alone = not self._found
        for path in before | after:
            old, new = before.get(path), after.get(path)
            text = ""
            if old and new and self._wiring.is_rewired(old, new):
                text = f"the output {path} {self._aspects.rewiring(old, new)}"
            elif is_alone and not (old and new) and _is_returned(path):
                text = f"it is {'now' if new else 'no longer'} the output {path}"
            ours = alignment.old.makers.get(old.id) if old else None
            theirs = alignment.new.makers.get(new.id) if new else None
            theirs = theirs or (ours.partner if ours else None)
            if text and theirs and theirs.partner:
                self._changed(theirs.partner, theirs, [Finding("result", text)])


def _is_returned(path: str) -> bool:
    """A key that is an object goes by its address, which says nothing in another process."""
    return path.startswith("result") and "[<" not in path
