"""Read `--shard` and `shard=`: which inputs are to be split, and how."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from inspector.errors import OptionError, quoted

_PATH = r"[^\W\d]\w*(?:\.\w+|\[[^\]]+\])*"
_ENTRY = re.compile(rf"({_PATH})\s*=\s*(-?[0-9]{{1,9}})(?:[\s,]+|$)")


@dataclasses.dataclass(frozen=True)
class Request:
    """`how` is an axis, a `PartitionSpec` or a `NamedSharding`."""

    path: str
    how: Any

    @property
    def variable(self) -> str:
        return re.split(r"[.\[]", self.path)[0]

    def covers(self, path: str) -> bool:
        own, other = bare(self.path), bare(path)
        return other == own or other.startswith((f"{own}.", f"{own}["))


@functools.lru_cache(maxsize=4096)
def bare(path: str) -> str:
    """The magic's line loses its quotation marks, so paths are compared without them."""
    return re.sub(r"""["'\s]""", "", path)


def parse(shard: Any) -> tuple[Request, ...]:
    """Shortest paths first, so that a longer one overrides its container's."""
    if not isinstance(shard, (str, Mapping)):
        raise OptionError(f'shard must be like {{"x": 0}} or "x=0 y=1", not {quoted(shard)}.')
    requests: dict[str, Request] = {}
    for path, how in _entries(shard) if isinstance(shard, str) else shard.items():
        if not isinstance(path, str) or not re.fullmatch(_PATH, path):
            raise OptionError(
                f"Cannot shard {quoted(path)}: use an input's name, or a path in one."
            )
        if bare(path) in requests:
            raise OptionError(f"Cannot shard {path} twice. Several axes take a PartitionSpec.")
        requests[bare(path)] = Request(path, _checked(path, how))
    return tuple(requests[path] for path in sorted(requests, key=len))


def _entries(text: str) -> list[tuple[str, int]]:
    entries: list[tuple[str, int]] = []
    rest = text.strip()
    while rest or not entries:
        if (match := _ENTRY.match(rest)) is None:
            raise OptionError(
                f"Cannot read {quoted(rest)} as a sharding. "
                'Give each input an axis, as in "x=0 y=1".'
            )
        entries.append((match[1], int(match[2])))
        rest = rest[match.end() :]
    return entries


def _checked(path: str, how: Any) -> Any:
    if (type(how) is int or isinstance(how, np.integer)) and abs(int(how)) < 10**9:
        return int(how)
    if not isinstance(how, (PartitionSpec, NamedSharding)):
        raise OptionError(
            f"Cannot shard {path} by {quoted(how)}: "
            "use an axis, a PartitionSpec or a NamedSharding."
        )
    return how
