"""What a profile without values needs of live functions, as plain data that a file can keep.

Times, sums and the memory outside transforms follow from it and the IR, so it does not grow with
a loop's trip count.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from inspector.analysis.profile import user_code
from inspector.analysis.profile.accounts import Accountant, Counted
from inspector.analysis.profile.catalogue import Catalogue
from inspector.analysis.profile.memory import Interior, interiors_of
from inspector.analysis.profile.places import Places
from inspector.analysis.profile.running import Observations
from inspector.analysis.profile.sizes import Assumed, sizes_of
from inspector.analysis.subject import Subject
from inspector.errors import InspectorError
from inspector.interpreter import Interpreter
from inspector.ir.program import StatementIR
from inspector.ir.statement import Statement, select

MOST_STAGED = 2000
"""How many distinct statements JAX may have to trace for a save."""
MOST_USES = 50_000_000
"""Of statements, operands and results over all iterations. Each takes an entry in some tables."""


@dataclasses.dataclass(frozen=True)
class Estimates:
    """Statements go by their ids. The fields are those of an `Accountant`."""

    label: str
    """The device's, which begins with its platform."""
    is_numpy_moved: bool
    sizes: Mapping[str, int]
    counted: Sequence[Counted]
    views: Mapping[int, dict[int, int]]
    interiors: Mapping[int, Interior]
    skipped: Sequence[int]
    guessed: Sequence[int]
    unplanned: Sequence[int]


def platform_in(label: str) -> str:
    return label.partition(":")[0]


@user_code.barred()
def estimate(subject: Subject, label: str, *, is_numpy_moved: bool) -> Estimates:
    """It computes no array, unfolds no loop and shows no progress."""
    ir = subject.ir
    accountant = _accountant(ir, sizes_of(subject.inputs), label, is_numpy_moved)
    statements = _Outermost.of(ir)
    for statement in statements:
        accountant.add(statement)
        if accountant.leaves.stagings > MOST_STAGED:
            raise InspectorError(
                f"JAX would have had to trace more than {MOST_STAGED:,} distinct statements."
            )
    interiors = interiors_of(statements, accountant)
    # The survey of memory asks for these sizes when the recorded ones are out of reach.
    for symbol in (*ir.inputs, *ir.params, *(s for own in statements for s in own._node.outputs)):
        accountant.assumed(symbol.meta.nbytes)
    remarked = accountant.skipped, accountant.guessed, accountant.unplanned
    return Estimates(
        label,
        is_numpy_moved,
        accountant.assumed.sizes,
        accountant.counted,
        {node_id: shared for node_id, shared in accountant.views.items() if shared},
        interiors,
        *([statement.id for statement in own] for own in remarked),
    )


def restore(ir: StatementIR, saved: Estimates, platform: str | None) -> Accountant:
    """As with a live trace, naming a platform moves NumPy's statements there."""
    label = platform if platform and platform != platform_in(saved.label) else saved.label
    accountant = _accountant(ir, saved.sizes, label, saved.is_numpy_moved or bool(platform))
    stored = accountant.places.stored
    accountant.assumed.sizes.update(saved.sizes)
    accountant.views.update(saved.views)
    accountant.skipped, accountant.guessed, accountant.unplanned = (
        [stored[node_id] for node_id in own]
        for own in (saved.skipped, saved.guessed, saved.unplanned)
    )
    for counted in saved.counted:
        accountant.enter(counted, stored[counted.statement])
    return accountant


def check_length(ir: StatementIR) -> None:
    """A small file may stand for more than memory holds."""
    uses = sum(
        count * (1 + len(own.indices) + len(own._node.operands) + len(own._node.outputs))
        for own, count in select(ir, lambda node: node.operation.style != "group")
    )
    if uses > MOST_USES:
        raise InspectorError(
            f"{ir.name} has {uses:,} statements, operands and results over all iterations, and a "
            f"loaded trace is profiled up to {MOST_USES:,}. Trace fewer iterations."
        )


def _accountant(
    ir: StatementIR, sizes: Mapping[str, int], label: str, is_numpy_moved: bool
) -> Accountant:
    platform, seen = platform_in(label), Observations()
    catalogue, assumed = Catalogue(platform), Assumed(sizes)
    return Accountant(Places(ir), catalogue, seen, assumed, platform, label, is_numpy_moved)


class _Outermost(Interpreter):
    """The statements of `Lifetimes.rows`, without their tables."""

    def __init__(self) -> None:
        super().__init__()
        self._found: list[Statement] = []

    @classmethod
    def of(cls, ir: StatementIR) -> list[Statement]:
        walker = cls()
        walker.run(ir._top())
        return walker._found

    def call(self, statement: Statement) -> None:
        self.run(statement._children(unroll=False))

    def loop(self, statement: Statement) -> None:
        self.call(statement)

    def step(self, statement: Statement) -> None:
        self._found.append(statement)
