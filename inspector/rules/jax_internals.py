"""Each assumption about JAX that is not public API.

`tests/test_transforms.py` and `tests/test_jax_internals.py` check them.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import types
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend import core, source_info_util

Frame = tuple[types.CodeType, int]
"""A function's code, and the offset of the instruction that was running."""

_cache_contexts = itertools.count()
_JAX_ROOT = str(Path(jax.__file__).parent / "_src")
_TRANSFORM_FILES = ("api.py", "custom_derivatives.py")
# Transforms that leave no equation of their own, each with those that it is written with.
_TRACING_TRANSFORMS = {
    "grad": ("value_and_grad",),
    "value_and_grad": ("vjp",),
    "jacfwd": ("vmap", "jvp"),
    "jacrev": ("vjp",),
    "vjp": (),
    "linearize": (),
    "jvp": (),
    "vmap": (),
    "custom_jvp": (),
    "custom_vjp": (),
}
_EQUATION_TRANSFORMS = {
    "remat2": "checkpoint",
    "while": "while_loop",
    "custom_jvp_call": "custom_jvp",
    "custom_vjp_call": "custom_vjp",
}
WITHOUT_ARRAYS = (
    *(
        f"jax._src.{name}."
        for name in ["tree_util", "source_info_util", "core", "dtypes", "config"]
    ),
    *(f"jax._src.{name}." for name in ["api_util", "linear_util", "mesh", "util"]),
    "jaxlib._jax.pytree.",
)
"""Where the functions are defined that make no array, but for those that end in `BINDING`."""
BINDING = ("Primitive.bind", ".eval_jaxpr")
WITH_EFFECTS = " ".join(
    f"jax._src.{name}" for name in ("config", "callback", "debugging", "stages")
)
"""The modules whose functions change settings, call Python or hold compiled code."""
RECOMPUTED_SCOPE = "rematted_computation"
"""The name scope of what a backward pass computes again for `jax.checkpoint`."""


@functools.cache
def _jit_type() -> type:
    return type(jax.jit(abs))


def is_jitted(value: object) -> bool:
    return type(value) is _jit_type()


def is_jitted_type(kind: type) -> bool:
    return kind is _jit_type()


def static_arguments(jitted: Any) -> tuple[tuple[int, ...], tuple[str, ...]]:
    info = jitted._jit_info
    return tuple(info.static_argnums), tuple(info.static_argnames)


def jit_again(function: Any, positions: tuple[int, ...], names: tuple[str, ...]) -> Any:
    return jax.jit(function, static_argnums=positions, static_argnames=names)


def fresh_caches() -> AbstractContextManager[Any]:
    """JAX's caches of traces miss in this context, as the metadata is part of their keys.

    `jax.make_user_context` is meant for that, but making one empties the caches for everybody.
    """
    return set_xla_metadata(graph_inspector=next(_cache_contexts))  # type: ignore[no-any-return,no-untyped-call]


def current_trace() -> Callable[[], AbstractContextManager[Any]]:
    """Returns a context in which operations are staged where they are now."""
    with core.take_current_trace() as trace:
        return functools.partial(core.set_current_trace, trace)


def is_eager() -> bool:
    """Whether no transform is at work."""
    with core.take_current_trace() as trace:
        return type(trace).__name__ == "EvalTrace"


def eagerly() -> AbstractContextManager[Any]:
    """As outside any transform. `ensure_compile_time_eval` would also reach into a `jit`."""
    manager: AbstractContextManager[Any] = jax.core.eval_context()
    return manager


def jitted_function(jitted: Any) -> Any:
    """The function under `jit`. What a compiled function calls has no `__wrapped__`."""
    return getattr(jitted, "__wrapped__", None)


def only_names_a_scope(function: Any) -> bool:
    """Whether `jax.named_scope` or `jax.named_call` made this function."""
    return transform_name(function) in ("named_call", "ExtendNameStackContextManager")


def donates(function: Any) -> bool:
    """Whether a jitted function may delete its arguments. Without a way to tell, it may."""
    info = getattr(function, "_jit_info", None)
    return bool(getattr(info, "donate_argnums", True) or getattr(info, "donate_argnames", True))


def transform_name(function: Any) -> str | None:
    """The transform that made a function: `grad` for what `jax.grad(f)` returned."""
    if is_jitted(function):
        return "jit"
    if type(function) is not types.FunctionType:
        return type(function).__name__ if type(function).__module__.startswith("jax") else None
    if not str(function.__globals__.get("__name__")).startswith("jax."):
        return None
    name = function.__code__.co_qualname.partition(".")[0]
    if name == "api_boundary":
        return transform_name(inspect.getclosurevars(function).nonlocals.get("fun"))
    return name.lstrip("_")


def is_at_helper(value: object) -> bool:
    """Whether this is an `x.at`."""
    return type(value).__name__ == "_IndexUpdateHelper"


def at_target(value: Any) -> tuple[Any, Any] | None:
    """The array and the index of an `x.at[index]`."""
    return (value.array, value.index) if type(value).__name__ == "_IndexUpdateRef" else None


def is_jit_equation(equation: Any) -> bool:
    return bool(equation.primitive.name == "jit")


def bind_equation(equation: Any, operands: list[Any]) -> list[Any]:
    parameters = equation.primitive.get_bind_params(equation.params)
    with equation.ctx.manager:
        results = equation.primitive.bind(*operands, **parameters)
    return list(results) if equation.primitive.multiple_results else [results]


class Inner(NamedTuple):
    """A jaxpr in an equation. `operands` has the equation's atom for each of its inputs."""

    jaxpr: Any
    constants: Sequence[Any]
    operands: Sequence[Any]
    gives_results: bool = True


def inner_jaxprs(equation: Any) -> list[Inner]:
    """In the order in which the user wrote their functions."""
    found: list[tuple[Any, Any]] = [
        (getattr(inner, "jaxpr", inner), getattr(inner, "consts", ()))
        for parameter in equation.params.values()
        for inner in (parameter if type(parameter) is tuple else (parameter,))
        if hasattr(inner, "eqns")
    ]
    if not found:
        return []
    atoms, options = list(equation.invars), equation.params
    if equation.primitive.name == "while":
        test, body = options["cond_jaxpr"], options["body_jaxpr"]
        first, carry = options["cond_nconsts"], options["cond_nconsts"] + options["body_nconsts"]
        return [
            Inner(test.jaxpr, test.consts, atoms[:first] + atoms[carry:], gives_results=False),
            Inner(body.jaxpr, body.consts, atoms[first:]),
        ]
    if equation.primitive.name == "cond" and found[0][0].debug_info.traced_for == "cond":
        found.reverse()
    return [Inner(jaxpr, consts, _last(atoms, len(jaxpr.invars))) for jaxpr, consts in found]


def jaxprs_on(equation: Any, platform: str) -> list[Any]:
    """The jaxprs in an equation that are lowered for a platform, such as `cuda`."""
    options = equation.params
    if chosen := options.get("branches_platforms"):
        pairs = zip(options["branches"], chosen, strict=True)
        return [next(b.jaxpr for b, names in pairs if names is None or platform in names)]
    return [
        getattr(inner, "jaxpr", inner)
        for option in options.values()
        for inner in (option if isinstance(option, tuple) else (option,))
        if hasattr(inner, "eqns")
    ]


def _last(atoms: list[Any], count: int) -> list[Any]:
    return [None] * (count - len(atoms)) + atoms[max(len(atoms) - count, 0) :]


def only_calls(equation: Any) -> bool:
    """Whether it computes just what its one inner jaxpr does."""
    name = equation.primitive.name
    return name in ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2")


def only_converts(equation: Any) -> bool:
    """Whether its result has its operand's values. On a real array, JAX may skip it."""
    name = equation.primitive.name
    return name in ("convert_element_type", "copy", "device_put", "stop_gradient")


def unchecked_reshape(jaxpr: Any) -> tuple[Any, Any] | None:
    """The shapes before and after a reshape that changes a symbolic size, which JAX lets pass."""
    for equation in jaxpr.eqns:
        if equation.primitive.name == "reshape":
            before, after = equation.invars[0].aval, equation.outvars[0].aval
            if before.size != after.size:
                return before.shape, after.shape
        for inner in inner_jaxprs(equation):
            if found := unchecked_reshape(inner.jaxpr):
                return found
    return None


def reshape_error(before: Any, after: Any) -> TypeError:
    return TypeError(f"cannot reshape array of shape {before} into shape {after}")


def slices(equation: Any) -> bool:
    """Whether iterating over an array may have made it."""
    return equation.primitive.name in ("slice", "dynamic_slice", "squeeze", "unstack")


def sums_cotangents(equation: Any) -> bool:
    return bool(equation.primitive.name == "add_any")


def equation_transform(equation: Any) -> str:
    """The transform that makes such an equation."""
    name: str = equation.primitive.name
    return _EQUATION_TRANSFORMS.get(name, name)


class Signature(NamedTuple):
    """The function behind a jaxpr. Differentiation drops the names of arguments and results."""

    name: str
    file: str
    arguments: Sequence[str] | None
    results: Sequence[str] | None
    """Paths such as `[0]['w']`."""


def signature(jaxpr: Any) -> Signature:
    info = jaxpr.debug_info
    arguments, paths = info.arg_names, info.result_paths
    has_paths = type(paths) is tuple and len(paths) == len(jaxpr.outvars)
    return Signature(
        info.func_name,
        info.func_filename or "",
        arguments if arguments is not None and len(arguments) == len(jaxpr.invars) else None,
        [path.removeprefix("result") for path in paths] if has_paths else None,
    )


def traceback_of(equation: Any) -> Any:
    """It ends at the function of the jaxpr that the equation was first traced in.

    The equations of one inlined `jit`, such as most of `jax.numpy`, share one object.
    """
    return equation.source_info.traceback


def frames_of(traceback: Any) -> list[Frame]:
    """Outermost first."""
    return list(zip(*traceback.raw_frames(), strict=True))[::-1] if traceback else []


def name_stack(equation: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Its name scopes, and its transforms (`jvp`, `transpose`, `vmap`), outermost first."""
    stack = equation.source_info.name_stack.stack
    if not stack:
        return (), ()
    return (
        tuple([entry.name for entry in stack if type(entry).__name__ == "Scope"]),
        tuple([entry.name for entry in stack if type(entry).__name__ != "Scope"]),
    )


def name_scope(name: str) -> AbstractContextManager[Any]:
    """Like `jax.named_scope`, but cheaper, and it keeps the very string."""
    return source_info_util.extend_name_stack(name)


class InlinedCall(str):
    """A name scope that remembers the traceback of a `jit` equation that was inlined."""

    __slots__ = ("traceback",)
    traceback: Any


def source_of(equation: Any) -> AbstractContextManager[Any]:
    """Equations that are bound in this context seem to come from where `equation` did."""
    info = equation.source_info
    stack = source_info_util.current_name_stack() + info.name_stack
    if is_jit_equation(equation):
        call = InlinedCall(f"jit({equation.params['name']})")
        call.traceback = info.traceback
        stack = stack.extend(call)
    return source_info_util.user_context(info.traceback, name_stack=stack)


def is_jax_code(code: types.CodeType) -> bool:
    return code.co_filename.startswith(_JAX_ROOT)


def binds_a_primitive(code: types.CodeType) -> bool:
    """Below such a frame run JAX's rules, and no longer the function that was called."""
    return code.co_name == "bind" and is_jax_code(code)


def maps_over_a_tree(code: types.CodeType) -> bool:
    return code.co_name.startswith(("tree_map", "tree_reduce")) and is_jax_code(code)


def calls_back(codes: Sequence[types.CodeType]) -> bool:
    """Whether these frames are those of a function of JAX's that calls one that it was given."""
    only_names = codes and codes[0].co_filename.endswith(("api.py", "source_info_util.py"))
    return bool(codes) and all(map(is_jax_code, codes)) and not only_names


def transforms_in(codes: Sequence[types.CodeType]) -> list[str]:
    """The transforms that these nested frames apply, without those that implement another.

    One application may pass through several functions of its transform, but enters each once.
    """
    names: list[str] = []
    implied: list[str] = []
    applying, entered = "", set[str]()
    for code in codes:
        if not (code.co_filename.endswith(_TRANSFORM_FILES) and is_jax_code(code)):
            continue
        owner, _, inner = code.co_qualname.partition(".")
        name = owner.lstrip("_")
        is_helper = not inner and owner != name
        if name not in _TRACING_TRANSFORMS or is_helper:
            continue
        if name == applying and code.co_qualname not in entered:
            entered.add(code.co_qualname)
            continue
        applying, entered = name, {code.co_qualname}
        if name in implied:
            implied.remove(name)
        else:
            names.append(name)
            implied.clear()
        implied += _TRACING_TRANSFORMS[name]
    return names


def weakly_typed(value: Any, dtype: Any) -> Any:
    """A traced value that promotes as a Python number does."""
    convert = core.primitives.convert_element_type_p
    return convert.bind(value, new_dtype=jax.numpy.dtype(dtype), weak_type=True, sharding=None)


def computing_jaxprs(equation: Any) -> tuple[list[Any], Any]:
    """The jaxprs that do an equation's work, and how often they run as far as its options tell."""
    options = equation.params
    if equation.primitive.name == "custom_linear_solve":
        solve = options["jaxprs"].solve
        return [getattr(solve, "jaxpr", solve)], 1
    times = options["mesh"].size if equation.primitive.name == "shard_map" else 1
    return [inner.jaxpr for inner in inner_jaxprs(equation)], options.get("length", times)


def branches_on(equation: Any, platform: str) -> list[Inner]:
    """Those of a `cond`, by its index. If the platform chooses, only the one that it takes."""
    lowered = jaxprs_on(equation, "cuda" if platform == "gpu" else platform)
    inners = {id(inner.jaxpr): inner for inner in inner_jaxprs(equation)}
    return [inners[id(jaxpr)] for jaxpr in lowered]


def is_recomputation(equation: Any) -> bool:
    """Whether it is a `jax.checkpoint` that XLA is kept from merging with the forward pass."""
    options = equation.params
    is_remat = equation.primitive.name == "remat2"
    return is_remat and bool(options.get("differentiated") and options.get("prevent_cse"))


def scan_options(equation: Any) -> dict[str, Any]:
    """As `jax.lax.scan` takes them."""
    return {name: equation.params[name] for name in ("length", "reverse", "unroll")}
