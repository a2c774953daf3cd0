import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.stages.workload.findings import leak_rate, thinned


@given(st.integers(4, 200), st.integers(1, 10**6))
def test_steady_growth_is_measured(count, rate):
    assert leak_rate([(10 * index, 10 * index * rate) for index in range(count)]) == pytest.approx(rate)


@given(st.integers(4, 200), st.integers(0, 200), st.integers(1, 200))
def test_a_cache_that_fills_once_or_a_spike_is_no_leak(count, start, length):
    assert leak_rate([(step, 10**9 * (start <= step < start + length)) for step in range(count)]) == 0


@given(st.integers(0, 600))
def test_a_leak_that_begins_late_in_a_soak_is_found(start):
    assert leak_rate([(step, 5000 * max(0, step - start)) for step in range(10, 801, 10)]) == pytest.approx(5000)


def test_too_few_readings_give_no_answer():
    assert leak_rate([(1, 0), (2, 10**9), (3, 10**10)]) is None


@given(st.integers(1, 2000), st.integers(2, 300))
def test_thinning_keeps_both_ends_and_the_order(count, most):
    kept = thinned(range(count), most)
    assert len(kept) == min(count, most) and kept == sorted(set(kept)) and (kept[0], kept[-1]) == (0, count - 1)
