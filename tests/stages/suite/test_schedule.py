from collections import deque

from hypothesis import given
from hypothesis import strategies as st

from jobrunner.stages.suite import schedule


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 99)), unique=True), st.integers(1, 5))
def test_every_test_is_scheduled_once(tests, workers):
    names = [f"file{file}::test{test}" for file, test in tests]
    assert sorted(name for batch in schedule.batches(names, workers) for name in batch) == sorted(names)


def test_a_worker_that_runs_out_takes_over_only_loose_tests_that_nobody_was_promised():
    small, large = [f"a.py::{n}" for n in range(5)], [f"b.py::{n}" for n in range(40)]
    free = schedule.loose([*small, *large], workers=2)
    reserved = [deque(small), deque(large[:3])]
    assert [schedule.take_over(reserved, free) for _ in range(3)] == [large[2], large[1], None]
    assert reserved == [deque(small), deque(large[:1])]
