"""Seeded random programs from all of Python's constructs behave the same when they are traced."""

import random
import textwrap

import pytest

import inspector
from notebook_driver import assert_same

SETUP = """
import contextlib, dataclasses, functools
xp = {library}
a, b = (xp.asarray(v, "float32") for v in np.random.default_rng({seed}).normal(size=(2, 3)))
k, log = 2, []
def note(value):
    log.append(type(value).__name__)
    return value
def logged(function):
    return functools.wraps(function)(lambda *args: note(function(*args)))
@logged
def twice(v): return v * 2
def power(v, n): return v if n <= 0 else xp.tanh(power(v, n - 1)) * v
def scaler(s):
    def scale(v):
        nonlocal s
        s = s * 0.5
        return v * s
    return scale
def steps(v):
    try:
        for i in range(3):
            v = (yield v + i) or v
    finally:
        log.append("closed")
@contextlib.contextmanager
def scope(v):
    log.append("in")
    try:
        yield v - 1
    except KeyError:
        log.append("swallowed")
@dataclasses.dataclass
class Base:
    v: object
    def __add__(self, other): return type(self)(self.v + other)
    def get(self): return self.v / 2
class Child(Base):
    @property
    def half(self): return super().get() + 1
async def later(v): return note(v) + 1
"""
VALUES = [
    "{v} + {w}",
    "xp.sin({v}) * k",
    "twice({v})",
    "power({v}, k % 3)",
    "scaler(k)({v})",
    "sum(steps({v}))",
    "next(steps({v}))",
    "(Child({v}) + {w}).half",
    "xp.stack([e * i for i, e in enumerate({v})])",
    "{{n: {v} for n in 'pq'}}['q']",
    "(lambda *p, **q: p[0] - q['z'])(*[{v}], z={w})",
    "({v} if note(k) % 2 else {w})",
    "({v} if {w}.sum() > 0 else {w})",
    "functools.reduce(lambda p, q: p * q, map(twice, ({v}, {w})))",
    "{v} * float({w}[0])",
]
SIMPLE = [
    "{name} = {value}",
    "{name} = {value}",
    "{name} += {value}",
    "a, b = b, {value}",
    "{name} = (c := {value}) - c.mean()",
    "{name} = await later({value})",
    "k += 1",
    "log.append(sorted((lambda p, q=1: locals())(a)))",
    "print(k, f'{{{name}[0]:.2f}}')",
    "{name} = {name} @ xp.ones((4, 3)) if k == 4 else {name}",
    "log.append({{}}[k] if k == 3 else k)",
]
BLOCKS = [
    "for i in range(4):\n{0}",
    "for i in range(3):\n    if i == k: break\n{0}\n    if i: continue\n{1}\nelse:\n    k += 1",
    "n{depth} = 0\nwhile (n{depth} := n{depth} + 1) < 4:\n{0}",
    "try:\n{0}\nexcept (KeyError, ValueError, TypeError) as error:\n    note(error)\nfinally:\n{1}",
    "with scope(a) as b, np.errstate(all='ignore'):\n{0}",
    "if k % 2 and a[0] < 9:\n{0}\nelse:\n{1}",
    "match k, Base(a):\n case 2 | 4, Base(v=b):\n{0}\n case _:\n{1}",
]


def value(rng, depth=0):
    def operand():
        return (
            f"({value(rng, depth + 1)})" if depth < 1 and rng.random() < 0.4 else rng.choice("ab")
        )

    return rng.choice(VALUES).format(v=operand(), w=operand())


def program(rng, depth=0):
    lines = []
    for _ in range(rng.randint(1, 3) + (depth == 0)):
        if depth < 2 and rng.random() < 0.45:
            bodies = (textwrap.indent(program(rng, depth + 1), "    ") for _ in range(2))
            lines.append(rng.choice(BLOCKS).format(*bodies, depth=depth))
        else:
            lines.append(rng.choice(SIMPLE).format(name=rng.choice("ab"), value=value(rng)))
    return "\n".join(lines)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(120))
def test_generated_program(nb, seed):
    rng, library = random.Random(seed), "np" if seed % 4 else "jnp"
    code = program(rng)
    if seed % 2:
        code = f"async def main(a, b, k):\n{textwrap.indent(code, '    ')}\n    return a, b, k\n"
        code = code if "await" in code else code.removeprefix("async ")
        code += f"a, b, k = {'await ' * ('await' in code)}main(a, b, k)"
    code += "\nr = [a + 0, b + 0]"

    def run(runner, seed):
        nb.reset()
        nb.setup(SETUP.format(library=library, seed=seed))
        return runner(code), nb.variables()

    (plain, want), (traced, got) = run(nb.run, 0), run(nb.run_traced, 0)
    trace = inspector.last()
    assert repr(traced.error) == repr(plain.error)
    assert plain.error or traced.stdout == plain.stdout
    assert got.keys() == want.keys()
    assert (got["log"], got["k"]) == (want["log"], want["k"])
    assert_same([got["a"], got["b"]], [want["a"], want["b"]], exact=True)
    trace.ir.lint()
    if plain.error or "locals" in code:
        return

    assert_same(trace.run()["r"], want["r"])
    _, fresh = run(lambda _: None, 1)
    try:
        replayed = trace.run({name: fresh[name] for name in "ab" if name in trace.inputs})
    except inspector.GuardError:
        assert any(branch in code for branch in ("sum() > 0", "a[0] < 9", "float(", "match"))
    else:
        assert_same(replayed["r"], run(nb.run, 1)[1]["r"])
