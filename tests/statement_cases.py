"""Single NumPy statements, whose operands are made from their names.

`f_nm` is a float64 array of shape `(n, m)`, and `a_n1` one of any dtype and shape `(n, 1)`.
"""

import ast
import operator
import pathlib
import re
import warnings

import einops
import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.spatial.distance
import scipy.special

from inspector.capture.operations.operators import operator_operation
from inspector.ir.meta import is_array, is_generator
from inspector.ir.nodes import Operation
from inspector.rules.names import qualified_name

DTYPES = ["f8", "f4", "f2", "i8", "i4", "u1", "?", "c8", jnp.bfloat16]
MODULES = {
    "np": np, "la": np.linalg, "jnp": jnp, "einops": einops, "sl": scipy.linalg,
    "fft": scipy.fft, "nd": scipy.ndimage, "sig": scipy.signal, "sp": scipy.special,
    "dist": scipy.spatial.distance,
}  # fmt: skip
_OPERATORS = {
    "Mult": "mul", "MatMult": "matmul", "Div": "truediv", "BitAnd": "and", "BitOr": "or",
    "BitXor": "xor", "USub": "neg", "UAdd": "pos", "NotEq": "ne", "LtE": "le", "GtE": "ge",
    "NotIn": "not in",
}  # fmt: skip


def read_cases():
    """The statements by section. `{a b}` stands for one statement with each of the words."""
    sections = {}
    text = (pathlib.Path(__file__).with_name("cases") / "numpy-shapes.txt").read_text()
    for line in filter(None, text.splitlines()):
        if line.startswith("#"):
            cases = sections[line.strip("# ")] = []
        else:
            cases += [case for part in line.split("; ") for case in _expanded(part)]
    return sections


def _expanded(text):
    found = re.search(r"\{(.*?)\}", text)
    if found is None:
        return [text]
    before, after = text[: found.start()], text[found.end() :]
    return [case for word in found[1].split() for case in _expanded(before + word + after)]


def operand_names(case):
    return sorted(
        set(re.findall(r"(?<!\.)\b[a-z]_[nmk0-9]*\b|\b(?:rng|state|count|real)\b(?!\()", case))
    )


def shape_named(name, sizes):
    return tuple(sizes.get(axis) if axis in sizes else int(axis) for axis in name[2:])


def make(name, sizes, rng):
    """`a`: any dtype, `r`: real, `f`: float64, `z`: complex, `s`: invertible, `b`: mask,
    `i`: indices,
    `e`: a NumPy scalar, `p`: probabilities, `j`: JAX floats, `q`: a JAX mask."""
    others = {"rng": np.random.default_rng(0), "state": np.random.RandomState(0)}
    others |= {"count": 2, "real": 1.5}
    if name in others:
        return others[name]
    kind, shape = name[0], shape_named(name, sizes)
    values = np.asarray(rng.uniform(1, 5, shape))
    if kind in "ae":
        values = values.astype(DTYPES[rng.integers(len(DTYPES))])
        return values[()] if kind == "e" else values
    makers = {
        "r": lambda: values.astype(rng.choice(["f8", "f4", "i8", "u1"])),
        "f": lambda: values,
        "z": lambda: values * 1j,
        "s": lambda: (1 + 2 * np.eye(*shape[-2:]) + 0 * values).astype(
            rng.choice(["f8", "f4", "i8", "c8"])
        ),
        "b": lambda: np.asarray(values > 3),
        "i": lambda: np.zeros(shape, int),
        "p": lambda: values / values.sum(-1, keepdims=True),
        "j": lambda: jax.device_put(values.astype("f4")),
        "q": lambda: jax.device_put(values > 3),
    }
    return makers[kind]()


def parse(case, real):
    """The operation as capture records it, and a function from variables to its arguments."""
    node = ast.parse(case).body[0]
    node = node.value if isinstance(node, ast.Expr) else node
    keywords = []
    match node:
        case ast.Call(func=func, args=parts, keywords=keywords):
            owner = _evaluate(func.value, real) if isinstance(func, ast.Attribute) else None
            if is_array(owner) or is_generator(owner):
                call = lambda x, *a, **k: getattr(x, func.attr)(*a, **k)  # noqa: E731
                operation, parts = Operation(func.attr, "method", call), [func.value, *parts]
            else:
                function = _evaluate(func, real)
                name = qualified_name(function).removeprefix("builtins.")
                operation = Operation(name, "function", function)
        case ast.Attribute(value=value, attr=name):
            operation, parts = Operation(name, "attribute", operator.attrgetter(name)), [value]
        case ast.Subscript(value=value, slice=index):
            operation, parts = operator_operation("getitem"), [value, index]
        case ast.Assign(targets=[target], value=value):
            operation, parts = operator_operation("setitem"), [target.value, target.slice, value]
        case ast.AugAssign(target=target, op=sign, value=value):
            operation, parts = _operator(sign, "i"), [ast.Name(target.id, ast.Load()), value]
        case ast.BinOp(left=a, op=sign, right=b) | ast.Compare(left=a, ops=[sign], comparators=[b]):
            operation, parts = _operator(sign), [a, b]
        case ast.UnaryOp(op=sign, operand=operand):
            operation, parts = _operator(sign), [operand]

    def arguments(variables):
        args = [_evaluate(part, variables) for part in parts]
        return args, {keyword.arg: _evaluate(keyword.value, variables) for keyword in keywords}

    return operation, arguments


def _operator(sign, prefix=""):
    name = type(sign).__name__
    return operator_operation(prefix + _OPERATORS.get(name, name.lower()))


def _evaluate(node, variables):
    code = compile(ast.fix_missing_locations(ast.Expression(node)), "<case>", "eval")
    return eval(code, MODULES | variables)


def outcome(function, args, kwargs):
    """The result, or the exception."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*args, **kwargs)
    except Exception as error:
        return error
