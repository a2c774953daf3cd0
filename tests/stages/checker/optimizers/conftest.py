import pytest
import torch

from jobrunner.stages.checker.optimizers.relations import accuracy


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    """The long runs are most of an audit's time, and no planted fault needs their full length."""
    torch.set_num_threads(1)
    monkeypatch.setattr(accuracy, "GRADIENT_SCALES", (1e-7, 1.0, 1e6))
    monkeypatch.setattr(accuracy, "_LONG_STEPS", 12)
    monkeypatch.setattr(accuracy, "_TRAJECTORY_STEPS", 12)
