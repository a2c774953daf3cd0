"""Which stages a command line runs, and what their statuses add up to."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.records.results import Record
from jobrunner.run import plan
from jobrunner.run.plan import Selection


def step(name, *needs, required=False):
    return SimpleNamespace(name=name, uses=name, needs=needs, stage=SimpleNamespace(required=required))


def records(steps, **states):
    """Every stage is ok, unless it is given another status or is "stale"."""
    found = {each.name: Record(status="ok") for each in steps}
    for name, state in states.items():
        found[name] = Record(status="ok", stale=True) if state == "stale" else Record(status=state)
    return found


JOB = [step("env"), step("install"), step("data", "install"), step("train", "install", "data"), step("lint", "install")]


@pytest.mark.parametrize(
    ("selection", "states", "gone", "expected"),
    [
        (Selection(), {}, "", "env install data train lint"),
        (Selection(resume=True), {}, "install", ""),
        (Selection(resume=True), {"train": "timeout"}, "", "train"),
        (Selection(resume=True), {"train": "timeout"}, "install", "install train"),
        (Selection(resume=True), {"data": "stale"}, "", "data train"),
        (Selection(resume=True), {"install": "stale"}, "", "install data train lint"),
        (Selection(resume=True, skip=("train",)), {"data": "failed"}, "", "data"),
        (Selection(only=("train",)), {}, "", "train"),
        (Selection(only=("data",)), {}, "", "data"),
        (Selection(only=("train",)), {"data": "stale", "lint": "failed"}, "", "data train"),
        (Selection(only=("train",)), {"data": "failed"}, "install", "install data train"),
        (Selection(only=("train",), skip=("data",)), {"data": "failed"}, "", "train"),
    ],
)
def test_what_a_command_line_runs(selection, states, gone, expected):
    chosen = plan.to_run(JOB, selection, records(JOB, **states), usable=lambda name: name != gone)
    assert [each.name for each in chosen] == expected.split()


@given(st.data())
def test_one_resume_leaves_nothing_to_resume(data):
    """Against a model in which every rerun passes, and makes stale whatever needs it."""
    steps = []
    for name in "abcdef":
        steps.append(step(name, *(earlier.name for earlier in steps if data.draw(st.booleans()))))
    states = records(
        steps, **{each.name: data.draw(st.sampled_from(["ok", "ok", "failed", "stale"])) for each in steps}
    )
    for ran in plan.to_run(steps, Selection(resume=True), states, usable=lambda _: True):
        assert all(states[need] == Record(status="ok") for need in ran.needs)
        states[ran.name] = Record(status="ok")
        states |= {each.name: Record(status="ok", stale=True) for each in steps if ran.name in each.needs}
    assert states == records(steps)


@pytest.mark.parametrize(
    ("status", "job", "any_stage", "required_only", "if_required"),
    [
        ("ok", "ok", 0, 0, 0),
        ("skipped", "ok", 0, 0, 3),
        *((status, "failed", 1, 0, 3) for status in ("failed", "crashed", "timeout", "blocked")),
        *((status, "interrupted", 1, 0, 3) for status in ("interrupted", "pending", "running")),
    ],
)
def test_what_a_status_means_for_the_job_and_its_exit_code(status, job, any_stage, required_only, if_required):
    states = records(JOB, env=status)
    assert plan.job_status(states) == job
    assert plan.exit_code(JOB, states, "any") == any_stage
    assert plan.exit_code(JOB, states, "required") == required_only
    assert plan.exit_code([step("env", required=True)], states, "required") == if_required
