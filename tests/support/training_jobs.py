"""Pieces of job files for tests of the memory and train stages."""

from pathlib import Path

from support.workspace import Workspace

PLANTED = Path(__file__).with_name("planted_training.py")
BIGRAM = {"factory": f"{PLANTED}:bigram"}
TINY_GPT = {"layers": 2, "width": 32, "heads": 2, "vocab": 256}


def faulty(fault, at=1, **keys):
    return {"optimizer": f"{PLANTED}:Faulty", "options": {"fault": fault, "at": at}, **keys}


def training(**keys):
    small = {"device": "cpu", "data": "pydoc:topics", "context": 16, "batch": 8, "val_tokens": 512, "lr": 0.01}
    return {"name": "train", "with": {**small, "model": BIGRAM, **keys}}


def ran(tmp_path_factory, stage):
    ws = Workspace(tmp_path_factory.mktemp(stage["name"]))
    ws.job(stage)
    ws.code = ws.run()
    return ws


def failure(ws, stage, name, out="out"):
    """The detail of a check that must have failed."""
    check = ws.record(stage, out)["checks"][name]
    assert not check["ok"], check
    return check["detail"]


def checks_of(ws, stage, name):
    checks = ws.record(stage)["checks"].items()
    return {key.removeprefix(f"{name}."): check["ok"] for key, check in checks if key.startswith(f"{name}.")}
