"""Seeded random programs with views, writes, numbers and loops, against NumPy on fresh inputs."""

import random

import pytest

from notebook_driver import assert_same

SETUP = """
rng = np.random.default_rng({seed})
a, b, c = rng.normal(size=(4, 4)), rng.normal(size=(4, 4)).astype("f4"), rng.normal(size=(4, 4))
k, n, box, i, j = 0.5 + {seed}, 2 + {seed}, {{"v": rng.normal(size=(4, 4)), "n": {seed}}}, 0, 1
m = rng.integers(0, 4, (4, 4), "i1")
def mix(u, v, s=1): return u * s - v
def bump(u, s):
    u[0] += s
    return u.T
"""
ARRAYS = ["a", "b", "c", "box['v']"]
VIEWS = ["{}", "{}.T", "{}[::-1]", "{}[:, ::-1]", "np.flip({})", "{}[None][0]"]
NUMBERS = ["k", "n", "2", "i", "j + 0.5", "n * k", "box['n']", "float(a[0, 1])", "b.mean()"]
VALUES = [
    "{x} + {y}",
    "np.tanh({x} @ {y})",
    "{x} * {s}",
    "mix({x}, {y}, {s})",
    "np.where({x} > 0, {y}, {s})",
    "{x} - {y}.sum(0)",
    "np.stack([row - {s} for row in {x}])",
    "np.sort({x}, axis=0)",
    "bump({x}, {s})",
    "{x}",
    "np.clip({x}, -1, {s})",
    "np.take_along_axis({x}, np.argsort({y}, 0, kind='stable'), 0)",
    "np.maximum.accumulate({x}, 1) - np.median({y})",
    "np.add.outer({x}[0], {y}[:, 1])",
    "np.roll({x}, n, 1) + np.gradient({y}, axis=0)",
    "np.pad({x}, 1, 'reflect')[2:, :-2]",
    "np.rot90({x})",
    "np.c_[{x}[:, 1:], {y}[0]]",
    "{x}.sum(0, where=({y}) > 0, initial={s}) * {y}",
    "{x} * m",
]
STATEMENTS = [
    "{name} = {value}",
    "{name} = {value}",
    "{name} += {value}",
    "{x}[i] = ({value})[j].copy()",
    "{x}[1:, :2] -= {s}",
    "{x}[[i, 3]] *= 0.5",
    "np.multiply({y}, 0.5, out={x})",
    "{name}, {other} = {x}, {y}",
    "k = k * 0.5 + n",
    "box['n'] += 1",
    "np.subtract({y}, {s}, out={x}, where=m > 1)",
    "np.add.at({x}, (m[0], j), {y}[1])",
    "{x}.sort(axis=i % 2)",
    "np.putmask({x}, m > 1, {s})",
    "np.put_along_axis({x}, m[:2], {y}[-2:].copy(), 0)",
    "np.copyto({x}, {y}[0].copy(), where=m == 2)",
    "np.cumsum({x}, 0, out={x})",
    "{x}[i, j] = max({y}[j, i], {y}[0, 0] - 1, 0)",
    "m[...] = np.take(m, m.T * 3) // 2 + (m < 2)",
]


def program(rng, depth=0):
    def array():
        return rng.choice(VIEWS).format(rng.choice(ARRAYS))

    lines = []
    for _ in range(rng.randint(2, 4)):
        if depth < 2 and rng.random() < 0.3:
            lines.append(f"for {'ij'[depth]} in range({rng.randint(1, 3)}):")
            lines += [f"    {line}" for line in program(rng, depth + 1)]
            continue
        parts = {"x": array(), "y": array(), "s": f"({rng.choice(NUMBERS)})"}
        name, other = rng.sample(ARRAYS, 2)
        value = rng.choice(VALUES).format(**parts)
        lines.append(rng.choice(STATEMENTS).format(name=name, other=other, value=value, **parts))
    return lines


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(60))
def test_generated_program(nb, seed):
    code = "\n".join([*program(random.Random(seed)), "r = [a + 0, b + 0, c + 0, box['v'] + 0]"])
    nb.setup(SETUP.format(seed=0) + code)
    plain = nb["r"]
    nb.setup(SETUP.format(seed=0))
    trace = nb.trace(code)
    assert_same(nb["r"], plain, exact=True)

    nb.setup(SETUP.format(seed=1))
    got = trace.run({name: nb[name] for name in trace.inputs})["r"]
    nb.setup(code)
    for replayed, want in zip(got, nb["r"], strict=True):
        assert replayed.dtype == want.dtype
        assert_same(replayed.astype("f4"), want.astype("f4"))
