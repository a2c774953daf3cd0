from hypothesis import given
from hypothesis import strategies as st

from jobrunner.stages.suite import schedule


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 99)), unique=True), st.integers(1, 5))
def test_every_test_is_scheduled_once(tests, workers):
    names = [f"file{file}::test{test}" for file, test in tests]
    assert sorted(name for batch in schedule.batches(names, workers) for name in batch) == sorted(names)


def test_only_a_long_rest_is_worth_sharing():
    assert schedule.is_worth_sharing(secs=20, tests_run=10, tests_left=100)
    assert not schedule.is_worth_sharing(secs=20, tests_run=100, tests_left=10)
    assert not schedule.is_worth_sharing(secs=1, tests_run=1, tests_left=1000)  # one slow start shows nothing yet
