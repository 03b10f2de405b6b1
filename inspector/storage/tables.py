"""What many statements share is written once, and referred to by its position in a table."""

from __future__ import annotations

import dataclasses
from typing import Any, NoReturn

from inspector.errors import ReplayError
from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Context, Settings
from inspector.ir.source import Span
from inspector.ir.tree import Tree, count_leaves
from inspector.storage import constants, metas, structures
from inspector.storage.entries import Entry, Json, Table, filled

_POSITIONS = ("line", "column", "end_line", "end_column")


class Writer:
    def __init__(self) -> None:
        self.constants, self.listings = constants.Writer(), Table()
        self._spans: dict[Span, int] = {}
        self._types, self._structures, self._settings = Table(), Table(), Table()
        self._known: dict[int, tuple[Any, int]] = {}
        """By identity, which is quick. It holds each object, so that no other gets its id."""

    def span(self, span: Span) -> int:
        return self._spans.setdefault(span, len(self._spans))

    def type(self, meta: MetaInfo) -> int:
        if id(meta) not in self._known:
            self._known[id(meta)] = meta, self._types.add(metas.write(meta))
        return self._known[id(meta)][1]

    def structure(self, tree: Tree) -> int | None:
        if tree is None:
            return None
        if id(tree) not in self._known:
            row = structures.write(tree, self.constants)
            self._known[id(tree)] = tree, self._structures.add(row)
        return self._known[id(tree)][1]

    def settings(self, settings: Settings) -> int | None:
        if id(settings) not in self._known:
            flags = [[name, str(value)] for name, value in settings.jax]
            row = filled(jax=flags, numpy=list(map(list, settings.numpy_errors)))
            if not row:
                return None
            self._known[id(settings)] = settings, self._settings.add(row)
        return self._known[id(settings)][1]

    def rows(self) -> Json:
        return filled(
            spans=[dataclasses.asdict(span) for span in self._spans],
            types=self._types.rows,
            structures=self._structures.rows,
            settings=self._settings.rows,
            objects=self.constants.objects.rows,
            jaxprs=self.constants.jaxprs.jaxprs.rows,
            options=self.constants.jaxprs.options.rows,
            primitives=self.listings.rows,
        )


class Reader:
    def __init__(self, document: Entry) -> None:
        self.constants = constants.Reader(document)
        self.spans = [_read_span(row) for row in document.each("spans")]
        self.types = [metas.read(row) for row in document.each("types")]
        self.settings = [_read_settings(row) for row in document.each("settings")]
        trees = (structures.read(row, self.constants) for row in document.each("structures"))
        self.structures = [(tree, count_leaves(tree)) for tree in trees]
        """Each with the number of its leaves."""


def _read_span(row: Entry) -> Span:
    line, column, end_line, end_column = (row[key].integer(-(2**31), 2**31) for key in _POSITIONS)
    return Span(row["file"].text(), line, column, end_line, end_column, row["text"].text())


def _read_settings(row: Entry) -> Settings:
    flags, errors = (
        tuple((name.text(), value.text()) for name, value in row.pairs(key))
        for key in ("jax", "numpy")
    )
    return Settings(flags, errors)


def read_context(entry: Entry) -> Context:
    return Context(entry["name"].text(), entry["text"].text(), _refuse)


def _refuse() -> NoReturn:
    raise ReplayError("This context was loaded from a file, and cannot be entered.")
