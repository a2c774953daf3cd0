"""When a scan proves its faults."""

from collections import Counter

import torch

from jobrunner.stages.checker.core.allowance import FOR_EVERY_SUBJECT
from jobrunner.stages.checker.core.investigation import run_here
from jobrunner.stages.checker.kernels.entries import Run
from jobrunner.stages.checker.kernels.investigation import KernelInvestigation
from jobrunner.stages.checker.kernels.subject import Call, Subject
from jobrunner.stages.checker.kernels.suspects import Standard


def has_an_early_and_a_late_fault(x):
    wide_and_strided = x.shape[1] > 100 and x.storage_offset()
    return x * (2 if torch.is_grad_enabled() else 3) + bool(wide_and_strided)


class Traced(KernelInvestigation):
    def __init__(self, standard):
        subject = Subject(has_an_early_and_a_late_fault, call=Call([torch.randn(5, 24)], {}), backward=False)
        super().__init__("k", lambda: subject, device="cpu", effort="quick", standard=standard, strict=False)
        self.steps = []
        self.findings.on_fault = lambda _: self.steps.append("fault")

    def hear(self, task, reply):
        is_resized = isinstance(task.request, Run) and task.tier > FOR_EVERY_SUBJECT
        self.steps.append("proof" if task.fresh else "later case" if is_resized else "other")
        super().hear(task, reply)


def test_a_fault_of_the_first_cases_is_proven_and_reported_before_the_rest_and_by_one_namesake_only():
    standard = Standard(confirm=True, is_isolated=False)
    first, second = Traced(standard), Traced(standard)
    run_here(first)
    run_here(second)
    assert first.steps.index("proof") < first.steps.index("fault") < first.steps.index("later case")
    assert (first.steps.count("proof"), second.steps.count("proof")) == (2, 0)
    for each in (first, second):
        early, late = each.findings.faults
        assert (early.needs, len(late.needs)) == (["gradients are switched off"], 2)
        failures = [result for result in each.findings.results if result.failed]
        assert {failure.fault for failure in failures} == {early.key, late.key}
        assert set(Counter((failure.check, failure.case) for failure in failures).values()) == {1}
