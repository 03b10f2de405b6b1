"""Keep an op's own code out of a trace, and find ops in jaxprs."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from inspector.rules import jax_internals

# An op is staged as a `jit` with such a name, which becomes a name scope where that is inlined.
_LABEL = re.compile(r"(?:jit\()?(\S+#op\d+)\)?")
_mufflers: list[Callable[[], AbstractContextManager[Any]]] = []


def muffle_with(muffler: Callable[[], AbstractContextManager[Any]]) -> None:
    """The context is entered around all the user's code that an op runs."""
    _mufflers.append(muffler)


def unseen(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with contextlib.ExitStack() as stack:
        for muffler in _mufflers:
            stack.enter_context(muffler())
        return function(*args, **kwargs)


def is_op_name(name: str) -> bool:
    namespace, _, short = name.partition("::")
    return namespace.isidentifier() and short.isidentifier()


def make_label(name: str, number: int) -> str:
    return f"{name}#op{number}"


def name_in(label: str) -> str:
    return label.rpartition("#")[0]


def as_label(text: Any) -> str | None:
    found = _LABEL.fullmatch(text) if isinstance(text, str) and "#op" in text else None
    return found[1] if found else None


def labels_on(equation: Any) -> list[str]:
    """The ops that an equation is part of, outermost first."""
    names = (*jax_internals.name_stack(equation)[0], equation.params.get("name"))
    return list(filter(None, map(as_label, names)))


def labels_in(jaxpr: Any) -> Iterator[str]:
    for equation in jaxpr.eqns:
        yield from labels_on(equation)
        for inner in jax_internals.inner_jaxprs(equation):
            yield from labels_in(inner.jaxpr)
