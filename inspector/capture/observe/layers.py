"""A running layer, and the name that its framework or its owner knows it by."""

from __future__ import annotations

import collections
import functools
import re
from typing import Any

from inspector.capture.state.provenance import Operand, Provenance
from inspector.frameworks import layers
from inspector.ir import tree as trees

_PATH = re.compile(r"[^\W\d][\w.]*(\[\d+\])*")


class OpenLayer:
    def __init__(self, module: Any, parent: OpenLayer | None) -> None:
        self.module = module
        self.full_name = ""
        self._parent = parent

    def name(self, provenance: Provenance, callee_text: str) -> str:
        kind, parent = type(self.module), self._parent
        framework = layers.framework_of(kind)
        if framework is not None and framework.own_name is not None:
            return framework.own_name(self.module) or kind.__name__
        above = f"{parent.full_name}." if parent else ""
        name = parent and parent._paths.get(id(self.module))
        name = name or self._by_its_arrays(provenance).removeprefix(above)
        if not name and _PATH.fullmatch(callee_text):
            name = callee_text.removeprefix("self.")
        name = name or kind.__name__
        self.full_name = above + name
        return name

    @functools.cached_property
    def _paths(self) -> dict[int, str]:
        """The layers in this one, down to those that can be called."""
        paths: dict[int, str] = {}
        seen = {id(self.module)}
        pending = collections.deque([("", self.module)])
        while pending:
            path, owner = pending.popleft()
            level = trees.open_level(owner)
            for key, part in zip(level.keys, level.values, strict=False) if level else ():
                assert level is not None
                step = path + trees.step_text(level.kind, key)
                if layers.framework_of(type(part)) and callable(part):
                    paths.setdefault(id(part), step.removeprefix("."))
                elif id(part) not in seen and type(part) not in trees.PLAIN_TYPES:
                    seen.add(id(part))
                    pending.append((step, part))
        return paths

    def _by_its_arrays(self, provenance: Provenance) -> str:
        """`model.head`, if its `weight` is the symbol `model.head.weight`."""
        leaves: list[trees.Leaf] = []
        tree = trees.flatten(self.module, leaves)
        for path, leaf in zip(trees.paths(tree), leaves, strict=True):
            symbol = provenance.peek(Operand(leaf.value))
            if symbol is not None and path and symbol.name.endswith(path):
                return symbol.name.removesuffix(path)
        return ""
