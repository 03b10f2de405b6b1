"""The operands that are no symbols. Those that are no literals are rows of the table `objects`."""

from __future__ import annotations

import re
from typing import Any

from inspector.analysis.diff.arguments import constant_checksum
from inspector.analysis.diff.programs import Programs
from inspector.capture.operations.regions import Recall
from inspector.capture.recovery.leaves import Text
from inspector.ir.dimensions import Spelled
from inspector.ir.saved import SavedObject
from inspector.ir.text import constant_text, is_spelled_whole
from inspector.rules.staged.composites import Composite, _Slot
from inspector.rules.staged.programs import Program
from inspector.storage import jaxprs, literals
from inspector.storage.entries import Entry, Json, Table, filled

MOST_DEPTH = 32
_KINDS = ("described", "source", "formula", "transform", "library", "rule")
_MOST_OPERANDS = 1_000_000


class Writer:
    def __init__(self) -> None:
        self.objects, self.jaxprs = Table(), jaxprs.Writer()
        self._programs = Programs()
        self._positions: dict[tuple[int, bool], tuple[Any, int]] = {}
        """It holds each object, so that no other gets its id."""

    def write(self, value: Any, *, is_compared: bool = True) -> Any:
        """What no diff compares needs no checksum, which could betray a short secret."""
        if is_spelled_whole(value):
            return literals.write(value)
        key = id(value), is_compared
        if key not in self._positions:
            row = self._object(value) if is_compared else _described(value, "")
            self._positions[key] = value, self.objects.add(row)
        return {"object": self._positions[key][1]}

    def _object(self, value: Any) -> Json:
        kind = type(value)
        if kind is Text:
            return {"kind": "source", "text": value.source}
        if kind is Spelled:
            return {"kind": "formula", "text": str(value)}
        if kind is Recall:
            return {"kind": "rule"}
        if kind is Program:
            jaxpr = self.jaxprs.add(self._programs.summary(value))
            return {"kind": "transform", "jaxpr": jaxpr, "closed_over": len(value._lifted_ids)}
        if kind is Composite:
            steps = [
                {"name": step.operation.name, "operands": list(map(self._inner, step.operands))}
                for step in value._steps
            ]
            return {"kind": "library", "steps": steps} | filled(makes_layer=value.makes_a_layer)
        return _described(value, constant_checksum(value))

    def _inner(self, value: Any) -> Any:
        if type(value) is _Slot:
            return {"slot": value.position}
        return literals.write(value) if is_spelled_whole(value) else self._object(value)


def _described(value: Any, checksum: str) -> Json:
    name = value.type_name if type(value) is SavedObject else type(value).__name__
    text = re.sub(r" at 0x[0-9a-fA-F]*…?", "", constant_text(value))
    return {"kind": "described", "type": name, "text": text} | filled(checksum=checksum)


class Reader:
    def __init__(self, document: Entry) -> None:
        self._jaxprs = jaxprs.read(document)
        self._objects = [self._object(row, 0) for row in document.each("objects")]

    def read(self, entry: Entry) -> Any:
        return entry["object"].among(self._objects) if "object" in entry else literals.read(entry)

    def _object(self, entry: Entry, depth: int) -> Any:
        if depth > MOST_DEPTH:
            entry.fail(f"nests deeper than the limit of {MOST_DEPTH}")
        match entry["kind"].choice(_KINDS):
            case "source":
                return Text(entry["text"].text())
            case "formula":
                return Spelled(entry["text"].text())
            case "rule":
                return Recall.released()
            case "transform":
                lifted = entry["closed_over"].integer(0, _MOST_OPERANDS)
                return Program.saved(entry["jaxpr"].among(self._jaxprs), lifted)
            case "library":
                steps = [
                    (step["name"].text(), tuple(self._inner(x, depth) for x in step["operands"]))
                    for step in entry["steps"]
                ]
                return Composite.saved(steps, makes_a_layer=entry.get("makes_layer", False).flag())
        checksum = entry.get("checksum", "").text()
        return SavedObject(entry["type"].text(), entry["text"].text(), checksum)

    def _inner(self, entry: Entry, depth: int) -> Any:
        if "slot" in entry:
            return _Slot(entry["slot"].integer())
        return self._object(entry, depth + 1) if "kind" in entry else literals.read(entry)
