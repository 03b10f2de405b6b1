"""Write a jaxpr as a function of `lax` calls."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from inspector.rules.custom import primitive as custom
from inspector.rules.jax_internals import bind_equation, inner_jaxprs, only_calls
from inspector.runtime.source import agreement
from inspector.runtime.source.code import (
    Code,
    Text,
    UnspellableError,
    as_tuple,
    blanks,
    filled,
    packed,
    parse,
)
from inspector.runtime.source.literals import call, literal

_OPERATORS = {
    "add": "+", "add_any": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "div": "/",
}  # fmt: skip
_MODULES = {"lax": lax, "lax.linalg": lax.linalg, "primitives": core.primitives}
_SMALL = 8

Spelling = Callable[[list[Text], dict[str, Any]], str]
# Where a primitive's function has another name or other arguments.
_SPELLINGS: dict[str, Spelling] = {
    "convert_element_type": lambda x, p: call(f"{x[0]}.astype", [p["new_dtype"]]),
    "reshape": lambda x, p: call(f"{x[0]}.reshape", [p["new_sizes"]]),
    "transpose": lambda x, p: call(f"{x[0]}.transpose", [p["permutation"]]),
    "integer_pow": lambda x, p: f"{x[0]} ** {literal(p['y'])}",
    "neg": lambda x, p: f"-{x[0]}",
    "not": lambda x, p: f"~{x[0]}",
    "copy": lambda x, p: x[0],
    "random_fold_in": lambda x, p: call("jax.random.fold_in", x),
    "concatenate": lambda x, p: call("lax.concatenate", [x, p["dimension"]]),
    "stack": lambda x, p: call("jnp.stack", [x, p["axis"]]),
    "iota": lambda x, p: call("lax.broadcasted_iota", [p["dtype"], p["shape"], p["dimension"]]),
    "argmax": lambda x, p: call("lax.argmax", [*x, *p["axes"], p["index_dtype"]]),
    "argmin": lambda x, p: call("lax.argmin", [*x, *p["axes"], p["index_dtype"]]),
    "sort": lambda x, p: call("lax.sort", [x, p["dimension"], p["is_stable"], p["num_keys"]]),
}
# These are right by construction, though they give other jaxprs.
_EQUIVALENTS: dict[str, Spelling] = {
    "dynamic_slice": lambda x, p: call(
        "lax.dynamic_slice", [x[0], x[1:], p["slice_sizes"]], {"allow_negative_indices": False}
    ),
    "dynamic_update_slice": lambda x, p: call(
        "lax.dynamic_update_slice", [*x[:2], x[2:]], {"allow_negative_indices": False}
    ),
    "random_seed": lambda x, p: call("jax.random.key", x, {"impl": p["impl"].name}),
    "random_wrap": lambda x, p: call("jax.random.wrap_key_data", x, {"impl": p["impl"].name}),
    "random_unwrap": lambda x, p: call("jax.random.key_data", x),
    "device_put": lambda x, p: as_tuple(x),
    "name": lambda x, p: x[0],
    "platform_index": lambda x, p: call(
        "lax.platform_dependent",
        [],
        {
            name: Text(f"lambda: np.int32({index})")
            for index, names in enumerate(p["platforms"])
            for name in names or ["default"]
        },
    ),
}


def live_equations(jaxpr: Any, results: Sequence[Any]) -> tuple[list[Any], set[Any]]:
    """Those that the results need, and all the variables that are read."""
    live, kept = {v for v in results if not isinstance(v, core.Literal)}, []
    for equation in reversed(jaxpr.eqns):
        if not live.isdisjoint(equation.outvars):
            kept.append(equation)
            live.update(v for v in equation.invars if not isinstance(v, core.Literal))
    return kept[::-1], live


class JaxprWriter:
    def __init__(self, code: Code) -> None:
        self._code = code
        self._spellings: dict[Any, str] = {}
        self._in_derivative = False

    def apply(
        self,
        name: str,
        closed: Any,
        operands: Sequence[Text],
        results: Sequence[Any],
        shape: Callable[[list[Text]], str] = packed,
    ) -> str:
        """A call that gives some of its results, from only the operands that those need."""
        _, live = live_equations(closed.jaxpr, results)
        pairs = [(v, x) for v, x in zip(closed.jaxpr.invars, operands, strict=True) if v in live]
        hints = {variable: self._code.hints.get(operand) for variable, operand in pairs}
        function = self._define(name, closed, hints, results, shape, takes_numbers=True)
        return call(function, [operand for _, operand in pairs])

    def _function(
        self, name: str, closed: Any, shape: Callable[[list[Text]], str] = packed
    ) -> Text:
        jaxpr = getattr(closed, "jaxpr", closed)
        return self._define(name, closed, dict.fromkeys(jaxpr.invars), jaxpr.outvars, shape)

    def _define(
        self,
        name: str,
        closed: Any,
        hints: dict[Any, str | None],
        results: Sequence[Any],
        shape: Callable[[list[Text]], str],
        *,
        takes_numbers: bool = False,
    ) -> Text:
        code, jaxpr = self._code, getattr(closed, "jaxpr", closed)
        known = {variable: code.variable(hint or "x") for variable, hint in hints.items()}
        parameters: list[str] = list(known.values())
        with code.nested() as body:
            for variable, parameter in known.items():
                aval = variable.aval
                if takes_numbers and not aval.shape and (aval.weak_type or aval.dtype == bool):
                    known[variable] = code.let(None, f"jnp.asarray({parameter})", is_cheap=True)
            values = self._body(jaxpr, getattr(closed, "consts", ()), known, results)
        return code.define(f"_{name.strip('_')}", parameters, body, parse(shape(values)))

    def _body(
        self, jaxpr: Any, constants: Sequence[Any], known: dict[Any, Text], results: Sequence[Any]
    ) -> list[Text]:
        def read(atom: Any) -> Text:
            return (
                self._constant(atom.val, atom.aval) if type(atom) is core.Literal else known[atom]
            )

        equations, live = live_equations(jaxpr, results)
        for variable, value in zip(jaxpr.constvars, constants, strict=True):
            if variable in live:
                known[variable] = self._constant(value, variable.aval)
        for equation in equations:
            outputs = self._equation(equation, list(map(read, equation.invars)))
            known.update(zip(equation.outvars, outputs, strict=True))
        return list(map(read, results))

    def _constant(self, value: Any, aval: Any) -> Text:
        if aval.dtype == jax.dtypes.float0:
            return Text(f"np.zeros({literal(aval.shape)}, jax.dtypes.float0)")
        if jnp.issubdtype(aval.dtype, jax.dtypes.extended):
            return Text(literal(value))
        text = literal(np.asarray(value, aval.dtype))
        if aval.size > _SMALL:
            text = self._code.constant("CONSTANT", text)
        return Text(f"jnp.asarray({text})" if aval.shape else text)

    def _equation(self, equation: Any, operands: list[Text]) -> list[Text]:
        code, name = self._code, equation.primitive.name
        if (op := custom.call_of(equation)) is not None:
            raise UnspellableError(f"the file would need the custom op {op.kernel.name}")
        if equation.effects and not inner_jaxprs(equation):
            raise UnspellableError(f"its primitive {name} has effects")
        if only_calls(equation) and not name.startswith("custom"):
            (inner,) = inner_jaxprs(equation)
            if len(inner.jaxpr.eqns) <= _SMALL:
                known = dict(zip(inner.jaxpr.invars, operands, strict=True))
                return self._body(inner.jaxpr, inner.constants, known, inner.jaxpr.outvars)
        outputs = [code.variable() for _ in equation.outvars]
        if name == "scan":
            self._scan(equation, operands, outputs)
        elif (text := self._control_flow(equation, operands)) is not None:
            code.assign(packed(outputs), text)
        else:
            target = as_tuple(outputs) if equation.primitive.multiple_results else outputs[0]
            code.assign(target, self._primitive(equation, operands))
        return outputs

    def _scan(self, equation: Any, operands: list[Text], outputs: list[Text]) -> None:
        options, (inner,) = equation.params, inner_jaxprs(equation)
        # What is scanned over, or stacked, has one more axis outside than inside.
        fixed, carried = (
            sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, own, strict=True))
            for outer, own in (
                (equation.invars, inner.jaxpr.invars),
                (equation.outvars, inner.jaxpr.outvars),
            )
        )

        def split(parts: list[Text]) -> str:
            return as_tuple([as_tuple(parts[:carried]), as_tuple(parts[carried:])])

        step = self._function("scan_step", options["jaxpr"], split)
        step = Text(call(step, [*operands[: fixed - carried], Text("*carried"), Text("*scanned")]))
        arguments = [
            Text(f"lambda carried, scanned: {step}"),
            tuple(operands[fixed - carried : fixed]),
            tuple(operands[fixed:]),
        ]
        settings = {"length": options["length"]} | ({"reverse": True} if options["reverse"] else {})
        self._code.assign(split(outputs), call("lax.scan", arguments, settings))

    def _control_flow(self, equation: Any, operands: list[Text]) -> str | None:
        name, options = equation.primitive.name, equation.params
        if name == "cond" and options.get("branches_platforms"):
            pairs = zip(options["branches_platforms"], options["branches"], strict=True)
            functions = [(names, self._function("branch", branch)) for names, branch in pairs]
            branches = {key: f for names, f in functions for key in names or ["default"]}
            return call("lax.platform_dependent", operands[1:], branches)
        if name == "cond":
            cases = [self._function("branch", branch) for branch in options["branches"]]
            return call("lax.switch", [operands[0], cases, *operands[1:]])
        if name == "while":
            if options["cond_jaxpr"].out_avals[0].shape:
                raise UnspellableError("it has a while loop under vmap")
            first, state = (
                options["cond_nconsts"],
                options["cond_nconsts"] + options["body_nconsts"],
            )
            carried = Text("*carried" if len(equation.outvars) > 1 else "carried")
            test = call(self._function("test", options["cond_jaxpr"]), [*operands[:first], carried])
            body = self._function("step", options["body_jaxpr"])
            step = call(body, [*operands[first:state], carried])
            initial = packed(operands[state:])
            return f"lax.while_loop(lambda carried: {test}, lambda carried: {step}, {initial})"
        if name == "custom_linear_solve":
            sizes = options["const_lengths"]
            own = operands[sizes.matvec + sizes.vecmat :][: sizes.solve]
            solve = self._function("linear_solve", options["jaxprs"].solve)
            return call(solve, [*own, *operands[sum(sizes) :]])
        if not only_calls(equation):
            return None
        closed = next(value for value in options.values() if hasattr(value, "eqns"))
        label = options.get("name") or getattr(closed, "jaxpr", closed).debug_info.func_name
        function = self._function(str(label), closed)
        if name.startswith("custom") and not self._in_derivative:
            function = self._with_derivative(equation, function, str(label))
        return call(f"jax.checkpoint({function})" if name == "remat2" else function, operands)

    def _with_derivative(self, equation: Any, function: Text, label: str) -> Text:
        """Without its own rule, a gradient would silently be another."""
        types = [atom.aval for atom in equation.invars]
        results = [variable.aval for variable in equation.outvars]
        moving = [n for n, aval in enumerate(types) if jnp.issubdtype(aval.dtype, np.inexact)]
        if not moving:
            return function
        count, is_forward = len(types), "jvp" in equation.primitive.name

        def derivative(*arguments: Any) -> Any:
            def partial(*values: Any) -> Any:
                given = dict(enumerate(arguments[:count])) | dict(zip(moving, values, strict=True))
                return bind_equation(equation, list(given.values()))

            primals = [arguments[n] for n in moving]
            if is_forward:
                return jax.jvp(partial, primals, list(arguments[count:]))
            return jax.vjp(partial, *primals)[1](list(arguments[count:]))

        def shape(parts: list[Text]) -> str:
            if is_forward:
                return as_tuple([packed(parts[: len(results)]), packed(parts[len(results) :])])
            found = dict(zip(moving, parts, strict=True))
            return as_tuple(found.get(n, "None") for n in range(count))

        seeds = [types[n] for n in moving] if is_forward else results
        self._in_derivative = True
        try:
            closed = jax.make_jaxpr(derivative)(*types, *seeds)
            rule = self._function(f"{label}_derivative", closed, shape)
        except UnspellableError:
            raise
        except Exception as error:
            raise UnspellableError(f"the derivative of {label} cannot be traced") from error
        finally:
            self._in_derivative = False
        return Text(call("_with_jvp" if is_forward else "_with_vjp", [function, rule]))

    def _primitive(self, equation: Any, operands: list[Text]) -> str:
        name, atoms = equation.primitive.name, equation.invars
        if name in _EQUIVALENTS:
            return _EQUIVALENTS[name](operands, equation.params)
        if (text := _operator(equation, operands)) is not None:
            return text
        types = [atom.aval for atom in atoms]
        key = name, str(equation.params), *types
        if key not in self._spellings:
            self._spellings[key] = _verified(equation, types)
        return filled(self._spellings[key], operands)


def _operator(equation: Any, operands: list[Text]) -> str | None:
    """Where an operand has a strong type, JAX promotes neither."""
    name, atoms = equation.primitive.name, equation.invars
    arrays = [atom.aval for atom in atoms if type(atom) is not core.Literal]
    if name not in _OPERATORS or any(value is not None for value in equation.params.values()):
        return None
    kinds = {"div": "fc", "lt": "fiu", "le": "fiu", "gt": "fiu", "ge": "fiu"}.get(name, "fciub")
    is_strong = any(
        not aval.weak_type and getattr(aval.dtype, "kind", "V") in kinds for aval in arrays
    )
    if not is_strong:
        return call("lax.add", operands) if name == "add_any" else None
    texts = [
        _shortest(atom) if type(atom) is core.Literal and not np.ndim(atom.val) else operand
        for atom, operand in zip(atoms, operands, strict=True)
    ]
    return f" {_OPERATORS[name]} ".join(texts)


def _shortest(atom: Any) -> str:
    """A Python number that becomes this very scalar."""
    value = np.asarray(atom.val, atom.aval.dtype)[()]
    if value.dtype.kind == "f" and value.dtype.type(float(str(value))) == value:
        return literal(float(str(value)))
    return literal(value if value.dtype.kind in "iu" and abs(int(value)) >= 2**31 else value.item())


def _verified(equation: Any, types: list[Any]) -> str:
    names = blanks(len(types))
    wanted = jax.make_jaxpr(lambda *values: bind_equation(equation, list(values)))(*types)
    for text in _proposals(equation, names):
        found = agreement.traced(text, names, types)
        is_whole = found is not None and len(found.out_avals) == len(wanted.out_avals)
        if is_whole and agreement.is_same_program(found, wanted):
            return text
    raise UnspellableError(f"its primitive {equation.primitive.name} has no spelling")


def _plain(option: Any) -> Any:
    """Batching leaves NumPy's integers among axes."""
    if type(option) is tuple:
        return tuple(map(_plain, option))
    return int(option) if isinstance(option, np.integer) else option


def _proposals(equation: Any, names: list[Text]) -> Iterator[str]:
    name, options = equation.primitive.name.replace("-", "_"), {}
    for key, value in equation.params.items():
        with contextlib.suppress(UnspellableError):
            options[key] = Text(literal(_plain(value)))
    if name in _SPELLINGS:
        with contextlib.suppress(UnspellableError, KeyError):
            yield _SPELLINGS[name](names, {k: _plain(v) for k, v in equation.params.items()})
    for prefix, module in _MODULES.items():
        if callable(function := getattr(module, name, None)):
            accepted = inspect.signature(function).parameters
            given = {
                key: text
                for key, text in options.items()
                if key in accepted and accepted[key].default is not equation.params[key]
                if text != "None" or accepted[key].default is inspect.Parameter.empty
            }
            plain = {k: v for k, v in given.items() if k != "preferred_element_type"}
            texts = [call(f"{prefix}.{name}", names, chosen) for chosen in (plain, given)]
            is_single = equation.primitive.multiple_results and len(equation.outvars) == 1
            # A function may unpack the only result, or order several otherwise.
            yield from (f"jax.tree.leaves({text})" if is_single else text for text in texts)
    for prefix, module in _MODULES.items():
        for key, value in vars(module).items():
            if value is equation.primitive:
                yield call(f"{prefix}.{key}.bind", names, options)
