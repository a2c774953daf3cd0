"""From the causes of one variant's failures to its faults, under keys that the variants of a library share."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..core.results import Fault
from ..faults.causes import Cause
from ..faults.describing import describe
from ..faults.failures import CaseResult, Ledger
from .audit import Audit
from .cases import Edit, OptimizerCase
from .relations.accuracy import OFF
from .relations.options import IGNORED, tested_edit
from .reproducer import Script
from .run_script import Interface


def case_of(result: CaseResult) -> OptimizerCase:
    assert isinstance(result.origin, OptimizerCase)
    return result.origin


def _needs(result: CaseResult) -> set[str]:
    return {variation.cause for variation in result.origin.variations}


def oddness(result: CaseResult) -> tuple[float, ...]:
    variations = result.origin.variations
    return any(each.is_rare for each in variations), len(variations), sum(each.oddness for each in variations)


def _follows_from(cause: Cause, other: Cause) -> bool:
    """Updates are bound to be off beside a setting that has no effect, and where they need that option.

    But an option that was tried by itself at another value, and had an effect there, has a second fault.
    """
    ignored = tested_edit(other.example.origin)
    if not ignored or (cause.example.symptom, other.example.symptom) != (OFF, IGNORED):
        return False
    edits = [set(failure.origin.variations) for failure in cause.failures]
    elsewhere = [each for each in edits if not each >= set(other.variations)]
    was_tried = any(edit.target == ignored.target for each in elsewhere for edit in each)
    return not elsewhere or (_needs(other.example) <= _needs(cause.example) and not was_tried)


def without_consequences(causes: list[Cause]) -> Iterator[Cause]:
    reasons = {cause: next((other for other in causes if _follows_from(cause, other)), None) for cause in causes}
    for cause in (cause for cause in causes if not reasons[cause]):
        consequences = [failure for other in causes if reasons[other] is cause for failure in other.failures]
        yield replace(cause, failures=cause.failures + consequences)


def key_of(audit: Audit, example: CaseResult) -> str:
    if example.outcome != "wrong":
        what = f"{example.outcome} {re.sub(r'0x[0-9a-f]+|[0-9]+', 'N', example.detail)[:80]}"
    else:
        what = example.symptom.key or " and ".join(sorted(_needs(example))) or "ordinary"
        what += " without effect" if example.symptom == IGNORED else ""
    module = (audit.refs["candidate"] or "").rpartition(":")[0]
    library = Path(module).stem if module.endswith(".py") else module.partition(".")[0]
    # Two optimizers' formulas have little in common, but a library shares the code around them.
    return f"{audit.name if what in ('ordinary', 'steps') else library or audit.name}: {what}"


def _smallest(audit: Audit, case: OptimizerCase) -> str:
    scenario = case.scenario
    shapes = " and ".join(str(list(shape)) for shape in scenario.shapes)
    options = [f"{key}={value}" for key, value in audit.options_of("candidate", scenario).items()]
    phrases = [edit.phrase for edit in case.each(Edit) if edit.fields]
    return ", ".join([f"{audit.label}: {scenario.steps} steps on {audit.dtype} {shapes}", *options, *phrases])


def fault_of(audit: Audit, interface: Interface, cause: Cause, ledger: Ledger) -> Fault:
    """Its title lacks the optimizer's name, which the variants that share it decide."""
    example, smallest = cause.example, cause.smallest
    fault = describe("", cause, ledger)
    implied = [edit for edit in example.origin.each(Edit) if edit.is_implied and example.outcome == "wrong"]
    implied += [edit for edit in example.origin.each(Edit) if edit.target and example.symptom == IGNORED]
    stated = replace(example, origin=example.origin.without(*implied))
    title = describe("", replace(cause, example=stated), ledger).title.removeprefix(": ")
    if example.symptom == OFF and not cause.variations and not cause.is_unsteady:
        title += " at ordinary settings"
    reproducer = Script(audit, interface, case_of(smallest), smallest).write(title)
    return replace(
        fault,
        key=key_of(audit, example),
        title=title,
        smallest=_smallest(audit, case_of(smallest)),
        axes=[*fault.axes, "shape"] if "sizes" in _needs(example) else fault.axes,
        regardless=[],  # a few shorter runs do not show that the number of steps never matters
        patterns=[],
        reproducer=reproducer,
        why_no_reproducer="" if reproducer else "a script cannot import the optimizers or spell out their options",
    )
