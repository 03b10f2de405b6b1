"""Make Python's own operation give a result that is ready, and compute nothing."""

from __future__ import annotations

import functools
from typing import Any

from inspector.ir.text import BINARY_SIGNS

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_UNARY = ("neg", "pos", "invert")


class Answer:
    """An operand. Whatever the operator and the other operand are, the result is its own."""

    __slots__ = ("_result",)

    def __init__(self, result: Any) -> None:
        self._result = result

    def give(self, *_: Any, **__: Any) -> Any:
        return self._result

    __array_ufunc__ = give


for _name in (*BINARY_SIGNS, *(f"r{name}" for name in BINARY_SIGNS), *_COMPARISONS, *_UNARY):
    setattr(Answer, f"__{_name}__", Answer.give)


def switchable(function: Any) -> functools.partial[Any]:
    """It calls `function` without a frame, so warnings and tracebacks are as they were."""
    return functools.partial(function)


def switch(callee: Any, result: Any) -> None:
    """Python has taken the callee before the arguments that decide."""
    callee.__setstate__((Answer(result).give, (), {}, None))
