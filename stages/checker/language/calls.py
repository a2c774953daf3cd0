"""The ways to call a model that the relations share. Reproducers quote these functions, so they use only torch."""

from typing import Any

import torch
from torch import Tensor


def draw_tokens(vocabulary: int, special: list[int], shape: list[int], seed: int) -> Tensor:
    ordinary = torch.tensor([token for token in range(vocabulary) if token not in special])
    return ordinary[torch.randint(len(ordinary), shape, generator=torch.Generator().manual_seed(seed))]


def move_constants(model: Any) -> None:
    """Weights that are all ones or all zeros would hide being ignored, and a gate of 0 all that is behind it."""
    source = torch.Generator().manual_seed(0)
    for weight in model.parameters():
        if weight.is_floating_point() and weight.numel() and weight.min() == weight.max():
            spread = 0.1 * (abs(weight.max().item()) or 1)
            weight.data = weight.data + (spread * torch.randn(weight.shape, generator=source)).to(weight)


def comparable(scores: Tensor) -> Tensor:
    """A token that is ruled out has the least number as its logit, which would drown all the others."""
    return scores.detach().float().masked_fill(scores < -30000, 0)


def logits(model: Any, tokens: Tensor, **arguments: Any) -> Tensor:
    with torch.no_grad():
        return comparable(model(input_ids=tokens, **arguments).logits)


def padding_mask(tokens: Tensor) -> Tensor:
    """The first row begins with padding. Of several, the last ends with some."""
    mask, length = torch.ones_like(tokens), tokens.shape[1]
    mask[0, : max(1, length // 3)] = 0
    mask[1:][-1:, length - length // 4 :] = 0
    return mask


def decoded(model: Any, tokens: Tensor, mask: Tensor, prompt: int) -> Tensor:
    """The logits from which `generate` chooses each token after the prompt. It is made to choose the given ones."""

    def force(so_far: Tensor, scores: Tensor) -> Tensor:
        return torch.full_like(scores, -torch.inf).scatter(1, tokens[:, so_far.shape[1], None], 0)

    result = model.generate(
        input_ids=tokens[:, :prompt],
        **({} if mask.all() else {"attention_mask": mask[:, :prompt]}),
        max_new_tokens=tokens.shape[1] - prompt,
        do_sample=False,
        num_beams=1,
        num_return_sequences=1,
        use_cache=True,
        logits_processor=[force],
        output_logits=True,
        return_dict_in_generate=True,
    )
    return comparable(torch.stack(result.logits, 1))


def take_gradients(model: Any) -> Tensor:
    """A row of 64 random projections for each parameter, which keep its relative error and take no memory."""
    rows, source = [], torch.Generator().manual_seed(0)
    for weight in model.parameters():
        matrix = torch.atleast_2d(torch.zeros_like(weight) if weight.grad is None else weight.grad.to_dense())
        matrix, weight.grad = matrix.flatten(1).float(), None
        left, right = (torch.randn(size, 8, generator=source).to(matrix) for size in matrix.shape)
        rows.append((left.T @ matrix @ right).flatten().cpu())
    return torch.stack(rows)


def distance(found: Tensor, expected: Tensor, is_coarse: bool) -> float:
    """The error of the worst position or parameter, relative to the size of a usual one.

    In 16 bits the worst quarter is left out, since a rounding there often sends a token to another expert.
    """
    if found.shape != expected.shape or not (found - expected).isfinite().all():
        return torch.inf
    found, expected = (torch.atleast_2d(each).flatten(0, -2).double() for each in (found, expected))
    errors = (found - expected).norm(dim=1) / expected.square().sum(1).mean().sqrt().clamp_min(1e-300)
    return (errors.quantile(0.75) if is_coarse else errors.max()).item()
