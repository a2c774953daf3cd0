"""Finding where a NaN or an infinity first appears, and replaying the batch that made it."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from jobrunner.api import Failed

from ..workload.learner import Batch, Learner

_KEYS = {"arm", "seed", "step", "state", "batches"}


def _flaw(value: Any) -> str | None:
    for tensor in tree_leaves(value):
        if isinstance(tensor, Tensor) and tensor.is_floating_point() and not tensor.isfinite().all():
            return "NaN" if tensor.isnan().any() else "infinity"
    return None


def first_among(named: Iterable[tuple[str, Any]], kind: str) -> str | None:
    return next((f"{flaw} in {kind} {name}" for name, value in named if (flaw := _flaw(value))), None)


def first_bad_tensor(learner: Learner, batches: Sequence[Batch]) -> str | None:
    """Runs the batches eagerly and looks at each module's output and each gradient. Changes no weight."""
    model, found = learner.model, list[str]()

    def look(what: str, *seen: Any) -> None:
        if not found and (flaw := _flaw(seen[-1])):
            found.append(f"{flaw} in {what}")

    if bad_weight := first_among(model.named_parameters(), "the weight"):
        return bad_weight
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    for name, module in model.named_modules():
        module.register_forward_hook(partial(look, f"the output of {name}" if name else "the loss"))
    for name, weight in trained.items():
        weight.register_hook(partial(look, f"the gradient of {name}"))
    for batch in batches:
        look("the batch", batch)
        loss = learner.loss(batch, eager=True) / len(batches)
        gradients = torch.autograd.grad(loss, list(trained.values()), allow_unused=True)
        look("the gradients' norm", torch.nn.utils.get_total_norm([each for each in gradients if each is not None]))
    return found[0] if found else None


@torch.no_grad()
def restore(learner: Learner, state: dict[str, Tensor]) -> None:
    for name, tensor in (*learner.model.named_parameters(), *learner.model.named_buffers()):
        if name in state and state[name].shape == tensor.shape:
            tensor.copy_(state[name])
        elif isinstance(tensor, torch.nn.Parameter):
            raise Failed(
                f"the saved weights have no {name} of shape {tuple(tensor.shape)}; use the job that saved them"
            )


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
