"""Did the upgrade change the numbers?"""

import json
import math
import random
from dataclasses import replace

import pytest
from fixtures.records import compared, record, series, sketched
from fixtures.sketching import moved, sketch_of

from jobrunner.base import sketches
from jobrunner.report import verdicts
from jobrunner.report.compared_json import of_series as as_json

VALUES = [random.Random(seed).gauss(0, 1) for seed in range(32)]


def run(every):
    return record(sketches={"f": sketches.pack(every)})


def drift(base, new):
    (found,) = compared(base, new).drifts
    return found


@pytest.mark.parametrize("scale, state", [(1, "identical"), (1 + 5e-7, "within rounding"), (1 + 5e-6, "changed")])
def test_states(scale, state):
    found = drift(record(sketches=sketched()), record(sketches=sketched(scale)))
    assert (found.state, found.cases) == (state, {state: 3})


def test_the_size_is_that_of_the_users_own_case_and_a_far_larger_one_is_named():
    def side(main, regime):
        own = sketch_of(moved(VALUES, main), "as given", projections=sketches.MANY)
        return run([own, sketch_of(moved(VALUES, regime), "a large decay")])

    found = drift(side(0, 0), side(0.61, 40))
    assert found.size == pytest.approx(0.61, rel=0.2)
    assert found.detail.startswith("in output (as given); roughly") and "a large decay" in found.detail


def test_without_a_close_sketch_the_changed_cases_are_pooled():
    def side(share):
        return run(sketch_of(moved(VALUES, share if case < 40 else 0), str(case)) for case in range(100))

    found = drift(side(0), side(0.61))
    assert found.size == pytest.approx(0.61, rel=0.2) and found.cases == {"changed": 40, "identical": 60}


def test_other_inputs_are_not_compared_and_the_verdict_admits_it():
    same, other = sketch_of(VALUES, "same"), replace(sketch_of(VALUES[::-1], "other"), inputs="differ")
    comparison = compared(run([same, sketch_of(VALUES, "other")]), run([same, other]))
    assert verdicts.verdict(comparison) == "no regression; numbers identical where they could be compared"
    assert drift(run([sketch_of(VALUES, "other")]), run([other])).state == "not comparable"


@pytest.mark.parametrize(
    "base, why",
    [
        (record(uses="equivalence"), "no sketches in base"),
        (record(sketches={"adamw": "1:AAAA"}), "the sketches are damaged"),
        (record(sketches={"adamw": "7:AAAA"}), "the sketches are in a format"),
    ],
)
def test_what_cannot_be_compared_says_why(base, why):
    assert f"numbers not compared ({why}" in verdicts.verdict(compared(base, record(sketches=sketched())))


def test_new_nans_are_a_change_and_the_json_stays_strict():
    both = series(run([sketch_of(VALUES)]), run([sketch_of([math.nan, *VALUES[1:]])]))
    assert both.drifted and "to or from NaN" in verdicts.verdict(both.comparisons[0])
    assert json.loads(as_json(both))["comparisons"][0]["numbers"][0]["size"] == "Infinity"
