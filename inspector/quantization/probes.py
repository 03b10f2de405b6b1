"""Copies of a program that report from its products. Each compiles once for all the sites."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.ir.nodes import Symbol
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement
from inspector.meta.inference.rewriting import Rewriter, copies
from inspector.quantization import rewriting
from inspector.quantization.hooks import Call, Hooked
from inspector.quantization.plan import Plan
from inspector.quantization.rounding import Rounding
from inspector.runtime.replay import Replay

Batch = Mapping[str, Any] | None
Replays = Callable[[Batch], Replay]
"""Gives the original program for a batch's sizes."""
Send = Callable[..., None]
"""Takes traced arrays, which reach the host when the program runs."""
Tap = Callable[[Call, Any, Send], Any]
"""Computes a product. It also gets the gates: for each site, whether it is switched on."""


class Probe:
    def __init__(
        self, plan: Plan, replays: Replays, tap: Tap, outputs: Collection[str] | None = None
    ) -> None:
        self._plan, self._replays, self._tap, self._outputs = plan, replays, tap, outputs
        self._programs: dict[Replay, tuple[Replay, Symbol]] = {}
        self._received: list[Any] = []

    def run(self, batch: Batch, on: Collection[int] = ()) -> tuple[dict[str, Any], list[Any]]:
        """The outputs, and the arguments of each `send`. `on` has the numbers of sites."""
        original = self._replays(batch)
        if original not in self._programs:
            self._programs[original] = self._program(original)
        replay, gates = self._programs[original]
        values = original.bind(batch)
        values[gates.id] = np.isin(np.arange(len(self._plan.sites.all)), list(on))
        try:
            outputs = jax.block_until_ready(replay.execute(values, None))  # type: ignore[no-untyped-call]
        finally:
            jax.effects_barrier()  # type: ignore[no-untyped-call]
            received, self._received[:] = list(self._received), []
        return outputs, received

    def _program(self, original: Replay) -> tuple[Replay, Symbol]:
        ir = original.ir
        lowest = min((symbol.id for symbol in original.inputs.kept), default=0)
        gates = Symbol(lowest - 1, "gates", MetaInfo((len(self._plan.sites.all),), bool))
        send = functools.partial(jax.debug.callback, functools.partial(_receive, self._received))
        held = rewriting.by_holder(self._plan.locate(ir)[1])
        probed = _Probing(ir, held, gates, lambda on, call: self._tap(call, on, send)).rewrite(ir)
        probed.inputs = (*probed.inputs, gates)
        if self._outputs is not None:
            probed._results = {name: probed._results[name] for name in self._outputs}
        return Replay(probed, original.inputs), gates


def _receive(received: list[Any], *arrays: Any) -> None:
    """No method: JAX keeps a callback, and would keep the trace through it."""
    # XLA may reuse the memory, and a user's observer must not run JAX on XLA's thread.
    received.append(jax.tree.map(np.array, arrays))


class _Probing(Rewriter):
    def __init__(
        self,
        ir: StatementIR,
        held: Mapping[Statement, rewriting.Placed],
        gates: Symbol,
        hook: Callable[[Any, Call], Any],
    ) -> None:
        super().__init__(dict(copies((*ir.inputs, *ir.params))))
        self._held, self._gates, self._hook = held, gates, hook
        self._functions: dict[Hashable, Any] = {}

    def transform(self, statement: Statement) -> None:
        """Nobody looks at it, so it needs no description."""
        self.step(statement)

    def step(self, statement: Statement) -> None:
        super().step(statement)
        if held := self._held.get(statement):

            def probed(gates: Any, *operands: Any) -> list[Any]:
                return Hooked(held, functools.partial(self._hook, gates))(*operands)

            function = self._functions.setdefault(rewriting.likeness(held), jax.jit(probed))
            rewriting.call_instead(self.current[-1], function, self._gates)


def observing(call: Call, gates: Any, send: Send) -> Any:
    """Sends the site, the side and the array of each operand whose quanter observes."""
    for side, operand in enumerate(call.operands if call.product.forward is None else ()):
        schemes = (site.schemes[side] for site in call.placement.sites)
        if any(scheme and scheme.observes for scheme in schemes):
            send(call.site_number, side, _widened(operand))
    return call.multiply(*call.operands)


def gated(call: Call, gates: Any, send: Send) -> Any:
    """Quantizes the sites that are on, and sends for each its signal and its noise."""

    def quantized() -> Any:
        result = call.multiply(*call.rounded())
        if call.product.forward is None:
            exact = _widened(call.multiply(*call.operands))
            # In its own units, since the squares may not fit in float32.
            unit = abs(exact).max(initial=jnp.finfo(exact.dtype).tiny)  # type: ignore[no-untyped-call]
            squares = (((x / unit) ** 2).sum() for x in (exact, _widened(result) - exact))
            send(call.site_number, unit, *squares)
        return result

    return jax.lax.cond(gates[call.site_number], quantized, lambda: call.multiply(*call.operands))


def encoding(call: Call, gates: Any, send: Send) -> Any:
    """Sends the site, the side and the stored form of each weight."""

    def encode(side: int, rounding: Rounding, x: Any) -> None:
        send(call.site_number, side, rounding.encode(x))

    for side, operand in enumerate(call.product.operands):
        if operand.role == "weight":
            call.apply(side, functools.partial(encode, side), lambda _: None)
    return call.multiply(*call.operands)


def _widened(x: Any) -> Any:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))
