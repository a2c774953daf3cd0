"""Optimizers in the stage: faults across variants, a process that dies, and what a user is left with."""

import subprocess
import sys

import pytest

from support import planted_optimizers
from support.workspace import Workspace

ADAMW = {"candidate": f"{planted_optimizers.__file__}:AdamW", "reference": "torch.optim:AdamW"}
LOSSY = {"candidate_options": {"fault": "lossy_checkpoint"}}


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("optimizers"))
    variants = {"a": LOSSY, "b": LOSSY, "dies": {"candidate_options": {"fault": "segfaults"}}}
    optimizers = {"adamw": {**ADAMW, "variants": variants}, "typo": {"candidate": "torch.optim:AdamV"}}
    known = {"resume/*": {"reason": "checkpoints are lossy", "outcome": "wrong"}}
    ws.job({"name": "equivalence", "with": {"optimizers": optimizers, "device": "cpu"}, "known": known})
    assert ws.run() == 1
    return ws


def fault_of(audit, check):
    (fault,) = [fault for fault in audit.record("equivalence")["faults"] if check in fault["checks"]]
    return fault


def test_variants_with_one_cause_share_one_fault(audit):
    fault = fault_of(audit, "resume/adamw-a")
    assert (fault["checks"], fault["known"]) == (["resume/adamw-a", "resume/adamw-b"], "checkpoints are lossy")


def test_a_segfault_costs_one_case_and_its_script_outlives_it(audit):
    assert {name for name in audit.failing("equivalence") if name.endswith("dies")} == {"sizes/adamw-dies"}
    fault = fault_of(audit, "sizes/adamw-dies")
    assert fault["severity"] == "crash" and "SIGSEGV" in fault["title"]
    script = audit.folder / "out" / fault["reproducer"]
    assert subprocess.run([sys.executable, script], capture_output=True).returncode == 1


def test_a_misspelt_optimizer_is_named(audit):
    assert "did you mean" in audit.record("equivalence")["checks"]["finished/typo"]["detail"]


def test_the_error_is_charted_and_sketched(audit):
    record = audit.record("equivalence")
    lines = record["charts"]["Update error against gradient scale"]["lines"]
    assert len(lines["adamw-a"]) == 8
    assert all(f"tolerance of {name}" in lines for name in lines if not name.startswith("tolerance"))
    assert record["metrics"]["adamw-a.update_error"]["value"] < 1e-5 and record["sketches"]["adamw-a"]
