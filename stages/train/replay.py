"""Saving the step that was not finite, and running it again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from jobrunner.api import Failed

from ..workload import build
from ..workload.learner import Batch, Learner
from . import nonfinite
from .settings import Params
from .stepper import seed_step, set_determinism

_KEYS = {"arm", "seed", "step", "state", "batches"}


def save(path: Path, arm: str, seed: int, step: int, state: dict[str, Tensor], batches: Sequence[Batch]) -> None:
    torch.save({"arm": arm, "seed": seed, "step": step, "state": state, "batches": list(batches)}, path)


def load(path: str, device: str) -> dict[str, Any]:
    if not Path(path).is_file():
        raise Failed(f"there is no replay file {Path(path).absolute()}")
    try:
        saved = torch.load(path, map_location=device, weights_only=True)
    except Exception as error:  # zip, pickle and OS errors
        raise Failed(f"{path} is cut short or is not a replay file ({type(error).__name__})") from None
    if not isinstance(saved, dict) or saved.keys() != _KEYS:
        raise Failed(f"{path} is not a replay file")
    return saved


def replay(params: Params, vocab: int, device: str) -> tuple[str, str | None]:
    """Which step was saved, and the first bad tensor on running it again."""
    assert params.replay
    set_determinism(params)
    saved = load(params.replay, device)
    if saved["arm"] not in params.arms:
        raise Failed(f"{params.replay} is of the arm {saved['arm']}, which this stage does not have")
    arm = params.arms[saved["arm"]]
    model = build.new_model(params, vocab, saved["seed"], device)
    build.cast_weights(model, arm.dtype)
    learner = Learner(model, params, arm, device)
    nonfinite.restore(learner, saved["state"])
    seed_step(saved["seed"], saved["step"], device)
    return f"step {saved['step']} of {saved['arm']}", nonfinite.first_bad_tensor(learner, saved["batches"])
