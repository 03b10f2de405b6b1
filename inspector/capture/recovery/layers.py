"""Make `layer` groups of the calls of layers' methods, and name them."""

from __future__ import annotations

import ast
import dataclasses
import os
import re
from typing import Any

from inspector.capture.recovery.parameters import Arguments
from inspector.capture.recovery.stacks import Level
from inspector.capture.recovery.variables import Structure, path_steps, split_path
from inspector.ir.nodes import Node, Operation, walk_nodes


@dataclasses.dataclass(eq=False)
class Instance:
    """A layer whose method is running."""

    kind: str
    own_name: str
    owner: Structure
    """What its `self` is."""


def instance(level: Level, arguments: Arguments, around: Instance | None) -> Instance | None:
    """The layer that a function runs for: a new one, or the one that called it."""
    if level.layer is None or _is_same_layer(level, arguments, around):
        return around
    owner, callee = arguments.callee, getattr(arguments.call, "func", None)
    method = level.place.function.method
    if type(owner) is not Structure:
        owner = Structure(None)
    elif owner.path and getattr(callee, "attr", None) == method:
        owner = Structure(owner.path.removesuffix(f".{method}"), owner.parts)
    return Instance(_class_name(level.layer.owner, level.instance), level.instance, owner)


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
    name = layer.own_name or _path_name(group, layer, parent) or layer.kind
    group.kind, group.operation = "layer", Operation(layer.kind, "group")
    group.operands = (*group.operands, name)


def _path_name(group: Node, layer: Instance, parent: Instance | None) -> str | None:
    path = layer.owner.path
    if path is None and parent is not None and parent.owner.path:
        path = _from_parameters(group, parent.owner.path)
    if path is None:
        return None
    root, rest = split_path(path)
    outer = parent.owner.path if parent else None
    if outer and path.startswith((f"{outer}.", f"{outer}[")):
        return path.removeprefix(outer).removeprefix(".")
    return rest.removeprefix(".") or None if root == "self" else path


def _from_parameters(group: Node, outer: str) -> Any:
    """The path that all parameters of the parent's which it reads begin with."""
    names = [s.name for node in walk_nodes(group.body) for s in node.symbols()]
    paths = [path_steps(n.removeprefix(outer))[:-1] for n in names if n.startswith(f"{outer}.")]
    shared = os.path.commonprefix(paths)  # noqa: RUF071
    return outer + "".join(shared) if shared else None
