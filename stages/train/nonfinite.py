"""Finding where a NaN or an infinity first appears."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from jobrunner.api import Failed

from ..internals.dispatch import pytree
from ..workload.learner import Batch, Learner


def _flaw(value: Any) -> str | None:
    for tensor in pytree.tree_leaves(value):
        if isinstance(tensor, Tensor) and tensor.is_floating_point() and not tensor.isfinite().all():
            return "NaN" if tensor.isnan().any() else "infinity"
    return None


def first_bad_weight(model: torch.nn.Module) -> str | None:
    for name, weight in model.named_parameters():
        if flaw := _flaw(weight):
            return f"{flaw} in the weight {name}"
    return None


def first_bad_tensor(learner: Learner, batches: Sequence[Batch]) -> str | None:
    """Runs the batches eagerly and looks at each module's output and each gradient. Changes no weight."""
    model = learner.model
    found: list[str] = []

    def look(what: str, *hook_arguments: Any) -> None:
        """Both kinds of hook pass the value to look at last."""
        if found:
            return
        if flaw := _flaw(hook_arguments[-1]):
            found.append(f"{flaw} in {what}")

    if bad_weight := first_bad_weight(model):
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
