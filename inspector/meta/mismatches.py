"""Which axes of a statement's operands disagree, in words.

A rule is a function of the call, listed under the operations that it explains. It answers None
unless it is sure. Sizes are numbers or formulas; one that depends on the data never disagrees.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from inspector.ir import dimensions
from inspector.ir.dimensions import JAX_DIMENSION, Polynomial, Size
from inspector.ir.nodes import Symbol
from inspector.ir.statement import Statement, data_symbols, walk
from inspector.meta import families
from inspector.meta.operands import Operands, quoted


class Axis(NamedTuple):
    owner: str
    number: int
    size: Size

    def __str__(self) -> str:
        return f"axis {self.number} of `{self.owner}` has size {self.size}"


class Array(NamedTuple):
    name: str
    shape: tuple[Size, ...]

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, number: int) -> Axis:
        return Axis(self.name, range(self.rank)[number], self.shape[number])

    def first(self, count: int) -> Array:
        return Array(self.name, self.shape[:count])


@dataclasses.dataclass
class Call:
    statement: Statement
    name: str
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    operands: Operands
    message: str

    def argument(self, position: int, keyword: str, default: Any = None) -> Any:
        is_given = position < len(self.args)
        return self.args[position] if is_given else self.kwargs.get(keyword, default)

    def array(self, value: Any) -> Array:
        if type(value) is Symbol and value.meta.is_array:
            return Array(self.operands.name(value), value.meta.shape)
        if type(value) is Symbol or isinstance(value, (int, float, complex, np.generic)):
            return Array("a number", ())
        if type(value) in (list, tuple) and all(isinstance(v, (int, float)) for v in value):
            return Array(str(value) if len(value) < 6 else f"[{value[0]}, …]", (len(value),))
        raise TypeError("no array")

    def pair(self) -> tuple[Array, Array]:
        return self.array(self.args[0]), self.array(self.args[1])

    def symbols(self) -> list[Symbol]:
        return [s for s in dict.fromkeys(data_symbols(self.statement._node)) if s.meta.is_array]


Rule = Callable[[Call], str | None]
_RULES: dict[str, Rule] = {}


def describe(
    statement: Statement, operands: Operands, message: str, numbers: Mapping[Symbol, Any]
) -> str | None:
    node = statement._node
    if node.form is None:
        return None
    try:
        if node.kind == "transform":
            call = Call(statement, statement.name, (), {}, operands, message)
            return _mapped_axes(call) or _carry(call) or _branches(call)
        name = families.known_name(node)
        args, kwargs = statement._arguments(lambda symbol: numbers.get(symbol, symbol))
        return _RULES[name](Call(statement, name, args, kwargs, operands, message))
    except (LookupError, TypeError, ValueError, AttributeError):
        # No rule, or arguments that it does not expect: the call has failed, after all.
        return None


def _explains(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _size(value: Any) -> Size:
    if isinstance(value, (int, np.integer)):
        return int(value)
    if isinstance(value, (str, JAX_DIMENSION)):
        return Polynomial.of(value).size
    raise TypeError("no size")


def _differ(a: Size, b: Size) -> bool:
    return a is not None and b is not None and _size(a) != _size(b)


def _must_match(what: str, pairs: Iterable[tuple[Axis, Axis]]) -> str | None:
    found = [f"{a}, but {b}" for a, b in pairs if _differ(a.size, b.size)]
    return f"{what}: {'; '.join(found[:3])}." if found else None


def _aligned(a: Array, b: Array) -> Iterator[tuple[Axis, Axis]]:
    return ((a.axis(i), b.axis(i)) for i in range(-min(a.rank, b.rank), 0))


def _broadcast(arrays: Sequence[Array], what: str = "The shapes") -> str | None:
    for a, b in itertools.combinations(arrays, 2):
        pairs = ((x, y) for x, y in _aligned(a, b) if 1 not in (x.size, y.size))
        if found := _must_match(f"{what} do not broadcast", pairs):
            return found + (" Axes are matched from the last." if a.rank != b.rank else "")
    return None


def _fits(value: Array, target: Array, *, may_drop_ones: bool = False) -> str | None:
    what = f"`{value.name}` does not fit into `{target.name}`, of shape {shape_text(target.shape)}"
    extra = value.shape[: max(value.rank - target.rank, 0)]
    if extra and not (may_drop_ones and all(size in (1, None) for size in extra)):
        return f"{what}: it has {_axes(value.rank)}, not {target.rank}."
    return _must_match(what, ((a, b) for a, b in _aligned(value, target) if a.size != 1))


def shape_text(shape: Iterable[Any]) -> str:
    return f"[{','.join('?' if size is None else str(size) for size in shape)}]"


def _axes(count: int) -> str:
    return "1 axis" if count == 1 else f"{count} axes"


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
    found = _must_match(_CONTRACTED, [(a.axis(-1), b.axis(-min(b.rank, 2)))])
    if found and b.rank == 2 and not _differ(a.shape[-1], b.shape[-1]):
        return f"{found} The transpose of `{b.name}` would fit."
    if found or call.name == "dot":
        return found
    return _broadcast([a.first(-2), b.first(-2)], "The batch axes")


@_explains("inner", "vecdot")
def _inner(call: Call) -> str | None:
    a, b = call.pair()
    axis = call.kwargs.get("axis", -1)
    return _must_match(_CONTRACTED, [(a.axis(axis), b.axis(axis))])


def _paired(a: Array, b: Array, numbers: Any) -> list[tuple[Axis, Axis]]:
    ours, theirs = ([n] if isinstance(n, int) else n for n in numbers)
    return [(a.axis(i), b.axis(j)) for i, j in zip(ours, theirs, strict=True)]


@_explains("tensordot")
def _tensordot(call: Call) -> str | None:
    axes = call.argument(2, "axes", 2)
    axes = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    return _must_match(_CONTRACTED, _paired(*call.pair(), axes))


@_explains("dot_general")
def _dot_general(call: Call) -> str | None:
    contracted, batch = (_paired(*call.pair(), n) for n in call.argument(2, "dimension_numbers"))
    return _must_match(_CONTRACTED, contracted) or _must_match("The batch axes differ", batch)


@_explains("einsum")
def _einsum(call: Call) -> str | None:
    terms = call.args[0].replace(" ", "").partition("->")[0].split(",")
    axes: dict[str, list[Axis]] = collections.defaultdict(list)
    for term, array in zip(terms, map(call.array, call.args[1:]), strict=True):
        head, dots, tail = term.partition("...")
        count = len(head + tail)
        if array.rank < count or (array.rank > count and not dots):
            return f"`{term}` names {_axes(count)}, but `{array.name}` has {array.rank}."
        for number, letter in [*enumerate(head), *enumerate(tail, -len(tail))]:
            if array.shape[number] != 1:
                axes[letter].append(array.axis(number))
    found = (
        _must_match(f"The axes named `{letter}` differ", ((same[0], axis) for axis in same))
        for letter, same in axes.items()
    )
    return next(filter(None, found), None)


def _sizes(shape: Any) -> tuple[Size, ...]:
    return tuple(map(_size, shape if type(shape) in (tuple, list) else [shape]))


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
    if -1 not in shape and _differ(has, needs):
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
            return f"`{first.name}` has {_axes(first.rank)}, but `{other.name}` has {other.rank}."
        free = None if is_stack else range(first.rank)[axis]
        what = "Stacked arrays need one shape" if is_stack else f"Only axis {free} may differ"
        if found := _must_match(what, (p for p in _aligned(first, other) if p[0].number != free)):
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
        return f"The index has more parts than the {_axes(array.rank)} of `{array.name}`."
    shape: list[Size] = []
    picked = [part for part, _ in steps if part is not None and type(part) is not slice]
    for part, axis in steps:
        given = call.array(part) if type(part) is Symbol else Array("", ())
        if part is None or type(part) is slice:
            shape.append(1 if part is None else _sliced(array.shape[axis], part))
        elif given.rank and part.meta.dtype == np.dtype(bool):
            pairs = ((given.axis(i), array.axis(axis + i)) for i in range(given.rank))
            if found := _must_match("The mask does not fit", pairs):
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
        return f"`{a.name}` must be a matrix, but has {_axes(a.rank)}."
    return _must_match("The matrix is not square", [(a.axis(-2), a.axis(-1))])


@_explains("solve", "solve_triangular", "lstsq")
def _solve(call: Call) -> str | None:
    a, b = call.pair()
    if call.name != "lstsq" and (found := _square(call)):
        return found
    # Libraries disagree on whether such a `b` is a batch of vectors.
    if b.rank > 1 and b.rank == a.rank - 1:
        return None
    return _must_match("The numbers of rows differ", [(a.axis(-2), b.axis(-min(b.rank, 2)))])


@_explains("conv_general_dilated", "conv")
def _convolution(call: Call) -> str | None:
    image, kernel = call.pair()
    if image.rank != kernel.rank:
        return f"`{image.name}` has {_axes(image.rank)}, but `{kernel.name}` has {kernel.rank}."
    is_general = call.name != "conv"
    layout = call.argument(6, "dimension_numbers") if is_general else None
    groups = call.argument(7, "feature_group_count", 1) if is_general else 1
    features, inputs = (
        spec.index(letter) if isinstance(spec, str) else spec[1]
        for spec, letter in zip(layout or [(0, 1)] * 2, "CI", strict=False)
    )
    has, takes = image.axis(features), kernel.axis(inputs)
    if not _differ(has.size, dimensions.product([takes.size, _size(groups)])):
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
            return f"`{array.name}` has {_axes(array.rank)}, so there is no axis {axis}."
        if call.name == "squeeze" and _differ(array.shape[axis], 1):
            return f"Only an axis of size 1 can be squeezed, but {array.axis(axis)}."
    return None


# A transform's options are not recorded, so these rules read JAX's message.

_TYPE = r"\w+\[([^\]]*)\]"


def _shape(text: str) -> tuple[Size, ...]:
    return tuple(_size(size) for size in text.split(",") if size.strip())


def _mapped_axes(call: Call) -> str | None:
    arrays = list(map(call.array, call.symbols()))
    axes: list[Axis] = []
    if "inconsistent sizes" in call.message:
        pattern = rf"axis (-?\d+) of (?:argument )?(.+?) of type {_TYPE}"
        for number, name, shape in re.findall(pattern, call.message):
            alike = [array for array in arrays if array.shape == _shape(shape)]
            array = alike[0] if len(alike) == 1 else Array(name, _shape(shape))
            axes.append(array.axis(int(number)))
    elif sizes := re.search(r"different leading axis sizes: (.*?)\.?$", call.message, re.MULTILINE):
        for size in dict.fromkeys(_shape(sizes[1])):
            alike = [array for array in arrays if array.shape[:1] == (size,)]
            if len(alike) != 1:
                return f"The scanned arrays differ in length: {sizes[1]}."
            axes.append(alike[0].axis(0))
    return _must_match("The mapped axes differ", ((axes[0], axis) for axis in axes))


def _change(before: tuple[Size, ...], after: tuple[Size, ...]) -> str | None:
    if len(before) != len(after):
        return f"{_axes(len(before))} against {len(after)}"
    pairs = enumerate(zip(before, after, strict=True))
    return "; ".join(f"axis {i} has {a} against {b}" for i, (a, b) in pairs if a != b) or None


def _carry(call: Call) -> str | None:
    pattern = rf"input carry (?:component )?(\S*) ?has type {_TYPE} but [^.]*? has type {_TYPE}"
    for name, *shapes in re.findall(pattern, call.message):
        before, after = map(_shape, shapes)
        if change := _change(before, after):
            which = f" `{name}`" if name and "loop_carry" not in name else ""
            leaves = (s for s in walk([call.statement], unroll=False) if s._node.form)
            first = next((s for s in leaves if any(o.meta.shape == after for o in s.outputs)), None)
            where = f" That shape first appears at {quoted(first.span)}." if first else ""
            return (
                f"The carry{which} must keep its shape, but goes in as {shape_text(before)} "
                f"and comes out as {shape_text(after)}: {change}.{where}"
            )
    return None


def parameter(message: str) -> str | None:
    """Linen checks a parameter against the shape that its layer's input asks for."""
    pattern = r'parameter "(.*?)" in "/(.*?)".*generate shape \((.*?)\).* has shape \((.*?)\)'
    for name, scope, *shapes in re.findall(pattern, message):
        needs, has = map(_shape, shapes)
        if change := _change(has, needs):
            return (
                f"The parameter `{f'{scope}/{name}'.lstrip('/')}` has the shape {shape_text(has)}, "
                f"but the layer, given its input, needs {shape_text(needs)}: {change}."
            )
    return None


def _branches(call: Call) -> str | None:
    output = rf"output of (\w+(?: \d+)?)[^.]*? has type {_TYPE}"
    pattern = f"{output} but the corresponding {output}"
    for one, ours, other, theirs in re.findall(pattern, call.message):
        if change := _change(_shape(ours), _shape(theirs)):
            return f"The results of {one} and {other} differ: {change}."
    return None
