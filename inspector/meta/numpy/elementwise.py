"""Rules for ufuncs, operators, and functions that work element by element."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from inspector.ir.meta import MetaInfo
from inspector.meta.numpy import indexing, reductions, sizes
from inspector.meta.numpy.rows import Row, row, rule
from inspector.meta.numpy.sizes import Shape, broadcast, fit, refuse
from inspector.meta.numpy.values import (
    as_meta,
    described,
    is_known,
    is_number,
    probe,
    shape_of,
    tiny,
)
from inspector.rules.arrays.numpy_values import OUTER_PROMOTES_WEAKLY

_ARITHMETIC = "add sub mul truediv floordiv mod pow lshift rshift and or xor matmul"
_OTHER_OPERATORS = "neg pos invert abs eq ne lt le gt ge"
_SETTINGS = frozenset({"dtype", "casting", "order", "subok", "signature"})


def matmul(a: Shape, b: Shape) -> Shape:
    sizes.require(a and b, "an operand has no axes")
    sizes.same(a[-1], b[-2:][0])
    return (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:])


def _generalized(signature: str, shapes: list[Shape]) -> Shape:
    *inputs, output = (re.findall(r"\w+", core) for core in re.findall(r"\((.*?)\)", signature))
    if "?" in signature:
        return matmul(*shapes)
    bound: dict[str, Any] = {}
    loops = []
    for names, shape in zip(inputs, shapes, strict=True):
        split = len(sizes.ranked(shape, len(names))) - len(names)
        loops.append(shape[:split])
        for name, size in zip(names, shape[split:], strict=True):
            bound[name] = sizes.same(bound.get(name, size), size)
    if not bound.keys() >= set(output):
        refuse("the size of its result is not in its signature")
    return (*broadcast(*loops), *(bound[name] for name in output))


def call(ufunc: np.ufunc, /, *args: Any, out: Any = None, **settings: Any) -> Any:
    inputs, outs = args[: ufunc.nin], args[ufunc.nin :]
    if out is not None and out is not ...:
        outs = out if type(out) is tuple else (out,)
    where = settings.pop("where", True)
    if not settings.keys() <= _SETTINGS or (ufunc.signature and ufunc.nout > 1):
        refuse("it has arguments that its rule does not know")
    shapes = list(map(shape_of, inputs))
    shape = _generalized(ufunc.signature, shapes) if ufunc.signature else broadcast(*shapes)
    shape = broadcast(shape, shape_of(where))
    for target in outs:
        if target is not None:
            shape = fit(shape, shape_of(target))
    if where is not True:
        settings["where"] = tiny(where)
    if out is ...:
        settings["out"] = out
    return described(probe(ufunc, *map(tiny, (*inputs, *outs)), **settings), shape)


def _operate(name: str, /, *operands: Any) -> Any:
    function: Callable[..., Any] = getattr(operator, f"__{name}__")
    if any(type(o) is MetaInfo and o.holder == "jax" for o in operands):
        refuse("JAX computes it")
    has_array = not all(is_number(o) or isinstance(o, (tuple, list)) for o in operands)
    is_array = [not is_number(o) and getattr(o, "shape", ()) != () for o in operands]
    if any(isinstance(o, (tuple, list)) for o in operands) and not any(is_array):
        refuse("it may join or repeat a sequence")
    if name in ("pow", "ipow"):
        _check_power(*operands, has_array=has_array)
    if name in ("eq", "ne") and any(o is None for o in operands):
        shape = broadcast(*(shape_of(o) for o in operands if o is not None))
    elif name.endswith("matmul"):
        shape = matmul(*map(shape_of, operands))
    else:
        shape = broadcast(*map(shape_of, operands))
    stand_ins = list(map(tiny, operands))
    if name[1:] in _ARITHMETIC.split() and type(stand_ins[0]) is np.ndarray:
        shape = fit(shape, shape_of(operands[0]))
    return described(probe(function, *stand_ins), shape)


def _check_power(base: Any, exponent: Any, *, has_array: bool) -> None:
    if has_array:
        # NumPy squares booleans in a narrower type than it gives their other powers.
        is_open = is_number(exponent) and not is_known(exponent) and as_meta(base).dtype == bool
    else:
        is_open = not is_known(exponent) or type(exponent) is not int
    if is_open:
        refuse("the type of this power depends on the values")


def _outer(ufunc: np.ufunc, a: Any, b: Any, /, **settings: Any) -> Any:
    if OUTER_PROMOTES_WEAKLY and not (shape_of(a) and shape_of(b)):
        return call(ufunc, a, b, **settings)
    left = as_meta(a)
    spread = MetaInfo(left.shape + (1,) * len(shape_of(b)), left.dtype, holder="ndarray")
    return call(ufunc, spread, as_meta(b), **settings)


def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = 0, /) -> None:
    fit(shape_of(b), indexing.indexed(shape_of(a), indices))


def _reduce(ufunc: np.ufunc, /, *args: Any, **kwargs: Any) -> Any:
    shape = reductions.reduced if ufunc.identity is not None else reductions.reduced_nonempty
    signature = "$a axis dtype out keepdims initial $where"
    return _row(signature, shape)(
        ufunc.reduce, *args, **({"axis": 0} if len(args) < 2 else {}) | kwargs
    )


_row = functools.cache(Row)
_ACCUMULATE = Row("$a axis dtype out", lambda a: a)
_REDUCEAT = Row(
    "$a %indices axis dtype out",
    lambda a, indices, axis=0: indexing.taken(a, indices, axis),
)

METHODS: dict[str, Callable[..., Any]] = {
    "__call__": call,
    "outer": _outer,
    "at": _at,
    "reduce": _reduce,
    "accumulate": lambda ufunc, *args, **kwargs: _ACCUMULATE(ufunc.accumulate, *args, **kwargs),
    "reduceat": lambda ufunc, *args, **kwargs: _REDUCEAT(ufunc.reduceat, *args, **kwargs),
}


def _pair(a: Shape, b: Shape) -> Shape:
    return broadcast(a, b)


def _all_close(a: Shape, b: Shape, rtol: Shape = (), atol: Shape = ()) -> Shape:
    broadcast(a, b, rtol, atol)
    return ()


def _interpolated(x: Shape, xp: Shape, fp: Shape) -> Shape:
    sizes.same_shape(sizes.ranked(xp, 1, None), fp)
    if not sizes.surely_at_least(xp[0], 1) and xp[0] is not sizes.UNKNOWN and xp[0] < 1:
        refuse("there are no sample points")
    return x


def _clipped(
    a: Shape, a_min: Shape = (), a_max: Shape = (), min: Shape = (), max: Shape = ()
) -> Shape:
    return broadcast(a, a_min, a_max, min, max)


def _packed(a: Shape, axis: Any = None) -> Shape:
    a, axis = sizes.flat_unless(a, axis)
    return sizes.replaced(a, axis, (sizes.along(a, axis) + 7) // 8)


def _unpacked(a: Shape, axis: Any = None, count: Any = None) -> Shape:
    if count is not None:
        refuse("it cuts or pads its result")
    a, axis = sizes.flat_unless(a, axis)
    return sizes.replaced(a, axis, sizes.along(a, axis) * 8)


def _terms(polynomial: Shape) -> Any:
    return polynomial[0] if len(polynomial) == 1 else refuse("its coefficients are no vector")


def _part(name: str, val: Any) -> Any:
    return described(getattr(np, name)(tiny(val)), shape_of(val))


def register_rules() -> None:
    arithmetic = _ARITHMETIC.split()
    for name in (*arithmetic, *(f"i{name}" for name in arithmetic), *_OTHER_OPERATORS.split()):
        rule(f"ndarray: {name}", functools.partial(_operate, name))
    for name in ("real", "imag"):
        rule(f"numpy ndarray: {name}", functools.partial(_part, name))
    rule("builtins: abs", functools.partial(_operate, "abs"))
    rule("builtins: pow", lambda base, exp: _operate("pow", base, exp))
    row("builtins: divmod", "$a $b", _pair)
    row("numpy ndarray: round; numpy: around", "$a decimals out", lambda a: a)
    row("ndarray: conj conjugate; numpy: sinc i0 iscomplex isreal", "$x", lambda x: x)
    row("numpy: fix isposinf isneginf", "$x out", lambda x: x)
    row("numpy: angle", "$z deg", lambda z: z)
    row("numpy: nan_to_num", "$x copy nan posinf neginf", lambda x: x)
    row("numpy ndarray: clip", "$a $a_min $a_max out $min $max dtype", _clipped)
    row(
        "numpy: isclose",
        "$a $b $rtol $atol equal_nan",
        lambda a, b, rtol=(), atol=(): broadcast(a, b, rtol, atol),
    )
    row("numpy: allclose", "$a $b $rtol $atol equal_nan", _all_close)
    row("numpy: array_equal array_equiv", "$a1 $a2 equal_nan", lambda: ())
    row(
        "numpy: select",
        "@condlist @choicelist $default",
        lambda condlist, choicelist, default=(): broadcast(*condlist, *choicelist, default),
    )
    row("numpy: interp", "$x $xp $fp left right period", _interpolated)
    row("numpy: isin", "$element $test_elements assume_unique invert kind", lambda element: element)
    row("numpy: digitize", "$x $bins right", lambda x, bins: sizes.ranked(bins, 1, None) and x)
    row(
        "numpy ndarray: searchsorted",
        "$a $v side %sorter",
        lambda a, v: sizes.ranked(a, 1, None) and v,
    )
    row("numpy: polyval", "$p $x", lambda p, x: broadcast(sizes.ranked(p, 1)[1:], x), least=1)
    row("numpy: polyadd polysub", "$a1 $a2", lambda a1, a2: (sizes.larger(_terms(a1), _terms(a2)),))
    row("numpy: polyder", "$p m", lambda p, m=1: (sizes.larger(_terms(p) - m, 0),))
    row("numpy: packbits", "$a axis bitorder", _packed)
    row("numpy: unpackbits", "$a axis count bitorder", _unpacked)
    row("numpy: unwrap", "$p discont axis period", lambda p: p)
    row("scipy.special: softmax log_softmax", "$x axis", lambda x: x, least=1)
    row("scipy.special: polygamma", "$a $b", _pair)
    row("scipy.special: zeta", "$x $q", lambda x, q=(): broadcast(x, q))
