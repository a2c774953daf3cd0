import math

import pytest
from fixtures.cases import PLAIN, W, X, checked
from fixtures.records import record, results, sketched
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.bisect import search, symptoms
from jobrunner.records.metrics import Metric
from jobrunner.records.results import Scope


@pytest.mark.parametrize("length", [1, 2, 30, 100])
def test_a_line_takes_a_logarithmic_number_of_runs(length):
    parents = {str(n): [str(n - 1)] for n in range(length)}
    for culprit in range(length):
        tried = []

        def judge(pin, _, culprit=culprit, tried=tried):
            tried.append(pin)
            return "bad" if int(pin) >= culprit else "good"

        assert search.suspects(parents, str(length - 1), judge) == [str(culprit)]
        assert len(tried) <= math.ceil(math.log2(length))


@given(st.data(), st.integers(1, 25))
def test_merges_and_skips_never_clear_the_culprit(data, size):
    parents, holds = {}, {"good": set()}
    for pin in map(str, range(size)):
        parents[pin] = data.draw(st.lists(st.sampled_from(list(holds)), min_size=1, max_size=2, unique=True))
        holds[pin] = {pin}.union(*(holds[parent] for parent in parents[pin]))
    tip = str(size - 1)
    parents = {pin: parents[pin] for pin in parents if pin in holds[tip]}
    culprit = data.draw(st.sampled_from(list(parents)))
    skipped = data.draw(st.sets(st.sampled_from(list(parents)))) - {tip}

    found = search.suspects(
        parents, tip, lambda pin, _: "skip" if pin in skipped else "bad" if culprit in holds[pin] else "good"
    )
    assert culprit in found and culprit in holds[found[-1]]
    assert set(found[:-1]) <= skipped and found[-1] not in skipped


def verdict(good, bad, other, pattern=None):
    good, bad, other = (results(a=stage) for stage in (good, bad, other))
    return symptoms.judge(good, other, symptoms.find(good, bad, ["a"], pattern))[0]


@pytest.mark.parametrize(
    "other, expected",
    [
        (record("failed", checks={"resume/x": "failed"}), "bad"),
        (record(checks={"resume/x": "known"}), "bad"),
        (record("failed", checks={"resume/x": "ok", "other": "failed"}), "good"),
        (record("crashed", checks={"resume/x": "ok"}), "good"),
        (record("crashed"), "skip"),
        (record("blocked"), "skip"),
        (record(checks={"resume/x": "unjudged"}), "skip"),
        (record(checks={"other": "ok"}), "skip"),
    ],
)
def test_a_named_check_is_judged_alone(other, expected):
    good = record(checks={"resume/x": "ok", "resume/old": "known", "other": "ok"})
    bad = record("failed", checks={"resume/x": "failed", "resume/old": "known", "other": "failed"})
    assert verdict(good, bad, other, "resume*") == expected


@pytest.mark.parametrize(
    "status, expected",
    [
        ("ok", "good"),
        ("crashed", "bad"),
        ("timeout", "bad"),
        ("blocked", "skip"),
        ("skipped", "skip"),
        ("incomplete", "skip"),
    ],
)
def test_a_stage_is_judged_by_its_status(status, expected):
    assert verdict(record(), record("failed"), record(status)) == expected


@pytest.mark.parametrize(
    "other, expected",
    [
        (checked({X: 0.01, W: None}), "good"),
        (checked({X: None, W: None}), "good"),
        (checked({X: 0.01, W: 0.01}), "bad"),
        (checked({X: 0.01, PLAIN: None}), "skip"),
        (checked({X: 0.01, W: None}, scope=Scope(planned=2, judged=1, unjudged={"g": "no time"})), "skip"),
    ],
)
def test_a_new_bug_beside_an_old_one_is_followed(other, expected):
    assert verdict(checked({X: 0.01, W: None}), checked({X: 0.01, W: 0.01}), other) == expected


@pytest.mark.parametrize("error, expected", [(0.015, "good"), (0.1, "bad")])
def test_a_bug_that_has_grown_is_followed(error, expected):
    assert verdict(checked({X: 0.01}), checked({X: 1.0}), checked({X: error})) == expected


@pytest.mark.parametrize("state, expected", [("unjudged", "good"), ("ok", "good"), ("failed", "bad")])
def test_a_failure_where_the_good_revision_refused_is_followed(state, expected):
    assert verdict(*(record(checks={"x": each}) for each in ("unjudged", "failed", state))) == expected


def test_a_metrics_values_are_followed_unless_sketches_changed_too():
    good, same, bad = (record(metrics={"loss": loss}) for loss in (1.0, 1.0, 2.0))
    assert [verdict(good, bad, other) for other in (same, bad)] == ["good", "bad"]
    good, same, bad = (record(metrics={"secs": secs}, sketches=sketched(k)) for secs, k in ((1, 1), (2, 1), (3, 2)))
    assert verdict(good, bad, same) == "good"


def test_a_metric_is_judged_against_the_good_run():
    good, near, far, bad = (
        record(metrics={"m": Metric(value=v, better="lower", tolerance="10%")}) for v in (1, 1.05, 2, 3)
    )
    assert [verdict(good, bad, other) for other in (near, far)] == ["good", "bad"]


@pytest.mark.parametrize(
    "other, expected",
    [
        (record(sketches=sketched(1)), "good"),
        (record(sketches=sketched(1 + 1e-7)), "good"),
        (record(sketches=sketched(1.05)), "bad"),
        (record(sketches=sketched(1.05, subject="sgd")), "skip"),
        (record("crashed"), "skip"),
        (record("blocked"), "skip"),
    ],
)
@pytest.mark.parametrize("pattern", [None, "adam*"])
def test_changed_numbers_are_followed(other, expected, pattern):
    assert verdict(record(sketches=sketched(1)), record(sketches=sketched(1.61)), other, pattern) == expected


def test_a_regression_is_followed_before_changed_numbers_unless_asked_otherwise():
    good, bad = results(a=record(sketches=sketched(1))), results(a=record("failed", sketches=sketched(2)))
    for prefer_numbers, kind in ((False, "stage"), (True, "numbers")):
        (symptom,) = symptoms.find(good, bad, ["a"], None, prefer_numbers=prefer_numbers)
        assert symptom.change.kind == kind


@pytest.mark.parametrize("name", ["a.py::test_x", "b.py::TestB::test_x"])
@pytest.mark.parametrize("outcome, expected", [("passed", "good"), ("failed", "bad")])
def test_a_test_is_followed_through_a_rename(name, outcome, expected):
    good, bad = record(tests={"a.py::test_x": "passed"}), record(tests={"b.py::TestB::test_x": "failed"})
    assert verdict(good, bad, record(tests={name: outcome}), "*test_x") == expected
