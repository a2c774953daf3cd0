"""Faults of torch-optimi 0.3.3."""

import torch
from harness import Verdict, compare, main, must_not_raise
from torch.nn import Parameter


def sgd_group_without_gradients() -> Verdict:
    """`SGD(foreach=True)` raises when a group has no gradients."""
    import optimi

    used, unused = Parameter(torch.ones(4)), Parameter(torch.ones(4))
    used.grad = torch.ones(4)
    optimizer = optimi.SGD([{"params": [used]}, {"params": [unused]}], lr=0.1, momentum=0.9, foreach=True)
    return must_not_raise(optimizer.step, RuntimeError)


def sgd_changes_gradient() -> Verdict:
    """SGD adds weight decay to the caller's gradient."""
    import optimi

    weight = Parameter(torch.ones(4))
    weight.grad = torch.ones(4)
    optimi.SGD([weight], lr=0.1, weight_decay=0.5).step()
    return compare(weight.grad, torch.ones(4), "the gradient as it was")


if __name__ == "__main__":
    main([sgd_group_without_gradients, sgd_changes_gradient], devices=["cpu"])
