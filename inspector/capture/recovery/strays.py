"""Put back the steps that differentiation moved out of their `checkpoint` or `scan`.

They keep the traceback that they had in there, which says nothing of the callers.
"""

from __future__ import annotations

import bisect
import collections
from typing import Any

from inspector.capture.recovery.steps import Entry, Step, Value
from inspector.rules import jax_internals


def restore(steps: list[Step]) -> list[Step]:
    checkpoints: dict[Any, dict[Entry, Step]] = collections.defaultdict(dict)
    scans = set()
    for step in steps:
        if entry := _entry(step):
            kind = jax_internals.equation_transform(entry.equation)
            if kind == "checkpoint" and step.transposes:
                checkpoints[_origin(step)].setdefault(entry, step)
            elif kind == "scan" and "jvp" in step.passes:
                scans.add(_origin(step))
    if not (checkpoints or scans):
        return steps
    strays = [step for step in steps if _may_stray(step)]
    hoisted = [step for step in strays if _origin(step) in scans]
    steps, moved = _return_to_scans(steps, hoisted)
    for origin, calls in checkpoints.items():
        own = [step for step in strays if _origin(step) == origin and step not in moved]
        own = [step for step in own if "jvp" in step.passes]
        _return_to_checkpoints(own, list(calls.values()))
    return steps


def _entry(step: Step) -> Entry | None:
    """The jaxpr that its own traceback begins in."""
    own = step.levels[step.inherited :]
    return own[0].entries[-1] if own and own[0].entries else None


def _origin(step: Step) -> Any:
    return step.stack.root, step.levels[step.inherited].place.function


def _may_stray(step: Step) -> bool:
    if step.transposes or len(step.levels) == step.inherited:
        return False
    entry, function = _entry(step), step.levels[step.inherited].place.function
    if entry is None:
        return True
    is_scan = jax_internals.equation_transform(entry.equation) == "scan"
    is_named = entry.signature.name.strip("<>") == function.method
    # Behind a wrapper the function has another name, but then it is not the traceback's root.
    is_wrapped = step.stack.root is not None and step.stack.root.co_name == entry.signature.name
    return not (is_named or is_wrapped or (is_scan and not step.levels[step.inherited].is_users))


def _adopt(stray: Step, native: Step, entries: tuple[Entry, ...]) -> None:
    """Give it the callers of a step that is still inside the same function."""
    start = min(stray.inherited, native.inherited)
    own = stray.levels[stray.inherited :]
    first = native.levels[native.inherited]._replace(place=own[0].place)
    callers = [level._replace(entries=()) for level in native.levels[start : native.inherited]]
    way = [*callers, first._replace(entries=entries)]
    way[0] = way[0]._replace(entries=way[0].entries or own[0].entries)
    stray.stack = stray.stack._replace(levels=(*stray.levels[:start], *way, *own[1:]))


def _return_to_checkpoints(strays: list[Step], calls: list[Step]) -> None:
    """The backward pass still has each call of the checkpoint, last call first."""
    tracebacks = [jax_internals.traceback_of(stray.equation) for stray in strays]
    starts = [
        position
        for position, traceback in enumerate(tracebacks)
        if traceback == tracebacks[0]
        and strays[position].equation.primitive is strays[0].equation.primitive
    ]
    # A call may pass its first line several times.
    starts = starts[:: max(len(starts) // len(calls), 1)]
    for position, stray in enumerate(strays):
        call = min(bisect.bisect_right(starts, position), len(calls))
        _adopt(stray, calls[-call], ())


def _return_to_scans(steps: list[Step], strays: list[Step]) -> tuple[list[Step], set[Step]]:
    """Each goes ahead of its first reader in the body, and of what was written after it."""
    if not strays:
        return steps, set()
    readers: dict[Value, list[tuple[Step, Value]]] = collections.defaultdict(list)
    for step in steps:
        for value in () if step.transposes else step.inputs:
            readers[value.source or value].append((step, value))
    steps, moved = list(steps), set[Step]()
    homes: dict[Step, Step] = {}
    for stray in reversed(strays):
        found = [pair for value in stray.outputs for pair in readers[value]]
        inside = [(s, v) for s, v in found if s in homes or (v.source and _entry(s))]
        inside = [(s, v) for s, v in inside if _origin(homes.get(s, s)) == _origin(stray)]
        if not inside:
            if not any(not s.entries for s, _ in found):
                # Only the backward pass reads it.
                steps.remove(stray)
                moved.add(stray)
            continue
        reader = min((step for step, _ in inside), key=steps.index)
        home = homes[stray] = homes.get(reader, reader)
        entries = home.levels[home.inherited].entries
        entries[-1].hoisted.update(value for _, value in inside)
        _adopt(stray, home, entries)
        stray.depth = home.depth
        steps.remove(stray)
        position = steps.index(reader)
        while _is_written_after(steps[position - 1], stray, home.inherited):
            position -= 1
        steps.insert(position, stray)
        moved.add(stray)
    return steps, moved


def _is_written_after(step: Step, stray: Step, depth: int) -> bool:
    if len(step.levels) <= depth or step.levels[depth].entries != stray.levels[depth].entries:
        return False
    ranks = [[level.place.rank for level in s.levels[depth:]] for s in (step, stray)]
    return ranks[0] > ranks[1]
