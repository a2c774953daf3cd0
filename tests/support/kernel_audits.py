"""Running the kernel checker in a test's own process."""

import sys
from unittest import mock

import torch

from jobrunner.stages.checker.core.results import Reproducer
from jobrunner.stages.checker.kernels.proving import exit_code_of
from jobrunner.testing import check

ROWS = {"x": ["rows", "width"]}
NORM = {**ROWS, "w": ["width"]}
LABELLED = {"logits": ["rows", "width"], "target": {"shape": ["rows"], "below": "width"}}
FEW_SIZES = {"rows": [13], "width": [96, 7]}


def quick(candidate, reference=None, **keys):
    torch.set_num_threads(1)
    return check(candidate, reference, **{"effort": "quick", "dtypes": "fp32", "device": "cpu", **keys})


def failing(report):
    """Check names without the subject's."""
    return {name.replace(f"/{report.name}", "") for name, check in report.checks.items() if not check.ok}


def titles(report):
    return [fault.title.removeprefix(f"{report.name}: ") for fault in report.faults]


def exit_code(fault, **renamed):
    """Of its reproducer, with these functions imported in place of others."""
    script = fault.reproducer.script
    for old, new in renamed.items():
        script = script.replace(f"import {old} as candidate", f"import {new} as candidate")
    assert len(script.splitlines()) <= 60 and "jobrunner" not in script
    with mock.patch.multiple(sys, argv=[], excepthook=sys.excepthook, path=list(sys.path)), torch.enable_grad():
        try:
            return exit_code_of(Reproducer(script, fault.reproducer.tensors))
        finally:
            torch._C._set_deterministic_algorithms(False)
