"""One definition of an op, and how a call of it runs on NumPy arrays, JAX arrays and tracers."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import OpError
from inspector.ir.meta import NUMBER_TYPES, MetaInfo, is_array, is_tracer
from inspector.rules import jax_internals
from inspector.rules.custom import arguments, primitive, scopes
from inspector.rules.custom.arguments import Layout
from inspector.rules.custom.gradients import with_gradient
from inspector.rules.custom.kernels import HostKernel, JaxKernel, contradiction
from inspector.rules.custom.primitive import Call, Kernel
from inspector.rules.custom.signatures import Signature

Function = Callable[..., Any]

_numbers = itertools.count(1)


@dataclasses.dataclass(eq=False)
class Definition:
    """It has a `function` written in JAX, or else a `kernel` and a `meta`."""

    name: str
    function: Function | None = None
    kernel: Kernel | None = None
    meta: Signature | Function | None = None
    gradient: Function | None = None
    cost: Function | None = None
    platforms: Mapping[str, Function] = dataclasses.field(default_factory=dict)
    is_vectorized: bool = False
    source: Any = None
    """What the user registered, for its docstring and for the variables that it reads."""

    def __post_init__(self) -> None:
        self.label = scopes.make_label(self.name, next(_numbers))
        self.operands = len(self.meta.inputs) if isinstance(self.meta, Signature) else 0
        self.was_staged = False

        def staged(layout: Layout, /, *data: Any) -> Any:
            return self._stage(layout, data)

        staged.__name__ = staged.__qualname__ = self.label
        self._jitted = jax.jit(staged, static_argnums=0)
        if self.kernel is None and self.cost is not None:
            self.kernel = JaxKernel(self.name, self.cost, self._traced)

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        data, layout = arguments.split(args, kwargs, self.operands)
        numpys = list(filter(arguments.is_numpy, data))
        if numpys and len(numpys) == sum(map(is_array, data)):
            return self._on_numpy(layout, data)
        for array in numpys:
            arguments.check_width(self.name, array)
        is_direct = type(self.kernel) is HostKernel and not self.platforms
        if is_direct and jax_internals.is_eager() and not any(map(is_tracer, data)):
            return self._on_jax_arrays(layout, data)
        layout.check_hashable(self.name)
        return self._jitted(layout, *data)

    def _on_numpy(self, layout: Layout, data: list[Any]) -> Any:
        """In NumPy's widths, and at once, even while JAX traces."""
        with jax.enable_x64(True), jax_internals.eagerly():
            if type(self.kernel) is HostKernel:
                result = self._on_host(layout, data)
            else:
                layout.check_hashable(self.name)
                result = jax.tree.map(np.array, self._jitted(layout, *data))
        return jax.tree.map(lambda array: array if array.ndim else array[()], result)

    def _on_jax_arrays(self, layout: Layout, data: list[Any]) -> Any:
        """No callback lies between, so an error keeps its type and its traceback."""
        arrays = [jnp.asarray(x) if arguments.is_numpy(x) else x for x in data]
        placed = [x.sharding for x in arrays if is_array(x) and x.committed]
        device = placed[0] if placed and len(placed[0].device_set) == 1 else None
        return jax.device_put(self._on_host(layout, arrays), device and min(device.device_set))

    def _on_host(self, layout: Layout, data: list[Any]) -> Any:
        assert isinstance(self.kernel, HostKernel)
        call = self._describe(layout, data)
        operands = _broadcast(call, [np.asarray(x) for x in data], np)
        return call.tree.unflatten(self.kernel.run(call, operands))

    def _stage(self, layout: Layout, data: Sequence[Any]) -> Any:
        self.was_staged = True

        def compute(*given: Any) -> Any:
            usual = functools.partial(self._usual, layout)
            if not self.platforms:
                return usual(*given)
            declared = jax.eval_shape(usual, *given)
            special = {
                platform: functools.partial(self._special, platform, layout, declared)
                for platform in self.platforms
            }
            return jax.lax.platform_dependent(*given, default=usual, **special)

        compute.__name__ = compute.__qualname__ = self.name.rpartition(":")[2]
        if self.gradient is None:
            return compute(*data)
        return with_gradient(self.name, compute, self.gradient, layout)(*data)

    def _usual(self, layout: Layout, /, *data: Any) -> Any:
        if self.kernel is None:
            args, kwargs = layout.fill(data)
            return self._traced(*args, **kwargs)
        call = self._describe(layout, data)
        return call.tree.unflatten(primitive.bind(call, _broadcast(call, data, jnp)))

    def _traced(self, /, *args: Any, **kwargs: Any) -> Any:
        assert self.function is not None
        try:
            result = scopes.unseen(self.function, *args, **kwargs)
        except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
            raise OpError(
                f"JAX cannot trace {self.name}, which reads the values of its arguments. If it "
                "is host code, register it with meta=. Pass a setting by keyword to fix it."
            ) from error
        leaves = jax.tree.leaves(result)
        if not leaves or not all(is_array(x) or type(x) in NUMBER_TYPES for x in leaves):
            shown = jax.tree.map(MetaInfo.of, result)
            raise OpError(f"{self.name} must return arrays, but it returned {shown}.")
        return result

    def _special(self, platform: str, layout: Layout, declared: Any, /, *data: Any) -> Any:
        def compute(*given: Any) -> Any:
            args, kwargs = layout.fill(given)
            return scopes.unseen(self.platforms[platform], *args, **kwargs)

        if isinstance(self.meta, Signature):
            call = self._describe(layout, data)
            data = tuple(_broadcast(call, data, jnp))
            for _ in call.batch:
                compute = jax.vmap(compute, tuple(0 if m else None for m in call.are_mapped))
        result = jax.tree.map(jnp.asarray, compute(*data))
        found, wanted = (jax.tree.map(_plain_meta, each) for each in (result, declared))
        if found != wanted:
            raise contradiction(f"{self.name} on {platform}", found, wanted)
        return result

    def _describe(self, layout: Layout, data: Sequence[Any]) -> Call:
        assert self.kernel is not None
        metas = list(map(arguments.meta_of, data))
        batch: tuple[Any, ...] = ()
        own = list(metas)
        if isinstance(self.meta, Signature):
            self._check_operands(self.meta, layout.fill(metas)[0])
            batch, results = self.meta.apply(self.name, metas[: self.operands])
            tree = jax.tree.structure(0 if len(results) == 1 else (0,) * len(results))
            for i, part in enumerate(self.meta.inputs):
                shape = metas[i].shape
                own[i] = dataclasses.replace(metas[i], shape=shape[len(shape) - len(part.axes) :])
        else:
            results, tree = self._declared(layout, data, metas)
        return Call(
            self.kernel,
            layout,
            tuple(own),
            tuple(meta.weak_type for meta in metas),
            tuple(map(self._held, results)),
            tree,
            batch,
            tuple(len(a.shape) != len(b.shape) for a, b in zip(metas, own, strict=True)),
            (self.operands or len(data)) if self.is_vectorized else 0,
        )

    def _check_operands(self, signature: Signature, args: Sequence[Any]) -> None:
        given = args[: self.operands]
        if len(given) < self.operands or not all(type(arg) is MetaInfo for arg in given):
            shown = ", ".join(str(a if type(a) is MetaInfo else MetaInfo.of(a)) for a in args)
            raise OpError(
                f"{self.name} has the signature {signature.text}, so its first {self.operands} "
                f"positional arguments must be arrays or numbers, but it got ({shown})."
            )

    def _declared(
        self, layout: Layout, data: Sequence[Any], metas: Sequence[MetaInfo]
    ) -> tuple[list[MetaInfo], Any]:
        if callable(self.meta):
            args, kwargs = layout.fill(metas)
            declared = scopes.unseen(self.meta, *args, **kwargs)
        else:

            def compute(*given: Any) -> Any:
                args, kwargs = layout.fill(given)
                return self._traced(*args, **kwargs)

            declared = jax.eval_shape(compute, *data)
        leaves, tree = jax.tree.flatten(declared)
        if not leaves or not all(map(_is_meta, leaves)):
            raise OpError(
                f"The meta of {self.name} must return a MetaInfo with a fixed shape, or a tuple of "
                f"them, but it returned {declared!r}."
            )
        return list(map(_plain_meta, leaves)), tree

    def _held(self, meta: MetaInfo) -> MetaInfo:
        """As JAX can hold it. An integer's values are checked when it is cast."""
        dtype = jax.dtypes.canonicalize_dtype(meta.dtype, allow_extended_dtype=True)
        if dtype != meta.dtype and meta.is_floating:
            raise OpError(
                f"{self.name} declares {meta}, which JAX cannot hold while jax_enable_x64 is off. "
                f"Turn that on, pass NumPy arrays, or declare {dtype}."
            )
        return MetaInfo(meta.shape, dtype)

    def numpy_metas(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """What a call on NumPy arrays returns, where a `MetaInfo` may stand for any of them."""
        leaves, tree = jax.tree.flatten((tuple(args), dict(kwargs)))
        metas = {i: x if type(x) is MetaInfo else MetaInfo.of(x) for i, x in enumerate(leaves)}
        arrays = {i: meta for i, meta in metas.items() if meta.is_array}
        numbers = {i: _NUMBERS[x.dtype] for i, x in enumerate(leaves) if _is_number(x)}

        def compute(traced: dict[int, Any]) -> Any:
            given = numbers | traced
            return self.call(
                *jax.tree.unflatten(tree, [given.get(i, x) for i, x in enumerate(leaves)])
            )

        with jax.enable_x64(True):
            structs = {i: jax.ShapeDtypeStruct(m.shape, m.dtype) for i, m in arrays.items()}  # type: ignore[no-untyped-call]
            result = jax.eval_shape(compute, structs)
        return jax.tree.map(
            lambda x: MetaInfo(x.shape, x.dtype, holder="ndarray" if x.shape else "scalar"), result
        )


_NUMBERS = {"bool": True, "int": 1, "float": 1.0, "complex": 1j}


def _is_number(value: Any) -> bool:
    return type(value) is MetaInfo and not value.is_array and value.dtype in _NUMBERS


def _is_meta(value: Any) -> bool:
    return isinstance(value, (MetaInfo, jax.ShapeDtypeStruct)) and all(
        (isinstance(size, (int, np.integer)) and size >= 0) or jax.export.is_symbolic_dim(size)
        for size in value.shape
    )


def _plain_meta(value: Any) -> MetaInfo:
    shape = (int(size) if isinstance(size, np.integer) else size for size in value.shape)
    return MetaInfo(tuple(shape), value.dtype)


def _broadcast(call: Call, data: Sequence[Any], xp: Any) -> list[Any]:
    return [
        xp.broadcast_to(x, (*call.batch, *meta.shape)) if is_mapped else x
        for x, meta, is_mapped in zip(data, call.operands, call.are_mapped, strict=True)
    ]
