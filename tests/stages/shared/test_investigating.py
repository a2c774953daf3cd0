import gc
import os
import time

import pytest
import torch

from jobrunner.stages.checker.core import allowance
from jobrunner.stages.checker.core.allowance import Allowance
from jobrunner.stages.checker.core.investigation import Investigation, Task, run_here
from jobrunner.stages.checker.kernels.investigation import KernelInvestigation
from jobrunner.stages.checker.kernels.oracle import Oracle
from jobrunner.stages.checker.kernels.subject import Call, Subject
from jobrunner.stages.shared import investigating
from jobrunner.stages.shared.investigating import _Seat, investigate


class Scripted(Investigation):
    """Each request is a word. Every one that is performed leaves a file, in whichever process."""

    def __init__(self, folder, *rounds):
        super().__init__(folder.name)
        self.folder, self.script, self.replies, self.heard = folder, rounds, [], []
        folder.mkdir(exist_ok=True)

    def rounds(self):
        for tasks in self.script:
            self.replies.append((yield tasks))

    def prepare(self):
        pass

    def perform(self, request):
        (self.folder / request).touch()
        if request == "dies":
            os._exit(3)
        while request.startswith("after-") and not (self.folder / request.removeprefix("after-")).exists():
            time.sleep(0.01)
        yield request

    def hear(self, task, reply):
        self.heard.append(task.request)

    def performed(self):
        return {path.name for path in self.folder.iterdir()}


def test_a_spare_task_runs_on_an_idle_worker_and_says_nothing(tmp_path):
    subject = Scripted(tmp_path, [Task("after-ahead"), Task("ahead", spare=True)])
    investigate([subject], workers=2, patience=20)
    assert [reply.messages for reply in subject.replies[0]] == [["after-ahead"], []]


def test_a_spare_task_never_takes_the_place_of_a_real_one(tmp_path):
    subject = Scripted(tmp_path, [Task("ahead", spare=True), Task("one")], [Task("two")])
    investigate([subject], workers=1, patience=20)
    assert subject.performed() == {"one", "two"}


def test_a_round_does_not_wait_for_a_spare_task(tmp_path):
    subject = Scripted(tmp_path, [Task("one"), Task("after-two", spare=True)], [Task("two")])
    investigate([subject], workers=2, patience=20)
    assert subject.replies[1][0].messages == ["two"]


def test_a_spare_task_that_dies_is_no_failure(tmp_path):
    subject = Scripted(tmp_path, [Task("after-dies"), Task("dies", spare=True)], [Task("two")])
    investigate([subject], workers=2, patience=20)
    assert not any(reply.death or reply.cut for replies in subject.replies for reply in replies)


def test_one_process_leaves_spare_tasks_out(tmp_path):
    subject = Scripted(tmp_path, [Task("one"), Task("ahead", spare=True)])
    run_here(subject)
    assert subject.performed() == {"one"}


@pytest.mark.parametrize(
    ("limits", "order"),
    [
        ({}, ["heavy", "telling", "light"]),
        ({"budget": 3600}, ["telling", "light", "heavy"]),
        ({"has_seen_enough": bool}, ["telling", "light", "heavy"]),
    ],
)
def test_heavy_tasks_go_first_unless_the_work_may_end_early(tmp_path, limits, order):
    subject = Scripted(tmp_path, [Task("light", tier=2), Task("heavy", tier=2, weight=9), Task("telling", tier=1)])
    investigate([subject], workers=1, patience=20, allowance=Allowance(**limits))
    assert subject.heard == order


def test_no_worker_waits_for_what_a_spare_task_is_doing_while_there_is_other_work(tmp_path):
    first = [Task("after-after-light"), Task("after-light", spare=True)]
    subject = Scripted(tmp_path, first, [Task("after-light", weight=9), Task("light")])
    investigate([subject], workers=2, patience=20)
    assert subject.heard[1:] == ["light", "after-light"]


def test_under_a_budget_a_slow_subject_waits_for_the_cheap_cases_of_others(tmp_path, monkeypatch):
    monkeypatch.setattr(_Seat, "lap", lambda seat: 300 if seat.task.request == "slow" else 0)
    monkeypatch.setattr(investigating, "_SECONDS_OF_A_CHOICE", 0)
    slow = Scripted(tmp_path, [Task("slow", tier=1), Task("after-cheap", tier=3)])
    cheap = Scripted(tmp_path, [Task("cheap", tier=4)])
    investigate([slow, cheap], workers=1, patience=20, allowance=Allowance(3600), mix_subjects=True)
    assert [reply.messages for reply in slow.replies[0]] == [["slow"], ["after-cheap"]]


def test_a_task_that_outlasts_the_budget_is_cut_and_is_no_hang(tmp_path, monkeypatch):
    monkeypatch.setattr(allowance, "_SECONDS_TO_FINISH", 0)
    subject = Scripted(tmp_path, [Task("after-nothing", tier=1)], [Task("proof", essential=True)])
    investigate([subject], workers=1, patience=600, allowance=Allowance(0.5))
    (cut,), (proof,) = subject.replies
    assert (cut.cut, cut.death, proof.messages) == (allowance.OUT_OF_TIME, None, ["proof"])


def test_a_spare_task_is_not_waited_for_at_the_end(tmp_path):
    subject = Scripted(tmp_path, [Task("after-after-nothing"), Task("after-nothing", spare=True)])
    investigate([subject], workers=2, patience=600)
    assert subject.replies[0][0].messages == ["after-after-nothing"]


def test_a_worker_keeps_the_oracles_of_one_subject_only(tmp_path):
    def load():
        gc.collect()
        kept = sum(type(each) is Oracle for each in gc.get_objects())
        with (tmp_path / "kept").open("a") as file:
            print(kept, file=file)
        return Subject(torch.neg, torch.neg, call=Call([torch.ones(3)], {}), backward=False)

    subjects = [KernelInvestigation(name, load, device="cpu", effort="quick") for name in "abc"]
    investigate(subjects, workers=1, patience=60, mix_subjects=True)
    first, *later = (tmp_path / "kept").read_text().split()
    assert later == [first, first] and all(each.findings.results for each in subjects)
