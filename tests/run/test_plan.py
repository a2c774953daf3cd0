from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from jobrunner.records.results import Record
from jobrunner.run import plan
from jobrunner.run.evidence import Lines

STATUSES = st.sampled_from(["ok", "ok", "failed", "crashed", "timeout", "interrupted", "blocked", "skipped", "pending"])


@st.composite
def jobs(draw):
    names = [f"s{index}" for index in range(draw(st.integers(1, 6)))]
    subset = lambda of: tuple(name for name in of if draw(st.booleans()))  # noqa: E731
    steps = [SimpleNamespace(name=name, needs=subset(names[:index])) for index, name in enumerate(names)]
    records = {name: Record(status=draw(STATUSES), stale=draw(st.booleans())) for name in names}
    return steps, records, plan.Selection(subset(names), subset(names), draw(st.booleans())), subset(names)


@given(jobs())
def test_a_plan_holds_what_was_asked_and_needed_and_nothing_else(job):
    steps, records, selection, usable = job
    chosen = plan.to_run(steps, selection, records, usable.__contains__)
    names, done = (
        [step.name for step in chosen],
        {name for name, r in records.items() if r.status == "ok" and not r.stale},
    )
    asked = {name for name in selection.asked(steps) if not (selection.resume and name in done)}
    needed = {need for step in chosen for need in step.needs if need not in done or need not in usable}
    assert names == sorted((asked | needed) - set(selection.skip))


@given(st.lists(STATUSES, min_size=1))
def test_a_job_is_ok_only_if_every_stage_is_ok_or_skipped(statuses):
    status = plan.job_status({str(index): Record(status=status) for index, status in enumerate(statuses)})
    assert (status == "ok") == (set(statuses) <= {"ok", "skipped"})


@given(st.lists(st.sampled_from([b"SUM ", b"SU", b"x", b"{}", b"\n"])).map(b"".join), st.integers(1, 7))
def test_lines_are_found_however_output_is_cut(data, size):
    found = []
    lines = Lines(found.append, b"SUM ")
    for start in range(0, len(data), size):
        lines.feed(data[start : start + size])
    lines.flush()
    assert found == [rest for line in data.split(b"\n") if (rest := line.partition(b"SUM ")[2]).strip()]
