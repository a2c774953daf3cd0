"""The entries for a fault accept it as it is, and nothing that is new or has grown."""

import math
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.job import known_file
from jobrunner.job.spec import Known
from jobrunner.known import entries, matching
from jobrunner.known.matching import Failure
from jobrunner.known.writing import KnownFile
from jobrunner.records.results import FailingCase

AXES = {"layout_of": ["x", "bias"], "dtype": ["fp32", "bf16"], "causal": [True, False], "shape": [[1], [4, 7]]}
NAMES = ["forward/k/sizes/fp32", "forward/k/sliced/fp32", "backward/k/sizes/fp32", "resume/adam-a", "resume/adam-b"]
ERRORS = st.one_of(st.floats(1e-8, 1e6), st.just(math.inf))
CASES = st.builds(
    FailingCase,
    outcome=st.just("wrong"),
    where=st.fixed_dictionaries({}, optional={axis: st.sampled_from(values) for axis, values in AXES.items()}),
    message=st.sampled_from(["output has 3 non-finite elements; at [0]", "x: 7 elements were changed", ""]),
    errors=st.dictionaries(st.sampled_from(["output", "output[1]", "gradient of x"]), ERRORS),
)
FAULTS = st.lists(st.builds(Failure, st.sampled_from(NAMES), st.just(False), CASES), min_size=1, max_size=8)
NEEDS = st.lists(st.sampled_from(list(AXES)), unique=True)
WIDE = st.sampled_from([[], ["forward/k/*", "backward/k/*"]])


def hints(axes=(), wide=()):
    return SimpleNamespace(axes=list(axes), patterns=list(wide), words="")


def known_for(failures, axes=(), wide=(), names=NAMES):
    accept = entries.accepting(failures, "why", entries.Names(names), hints(axes, wide))
    return {pattern: [Known(**entry) for entry in listed] for pattern, listed in accept.items()}


def accepts(known, failure, **changes):
    case = failure.case.model_copy(update=changes)
    return bool(Failure(failure.name, False, case, matching.entries_for(failure.name, known)).excuses)


@given(FAULTS, NEEDS, WIDE)
def test_entries_accept_their_fault_and_no_other_tensor_outcome_or_value(failures, axes, wide):
    known = known_for(failures, axes, wide)
    for failure in failures:
        errors = failure.case.errors
        assert accepts(known, failure)
        assert accepts(known, failure, errors={tensor: 1.9 * error for tensor, error in errors.items()})
        assert not accepts(known, failure, outcome="crashed", errors={})
        if all(each.case.errors for each in failures):
            assert not accepts(known, failure, errors=errors | {"gradient of w": 1e-9})
        for axis in axes:
            if all(axis in each.case.where for each in failures):
                assert not accepts(known, failure, where=failure.case.where | {axis: "unseen"})


@given(FAULTS, NEEDS, WIDE)
def test_no_measured_error_may_grow_past_the_worst_of_its_tensor(failures, axes, wide):
    failures = [each for each in failures if each.case.errors and all(map(math.isfinite, each.case.errors.values()))]
    known = known_for(failures, axes, wide)
    for failure in failures:
        for tensor in failure.case.errors:
            worst = max(each.case.errors.get(tensor, 0) for each in failures)
            assert not accepts(known, failure, errors={tensor: 2.3 * worst})
            assert not accepts(known, failure, errors={tensor: math.inf})


def wrong(name, error, message="output is off", **where):
    return Failure(name, False, FailingCase(where=where, message=message, errors={"output": error}))


def test_a_case_that_is_far_off_does_not_loosen_the_ordinary_ones():
    ordinary = [wrong("forward/k/sizes/fp32", 2e-4, n=n) for n in (48, 48, 7)]
    shifted = wrong("forward/k/shifted/fp32", 0.06, n=48, values="mean -5")
    known = known_for([*ordinary, shifted], wide=["forward/k/*"])
    assert accepts(known, shifted) and not accepts(known, ordinary[0], errors={"output": 1e-3})


def test_an_accepted_nan_is_no_excuse_for_a_wrong_number():
    failure = wrong("forward/k/masked/fp32", math.inf, "output has 12 non-finite elements; at [0] it is nan")
    known = known_for([failure])
    assert accepts(known, failure, message="output has 3 non-finite elements; at [1] it is inf")
    assert not accepts(known, failure, message="output is off by 9 times the limit", errors={"output": 1000.0})


@pytest.mark.parametrize(
    ("failing", "patterns"),
    [
        (["r/adam-a", "r/adam-b", "r/sgd"], ["r/*"]),
        (["r/adam-a", "r/adam-b"], ["r/adam-*"]),
        (["r/adam-a", "r/sgd"], ["r/adam-a", "r/sgd"]),
        (["t.py::f[1]", "t.py::f[2]"], ["t.py::f[*]"]),
        (["t.py::f[1]"], ["t.py::f[1]"]),
    ],
)
def test_a_pattern_covers_no_name_that_passes(failing, patterns):
    names = ["r/adam-a", "r/adam-b", "r/sgd", "t.py::f[1]", "t.py::f[2]"]
    assert list(known_for([wrong(name, 0.1) for name in failing], names=names)) == patterns


def test_one_optimizer_that_is_far_off_does_not_loosen_the_others():
    errors = {"r/adam-a": 6.8, "r/adam-b": 6.7, "r/sgd": 0.07}
    failures = [wrong(name, error) for name, error in errors.items()]
    known = known_for(failures, names=errors)
    assert list(known) == ["r/adam-*", "r/sgd"] and not accepts(known, failures[2], errors={"output": 0.2})


@pytest.mark.parametrize(("typed", "error"), [("0.001", 0.001), ("0.1%", 0.001), ("0.1 %", 0.001), ("1e-3", 0.001)])
def test_an_error_is_a_number_or_a_percentage(typed, error):
    assert Known(reason="why", error=typed).error == pytest.approx(error)


def test_a_bound_excuses_no_failure_that_has_no_size():
    failure = Failure("check", False, FailingCase(message="off by 3"), [Known(reason="why", error=1.0)])
    assert not failure.excuses


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 10**9) | st.floats(-1e30, 1e30) | st.text("a1: #*'\"\né"),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)


@given(st.text("a/*[]: #&'\"", min_size=1), st.dictionaries(st.sampled_from(["width", "no", "x.layout"]), VALUES))
def test_entries_still_accept_their_fault_once_written_and_read(tmp_path_factory, name, where):
    path = tmp_path_factory.mktemp("known") / "known.yaml"
    failure = Failure(name, False, FailingCase(where=where, errors={"output[0]": 3e-7}))
    file = KnownFile(path)
    for pattern, listed in entries.accepting([failure], "null", entries.Names([]), hints(where)).items():
        file.add("stage", pattern, *listed)
    file.save()
    assert accepts(known_file.read(path)["stage"], failure)
