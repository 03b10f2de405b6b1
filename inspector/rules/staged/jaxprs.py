"""Tell whether two jaxprs are the same program, equation by equation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend import core

from inspector.rules.jax_interpreters import CUSTOM_CALLS

Same = Callable[[Any, Any], bool]


def same_jaxpr(a: Any, b: Any, same_constant: Same) -> bool:
    """`same_constant` compares the arrays that they close over."""
    if a is b:
        return True
    if not _all(same_constant, getattr(a, "consts", ()), getattr(b, "consts", ())):
        return False
    a, b = getattr(a, "jaxpr", a), getattr(b, "jaxpr", b)
    twins: dict[Any, Any] = {}

    def define(ours: Any, theirs: Any) -> bool:
        twins[ours] = theirs
        return bool(ours.aval == theirs.aval)

    def same_atom(ours: Any, theirs: Any) -> bool:
        if isinstance(ours, core.Literal) and isinstance(theirs, core.Literal):
            return ours.aval == theirs.aval and same_bytes(ours.val, theirs.val)
        return not isinstance(ours, core.Literal) and twins[ours] is theirs

    def same_equation(ours: Any, theirs: Any) -> bool:
        # The rules of a custom derivative are made anew for each call.
        is_custom = ours.primitive.name in CUSTOM_CALLS
        return (
            ours.primitive is theirs.primitive
            and ours.params.keys() == theirs.params.keys()
            and _all(same_atom, ours.invars, theirs.invars)
            and all(
                _same_option(option, theirs.params[name], same_constant)
                for name, option in ours.params.items()
                if not is_custom or hasattr(option, "eqns")
            )
            and _all(define, ours.outvars, theirs.outvars)
        )

    return (
        _all(define, [*a.constvars, *a.invars], [*b.constvars, *b.invars])
        and _all(same_equation, a.eqns, b.eqns)
        and _all(same_atom, a.outvars, b.outvars)
    )


def same_bytes(a: Any, b: Any) -> bool:
    try:
        return a is b or np.asarray(a).tobytes() == np.asarray(b).tobytes()
    except TypeError:
        return False


def _same_option(a: Any, b: Any, same_constant: Same) -> bool:
    if a is b:
        return True
    if hasattr(a, "eqns") and hasattr(b, "eqns"):
        return same_jaxpr(a, b, same_constant)
    if type(a) is tuple and type(b) is tuple:
        return _all(lambda x, y: _same_option(x, y, same_constant), a, b)
    return type(a) is type(b) and (a == b) is True


def _all(same: Same, ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    return len(ours) == len(theirs) and all(map(same, ours, theirs))
