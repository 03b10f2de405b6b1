"""The options of transforms and layers are not recorded, so these rules read their messages."""

from __future__ import annotations

import re

from inspector.ir.dimensions import Size
from inspector.ir.statement import walk
from inspector.meta.mismatches.axes import (
    Array,
    Axis,
    Call,
    axes_text,
    must_match,
    shape_text,
    size_of,
)
from inspector.meta.operands import quoted

_TYPE = r"\w+\[([^\]]*)\]"


def _shape(text: str) -> tuple[Size, ...]:
    return tuple(size_of(size) for size in text.split(",") if size.strip())


def mapped_axes(call: Call) -> str | None:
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
    return must_match("The mapped axes differ", ((axes[0], axis) for axis in axes))


def _change(before: tuple[Size, ...], after: tuple[Size, ...]) -> str | None:
    if len(before) != len(after):
        return f"{axes_text(len(before))} against {len(after)}"
    pairs = enumerate(zip(before, after, strict=True))
    return "; ".join(f"axis {i} has {a} against {b}" for i, (a, b) in pairs if a != b) or None


def carry(call: Call) -> str | None:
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


def branches(call: Call) -> str | None:
    output = rf"output of (\w+(?: \d+)?)[^.]*? has type {_TYPE}"
    pattern = f"{output} but the corresponding {output}"
    for one, ours, other, theirs in re.findall(pattern, call.message):
        if change := _change(_shape(ours), _shape(theirs)):
            return f"The results of {one} and {other} differ: {change}."
    return None
