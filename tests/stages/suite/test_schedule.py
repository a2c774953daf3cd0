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


@given(st.lists(st.tuples(st.integers(0, 5), st.floats(0, 3), st.booleans()), max_size=60))
def test_the_backlog_gives_each_test_once_whatever_it_hears(tests):
    secs = {f"a.py::test_{function}[{index}]": took for index, (function, took, _) in enumerate(tests)}
    interrupted = {name for name, (*_, is_interrupted) in zip(secs, tests, strict=True) if is_interrupted}
    backlog, ran = schedule.Backlog(schedule.batches(list(secs), workers=3)), []
    while backlog:
        batch = backlog.take()
        for index, name in enumerate(batch):
            ran.append(name)
            backlog.hear(name, secs[name])
            if name in interrupted and batch[index + 1 :]:
                backlog.put_back(batch[index + 1 :])
                break
    assert sorted(ran) == sorted(secs)


def test_a_function_that_proves_slow_is_finished_before_the_quick_ones():
    quick, slow = ([[f"a.py::{name}[{n}]"] for n in range(4)] for name in ("quick", "slow"))
    backlog = schedule.Backlog([*quick, *slow])
    assert [backlog.take(), backlog.take()] == [quick[0], slow[0]]
    backlog.hear(quick[0][0], 0.1)
    backlog.hear(slow[0][0], 4)
    assert [backlog.take() for _ in range(6)] == [*slow[1:], *quick[1:]]
