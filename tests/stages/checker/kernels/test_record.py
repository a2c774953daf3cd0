"""What a death, or an error on the device, counts as."""

from types import SimpleNamespace

import pytest

from jobrunner.stages.checker.core.cases import Case
from jobrunner.stages.checker.core.investigation import Death, Reply
from jobrunner.stages.checker.kernels.entries import Entry
from jobrunner.stages.checker.kernels.facts import KernelResult

OUTLINE = SimpleNamespace(resized_in=lambda _: {}, dtypes={"fp32": "listed"}, is_unvetted=False)


@pytest.mark.parametrize(
    ("frame", "outcome"),
    [
        ('File "/venv/triton/compiler/compiler.py", line 324 in compile', "not run"),
        ('File "/jobrunner/stages/internals/triton_sharing.py", line 71 in locked', "not run"),
        ('File "/venv/triton/compiler/compiler.py", line 480 in _init_handles', "hung"),
        ('File "/venv/torch/cuda/__init__.py", line 1083 in synchronize', "hung"),
    ],
)
def test_a_slow_compilation_is_no_hang(frame, outcome):
    reply = Reply(
        [KernelResult("forward/k/sizes/fp32", "running", aspect="forward")], Death("stalled", "no progress", frame)
    )
    assert Entry.of(Case("fp32"), reply, OUTLINE).outcome("forward") == outcome


def test_an_illegal_access_is_one_fault_whoever_reports_it():
    errors = [RuntimeError(f"{who}: an illegal memory access") for who in ("CUDA error", "Triton Error [CUDA]")]
    one, other = (KernelResult("", "running").raised(error, "it") for error in errors)
    assert one.is_like(other) and not one.symptom.names_its_cause
