import pytest

from support.training_jobs import training


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"data": []}, "say what to train on"),
        ({"data": "hf://datasets/a/b/shard.bin"}, "@<revision>"),
        ({"arms": {"../up": {}}}, "cannot name one of the arms"),
        ({"arms": {"linear": {"expect": "diverge"}}}, "is the reference"),
        ({"arms": {"ref": {"release": "a:b"}}}, "clip: null"),
        ({"arms": {"ref": {"fullgraph": True}}}, "needs `compile: model`"),
        ({"seeds": [1, 1]}, "different whole numbers"),
        ({"budget": "soon"}, "not a duration"),
        ({"budget": "1m", "together": False}, "must run `together`"),
        ({"model": {"width": 100, "heads": 3}}, "cannot be split"),
    ],
)
def test_a_bad_job_is_refused_before_it_runs(ws, keys, named):
    ws.job(training(**keys))
    assert ws.cli("check", "job.yaml") == 2
    assert named in ws.output and "Traceback" not in ws.output


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"data": "missing_*.bin"}, "no data file matches"),
        ({"data": "a.txt", "val_data": "copy.txt"}, "nothing would be held out"),
        ({"data": "a.txt", "context": 500}, "too little data"),
    ],
)
def test_bad_data_fails_the_stage_with_its_cause(ws, keys, named):
    for name in ("a.txt", "copy.txt"):
        ws.write(name, "some words " * 100)
    ws.job(training(**keys))
    assert ws.run() == 1
    assert ws.statuses() == {"train": "failed"} and named in ws.record("train")["reason"]


@pytest.mark.parametrize("job", ["compile-soak", "fsdp-memory", "flashoptim-full"])
def test_the_shipped_jobs_are_valid(ws, job):
    assert ws.cli("check", job) == 0
