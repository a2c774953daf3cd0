"""Calls a job's candidate in plain torch, without the checker. benchmarks/faults.py runs it on each release.

`by_hand.py JOB` makes the job's ordinary call. `by_hand.py JOB PAIR` makes the call that shows the pair's bug, and
prints the relative error against the job's reference, or the exception.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from pairs import kernel_calls, optimizer_calls
from pairs.catalog import read_yaml
from pairs.kernel_calls import Call, CallMaker
from torch import Tensor
from torch.utils import _pytree as pytree

from jobrunner.sdk import refs

MESSAGE_LENGTH = 140


def load(job_file: Path, role: str) -> Any:
    """The job's candidate or reference. A module comes built, with seeded weights."""
    settings = read_yaml(job_file)["stages"][0]["with"]
    kind = next(key for key in ("kernels", "modules", "optimizers") if key in settings)
    ref = settings[kind][job_file.stem][role]
    loaded = refs.load(str(job_file.parent / ref) if ".py:" in ref else ref)
    if kind != "modules":
        return loaded
    module = loaded()
    torch.manual_seed(0)
    for _, parameter in sorted(module.named_parameters()):
        torch.nn.init.normal_(parameter)
    return module


def ordinary_call(job_file: Path) -> CallMaker:
    return kernel_calls.ORDINARY[f"{job_file.parent.name}/{job_file.stem}"]


def seeded(make_call: CallMaker) -> Call:
    torch.manual_seed(0)
    return make_call()


def learned_tensors(call: Call) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(call) if isinstance(leaf, Tensor) and leaf.requires_grad]


def outputs_of(function: Any, call: Call, device: str) -> list[Tensor]:
    # Copies, because a kernel may overwrite its inputs.
    args, kwargs = pytree.tree_map_only(Tensor, lambda tensor: tensor.to(device, copy=True), call)
    return [leaf for leaf in pytree.tree_leaves(function(*args, **kwargs)) if isinstance(leaf, Tensor)]


def outputs_and_gradients(function: Any, make_call: CallMaker, device: str) -> tuple[list[Tensor], list[Tensor]]:
    """The upstream gradient is random, and the same for every function."""
    call = seeded(make_call)
    outputs, learned = outputs_of(function, call, device), learned_tensors(call)
    before_backward = [output.detach().clone() for output in outputs]
    if not learned:
        return before_backward, []
    generator = torch.Generator().manual_seed(1)
    upstream = [torch.randn(output.shape, generator=generator).to(output) for output in outputs]
    return before_backward, list(torch.autograd.grad(outputs, learned, upstream))


def trigger(subject: Any, pair: str, device: str) -> list[Tensor]:
    if pair in kernel_calls.TRIGGERS:
        outputs, gradients = outputs_and_gradients(subject, kernel_calls.TRIGGERS[pair], device)
        return outputs + gradients
    torch.manual_seed(0)
    return [optimizer_calls.TRIGGERS[pair](subject)]


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:MESSAGE_LENGTH]}"


def confirm(job_file: Path, pair: str, device: str) -> str:
    if pair not in kernel_calls.TRIGGERS and pair not in optimizer_calls.TRIGGERS:
        return "no call written"
    candidate, expected = load(job_file, "candidate"), trigger(load(job_file, "reference"), pair, device)
    try:
        results = trigger(candidate, pair, device)
    except Exception as error:
        return describe(error)
    errors = [
        ((result - truth).norm() / truth.norm().clamp_min(1e-30)).cpu()
        for result, truth in zip(results, expected, strict=True)
    ]
    return f"{torch.stack(errors).max():.2g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=Path)
    parser.add_argument("pair", nargs="?")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    if args.pair:
        print(confirm(args.job, args.pair, args.device))
    else:
        outputs_and_gradients(load(args.job, "candidate"), ordinary_call(args.job), args.device)


if __name__ == "__main__":
    main()
