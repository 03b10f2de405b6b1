"""The programs that the benchmarks run."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np


def norm(x: Any) -> Any:
    return (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5)


def transformer(blocks: Any, x: Any) -> Any:
    for p in blocks:
        q, k, v = (norm(x) @ p["qkv"]).reshape(len(x), 3, 12, -1).transpose(1, 2, 0, 3)
        mixed = jax.nn.softmax(q @ k.mT / 8) @ v
        x = x + mixed.swapaxes(0, 1).reshape(x.shape) @ p["out"]
        x = x + jax.nn.gelu(norm(x) @ p["up"]) @ p["down"]
    return x


def transformer_inputs() -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    shapes = {"qkv": (768, 2304), "out": (768, 768), "up": (768, 3072), "down": (3072, 768)}
    blocks = [
        {k: jnp.asarray(rng.normal(size=s) / 30, jnp.float32) for k, s in shapes.items()}
        for _ in range(12)
    ]
    return blocks, jnp.asarray(rng.normal(size=(128, 768)), jnp.float32)


class LinenTransformer(nn.Module):
    @nn.compact
    def __call__(self, x: Any) -> Any:
        for _ in range(12):
            x = x + nn.MultiHeadDotProductAttention(12)(nn.LayerNorm()(x))
            x = x + nn.Dense(768)(nn.gelu(nn.Dense(3072)(nn.LayerNorm()(x))))
        return x


SEVEN_BILLION = {"layers": 32, "width": 4096, "hidden": 11008, "words": 32000}


def decoder_parameters(key: Any, layers: int, width: int, hidden: int, words: int) -> Any:
    shapes = {
        "qkv": (width, 3 * width),
        "out": (width, width),
        "gate": (width, hidden),
        "up": (width, hidden),
        "down": (hidden, width),
    }

    def block(key: Any) -> Any:
        keys = jax.random.split(key, len(shapes))
        pairs = zip(keys, shapes.items(), strict=True)
        return {name: jax.random.normal(k, shape) * 0.02 for k, (name, shape) in pairs}

    embed, head, *keys = jax.random.split(key, layers + 2)
    return {
        "embed": jax.random.normal(embed, (words, width)) * 0.02,
        "blocks": [block(k) for k in keys],
        "head": jax.random.normal(head, (width, words)) * 0.02,
    }


def decoder(params: Any, tokens: Any) -> Any:
    batch, length = tokens.shape
    mask = jnp.tril(jnp.ones((length, length), bool))
    x = params["embed"][tokens]
    for p in params["blocks"]:
        parts = jnp.split(norm(x) @ p["qkv"], 3, -1)
        q, k, v = (part.reshape(batch, length, 32, -1).swapaxes(1, 2) for part in parts)
        scores = jnp.where(mask, q @ k.mT / q.shape[-1] ** 0.5, -1e9)
        x = x + (jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(x.shape) @ p["out"]
        h = norm(x)
        x = x + (jax.nn.silu(h @ p["gate"]) * (h @ p["up"])) @ p["down"]
    return norm(x) @ params["head"]


def heat(u: Any, steps: int) -> Any:
    u = u.copy()
    for _ in range(steps):
        inner = u[1:-1, 1:-1]
        inner += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inner)
    return u


def tiny_operations(xp: Any, x: Any, steps: int) -> Any:
    for _ in range(steps):
        x = xp.sin(x) * 1.5 + x * x
    return x


def python_loop(x: Any) -> Any:
    total = 0
    for i in range(1_000_000):
        total += i * i % 7
    return x * total


def fib(n: int) -> int:
    return n if n < 2 else fib(n - 1) + fib(n - 2)
