"""Make `layer` groups of the calls of layers' methods, and name them."""

from __future__ import annotations

import ast
import dataclasses
import itertools
import re

from inspector.capture.recovery.parameters import Arguments
from inspector.capture.recovery.stacks import Level
from inspector.capture.recovery.variables import Structure, path_steps
from inspector.ir.nodes import Node, Operation, walk_nodes

_PATH = re.compile(r"[^\W\d][\w.]*(\[\d+\])*")


@dataclasses.dataclass(eq=False)
class Instance:
    """A layer whose method is running."""

    kind: str
    method: str
    own_name: str
    path: str | None
    """How the source reaches it."""
    written: str
    """The callee in its call, if that is a plain path."""
    owner: Structure
    """What its `self` is."""


def instance(level: Level, arguments: Arguments, around: Instance | None) -> Instance | None:
    """The layer that a function runs for: a new one, or the one that called it."""
    if level.layer is None or _is_same_layer(level, arguments, around):
        return around
    method = level.place.function.method
    suffix = "" if method == "__call__" else f".{method}"
    callee = arguments.callee if type(arguments.callee) is Structure else Structure(None)
    path = callee.path and callee.path.removesuffix(suffix)
    written = ast.unparse(getattr(arguments.call, "func", ast.Constant(0))).removesuffix(suffix)
    if written.endswith((".apply", ".init")) or not _PATH.fullmatch(written):
        written = ""
    kind = _class_name(level.layer.owner, level.instance)
    owner = Structure(path or "self", callee.parts)
    return Instance(kind, suffix, level.instance, path, written, owner)


def is_helper(level: Level, arguments: Arguments, around: Instance | None) -> bool:
    """Whether a library's layer calls another method of its own."""
    return not level.is_users and _is_same_layer(level, arguments, around)


def _is_same_layer(level: Level, arguments: Arguments, around: Instance | None) -> bool:
    method = level.place.function.method
    match getattr(arguments.call, "func", None):
        case ast.Attribute(ast.Name("self") | ast.Call(ast.Name("super")), name):
            return around is not None and name == method
        case ast.Name("self"):
            return around is not None
    return False


def _class_name(owner: type, name: str) -> str:
    """A frame tells the class that defines the method. The layer may be of a subclass."""
    family, pending = [], [owner]
    while pending:
        family.append(pending.pop(0))
        pending += type.__subclasses__(family[-1])
    stem = re.sub(r"_\d+$", "", name).replace("_", "").lower()
    named = [kind for kind in family if kind.__name__.lower() == stem]
    public = [kind for kind in family if not kind.__name__.startswith("_")]
    return (named or public or family)[0].__name__


def make_layer(group: Node, layer: Instance, parent: Instance | None) -> None:
    outer = parent.owner.path if parent else None
    path = layer.path or _from_parameters(group, outer) or layer.written
    if outer and path.startswith((f"{outer}.", f"{outer}[")):
        path = path.removeprefix(outer).removeprefix(".")
    group.kind, group.operation = "layer", Operation(layer.kind + layer.method, "group")
    group.operands = (*group.operands, layer.own_name or path.removeprefix("self.") or layer.kind)


def _from_parameters(group: Node, outer: str | None) -> str:
    """The path that all the parent's parameters which it reads begin with."""
    names = (symbol.name for node in walk_nodes(group.body) for symbol in node.symbols())
    own = [name.removeprefix(f"{outer}") for name in names if name.startswith(f"{outer}.")]
    paths = [path_steps(name.removesuffix(".value"))[:-1] for name in own]
    steps = itertools.takewhile(lambda step: len(set(step)) == 1, zip(*paths, strict=False))
    shared = "".join(step[0] for step in steps)
    return shared and f"{outer}{shared}"
