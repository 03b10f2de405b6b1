"""The one registry of rules: how JAX computes an operation, and which shapes it gives."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from inspector.ir.meta import MetaInfo


@dataclasses.dataclass
class Target:
    """What a rule is asked for: the original operation, and the metas of its outputs."""

    function: Callable[..., Any]
    outputs: Sequence[MetaInfo]
    conditions: list[Any]
    is_simplified: bool = False
    """Whether XLA's algebraic simplifier will see the result, as under the caller's `jit`."""
    is_narrow: bool = False
    """Whether 32 bits stand in for NumPy's 64-bit floats."""

    @property
    def widest(self) -> np.dtype[Any]:
        """The real dtype to compute in where NumPy takes double precision."""
        return np.dtype(np.float32 if self.is_narrow else np.float64)

    @property
    def dtype(self) -> Any:
        return self.outputs[0].dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.outputs[0].shape

    def require(self, condition: Any) -> None:
        """Vouch for the result only where `condition` holds throughout.

        Elsewhere the original library runs instead, and gives its own answer or its own error.
        """
        self.conditions.append(condition.all())


@dataclasses.dataclass(frozen=True)
class Signature:
    """The arguments that a rule supports, parsed from text such as `$a axis ; keepdims`.

    `$` marks data, which may differ from run to run; all else is fixed when compiling. Names
    after `;` are keyword-only, and a name that ends in `...` takes all further positions.
    """

    positional: tuple[str, ...]
    keywords: frozenset[str]
    data: frozenset[str]

    @classmethod
    def parse(cls, text: str) -> Signature:
        words = text.replace(";", " ").split()
        positional = tuple(word.lstrip("$") for word in text.partition(";")[0].split())
        data = frozenset(word[1:] for word in words if word.startswith("$"))
        return cls(positional, frozenset(word.lstrip("$") for word in words), data)

    def data_arguments(self, count: int, keywords: Sequence[str]) -> list[bool] | None:
        """Whether each argument is data, or None if the call does not fit."""
        names = list(self.positional[:count])
        if count > len(names):
            if not names or not names[-1].endswith("..."):
                return None
            names += names[-1:] * (count - len(names))
        if not self.keywords.issuperset(keywords):
            return None
        return [name in self.data for name in (*names, *keywords)]


@dataclasses.dataclass(frozen=True)
class Rule:
    """`lower(target, *args, **kwargs)` returns the result, or the new value of what is written.

    `accepts` sees the real arguments at capture and may turn a call down, by their types, dtypes
    and shapes: its answer is remembered. Without a `signature`, every argument is supported.
    """

    lower: Callable[..., Any]
    signature: Signature | None = None
    accepts: Callable[[Sequence[Any], Mapping[str, Any]], bool] | None = None
    may_raise: bool = False
    """The original raises on some values, so a replay runs it even if its result is unused."""
    needs_lapack: bool = False
    """It agrees with the original only on the CPU."""


_rules: dict[str, Rule] = {}
_variants: dict[str, list[str]] = {}


def expand(text: str) -> list[str]:
    """The names that text such as `numpy ndarray: sum prod; numpy: nansum` stands for."""
    groups = (group.split(":") for group in text.split(";"))
    return [f"{m}.{n}" for modules, names in groups for m in modules.split() for n in names.split()]


def register(names: str, lower: Callable[..., Any], signature: str | None, **options: Any) -> None:
    """Add one rule under each of the space-separated names.

    A name such as `numpy.pad/computed` is a variant, for calls that the earlier rules turn down.
    """
    rule = Rule(lower, None if signature is None else Signature.parse(signature), **options)
    for name in names.split():
        if name in _rules:
            raise ValueError(f"there already is a rule for {name}")
        _rules[name] = rule
        _variants.setdefault(name.partition("/")[0], []).append(name)


def fitting(name: str, count: int, keywords: Sequence[str]) -> list[tuple[str, Rule, list[bool]]]:
    """The rules whose signatures fit a call, each with its name and which arguments are data."""
    found = []
    for variant in _variants.get(name, ()):
        rule = _rules[variant]
        is_data = rule.signature.data_arguments(count, keywords) if rule.signature else None
        if is_data is not None:
            found.append((variant, rule, is_data))
    return found


def lookup(name: str) -> Rule | None:
    return _rules.get(name)


def rule_names() -> list[str]:
    return sorted(_rules)


_meta_rules: dict[str, Callable[..., Any]] = {}


def register_meta(names: str, rule: Callable[..., Any]) -> None:
    """Add one rule for shapes and dtypes under each of the space-separated names.

    `rule(*args, **kwargs)` gets the operation's arguments with a `MetaInfo` for each array, and
    returns its result in the same way. It replaces an earlier rule, as when a cell runs again.
    """
    _meta_rules.update(dict.fromkeys(names.split(), rule))


def lookup_meta(name: str) -> Callable[..., Any] | None:
    return _meta_rules.get(name)
