import pytest

from support.training_jobs import PLANTED, failure, ran, training


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The source has a different fault under each seed."""
    stage = training(data=[], batches=f"{PLANTED}:counting", seeds=[0, 1, 2, 3, 4], steps=30, patience=3)
    return ran(tmp_path_factory, stage)


def outcome(ws, seed):
    return next(line for line in ws.log("train").splitlines() if line.startswith(f"ref.seed{seed}:"))


def test_a_sound_source_trains(run):
    assert run.metric("train", "ref.seed0.val_loss") < 3  # from log(256)


@pytest.mark.parametrize(
    ("seed", "named"),
    [
        (1, "the batch source crashed: OSError: the bucket is gone"),
        (2, "the batch source crashed: DataLoader worker"),
        (3, "at step 12, while waiting for the batch source: hung"),
        (4, "the batch source ended early, after 15 batches"),
    ],
)
def test_a_broken_source_is_named(run, seed, named):
    assert named in outcome(run, seed)
    assert f"ref.seed{seed}.val_loss" not in run.record("train")["metrics"]


def test_a_hung_producer_leaves_its_own_stack(run):
    assert "in deadlock" in run.artifact("train", "ref.seed3.stall.txt").read_text()


def test_one_broken_seed_fails_the_arm(run):
    assert run.statuses() == {"train": "failed"}
    assert failure(run, "train", "ref.finished").startswith("seed 1: ")
    assert "ref.val_loss" not in run.record("train")["metrics"]
