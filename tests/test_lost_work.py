"""Work is taken away at random from runs that have one planted fault. None may then read as a whole, clean run.

LOSS_SEEDS=0-99 tries more seeds.
"""

import itertools
import json
import os
import random
import re
from xml.etree.ElementTree import fromstring

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrunner.cli import main
from jobrunner.stages.checker.core import allowance, investigation
from jobrunner.stages.checker.core.investigation import Death
from support.kernel_audits import quick

FIRST, LAST = map(int, os.environ.get("LOSS_SEEDS", "0-6").split("-"))
FAULTS = ("layout", "width", "second pass")
LIBRARY = """
    import os, signal, torch

    def perhaps_die():
        with open(os.environ["CALLS"], "ab") as calls:
            calls.write(b".")
            if calls.tell() == int(os.environ.get("DIE_AT", 0)):
                os.kill(os.getppid() if os.environ.get("PARENT_DIES") else os.getpid(), signal.SIGKILL)

    class Sound(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x): return 2 * x
        @staticmethod
        def backward(ctx, grad): return 2 * grad

    class Faulty(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            perhaps_die()
            ctx.factor, fault = 2, os.environ["FAULT"]
            if fault == "layout" and x.stride(0) == 1 < x.shape[0] and x.shape[1] > 1:
                return 3 * x
            y = torch.empty(x.shape, dtype=x.dtype)
            width = 1024 if fault == "width" else None
            y[:, :width] = 2 * x[:, :width]
            return y
        @staticmethod
        def backward(ctx, grad):
            result = ctx.factor * grad
            ctx.factor += os.environ["FAULT"] == "second pass"
            return result

    def sound(x): return Sound.apply(x)
    def faulty(x): return Faulty.apply(x)
    def plain(x):
        perhaps_die()
        return 2 * x
"""
WORKLOAD = """
    import glob, os, torch, mylib

    x = torch.randn(6, 20, requires_grad=True)
    mylib.Sound.apply(x)
    before = {path: os.path.getsize(path) for path in glob.glob(os.environ["JOBRUNNER_SCRATCH"] + "/recording/*")}
    if os.environ.get("LOSE") == "the rest":
        os.kill(os.getpid(), 9)
    mylib.Faulty.apply(x)
    for path in filter(os.path.isfile, glob.glob(os.environ["JOBRUNNER_SCRATCH"] + "/recording/*")):
        if os.environ.get("LOSE") == "the index" and path in before:
            os.truncate(path, before[path])
        elif os.environ.get("LOSE") == "the file" and path not in before:
            os.remove(path)
        elif os.environ.get("LOSE") == "half the file" and path not in before:
            os.truncate(path, os.path.getsize(path) // 2)
"""


def a_worker_dies(chance, stage):
    return {"DIE_AT": str(chance.randint(2, 40)), "PARENT_DIES": chance.choice(["", "", "yes"])}, []


def time_ends(chance, stage):
    key = "check_time" if stage == "scan" else "budget"
    return {}, ["--set", f"{stage}.with.{key}={10 ** chance.uniform(-2, 0.3)}"]


def a_selection_is_made(chance, stage):
    options = [["--check", pattern] for pattern in ("*/?ound/*", "forward/*/cold/*", "inputs_unchanged/*")]
    if stage == "scan":
        options += [["--set", "scan.with.skip=Faulty"], ["--set", "scan.with.only=Sound"]]
    return {}, chance.choice(options)


def a_recording_is_lost(chance, stage):
    return {"LOSE": chance.choice(["the rest", "the index", "the file", "half the file"])}, []


LOSSES = [
    *itertools.product(("equivalence", "scan"), (a_worker_dies, time_ends, a_selection_is_made)),
    ("scan", a_recording_is_lost),
]


def audit(ws, stage, fault, variables=(), options=()):
    """Returns the results folder."""
    ws.write("mylib.py", LIBRARY)
    ws.write("train.py", WORKLOAD)
    kernel = {"reference": "mylib.py:plain", "inputs": {"x": ["rows", "width"]}, "dtypes": "fp32"}
    params = {
        "equivalence": {"kernels": {name: {"candidate": f"mylib.py:{name}", **kernel} for name in ("sound", "faulty")}},
        "scan": {"packages": ["mylib"], "run": "python train.py"},
    }
    ws.job({"name": stage, "with": {**params[stage], "effort": "quick", "device": "cpu"}})
    ws.env |= {"FAULT": fault, "CALLS": str(ws.folder / "calls.log"), **dict(variables)}
    assert ws.run(*options) in (0, 1)
    return ws.folder / ("out/narrowed" if "--check" in options else "out")


def is_plainly_ok(results):
    depths = [record.get("info", {}).get("depth") for record in results["stages"].values()]
    is_deep = all(depth["run"] == depth["planned"] for depth in filter(None, depths))
    return results["status"] == "ok" and not results["narrowed"] and is_deep


def has_only_passes(junit):
    suites = {suite.get("name") for suite in fromstring(junit)}
    return "limits" not in suites and not re.search("<(failure|error) ", junit)


READS_AS_WHOLE_AND_CLEAN = {
    "markdown": lambda text: text.partition("\n")[0].endswith(": ok, no fault"),
    "html": lambda text: 'class="verdict good"' in text,
    "junit": has_only_passes,
    "issue": lambda text: text.startswith("# No fault to report\n"),
    "json": lambda text: is_plainly_ok(json.loads(text)),
}


def formats_that_read_as_clean(ws, folder, capfd):
    clean = {"terminal"} if "\nok: no fault\n" in ws.output else set()
    for name, reads_as_clean in READS_AS_WHOLE_AND_CLEAN.items():
        capfd.readouterr()
        assert main(["report", str(folder), "--format", name]) == 0
        clean |= {name} if reads_as_clean(capfd.readouterr().out) else set()
    return clean


@pytest.mark.parametrize("stage", ["equivalence", "scan"])
def test_a_whole_run_of_sound_code_does_read_as_clean(ws, capfd, stage):
    assert formats_that_read_as_clean(ws, audit(ws, stage, "none"), capfd) == {"terminal", *READS_AS_WHOLE_AND_CLEAN}


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_no_format_reads_as_clean_once_work_is_lost(ws, capfd, seed):
    chance = random.Random(seed)
    stage, lose = LOSSES[seed % len(LOSSES)]
    folder = audit(ws, stage, chance.choice(FAULTS), *lose(chance, stage))
    assert not formats_that_read_as_clean(ws, folder, capfd)


def wrong_if(fault):
    def candidate(x):
        is_wrong = {"layout": not x.is_contiguous(), "width": x.shape[1] > 1024, "grad": not torch.is_grad_enabled()}
        return (3 if is_wrong[fault] else 2) * x

    return candidate


@settings(max_examples=60)
@given(
    st.sampled_from(["layout", "width", "grad"]),
    st.integers(2, 12) | st.none(),
    st.dictionaries(st.integers(1, 14), st.sampled_from([0, 1]), max_size=4),
)
def test_a_check_is_never_ok_for_a_fault_that_the_basic_cases_show(fault, budget, deaths):
    """Each task takes a second. `deaths` has the tasks that die, with how many messages each had sent."""
    perform, tasks = investigation._perform, itertools.count()

    def perform_or_die(subject, task):
        reply = perform(subject, task)
        if (sent := deaths.get(next(tasks))) is not None:
            reply.messages, reply.death = reply.messages[:sent], Death("died", "killed by SIGKILL")
        return reply

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(allowance, "monotonic", itertools.count().__next__)
        patch.setattr(investigation, "_perform", perform_or_die)
        report = quick(wrong_if(fault), lambda x: 2 * x, inputs={"x": [5, "width"]}, backward=False, budget=budget)
    assert not report.ok
