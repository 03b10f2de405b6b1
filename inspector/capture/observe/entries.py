"""A function is entered or left: its group, its parameters, and its result."""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from inspector.capture.library.boundary import LibraryCall
from inspector.capture.observe.activation import Activation
from inspector.capture.observe.layers import OpenLayer
from inspector.capture.operations.grids import OnGrid
from inspector.capture.operations.pending import Pending
from inspector.capture.operations.recorded import Recorded
from inspector.capture.operations.regions import (
    WRAPPER,
    is_callback,
    library_arguments,
    parameter_value,
)
from inspector.capture.operations.staged import Staged
from inspector.capture.repeats import loop_repeats
from inspector.capture.rewrite.sites import Kind, Site
from inspector.capture.state.provenance import Operand, shadow_for
from inspector.frameworks import layers
from inspector.ir.nodes import Node
from inspector.ir.source import Span

if TYPE_CHECKING:
    from inspector.capture.observe.observer import Observer


class Entries:
    def __init__(self, observer: Observer) -> None:
        self.in_library: dict[int, Activation] = {}
        """By frame, the libraries' functions that have a group: layers, and JAX's callbacks."""
        self._observer = observer
        self._graph = observer.graph

    def enter(self, site: Site, frame: types.FrameType, values: Sequence[Any]) -> None:
        observer, expressions = self._observer, self._observer.expressions
        activation = observer.activations[id(frame)] = Activation(site.scope, id(frame))
        activation.older_symbols = self._graph.newest
        given = list(map(parameter_value, values, site.operands))
        arguments: dict[str, Operand] = {}
        if self._graph.hoisting is not None:
            observer.calls.stager.note_entry(frame.f_code)
        if site.scope.kind == "function":
            activation.layer = self._layer(given, frame.f_code)
            caller = self._open(activation, site, frame.f_code)
            if isinstance(caller, OnGrid):
                caller.given(given)
            arguments = caller.entered(frame.f_code) if caller else {}
            if isinstance(caller, Staged) and activation.group is not None:
                activation.region = caller.begin_region(site, activation.group, given)
        for parameter, value, getter in zip(site.operands, given, values, strict=True):
            operand = Operand(value, shadow_for(arguments.get(parameter.name), value))
            expressions.bind(activation, parameter, frame, operand, getter)
            if type(value) is tuple and f"{parameter.name}[0]" in arguments:
                items = [arguments[f"{parameter.name}[{i}]"] for i in range(len(value))]
                observer.provenance.remember_items(value, items)
            if activation.region is not None:
                expressions.name_parts(activation, parameter.name, value)

    def leave(self, site: Site, activation: Activation) -> None:
        observer = self._observer
        observer.unwind_to(activation)
        caller, result = activation.caller, activation.result or Operand(None)
        if isinstance(caller, Staged) and activation.region is not None:
            caller.end_region(activation.region, result)
        observer.close_top(None)
        if activation.region is None and not (caller and caller.returned(result)):
            observer.hand_over(result, activation.group.span if activation.group else site.span)

    def may_group(self, site: Site) -> bool:
        return site.scope.kind == "layer" or isinstance(self._observer.top, Staged)

    def enter_library(self, site: Site, frame: types.FrameType, values: Sequence[Any]) -> None:
        observer, top = self._observer, self._observer.top
        is_layer = site.scope.kind == "layer" and not isinstance(top, Recorded)
        layer = self._layer(values, frame.f_code) if is_layer else None
        is_region = isinstance(top, Staged) and is_callback(frame)
        if layer is None and not is_region:
            return
        activation = self.in_library[id(frame)] = Activation(site.scope, id(frame), layer=layer)
        activation.older_symbols = self._graph.newest
        self._open(activation, site, frame.f_code)
        group = activation.group
        if is_region and isinstance(top, Staged) and group is not None:
            activation.region = top.begin_region(site, group, library_arguments(site, values))
            if site.scope.kind != "layer":
                call = LibraryCall(observer.provenance, group.span, site.scope.name)
                observer.push(call, Site(-1, Kind.CALL, group.span, site.scope, 0))

    def note_result(self, frame: types.FrameType, value: Any) -> None:
        if (activation := self.in_library.get(id(frame))) is not None:
            activation.result = Operand(value)

    def leave_library(self, frame: types.FrameType) -> None:
        activation = self.in_library[id(frame)]
        self._observer.unwind_to(activation)
        caller, group = activation.caller, activation.group
        if isinstance(caller, Staged) and activation.region is not None:
            caller.end_region(activation.region, activation.result or Operand(None))
        self._observer.close_top(None)
        if group is not None and activation.layer is not None:
            loop_repeats(group.body)
        elif group is not None:
            _become_the_one_group(group)

    def name_in_layer(self, name: str, value: Any) -> None:
        top = self._observer.top
        if isinstance(top, Activation):
            self._observer.expressions.name(top, name, Operand(value))

    def _layer(self, values: Sequence[Any], code: types.CodeType) -> OpenLayer | None:
        """A layer's methods that call each other make one group."""
        if not (values and layers.framework_of(type(values[0]))):
            return None
        if not layers.is_layer_method(type(values[0]), code):
            return None
        running = (o.layer for o in reversed(self._observer.stack) if isinstance(o, Activation))
        parent = next(filter(None, running), None)
        return None if parent and parent.module is values[0] else OpenLayer(values[0], parent)

    def _open(self, activation: Activation, site: Site, code: types.CodeType) -> Pending | None:
        graph, top = self._graph, self._observer.top
        caller = activation.caller = top if isinstance(top, Pending) else None
        span = caller.site.span if caller and caller.site else site.span
        if isinstance(caller, Staged) or not graph.is_too_deep:
            activation.group = self._group(activation, span, code)
        graph.open(activation.group.body if activation.group else graph.current)
        self._observer.stack.append(activation)
        return caller

    def _group(self, activation: Activation, span: Span, code: types.CodeType) -> Node:
        layer = activation.layer
        if layer is None:
            is_users = activation.scope.kind == "function"
            return self._graph.group("call", activation.scope.name if is_users else WRAPPER, span)
        method = "" if code.co_name == "__call__" else f".{code.co_name}"
        group = self._graph.group("layer", type(layer.module).__name__ + method, span)
        is_direct = isinstance(activation.caller, Pending) and span.text.count("(") == 1
        text = span.text.partition("(")[0].removesuffix(method) if is_direct else ""
        group.operands = (layer.name(self._observer.provenance, text),)
        return group


def _become_the_one_group(wrapper: Node) -> None:
    """A framework's wrapper between JAX and a function or a layer is not worth a level."""
    groups = [node for node in wrapper.body if node.kind in ("call", "layer")]
    if len(groups) == 1:
        (inner,), position = groups, wrapper.body.index(groups[0])
        wrapper.body[position : position + 1] = inner.body
        wrapper.kind, wrapper.operation = inner.kind, inner.operation
        wrapper.operands += inner.operands
