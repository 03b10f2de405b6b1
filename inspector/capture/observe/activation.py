"""What the hooks remember about one running function, cell or generator."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from inspector.capture.rewrite.sites import Scope, Site
from inspector.capture.state.provenance import Operand
from inspector.ir.nodes import Context, Node

if TYPE_CHECKING:
    from inspector.capture.observe.layers import OpenLayer
    from inspector.capture.operations.pending import Pending
    from inspector.capture.operations.regions import Region
    from inspector.capture.state.loops import OpenLoop


@dataclasses.dataclass(eq=False, slots=True)
class Activation:
    """A suspending scope has no group and no loops: its statements go where it is resumed."""

    scope: Scope
    frame_id: int = 0
    group: Node | None = None
    caller: Pending | None = None
    region: Region | None = None
    layer: OpenLayer | None = None
    slots: dict[Site, Any] = dataclasses.field(default_factory=dict)
    """Operands that wait for the rest of their expression."""
    shadows: dict[str, Operand] = dataclasses.field(default_factory=dict)
    binding: dict[str, Operand] = dataclasses.field(default_factory=dict)
    """What the running assignment gives to each name."""
    assigned: Operand | None = None
    stores_left: int = 0
    updating: list[tuple[Site, Operand]] = dataclasses.field(default_factory=list)
    """The old value in a running `a[i] += v`."""
    spreading: dict[Site, bool] = dataclasses.field(default_factory=dict)
    """Calls that wait for the items of a `*` argument, and whether for nothing else."""
    loops: dict[Site, OpenLoop] = dataclasses.field(default_factory=dict)
    iterables: dict[Site, Any] = dataclasses.field(default_factory=dict)
    """What each running `for` iterates over."""
    item_shadows: dict[Site, Iterator[Operand]] = dataclasses.field(default_factory=dict)
    """For a `for` over a sequence with shadows, the items that are yet to come."""
    contexts: dict[Site, Context] = dataclasses.field(default_factory=dict)
    result: Operand | None = None
    older_symbols: int = -1
    """Symbols up to this id were made by earlier statements, and keep their names."""

    def take(self, site: Site) -> Operand:
        operand: Operand = site.constant or self.slots.pop(site)
        return operand

    def take_all(self, sites: tuple[Site, ...]) -> list[Operand]:
        take = self.slots.pop
        return [site.constant or take(site) for site in sites]

    def end_store(self) -> None:
        self.stores_left -= 1
        if self.stores_left <= 0:
            self.assigned = None

    def forget_expression(self) -> None:
        """An exception cut an expression short; its operands must not be kept alive."""
        self.slots.clear()
        self.binding.clear()
        self.updating.clear()
        self.spreading.clear()
        self.assigned = None
