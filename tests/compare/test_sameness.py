import pytest

from jobrunner.compare import sameness
from jobrunner.records.metrics import Metric
from jobrunner.records.results import Check, ClaimRecord, Record, Results
from jobrunner.records.results import Tests as Outcomes

HERE, ELSEWHERE = {"cpu": "a", "torch": "2.11"}, {"cpu": "a", "torch": "2.13"}


def run(status="ok", machine=HERE, claims=(), **fields):
    record = Record(status=status, started=1, secs=1, machine=machine, **fields)
    return Results(job="demo", status="ok", stages={"a": record}, claims=list(claims))


def differences(then, now):
    return [each.what for each in sameness.judge(then, now, ["a"]).mismatches]


def measuring(value, machine=HERE, **rule):
    return run(machine=machine, metrics={"x": Metric(value=value, **rule)})


@pytest.mark.parametrize(
    ("then", "now", "is_same"),
    [
        (measuring(2.5), measuring(2.500001), True),
        (measuring(2.5), measuring(2.50001), False),
        (measuring(2.5), measuring(2.502, ELSEWHERE), True),
        (measuring(2.5), measuring(2.503, ELSEWHERE), False),
        (measuring(10_000_000), measuring(10_000_001, ELSEWHERE), False),
        (measuring(2.5, tolerance="1%"), measuring(2.52, tolerance="1%"), True),
        (measuring(2.5, better="lower", tolerance="1%"), measuring(2.47, better="lower", tolerance="5%"), False),
        (measuring(2.5, unit="ms"), measuring(9, unit="ms"), True),
        (measuring(2.5), measuring(float("nan")), False),
        (measuring(2.5), run(), False),
    ],
)
def test_a_number_may_move_by_its_tolerance_or_by_rounding(then, now, is_same):
    assert differences(then, now) == ([] if is_same else ["metric x"])


def failing(error):
    return run("failed", only_faults=True, checks={"c": Check(ok=False, data={"error": error})})


def test_a_failure_is_the_same_only_if_it_is_about_as_large():
    assert differences(failing(0.1), failing(0.11)) == []
    assert differences(failing(0.1), failing(0.9)) == differences(failing(0.9), failing(0.1)) == ["check c"]
    assert "fault gone" in differences(failing(0.1), run(checks={"c": Check(ok=True)}))


def test_a_stage_that_fails_for_another_cause_differs():
    def ended(reason):
        return run("failed", exit_code=1, reason=f"exit code 1: {reason}")

    assert differences(ended("NaN in /home/a/x.py after 3.1s"), ended("NaN in /tmp/b/x.py after 2.9s")) == []
    assert differences(ended("NaN in the loss"), ended("No module named 'x'")) == ["cause"]


def test_a_test_that_is_now_skipped_differs_and_a_flaky_one_does_not():
    def suite(outcome):
        return run(tests=Outcomes(packed=Outcomes.pack({"t.py::a": "passed", "t.py::b": outcome})))

    assert differences(suite("passed"), suite("flaky")) == []
    assert differences(suite("passed"), suite("skipped")) == ["test t.py::b"]


def test_a_claim_that_is_now_untested_differs():
    then, now = (run(claims=[ClaimRecord(claim="c", stage="a", verdict=word)]) for word in ("holds", "untested"))
    assert differences(then, now) == ["claim c"]
