"""What interpreting jaxprs and primitives assumes about JAX, beyond its public API.

`tests/test_precision.py` and `tests/test_gradients.py` check it.
"""

from __future__ import annotations

import itertools
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax
from jax.extend import core, linear_util, source_info_util

from inspector.rules.jax_internals import InlinedCall, frames_of, is_jax_code, name_stack

CALLS = frozenset({"jit", "remat2", "closed_call", "eval_jaxpr"})
"""Primitives that compute just what their one jaxpr does."""
CUSTOM_CALLS = frozenset({"custom_jvp_call", "custom_vjp_call"})

_CASTING_FUNCTIONS = frozenset({"astype", "asarray", "array", "convert_element_type", "full"})
_ALGORITHMS = frozenset({"linalg.py", "polynomial.py", "random.py", "scipy", "image"})
_DIFFERENTIATION = str(Path("interpreters", "ad.py"))


def current_trace() -> Any:
    with core.take_current_trace() as trace:
        return trace


def tracing_with(trace: Any) -> AbstractContextManager[Any]:
    manager: AbstractContextManager[Any] = core.set_current_trace(trace)  # type: ignore[no-untyped-call]
    return manager


class Interposed(jax.core.Trace):
    """A trace without tracers, which sees each primitive on its way to the trace below."""

    def __init__(self, parent: Any) -> None:
        self.parent_trace = parent
        super().__init__()  # type: ignore[no-untyped-call]
        self.requires_low = parent.requires_low

    @property
    def _weakref(self) -> Any:
        # It keys `jit`'s fast path, which must not skip this trace. But Flax compares it too,
        # and would refuse to change a variable that was made outside.
        is_compared = sys._getframe(1).f_code.co_name == "get_opaque_trace_state"
        trace = self
        while is_compared and isinstance(trace, Interposed):
            trace = trace.parent_trace
        return self._reference if trace is self else trace._weakref

    @_weakref.setter
    def _weakref(self, reference: Any) -> None:
        self._reference = reference

    def __getattr__(self, name: str) -> Any:
        return getattr(self.parent_trace, name)

    def around_rules(self) -> AbstractContextManager[Any]:
        """Entered around a function with a custom derivative, and around its forward rule."""
        raise NotImplementedError

    def stage_value(self, value: Any) -> Any:
        with tracing_with(self.parent_trace):
            return self.parent_trace.stage_value(value)

    def process_call(self, primitive: Any, function: Any, /, *rest: Any) -> Any:
        return self.parent_trace.process_call(primitive, self._wrapped(function), *rest)

    def process_custom_jvp_call(
        self, primitive: Any, function: Any, rule: Any, /, *rest: Any, **options: Any
    ) -> Any:
        wrapped = map(self._wrapped, (function, rule))
        return self.parent_trace.process_custom_jvp_call(primitive, *wrapped, *rest, **options)

    def process_custom_vjp_call(
        self, primitive: Any, function: Any, rule: Any, /, *rest: Any, **options: Any
    ) -> Any:
        wrapped = map(self._wrapped, (function, rule))
        return self.parent_trace.process_custom_vjp_call(primitive, *wrapped, *rest, **options)

    def _wrapped(self, function: Any) -> Any:
        return linear_util.transformation2(_within)(function, self.around_rules)


def _within(function: Any, enter: Callable[[], AbstractContextManager[Any]], *args: Any) -> Any:
    with enter():
        return function(*args)


def _running() -> Iterator[types.CodeType]:
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame.f_code
        frame = frame.f_back


def typed_depth() -> int:
    """It rises inside code that has fixed its results' types ahead: derivatives, `eval_jaxpr`."""
    return sum(
        (code.co_filename.endswith(_DIFFERENTIATION) or code.co_name == "eval_jaxpr")
        and is_jax_code(code)
        for code in _running()
    )


def origin(equation: Any | None) -> list[types.CodeType]:
    """The functions of JAX's that made an equation, or else the primitive being bound."""
    if equation is None:
        return _innermost_of_jax(_running())
    return _jax_frames(equation.source_info.traceback)


def _jax_frames(traceback: Any) -> list[types.CodeType]:
    return _innermost_of_jax(code for code, _ in reversed(frames_of(traceback)))


def _innermost_of_jax(codes: Iterator[types.CodeType]) -> list[types.CodeType]:
    inside = itertools.dropwhile(lambda code: not is_jax_code(code), codes)
    return list(itertools.takewhile(is_jax_code, inside))


def is_asked_for(codes: Sequence[types.CodeType]) -> bool:
    """Whether a conversion from this origin is explicit, and no promotion."""
    return any(code.co_name in _CASTING_FUNCTIONS for code in codes)


def is_in_reduction(codes: Sequence[types.CodeType]) -> bool:
    return any(code.co_filename.endswith("reductions.py") for code in codes)


def is_in_contraction(codes: Sequence[types.CodeType]) -> bool:
    return any(code.co_filename.endswith("tensor_contractions.py") for code in codes)


def is_in_einsum(equation: Any) -> bool:
    return any(code.co_filename.endswith("einsum.py") for code in origin(equation))


def is_in_algorithm(equation: Any) -> bool:
    """Whether a product is a step of a function of JAX's that does more than multiply."""
    scopes = name_stack(equation)[0]
    calls = (_jax_frames(scope.traceback) for scope in scopes if type(scope) is InlinedCall)
    return any(
        code.co_name in ("cov", "corrcoef")
        or (
            not _ALGORITHMS.isdisjoint(Path(code.co_filename).parts[-2:])
            and not any(word in code.co_qualname for word in ("matmul", "dot", "conv", "correl"))
        )
        for code in itertools.chain(origin(equation), *calls)
    )


def at_source(equation: Any) -> AbstractContextManager[Any]:
    info = equation.source_info
    stack = source_info_util.current_name_stack() + info.name_stack
    return source_info_util.user_context(info.traceback, name_stack=stack)


def is_wide_function(function: Any) -> bool:
    """Whether it is one of JAX's reductions that have a custom derivative."""
    info = function.debug_info
    is_jaxs = str(Path("jax", "_src")) in (info.func_filename or "")
    return is_jaxs and any(word in info.func_name for word in ("softmax", "logsumexp"))


def bind(primitive: Any, operands: Sequence[Any], parameters: Mapping[str, Any]) -> list[Any]:
    results = primitive.bind(*operands, **parameters)
    return list(results) if primitive.multiple_results else [results]


def jaxpr_key(parameters: Mapping[str, Any]) -> str:
    """Which parameter of a call holds its jaxpr."""
    return "jaxpr" if "jaxpr" in parameters else "call_jaxpr"


def opened(jaxpr: Any) -> tuple[Any, Sequence[Any]]:
    """A jaxpr, closed or not, and its constants."""
    return getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())


def interpret(
    closed: Any,
    arguments: Sequence[Any],
    apply: Callable[[Any, list[Any]], Sequence[Any]],
    *,
    constant: Callable[[Any], Any] = lambda value: value,
    equations: Iterable[Any] | None = None,
) -> list[Any]:
    """Like `eval_jaxpr`, with `apply(equation, operands)` for binding, and values of any kind.

    `constant` makes one of each constant and literal.
    """
    jaxpr, constants = opened(closed)
    values = dict(zip(jaxpr.constvars, map(constant, constants), strict=True))
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(atom: Any) -> Any:
        return constant(atom.val) if isinstance(atom, core.Literal) else values[atom]

    for equation in jaxpr.eqns if equations is None else equations:
        results = apply(equation, list(map(read, equation.invars)))
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def restage(jaxpr: Any, function: Callable[..., Any], types: Sequence[Any]) -> Any:
    """The jaxpr of `function`, fit to take the place of `jaxpr` and with its names."""
    closed = jax.make_jaxpr(function)(*types)
    inner = closed.jaxpr.replace(debug_info=opened(jaxpr)[0].debug_info)
    is_wrapped = hasattr(jaxpr, "consts") and closed.jaxpr is not closed
    return core.ClosedJaxpr(inner, closed.consts) if is_wrapped else inner


def scan_carry(parameters: Mapping[str, Any]) -> range:
    """The positions of a scan's carry among its operands. Its results begin with the carry."""
    if "num_carry" in parameters:
        first, count = parameters["num_consts"], parameters["num_carry"]
    else:
        first, count, _ = map(len, parameters["ft_in"].unpack())
    return range(first, first + count)


def parts_of(equation: Any) -> list[Any]:
    """A call's or a scan's jaxpr; a while's test and body; a cond's branches by index."""
    name, options = equation.primitive.name, equation.params
    if name == "while":
        return [options["cond_jaxpr"], options["body_jaxpr"]]
    if name == "cond":
        return list(options["branches"])
    return [next(option for option in options.values() if hasattr(option, "eqns"))]


def operands_of_part(equation: Any, index: int, operands: Sequence[Any]) -> list[Any]:
    """Those that a scan's body, a cond's branch, or a while's test (0) or body (1) takes."""
    name, options = equation.primitive.name, equation.params
    if name != "while":
        return list(operands[1:] if name == "cond" else operands)
    tested, read = options["cond_nconsts"], options["body_nconsts"]
    return list(operands[tested:]) if index else [*operands[:tested], *operands[tested + read :]]
