"""Auditing the planted optimizers in this process."""

import sys
from unittest import mock

import torch

from jobrunner.job.loader import shipped_jobs
from jobrunner.sdk.refs import load_file
from jobrunner.testing import check_optimizer
from support import planted_optimizers

FLASHSIM = load_file(shipped_jobs()["flashoptim"].with_name("flashsim.py"))
#: Varying the options is half of an audit's time, so a test that needs it passes `vary={}`.
NO_OPTIONS = {option: [] for option in ("lr", "betas", "eps", "weight_decay", "amsgrad", "maximize")}


def audit(fault=None, candidate=planted_optimizers.AdamW, reference=torch.optim.AdamW, **settings):
    if reference is torch.optim.AdamW:
        settings.setdefault("vary", NO_OPTIONS)
    if fault:
        settings["candidate_options"] = {"fault": fault}
    if candidate is FLASHSIM.AdamW:
        settings.setdefault("options", {"weight_decay": 0.1})
    return check_optimizer(candidate, reference, device="cpu", **settings)


def failing(report):
    """Without the optimizer's name."""
    return {name.rpartition("/")[0] for name, check in report.checks.items() if not check.ok}


def exit_code(script):
    """In this process, which saves an import of torch."""
    with mock.patch.multiple(sys, excepthook=sys.excepthook, argv=["script.py"], path=list(sys.path)):
        try:
            exec(script, {"__name__": "__main__"})
        except SystemExit as end:
            return end.code if isinstance(end.code, int) else 1
    return 0
