"""The ordinary values of each kind of tensor. They are drawn on the CPU, so that every device sees the same numbers.

Reproducers quote these functions, so each is short and uses only torch.
"""

import torch
from torch import Tensor


def normal(shape: list[int], seed: int, mean: float = 0, spread: float = 1) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)) * spread + mean


def uniform(shape: list[int], seed: int, low: float, high: float) -> Tensor:
    return torch.empty(shape).uniform_(low, high, generator=torch.Generator().manual_seed(seed))


def probabilities(shape: list[int], seed: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).softmax(-1)


def log_probabilities(shape: list[int], seed: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).log_softmax(-1)


def unit_rows(shape: list[int], seed: int) -> Tensor:
    return torch.nn.functional.normalize(torch.randn(shape, generator=torch.Generator().manual_seed(seed)), dim=-1)


def choice(shape: list[int], seed: int, values: list[float]) -> Tensor:
    return torch.tensor(values)[torch.randint(len(values), shape, generator=torch.Generator().manual_seed(seed))]


def integers(shape: list[int], seed: int, low: int, below: int) -> Tensor:
    """Both extremes are among them."""
    drawn = torch.randint(low, below, shape, generator=torch.Generator().manual_seed(seed))
    drawn.view(-1)[:1], drawn.view(-1)[-1:] = low, below - 1
    return drawn


def table(
    shape: list[int], seed: int, low: float, high: float, ordered: list[tuple[int, int]], whole: dict[int, list[int]]
) -> Tensor:
    """`whole` has the range of each column of integers. Of an `ordered` pair of columns, the first is the lower."""
    generator = torch.Generator().manual_seed(seed)
    drawn = torch.empty(shape).uniform_(low, high, generator=generator)
    for place, (least, below) in whole.items():
        drawn[..., place] = torch.randint(least, below, shape[:-1], generator=generator)
    for lower, upper in [pair for pair in ordered if max(pair) < shape[-1]] * len(ordered):
        pair = drawn[..., [lower, upper]].aminmax(dim=-1)
        drawn[..., lower], drawn[..., upper] = pair.min, pair.max + (pair.min == pair.max) * (upper in whole)
    return drawn


def mask(shape: list[int], seed: int) -> Tensor:
    """Each row starts true and ends false, so that it hides neither all nor nothing, whichever of the two hides."""
    drawn = torch.rand(shape or [1], generator=torch.Generator().manual_seed(seed)) < 0.7
    drawn[..., -1:], drawn[..., :1] = False, True
    return drawn.view(shape)


def offsets(shape: list[int], seed: int, total: int) -> Tensor:
    """No segment is empty, unless there are more segments than tokens."""
    cuts = torch.randperm(total - 1, generator=torch.Generator().manual_seed(seed))[: max(0, shape[0] - 2)] + 1
    return torch.cat([torch.tensor([0]), cuts.sort().values, torch.full([shape[0] - 1 - len(cuts)], total)])


def constant_upstream(shape: list[int], seed: int) -> Tensor:
    """Not 1, which would hide being ignored. Its sums are exact: equal terms would all round the same way."""
    return torch.full(shape, 0.75)


def upstream(shape: list[int], seed: int) -> Tensor:
    """None is near 0, so that no row's gradient is hidden."""
    drawn = torch.randn(shape, generator=torch.Generator().manual_seed(seed))
    return drawn + 0.25 * drawn.sign()
