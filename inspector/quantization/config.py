"""Which quanters each site gets."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from inspector.errors import QuantizationError
from inspector.quantization.base import Quanter
from inspector.quantization.factories import Declared, Factory

if TYPE_CHECKING:
    from inspector.quantization.sites import Site

OPS = ("matmul", "einsum", "conv")
_MOST_SUGGESTED = 4


@dataclasses.dataclass(frozen=True, repr=False)
class QuantConfig:
    """The quanters of weights and of activations. None leaves those as they are.

    `paths`, `layers` and `ops` map to another `QuantConfig`, or to None for no quantization. A
    path wins over a layer, a layer over an op, and within each the later entry.

    Attributes:
        paths: By a site's name, or by a pattern for its path or its weight: `"block[0]/*/out"`.
        layers: By the class of a layer that the site is in, or by that class's name.
        ops: By `"matmul"`, `"einsum"` or `"conv"`.
    """

    # They are factories, which a type checker takes for instances of the decorated class.
    weight: Factory | Quanter | None = None
    activation: Factory | Quanter | None = None
    _: dataclasses.KW_ONLY
    paths: Mapping[str, QuantConfig | None] = dataclasses.field(default_factory=dict)
    layers: Mapping[type | str, QuantConfig | None] = dataclasses.field(default_factory=dict)
    ops: Mapping[str, QuantConfig | None] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        for role in ("weight", "activation"):
            _check_factory(role, getattr(self, role))
        for field, kinds in {"paths": str, "layers": (type, str), "ops": str}.items():
            object.__setattr__(self, field, _checked_overrides(field, getattr(self, field), kinds))
        if unknown := [op for op in self.ops if op not in OPS]:
            raise QuantizationError(f"ops has {unknown[0]!r}, and takes {', '.join(OPS)}.")

    def __repr__(self) -> str:
        parts = [f"{r}={f!r}" for r in ("weight", "activation") if (f := getattr(self, r))]
        for field in ("paths", "layers", "ops"):
            entries = [f"{_spelled(k)}: {config!r}" for k, config in getattr(self, field).items()]
            parts += [f"{field}={{{', '.join(entries)}}}"] * bool(entries)
        return f"QuantConfig({', '.join(parts)})"


def _spelled(key: type | str) -> str:
    return key.__name__ if isinstance(key, type) else repr(key)


def _check_factory(role: str, value: object) -> None:
    if isinstance(value, Declared):
        raise QuantizationError(f"{role} got {value!r} itself. Call it: {role}={value._name}().")
    if value is not None and not isinstance(value, Factory):
        raise QuantizationError(
            f"{role} takes a quanter such as AbsMax(bits=8), or None, not {value!r}. "
            'Declare a class of your own with @quanter("Name").'
        )


def _checked_overrides(field: str, given: object, kinds: Any) -> dict[Any, QuantConfig | None]:
    if not isinstance(given, Mapping):
        raise QuantizationError(f"{field} takes a dict of overrides, not {given!r}.")
    for key, config in given.items():
        if not isinstance(key, kinds) or not key:
            wanted = "a class or its name" if field == "layers" else "a string that is not empty"
            raise QuantizationError(f"A key of {field} is {wanted}, not {key!r}.")
        if config is not None and not isinstance(config, QuantConfig):
            raise QuantizationError(
                f"{field}[{_spelled(key)}] takes a QuantConfig, or None to leave those sites as "
                f"they are, not {config!r}."
            )
        if config is not None and (config.paths or config.layers or config.ops):
            raise QuantizationError(f"{field}[{_spelled(key)}] cannot have overrides of its own.")
    return dict(given)


def resolve(config: QuantConfig, sites: Sequence[Site]) -> list[QuantConfig]:
    """For each site, the config that holds there."""
    chosen = [config] * len(sites)
    for field, key, override, matches, choices in _overrides(config, sites):
        matched = [number for number, site in enumerate(sites) if matches(site)]
        if not matched:
            raise QuantizationError(
                f"{field}[{_spelled(key)}] matches no site. {_suggestion(key, choices)}"
            )
        for number in matched:
            chosen[number] = override or QuantConfig()
    return chosen


_Override = tuple[str, Any, QuantConfig | None, Callable[["Site"], bool], list[str]]


def _overrides(config: QuantConfig, sites: Sequence[Site]) -> Iterator[_Override]:
    """The weakest first, each with its test and with what it could have named."""
    for op, override in config.ops.items():
        yield "ops", op, override, _is_op(op), [site.op for site in sites]
    layers = [layer for site in sites for layer in site.layers]
    for layer, override in config.layers.items():
        yield "layers", layer, override, _is_in_layer(layer), layers
    names = [site.name for site in sites]
    for pattern, override in config.paths.items():
        yield "paths", pattern, override, _has_path(pattern, is_name=pattern in names), names


def _is_op(op: str) -> Callable[[Site], bool]:
    return lambda site: site.op == op


def _is_in_layer(layer: type | str) -> Callable[[Site], bool]:
    names = {layer} if isinstance(layer, str) else set(_names_from(layer))
    return lambda site: not names.isdisjoint(site.layers)


def _names_from(kind: type) -> Iterator[str]:
    """The IR knows a layer's class by name."""
    yield kind.__name__
    subclasses: list[type] = type.__subclasses__(kind)
    for subclass in subclasses:
        yield from _names_from(subclass)


def _has_path(pattern: str, *, is_name: bool) -> Callable[[Site], bool]:
    """Only `*` and `?` are special, since paths are full of brackets."""
    if is_name:
        return lambda site: site.name == pattern
    glob = re.sub(r"\*+", "*", pattern.strip("/")).replace('"', "'")
    text = "".join({"*": ".*", "?": "."}.get(letter) or re.escape(letter) for letter in glob)
    # It may match any run of whole names, and `block` stands for each `block[i]`.
    found = re.compile(rf"(?<!\w){text}(?!\w)").search
    return lambda site: bool(found(site.path))


def _suggestion(key: type | str, choices: list[str]) -> str:
    choices = list(dict.fromkeys(choices))
    if not choices:
        return "No site is in a layer."
    wanted = key if isinstance(key, str) else key.__name__
    nearest = difflib.get_close_matches(wanted, choices, _MOST_SUGGESTED, cutoff=0)
    return f"The nearest: {', '.join(nearest)}"
