"""Each way in which Python or a library can look at an array finds it filled."""

import pytest

LIBRARY = """
import numpy as np
class Holder:
    def __init__(self, array): self.array = array
    @property
    def total(self): return float(self.array.sum())
    def __repr__(self): return f"Holder({self.total})"
    def __bool__(self): return self.total < 1e3
    def __add__(self, other): return self.total + other
    def __getitem__(self, key): return float(self.array.ravel()[key])
    def __iter__(self): return (float(self.array.sum()) for _ in range(3))
    def __enter__(self): self.seen = [self.total]
    def __exit__(self, *error): self.seen.append(self.total)
    def scale(self): self.array *= 3
def apply(function, *args): return float(np.sum(function(*args)))
def stream(array):
    while True: yield float(array.sum())
def decorate(function): return float(np.sum(function()))
"""

READERS = {
    "print": "c = a * 2; print(c, c.sum())",
    "f-string": "s = a.sum(); t = f'{s:.3f} {a.max()} {(a * 2)[0]}'",
    "format-spec": "w = n.max(); t = f'{1.5:{w}}'",
    "percent": "t = '%.4f %s' % (a.sum(), a[0] * 2); u = '{:.4f}'.format(a.mean())",
    "truth": "r = 1 if a.sum() else 0; q = (a.min() - a.min()) or 5; p = not (a * 0).sum()",
    "while": "k = 0\nwhile (a * a).sum() > 0.01:\n    a *= 0.5; k += 1",
    "chain": "r = 0 < a.mean() < b.sum() < 100",
    "in": "r = 22 in n * 2; q = n.sum() in [66, 1]; p = n.max() in {11}",
    "match": "match n.sum():\n    case 66: r = 1\n    case _: r = 0",
    "keys": "d = {n.sum(): 1}; d[n.max()] = 2; s = {n.min()}; r = d.get(n.sum()); q = d[n.max()]",
    "list-index": "r = [5, 6, 7, 8][(n[0] * 1).max()]; q = 'abcd'[: (n[0] * 1).max()]",
    "array-index": "k = (v * 1).argmax(); r = v[k]; q = v[:k]; a[0, k] = 9",
    "range": "r = list(range(n.max())); q = [0] * n.max(); z = np.zeros(n.max())",
    "unpack": "x, y, z, w = a.sum(1); (p, q), *rest = [v[:2] * 2, 1]; s = t, u = v[:2] * 3",
    "star": "r = max(*(v * 2)); q = [*(v * 3)]; p = dict(**{'k': a.sum()})",
    "for": "r = []\nfor x in (w := v * 2):\n    w += 1; r.append(float(x))",
    "zip": "w = v * 2; r = []\nfor i, (x, y) in enumerate(zip(w, reversed(w))):\n"
    "    w += 1; r.append(float(x + y))",
    "kept-iterator": "w = v * 2; it = iter(w); w += 1; r = next(it); w += 1; q = list(it)",
    "flat": "c = a * 2; r = []\nfor x in c.flat:\n    c += 1; r.append(float(x))\nc.flat[0] = 7",
    "generator": "def g():\n    for k in range(3): yield (a * k).sum()\n"
    "r = sum(g()); q = list(map(float, g())); p = [float(x) for x in map(np.sin, g())]",
    "generator-of-calls": "def f(x): return x * 2\ndef g():\n    for row in a: yield f(row)\n"
    "r = sum(g()); q = sum(f(row) for row in a); p = max(f(row).sum() for row in a)",
    "yield-from": "def g():\n    yield from [a.sum(), b.sum()]\nr = math.fsum(g())",
    "next": "class P:\n    k = 0\n    def __iter__(self): return self\n    def __next__(self):\n"
    "        self.k += 1\n        return (a * self.k).sum()\nr = sum(itertools.islice(P(), 3))",
    "container-equality": "r = [(n * 2).sum()] == [132]; q = [n.sum()].count(66)",
    "finalizer": "class P:\n    def __del__(self): r.append(float(self.x.sum()))\n"
    "r = []; p = P(); p.x = a * 2; del p",
    "message": "try: raise ValueError(n.sum())\nexcept ValueError as error: r = str(error)",
    "reshaped-in-place": "c = a * 2; c.shape = (6, 4); d = c + 1; c.T[0] = 5; e = c * 2",
    "key": "r = sorted(range(4), key=lambda i: a[i].sum()); q = max(a, key=lambda x: x.sum())",
    "conversions": "s = a.sum(); r = [float(s), int(s), round(s, 2), math.sqrt(s), s.item()]\n"
    "q = (a * 2).tolist(); h = hash(n.sum()); y = (n * 2).tobytes().hex(); re = (s * 2).real",
    "copies": "c = copy.deepcopy([a * 2]); p = pickle.loads(pickle.dumps(b * 2))",
    "memoryview": "c = v * 2; m = memoryview(c); c += 1; r = m[0]; m[1] = 5.0; d = c * 2",
    "dataclass": "@dataclasses.dataclass\nclass P:\n    x: float\n"
    "r = P(n.sum()) == P(66); t = repr(P(a.sum()))",
    "repr": "class P:\n    def __repr__(self): return str((a * 2).sum())\nt = repr(P())",
    "float": "class P:\n    def __float__(self): return float(a.sum())\n"
    "    def __lt__(self, other): return (a * 2).sum()\nr = float(P()); q = bool(P() < 1 < 2)",
    "class-body": "c = a * 2\nclass P:\n    total = float(c.sum())\nr = P.total",
    "default": "def f(x=a.sum()): return x\nr = float(f())",
    "except": "try:\n    a += 1; c = a * 2; 1 / 0\nexcept ZeroDivisionError:\n    r = c.tolist()",
    "eval": "c = a * 2; r = eval('float(c.sum())'); q = float(globals()['c'][0, 0])",
    "no-source": "exec('def f(): return float(a.sum())'); a += 1; r = f()",
    "last-value": "c = a * 2\nc + 1",
    "jax": "c = a * 2; r = float(jnp.sum(c))\n"
    "c += 1; q = float(jax.jit(lambda x: x + c.sum())(1.))",
    "jax-operator": "c = a * 2; r = np.asarray(c + jnp.ones(6)) * 2",
    "subclass": "c = a * 2; m = c.view(np.ma.MaskedArray); c += 1; r = float(m.sum())\n"
    "m += 1; d = c + 0",
    "objects": "o = np.empty(1, object); o[0] = a * 2; o[0] += 1; r = o.sum().tolist()",
    "random": "p = v / v.sum(); r = rng.choice(6, 3, p=p); w = v * 2; rng.shuffle(w); u = w + 1",
    "async": "import asyncio\nasync def f():\n    return a * 2\nc = await f(); r = c.tolist()",
    "thread": "import threading\nr = []; a += 1\n"
    "t = threading.Thread(target=lambda: r.append(float(a.sum()))); t.start(); t.join(); a += 1",
    "magic": "c = a * 2\nr = %who_ls ndarray\nd = c + 1",
    "property": "h = lib.Holder(a); a += 1; r = h.total",
    "library-repr": "h = lib.Holder(a); a += 1; print(h); a += 1; t = f'{h}'",
    "library-truth": "h = lib.Holder(a); a += 1e3; r = 1 if h else 0",
    "library-operator": "h = lib.Holder(a); a += 1; r = h + 1; a += 1; q = h[0]",
    "library-write": "h = lib.Holder(a); a += 1; c = a * 1; h.scale(); d = a * 1",
    "library-iterator": "r = []\nfor x in lib.Holder(a):\n    a += 1; r.append(x)",
    "library-generator": "def g(): yield from lib.stream(a)\ns = g(); a += 1; r = next(s)\n"
    "a += 1; q = next(s)",
    "manager": "h = lib.Holder(a); a += 1\nwith h:\n    a += 1\nr = h.seen",
    "own-manager": "@contextlib.contextmanager\ndef m():\n    yield a.sum(), 1\n"
    "    print(a.sum())\nwith m() as (s, _):\n    a += 1",
    "callback": "r = lib.apply(lambda x: x * 2, a + 1)",
    "decorator": "a += 1\n@lib.decorate\ndef r(): return a * 2",
    "recursion": "def f(x, k): return x if k == 0 else f(x + 1, k - 1)\nc = f(v, 200)",
    "nested-trace": "c = a * 2; r = inspector.trace(lambda x: x + 1)(c).result; d = r * 2",
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", READERS)
def test_a_reader_finds_the_values(as_plain, install, name):
    install("holders", LIBRARY)
    execution = as_plain(READERS[name], "import holders as lib")
    assert as_plain.error is None
    assert execution.statements


def test_every_expression_may_be_displayed(as_plain, nb, monkeypatch):
    monkeypatch.setattr(nb.shell, "ast_node_interactivity", "all")
    assert as_plain("a * 2\nb.sum()\nc = a + 1").statements == 3


def test_a_traceback_shows_filled_locals(nb):
    nb.setup("%xmode Verbose")
    try:
        outcome = nb.run_traced("c = np.arange(3.0) + 40\nc, undefined", "--device cpu")
    finally:
        nb.setup("%xmode Context")
    assert "array([40., 41., 42.])" in outcome.stdout
    assert "showtraceback" not in vars(nb.shell)
