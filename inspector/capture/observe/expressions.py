"""What happens when a hook sees a value: find its shadow, and note the names that it gets."""

from __future__ import annotations

import functools
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from inspector.capture.observe.activation import Activation
from inspector.capture.observe.uses import Uses
from inspector.capture.operations.measures import Measuring
from inspector.capture.operations.stops import with_copies
from inspector.capture.rewrite.sites import Kind, Site, Use
from inspector.capture.state.provenance import Operand, shadow_for
from inspector.ir import tree as trees
from inspector.ir.meta import is_array
from inspector.ir.nodes import Symbol
from inspector.ir.origins import is_user_module
from inspector.ir.tree import PLAIN_TYPES

if TYPE_CHECKING:
    from inspector.capture.observe.observer import Observer

_CODE_HOLDERS = (types.FunctionType, types.MethodType, functools.partial)
# Looking a member up in its enum takes as long as a call.
_NAME, _CALL, _OPERATOR, _ATTRIBUTE = Kind.NAME, Kind.CALL, Kind.OPERATOR, Kind.ATTRIBUTE
_BIND, _KEEP = Kind.BIND, Use.KEEP
_new_tuple = tuple.__new__


class Expressions:
    def __init__(self, observer: Observer) -> None:
        self.uses = Uses(observer)
        self._observer = observer
        self._provenance = observer.provenance
        self._table = observer.provenance.tracked.by_id
        self._graph = observer.graph
        self._variables = observer.variables
        self._begin = observer.beginnings.begin
        self._known_types: set[type] = {*PLAIN_TYPES, types.ModuleType}

    def see(self, site: Site, frame: types.FrameType, value: Any, getter: Any) -> Any:
        observer, kind = self._observer, site.kind
        self._graph.hooks_since_array += 1
        scope = site.scope
        activation = observer.cell if scope.kind == "cell" else observer.activations.get(id(frame))
        if activation is None or (activation.scope is not scope and scope.kind != "cell"):
            activation = observer.activation(site, frame)
            if activation is None:
                observer.lose_sight_once()
                return value
        if type(value) is tuple and type(observer.stack[-1]) is Measuring:
            # JAX arrays of one shape share this tuple, and so would share its shadows.
            value = (*value,)
        if kind is _NAME:
            is_simple = site.storage == "local" and not activation.shadows
            shadow = None if is_simple else self._load(activation, site, frame, value, getter)
        elif kind is _OPERATOR or kind is _CALL:
            if getattr(observer.stack[-1], "stops_gradients", False):
                value = with_copies(self._provenance, value)
            shadow = observer.pop(site, value)
        elif kind is _BIND:
            shadow = self._bound(activation, site, frame, value, getter)
        else:
            shadow = self._other(activation, site, value)
        if type(value) not in self._known_types:
            self._meet(value)
        given, operand = value, _new_tuple(Operand, (value, shadow))
        if site.use is _KEEP:
            activation.slots[site.slot or site] = operand
        elif site.binds is not None:
            self.bind(activation, site.binds, frame, operand, None)
            if kind is _CALL and type(value) is not np.ndarray:
                self.name_results(activation, site.binds.name, value)
        else:
            value = self.uses.by_name[site.use._name_](activation, site, operand)
        if site.begins is not None:
            if site.begins in activation.spreading:
                activation.spreading[site.begins] = True
            elif type(given) is not types.ModuleType or site.begins.kind is not _ATTRIBUTE:
                self._begin(activation, site.begins)
        if site.opens is not None:
            observer.open_loop(activation, site.opens, given)
        if site.ends_iteration is not None:
            observer.next_iteration(activation, site.ends_iteration)
        return value

    def _other(self, activation: Activation, site: Site, value: Any) -> Symbol | None:
        kind = site.kind
        if kind is _ATTRIBUTE:
            shadow, call, owner = None, site.parent, activation.slots[site.operands[0]].value
            if type(owner) is not types.ModuleType:
                shadow = self._observer.pop(site, value)
            elif is_array(value) and value not in self._provenance.tracked:
                self._variables.read(vars(owner), site.name, value, site.span)
            elif self._variables.on_read is not None and is_user_module(owner):
                self._variables.on_read(vars(owner), site.name, Operand(value))
            if call is None or call.operands[0] is not site or call.kind is not _CALL:
                activation.slots.pop(site.operands[0], None)
            return shadow
        if kind is Kind.DISPLAY:
            self._display(activation, site, value)
        elif kind is Kind.FORMAT:
            return self._observer.pop(site, value)
        elif kind is Kind.CHOICE:
            return shadow_for(activation.slots.pop(site, None), value)
        elif kind is Kind.COMPREHENSION:
            self._observer.close_loop(activation, site)
        return None

    def _meet(self, value: Any) -> None:
        """Hook the user's code before Python or a library can call it unseen."""
        kind = type(value)
        self._observer.follower.meet(value)
        if kind not in _CODE_HOLDERS and not issubclass(kind, type):
            self._known_types.add(kind)

    def _load(
        self, activation: Activation, site: Site, frame: types.FrameType, value: Any, getter: Any
    ) -> Symbol | None:
        if site.storage == "global":
            return self._variables.read(frame.f_globals, site.name, value, site.span)
        if site.storage == "cell":
            return self._provenance.recall(getter.__closure__[0], None, value)
        return shadow_for(activation.shadows.get(site.name), value)

    def read_unseen(
        self, activation: Activation, site: Site, frame: types.FrameType, getter: Any
    ) -> None:
        """A class body is about to read this variable, if it exists."""
        try:
            if site.storage == "global":
                value = frame.f_globals[site.name]
            else:
                value = getter() if getter else activation.shadows[site.name].value
        except (KeyError, NameError):
            return
        if not callable(value):
            operand = Operand(value, self._load(activation, site, frame, value, getter))
            self._provenance.steer(operand, site.span)

    def _display(self, activation: Activation, site: Site, value: Any) -> None:
        operands = activation.take_all(site.operands)
        if site.spreads:
            operands = self.uses.spread_out(site.operands, operands)
        if not any(operand.shadow for operand in operands):
            return
        level = trees.open_level(value)
        for position, operand in enumerate(operands):
            if level is None or len(level.keys) != len(operands):
                self._provenance.drop_shadow(operand, site.span)
            elif operand.shadow is not None:
                self._provenance.remember(value, level.keys[position], operand)

    def _bound(
        self, activation: Activation, site: Site, frame: types.FrameType, value: Any, getter: Any
    ) -> Symbol | None:
        operand = (
            activation.take(site.operands[0])
            if site.operands
            else activation.binding.pop(site.name, None)
        )
        if operand is None or operand.value is not value:
            starred = activation.binding.pop(f"*{site.name}", None)
            if starred is not None:
                self._provenance.remember_items(value, starred.value)
            operand = _new_tuple(Operand, (value, None))
        self.bind(activation, site, frame, operand, getter)
        return operand.shadow

    def bind_item(
        self, activation: Activation, site: Site, frame: types.FrameType, item: Operand
    ) -> None:
        if type(item.value) not in self._known_types:
            self._meet(item.value)
        self.bind(activation, site, frame, item, None)

    def bind(
        self,
        activation: Activation,
        site: Site,
        frame: types.FrameType,
        operand: Operand,
        getter: Any,
    ) -> None:
        if site.storage == "global":
            self._variables.bind(frame.f_globals, site.name, operand, site.span)
        elif site.storage == "cell":
            self._provenance.remember(getter.__closure__[0], None, operand)
        elif operand.shadow is not None:
            activation.shadows[site.name] = operand
        elif activation.shadows:
            activation.shadows.pop(site.name, None)
        if operand.shadow is not None or id(operand.value) in self._table:
            self.name(activation, site.name, operand)

    def name(self, activation: Activation, name: str, operand: Operand) -> None:
        tracked = self._table.get(id(operand.value))
        symbol = operand.shadow or (tracked.symbol if tracked else None)
        if symbol is not None and not symbol.name and symbol.id > activation.older_symbols:
            symbol.name = name

    def name_results(self, activation: Activation, name: str, value: Any) -> None:
        has_news = not is_array(value) and self._graph.newest > activation.older_symbols
        if has_news and trees.open_level(value) is not None:
            self.name_parts(activation, name, value)

    def name_parts(self, activation: Activation, name: str, value: Any) -> None:
        """Name the new arrays in a structure, as in `grads['w']`."""
        leaves: list[trees.Leaf] = []
        tree = trees.flatten(value, leaves, self._provenance.open_argument)
        for path, leaf in zip(trees.paths(tree, name), leaves, strict=True):
            self.name(activation, path, Operand(leaf.value))
