"""Say how two calls' arguments differ."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from inspector.capture.retraces.signature import (
    METADATA,
    Box,
    Part,
    Static,
    Traced,
    as_traced,
    text_of,
)

_MOST_NAMED = 3


class Argument(NamedTuple):
    part: Part
    is_keyword: bool


class _Difference(NamedTuple):
    text: str
    is_sure: bool = True
    """Whether JAX's cache is bound to miss for it."""


def explain(
    before: Mapping[str, Argument], after: Mapping[str, Argument], untraced: Collection[Any]
) -> list[str]:
    """`untraced` has the tokens of the numbers that reached the function as numbers."""
    found: list[_Difference] = []
    for name, new in after.items():
        if (old := before.get(name)) is None:
            found.append(_Difference(f"{name} is now passed, as {text_of(new.part)}"))
            continue
        found += _differences(name, old.part, new.part, untraced)
        if old.is_keyword != new.is_keyword:
            how = "position to keyword" if new.is_keyword else "keyword to position"
            found.append(_Difference(f"{name} is passed differently, from {how}", False))
    found += (_Difference(f"{name} is no longer passed") for name in before if name not in after)
    return [d.text for d in found if d.is_sure] or [d.text for d in found]


def listed(texts: list[str], separator: str = "; ") -> str:
    more = [f"and {len(texts) - _MOST_NAMED} more"] if len(texts) > _MOST_NAMED else []
    return separator.join([*texts[:_MOST_NAMED], *more])


def _differences(
    path: str, old: Part, new: Part, untraced: Collection[Any]
) -> Iterator[_Difference]:
    if Traced in (type(old), type(new)):
        old, new = (as_traced(part, untraced) for part in (old, new))
    change = f"from {text_of(old)} to {text_of(new)}"
    if isinstance(old, Traced) and isinstance(new, Traced):
        yield from _of_arrays(path, old, new)
    elif isinstance(old, Static) and isinstance(new, Static):
        yield from _of_statics(path, old, new, untraced)
    elif isinstance(old, Box) and isinstance(new, Box) and old.name == new.name:
        yield from _of_boxes(path, old, new, untraced)
    elif Box in (type(old), type(new)) or "None" in (text_of(old), text_of(new)):
        yield _Difference(f"{path} changed structure {change}")
    else:
        yield _Difference(f"{path} changed type {change}")


def _of_arrays(path: str, old: Traced, new: Traced) -> Iterator[_Difference]:
    a, b = old.meta, new.meta
    aspects = ["shape"] * (a.shape != b.shape) + ["dtype"] * (a.dtype != b.dtype)
    if aspects:
        yield _Difference(f"{path} changed {' and '.join(aspects)} from {a} to {b}")
    elif old.is_weak != new.is_weak:
        yield _Difference(f"{path} changed weak type from {_typed(old)} to {_typed(new)}")
    elif a.sharding != b.sharding:
        yield _Difference(f"{path} changed sharding from {a.text} to {b.text}", False)


def _typed(array: Traced) -> str:
    number = f" (a Python {array.number})" if array.number else ""
    return f"{'weak' if array.is_weak else 'strong'} {array.meta}{number}"


def _of_statics(
    path: str, old: Static, new: Static, untraced: Collection[Any]
) -> Iterator[_Difference]:
    if old.token == new.token:
        return
    if old.may_be_traced and new.may_be_traced and new.token not in untraced:
        if old.token[0] is not new.token[0]:
            kinds = f"from {old.token[0].__name__} to {new.token[0].__name__}"
            yield _Difference(f"{path} changed dtype {kinds}")
    elif old.text != new.text:
        yield _Difference(f"{path} changed static value from {old.text} to {new.text}")
    elif new.noun:
        yield _Difference(f"{path} is a new {new.noun}, which JAX compares by identity")
    else:
        yield _Difference(f"{path} changed static value, after {new.text}")


def _of_boxes(path: str, old: Box, new: Box, untraced: Collection[Any]) -> Iterator[_Difference]:
    is_resized = old.parts.keys() != new.parts.keys()
    before, after = text_of(old), text_of(new)
    is_static = not any(type(part) is Static and part.may_be_traced for part in new.parts.values())
    if is_static and before != after and before[0] == after[0] == "(":
        yield _Difference(f"{path} changed static value from {before} to {after}")
        return
    if is_resized and old.name in ("tuple", "list"):
        yield _Difference(f"{path} changed structure from {before} to {after}")
        return
    if is_resized:
        gained = listed([step for step in new.parts if step not in old.parts], ", ")
        lost = listed([step for step in old.parts if step not in new.parts], ", ")
        moves = [f"gained {gained}"] * bool(gained) + [f"lost {lost}"] * bool(lost)
        yield _Difference(f"{path} changed structure: it {' and '.join(moves)}")
    found: list[_Difference] = []
    for step, part in new.parts.items():
        if step in old.parts and old.parts[step] != part:
            inner = _differences(path + step, old.parts[step], part, untraced)
            found += (d._replace(is_sure=False) for d in inner) if step == METADATA else inner
    yield from found
    if not (found or is_resized) and old.identity != new.identity:
        yield _Difference(f"{path} is another {new.name}, which may not equal the last", False)
