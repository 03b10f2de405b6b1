"""Read the shapes that a user asks for, such as `"B, T"`, and match them with a trace's inputs."""

from __future__ import annotations

import dataclasses
import difflib
import itertools
import keyword
import numbers
import re
from collections.abc import Iterator, Mapping
from inspect import ismodule
from typing import Any

import jax
import numpy as np

from inspector.errors import InputError, OptionError, ShapeError, quoted
from inspector.ir import dimensions
from inspector.ir import tree as trees
from inspector.ir.dimensions import JAX_DIMENSION, Polynomial
from inspector.ir.meta import MetaInfo, is_array
from inspector.ir.nodes import Symbol
from inspector.ir.program import Variable

_NAME = r"[^\W\d_]\w*"
_ATOM = rf"(?:[0-9]{{1,15}}|{_NAME})"
_FORMULA = re.compile(rf"{_ATOM}(?:[-+*]{_ATOM}|//[1-9][0-9]{{0,8}}){{0,16}}")
_RESERVED = frozenset({"min", "max", "mod", "floordiv"})
_TYPED = re.compile(r"([\w<>]+)\s*(\[.*\])", re.DOTALL)
_ASSIGNED = re.compile(r"""([^\W\d][\w.]*(?:\[[^\]=]*\][\w.]*)*)\s*=""")
_EXAMPLE_NAMES = "BTDHWCEFGJKLMN"


def parse_option(text: str) -> dict[str, str]:
    """`x=B,D y=B` as a spec for each name."""
    before, *parts = _ASSIGNED.split(text)
    if before.strip() or not parts:
        raise OptionError(f'--dims takes pairs such as "tokens=B,T mask=T,T", not {quoted(text)}.')
    names = parts[::2]
    if (twice := next((name for name in names if names.count(name) > 1), None)) is not None:
        raise OptionError(f"--dims names {twice} twice.")
    return {name: spec.strip(" \t;,") for name, spec in zip(names, parts[1::2], strict=True)}


def resolve(shapes: Any, variables: Mapping[str, Variable]) -> dict[int, MetaInfo]:
    """The new meta for each input symbol that `shapes` names, by its id."""
    inputs = _Inputs(variables)
    if not isinstance(shapes, Mapping):
        raise InputError(
            f"infer() takes a dict from input names to shapes, not a {type(shapes).__name__}. "
            + inputs.listing()
        )
    metas: dict[int, MetaInfo] = {}
    homes: dict[int, str] = {}
    for name, spec in shapes.items():
        for path, symbol, part in inputs.match(_key(name), spec):
            meta = dataclasses.replace(symbol.meta, shape=read(path, symbol.meta, part))
            if metas.setdefault(symbol.id, meta) != meta:
                raise ShapeError(
                    f"{homes[symbol.id]} and {path} were one array, {symbol.meta}, when the trace "
                    f"was recorded. They cannot be {metas[symbol.id]} and {meta}."
                )
            homes[symbol.id] = path
    return metas


def check(shapes: Mapping[str, Any], namespace: Mapping[str, Any]) -> None:
    """Like `resolve`, ahead of a trace, for the variables that its code may read."""
    shapes = {_key(name): spec for name, spec in shapes.items()}
    named = {step for name in shapes for step in _steps(name)[:1]}
    variables, ids = {}, itertools.count()
    for name, value in namespace.items() if shapes else ():
        if name in named or (_has_a_shape(value) and not name.startswith("_")):
            leaves: list[trees.Leaf] = []
            tree = trees.flatten(value, leaves)
            metas = (_meta_of(leaf.value) for leaf in leaves)
            variables[name] = Variable(tree, tuple(Symbol(next(ids), "", meta) for meta in metas))
    # What a module or a closure holds is known only once the code has read it.
    opaque = {
        n for n in named & variables.keys() if callable(namespace[n]) or ismodule(namespace[n])
    }
    resolve({k: v for k, v in shapes.items() if opaque.isdisjoint(_steps(k)[:1])}, variables)


def _key(name: Any) -> str:
    return name if isinstance(name, str) else quoted(name)


def _has_a_shape(value: Any) -> bool:
    return is_array(value) or type(value) is jax.ShapeDtypeStruct


def _meta_of(value: Any) -> MetaInfo:
    return MetaInfo(value.shape, value.dtype) if _has_a_shape(value) else MetaInfo.of(value)


class _Inputs:
    def __init__(self, variables: Mapping[str, Variable]) -> None:
        self._leaves = {
            path: leaf
            for name, variable in variables.items()
            for path, leaf in zip(trees.paths(variable.tree, name), variable.leaves, strict=True)
            if type(leaf) is Symbol
        }
        self._arrays = {path: s for path, s in self._leaves.items() if s.meta.is_array}
        self._steps = {path: _steps(path) for path in self._arrays}
        self._names = list(variables)

    def match(self, name: str, spec: Any) -> Iterator[tuple[str, Symbol, Any]]:
        """A spec for a container holds for all its arrays, unless it is a container too."""
        steps = _steps(name)
        found = [path for path, own in self._steps.items() if steps and own[: len(steps)] == steps]
        if not found:
            raise self._unknown(name)
        is_leaf = self._steps[found[0]] == steps
        level = None if is_leaf or _is_one_shape(spec) else trees.open_level(spec)
        if level is None:
            yield from ((path, self._arrays[path], spec) for path in found)
            return
        for key, part in zip(level.keys, level.values, strict=True):
            if part is not None:
                yield from self.match(name + trees.step_text(level.kind, key), part)

    def _unknown(self, name: str) -> InputError:
        if name in self._leaves:
            kind = self._leaves[name].meta
            return InputError(f"The input {name} is a {kind}, which has no shape. {self.listing()}")
        near = difflib.get_close_matches(name, [*self._names, *self._arrays], n=1)
        advice = f" Did you mean {near[0]!r}?" if near and near[0] != name else ""
        return InputError(f"Unknown input {name!r}.{advice} {self.listing()}")

    def listing(self) -> str:
        # Plain variables first: the leaves of containers are mostly parameters.
        paths = sorted(self._arrays, key=lambda path: len(self._steps[path]) > 1)
        if not paths:
            return "The trace has no array among its inputs."
        shown = ", ".join(f"{path}: {self._arrays[path].meta}" for path in paths[:8])
        more = f" and {len(paths) - 8} more" if len(paths) > 8 else ""
        first = next((path for path in paths if self._arrays[path].meta.shape), paths[0])
        return f"The inputs are {shown}{more}. {_example(first, self._arrays[first].meta)}"


def _steps(path: str) -> tuple[str, ...]:
    """`batch['x']`, `batch["x"]` and `batch.x` are the same."""
    return tuple(filter(None, re.split(r"""[\[\]'".\s]+""", path)))


def _is_one_shape(spec: Any) -> bool:
    if type(spec) not in (tuple, list):
        return hasattr(spec, "shape") and hasattr(spec, "dtype")
    # `["B, T", "B"]` is a shape for each item, and `["B", "T"]` is one shape.
    return all(
        not re.search(r"[,(\[]|\w\s+\w", part)
        if type(part) is str
        else trees.open_level(part) is None
        for part in spec
    ) and not any(hasattr(part, "shape") and np.ndim(part) for part in spec)


def _example(path: str, meta: MetaInfo) -> str:
    names = ", ".join([*_EXAMPLE_NAMES, *"_" * len(meta.shape)][: len(meta.shape)]) or "()"
    return f'For example: {{"{path}": "{names}"}}.'


def read(path: str, meta: MetaInfo, spec: Any) -> tuple[Any, ...]:
    """The shape that `spec` gives to an input whose meta is now `meta`."""
    try:
        parts = _parts(spec, meta)
        if parts.count("...") > 1:
            raise ValueError("it has `...` twice")
        if "..." in parts:
            at = parts.index("...")
            parts[at : at + 1] = "_" * (len(meta.shape) - len(parts) + 1)
        sizes = [None if part == "_" else _size(part) for part in parts]
        if len(sizes) != len(meta.shape):
            raise ValueError(f"it has {len(sizes)} {'axis' if len(sizes) == 1 else 'axes'}")
    except ValueError as error:
        shown = MetaInfo(spec.shape, spec.dtype) if is_array(spec) else quoted(spec)[:80]
        raise ShapeError(
            f"{shown} is no shape for {path}: {error}. {path} is {meta}, of shape {meta.shape}. "
            f"{_example(path, meta)} An axis takes a name, a number, a formula such as `2*T`, or "
            "`_` to stay as it is."
        ) from None
    return tuple(old if new is None else new for old, new in zip(meta.shape, sizes, strict=True))


def _parts(spec: Any, meta: MetaInfo) -> list[str]:
    if isinstance(spec, str):
        return _split(spec.strip(), meta)
    if is_array(spec) or isinstance(spec, (MetaInfo, jax.ShapeDtypeStruct)):
        if isinstance(spec, np.integer):
            return [str(spec)]
        if meta.dtype not in (spec.dtype, _narrowed(spec.dtype)):
            raise ValueError("it has another dtype, and only sizes can change")
        spec = spec.shape
    return [_part_text(part) for part in (spec if isinstance(spec, (tuple, list)) else [spec])]


def _narrowed(dtype: Any) -> Any:
    return jax.dtypes.canonicalize_dtype(dtype, allow_extended_dtype=True)


def _part_text(part: Any) -> str:
    if part is Ellipsis:
        return "..."
    if type(part) is JAX_DIMENSION:
        return str(Polynomial.of(part))
    if isinstance(part, bool) or not isinstance(part, (str, numbers.Integral)):
        raise ValueError(f"{part!r:.40} is neither a name nor a whole number")
    return str(part).replace(" ", "")


def _split(text: str, meta: MetaInfo) -> list[str]:
    if typed := _TYPED.fullmatch(text):
        if typed[1] not in (str(meta).partition("[")[0], str(meta.dtype)):
            raise ValueError(f"it has the dtype {typed[1]}, and only sizes can change")
        text = typed[2]
    if text[:1] + text[-1:] in ("()", "[]"):
        text = text[1:-1].strip()
    text = re.sub(r"\s*([-+*]|//)\s*", r"\1", text).removesuffix(",").strip()
    return re.split(r"\s*,\s*|\s+", text) if text else []


def _size(text: str) -> int | str:
    if not _FORMULA.fullmatch(text):
        raise ValueError(f"`{text[:40]}` is no size" if text else "an axis is empty")
    for name in dimensions.names_in(text):
        if name in _RESERVED or keyword.iskeyword(name) or not name.isidentifier():
            raise ValueError(f"`{name}` cannot name a dimension")
    size = Polynomial.of(re.sub(r"\b0+(?=\d)", "", text)).size
    if type(size) is int and size < 0:
        raise ValueError(f"`{text}` is negative")
    return size
