"""For each family of operations, a function of the call. It answers None unless it is sure."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from inspector.ir import dimensions
from inspector.ir.dimensions import Size
from inspector.ir.nodes import Symbol
from inspector.meta import families
from inspector.meta.mismatches.axes import (
    Array,
    Axis,
    Call,
    axes_text,
    differ,
    must_match,
    shape_text,
    size_of,
)

Rule = Callable[[Call], str | None]
RULES: dict[str, Rule] = {}


def _explains(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _aligned(a: Array, b: Array) -> Iterator[tuple[Axis, Axis]]:
    return ((a.axis(i), b.axis(i)) for i in range(-min(a.rank, b.rank), 0))


def _broadcast(arrays: Sequence[Array], what: str = "The shapes") -> str | None:
    for a, b in itertools.combinations(arrays, 2):
        pairs = ((x, y) for x, y in _aligned(a, b) if 1 not in (x.size, y.size))
        if found := must_match(f"{what} do not broadcast", pairs):
            return found + (" Axes are matched from the last." if a.rank != b.rank else "")
    return None


def _fits(value: Array, target: Array, *, may_drop_ones: bool = False) -> str | None:
    what = f"`{value.name}` does not fit into `{target.name}`, of shape {shape_text(target.shape)}"
    extra = value.shape[: max(value.rank - target.rank, 0)]
    if extra and not (may_drop_ones and all(size in (1, None) for size in extra)):
        return f"{what}: it has {axes_text(value.rank)}, not {target.rank}."
    return must_match(what, ((a, b) for a, b in _aligned(value, target) if a.size != 1))


@_explains(*families.ELEMENTWISE, "broadcast_arrays")
def _elementwise(call: Call) -> str | None:
    arrays = [call.array(value) for value in call.args if value is not None]
    if found := _broadcast(arrays):
        return found
    is_in_place = call.name in families.IN_PLACE and call.args[0].meta.holder == "ndarray"
    out = call.args[0] if is_in_place else call.kwargs.get("out")
    misfits = (_fits(array, call.array(out)) for array in arrays if out is not None)
    return next(filter(None, misfits), None)


@_explains("broadcast_to")
def _broadcast_to(call: Call) -> str | None:
    return _fits(call.array(call.args[0]), Array("shape", _sizes(call.argument(1, "shape"))))


_CONTRACTED = "The contracted axes differ"


@_explains("matmul", "imatmul", "dot")
def _product(call: Call) -> str | None:
    a, b = call.pair()
    if call.name != "dot" and not (a.rank and b.rank):
        return f"A matrix product needs an axis, but `{(b if a.rank else a).name}` has none."
    if call.kwargs.keys() & {"axes", "dimension_numbers"}:
        return None
    found = must_match(_CONTRACTED, [(a.axis(-1), b.axis(-min(b.rank, 2)))])
    if found and b.rank == 2 and not differ(a.shape[-1], b.shape[-1]):
        return f"{found} The transpose of `{b.name}` would fit."
    if found or call.name == "dot":
        return found
    return _broadcast([a.first(-2), b.first(-2)], "The batch axes")


@_explains("inner", "vecdot")
def _inner(call: Call) -> str | None:
    a, b = call.pair()
    axis = call.kwargs.get("axis", -1)
    return must_match(_CONTRACTED, [(a.axis(axis), b.axis(axis))])


def _paired(a: Array, b: Array, numbers: Any) -> list[tuple[Axis, Axis]]:
    ours, theirs = ([n] if isinstance(n, int) else n for n in numbers)
    return [(a.axis(i), b.axis(j)) for i, j in zip(ours, theirs, strict=True)]


@_explains("tensordot")
def _tensordot(call: Call) -> str | None:
    axes = call.argument(2, "axes", 2)
    axes = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    return must_match(_CONTRACTED, _paired(*call.pair(), axes))


@_explains("dot_general")
def _dot_general(call: Call) -> str | None:
    contracted, batch = (_paired(*call.pair(), n) for n in call.argument(2, "dimension_numbers"))
    return must_match(_CONTRACTED, contracted) or must_match("The batch axes differ", batch)


@_explains("einsum")
def _einsum(call: Call) -> str | None:
    terms = call.args[0].replace(" ", "").partition("->")[0].split(",")
    axes: dict[str, list[Axis]] = collections.defaultdict(list)
    for term, array in zip(terms, map(call.array, call.args[1:]), strict=True):
        head, dots, tail = term.partition("...")
        count = len(head + tail)
        if array.rank < count or (array.rank > count and not dots):
            return f"`{term}` names {axes_text(count)}, but `{array.name}` has {array.rank}."
        for number, letter in [*enumerate(head), *enumerate(tail, -len(tail))]:
            if array.shape[number] != 1:
                axes[letter].append(array.axis(number))
    found = (
        must_match(f"The axes named `{letter}` differ", ((same[0], axis) for axis in same))
        for letter, same in axes.items()
    )
    return next(filter(None, found), None)


def _sizes(shape: Any) -> tuple[Size, ...]:
    return tuple(map(size_of, shape if type(shape) in (tuple, list) else [shape]))


@_explains("reshape")
def _reshape(call: Call) -> str | None:
    array, is_method = call.array(call.args[0]), call.statement._node.operation.style == "method"
    asked = call.args[1:] if is_method and call.args[2:] else call.argument(1, "shape")
    try:
        shape = _sizes(asked)
    except TypeError:
        # The values of the user's numbers are not recorded, but the error has them.
        (text,) = re.findall(r"into shape \(([^)]*)\)", call.message)
        shape = tuple(int(size) for size in re.findall(r"-?\d+", text.replace("newaxis", "-1")))
    has = dimensions.product(array.shape)
    needs = dimensions.product(size for size in shape if size != -1)
    start = f"`{array.name}` has {_count(has)} elements"
    if -1 not in shape and differ(has, needs):
        return f"{start}, but the shape {shape_text(shape)} holds {_count(needs)}."
    if type(has) is int and type(needs) is int and needs > 0 and has % needs:
        return f"{start}, which is no multiple of the {needs:,} that {shape_text(shape)} fixes."
    return None


def _count(size: Size) -> str:
    return f"{size:,}" if type(size) is int else str(size)


@_explains(*families.JOINING, "column_stack")
def _join(call: Call) -> str | None:
    is_append = call.name == "append"
    first, *others = call.pair() if is_append else map(call.array, call.args[0])
    ranks = {first.rank, *(other.rank for other in others)}
    axis = call.argument(2, "axis") if is_append else call.argument(1, "axis", 0)
    axis = call.kwargs.get("dimension", axis)
    if call.name in ("hstack", "vstack", "column_stack"):
        # They add axes to short operands, so only operands of one rank are explained.
        if len(ranks) > 1 or not first.rank:
            return None
        is_stack = first.rank == 1 and call.name != "hstack"
        axis = 0 if call.name == "vstack" or first.rank == 1 else 1
    else:
        is_stack = call.name == "stack"
    if axis is None:
        return None
    for other in others:
        if other.rank != first.rank:
            return (
                f"`{first.name}` has {axes_text(first.rank)}, but `{other.name}` has {other.rank}."
            )
        free = None if is_stack else range(first.rank)[axis]
        what = "Stacked arrays need one shape" if is_stack else f"Only axis {free} may differ"
        if found := must_match(what, (p for p in _aligned(first, other) if p[0].number != free)):
            return found
    return None


def _steps(array: Array, index: Any) -> list[tuple[Any, int]]:
    """Each part of an index, with the first axis that it applies to."""

    def width(part: Any) -> int:
        is_mask = type(part) is Symbol and part.meta.dtype in (np.dtype(bool), "bool")
        return len(part.meta.shape) if is_mask else int(part is not None and part is not ...)

    parts = list(index) if type(index) is tuple else [index]
    if any(type(part) in (bool, list) for part in parts):
        raise TypeError("not followed")
    rest = array.rank - sum(map(width, parts))
    if not any(part is ... for part in parts):
        parts.append(...)
    steps, axis = [], 0
    for part in parts:
        for step in [slice(None)] * rest if part is ... else [part]:
            steps.append((step, axis))
            axis += width(step)
    return steps


@_explains("getitem", "setitem", *(f"at.{n}" for n in ("set", "add", "multiply", "min", "max")))
def _subscript(call: Call) -> str | None:
    array = call.array(call.args[0])
    steps = _steps(array, call.args[1])
    if any(axis >= array.rank and part is not None for part, axis in steps):
        return f"The index has more parts than the {axes_text(array.rank)} of `{array.name}`."
    shape: list[Size] = []
    picked = [part for part, _ in steps if part is not None and type(part) is not slice]
    for part, axis in steps:
        given = call.array(part) if type(part) is Symbol else Array("", ())
        if part is None or type(part) is slice:
            shape.append(1 if part is None else _sliced(array.shape[axis], part))
        elif given.rank and part.meta.dtype == np.dtype(bool):
            pairs = ((given.axis(i), array.axis(axis + i)) for i in range(given.rank))
            if found := must_match("The mask does not fit", pairs):
                return found
            shape.append(None)
        else:
            shape += given.shape
    # Several arrays in an index broadcast, and may move their axes to the front.
    is_fancy = any(type(part) is Symbol and part.meta.shape for part in picked)
    if call.name == "getitem" or (is_fancy and len(picked) > 1):
        return None
    text = call.statement.span.one_line()
    spelled = re.fullmatch(r"([\w.]+\[[^\[\]]*\])( ?=[^=].*|\.\w+\(.*)?", text)
    target = Array(spelled[1] if spelled else f"{array.name}[…]", tuple(shape))
    return _fits(call.array(call.args[2]), target, may_drop_ones=True)


def _sliced(size: Size, part: slice) -> Size:
    bounds = (part.start, part.stop, part.step)
    if all(bound is None for bound in bounds):
        return size
    is_known = all(bound is None or type(bound) is int for bound in bounds)
    return len(range(size)[part]) if is_known and type(size) is int else None


@_explains("inv", "det", "slogdet", "cholesky", "eig", "eigh", "eigvals", "eigvalsh", "expm")
def _square(call: Call) -> str | None:
    a = call.array(call.args[0])
    if a.rank < 2:
        return f"`{a.name}` must be a matrix, but has {axes_text(a.rank)}."
    return must_match("The matrix is not square", [(a.axis(-2), a.axis(-1))])


@_explains("solve", "solve_triangular", "lstsq")
def _solve(call: Call) -> str | None:
    a, b = call.pair()
    if call.name != "lstsq" and (found := _square(call)):
        return found
    # Libraries disagree on whether such a `b` is a batch of vectors.
    if b.rank > 1 and b.rank == a.rank - 1:
        return None
    return must_match("The numbers of rows differ", [(a.axis(-2), b.axis(-min(b.rank, 2)))])


@_explains("conv_general_dilated", "conv")
def _convolution(call: Call) -> str | None:
    image, kernel = call.pair()
    if image.rank != kernel.rank:
        return f"`{image.name}` has {axes_text(image.rank)}, but `{kernel.name}` has {kernel.rank}."
    is_general = call.name != "conv"
    layout = call.argument(6, "dimension_numbers") if is_general else None
    groups = call.argument(7, "feature_group_count", 1) if is_general else 1
    features, inputs = (
        spec.index(letter) if isinstance(spec, str) else spec[1]
        for spec, letter in zip(layout or [(0, 1)] * 2, "CI", strict=False)
    )
    has, takes = image.axis(features), kernel.axis(inputs)
    if not differ(has.size, dimensions.product([takes.size, size_of(groups)])):
        return None
    each = f" for each of {groups} groups" if groups != 1 else ""
    return f"The input features differ: {has}, but {takes}{each}."


@_explains("split")
def _split(call: Call) -> str | None:
    axis = call.array(call.args[0]).axis(call.argument(2, "axis", 0))
    parts = call.argument(1, "indices_or_sections")
    if type(parts) is int and type(axis.size) is int and parts > 0 and axis.size % parts:
        return f"The parts cannot be equal: {axis}, which is no multiple of {parts}."
    return None


@_explains("sum", "mean", "prod", "var", "std", "amax", "amin", "max", "min", "any", "all")
@_explains("argmax", "argmin", "cumsum", "softmax", "log_softmax", "logsumexp", "squeeze")
def _reduction(call: Call) -> str | None:
    array, axes = call.array(call.args[0]), call.argument(1, "axis")
    if call.statement.name.startswith("jax.lax."):
        return None
    for axis in axes if type(axes) is tuple else [axes]:
        if not -array.rank <= axis < array.rank:
            return f"`{array.name}` has {axes_text(array.rank)}, so there is no axis {axis}."
        if call.name == "squeeze" and differ(array.shape[axis], 1):
            return f"Only an axis of size 1 can be squeezed, but {array.axis(axis)}."
    return None
