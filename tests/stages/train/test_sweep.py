import math
import random

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.stages.train import margins, pace, sweep
from jobrunner.stages.train.corpus import Corpus
from jobrunner.stages.train.feed import Feed
from jobrunner.stages.train.history import Score, StepRow
from jobrunner.stages.train.settings import Arm, Params
from jobrunner.stages.train.verdicts import judge
from jobrunner.stages.train.windows import Windows
from support.training_jobs import checks_of, faulty, ran, training

RATES = [0.001, 0.01, 0.1]


def bowl(best, floor=5.0):
    return lambda run: floor + abs(math.log10(run.rate / best)) + run.seed / 100


def swept(losses, seeds=(0,), rates=RATES, expect="no_worse"):
    """Plays a stage whose runs end at `losses[arm](run)`: a number, a tuning loss and another, or a fault."""
    arms = {"ref": Arm(lr=rates), "new": Arm(lr=rates, expect=expect)}
    params, runs = Params(data=["x"], arms=arms, seeds=list(seeds), steps=1), []
    while more := sweep.next_runs(params, runs):
        for run in more:
            run.first_val_loss = run.first_tuning_loss = 10.0
            run.rows = [StepRow(1, 1.0, 1.0, 0.1, 1.0, 1.0, None, None)]
            end = losses[run.arm](run)
            if isinstance(end, str):
                run.fault, run.not_finite = end, end == "NaN"
            else:
                run.tuning_loss, run.val_loss = end if isinstance(end, tuple) else (end, end)
        runs += more
    tuned = {name: sweep.tuned(params, name, runs) for name in arms}
    return runs, tuned, {verdict.name: verdict for verdict in judge(params, tuned)}


def test_the_tokens_that_judge_have_no_say_in_the_rate():
    ends = {0.001: (6.0, 4.0), 0.01: (5.0, 5.5), 0.1: (6.0, 4.0)}
    _, tuned, verdicts = swept({"ref": bowl(0.01), "new": lambda run: ends[run.rate]})
    assert tuned["new"].runs[0].rate == 0.01 and not verdicts["new.no_worse"].ok


@pytest.mark.parametrize("arm", ["ref", "new"])
@pytest.mark.parametrize(
    ("ends", "advice"),
    [
        (bowl(0.001), "lowest rate, 0.001; add 0.0001"),
        (bowl(0.1), "highest rate, 0.1; add 1 "),
        (bowl(0.1, floor=9.99), "add 1 "),
        (lambda run: "NaN", "every rate; add 0.0001"),
        (lambda run: 30.0 + run.rate, "every rate; add 0.0001"),
        (lambda run: 5.0, "does not use `lr`"),
    ],
)
def test_an_arm_that_may_not_be_at_its_best_decides_nothing(arm, ends, advice):
    _, _, verdicts = swept({"ref": bowl(0.01), "new": bowl(0.01), arm: ends}, seeds=(0, 1))
    assert verdicts["new.no_worse"].unjudged and advice in verdicts["new.no_worse"].detail
    assert all(verdict.ok for verdict in verdicts.values())


def test_an_optimizer_that_does_nothing_fails_in_a_sweep_too():
    assert not swept({"ref": bowl(0.01), "new": lambda run: 10.0})[2]["new.loss_falls"].ok


def test_a_crash_is_not_a_rate_that_lost():
    _, _, verdicts = swept({"ref": bowl(0.01), "new": lambda run: "died" if run.rate == 0.1 else bowl(0.01)(run)})
    assert (verdicts["new.finished"].ok, verdicts["new.finished"].detail) == (False, "lr 0.1: died")


def test_later_seeds_run_the_best_rate_or_the_next_if_it_diverges():
    def unstable(run):
        return "NaN" if (run.seed, run.rate) == (2, 0.1) else bowl(0.05)(run)

    runs, tuned, verdicts = swept({"ref": bowl(0.01), "new": unstable}, (0, 1, 2), [0.001, 0.01, 0.1, 1.0])
    assert sum(run.arm == "ref" for run in runs) == 4 + 2
    assert [(run.seed, run.rate) for run in tuned["new"].runs] == [(0, 0.01), (1, 0.01), (2, 0.01)]
    assert verdicts["new.finished"].ok


@pytest.mark.parametrize(
    ("reference", "gaps", "no_worse", "better"),
    [
        ([5.0], [0.0], True, False),
        ([5.0], [0.03], None, False),
        ([5.0], [0.06], False, False),
        ([5.0], [-0.1], True, None),
        ([5.0], [-0.3], True, True),
        ([5.0, 5.01, 5.02], [0.0, 0.0, 0.0], True, False),
        ([5.0, 5.01, 5.02], [0.032, 0.033, 0.032], False, False),
        ([5.0, 5.01, 5.02], [-0.008, -0.008, -0.008], True, False),  # within the spread of seeds
        ([5.0, 5.01, 5.02], [-0.012, -0.013, -0.012], True, True),
        ([5.0, 5.01, 5.02], [-0.3, 0.2, -0.1], None, None),  # its own noise does not excuse it
        ([5.0, 5.3, 5.6], [0.06, 0.06, 0.06], False, False),  # nor does the reference's
        ([5.0, 5.01], [-0.05, 0.0], None, None),
    ],
)
def test_the_margins(reference, gaps, no_worse, better):
    losses = [loss + gap for loss, gap in zip(reference, gaps, strict=True)]
    assert [margins.rule(expect, losses, reference, None).holds for expect in ("no_worse", "better")] == [
        no_worse,
        better,
    ]


@pytest.mark.parametrize("seeds", [2, 3, 8, 20])
@pytest.mark.parametrize(("expect", "gap"), [("no_worse", 0.05), ("better", 0.0)])
def test_chance_alone_seldom_confirms_a_claim(seeds, expect, gap):
    draw = random.Random(0).gauss

    def holds():
        losses, reference = ([draw(mean, 0.05) for _ in range(seeds)] for mean in (5 + gap, 5))
        return margins.rule(expect, losses, reference, None).holds is True

    assert sum(holds() for _ in range(1000)) <= 65


@given(st.lists(st.tuples(st.floats(1, 9), st.floats(1, 9)), min_size=1, max_size=5))
def test_what_is_better_is_no_worse(pairs):
    losses, reference = zip(*pairs, strict=True)
    better, no_worse = (margins.rule(expect, losses, reference, None).holds for expect in ("better", "no_worse"))
    assert no_worse or not better


def test_a_sweep_chooses_and_judges_on_separate_halves_of_the_held_out_tokens():
    params = Params(data=["x"], arms={"ref": Arm(lr=RATES)}, context=4, batch=2, val_tokens=20)
    windows = Windows([numpy.arange(100)], 4)
    feed = Feed(params, Corpus(None, windows, 100, ""), 0, "cpu", lambda _: None)
    tuning, judging = (
        [t for _, part in half for t in part.flatten().tolist()] for half in (feed.tuning(), feed.held_out())
    )
    assert (tuning, judging) == (list(range(1, 9)), list(range(9, 21)))


def test_a_loss_is_reached_where_it_stays_reached():
    scores = [Score(10 * index, 1000 * index, loss) for index, loss in enumerate([9, 4, 6, 4, 3])]
    assert pace.reached(scores, 5) == (25, 2500, 5)
    assert pace.reached(scores, 2.9) is None


SWEEP = [1e-4, 0.03, 1e30]
ARMS = {
    "ref": {"lr": [1e-5, 1e-4, 1e30]},
    "faster": {"lr": SWEEP, "expect": "better"},
    "lower": {"lr": 0.03},
    "same": {"lr": 1e-4, "expect": "better"},
    "edge": {"lr": [1e-4, 1e-3], "expect": "no_worse"},
    "raises": faulty("raises_on_overflow", lr=SWEEP, expect="no_worse"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return ran(tmp_path_factory, training(arms=ARMS, steps=60, seeds=[0, 1], min_fall=1e-4, band=0.005))


def test_rates_that_diverge_fail_nothing(run):
    assert run.failing("train") == {"lower.tracks_ref", "same.better"}
    assert checks_of(run, "train", "faster")["better"] and checks_of(run, "train", "raises")["no_worse"]
    assert [run.metric("train", f"{arm}.lr") for arm in ("ref", "faster", "raises")] == [1e-4, 0.03, 0.03]
    line = run.record("train")["charts"]["Loss against rate"]["lines"]["faster"]
    assert [rate for rate, _ in line] == SWEEP and line[1][1] != run.metric("train", "faster.seed0.val_loss")


def test_an_edge_names_the_rate_to_add(run):
    assert run.record("train")["scope"]["unjudged"] == {
        "edge": "edge is best at its highest rate, 0.001; add 0.01 to its `lr`"
    }


def test_a_loss_that_is_lower_or_no_better_is_no_wrong_result(run):
    assert {(fault["severity"], fault["title"]) for fault in run.record("train")["faults"]} == {
        ("contract", "lower does not track ref: its loss is lower"),
        ("contract", "same trains no better than ref"),
    }


def test_the_tokens_and_seconds_to_the_reference_loss(run):
    assert run.metric("train", "ref.tokens_to_ref") == run.metric("train", "same.tokens_to_ref") == 60 * 8 * 16
    assert run.metric("train", "faster.speedup_in_tokens") > 6
    assert 0 < run.metric("train", "faster.secs_to_ref") < run.metric("train", "same.secs_to_ref")


@pytest.mark.gpu
def test_rates_that_share_a_gpu_train_as_they_do_alone_and_are_timed_alone(ws):
    arms = {"ref": {"lr": [1e-5, 3e-3, 1e30]}, "alone": {"lr": 3e-3, "expect": "identical"}}
    ws.job(training(device="cuda", model={"family": "llama", "layers": 2}, context=256, arms=arms, steps=100))
    assert ws.run() == 0
    rows = [line.split(",") for line in ws.artifact("train", "ref.lr0.003.csv").read_text().splitlines()[1:]]
    assert [int(row[0]) for row in rows if row[4]] == [1, 2, *range(11, 21), *range(81, 91)]
