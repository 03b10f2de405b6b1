"""The survey within one statement, where only the jaxpr tells what is multiplied."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from inspector.analysis.partitioning.owners import Owners, Trail
from inspector.analysis.stepping import bodies
from inspector.ir.statement import Statement
from inspector.quantization.base import Axes
from inspector.quantization.derivatives import Links
from inspector.quantization.products import Found, Operand, Product, Scan
from inspector.quantization.sources import Address, Role, Source, Sources
from inspector.rules import jax_internals, jax_interpreters
from inspector.rules.custom.scopes import labels_on
from inspector.rules.mixed.casting import is_real
from inspector.rules.staged.programs import meta_of

_PRODUCTS = frozenset({"dot_general", "conv_general_dilated"})
_NO_WEIGHTS: tuple[Role, Role] = "activation", "activation"


class _Around(NamedTuple):
    address: Address = ()
    trail: Trail = Trail()
    scans: tuple[Scan, ...] = ()
    is_internal: bool = False
    """Within a custom op, or one of JAX's algorithms such as `pinv`."""


class Equations:
    """Follows sources through one statement's jaxpr."""

    def __init__(self, holder: Statement, closed: Any, sources: Sources, found: Found) -> None:
        self._holder, self._closed, self._sources, self._found = holder, closed, sources, found
        self._owners = Owners(holder, closed.jaxpr) if holder._node.body else None
        self._links = Links()
        self._constants: dict[int, Source] = {}

    def all(self, arguments: list[Source]) -> list[Source]:
        return self._jaxpr(self._closed, arguments, _Around())

    def _jaxpr(self, closed: Any, arguments: Sequence[Source], around: _Around) -> list[Source]:
        positions = itertools.count()

        def apply(equation: Any, operands: list[Source]) -> list[Source]:
            trail = around.trail.then(equation) if self._owners else around.trail
            here = around._replace(address=(*around.address, next(positions)), trail=trail)
            return self._equation(equation, operands, here)

        return jax_interpreters.interpret(closed, arguments, apply, constant=self._constant)

    def _constant(self, value: Any) -> Source:
        return self._constants.setdefault(id(value), self._sources.fresh())

    def _equation(self, equation: Any, operands: list[Source], here: _Around) -> list[Source]:
        name = equation.primitive.name
        owner = self._owners.of(equation, here.trail) if self._owners else self._holder
        if name in _PRODUCTS or jax_internals.inner_jaxprs(equation):
            is_whole = jax_interpreters.is_in_algorithm(equation) or bool(labels_on(equation))
            here = here._replace(is_internal=here.is_internal or is_whole)
        if name in _PRODUCTS and _has_floats(equation) and not here.is_internal:
            return [self._product(equation, operands, owner, here)]
        if jax_internals.only_calls(equation):
            (inner,) = jax_interpreters.parts_of(equation)
            return self._jaxpr(inner, operands, here._replace(address=(*here.address, 0)))
        if name in bodies.CONTROL_FLOW:
            return self._control_flow(equation, operands, here)
        if not here.is_internal and _holds_a_product(equation):
            self._found.left.setdefault(f"it is inside {name}", owner)
        if name in ("transpose", "convert_element_type", "copy", "stop_gradient"):
            return [_reordered(operands[0], equation.params.get("permutation"))]
        result = self._sources.joined(operands)
        if name == "rev":
            # A convolution's derivative flips the kernel, which rounding does not mind.
            return [result._replace(identity=operands[0].identity)]
        if len(operands) > 1:
            return [self._sources.joined(operands) for _ in equation.outvars]
        work = hash((name, str(equation.params), *(operand.identity for operand in operands)))
        rows = (operands and _rows(equation, operands[0])) or [result] * len(equation.outvars)
        return [row._replace(identity=(work, n), argument=None) for n, row in enumerate(rows)]

    def _control_flow(self, equation: Any, operands: list[Source], here: _Around) -> list[Source]:
        name, options, sources = equation.primitive.name, equation.params, self._sources
        carried = range(0)
        if name == "scan":
            carried = jax_interpreters.scan_carry(options)
            here = here._replace(scans=(*here.scans, Scan(here.address, options["length"])))
        elif name == "while":
            carried = range(options["cond_nconsts"] + options["body_nconsts"], len(operands))
        inner = [
            self._entering(equation, at, carried, operands, here) for at in range(len(operands))
        ]
        parts = jax_interpreters.parts_of(equation)
        results = {}
        for index in bodies.in_statement_order(equation, here.trail):
            given = jax_interpreters.operands_of_part(equation, index, inner)
            if name == "cond" and here.trail.is_backward:
                given = [_in_branch(source, index) for source in given]
            address = (*here.address, index)
            results[index] = self._jaxpr(parts[index], given, here._replace(address=address))
        if name == "cond":
            columns = zip(*(results[index] for index in range(len(parts))), strict=True)
            return [
                sources.joined(own)._replace(identity=("branches", tuple(s.identity for s in own)))
                for own in columns
            ]
        ends = results[len(parts) - 1]
        pairs = zip(inner[carried.start : carried.stop], ends, strict=False)
        carry = [
            start if sources.is_weight(start) else sources.joined([start, end])
            for start, end in pairs
        ]
        stacked = [end._replace(identity=("stack", end.identity)) for end in ends[len(carry) :]]
        return [
            result._replace(order=None, argument=None, scans=result.scans - {here.address})
            for result in (*carry, *stacked)
        ]

    def _entering(
        self, equation: Any, at: int, carried: range, operands: list[Source], here: _Around
    ) -> Source:
        """What an operand is inside the loop or the branch."""
        source = operands[at]._replace(argument=None)
        if at in carried:
            is_trained = self._sources.is_weight(source) and _holds_a_backward_pass(equation)
            return source if is_trained else self._sources.of_product(operands, ["activation"])
        if at < carried.stop or equation.primitive.name != "scan":
            return source
        match source.identity:
            case ("stack", identity):
                pass
            case stack:
                identity = "row", stack
        is_in_order = source.order is not None and source.order == tuple(sorted(source.order))
        order = source.order[:-1] if source.order and is_in_order else None
        return source._replace(identity=identity, order=order, scans=source.scans | {here.address})

    def _product(
        self, equation: Any, sources: list[Source], owner: Statement, here: _Around
    ) -> Source:
        axes, trail = _summed_axes(equation), here.trail
        is_derivative = trail.is_backward or self._links.is_tangent(equation, sources, here.address)
        # An outer product sums nothing, and is an elementwise one in disguise.
        is_site = all(axes) and not is_derivative and not trail.is_recomputed
        if not (all(axes) or is_derivative):
            return self._sources.joined(sources)
        roles = self._sources.roles(*sources) if is_site else _NO_WEIGHTS
        left, right = map(Operand, sources, (meta_of(a.aval) for a in equation.invars), axes, roles)
        op = "conv" if "conv" in equation.primitive.name else "matmul"
        op = "einsum" if jax_interpreters.is_in_einsum(equation) else op
        where = self._holder, self._closed, here.address, owner
        product = Product(*where, op, (left, right), here.scans)
        if is_site:
            self._found.products.append(product)
            self._links.add(product, equation)
        elif self._links.link(product, equation, is_recomputed=trail.is_recomputed):
            self._found.derivatives.append(product)
        elif self._links.could_belong(product):
            self._found.left.setdefault("it is a derivative whose operands are not known", owner)
        return self._sources.of_product(sources, roles)


def _in_branch(source: Source, index: int) -> Source:
    """The branches of a `cond` share the results in which they save values for a derivative."""
    match source.identity:
        case ("branches", tuple(identities)) if index < len(identities):
            return source._replace(identity=identities[index])
    return source


def _rows(equation: Any, source: Source) -> list[Source] | None:
    """A row of a stack of weights is a weight by its own name."""
    name, options = equation.primitive.name, equation.params
    shape = getattr(equation.invars[0].aval, "shape", ())
    whole = tuple(range(len(shape)))
    if name == "squeeze" and options["dimensions"] == (0,) and source.order == (-1, *whole[:-1]):
        return [source._replace(order=whole[:-1])]
    if source.order != whole or not shape:
        return None
    if name == "unstack" and options["axis"] == 0:
        return [
            source._replace(name=f"{source.name}[{n}]", order=whole[:-1]) for n in range(shape[0])
        ]
    if name == "slice" and equation.outvars[0].aval.shape == (1, *shape[1:]):
        row = f"{source.name}[{options['start_indices'][0]}]"
        return [source._replace(name=row, order=(-1, *whole[:-1]))]
    return None


def _reordered(source: Source, permutation: Sequence[int] | None) -> Source:
    if permutation is None:
        return source

    def moved(order: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(order[axis] for axis in permutation)

    return source._replace(
        identity=hash((tuple(permutation), source.identity)),
        order=source.order and moved(source.order),
        argument=source.argument and (source.argument[0], moved(source.argument[1])),
    )


def _summed_axes(equation: Any) -> tuple[Axes, Axes]:
    numbers = equation.params["dimension_numbers"]
    if equation.primitive.name == "dot_general":
        left, right = (tuple(sorted(map(int, axes))) for axes in numbers[0])
    else:
        left, right = ((*spec[2:], spec[1]) for spec in (numbers.lhs_spec, numbers.rhs_spec))
    return left, right


def _has_floats(equation: Any) -> bool:
    dtypes = [atom.aval.dtype for atom in equation.invars]
    return all(is_real(dtype) and dtype.itemsize > 1 for dtype in dtypes)


def _within(equation: Any) -> list[Any]:
    inner = [e for part in jax_internals.inner_jaxprs(equation) for e in part.jaxpr.eqns]
    return [*inner, *(deeper for e in inner for deeper in _within(e))]


def _holds_a_product(equation: Any) -> bool:
    return any(inner.primitive.name in _PRODUCTS for inner in _within(equation))


def _holds_a_backward_pass(equation: Any) -> bool:
    return any("transpose" in jax_internals.name_stack(inner)[1] for inner in _within(equation))
