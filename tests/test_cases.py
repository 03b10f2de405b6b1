"""Each cell of tests/cases/ behaves the same when traced, and replays rightly on fresh inputs."""

import copy
import pathlib
import tomllib

import pytest

import inspector
from inspector.runtime.binding.equality import same_value
from notebook_driver import assert_same, is_array

CASES = [
    case
    for path in sorted(pathlib.Path(__file__).with_name("cases").glob("*.toml"))
    for case in tomllib.loads(path.read_text())["case"]
]
RAISING = {"shape-error", "traceback"}


def prepare(nb, case, seed):
    nb.reset()
    nb.setup(f"SEED = {seed}\n{case['setup']}")


def plain_run(nb, case, seed):
    prepare(nb, case, seed)
    before = {k: copy.deepcopy(v) for k, v in nb.variables().items() if is_array(v)}
    outcome = nb.run(case["cell"])
    after = nb.variables()
    changed = [
        name
        for name, value in after.items()
        if is_array(value) and not (name in before and same_value(before[name], value))
    ]
    return outcome, after, case.get("outputs", changed)


@pytest.mark.sweep
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(nb, case):
    plain, variables, _ = plain_run(nb, case, 0)
    prepare(nb, case, 0)
    traced = nb.run_traced(case["cell"])
    trace = inspector.last()

    assert type(traced.error) is type(plain.error)
    # From Python 3.14 on, NumPy cannot tell that a global array is safe to resize.
    assert (plain.error is not None) == (case["id"] in RAISING) or case["id"] == "resize"
    assert plain.error or traced.stdout == plain.stdout
    assert nb.variables().keys() == variables.keys()
    for name, value in variables.items():
        assert_same(nb[name], value, exact=True)
    trace.ir.lint()
    assert trace.complete == (plain.error is None)

    if plain.error is None and "replay" in case.get("modes", ["replay"]):
        for seed in (0, 1):
            check_replay(nb, case, trace, seed)
        may_break = case.get("may_break") or case.get("may_refuse")
        assert may_break or not trace.breaks


def check_replay(nb, case, trace, seed):
    plain, want, names = plain_run(nb, case, seed)
    prepare(nb, case, seed)
    inputs = {name: nb[name] for name in trace.inputs if name in nb.variables()}
    arrays = {name: copy.deepcopy(value) for name, value in inputs.items() if is_array(value)}
    try:
        got, error = trace.run(inputs), None
    except inspector.InspectorError as raised:
        got, error = None, raised

    assert_same({name: inputs[name] for name in arrays}, arrays, exact=True)
    if error is not None:
        assert case.get("may_refuse") or (plain.error and isinstance(error, type(plain.error))), (
            error
        )
    else:
        assert plain.error is None
        assert_same({name: got[name] for name in names}, {name: want[name] for name in names})
