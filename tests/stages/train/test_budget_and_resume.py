import signal

from support.training_jobs import BIGRAM, TINY_GPT, faulty, training
from support.workspace import eventually


def test_a_budget_stops_fast_and_slow_arms_and_all_seeds_at_one_step(ws):
    arms = {"ref": {}, "slow": faulty("slow", expect="identical"), "half": {"dtype": "bf16", "expect": "learn"}}
    ws.job(training(model=TINY_GPT, arms=arms, steps=100_000, budget=1, seeds=[0, 1], accumulate=2, clip=1e-3))
    assert ws.run() == 1 and ws.statuses() == {"train": "incomplete"} and not ws.failing("train")
    steps = ws.metric("train", "steps")
    assert steps < 100_000
    for label in (f"{arm}.seed{seed}" for arm in arms for seed in (0, 1)):
        assert len(ws.artifact("train", f"{label}.csv").read_text().splitlines()) == 1 + steps
    assert f"the `budget` ended training after {steps:,.0f} of 100,000 steps" in ws.record("train")["reason"]
    assert ws.metric("train", "ref.seed0.val_loss") != ws.metric("train", "ref.seed1.val_loss")
    assert ws.metric("train", "ref.clipped_share") == 1


def test_a_resumed_arm_has_the_losses_of_an_unbroken_one(ws):
    arms = {"ref": {}, "resumed": faulty("hang_once", 35, expect="identical")}
    model = {**BIGRAM, "options": {"dropout": 0.1}}
    ws.job(training(model=model, arms=arms, steps=60, checkpoint_every=25, together=False))
    runner = ws.spawn()
    assert eventually((ws.folder / "hung").exists, 120)
    runner.send_signal(signal.SIGTERM)
    runner.wait(60)
    ws.artifact("train", "ref.checkpoint.pt").unlink()  # so that ref is trained again, unbroken

    assert ws.run("--resume") == 0
    record = ws.record("train")
    assert record["checks"]["resumed.identical"]["ok"]
    assert [note.partition(",")[0] for note in record["notes"] if "resumed" in note] == [
        "resumed resumed after step 25"
    ]
