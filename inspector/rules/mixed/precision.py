"""Mixed precision: the `autocast` block, and the contexts that stand for it in an IR."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import OptionError
from inspector.ir.nodes import Context
from inspector.rules import jax_interpreters as interpreters
from inspector.rules.mixed import casting
from inspector.rules.mixed.casting import Policy

NAME = "autocast"
_SPELLINGS = {"bf16": "bfloat16", "f16": "float16", "fp16": "float16"}


def _numpy_names(words: str) -> frozenset[str]:
    return frozenset(f"{owner}.{word}" for owner in ("numpy", "ndarray") for word in words.split())


NUMPY_LOW = _numpy_names("matmul dot einsum tensordot inner")
"""By `Operation.rule`, the NumPy operations that take and give the low dtype."""
NUMPY_WIDE = _numpy_names("""
    sum prod mean var std cumsum cumprod trace max min amax amin ptp median average linalg.norm
    nansum nanprod nanmean nanvar nanstd nancumsum nancumprod nanmax nanmin
    exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2 sinh cosh tan
""") | {"builtins.sum", *(f"scipy.special.{n}" for n in ("logsumexp", "softmax", "log_softmax"))}
"""Likewise, those that give float32 for operands of 16 bits."""
NUMPY_POWERS = _numpy_names("pow power")
"""These do so too, unless the exponent is a Python integer, which JAX takes for a product."""


def low_dtype(value: Any) -> np.dtype[Any]:
    """The dtype that a name, a dtype or an `autocast` stands for."""
    if isinstance(value, autocast):
        return value.dtype
    name = None
    if isinstance(value, str):
        name = _SPELLINGS.get(value.strip().lower(), value.strip().lower())
    elif isinstance(value, (type, np.dtype)):
        with contextlib.suppress(TypeError):
            name = np.dtype(value).name
    if name not in ("bfloat16", "float16"):
        raise OptionError(f'autocast takes "bfloat16" or "float16", not {value!r}.')
    return np.dtype(str(name))


class autocast:  # noqa: N801 - it reads as a function, like JAX's own contexts
    """Compute the JAX code in a `with` block in mixed precision, traced or not.

    Matrix products and convolutions take and give `dtype`, which is bfloat16 or float16.
    Reductions, `exp`, `log` and their like give float32, and all else follows its operands.

    NumPy code in the block is untouched; `Trace.run(autocast=...)` casts that too. Under a `grad`
    that is called in the block, and in a function with a custom derivative, products are computed
    in `dtype` and cast back. Put the block inside the differentiated function to avoid that.
    """

    def __init__(self, dtype: Any = "bfloat16") -> None:
        self.dtype = low_dtype(dtype)

    def __enter__(self) -> autocast:
        block = contextlib.ExitStack()
        block.enter_context(_casting(Policy(self.dtype), self))
        _thread.blocks.append(block)
        return self

    def __exit__(self, *_: object) -> None:
        _thread.blocks.pop().close()

    def __repr__(self) -> str:
        return f"inspector.autocast({self.dtype.name!r})"


class _Casting(interpreters.Interposed):
    def __init__(self, parent: Any, policy: Policy, manager: autocast | None) -> None:
        super().__init__(parent)
        self.policy, self.manager = policy, manager
        self.is_option = False
        self._depth = interpreters.typed_depth()

    @property
    def _is_in_force(self) -> bool:
        return bool(_thread.traces) and _thread.traces[-1] is self

    def process_primitive(self, primitive: Any, operands: Any, parameters: Any, /) -> Any:
        with interpreters.tracing_with(self.parent_trace):
            if not self._is_in_force:
                return primitive.bind(*operands, **parameters)
            return casting.apply(self._policy_now(), primitive, operands, parameters)

    def _policy_now(self) -> Policy:
        is_typed = interpreters.typed_depth() > self._depth
        return self.policy.keeping_types() if is_typed else self.policy

    def process_custom_jvp_call(
        self, primitive: Any, function: Any, rule: Any, /, *rest: Any, **options: Any
    ) -> Any:
        (operands,) = rest
        # Its result has its operands' dtype, which is the only way to change that here.
        if interpreters.is_wide_function(function) and not self._policy_now().keeps_types:
            with interpreters.tracing_with(self.parent_trace):
                operands = [*map(casting.widened, operands)] if self._is_in_force else operands
        return super().process_custom_jvp_call(primitive, function, rule, operands, **options)

    def around_rules(self) -> AbstractContextManager[Any]:
        if not self._is_in_force:
            return contextlib.nullcontext()
        return _casting(self.policy.keeping_types(), self.manager)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.traces: list[_Casting] = []
        self.blocks: list[contextlib.ExitStack] = []


_thread = _Thread()


def _below_blocks() -> Any:
    trace = interpreters.current_trace()
    return trace.parent_trace if isinstance(trace, _Casting) else trace


@contextlib.contextmanager
def _casting(policy: Policy, manager: autocast | None) -> Iterator[_Casting]:
    trace, traces = _Casting(_below_blocks(), policy, manager), _thread.traces
    traces.append(trace)
    try:
        with interpreters.tracing_with(trace):
            yield trace
    finally:
        traces.remove(trace)


def current() -> autocast | None:
    """The innermost `with autocast(...)` that this thread is in."""
    traces = _thread.traces
    return next((t.manager for t in reversed(traces) if t.manager), None) if traces else None


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """Run as if this thread were in no `autocast` block."""
    traces, _thread.traces = _thread.traces, []
    try:
        with interpreters.tracing_with(_below_blocks()):
            yield
    finally:
        _thread.traces = traces


def transform(function: Callable[..., Any], dtype: Any) -> Callable[..., Any]:
    """`function` under the policy, through all transforms. Its arguments are trees of arrays."""
    policy = Policy(low_dtype(dtype))

    def transformed(*args: Any, **kwargs: Any) -> Any:
        with suspended():
            closed, shapes = jax.make_jaxpr(function, return_shape=True)(*args, **kwargs)
            results = casting.evaluate(policy, closed, jax.tree.leaves((args, kwargs)))
            return jax.tree.unflatten(jax.tree.structure(shapes), map(jnp.asarray, results))

    return transformed


@dataclasses.dataclass(frozen=True)
class _Mark:
    """The `enter` of an autocast context. Entering does nothing: `applied` does the work."""

    dtype: np.dtype[Any]
    is_option: bool
    manager: autocast | None = None

    def __call__(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext()


def context(dtype: Any) -> Context:
    """For the `autocast` option, which also casts NumPy's statements."""
    low = low_dtype(dtype)
    return Context(NAME, f"autocast={low.name!r}", _Mark(low, is_option=True))


def block_context(manager: autocast) -> Context:
    # The dtype, and not the source, is what tells a loop's iterations apart.
    return Context(NAME, repr(manager), _Mark(manager.dtype, is_option=False, manager=manager))


def _marks(contexts: Sequence[Context]) -> list[_Mark]:
    return [context.enter for context in contexts if type(context.enter) is _Mark]


def _in_force(contexts: Sequence[Context]) -> _Mark | None:
    """The innermost block wins over the option, which stands around the whole program."""
    marks = sorted(_marks(contexts), key=lambda mark: not mark.is_option)
    return marks[-1] if marks else None


def dtype_in(contexts: Sequence[Context]) -> np.dtype[Any] | None:
    """The low dtype of a JAX statement in these contexts."""
    mark = _in_force(contexts)
    return mark.dtype if mark else None


def option_in(contexts: Sequence[Context]) -> np.dtype[Any] | None:
    """The low dtype of a NumPy statement in these contexts."""
    return next((mark.dtype for mark in reversed(_marks(contexts)) if mark.is_option), None)


def applied(contexts: Sequence[Context], function: Callable[..., Any]) -> Callable[..., Any]:
    """A statement's JAX function under the autocast among its contexts, if there is one."""
    mark = _in_force(contexts)
    # A block that is still open lies around a transform that is being staged. Its policy is for
    # the transform as a whole, and must not get into what JAX caches of the user's function.
    if mark is None or (mark.manager and any(t.manager is mark.manager for t in _thread.traces)):
        return function

    def run(*args: Any, **kwargs: Any) -> Any:
        with _casting(Policy(mark.dtype), None) as trace:
            trace.is_option = mark.is_option
            return call_widening(function, args, kwargs)

    return run


def call_widening(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Under the option, a function that rejects 16-bit operands gets them in float32."""
    try:
        return function(*args, **kwargs)
    except (TypeError, ValueError, NotImplementedError):
        if not (_thread.traces and _thread.traces[-1].is_option):
            raise
    args, kwargs = jax.tree.map(_widened_array, (args, kwargs))
    return function(*args, **kwargs)


def _widened_array(value: Any) -> Any:
    return casting.widened(value) if isinstance(value, jax.Array) else value


def jaxpr_evaluator(
    is_typed: Callable[[], bool],
) -> Callable[[Any, Sequence[Any]], list[Any]] | None:
    """Evaluates a whole jaxpr in the autocast that would get its primitives, if there is one.

    `is_typed` tells whether the jaxpr is of a call whose dtypes a block cannot change.
    """
    trace = _thread.traces[-1] if _thread.traces else None
    if trace is None or interpreters.current_trace() is not trace:
        return None
    policy = trace.policy.keeping_types() if not trace.is_option and is_typed() else trace.policy
    return functools.partial(_evaluate, policy)


def _evaluate(policy: Policy, closed: Any, arguments: Sequence[Any]) -> list[Any]:
    with suspended():
        return casting.evaluate(policy, closed, arguments)
