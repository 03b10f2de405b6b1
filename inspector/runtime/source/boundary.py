"""The two ends of the entry function: inputs read and checked, and outputs put together."""

from __future__ import annotations

import ast
import itertools
import types
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from inspector.errors import ExportError
from inspector.ir import tree as trees
from inspector.ir.meta import NUMBER_TYPES, is_array
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR, Variable
from inspector.runtime.binding.inputs import Inputs
from inspector.runtime.planning.selection import Selection
from inspector.runtime.source import hosts
from inspector.runtime.source.code import Code, Text, UnspellableError, as_tuple, parse
from inspector.runtime.source.literals import attribute, call, is_identifier, literal, python_type
from inspector.runtime.source.naming import short_name

_SHORTEST_LIST = 4
_CHECKED_TYPES = NUMBER_TYPES | {str, type(None)}


class _Part(NamedTuple):
    """A leaf or a container of an input. `steps` lead to it from the entry's parameter."""

    parameter: Text
    path: str
    steps: tuple[tuple[trees.Branch, Any], ...]
    content: Any


class Entry:
    """Binds the inputs, as the first lines of `code`."""

    def __init__(self, code: Code, inputs: Inputs, selection: Selection) -> None:
        self._code, self._inputs, self._selection = code, inputs, selection
        self.values: dict[int, Any] = {}
        self.defaults: dict[str, str] = {}
        self.names: dict[str, str] = {}
        """The input's name for each parameter."""
        self._paths: dict[int, str] = {}
        for name, variable in inputs.variables.items():
            self.names[parameter := code.variable(name)] = name
            try:
                self._bind(name, parameter, variable)
            except UnspellableError as error:
                raise ExportError(f"Cannot export the input {name}: {error}.") from None
        self._pin()

    @property
    def parameters(self) -> list[str]:
        return sorted(self.names, key=self.defaults.__contains__)

    def _bind(self, name: str, parameter: Text, variable: Variable) -> None:
        first = variable.leaves[0] if variable.tree is None else None
        if type(first) is Symbol and python_type(first.meta):
            self.defaults[parameter] = literal(self._inputs.kept[first].get(name))
        parts = list(_parts(_Part(parameter, name, (), variable.tree), iter(variable.leaves)))
        for part in parts:
            self._check_unchanged(part)
        leaves = [part for part in parts if type(part.content) is Symbol]
        leaves = [
            part
            for part in leaves
            if part.content.id in self._selection.needed or part.content.meta.is_array
        ]
        for family in self._families(leaves):
            self._bind_family(*family)
        for part in leaves:
            if self._paths.get(part.content.id) != part.path:
                self._bind_leaf(part)

    def _check(self, holds: str, message: str) -> None:
        self._code.effect(call("_check", [Text(holds), message]))

    def _check_unchanged(self, part: _Part) -> None:
        """What Python read from a container is part of the program."""
        content, path = part.content, part.path
        if any(_is_callable(branch) or branch.kind == "pytree" for branch, _ in part.steps):
            return
        if type(content) in _CHECKED_TYPES and content == content:
            sign = "is" if content is None else "=="
            self._check(f"{_access(part)} {sign} {literal(content)}", f"{path} must be {content!r}")
        elif type(content) is trees.Branch and content.kind in ("sequence", "mapping"):
            count = len(content.keys)
            if content.kind == "sequence":
                self._check(f"len({_access(part)}) == {count}", f"{path} must have {count} items")
            elif content.keys in self._inputs.iterated_keys:
                keys = literal(list(content.keys))
                self._check(f"list({_access(part)}) == {keys}", f"{path} must have the keys {keys}")

    def _families(self, leaves: list[_Part]) -> Iterator[tuple[list[_Part], int]]:
        """Leaves that differ only in their place in one list, with the position of that step."""
        counts = dict.fromkeys((part.content.id for part in leaves), 0)
        found: dict[Any, list[_Part]] = {}
        for part in leaves:
            counts[part.content.id] += 1
            lists = [n for n, (branch, _) in enumerate(part.steps) if branch.kind == "sequence"]
            is_plain = (
                part.content.id not in self.values and part.content not in self._inputs.layouts
            )
            if lists and is_plain and not hosts.is_generator(part.content.meta):
                keys = [key for _, key in part.steps]
                del keys[lists[-1]]
                meta = part.content.meta
                found.setdefault((lists[-1], meta, meta.weak_type, *keys), []).append(part)
        for (position, *_), family in found.items():
            is_whole = len(family) == len(family[0].steps[position][0].keys) >= _SHORTEST_LIST
            if is_whole and all(counts[part.content.id] == 1 for part in family):
                yield family, position

    def _bind_family(self, family: list[_Part], position: int) -> None:
        code, first = self._code, family[0]
        items = _access(first._replace(steps=first.steps[:position]))
        item = _access(first._replace(parameter=Text("each"), steps=first.steps[position + 1 :]))
        name = "[:]".join(first.path.rsplit("[0]", 1))
        checked = hosts.checked(first.content.meta, item, name)
        hint = short_name(first.path)
        whole = code.let(hint, f"[{checked} for each in {items}]", is_fixed=True)
        for index, part in enumerate(family):
            self.values[part.content.id] = code.let(hint, f"{whole}[{index}]", is_cheap=True)
            self._paths[part.content.id] = part.path

    def _bind_leaf(self, part: _Part) -> None:
        symbol, path, given = part.content, part.path, _access(part)
        if symbol.id in self.values:
            first = self.values[symbol.id]
            if hosts.is_generator(symbol.meta):
                raise UnspellableError(f"{path} is the same generator as {self._paths[symbol.id]}")
            is_key = str(symbol.meta.dtype).startswith("key")
            holds = f"{first} == {given}" if is_key else f"jnp.array_equal({first}, {given}, True)"
            self._check(holds, f"{path} must equal {self._paths[symbol.id]}, as when it was traced")
            return
        if (layout := self._inputs.layouts.get(symbol)) is not None:
            flags = [f"{given}.flags.c_contiguous", f"{given}.flags.f_contiguous"]
            found = as_tuple([*flags, *[f"*{given}.strides"] * (len(layout) > 2)])
            holds = f"not isinstance({given}, np.ndarray) or {found} == {literal(layout)}"
            self._check(holds, f"{path} must have the memory order that it was traced with")
        is_generator = hosts.is_generator(symbol.meta)
        text = (
            f"copy.deepcopy({given})" if is_generator else hosts.checked(symbol.meta, given, path)
        )
        hint = "_".join(filter(str.isidentifier, map(short_name, _last_words(part))))
        self.values[symbol.id] = self._code.let(hint or path, text, is_fixed=True)
        self._paths[symbol.id] = path

    def _pin(self) -> None:
        for symbol, guard in self._selection.pins.items():
            if not python_type(symbol.meta):
                raise ExportError(
                    f"Cannot export {guard._where()}: it holds only for the recorded value of "
                    f"{symbol.name}, and the file keeps no inputs."
                )
            value = self._inputs.kept[symbol].get(symbol.name)
            message = f"This code holds only if {symbol.name} is {value!r} (line {guard.span.line})"
            self._check(f"{self.values[symbol.id]} == {literal(value)}", message)


def _parts(part: _Part, leaves: Iterator[Any]) -> Iterator[_Part]:
    branch = part.content
    yield part._replace(content=next(leaves)) if branch is None else part
    for key, child in zip(branch.keys, branch.children, strict=True) if branch else ():
        path, steps = part.path + trees.step_text(branch.kind, key), (*part.steps, (branch, key))
        yield from _parts(_Part(part.parameter, path, steps, child), leaves)


def _last_words(part: _Part) -> list[str]:
    """Enough of its path to tell it from its neighbours."""
    words = "".join(c if c.isalnum() or c == "_" else " " for c in part.path).split()
    words = words[1:] if len(words) > 2 else words
    return ["_".join(words[-2:] if not words[-2:][0].isdigit() else words[-3:])] if words else []


def _is_callable(branch: trees.Branch) -> bool:
    """Whether it is a function that was opened like an object."""
    marks = ("__code__", "__self__", "__wrapped__", "func")
    return branch.maker is types.SimpleNamespace and any(mark in branch.keys for mark in marks)


def _access(part: _Part) -> str:
    text: str = part.parameter
    for branch, key in part.steps:
        if branch.kind in ("sequence", "mapping"):
            text = f"{text}[{literal(key)}]"
        elif branch.kind == "pytree":
            text = _pytree_step(text, branch, key)
        elif key == "__defaults__":
            text = f"({text}.__defaults__, {text}.__kwdefaults__)"
        elif "__code__" in branch.keys and key != "__wrapped__":
            text = f"inspect.getclosurevars({text}).nonlocals[{literal(key)}]"
        else:
            text = f"{text}[{int(key)}]" if key.isdecimal() else attribute(text, key)
    return text


def _pytree_step(text: str, branch: trees.Branch, key: str) -> str:
    """Its key is JAX's text for it, which is parsed but not trusted."""
    if key.startswith(".") and is_identifier(key[1:]):
        return attribute(text, key[1:])
    try:
        (index,) = ast.literal_eval(trees.step_text("pytree", key))
    except (SyntaxError, ValueError, TypeError):
        if branch.children == (None,):
            return f"jax.tree.leaves({text})[0]"
        return f"_children({text})[{list(branch.keys).index(key)}]"
    return f"{text}[{literal(index)}]"


def results(ir: StatementIR, values: Mapping[int, Any]) -> ast.expr:
    found = {}
    for name, variable in ir._results.items():
        try:
            found[name] = Text(_structure(variable.tree, iter(variable.leaves), values) or "None")
        except UnspellableError as error:
            raise ExportError(f"Cannot export the output {name}: {error}.") from None
    return parse(literal(found))


def _structure(tree: trees.Tree, leaves: Iterator[Any], values: Mapping[int, Any]) -> str | None:
    """The file has none of the user's classes, so an object becomes a dict of its arrays."""
    if tree is None:
        leaf = next(leaves)
        if type(leaf) is Symbol:
            return str(values[leaf.id])
        return literal(leaf) if type(leaf) in trees.PLAIN_TYPES or is_array(leaf) else None
    if tree.kind in ("object", "pytree"):
        fields = {}
        for key, child in zip(tree.keys, tree.children, strict=True):
            own = list(itertools.islice(leaves, trees.count_leaves(child)))
            if any(type(leaf) is Symbol for leaf in own):
                fields[key.strip(".[']")] = Text(_structure(child, iter(own), values))
        return str(fields[""]) if list(fields) == [""] else literal(fields)
    parts = [Text(_structure(child, leaves, values) or "None") for child in tree.children]
    if tree.kind == "mapping":
        return literal(dict(zip(tree.keys, parts, strict=True)))
    if tree.kind == "record":
        maker = call("collections.namedtuple", [tree.type_name, list(tree.keys)])
        return call("slice" if tree.maker is slice else maker, parts)
    return literal(tuple(parts) if tree.maker is tuple else parts)
