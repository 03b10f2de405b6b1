"""Any option, shape or signature is taken, or refused with an error of ours, in bounded work.

`FUZZ=20 pytest tests/test_fuzzed_options.py` tries twenty times as many.
"""

import contextlib
import os
import random
import re
import sys

import jax
import numpy as np
import pytest
from IPython.core.error import UsageError

import inspector
from inspector.rules.custom.signatures import Signature
from inspector.tracing import options

SCALE = int(os.environ.get("FUZZ", "1"))
CODE = "__import__('os').environ.__setitem__('WAS_EVALUATED','1')"
PIECES = [
    *"()[]{}'\"=,:;.-+*/#$%\\_ \t\n\0é²٣\U0001d401ǅ\ud800\u2028",
    *["--", "->", "...", "//", "**", "//0", "0", "-1", "007", "1e9", "9" * 15, "9" * 5000, "B"],
    *["x", "p", "None", "lambda", "min", "f32", "cpu:", "--dims", "--shard", "(" * 300, CODE],
]
ODD_VALUES = [
    *[None, True, -1, 2**70, 10**5000, 1.5, float("nan"), b"x", "", ..., object(), int, [], {}, ()],
    *[{1: 2}, {"x": None}, {None: "B"}, [[]], [None], ("x", 1), {"x"}, range(2), slice(1)],
    *[np.ones(2), np.array(2), np.int8(-1), np.array(["B"]), np.dtype("f4"), np.str_("x")],
]
LINES = [
    "name --device cpu:0 --narrow --fast --quiet",
    '--dims "x=B,T p[0]=T,2*T+1" --strict',
    "--dims x=(B, _) p=... --abstract # why",
    "--shard x=0 p[0]=-1 --device=auto",
    "--params p,np.pi --follow json.decoder, scipy --nans --profile",
]
SPECS = ["B, T", "f64[B, 3]", "(2*B+1, _)", "..., T//2", "B-1 4", "[B*T, T]", "5, 3"]
SIGNATURES = ["(n,k),(k)->(n)", "f32(...,n),()->i32(n,3),bool()", "bf16(),c64(2)->()"]
VARIABLES = {"x": np.ones((2, 3)), "p": [np.ones((3, 4))], "np": np, "n": 1}


def mutants(seeds, count):
    yield from seeds
    for number in ("9" * 18, "9" * 5000):
        yield from (re.sub(r"(?<![a-z\d\[])\d+", number, seed) for seed in seeds)
    rng = random.Random(0)
    for _ in range(count * SCALE):
        parts = re.findall(r"\w+|\W", rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(parts) + 1)
            new = rng.choice([[], [rng.choice(PIECES)], [rng.choice(PIECES)], parts[at - 2 : at]])
            parts[at : at + rng.randint(0, 1)] = new
        yield "".join(parts)


class TooMuchWork(BaseException):
    pass


@contextlib.contextmanager
def bounded(calls):
    """Counts calls and not seconds, so that a busy machine fails nothing."""

    def count(*_):
        nonlocal calls
        if (calls := calls - 1) < 0:
            raise TooMuchWork

    before = sys.gettrace()
    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(before)


def check(parse, cases, calls=100_000):
    taken, refused, escaped = 0, 0, {}
    for number, case in enumerate(cases):
        try:
            with bounded(calls):
                parse(case)
            taken += 1
        except (inspector.InspectorError, UsageError):
            refused += 1
        except (Exception, TooMuchWork) as error:
            shown = ascii(case)[:150] if isinstance(case, str) else f"case {number}"
            escaped.setdefault(f"{type(error).__name__}: {str(error)[:60]}", shown)
    assert not escaped, "\n".join(map(str, escaped.items()))
    assert taken
    assert refused
    assert "WAS_EVALUATED" not in os.environ


@pytest.fixture(scope="module")
def trace():
    recorded = inspector.trace(lambda x, p: (x * 2, p[0].sum()))(VARIABLES["x"], VARIABLES["p"])
    recorded.infer({"x": "B, T"})
    return recorded


def test_the_line_of_a_cell():
    jax.devices()

    def parse(line):
        options.check_variables(options.parse_cell_line(line), VARIABLES)

    check(parse, mutants(LINES, 1500))


def test_the_line_of_a_statement():
    def parse(line):
        options.check_variables(options.parse_statement_line(line)[0], VARIABLES)

    check(parse, mutants([f"{line.removeprefix('name')} y = x" for line in LINES], 500))


def test_a_line_in_ipython(nb):
    nb.shell.user_ns.update(VARIABLES)

    def run(line):
        nb.setup(f"%%trace {line}\npass")

    lines = (line for line in mutants(LINES, 12) if line.isprintable())
    check(run, lines, calls=2_000_000)


@pytest.mark.parametrize("key", ["name", "device", "shard", "dims", "params", "follow", "nans"])
def test_the_keywords_of_a_function(key):
    seeds = ["cpu:0", "x=0 p[0]=1", "x=B,T", "x", "json"]
    values = [*ODD_VALUES, *({"x": value} for value in ODD_VALUES), *mutants(seeds, 60)]

    def call(value):
        inspector.trace(lambda x, p: x, **{key: value})(VARIABLES["x"], VARIABLES["p"])

    check(call, values, calls=2_000_000)


def test_the_shapes_of_infer(trace):
    check(lambda spec: trace.infer({"x": spec}), mutants(SPECS, 600), calls=500_000)


def test_the_names_of_infer(trace):
    check(lambda name: trace.infer({name: "_, 7"}), mutants(["x", "p[0]"], 200))


def test_other_things_than_text_in_infer(trace):
    endless = []
    endless.append(endless)
    forms = [lambda v: v, lambda v: {"x": v}, lambda v: {"x": (v, 3)}, lambda v: {"p": [v]}]
    check(trace.infer, [form(value) for form in forms for value in [*ODD_VALUES, endless]])


def test_the_longest_formulas(trace):
    names = [f"A{i}" for i in range(16)]
    formulas = ["*".join(names) + "//3", "//2*".join(names[:8]), "B" + "//2" * 16, "B" + "*B" * 16]
    check(lambda text: trace.infer({"x": f"{text}, 3"}), [*formulas, "B" + "*B" * 17], 2_000_000)


def test_signatures():
    operands = [inspector.MetaInfo.of(np.ones(shape, "f4")) for shape in [(2, 3), (3,), ()]]

    def parse(text):
        signature = Signature.parse("op", text)
        signature.apply("op", (operands * 9)[: len(signature.inputs)])

    dtypes = [f"{name}()->()" for name in dir(jax.numpy)]
    check(parse, [*mutants(SIGNATURES, 1500), *dtypes])


def test_what_register_takes_as_meta(monkeypatch):
    # Other tests of this process would have to compile everything again.
    monkeypatch.setattr("jax.clear_caches", lambda: None)

    def register(meta):
        inspector.ops.register("fuzzed::op", meta=meta, replace=True)(lambda x, y: x)
        inspector.ops.unregister("fuzzed::op")

    check(register, [*ODD_VALUES, *mutants(SIGNATURES, 100)])
