"""Compare a trace with its saved copy."""

import json

import inspector
from inspector.ir import tree as trees
from inspector.ir.statement import select
from inspector.view import search


def facts(trace, *, unroll=True):
    """All that a user can read off a trace without running it, as plain data."""
    return {
        "text": str(trace.ir),
        "repr": repr(trace),
        "statements": [_statement(s) for s in trace.ir.walk(unroll=unroll)],
        "groups": [_group(s) for s in trace.ir.walk()],
        "inputs": _variables(trace.inputs),
        "outputs": _variables(trace.outputs),
        **{
            name: list(map(str, getattr(trace, name)))
            for name in ("breaks", "guards", "warnings", "retraces")
        },
        "error": (str(trace.error), trace.complete, repr(trace.execution)),
        "view": trace._view() | {"id": None},
        "index": search.index(trace.ir),
    }


def _statement(s):
    symbols = [(x.id, str(x), x.meta.stop_gradient, x.meta.device) for x in s._node.outputs]
    return s.id, s.indices, s.kind, s.name, s.path, s.stack, list(map(str, s.contexts)), symbols


def _group(s):
    ends = [[(x.id, str(x)) for x in own] for own in (s.inputs, s.outputs, s.params)]
    totals = s.param_count, s.param_bytes, s.activation_bytes
    return ends, totals, s.count, s.failed, repr(s.forward)


def _variables(variables):
    return [(name, sorted(_metas(value))) for name, value in variables.items()]


def _metas(value):
    if isinstance(value, inspector.MetaInfo):
        return [value.text]
    if isinstance(value, dict):
        parts = value.values()
    else:
        parts = level.values if (level := trees.open_level(value)) else ()
    return [text for part in parts for text in _metas(part)]


def primitives(trace):
    leaves = select(trace.ir, lambda node: node.kind in ("api", "method"))
    return [
        [(p.name, *map(str, p.inputs), "->", *map(str, p.outputs)) for p in leaf.body]
        for leaf, _ in leaves
    ]


def _refuse(word):
    raise AssertionError(f"{word} is no strict JSON")


def check_round_trip(trace, folder):
    """Returns the loaded copy."""
    path, again = folder / "trace.json", folder / "again.json"
    trace.save(path)
    json.loads(path.read_text("ascii"), parse_constant=_refuse)
    loaded = inspector.load(path)
    loaded.ir.lint()
    want, got = facts(trace), facts(loaded)
    for key in want:
        assert got[key] == want[key], key
    for old, new in ((trace, loaded), (loaded, trace)):
        report = old.diff(new)
        assert (report.changes, report.inputs) == ([], [])
    loaded.save(again)
    assert again.read_text() == path.read_text()
    return loaded
