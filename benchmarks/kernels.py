"""Scientific kernels, each in NumPy and in JAX as one would write it by hand."""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Array = Any


class Kernel(NamedTuple):
    numpy: Callable[..., Array]
    by_hand: Callable[..., Array]
    shapes: list[tuple[int, ...]]
    has_loop: bool = True

    def inputs(self, seed: int) -> list[Array]:
        rng = np.random.default_rng(seed)
        return [rng.random(shape) for shape in self.shapes]

    def by_hand_on(self, arrays: list[Array]) -> Callable[[], Array]:
        """A job to time. It takes and gives NumPy arrays, in 64 bits."""
        jitted = jax.jit(self.by_hand)

        def job() -> Array:
            with jax.enable_x64(True):
                return np.array(jitted(*arrays))

        return job


def laplacian(u: Array) -> Array:
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def heat(u: Array, steps: int = 300) -> Array:
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.1 * laplacian(u)
    return u


def heat_by_hand(u: Array) -> Array:
    def step(_: Any, u: Array) -> Array:
        return lax.dynamic_update_slice(u, u[1:-1, 1:-1] + 0.1 * laplacian(u), (1, 1))

    return lax.fori_loop(0, 300, step, u)


def wave(now: Array) -> Array:
    now, before = now.copy(), now.copy()
    for _ in range(300):
        before[1:-1, 1:-1] = 2 * now[1:-1, 1:-1] - before[1:-1, 1:-1] + 0.2 * laplacian(now)
        now, before = before, now
    return now


def wave_by_hand(now: Array) -> Array:
    def step(_: Any, state: Any) -> Any:
        now, before = state
        inside = 2 * now[1:-1, 1:-1] - before[1:-1, 1:-1] + 0.2 * laplacian(now)
        return before.at[1:-1, 1:-1].set(inside), now

    return lax.fori_loop(0, 300, step, (now, now))[0]


def kick(xp: Any, x: Array, v: Array) -> tuple[Array, Array]:
    d = x[:, None] - x[:, :, None]
    r2 = (d**2).sum(0) + 0.01
    v = v + 1e-4 * (d / (r2 * xp.sqrt(r2))).sum(2)
    return x + 0.01 * v, v


def nbody(x: Array, v: Array) -> Array:
    for _ in range(50):
        x, v = kick(np, x, v)
    return x


def nbody_by_hand(x: Array, v: Array) -> Array:
    return lax.fori_loop(0, 50, lambda _, state: kick(jnp, *state), (x, v))[0]


def floyd_warshall(d: Array) -> Array:
    for k in range(len(d)):
        d = np.minimum(d, d[:, k, None] + d[k])
    return d


def floyd_warshall_by_hand(d: Array) -> Array:
    return lax.fori_loop(0, len(d), lambda k, d: jnp.minimum(d, d[:, k, None] + d[k]), d)


def time_warp(cost: Array) -> Array:
    total = cost.copy()
    for i in range(1, len(cost)):
        for j in range(1, len(cost)):
            nearest = np.minimum(total[i - 1, j], total[i, j - 1])
            total[i, j] = cost[i, j] + np.minimum(nearest, total[i - 1, j - 1])
    return total


def time_warp_by_hand(cost: Array) -> Array:
    def row(i: Any, total: Array) -> Array:
        def cell(j: Any, total: Array) -> Array:
            nearest = jnp.minimum(total[i - 1, j], total[i, j - 1])
            return total.at[i, j].set(cost[i, j] + jnp.minimum(nearest, total[i - 1, j - 1]))

        return lax.fori_loop(1, len(cost), cell, total)

    return lax.fori_loop(1, len(cost), row, cost)


def viterbi(moves: Array, emissions: Array) -> Array:
    score = emissions[0]
    for t in range(1, len(emissions)):
        score = (score[:, None] + moves).max(0) + emissions[t]
    return score


def viterbi_by_hand(moves: Array, emissions: Array) -> Array:
    def step(score: Array, emission: Array) -> Any:
        return (score[:, None] + moves).max(0) + emission, None

    return lax.scan(step, emissions[0], emissions[1:])[0]


def lu(a: Array) -> Array:
    a = a + len(a) * np.eye(len(a))
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def lu_by_hand(a: Array) -> Array:
    def step(k: Any, a: Array) -> Array:
        below = jnp.arange(len(a)) > k
        a = a.at[:, k].set(jnp.where(below, a[:, k] / a[k, k], a[:, k]))
        return a - jnp.outer(jnp.where(below, a[:, k], 0), jnp.where(below, a[k], 0))

    return lax.fori_loop(0, len(a) - 1, step, a + len(a) * jnp.eye(len(a)))


def cholesky(a: Array) -> Array:
    a, low = a + len(a) * np.eye(len(a)), np.zeros_like(a)
    for j in range(len(a)):
        low[j, j] = np.sqrt(a[j, j] - low[j, :j] @ low[j, :j])
        low[j + 1 :, j] = (a[j + 1 :, j] - low[j + 1 :, :j] @ low[j, :j]) / low[j, j]
    return low


def cholesky_by_hand(a: Array) -> Array:
    a = a + len(a) * jnp.eye(len(a))

    def step(j: Any, low: Array) -> Array:
        column = a[:, j] - low @ low[j]
        return low.at[:, j].set(jnp.where(jnp.arange(len(a)) >= j, column / column[j] ** 0.5, 0))

    return lax.fori_loop(0, len(a), step, jnp.zeros_like(a))


def lorenz_step(x: Array, y: Array, z: Array) -> tuple[Array, Array, Array]:
    return x + 0.01 * (y - x), y + 0.001 * (x * (28 - z) - y), z + 0.001 * (x * y - 8 / 3 * z)


def lorenz(x: Array, y: Array, z: Array) -> Array:
    for _ in range(2000):
        x, y, z = lorenz_step(x, y, z)
    return x + y + z


def lorenz_by_hand(x: Array, y: Array, z: Array) -> Array:
    return sum(lax.fori_loop(0, 2000, lambda _, state: lorenz_step(*state), (x, y, z)))


def descend(xp: Any, w1: Array, w2: Array, x: Array, y: Array, rate: Any) -> Any:
    hidden = xp.tanh(x @ w1)
    error = (hidden @ w2 - y) / len(x)
    back = (error @ w2.T) * (1 - hidden**2)
    return w1 - rate * (x.T @ back), w2 - rate * (hidden.T @ error)


def training(w1: Array, w2: Array, x: Array, y: Array) -> Array:
    for step in range(1000):
        i = step % 16 * 32
        w1, w2 = descend(np, w1, w2, x[i : i + 32], y[i : i + 32], 0.01 / (1 + step))
    return w2


def training_by_hand(w1: Array, w2: Array, x: Array, y: Array) -> Array:
    def update(step: Any, weights: Any) -> Any:
        batch = (lax.dynamic_slice_in_dim(a, step % 16 * 32, 32) for a in (x, y))
        return descend(jnp, *weights, *batch, 0.01 / (1 + step))

    return lax.fori_loop(0, 1000, update, (w1, w2))[1]


def haversine(a: Array, b: Array, c: Array, xp: Any = np) -> Array:
    h = xp.sin((a - b) / 2) ** 2 + xp.cos(a) * xp.cos(b) * xp.sin(c / 2) ** 2
    return 2 * xp.arctan2(xp.sqrt(h), xp.sqrt(1 - h))


def softmax(x: Array, xp: Any = np) -> Array:
    e = xp.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


KERNELS = {
    "heat": Kernel(heat, heat_by_hand, [(256, 256)]),
    "wave": Kernel(wave, wave_by_hand, [(256, 256)]),
    "n-body": Kernel(nbody, nbody_by_hand, [(3, 300), (3, 300)]),
    "Floyd-Warshall": Kernel(floyd_warshall, floyd_warshall_by_hand, [(300, 300)]),
    "time warp": Kernel(time_warp, time_warp_by_hand, [(200, 200)]),
    "Viterbi": Kernel(viterbi, viterbi_by_hand, [(32, 32), (5000, 32)]),
    "LU": Kernel(lu, lu_by_hand, [(300, 300)]),
    "Cholesky": Kernel(cholesky, cholesky_by_hand, [(300, 300)]),
    "Lorenz": Kernel(lorenz, lorenz_by_hand, [(1000,)] * 3),
    "training": Kernel(training, training_by_hand, [(16, 32), (32, 4), (512, 16), (512, 4)]),
    "haversine": Kernel(haversine, jax.tree_util.Partial(haversine, xp=jnp), [(10**6,)] * 3, False),
    "softmax": Kernel(softmax, jax.tree_util.Partial(softmax, xp=jnp), [(2000, 1000)], False),
}


def heavy(scale: int) -> dict[str, Kernel]:
    """The loop kernels on whole arrays, at sizes where a statement outweighs its recording."""
    shapes = {
        "heat": [(1024 * scale,) * 2],
        "wave": [(1024 * scale,) * 2],
        "n-body": [(3, 1000 * scale)] * 2,
        "Floyd-Warshall": [(1000 * scale,) * 2],
        "Viterbi": [(768 * scale,) * 2, (2000, 768 * scale)],
        "LU": [(1200 * scale,) * 2],
        "Lorenz": [(250_000 * scale**2,)] * 3,
    }
    return {name: KERNELS[name]._replace(shapes=sizes) for name, sizes in shapes.items()}


def heavy_options(description: str, scale: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help="the kernels to run (default: all)")
    parser.add_argument("--scale", type=int, default=scale, help="multiplies each axis")
    return parser
