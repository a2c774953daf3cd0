import random
from itertools import combinations
from math import inf, nan

import pytest
from fixtures.records import MACHINE, compared, effects, record
from hypothesis import assume, given
from hypothesis import strategies as st

from jobrunner.compare.ranks import chance_of_exceeding
from jobrunner.records.metrics import Metric

LOWER = {"better": "lower", "tolerance": "10%"}


def pair(before, after, **rule):
    return [record(metrics={"m": Metric(value=value, **rule)}) for value in (before, after)]


def timed(samples, machine=MACHINE, **rule):
    metric = Metric(value=sorted(samples)[len(samples) // 2], samples=samples, **{"timing": True, **LOWER, **rule})
    return record(metrics={"m": metric}, machine=machine)


@pytest.mark.parametrize(
    "before, after, rule, effect",
    [
        (1e-7, 4e-6, LOWER, "regression"),
        (1.0, 1.1, LOWER, None),
        (1.0, 1.1001, LOWER, "regression"),
        (-1.0, -0.95, LOWER, None),
        (0.0, 1e-30, LOWER, "regression"),
        (1.0, 0.5, LOWER, "better"),
        (1.0, 0.5, {"better": "higher", "tolerance": 0.4}, "regression"),
        (1.0, 0.5, {"better": "higher", "tolerance": 0.5}, None),
        (1.0, 1.0000001, {"better": "lower"}, "regression"),
        (1.0, 100.0, {}, "changed"),
        (0.99, 1.01, {**LOWER, "max": 1.0}, "regression"),
        (1.1, 1.15, {"max": 1.0}, "changed"),
        (1.1, 1.25, {"max": 1.0}, "regression"),
        (1.0, nan, {}, "regression"),
        (1.0, inf, {"better": "higher"}, "regression"),
        (inf, nan, {}, "regression"),
        (nan, nan, LOWER, None),
        (inf, inf, LOWER, None),
        (nan, 1.0, LOWER, "fixed"),
    ],
)
def test_direction_and_tolerance(before, after, rule, effect):
    assert effects(*pair(before, after, **rule)).get("m") == effect


def test_the_base_supplies_a_rule_that_the_new_run_lacks():
    assert effects(pair(1, 0, **LOWER)[0], record(metrics={"m": 2.0})) == {"m": "regression"}


def test_a_new_metric_out_of_bounds_does_not_hide_behind_an_old_failure():
    base = record("failed", checks={"x": "failed"})
    new = record("failed", checks={"x": "failed"}, metrics={"m": Metric(value=2, max=1)})
    assert effects(base, new) == {"m": "newly judged failure"}


def test_the_error_of_a_first_call_that_fails_in_both_runs_is_left_to_its_case():
    def run(state, error):
        metrics = {"a.b.forward.fp32.error": Metric(value=error, **LOWER)}
        return record(uses="equivalence", checks={"forward/a.b/cold/fp32": state}, metrics=metrics)

    assert compared(run("ok", 1e-7), run("ok", 1e-6)).regressed
    assert not compared(run("known", 0.8), run("known", 1e37)).regressed


def test_values_in_different_units_are_not_compared():
    assert effects(pair(1, 0, unit="GiB", **LOWER)[0], pair(1024, 0, unit="MiB", **LOWER)[0]) == {"m": "not compared"}


@given(st.floats(allow_nan=False, allow_infinity=False), st.floats(allow_nan=False, allow_infinity=False))
def test_different_values_read_differently_and_one_order_regresses(first, second):
    assume(first != second)
    _, change = compared(*pair(first, second, better="lower")).changes
    assert change.before != change.after
    assert change.effect == ("regression" if second > first else "better")


@pytest.mark.parametrize("rule", [{"timing": True}, {"unit": "ms"}, {"unit": "tokens/s"}])
def test_one_sample_of_a_timing_never_regresses(rule):
    assert effects(*pair(1, 100, **LOWER, **rule)) == {"m": "not compared"}


def test_a_timing_needs_enough_samples_a_clear_shift_and_more_than_its_tolerance():
    steady = [10.0, 10.1, 10.2, 10.3, 10.4]
    slow = [2 * sample for sample in steady]
    assert effects(timed(steady), timed(slow)) == {"m": "regression"}
    assert effects(timed(slow), timed(steady)) == {"m": "better"}
    assert effects(timed(slow, better="higher"), timed(steady, better="higher")) == {"m": "regression"}
    assert effects(timed(steady), timed(slow[:4])) == {"m": "not compared"}
    assert effects(timed(steady), timed([sample + 0.5 for sample in steady])) == {}
    assert effects(timed(steady), timed([9, 10, 12, 13, 14])) == {}
    assert effects(timed(steady), timed([11.0, 11.1, 11.3, 11.4, 11.5])) == {}, "not clearly past the tolerance"


def test_a_busy_machine_is_not_a_slower_library():
    quiet, busy = [16, 18, 20, 21, 21, 22, 23, 26, 29, 34], [43, 91, 125, 125, 143, 149, 154, 169, 215, 266]
    assert effects(timed(quiet), timed(busy)) == effects(timed(busy), timed(quiet)) == {"m": "not compared"}
    assert effects(timed(quiet), timed([60, 61, 61, 62, 63, 63, 64, 66, 70, 300])) == {"m": "regression"}


@pytest.mark.parametrize(
    "slowdown, yardsticks, effects_both_ways",
    [
        (1.5, (0.4, 0.6), ["not compared", "not compared"]),
        (1.5, (0.4, 0.4), ["regression", "better"]),
        (1.5, (0.6, 0.4), ["regression", "better"]),
        (1.5, (None, 0.6), ["regression", "better"]),
        (3.0, (0.4, 0.6), ["regression", "better"]),
        (1.0, (0.6, 0.4), [None, None]),
    ],
)
def test_a_steadily_slower_machine_is_not_a_slower_library(slowdown, yardsticks, effects_both_ways):
    steady = [10 + step / 10 for step in range(12)]
    base = timed(steady, yardstick_ms=yardsticks[0])
    new = timed([slowdown * sample for sample in steady], yardstick_ms=yardsticks[1])
    assert [effects(base, new).get("m"), effects(new, base).get("m")] == effects_both_ways


@pytest.mark.parametrize("other", [MACHINE | {"gpu": "Card B"}, MACHINE | {"cores": "2"}, {}])
def test_timings_from_other_hardware_do_not_fail(other):
    (change,) = compared(timed([1, 1, 1, 1, 1]), timed([9, 9, 9, 9, 9], other)).changes
    assert change.effect == "not compared" and "not comparable" in change.detail


@pytest.mark.parametrize("steady_neighbours, effect", [(2, "not compared"), (3, "regression")])
def test_scattered_neighbours_discredit_a_steady_timing(steady_neighbours, effect):
    new = timed([9, 9, 9, 9, 9])
    for index, samples in enumerate([[1, 2, 4, 8, 16], *[[1, 1, 1, 1, 1]] * steady_neighbours]):
        new.metrics[f"neighbour{index}"] = timed(samples).metrics["m"]
    assert effects(timed([1, 1, 1, 1, 1]), new)["m"] == effect


@pytest.mark.parametrize(
    "slower, effects_of_both",
    [
        ([43, 91, 125, 143, 154, 215, 266], ["not compared", "not compared"]),
        ([40, 40.1, 40.2, 40.3, 40.4, 40.5, 40.6], ["regression", "changed"]),
        ([21.5] * 7, [None, None]),
    ],
)
def test_a_rate_gets_the_trust_of_its_inverse(slower, effects_of_both):
    def run(samples):
        step = timed(samples, unit="ms").metrics["m"]
        rate = Metric(value=2048e3 / step.value, unit="tokens/s", timing=True)
        return record(metrics={"flash.step_ms": step, "flash.tokens_per_s": rate})

    found = effects(run([20] * 7), run(slower))
    assert [found.get("flash.step_ms"), found.get("flash.tokens_per_s")] == effects_of_both


def test_a_timing_without_a_direction_needs_samples_too():
    assert effects(*pair(100, 50, unit="tokens/s")) == {"m": "not compared"}


def test_a_slowdown_from_another_torch_counts():
    assert compared(timed([1, 1, 1, 1, 1]), timed([9, 9, 9, 9, 9], MACHINE | {"torch": "3.0"})).regressed


def test_noise_rarely_regresses_even_without_tolerance():
    draw = random.Random(0).lognormvariate
    runs = (timed([draw(0, 0.05) for _ in range(10)], tolerance=0.0) for _ in range(1000))
    assert sum(compared(base, new).regressed for base, new in zip(runs, runs, strict=True)) <= 10


def test_the_rank_test_agrees_with_enumeration():
    splits = [(chosen, [rank for rank in range(14) if rank not in chosen]) for chosen in combinations(range(14), 7)]
    totals = [sum(chosen) for chosen, _ in splits]
    for chosen, rest in splits[::37]:
        exact = sum(total >= sum(chosen) for total in totals) / len(totals)
        assert chance_of_exceeding(chosen, rest) == pytest.approx(exact, abs=0.01)
    assert chance_of_exceeding([1] * 5, [1] * 5) == 1
