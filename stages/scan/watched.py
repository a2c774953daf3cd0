"""What the workload's own calls showed: whether a function turned finite inputs into NaN."""

from collections.abc import Iterator
from typing import Any

from jobrunner.base.text import some

from ..checker.core.investigation import Investigation, Rounds
from ..checker.core.results import Fault, Result
from ..checker.kernels.relations.finite import NOT_FINITE
from .recording.journal import NotFinite


class WatchedCalls(Investigation):
    """It has nothing to run."""

    def __init__(self, name: str, found: NotFinite | None) -> None:
        super().__init__(name, "the workload")
        self._found = found

    def rounds(self) -> Rounds:
        check, found = f"finite/{self.name}", self._found
        if found is None:
            self.findings.add(Result(check, "passed", "no call of the workload turned finite inputs into NaN"))
        elif found.has_callback:
            why = f"its call {found.number} was {found.effect}, which may come from the callable that it was given"
            self.findings.add(Result(check, "vacuous", why))
            self.findings.leave_unjudged(why)
        else:
            fault = self._fault(check, found)
            self.findings.add(Result(check, "wrong", fault.detail, fault.smallest, fault=fault.key))
            self.findings.add_fault(fault)
        yield []

    def _fault(self, check: str, found: NotFinite) -> Fault:
        detail = f"call {found.number:,} of the workload was {found.effect}, though its inputs and weights were finite"
        return Fault(
            key=f"{self.name}/forward/{NOT_FINITE.name}",  # as when a replay shows it, so that the two are one fault
            title=f"{self.name}: the output is {found.effect} in the workload itself",
            severity="wrong",
            location=found.location,
            checks=[check],
            smallest=f"call {found.number:,}, on {some(found.inputs)}",
            detail=f"{detail}; it first appears in {found.inside}" if found.inside else detail,
        )

    def prepare(self) -> None:
        """It has no task."""

    def perform(self, request: Any) -> Iterator[Any]:
        raise NotImplementedError
