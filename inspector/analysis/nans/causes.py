"""The likely cause of a NaN or an infinity, in words."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from inspector.analysis.nans import elements
from inspector.analysis.nans.taint import Tainted, plain
from inspector.analysis.stepping.transforms import staged
from inspector.analysis.values.summary import as_numbers
from inspector.errors import InspectorError
from inspector.ir.meta import is_array
from inspector.ir.nodes import Settings, Symbol
from inspector.ir.statement import Statement
from inspector.rules import jax_internals
from inspector.rules.jax_interpreters import interpret, parts_of
from inspector.runtime.running.evaluation import Native

CONSTANT = "it is written as a constant"

_DIVISION = "division by zero"
_Row = tuple[Callable[..., bool], str]
_LOG: list[_Row] = [
    (lambda x: x == 0, "log of zero"),
    (lambda x: x < 0, "log of a negative number"),
]
_ROOT: _Row = (lambda x: x < 0, "square root of a negative number")
# By the elements of the operands at the first element of the result that is not finite.
_BY_VALUES: dict[str, list[_Row]] = {
    "log log2 log10": _LOG,
    "log1p": [(lambda x: x == -1, "log of zero"), (lambda x: x < -1, "log of a negative number")],
    "sqrt": [_ROOT],
    "rsqrt": [_ROOT, (lambda x: x == 0, f"{_DIVISION}, in 1/sqrt(0)")],
    "div divide true_divide truediv floor_divide floordiv": [
        (lambda x, y: x == y == 0, "0/0"),
        (lambda _, y: y == 0, _DIVISION),
    ],
    "reciprocal integer_pow": [(lambda x: x == 0, _DIVISION)],
    "rem mod fmod remainder": [(lambda _, y: y == 0, f"remainder of a {_DIVISION}")],
    "pow power float_power": [
        (lambda x, y: x == 0 and y < 0, f"{_DIVISION}, as zero to a negative power"),
        (lambda x, y: x < 0 and y % 1 != 0, "a negative number to a fractional power"),
    ],
    "asin arcsin acos arccos": [(lambda x: abs(x) > 1, "an argument outside -1 to 1")],
    "atanh arctanh erf_inv erfinv": [(lambda x: abs(x) >= 1, "an argument at or past -1 or 1")],
    "acosh arccosh": [(lambda x: x < 1, "an argument below 1")],
    "lgamma gammaln gamma digamma": [(lambda x: x <= 0, "a pole at 0 or a negative integer")],
}
_BY_NAME = {
    "cholesky cho_factor": "the matrix is not positive definite",
    "inv solve triangular_solve solve_triangular custom_linear_solve": "the matrix is singular",
    "gather take take_along_axis": "an index is out of range, which JAX fills with NaN",
}
_DERIVATIVES = {
    "norm vector_norm hypot": "the norm has no derivative at zero",
    "sqrt": "the derivative of the square root is infinite at zero",
    "std": "the standard deviation has no derivative where all elements are equal",
    "log log2 log10": "the derivative of the log is infinite at zero",
    "arccos acos arcsin asin": "the derivative is infinite at -1 and 1",
    "arctan2 atan2 angle": "the angle has no derivative at the origin",
    "pow power": "the derivative of the power is not finite at this base",
    "eigh svd": "the derivative divides by the gap between equal eigenvalues or singular values",
}
_FROM_INFINITY = {
    "add sub subtract add_any": "inf - inf",
    "mul multiply": "0 * inf",
    "div divide true_divide truediv": "inf / inf",
    "dot_general matmul dot einsum conv_general_dilated": "0 * inf or inf - inf, in a product",
    "reduce_sum sum mean cumsum var std": "inf - inf, in a sum",
    "softmax log_softmax": "inf - inf, in a row that has +inf or nothing but -inf",
}
_NUMPY_WARNINGS = {
    "invalid divide": "0/0",
    "divide divide": _DIVISION,
    "divide log": "log of zero",
    "invalid log": "log of a negative number",
    "invalid sqrt": _ROOT[1],
}
WHERE_TRAP = (
    "`where` drops this value, but its derivative is still computed, and zero times it is NaN. "
    "Make the operand safe first, with another `where`"
)


def short_name(statement: Statement) -> str:
    """Without its module, and without the mark of an operator that writes in place."""
    name = statement.name.rpartition(".")[2].rstrip(")")
    is_in_place = statement._node.operation.style == "operator" and statement._node.writes
    return name.removeprefix("i") if is_in_place else name


def _lookup(table: dict[str, Any], name: str) -> Any:
    return next((entry for names, entry in table.items() if name in names.split()), None)


def by_name(name: str) -> str | None:
    cause: str | None = _lookup(_BY_NAME, name)
    return cause


def of_derivative(statement: Statement, cause: str) -> str:
    """`cause` is that in the primitive."""
    return _lookup(_DERIVATIVES, short_name(statement)) or f"{cause} in its derivative"


def of_turning(*names: str) -> str:
    """How an infinity became a NaN, by the names of the statement and of its primitive."""
    found = filter(None, (_lookup(_FROM_INFINITY, name) for name in names))
    return next(found, f"{names[0]} of an infinity")


def of_operation(name: str, operands: Sequence[Any], result: Any, at: int) -> str | None:
    """For one primitive or ufunc. `at` is the flat index of an element of the result."""
    for holds, cause in _lookup(_BY_VALUES, name) or ():
        try:
            arrays: list[Any] = [as_numbers(plain(x)) for x in operands]
            numbers = [np.broadcast_to(x, np.shape(result)).flat[at] for x in arrays]
            if holds(*numbers[: holds.__code__.co_argcount]):
                return str(cause)
        except (TypeError, ValueError):
            break
    if cause := by_name(name):
        return str(cause)
    is_written = any(type(x) is not Tainted and not elements.is_finite(x) for x in operands)
    return CONSTANT if is_written else None


def by_default(name: str, result: Any, at: int) -> str:
    if elements.kinds(result).flat[at] == elements.INFINITE:
        return _overflow(result)
    return f"{name} is not defined for these operands"


def _overflow(result: Any) -> str:
    return f"overflow in {getattr(result, 'dtype', 'float64')}"


def of_library_call(statement: Statement, operands: dict[int, Any], result: Any) -> str | None:
    """For a function that is made of several operations, the cause in the first that fails."""
    if statement._node.settings.jax:
        return _inside_jax(statement, operands)
    return None if statement.kind == "host" else _inside_numpy(statement, operands, result)


def _inside_numpy(statement: Statement, operands: dict[int, Any], result: Any) -> str | None:
    modes = tuple((kind, "raise") for kind in ("divide", "over", "invalid"))
    node = statement._node
    strict = dataclasses.replace(node, settings=Settings((), modes), contexts=())
    try:
        Native(dict(operands)).apply(Statement(strict))
    except InspectorError as error:
        return _of_numpy_error(str(error.__cause__), result)
    return None


def _of_numpy_error(message: str, result: Any) -> str:
    match = re.match(r"(\w+).* encountered in (?:scalar )?(\w+)", message)
    if match and match[1] == "overflow":
        return _overflow(result)
    return _NUMPY_WARNINGS.get(f"{match[1]} {match[2]}", message) if match else message


def _inside_jax(statement: Statement, operands: dict[int, Any]) -> str | None:
    arrays = {number: value for number, value in operands.items() if is_array(value)}
    function = statement._node.operation.function
    assert function is not None

    def call(values: dict[int, Any]) -> None:
        def read(symbol: Symbol) -> Any:
            return values.get(symbol.id, operands[symbol.id])

        args, kwargs = statement._arguments(read)
        function(*args, **kwargs)

    causes: list[str] = []
    try:
        closed = staged(statement._node, call, arrays)
        _evaluate(closed, [arrays[number] for number in sorted(arrays)], causes)
    except Exception:
        # It needs its operands' values, and so cannot be opened.
        return None
    return next(iter(causes), None)


def _evaluate(closed: Any, arguments: Sequence[Any], causes: list[str]) -> list[Any]:
    def apply(equation: Any, operands: list[Any]) -> list[Any]:
        if jax_internals.only_calls(equation):
            return _evaluate(parts_of(equation)[0], operands, causes)
        name, results = equation.primitive.name, jax_internals.bind_equation(equation, operands)
        for result in results if all(map(elements.is_finite, operands)) else ():
            for at in np.flatnonzero(elements.kinds(result))[:1]:
                cause = of_operation(name, operands, result, at)
                causes.append(cause or by_default(name, result, at))
        return results

    return interpret(closed, arguments, apply)
