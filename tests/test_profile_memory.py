"""A profile's timeline of memory, and the arrays alive at its peak."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import inspector
from inspector.analysis.profile.memory import MOST_POINTS


def memory_of(function, *arguments, abstract=False):
    return inspector.trace(function, abstract=abstract)(*arguments).profile().memory


def distances(points):
    gaps = points[:, None] - points
    squares = gaps * gaps
    table = squares.sum(-1)
    return table.max()


@pytest.mark.parametrize("abstract", [False, True])
@pytest.mark.parametrize("way", ["numpy", "jax", "jit"])
def test_the_peak_is_where_two_large_arrays_meet(way, abstract):
    points = (np if way == "numpy" else jnp).ones((50, 3), "float32")
    function = jax.jit(distances) if way == "jit" else distances
    memory = memory_of(function, points, abstract=abstract)

    assert memory.statement.span.text == "gaps * gaps"
    assert memory.peak == 2 * 30_000 + 600
    alive = [(array.name, array.nbytes) for array in memory.alive]
    assert sorted(alive) == [("gaps", 30_000), ("points", 600), ("squares", 30_000)]
    timeline = {point.statement.span.text: point.nbytes for point in memory.timeline}
    assert max(timeline.values()) == memory.peak
    assert timeline["table.max()"] == 600 + 10_000 + 4
    assert memory.method == "estimated"


@pytest.mark.parametrize("abstract", [False, True])
def test_a_view_keeps_its_base_alive_and_a_write_takes_no_more(abstract):
    def corner(a):
        big = np.outer(a, a)
        big += 1
        edge = big[0]
        other = np.outer(a, a)
        return edge.sum() + other.sum()

    memory = memory_of(corner, np.ones(100), abstract=abstract)
    assert [array.name for array in memory.alive if array.nbytes > 800] == ["big", "other"]
    assert memory.peak == pytest.approx(2 * 80_000 + 800, abs=24)


def test_a_loop_frees_what_it_does_not_keep():
    def walk(x, is_kept):
        history = []
        for _ in range(2000):
            x = x + 1
            if is_kept:
                history.append(x)
        return np.stack([x, *history])

    assert memory_of(walk, np.ones(10), False).peak == 3 * 80
    kept = memory_of(walk, np.ones(10), True)
    assert kept.peak == (2001 + 2001) * 80
    assert len(kept.timeline) <= MOST_POINTS + 1
    assert kept.timeline[-1].nbytes == kept.peak


def test_a_gradient_holds_every_layer_unless_they_are_computed_again():
    def layer(x):
        return jnp.sin(jnp.sin(jnp.sin(jnp.sin(x))))

    def arrays_at_peak(apply):
        def loss(x):
            for _ in range(10):
                x = apply(x)
            return x.sum()

        x = jnp.ones(1000)
        return memory_of(jax.grad(loss), x, abstract=True).peak // x.nbytes

    assert 40 <= arrays_at_peak(layer) <= 44
    assert 10 <= arrays_at_peak(jax.checkpoint(layer)) <= 18


def test_what_a_scan_stacks_is_alive_in_its_body():
    def unrolled(x):
        def step(x, _):
            x = jnp.sin(x)
            return x, jnp.outer(x, x)

        return jax.lax.scan(step, x, length=100)

    largest = memory_of(unrolled, jnp.ones(10)).alive[0]
    assert (str(largest.meta), largest.nbytes) == ("f32[100,10,10]", 40_000)
    assert largest.statement.span.text == "jnp.outer(x, x)"


def test_an_abstract_trace_tells_of_more_than_the_machine_has():
    points = jax.ShapeDtypeStruct((10**6, 3), np.float32)
    memory = memory_of(distances, points, abstract=True)
    assert memory.peak == 24 * 10**12 + 12 * 10**6
    assert "24 TB" in repr(memory)
