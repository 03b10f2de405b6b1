"""The places in rewritten code that call a hook, and what is known about each beforehand."""

from __future__ import annotations

import dataclasses
import enum
import itertools
from typing import Any, Literal, TypeAlias

from inspector.ir.source import Span

# Functions hold the hooks among their constants, so that they survive cloudpickle. IPython
# compiles cells itself, so those find them in `builtins`, under a name that no code can spell.
HOOKS_CONSTANT = "<the graph inspector's hooks>"
HOOKS_NAME = "@inspector"

Storage = Literal["local", "cell", "global"]
Pattern: TypeAlias = "str | tuple[Pattern, ...] | None"
"""An assignment's target: `name`, `*name`, several targets, or None if it is not followed."""


class Kind(enum.Enum):
    """Where an expression's value comes from, or what a statement's hook marks."""

    CONSTANT = enum.auto()
    VALUE = enum.auto()
    NAME = enum.auto()
    CALL = enum.auto()
    OPERATOR = enum.auto()
    ATTRIBUTE = enum.auto()
    FORMAT = enum.auto()
    DISPLAY = enum.auto()
    CHOICE = enum.auto()
    COMPREHENSION = enum.auto()
    BIND = enum.auto()
    UNBIND = enum.auto()
    TARGET = enum.auto()
    FUNCTION = enum.auto()
    CLASS = enum.auto()
    LOOP = enum.auto()
    ITERATION = enum.auto()
    NEXT = enum.auto()
    LOOP_END = enum.auto()
    RECOVER = enum.auto()
    WITH_END = enum.auto()


class Use(enum.Enum):
    """Where an expression's value goes. Whatever is not followed must `ESCAPE` or `STEER`."""

    DROP = enum.auto()
    KEEP = enum.auto()
    """A hook further out takes it."""
    ARGUMENT = enum.auto()
    SPREAD = enum.auto()
    ESCAPE = enum.auto()
    """It is passed along where only identity can follow it."""
    STEER = enum.auto()
    """Python reads its value."""
    TEST = enum.auto()
    IDENTITY = enum.auto()
    CHAIN = enum.auto()
    ITERATE = enum.auto()
    ASSIGN = enum.auto()
    RETURN = enum.auto()
    YIELD = enum.auto()
    MANAGER = enum.auto()
    RESULT = enum.auto()


@dataclasses.dataclass(eq=False)
class Scope:
    """A cell, a function or a generator expression; or a library's function or layer method."""

    kind: Literal["cell", "function", "suspending", "library", "layer"]
    name: str = ""


@dataclasses.dataclass(eq=False, slots=True)
class Site:
    id: int
    kind: Kind
    span: Span
    scope: Scope
    frames: int
    """How many comprehension frames lie between the hook and its scope's frame."""
    use: Use = Use.DROP
    name: str = ""
    storage: Storage = "local"
    value: Any = None
    """Whatever else the kind needs."""
    constant: Any = None
    """A literal has no hook, and its operand is ready here."""
    operands: tuple[Site, ...] = ()
    keywords: tuple[str | None, ...] = ()
    spreads: bool = False
    """Whether a call or a display has `*` or `**` parts."""
    parent: Site | None = None
    begins: Site | None = None
    """The operation that has all its operands once this one is evaluated."""
    slot: Site | None = None
    """Where the value is kept, if not under this site."""
    pattern: Pattern = None
    patterns: list[Pattern] | None = None
    """The targets that an assignment gives this value to."""
    binds: Site | None = None
    """The lone variable that this value, or each item of this loop, goes to."""
    opens: Site | None = None
    """The loop that begins once this iterable is evaluated."""
    ends_iteration: Site | None = None
    """The comprehension whose element this is."""


SITES: dict[int, Site] = {}
_ids = itertools.count()


def new_site(kind: Kind, span: Span, scope: Scope, frames: int) -> Site:
    site = Site(next(_ids), kind, span, scope, frames)
    SITES[site.id] = site
    return site


def release_sites(sites: list[Site]) -> None:
    """Hooks at released sites do nothing, which suits generators that outlive their trace."""
    for site in sites:
        SITES.pop(site.id, None)
