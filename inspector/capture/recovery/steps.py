"""A jaxpr as one sequence of steps, through every inner jaxpr that holds visible code."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from jax.extend import core

from inspector.capture.recovery.stacks import CALLBACK, Level, Stack, Stacks
from inspector.ir.nodes import Symbol
from inspector.rules import jax_internals
from inspector.rules.custom import scopes as custom
from inspector.rules.jax_internals import InlinedCall, Inner


@dataclasses.dataclass(eq=False, slots=True)
class Value:
    """A variable of a jaxpr, in one call of that jaxpr."""

    aval: Any
    source: Value | None = None
    """What it stands for, if it gets no symbol of its own."""
    symbol: Symbol | None = None
    last_read: int = -1
    """The index of the last step that reads it, other than in a derivative of its own pass."""
    transposes: int = 0
    path: str | None = None
    """Where it is in its function's result: `[1]['w']`."""
    part: str | None = None
    """Where the array that it was computed from, shape for shape, is in its structure."""
    batch_sizes: tuple[int, ...] = ()
    """The axes that `vmap` added, which the user's function did not see."""


@dataclasses.dataclass(eq=False)
class Entry:
    """One call of an inner jaxpr."""

    equation: Any
    signature: jax_internals.Signature
    parameters: list[Value]
    hoisted: set[Value] = dataclasses.field(default_factory=set)
    """Parameters that its function computed itself, before differentiation moved that out."""
    results: list[Value | None] = dataclasses.field(default_factory=list)
    siblings: list[Entry] = dataclasses.field(default_factory=list)
    """All branches of its equation."""


@dataclasses.dataclass(eq=False, slots=True)
class Step:
    equation: Any
    stack: Stack
    scopes: tuple[str, ...]
    passes: tuple[str, ...]
    """The transforms in its name stack."""
    transposes: int
    """How many backward passes it is in."""
    inputs: list[Value]
    outputs: list[Value]
    depth: int
    """How many jaxprs lie around it."""
    inherited: int
    """How many of its levels come from the equations around it."""
    entries: Sequence[Entry] = ()
    """If it has any, the steps of its jaxprs come just before it."""
    index: int = 0

    @property
    def levels(self) -> tuple[Level, ...]:
        return self.stack.levels

    @property
    def is_saved_constant(self) -> bool:
        """Such as the zeros of a backward pass, which JAX makes out of order."""
        is_constant = not (self.inputs or self.entries or self.transposes) and "jvp" in self.passes
        return is_constant and bool(self.outputs) and self.outputs[0].last_read < 0


@dataclasses.dataclass(frozen=True)
class Around:
    """What the equations of an inner jaxpr inherit."""

    stack: Stack = dataclasses.field(default_factory=Stack)
    entries: tuple[Entry, ...] = ()
    """Those that were entered since the last visible frame."""
    scopes: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()
    depth: int = 0
    _joined: dict[int, Stack] = dataclasses.field(default_factory=dict, init=False)

    def join(self, inner: Stack) -> Stack:
        """`inner` is one of those that `Stacks` keeps, and so has its id for good."""
        if id(inner) not in self._joined:
            self._joined[id(inner)] = self._join(inner)
        return self._joined[id(inner)]

    def _join(self, inner: Stack) -> Stack:
        outer = self.stack
        if not inner.levels:
            transforms = outer.transforms + inner.transforms
            return Stack(outer.levels, outer.library or inner.library, transforms, inner.root)
        first = inner.levels[0]
        if not (self.entries or outer.levels):
            return inner
        is_mapped = any(jax_internals.maps_over_a_tree(code) for code, _ in outer.library)
        # What lies between a jaxpr and its function is the transform's own wrapping.
        own = first.transforms if first.transforms != (CALLBACK,) else ()
        first = first._replace(
            transforms=outer.transforms + own,
            is_mapped=(first.is_mapped and own == first.transforms) or is_mapped,
            is_direct=False,
            entries=self.entries,
        )
        levels = (*outer.levels, first, *inner.levels[1:])
        return Stack(levels, inner.library, inner.transforms, inner.root)

    def enter(self, step: Step, entry: Entry) -> Around:
        stack, kind = step.stack, jax_internals.equation_transform(step.equation)
        # A custom rule shows in the frames as well as in its equation.
        is_named = kind.startswith("custom") and stack.transforms[-1:] == (kind,)
        stack = stack._replace(transforms=stack.transforms + (() if is_named else (kind,)))
        entries = self.entries if len(stack.levels) == len(self.stack.levels) else ()
        return Around(stack, (*entries, entry), step.scopes, step.passes, self.depth + 1)


class Flattening:
    def __init__(self, stacks: Stacks, constant: Callable[[Any], Symbol | None]) -> None:
        self.stacks = stacks
        self._constant = constant
        self._is_visible: dict[Any, bool] = {}

    def steps(
        self, inner: Inner, parameters: Sequence[Value], around: Around
    ) -> tuple[list[Step], list[Value | None]]:
        """The steps of a jaxpr, and its results."""
        jaxpr = inner.jaxpr
        values = dict(zip(jaxpr.invars, parameters, strict=True))
        for variable, constant in zip(jaxpr.constvars, inner.constants, strict=False):
            values[variable] = Value(variable.aval, symbol=self._constant(constant))

        def read(atom: Any) -> Value | None:
            if not isinstance(atom, core.Literal):
                return values.get(atom)
            is_array = getattr(atom.aval, "shape", ())
            return Value(atom.aval, symbol=self._constant(atom.val)) if is_array else None

        steps: list[Step] = []
        for equation in jaxpr.eqns:
            step = self.step(equation, around)
            step.inputs = [value for atom in equation.invars if (value := read(atom))]
            step.outputs = [Value(v.aval, transposes=step.transposes) for v in equation.outvars]
            values.update(zip(equation.outvars, step.outputs, strict=True))
            if self.holds_visible_code(equation):
                steps += self._expand(step, around, read)
            steps.append(step)
        return steps, [read(atom) for atom in jaxpr.outvars]

    def step(self, equation: Any, around: Around) -> Step:
        scopes, passes = jax_internals.name_stack(equation)
        inherited = len(around.stack.levels)
        traceback = jax_internals.traceback_of(equation)
        for scope in scopes:
            if type(scope) is InlinedCall and custom.as_label(scope):
                traceback = scope.traceback
                break
            if type(scope) is InlinedCall:
                around = dataclasses.replace(
                    around, stack=around.join(self.stacks.read(scope.traceback))
                )
        stack = around.join(self.stacks.read(traceback))
        scopes, passes = around.scopes + scopes, around.passes + passes
        return Step(
            equation,
            stack,
            scopes,
            passes,
            passes.count("transpose"),
            [],
            [],
            around.depth,
            inherited,
        )

    def _expand(
        self, step: Step, around: Around, read: Callable[[Any], Value | None]
    ) -> list[Step]:
        entries: list[Entry] = []
        branches: list[list[Step]] = []
        for inner in jax_internals.inner_jaxprs(step.equation):
            pairs = zip(inner.jaxpr.invars, inner.operands, strict=True)
            parameters = [Value(variable.aval, read(atom)) for variable, atom in pairs]
            entry = Entry(step.equation, jax_internals.signature(inner.jaxpr), parameters)
            steps, results = self.steps(inner, parameters, around.enter(step, entry))
            entry.results, entry.siblings = results if inner.gives_results else [], entries
            for result, path in zip(results, entry.signature.results or (), strict=False):
                if result is not None:
                    result.path = path
            entries.append(entry)
            branches.append(steps)
        step.entries = entries
        # A backward pass is read from its end.
        return [s for steps in (branches[::-1] if step.transposes else branches) for s in steps]

    def holds_visible_code(self, equation: Any) -> bool:
        if custom.labels_on(equation):
            return False
        return any(self._has_visible(inner.jaxpr) for inner in jax_internals.inner_jaxprs(equation))

    def _has_visible(self, jaxpr: Any) -> bool:
        if jaxpr not in self._is_visible:
            self._is_visible[jaxpr] = any(
                self.stacks.read(jax_internals.traceback_of(equation)).levels
                or any(map(is_mark, jax_internals.name_stack(equation)[0]))
                or self.holds_visible_code(equation)
                for equation in jaxpr.eqns
            )
        return self._is_visible[jaxpr]


MARK = "statement#"
"""Begins the name scope of a recorded statement that is staged again."""


def is_mark(scope: str) -> bool:
    return scope.startswith(MARK)


def note_reads(steps: list[Step], results: Sequence[Value | None]) -> None:
    """Number the steps, and tell each value its last reader."""
    for value in filter(None, results):
        value.last_read = len(steps)
    for index in reversed(range(len(steps))):
        step = steps[index]
        step.index, transposes = index, step.transposes
        for value in step.inputs:
            if value.last_read < index and transposes <= value.transposes:
                value.last_read = index
        for entry in step.entries:
            for outer, inner in zip(step.outputs, entry.results, strict=False):
                if inner is not None and outer.last_read >= 0:
                    inner.last_read = max(inner.last_read, index)
