"""What a platform cannot compute as the original does. None of it needs such a device."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from inspector.ir import dimensions
from inspector.ir.meta import NUMBER_TYPES, MetaInfo
from inspector.ir.nodes import Node, Symbol
from inspector.ir.statement import Statement
from inspector.ir.tree import PLAIN_TYPES
from inspector.rules import jax_internals, registry
from inspector.rules.arrays.selections import Selection
from inspector.rules.custom import primitive as custom
from inspector.rules.custom.table import generation
from inspector.rules.mixed.casting import words
from inspector.rules.mixed.narrowing import LONG_INTEGERS, NARROWER, PRODUCTS
from inspector.runtime.hardware.speed import Speed
from inspector.runtime.loops.lowering import BlockLowering, dtype_of
from inspector.runtime.running.evaluation import LoweringError, uses_x64

JAX_NAMES = {"cpu": "cpu", "gpu": "cuda", "tpu": "tpu"}
"""What JAX's lowering calls each platform."""


class Obstacle(NamedTuple):
    reason: str
    kind: Literal["missing", "emulated", "delegated"]
    """The platform cannot compile it, would lose precision, or hands it to the host by itself."""
    is_of_width: bool = False
    """Whether it comes of 64 bits."""


# JAX lowers these to the same operations for every platform, so none needs a trial.
_EVERYWHERE = words("""
    add add_any sub mul div rem neg abs sign max min clamp select_n square integer_pow pow sqrt
    rsqrt exp expm1 log log1p sin cos tan atan2 tanh logistic erf floor ceil round is_finite
    eq ne lt le gt ge and or xor not shift_left shift_right_logical shift_right_arithmetic
    real imag complex conj convert_element_type copy stop_gradient iota
    reduce_sum reduce_prod reduce_max reduce_min reduce_and reduce_or argmax argmin sort cumsum
    reshape squeeze transpose broadcast_in_dim rev pad slice dynamic_slice dynamic_update_slice
    gather scatter scatter-add concatenate split stack unstack tile
    jit closed_call custom_jvp_call custom_vjp_call remat2 scan while cond
""")
_FACTORISATIONS = words("""
    cholesky lu qr geqrf geqp3 householder_product svd eigh triangular_solve tridiagonal_solve
""")
_TPU_LACKS_IN_64_BITS = {
    **dict.fromkeys(_FACTORISATIONS, "matrix factorisation"),
    "fft": "Fourier transform",
}
_EMULATED = Obstacle(
    "a TPU only emulates 64-bit floats, with less range and precision", "emulated", True
)
_MOST_REMEMBERED = 4096
_remembered: dict[Hashable, Obstacle | None] = {}


def obstacle(node: Node, platform: str, speed: Speed) -> str | None:
    """Why `"cpu"`, `"gpu"` or `"tpu"` cannot take a leaf, as a clause."""
    found = find(node, platform, speed)
    return None if found is None else found.reason


def find(node: Node, platform: str, speed: Speed) -> Obstacle | None:
    """None also for what JAX computes on no platform."""
    if platform not in ("gpu", "tpu"):
        return None
    if node.equations:
        return _in_equations(node.equations, platform)
    if node.place != "device" or node.raised or node.operation.style == "group":
        return None
    key = _key(node, platform, speed.narrow)
    if key is None:
        return _examine(node, platform, speed)
    if key not in _remembered:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[key] = _examine(node, platform, speed)
    return _remembered[key]


def innermost(
    statement: Statement, platform: str, speed: Speed
) -> Iterator[tuple[Statement, Obstacle]]:
    """The statements with an obstacle in a group, each body once, or else the statement itself."""
    node = statement._node
    found = find(node, platform, speed)
    # A transform that was recovered from a jaxpr has no program of its own.
    if found is not None or node.operation.style == "group" or node.place != "device":
        children = statement._children(unroll=False)
        inner = [pair for child in children for pair in innermost(child, platform, speed)]
        yield from inner if inner or found is None else [(statement, found)]


def way_out(found: Obstacle, node: Node, speed: Speed) -> str:
    """A sentence after a space, or nothing."""
    if not found.is_of_width:
        return ""
    if node.settings.jax:
        return " Give it 32-bit arrays, or turn jax_enable_x64 off."
    return "" if speed.narrow else " The option narrow computes in 32 bits, on the device."


def takes_numbers(node: Node, platform: str, speed: Speed) -> bool:
    """Whether a compiled loop may do this arithmetic of Python's, which needs 64-bit floats."""
    if platform != "tpu":
        return True
    metas = [symbol.meta for symbol in (*node.symbols(), *node.outputs)]
    if node.is_guard and node.operation.name == "truth" and metas[0].dtype in ("bool", np.bool_):
        return True
    return speed.narrow and all(m.is_floating or m.dtype in ("bool", "float") for m in metas)


def abstract(meta: MetaInfo, speed: Speed) -> Any:
    """What stands for a value while JAX traces, in the width that JAX is set to."""
    dtype = dtype_of(meta, speed)
    if meta.is_sized_by_data:
        values = MetaInfo(tuple(1 if size is None else size for size in meta.shape), dtype)
        mask = MetaInfo((1,), np.bool_)
        return Selection(values.to_struct(), mask.to_struct(), meta.shape.index(None))
    is_weak = meta.weak_type if meta.is_array else meta.dtype != "bool"
    return MetaInfo(meta.shape, dtype, weak_type=is_weak).to_struct()


def alone(node: Node, speed: Speed) -> tuple[Any, list[Any]]:
    """A leaf as a jitted function, with its abstract arguments in the width that JAX is set to."""

    def for_jax(position: int, operand: Any) -> Any:
        if type(operand) is not Symbol:
            return operand
        shape = tuple(map(dimensions.to_jax, operand.meta.shape))
        return Symbol(position, operand.name, dataclasses.replace(operand.meta, shape=shape))

    operands, outputs = (
        tuple(itertools.starmap(for_jax, enumerate(each))) for each in (node.operands, node.outputs)
    )
    statement = Statement(dataclasses.replace(node, operands=operands, outputs=outputs))
    symbols = list(statement._node.symbols())

    def compute(*arguments: Any) -> list[Any]:
        values = {s.id: argument for s, argument in zip(symbols, arguments, strict=True)}
        lowering = BlockLowering(values, is_nested=False)
        lowering.speed = speed
        return jax.tree.leaves((lowering.apply(statement), lowering.conditions))

    return jax.jit(compute), [abstract(symbol.meta, speed) for symbol in symbols]


def _key(node: Node, platform: str, narrow: bool) -> Hashable | None:
    """None if it would keep a program or an array alive."""
    operands = []
    for position, operand in enumerate(node.operands):
        kind = type(operand)
        if kind is Symbol:
            operands.append(operand.meta)
        elif kind in NUMBER_TYPES and position in node.data:
            operands.append(kind)
        elif kind in PLAIN_TYPES or isinstance(operand, (type, np.dtype)):
            operands.append((kind, operand))
        else:
            return None
    outputs = [symbol.meta for symbol in node.outputs]
    key = platform, narrow, node.operation, node.form, node.settings, *operands, None, *outputs
    key += (generation(),)
    try:
        hash(key)
    except TypeError:
        return None
    return key


def _examine(node: Node, platform: str, speed: Speed) -> Obstacle | None:
    rule = registry.lookup(node.operation.rule)
    if rule is not None and rule.needs_lapack:
        name = platform.upper()
        return Obstacle(f"a {name} has no LAPACK, which chooses its signs and order", "missing")
    found = _in_equations(_equations(node, speed), platform)
    is_narrowed = not uses_x64(node) if node.settings.jax else speed.narrow
    if found is None and platform == "tpu" and not is_narrowed:
        # Even a copy would round them.
        metas = (symbol.meta for symbol in (*node.symbols(), *node.outputs))
        if any(meta.is_array and meta.dtype in NARROWER for meta in metas):
            return _EMULATED
    return found


def _equations(node: Node, speed: Speed) -> Sequence[Any]:
    """Empty if JAX turns it down whatever the platform, which a replay finds out by itself."""
    with jax.enable_x64(uses_x64(node)), warnings.catch_warnings(action="ignore"):
        try:
            function, arguments = alone(node, speed)
            equations: Sequence[Any] = function.trace(*arguments).jaxpr.eqns
        except (LoweringError, KeyError, TypeError):
            return ()
    return equations


def _in_equations(equations: Sequence[Any], platform: str) -> Obstacle | None:
    mildest = None
    for equation in _nested(equations, platform):
        found = _missing(equation, platform) or (
            _in_64_bits(equation) if platform == "tpu" else None
        )
        if found is not None and found.kind == "missing":
            return found
        mildest = mildest or found
    return mildest


def _nested(equations: Sequence[Any], platform: str) -> Iterator[Any]:
    for equation in equations:
        yield equation
        for jaxpr in jax_internals.jaxprs_on(equation, JAX_NAMES[platform]):
            yield from _nested(jaxpr.eqns, platform)


def _missing(equation: Any, platform: str) -> Obstacle | None:
    name = equation.primitive.name
    if name in _EVERYWHERE or jax_internals.jaxprs_on(equation, JAX_NAMES[platform]):
        return None
    if (call := custom.call_of(equation)) is not None:
        lack = call.kernel.lacks(JAX_NAMES[platform])
        return None if lack is None else Obstacle(lack, "missing")
    if (name, platform) == ("eig", "gpu"):
        return Obstacle("a GPU leaves eig to the host's LAPACK", "delegated")
    avals = tuple(atom.aval for atom in equation.invars)
    try:
        reason = _trial(equation.primitive, avals, tuple(equation.params.items()), platform)
    except TypeError:
        # An option that has no hash.
        reason = _trial.__wrapped__(
            equation.primitive, avals, (*equation.params.items(),), platform
        )
    return None if reason is None else Obstacle(reason, "missing")


@functools.lru_cache(maxsize=1024)
def _trial(
    primitive: Any, avals: tuple[Any, ...], options: tuple[tuple[str, Any], ...], platform: str
) -> str | None:
    """Lower one primitive. `jax.export` would also turn down what only cannot be stored."""

    def error_on(platform: str) -> Exception | None:
        try:
            traced = jax.jit(functools.partial(primitive.bind, **dict(options))).trace(*avals)
            traced.lower(lowering_platforms=(JAX_NAMES[platform],))
        except Exception as error:
            return error
        return None

    with jax.enable_x64(True), warnings.catch_warnings(action="ignore"):
        error = error_on(platform)
        # A callback lowers only for a device that is there.
        if error is None or "callback" in primitive.name or "debug" in primitive.name:
            return None
        if isinstance(error, NotImplementedError) and "translation rule" in str(error):
            return f"a {platform.upper()} has no {primitive.name}"
        # A collective, for one, lowers nowhere when it is alone.
        if error_on("cpu") is not None:
            return None
    cause = str(error).partition("\n")[0].rstrip(".")
    return f"a {platform.upper()} cannot take this {primitive.name} ({cause})"


def _in_64_bits(equation: Any) -> Obstacle | None:
    """JAX lowers all of these for a TPU. Its compiler then refuses them, or emulates them."""
    name = equation.primitive.name
    avals = [atom.aval for atom in (*equation.invars, *equation.outvars)]
    dtypes = [getattr(aval, "dtype", None) for aval in avals]
    if name in PRODUCTS and not LONG_INTEGERS.isdisjoint(dtypes):
        return Obstacle("a TPU has no product of 64-bit integer matrices", "missing", True)
    wide = [aval for aval, dtype in zip(avals, dtypes, strict=True) if dtype in NARROWER]
    if wide and name in _TPU_LACKS_IN_64_BITS:
        return Obstacle(f"a TPU has no 64-bit {_TPU_LACKS_IN_64_BITS[name]}", "missing", True)
    # A Python number is 64 bits wide until it meets an array.
    passes_on = name == "convert_element_type" or jax_internals.only_calls(equation)
    is_exact = passes_on and all(not aval.shape for aval in wide)
    return _EMULATED if wide and not is_exact else None
