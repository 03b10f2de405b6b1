"""Look ops up by name, the built-in rules among them."""

from __future__ import annotations

import difflib
import functools
import pkgutil
import re
import types
from collections.abc import Iterable, Iterator
from typing import Any

from inspector.errors import OpError, UnknownOpError
from inspector.rules import registry
from inspector.rules.custom import table
from inspector.rules.names import public_name, qualified_name

_BUILT_IN = ("numpy", "scipy")
_NAME = re.compile(r"([^\W\d_]\w*)::[^\W\d_]\w*")
# The attributes of `inspector.ops`, which would hide such a namespace.
_TAKEN = """
    Op OpError UnknownOpError import_module include_dirs load_library lookup names namespaces
    register register_rule unregister
"""


def check_name(name: Any) -> None:
    found = _NAME.fullmatch(name) if isinstance(name, str) else None
    if found is None:
        raise OpError(
            f"An op's name has the form 'namespace::name', such as 'mylib::swish', not {name!r}. "
            "Both parts are identifiers that begin with a letter."
        )
    if found[1] in _BUILT_IN:
        raise OpError(
            f"The namespace {found[1]} holds built-in rules. Choose another, or give a rule to one "
            "of its functions with inspector.ops.register_rule."
        )
    if found[1] in _TAKEN.split():
        raise OpError(f"inspector.ops.{found[1]} exists, so it cannot be a namespace.")


def from_dotted(name: str) -> str:
    """`scipy::special.erf` for `scipy.special.erf`."""
    return name.replace(".", "::", 1)


def rule_name(function: Any) -> str:
    """Objects such as ufuncs have no module, and many of them may share a type."""
    dotted = qualified_name(function)
    own = getattr(function, "__name__", None)
    if type(function) is types.MethodType:
        dotted = f"{qualified_name(type(function.__self__))}.{own}"
    elif isinstance(own, str) and public_name(function) is None and not dotted.endswith(f".{own}"):
        dotted = f"{getattr(function, '__module__', None) or dotted}.{own}"
    return from_dotted(dotted)


def _resolve(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name.replace("::", "."))
    except (AttributeError, ImportError, ValueError):
        return None


@functools.cache
def _built_in(namespace: str) -> frozenset[str]:
    """Some rules are for operators and the like, and have no function of their name."""
    dotted = {name.partition("/")[0] for name in registry.rule_names()}
    own = (from_dotted(name) for name in dotted if name.startswith(f"{namespace}."))
    return frozenset(name for name in own if callable(_resolve(name)))


def names(namespace: str | None = None) -> list[str]:
    wanted = [space for space in _BUILT_IN if namespace in (None, space)]
    found = {*table.registered(), *(name for space in wanted for name in _built_in(space))}
    return sorted(name for name in found if namespace in (None, name.partition("::")[0]))


def namespaces() -> list[str]:
    return sorted({*_BUILT_IN, *(name.partition("::")[0] for name in table.registered())})


def namespace(name: str) -> Namespace:
    if name not in _BUILT_IN and not table.has_namespace(name):
        known = namespaces()
        advice = _nearest(name, known) or f" The namespaces are {', '.join(known)}."
        raise UnknownOpError(f"There is no namespace {name} in inspector.ops.{advice}")
    return Namespace(f"{name}::")


def lookup(name: str) -> Any:
    if (op := table.find(name)) is not None:
        return op if op._rule_of is None else table.BuiltIn(name, op._rule_of)
    space, _, short = name.partition("::")
    own = names(space)
    if name in own:
        return table.BuiltIn(name, _resolve(name))
    near = difflib.get_close_matches(short, [each.partition("::")[2] for each in own], 1)
    advice = f" Did you mean {space}::{near[0]}?" if near else _nearest(name, table.registered())
    raise UnknownOpError(f"There is no op {name}.{advice}")


def _nearest(name: str, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(name, list(known), 1)
    return f" Did you mean {near[0]}?" if near else ""


class Namespace:
    """A live view of the names with a prefix. Iterating gives them without it."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __iter__(self) -> Iterator[str]:
        own = names(self._prefix.partition("::")[0])
        return (name.removeprefix(self._prefix) for name in own if name.startswith(self._prefix))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __dir__(self) -> list[str]:
        return sorted({name.partition(".")[0] for name in self})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        full = self._prefix + name
        try:
            return lookup(full)
        except UnknownOpError:
            if len(inner := Namespace(f"{full}.")):
                return inner
            raise

    def __repr__(self) -> str:
        return f"<ops in {self._prefix.rstrip(':.')}: {', '.join(self)}>"
