"""All that a file has of a trace, to and from its JSON document."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from inspector.analysis.profile.estimates import Estimates
from inspector.ir.program import StatementIR, Variable
from inspector.ir.text import is_spelled_whole
from inspector.ir.totals import ledger
from inspector.storage import estimates, findings, formulas, literals, reader, tables, writer
from inspector.storage.entries import Entry, Json, filled


@dataclasses.dataclass(frozen=True)
class Contents:
    ir: StatementIR
    traced: StatementIR
    """`ir` before the compiler's shardings were filled in. A diff compares this one."""
    variables: dict[str, Variable]
    """The inputs."""
    samples: Mapping[int, Any]
    """By input: a Python number, or the checksum of a few elements."""
    findings: findings.Findings
    versions: Mapping[str, str]
    """Of what recorded it."""
    estimates: Estimates | str | None
    """Or why they could not be made, as a sentence. A file need not have either."""


def write(contents: Contents) -> Json:
    ir = contents.ir
    own = writer.Writer(ir, contents.traced)

    def inputs(symbols: Any) -> list[Json]:
        return [own.definition(s) | _sample(contents, s.id, s.meta.is_array) for s in symbols]

    document = {"name": ir.name, "recorded_with": sorted(map(list, contents.versions.items()))}
    document |= filled(
        inputs=inputs(ir.inputs),
        params=inputs(ir.params),
        unread=own.unread(contents.variables.values()),
        variables=[own.variable(*item) for item in contents.variables.items()],
        outputs=[own.output(*item) for item in ir._results.items()],
    )
    rest = {"statements": own.statements()} | findings.write(contents.findings, own.tables)
    if contents.estimates is not None:
        rest["estimates"] = estimates.write(contents.estimates, own.tables)
    return document | rest | own.tables.rows()


def _sample(contents: Contents, number: int, is_array: bool) -> Json:
    sample = contents.samples.get(number)
    if is_array:
        return {"checksum": sample} if type(sample) is str else {}
    is_known = sample is not None and is_spelled_whole(sample)
    return {"constant": literals.write(sample)} if is_known else {}


def read(document: Entry) -> Contents:
    shared = tables.Reader(document)
    own = reader.Reader(document, shared)
    traced = reader.Reader(document, shared, as_traced=True) if own.has_traced_types else own
    for ir in dict.fromkeys((own.ir, traced.ir)):
        _check_totals(ir, document["statements"])
    samples = {}
    for entry in (*document.each("inputs"), *document.each("params")):
        if "checksum" in entry:
            samples[entry["id"].value] = entry["checksum"].text()
        elif "constant" in entry:
            samples[entry["id"].value] = literals.read(entry["constant"])
    return Contents(
        own.ir,
        traced.ir,
        own.variables(document, "variables"),
        samples,
        findings.read(document, shared, own.ir),
        {name.text(): version.text() for name, version in document.pairs("recorded_with")},
        document.optional("estimates", lambda entry: estimates.read(entry, shared, traced.ir)),
    )


def _check_totals(ir: StatementIR, entry: Entry) -> None:
    """Shapes that are harmless alone add up, and gain the axes that `vmap` and `scan` hide."""
    whole = ledger(ir).whole
    try:
        formulas.check_sum({*whole.computed, *(s.meta.shape for s in whole.weights.values())})
    except ValueError as error:
        entry.fail(f"have a total size that {error}")
