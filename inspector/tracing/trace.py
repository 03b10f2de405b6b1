"""The object that users hold."""

from __future__ import annotations

import functools
import types
import uuid
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from inspector.errors import ReplayError
from inspector.ir import findings
from inspector.ir import tree as trees
from inspector.ir.nodes import Symbol
from inspector.ir.program import Variable
from inspector.runtime import primitives
from inspector.runtime.replay import Replay
from inspector.view import bundle, model

if TYPE_CHECKING:
    import graphviz

    from inspector.capture.recording import Captured

_alive: weakref.WeakValueDictionary[str, Trace] = weakref.WeakValueDictionary()


class Trace:
    """What one traced cell or call did with arrays. It displays as its graph.

    Attributes:
        ir: The statements.
        error: None, or the failure that ended the code: its `exception` and `statement`.
        result: The return value of a call that `inspector.trace` traced.
    """

    def __init__(self, captured: Captured, result: Any = None) -> None:
        self.ir = captured.ir
        self.ir._primitives = primitives.expand
        self.error = captured.error
        self.result = result
        self._inputs = captured.inputs
        self._fault = captured.fault
        self._id = uuid.uuid4().hex
        _alive[self._id] = self

    @property
    def name(self) -> str:
        return self.ir.name

    @property
    def complete(self) -> bool:
        """Whether the code ran to its end and all of it was recorded."""
        return self.error is None and self._fault is None

    @property
    def inputs(self) -> Mapping[str, Any]:
        """A `MetaInfo`, or a structure of them, for each variable that `run` can replace."""
        return _metas(self._inputs.variables)

    @property
    def outputs(self) -> Mapping[str, Any]:
        """A `MetaInfo`, or a structure of them, for each variable that `run` returns."""
        return _metas(self.ir._results)

    @property
    def breaks(self) -> list[findings.GraphBreak]:
        """Where an array's value left for Python or an unknown library, once for each place."""
        return list(self._findings[0])

    @property
    def guards(self) -> list[findings.Guard]:
        """What must hold for a replay to be valid, beside the inputs' shapes and dtypes."""
        return list(self._findings[1])

    def run(self, inputs: Mapping[str, Any] | None = None, *, device: Any = None) -> dict[str, Any]:
        """Replay through `jax.jit`, and return the outputs by name.

        `inputs` replaces recorded inputs by name. No array of yours is changed, no generator is
        advanced and no side effect is repeated. Where the result could differ from that of the
        code itself, this raises an `InspectorError` instead.
        """
        if not self.complete:
            cause = self._fault or f"Its code raised {self.error}"
            raise ReplayError(f"The trace {self.name} is incomplete, and cannot run. {cause}")
        return self._replay.run(inputs, device)

    def release(self) -> None:
        """Let go of the kept inputs. `run` then needs them passed in, if they are gone."""
        for kept in self._inputs.kept.values():
            kept.weaken()

    def widget(self) -> Any:
        """The viewer as an ipywidgets widget."""
        from inspector.notebook.widget import GraphWidget

        return GraphWidget(view=self._view())

    def to_graphviz(self) -> graphviz.Digraph:
        """The graph as it first appears."""
        from inspector.view import dot

        return dot.to_graphviz(self._view())

    @functools.cached_property
    def _findings(self) -> tuple[list[findings.GraphBreak], list[findings.Guard]]:
        return findings.collect(self.ir)

    @functools.cached_property
    def _replay(self) -> Replay:
        return Replay(self.ir, self._inputs)

    def _view(self) -> model.View:
        return model.build(self.ir, self._id, self.breaks, self.error, self._fault)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return bundle.mime_bundle(self.ir, self._view())

    def __repr__(self) -> str:
        return f"<Trace {self.name}: {model.summary(self.ir, self.breaks)}>"


def find(view_id: str) -> Trace | None:
    """The trace that a view model was made from, while anything still holds it."""
    return _alive.get(view_id)


def _metas(variables: dict[str, Variable]) -> Mapping[str, Any]:
    def metas(variable: Variable) -> Any:
        leaves = (leaf.meta if type(leaf) is Symbol else leaf for leaf in variable.leaves)
        return trees.build(trees.as_plain_data(variable.tree), leaves)

    return types.MappingProxyType({name: metas(variable) for name, variable in variables.items()})
