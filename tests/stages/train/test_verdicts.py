import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.stages.train.history import History, StepRow
from jobrunner.stages.train.settings import Arm, Params
from jobrunner.stages.train.sweep import Tuned
from jobrunner.stages.train.verdicts import judge


def finished(arm, seed, loss, steps=1, **fields):
    rows = [StepRow(step, 1.0, 1.0, 0.1, 1.0, 1.0, None, None) for step in range(1, steps + 1)]
    return History(arm, seed, f"{arm}.seed{seed}", rows=rows, first_val_loss=10.0, val_loss=loss, **fields)


def verdicts(ref, new, expect="track", **keys):
    params = Params(data=["x"], arms={"ref": Arm(), "new": Arm(expect=expect)}, **keys)
    by_arm = {
        arm: [each if isinstance(each, History) else finished(arm, seed, each) for seed, each in enumerate(runs)]
        for arm, runs in (("ref", ref), ("new", new))
    }
    return {verdict.name: verdict for verdict in judge(params, {arm: Tuned(runs) for arm, runs in by_arm.items()})}


@pytest.mark.parametrize(
    ("ref", "new", "ok"),
    [
        ([5.0], [5.04], True),
        ([5.0], [5.06], False),
        ([5.0], [4.9], False),
        ([5.0, 5.1, 5.2], [5.2, 5.3, 5.4], True),  # noisy seeds widen the band
        ([5.0, 5.001, 5.002], [5.02, 5.021, 5.022], False),  # and steady ones narrow it
        ([5.0, 5.001, 5.002], [4.0, 5.001, 6.002], False),  # gaps do not cancel
    ],
)
def test_the_band(ref, new, ok):
    assert verdicts(ref, new)["new.tracks_ref"].ok is ok


def test_a_band_as_wide_as_the_learning_proves_nothing():
    verdict = verdicts([9.0], [9.0], band=0.6)["new.tracks_ref"]
    assert not verdict.ok and "train longer" in verdict.detail


def test_weight_decay_alone_is_not_learning():
    assert not verdicts([5.0], [9.95])["new.loss_falls"].ok


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"steps": 2}, "took 2 steps"),
        ({"weights_checksum": 1.0}, "other weights"),
        ({"batches_checksum": 1}, "other batches"),
    ],
)
def test_unequal_conditions_are_not_compared(fields, named):
    verdict = verdicts([5.0], [finished("new", 0, 5.0, **fields)])["new.tracks_ref"]
    assert not verdict.ok and named in verdict.detail


def test_without_a_reference_nothing_is_confirmed():
    found = verdicts([History("ref", 0, "ref", fault="died")], [5.0])
    assert not found["ref.finished"].ok and found["new.tracks_ref"].unjudged


def test_a_control_must_diverge_under_every_seed():
    blown = History("new", 0, "new.seed0", fault="NaN", not_finite=True)
    assert verdicts([5.0, 5.01], [blown, 9.0], "diverge")["new.diverges"].ok
    assert not verdicts([5.0, 5.01], [blown, 5.01], "diverge")["new.diverges"].ok


@given(st.lists(st.tuples(st.floats(1, 9), st.floats(1, 50)), min_size=1, max_size=5))
def test_no_result_both_tracks_and_diverges(pairs):
    ref, new = zip(*pairs, strict=True)
    assert not (verdicts(ref, new)["new.tracks_ref"].ok and verdicts(ref, new, "diverge")["new.diverges"].ok)


@given(st.integers(1, 300), st.integers(0, 50), st.floats(0, 1))
def test_the_rate_rises_then_falls_within_its_bounds(steps, warmup, floor):
    params = Params(data=["x"], steps=steps, warmup=warmup, decay_to=floor)
    factors = [params.lr_factor(step) for step in range(1, steps + 1)]
    assert factors[:warmup] == sorted(factors[:warmup]) and factors[warmup:] == sorted(factors[warmup:], reverse=True)
    assert all(0 <= factor <= 1 for factor in factors)
    assert steps <= warmup or factors[-1] == pytest.approx(floor)
