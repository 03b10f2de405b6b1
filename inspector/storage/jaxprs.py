"""The tables `jaxprs` and `options`, with which a diff tells two transforms apart."""

from __future__ import annotations

from typing import Any

from inspector.ir.saved import Equation, Literal, Summary
from inspector.storage import literals
from inspector.storage.entries import Entry, Json, Table, filled

MOST_DEPTH = 150


class Writer:
    def __init__(self) -> None:
        self.jaxprs, self.options = Table(), Table()
        self._positions: dict[Summary, int] = {}

    def add(self, summary: Summary) -> int:
        if summary not in self._positions:
            equations = [self._equation(*item) for item in summary.equations.items()]
            row = {"equations": equations, "results": list(summary.results)}
            self._positions[summary] = self.jaxprs.add(row)
        return self._positions[summary]

    def _equation(self, checksum: str, equation: Equation) -> Json:
        options = list(map(list, equation.options.items()))
        return {"primitive": equation.primitive, "checksum": checksum} | filled(
            options=self.options.add(options) if options else None,
            literals=[[place, _write_literal(x)] for place, x in equation.literals.items()],
            jaxprs=[self.add(inner) for inner in equation.inner],
        )


def _write_literal(literal: Literal) -> Json:
    number = {} if literal.number is None else literals.write_number(literal.number)
    return {"checksum": literal.checksum} | number


def read(document: Entry) -> list[Summary]:
    """A jaxpr refers only to earlier ones."""
    options = [
        {name.text(): text.text() for name, text in map(Entry.pair, row)}
        for row in document.each("options")
    ]
    summaries: list[Summary] = []
    depths: dict[Summary, int] = {}
    for row in document.each("jaxprs"):
        equations = {
            entry["checksum"].text(): _read_equation(entry, options, summaries)
            for entry in row["equations"]
        }
        summary = Summary(equations, tuple(result.text() for result in row["results"]))
        inner = (depths[own] for equation in equations.values() for own in equation.inner)
        depths[summary] = 1 + max(inner, default=0)
        if depths[summary] > MOST_DEPTH:
            row.fail(f"nests deeper than the limit of {MOST_DEPTH}")
        summaries.append(summary)
    return summaries


def _read_equation(entry: Entry, options: list[Any], earlier: list[Summary]) -> Equation:
    return Equation(
        entry["primitive"].text(),
        entry["options"].among(options) if "options" in entry else {},
        {place.integer(): _read_literal(literal) for place, literal in entry.pairs("literals")},
        tuple(inner.among(earlier) for inner in entry.each("jaxprs")),
    )


def _read_literal(entry: Entry) -> Literal:
    number = literals.read_number(entry) if "number" in entry else None
    return Literal(entry["checksum"].text(), number)
