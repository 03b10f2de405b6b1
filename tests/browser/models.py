"""Hand-made view models, for testing the viewer apart from capture."""

import uuid
from itertools import pairwise
from typing import Any

Model = dict[str, Any]


def node(id: int, parent: int | None, kind: str, label: str, expr: str = "", **more: Any) -> Model:
    fields = {"id": id, "parent": parent, "kind": kind, "label": label, "expr": expr}
    if expr:
        columns = {"column": 0, "end_line": id, "end_column": len(expr)}
        fields["span"] = {"file": "In[1]", "line": id, "text": expr, **columns}
    return {**fields, "op": "", "meta": "f32[8,64]", **more}


def model(name: str, nodes: list[Model], edges: list[tuple[int, int]], **more: Any) -> Model:
    return {
        "version": 1,
        "id": uuid.uuid4().hex,
        "name": name,
        "summary": f"{len(nodes)} nodes",
        "nodes": nodes,
        "edges": [{"from": source, "to": target, "meta": ""} for source, target in edges],
        "breaks": [],
        "error": None,
        "notes": [],
        "overlays": [],
        **more,
    }


def network(name: str = "network") -> Model:
    """A function around a loop of residual blocks, with one graph break."""
    weights = [{"name": "blocks[0]['up']", "meta": "f32[64,256]"}]
    column = {"node": 6, "before": "blocks[", "start": 0, "step": 1, "after": "]['up']"}
    nodes = [
        node(-1, None, "input", "tokens", meta="i32[8]"),
        node(1, None, "call", "net", "net(params, tokens)"),
        node(2, 1, "api", "mask", "jnp.tril(ones)", op="jax.numpy.tril"),
        node(3, 1, "method", "x", "table[tokens]", op="getitem"),
        node(4, 1, "loop", "block", "for p in blocks:", count=12, first=0, varying=[column]),
        node(5, 4, "call", "block", "block(p, x, mask)"),
        node(
            *(6, 5, "method", "hidden", "x @ p['up']"),
            op="matmul",
            path="net/block[0]",
            params=weights,
            operands=[{"name": "x", "meta": "f32[8,64]"}],
            contexts=["jax.named_scope('encoder')"],
        ),
        node(7, 5, "api", "gated", "jnp.where(mask, hidden, 0)", op="jax.numpy.where"),
        node(8, 5, "method", "x", "x += gated", op="add", flags=["write"]),
        node(9, 1, "host", "smooth", "savgol_filter(x, 5, 2)", flags=["break"]),
        node(10, 1, "method", "", "smooth.mean()", op="mean", meta="f32[]"),
        node(11, None, "output", "score", meta="f32[]"),
    ]
    edges = [(-1, 3), (3, 6), (2, 7), (6, 7), (7, 8), (3, 8), (8, 9), (9, 10), (10, 11)]
    found = {"reason": "JAX has no `savgol_filter`", "hint": "Register an operator.", "count": 1}
    result = model(name, nodes, edges, breaks=[{**found, "node": 9, "span": nodes[9]["span"]}])
    result["edges"].append({"from": 8, "to": 6, "meta": "", "carried": True})
    return result


def chain(length: int) -> Model:
    """Straight-line statements that all read one input."""
    steps = range(1, length + 1)
    nodes = [node(i, None, "method", f"v{i}", f"v{i - 1} * v0") for i in steps]
    edges = [*pairwise(steps), *((0, i) for i in steps)]
    return model("chain", [node(0, None, "input", "v0"), *nodes], edges)
