"""What a file's code may name: its imports, and the helpers that are copied into it."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Iterable
from typing import Any

from inspector.runtime.loops import windows
from inspector.runtime.source import helpers

_STANDARD = {
    **{
        name: f"import {name}"
        for name in ("cmath", "collections", "copy", "functools", "inspect", "math", "operator")
    },
    "Sequence": "from collections.abc import Sequence",
    "Any": "from typing import Any",
}
_INSTALLED = {
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "np": "import numpy as np",
    "lax": "from jax import lax",
    "primitives": "from jax.extend.core import primitives",
}
IMPORTED = frozenset({*_STANDARD, *_INSTALLED})


@functools.cache
def sources() -> dict[str, str]:
    found = {
        name: re.sub(r"  # type: ignore.*", "", inspect.getsource(function))
        for module in (helpers, windows)
        for name, function in vars(module).items()
        if inspect.isfunction(function) and function.__module__ == module.__name__
    }
    calls = re.compile(rf"(?<![\w.])({'|'.join(found)})\(")
    return {f"_{name}": calls.sub(r"_\1(", text) for name, text in found.items()}


def needed(names: Iterable[str]) -> tuple[str, list[str]]:
    """The imports and the helpers for code that has these names."""
    pending, wanted = list(names), set[str]()
    while pending:
        if (name := pending.pop()) not in wanted:
            wanted.add(name)
            pending += re.findall(
                r"(?<![\w.])(_\w+|\w+(?=\.\w)|Any|Sequence)", sources().get(name, "")
            )
    groups = ([v for k, v in group.items() if k in wanted] for group in (_STANDARD, _INSTALLED))
    imports = "\n\n".join("\n".join(group) for group in groups if group)
    return imports, [text.rstrip() for name, text in sources().items() if name in wanted]


@functools.cache
def namespace() -> dict[str, Any]:
    """The globals of a file that has them all, in which to try a spelling."""
    found: dict[str, Any] = {}
    exec("\n".join([*_STANDARD.values(), *_INSTALLED.values(), *sources().values()]), found)
    return found
