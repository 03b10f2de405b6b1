"""A kernel that is an XLA FFI handler."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inspector.errors import OpError
from inspector.ir.meta import MetaInfo
from inspector.rules.custom import primitive
from inspector.rules.custom.manifests import Entry
from inspector.rules.custom.primitive import Call, Kernel
from inspector.rules.custom.signatures import Signature


class NativeKernel(Kernel):
    """`target` is the name under which XLA knows its handlers."""

    def __init__(
        self, entry: Entry, target: str, signature: Any, cost: Callable[..., Any] | None
    ) -> None:
        super().__init__(entry.name, cost)
        self.__doc__, self._entry, self._target = entry.doc, entry, target
        self._signature = signature if isinstance(signature, Signature) else None

    def lacks(self, platform: str) -> str | None:
        handlers = self._entry.handlers
        if platform in handlers:
            return None
        return f"{self.name} has a handler only for {' and '.join(handlers)}"

    def check(self, call: Call) -> None:
        args, kwargs = call.layout.fill(call.operands)
        count = len(self._signature.inputs) if self._signature else len(args)
        if len(args) != count or not all(type(arg) is MetaInfo for arg in args):
            raise OpError(
                f"{self.name} takes {count if self._signature else 'only'} arrays by position and "
                f"its attributes by keyword, but it got {', '.join(map(str, args))}."
            )
        self.attributes(kwargs)
        allowed, dtypes = self._entry.dtypes, self._dtypes(call)
        parts = self._signature.inputs if self._signature else ()
        free = [d for i, d in enumerate(dtypes) if not parts or parts[i].dtype is None]
        if allowed and (unfit := [dtype for dtype in free if dtype not in allowed]):
            raise OpError(f"{self.name} takes {' or '.join(map(str, allowed))}, not {unfit[0]}.")

    def _dtypes(self, call: Call) -> list[Any]:
        """A Python number takes the dtype that the signature gives its place."""
        if self._signature is None:
            return [meta.dtype for meta in call.operands]
        common = self._signature.common_dtype(call.operands)
        return [
            (common if part.dtype is None else part.dtype) if meta.weak_type else meta.dtype
            for part, meta in zip(self._signature.inputs, call.operands, strict=True)
        ]

    def attributes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        declared, values = self._entry.attributes, {**self._entry.defaults, **given}
        if unknown := set(values) - set(declared):
            listed = ", ".join(declared) or "none"
            raise OpError(f"{self.name} has no attribute {min(unknown)}. It has {listed}.")
        if missing := set(declared) - set(values):
            raise OpError(f"{self.name} needs the keyword argument {min(missing)}.")
        return {key: self.attribute(key, value) for key, value in values.items()}

    def attribute(self, key: str, value: Any) -> Any:
        dtype = self._entry.attributes[key]
        if dtype is str and type(value) is str:
            return value
        items = value if type(value) in (list, tuple) else [value]
        if dtype is not str and all(type(item) in (bool, int, float) for item in items):
            with np.errstate(all="ignore"):
                array = np.array(value).astype(dtype)
            if dtype.kind == "f" or np.array_equal(array, value):
                return array[()]
        wanted = "a string" if dtype is str else f"a Python number that fits {dtype}"
        raise OpError(f"The attribute {key} of {self.name} must be {wanted}, not {value!r}.")

    def compute(self, call: Call, operands: Sequence[Any], platform: str) -> list[Any]:
        attributes = self.attributes(call.layout.fill(call.operands)[1])
        batch = () if call.needs_a_loop else call.batch
        types = [MetaInfo((*batch, *meta.shape), meta.dtype).to_struct() for meta in call.results]

        def handle(given: Sequence[Any]) -> list[Any]:
            return list(jax.ffi.ffi_call(self._target, types)(*given, **attributes))

        cast = [x.astype(dtype) for x, dtype in zip(operands, self._dtypes(call), strict=True)]
        if call.needs_a_loop:
            return primitive.looped(call, cast, handle)
        return handle(call.spread(cast, jnp, numbers=True))
