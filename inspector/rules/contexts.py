"""The registry of contexts, and the libraries' settings that a replay restores."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import numpy as np

from inspector.ir.nodes import Context, Node, Settings, walk_nodes
from inspector.rules.mixed import precision

Handler = Callable[[Any], AbstractContextManager[Any]]

# JAX's managers can be entered only once, so they are known by the function that makes them.
# Those that change a setting need no handler: `Settings` restores it, however it was set.
_FACTORIES: dict[str, Callable[..., AbstractContextManager[Any]]] = {
    "jax.named_scope": jax.named_scope,
    "jax.default_matmul_precision": contextlib.nullcontext,
    "jax.enable_x64": contextlib.nullcontext,
    "jax.numpy_dtype_promotion": contextlib.nullcontext,
    "jax.numpy_rank_promotion": contextlib.nullcontext,
    # The device is chosen for the replay as a whole.
    "jax.default_device": contextlib.nullcontext,
}
_handlers: dict[type, Handler] = {np.errstate: contextlib.nullcontext}

_JAX_SETTINGS = (
    "enable_x64",
    "default_matmul_precision",
    "numpy_dtype_promotion",
    "numpy_rank_promotion",
    "default_prng_impl",
    "threefry_partitionable",
)
_read_flags = operator.attrgetter(*(f"jax_{name}" for name in _JAX_SETTINGS))


def register_context(kind: type, handler: Handler | None = None) -> None:
    """Record `with` blocks over instances of `kind`, and enter them again at replay.

    `handler` gets the recorded instance and returns the context manager to enter; by default
    that is the instance itself. It is entered while the block's statements are compiled, so not
    on every run.
    """
    if not isinstance(kind, type) or not hasattr(kind, "__enter__"):
        raise TypeError(f"register_context needs the class of a context manager, not {kind!r}")
    if handler is not None and not callable(handler):
        raise TypeError(f"the handler must be callable, not {handler!r}")
    _handlers[kind] = handler or (lambda manager: manager)


def is_context_factory(name: str) -> bool:
    return name in _FACTORIES


def context_from_call(name: str, values: Sequence[Any], text: str) -> Context:
    return Context(name, text, functools.partial(_FACTORIES[name], *values))


def context_from_manager(manager: object, text: str) -> Context | None:
    if isinstance(manager, precision.autocast):
        return precision.block_context(manager)
    for kind in type(manager).__mro__:
        if kind in _handlers:
            return Context(kind.__name__, text, functools.partial(_handlers[kind], manager))
    return None


def jax_flag(name: str) -> Any:
    return getattr(jax.config, f"jax_{name}")


def jax_settings() -> Settings:
    block = precision.current()
    return _jax_settings(_read_flags(jax.config), block and block.dtype.name)


@functools.lru_cache(maxsize=64)
def _jax_settings(values: tuple[Any, ...], low: str | None) -> Settings:
    pairs = tuple(zip(_JAX_SETTINGS, values, strict=True))
    return Settings(jax=(*pairs, (precision.NAME, low)) if low else pairs)


def add_unseen_blocks(nodes: list[Node]) -> None:
    """Give statements the autocast that they ran in, if no traced `with` entered it."""
    for node in walk_nodes(nodes):
        name, low = node.settings.jax[-1] if node.settings.jax else (None, None)
        if name == precision.NAME and str(precision.dtype_in(node.contexts)) != low:
            node.contexts += (precision.block_context(precision.autocast(low)),)


def numpy_settings() -> Settings:
    """Only the floating-point errors that raise matter: warnings are not repeated."""
    return _numpy_settings(_ERROR_STATE.get(None) if _ERROR_STATE else object())


@functools.lru_cache(maxsize=8)
def _numpy_settings(state: object) -> Settings:
    raising = tuple((kind, mode) for kind, mode in np.geterr().items() if mode == "raise")
    return Settings(numpy_errors=raising) if raising else _NO_SETTINGS


def _find_error_state() -> contextvars.ContextVar[Any] | None:
    """The variable that NumPy keeps its modes in, which is far quicker to read than `geterr`."""
    context = contextvars.Context()
    context.run(np.seterr, all="raise")
    return next(iter(context)) if len(context) == 1 else None


_ERROR_STATE = _find_error_state()
_NO_SETTINGS = Settings()


@contextlib.contextmanager
def restored(settings: Settings, contexts: Sequence[Context]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name, value in settings.jax:
            if name != precision.NAME and jax_flag(name) != value:
                stack.enter_context(getattr(jax, name)(value))
        modes: dict[str, Any] = {"all": "ignore", **dict(settings.numpy_errors)}
        stack.enter_context(np.errstate(**modes))
        for context in contexts:
            stack.enter_context(context.enter())
        yield
