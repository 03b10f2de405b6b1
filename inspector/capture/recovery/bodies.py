"""Turn calls and iterations into the nodes that the hooks would have recorded."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Sequence
from typing import Any

from inspector.capture import repeats
from inspector.capture.recovery import backward, batching, callees, layers, leaves, rows
from inspector.capture.recovery.blocks import OpenLoops, with_blocks
from inspector.capture.recovery.nesting import Activation, Visit
from inspector.capture.recovery.parameters import Arguments, bind_parameters
from inspector.capture.recovery.sources import Loop, Place
from inspector.capture.recovery.steps import Entry, Step, Value
from inspector.capture.recovery.transforms import TransformCall
from inspector.capture.recovery.variables import Variables, symbols_in
from inspector.capture.state.graph import Graph
from inspector.ir.nodes import Context, Node, Operation, Symbol
from inspector.ir.origins import is_user_file
from inspector.ir.source import Span


@dataclasses.dataclass
class Caller:
    """Where statements go, and what is known there."""

    nodes: list[Node]
    contexts: tuple[Context, ...]
    variables: Variables | None = None
    layer: layers.Instance | None = None


class Bodies:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._transforms: dict[Visit, Node] = {}

    def fill(self, node: Node, visit: Visit, arguments: Arguments, caller: Caller) -> Any:
        """Add the functions that a transform called to its body. Returns the last one's result."""
        caller = dataclasses.replace(caller, nodes=node.body)
        result = None
        for step in visit.own_steps:
            # Such as the `convert_element_type` of a `cond`'s predicate.
            for value in step.outputs if step.inputs and not step.entries else ():
                value.source = step.inputs[0]
        steps = visit.steps()
        batching.unbatch(visit, arguments)
        for part in _with_empty_branches(visit):
            if isinstance(part, Activation):
                result = self._call(part, node.span, arguments, caller)
            else:
                name = part.signature.name.strip("<>")
                group = Node("call", Operation(name, "group"), node.span, contexts=caller.contexts)
                bind_parameters(self._graph, group, None, [part], arguments, steps)
                node.body.append(group)
        return result

    def _call(
        self, activation: Activation, span: Span, arguments: Arguments, caller: Caller
    ) -> Any:
        level = activation.level
        function = level.place.function
        group = Node("call", Operation(function.name, "group"), span, contexts=caller.contexts)
        caller.nodes.append(group)
        is_region = bool(level.transforms or level.entries)
        steps = activation.steps() if is_region else []
        with bind_parameters(self._graph, group, level, level.entries, arguments, steps) as values:
            variables = Variables(function, values, self._graph.newest)
            variables.unnamed = caller.variables.unnamed if caller.variables else set()
            variables.unnamed.update(symbol for symbol in group.outputs if not symbol.name)
            instance = layers.instance(level, arguments, caller.layer)
            if instance is not None and "self" in function.parameters[:1]:
                values["self"] = instance.owner
            inside = Caller(group.body, caller.contexts, variables, instance)
            self._visits(activation, inside)
            result = variables.finish()
        if instance is not None and instance is not caller.layer:
            layers.make_layer(group, instance, caller.layer)
        if function.suspends:
            # A generator's statements lie among those of the code that takes its items.
            caller.nodes[-1:] = group.body
            return next((node.outputs[0] for node in group.body[-1:] if node.outputs), None)
        if not level.is_users:
            repeats.loop_repeats(group.body)
        return result

    def _visits(self, activation: Activation, caller: Caller) -> None:
        variables = caller.variables
        assert variables is not None
        shows_loops = activation.level.is_users and not variables.function.suspends
        loops = OpenLoops(self._graph, variables, caller.nodes, is_shown=shows_loops)
        all_rows: dict[Loop, Visit] = {}
        for visit in _without_partial_sums(activation.visits):
            place = visit.place
            assert place is not None
            found = caller.contexts + with_blocks(place)
            for loop, index in loops.move_to(visit, caller.contexts):
                if index and loop in all_rows:
                    self._rows(all_rows[loop], index, Caller(loops.nodes, found, variables))
            inside = Caller(loops.nodes, found, variables, caller.layer)
            variables.advance(place)
            if rows.takes_rows(visit):
                self._rows(visit, visit.iterations[-1] if place.takes_next_item else None, inside)
                all_rows.update({place.loops[-1]: visit} if visit.has_all_rows else {})
                continue
            result = variables.results[place.node] = self._visit(visit, place, inside)
            if place.takes_next_item and type(result) is Symbol:
                variables.take_rows(place.node, [result], is_one_row=True)
        loops.close()

    def _rows(self, visit: Visit, index: int | None, caller: Caller) -> None:
        assert caller.variables is not None
        for node in rows.row_statements(self._graph, visit, index, caller.variables):
            node.contexts = caller.contexts
            caller.nodes.append(node)

    def _visit(self, visit: Visit, place: Place, caller: Caller) -> Any:
        activations = visit.activations
        if not activations and not visit.backward:
            return self._leaf(visit.own_steps, place, caller)
        if not activations and visit.forward is None:
            # The derivative of a library's function.
            return self._leaf(visit.steps(), place, caller)
        arguments = Arguments.of_call(place.node, caller.variables)
        if visit.forward or any(a.level.transforms or a.level.entries for a in activations):
            return self._transform(visit, place, arguments, caller)
        results = []
        for part in visit.parts:
            if not isinstance(part, Activation):
                results.append(self._leaf(part, place, caller))
            elif layers.is_helper(part.level, arguments, caller.layer):
                results.append(self._leaf(part.steps(), place, caller))
            else:
                given = arguments.for_level(part.level)
                results.append(self._call(part, place.span, given, caller))
        is_reduced = "reduce" in place.span.text.partition("(")[0]
        if is_reduced or not activations[0].level.is_mapped:
            return results[-1]
        steps = visit.steps()
        leaves.note_parts(steps)
        returned = {symbol for result in results for _, symbol in symbols_in(result)}
        values = [v for step in steps for v in step.outputs if v.symbol in returned]
        return self._result(values, caller)

    def _leaf(self, steps: Sequence[Step], place: Place, caller: Caller) -> Any:
        usage = callees.usage(place, steps)
        if len(steps) > 1 and usage.operation.style == "function":
            leaves.note_parts(steps)
        node, results = leaves.leaf(self._graph, usage, place.span, steps, caller.variables)
        node.contexts = caller.contexts
        caller.nodes.append(node)
        return self._result(results, caller)

    def _result(self, values: Sequence[Value], caller: Caller) -> Any:
        if caller.variables is not None:
            paths = {value.symbol: value.path for value in values if value.symbol and value.path}
            caller.variables.result_paths.update(paths)
        return leaves.as_result(values)

    def _transform(self, visit: Visit, place: Place, arguments: Arguments, caller: Caller) -> Any:
        label = "pullback"
        if visit.forward is None:
            name = visit.activations[0].level.place.function.name
            label = callees.transform_label(place, visit.transforms, name)
        call = TransformCall(self._graph, visit, arguments, label, place.span)
        node = self._transforms[visit] = call.node
        node.contexts = caller.contexts
        caller.nodes.append(node)
        returned = self.fill(node, visit, arguments, caller)
        forward = self._transforms[visit.forward or visit]
        backward.add_passes(self._graph, node, forward, visit.backward, {})
        results, value = call.finish(returned)
        self._result(results, caller)
        return value


def _with_empty_branches(visit: Visit) -> list[Activation | Entry]:
    """A branch that only returns its operand has no steps."""
    parts: list[Activation | Entry] = list(visit.activations)
    for step in visit.own_steps:
        for position, entry in enumerate(step.entries):
            is_shown = any(entry in a.level.entries for a in visit.activations)
            if not is_shown and is_user_file(entry.signature.file):
                parts.insert(position, entry)
    return parts


def _without_partial_sums(visits: list[Visit]) -> list[Visit]:
    """`sum(x for ...)` is one statement, after those of all its items."""
    last: dict[Any, Visit] = {}
    kept: list[Visit] = []
    for visit in visits:
        node = visit.place and visit.place.node
        if any(isinstance(part, ast.GeneratorExp) for part in getattr(node, "args", ())):
            earlier = last.get((node, visit.iterations))
            if earlier is not None and not earlier.activations:
                kept.remove(earlier)
                visit.parts[:0] = earlier.parts
            last[node, visit.iterations] = visit
        kept.append(visit)
    return kept
