"""A call leaves torch's switches, seed and functions as they were, unless the reference changes them too."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ...faults.failures import Defect, Symptom
from ..facts import KernelResult
from .relation import Relation

if TYPE_CHECKING:
    from ..examination import Examination
    from ..reproducer import Script


class _Change:
    """The defect's `tensor` is the Python that reads what changed."""

    def write(self, script: "Script", defect: Defect) -> None:
        script.before_forward.append(f"before = {defect.tensor}")
        script.result = [f"return {defect.tensor} != before"]
        script.before_ending, script.ending = [], script.remaining(defect)


def check(examination: "Examination", running: KernelResult) -> KernelResult:
    excused = examination.oracle.changed_state if examination.outline.has_reference else []
    changed = [name for name in dict.fromkeys(examination.call.changed_state) if name not in excused]
    if not changed:
        return replace(running, outcome="passed")
    defects = [
        Defect(name, f"a call changes {name}", f"{name} is another after the call", evidence=_Change())
        for name in changed
    ]
    return running.wrong(Symptom(changed[0], "contract", names_its_cause=True), defects)


RELATION = Relation(checks={"global_state": check})
