"""What becomes of an earlier attempt's fault when the next one had less time."""

import pytest

from jobrunner.records.results import Check, Fault, Record
from jobrunner.run import earlier_faults

FAULT = Fault(title="wrong at 8,209", severity="wrong", checks=["forward/k/sizes/fp32"], key="k/width")


def rerun(cases_run, *, stale=False, faults=()):
    last = Record(status="failed", attempt=1, faults=[FAULT], stale=stale)
    record = Record(
        status="failed" if faults else "ok",
        uses="scan",
        checks={FAULT.checks[0]: Check(ok=not faults)},
        faults=list(faults),
        info={"depth": {"run": cases_run, "planned": 100}},
        earlier_faults=earlier_faults.handed_on(last),
    )
    return earlier_faults.settled(record)


@pytest.mark.parametrize(
    ("record", "status", "standing"),
    [
        (rerun(100), "ok", 0),
        (rerun(60), "incomplete", 1),
        (rerun(60, stale=True), "ok", 0),
        (rerun(60, faults=[FAULT]), "failed", 0),
    ],
)
def test_a_shallower_run_of_the_same_code_does_not_clear_a_fault(record, status, standing):
    assert (record.status, len(record.earlier_faults)) == (status, standing)
