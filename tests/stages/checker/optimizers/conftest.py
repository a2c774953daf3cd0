import pytest
import torch

from jobrunner.stages.checker.optimizers import planning


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    """The long runs are most of an audit's time, and no planted fault needs their full length."""
    torch.set_num_threads(1)
    monkeypatch.setattr(planning, "GRADIENT_SCALES", (1e-7, 1.0, 1e6))
    monkeypatch.setattr(planning, "_LONG_STEPS", 12)
    monkeypatch.setattr(planning, "_TRAJECTORY_STEPS", 12)
