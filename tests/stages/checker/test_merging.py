"""What several calls of one function show of a fault."""

from hypothesis import given, settings
from hypothesis import strategies as st

from jobrunner.job.spec import Known
from jobrunner.records.results import FailingCase
from jobrunner.run import known
from jobrunner.stages.checker.merging import merged
from jobrunner.stages.checker.results import Fault, Reproducer

AXES = {"layout_of": ["x", "bias"], "dtype": ["fp32", "bf16", "fp16"], "causal": [True, False], "width": [1, 7]}
WHERE = st.fixed_dictionaries({}, optional={axis: st.sampled_from(values) for axis, values in AXES.items()})
FAILURES = st.builds(FailingCase, outcome=st.just("wrong"), where=WHERE, message=st.sampled_from(["output", "bias"]))


def part(failure, check="forward/k/fp32", **fields):
    entry = {"reason": "why", "outcome": "wrong", "where": failure.where, "message": failure.message}
    return Fault("key", check, "wrong", [check], accept={"forward/k/*": entry}, **fields)


def accepts(fault, failure):
    return known.excuse(failure, [Known.model_validate(entry) for entry in fault.accept.values()]) is not None


@settings(derandomize=True, deadline=None)
@given(st.lists(FAILURES, min_size=1, max_size=4))
def test_the_entry_accepts_every_part_and_no_value_that_none_has(failures):
    fault = merged([part(failure) for failure in failures])
    assert all(accepts(fault, failure) for failure in failures)
    first = failures[0]
    for axis in AXES:
        if all(axis in failure.where for failure in failures):
            assert not accepts(fault, first.model_copy(update={"where": {**first.where, axis: "unseen"}}))
    if all(failure.message == first.message for failure in failures):
        assert not accepts(fault, first.model_copy(update={"message": "unseen"}))


def test_the_part_with_a_reproducer_gives_the_words():
    failure = FailingCase(outcome="wrong")
    fault = merged([part(failure, "first"), part(failure, "proven", reproducer=Reproducer("exit(1)"))])
    assert (fault.title, fault.checks, fault.reproducer.script) == ("proven", ["first", "proven"], "exit(1)")
