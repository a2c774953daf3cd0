"""Calling a kernel, and learning from the reference what to expect of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .. import GRAD_OUTPUT, Kernel
from .cases import Case
from .judge import Expected, roundoff
from .tensors import Placement, generator

Function = Callable[..., Any]


def wants_grad(kernel: Kernel, case: Case, name: str) -> bool:
    # At exact zeros, correct kernels disagree about the gradient of a kink.
    if not kernel.backward or case.family in ("no_grad", "zeros") or kernel.inputs[name].below:
        return False
    return kernel.inputs[name].grad and (case.family != "one_grad" or case.target == name)


def named_outputs(result: Any) -> dict[str, Tensor]:
    if isinstance(result, Tensor):
        return {"output": result}
    items = (
        result.items() if isinstance(result, dict) else enumerate(result) if isinstance(result, tuple | list) else ()
    )
    return {f"output[{key}]": item for key, item in items if isinstance(item, Tensor)}


def snapshot(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}


class Call:
    """One forward pass and then, on request, its backward pass. Only the candidate gets the case's layouts."""

    def __init__(
        self, function: Function, kernel: Kernel, case: Case, values: dict[str, Tensor], device: str, *, laid_out: bool
    ) -> None:
        self.kernel, self.device, self.layout = kernel, device, case if laid_out else None
        self.placements = {name: Placement.of(value, self.layout, name) for name, value in values.items()}
        self.originals = {
            name: self.placements[name].buffer(value, device).requires_grad_(wants_grad(kernel, case, name))
            for name, value in values.items()
        }
        self.given = {name: buffer.clone() for name, buffer in self.originals.items()}
        arguments = {name: self.placements[name].view(buffer) for name, buffer in self.given.items()}
        with torch.set_grad_enabled(case.family != "no_grad"):
            result = function(*arguments.values())
        written = [arguments[name] for name in kernel.in_place if name in arguments]
        self.outputs = named_outputs(written if result is None else result)
        self.results = snapshot(self.outputs)

    def backward(self, upstream: dict[str, Tensor]) -> dict[str, Tensor]:
        """A gradient that does not arrive is zero, as it is to an optimizer."""
        leaves = {name: buffer for name, buffer in self.originals.items() if buffer.requires_grad}
        flowing = [name for name in upstream if self.outputs[name].requires_grad]
        seeds = []
        for name in flowing:
            value, key = upstream[name].to(self.outputs[name].dtype), f"{GRAD_OUTPUT} of {name}"
            self.placements[key] = Placement.of(value, self.layout, GRAD_OUTPUT)
            self.originals[key] = self.placements[key].buffer(value, self.device)
            self.given[key] = self.originals[key].clone()
            seeds.append(self.placements[key].view(self.given[key]))
        outputs = [self.outputs[name] for name in flowing]
        grads = torch.autograd.grad(outputs, list(leaves.values()), seeds, allow_unused=True, materialize_grads=True)
        return snapshot({f"grad of {n}": self.placements[n].view(grad) for n, grad in zip(leaves, grads, strict=True)})

    def changes(self) -> dict[str, str]:
        """For each input and upstream gradient, what was wrongly done to it, or nothing."""
        return {
            name: self.placements[name].change(before, self.given[name], name.split(" of ")[0] in self.kernel.in_place)
            for name, before in self.originals.items()
        }


@dataclass(frozen=True)
class Expectations:
    forward: dict[str, Expected]
    backward: dict[str, Expected]
    upstream: dict[str, Tensor]


def expect(reference: Function, kernel: Kernel, case: Case, values: dict[str, Tensor], device: str) -> Expectations:
    """The reference in float64 is the truth. How far a correct kernel may stray from it is how far the
    reference does: at the dtype under test, and in float64 when its inputs move by one rounding."""
    own = Call(reference, kernel, case, values, device, laid_out=False)
    if not own.outputs:
        raise TypeError("it returned no tensor")
    upstream = {}
    for name, output in own.outputs.items():
        if output.requires_grad and any(buffer.requires_grad for buffer in own.originals.values()):
            shape = [] if case.family == "expanded" else output.shape
            random = torch.randn(shape, generator=generator(case, name))
            upstream[name] = (random + 0.25 * random.sign()).to(output.dtype).expand(output.shape)
    own_grads = own.backward(upstream) if upstream else {}
    source = generator(case, "rounding")

    def in_float64(jitter: float) -> dict[str, Tensor]:
        def widened(value: Tensor) -> Tensor:
            if not value.is_floating_point():
                return value
            nudge = torch.empty(value.shape, dtype=torch.float64).uniform_(-jitter, jitter, generator=source)
            return value.double() * (1 + nudge * roundoff(value.dtype))

        call = Call(reference, kernel, case, {n: widened(v) for n, v in values.items()}, device, laid_out=False)
        return call.results | (call.backward({n: widened(v) for n, v in upstream.items()}) if upstream else {})

    truth = in_float64(0)
    # A large result samples the noise well enough by itself; a scalar needs more draws.
    draws = 6 if min(result.numel() for result in truth.values()) < 64 and case.elements(kernel) < 1 << 16 else 2
    nudged = [in_float64(1) for _ in range(draws)]

    def expected(results: dict[str, Tensor]) -> dict[str, Expected]:
        return {
            name: Expected.of(truth[name], result, [draw[name] for draw in nudged], kernel, case)
            for name, result in results.items()
        }

    return Expectations(expected(own.results), expected(own_grads), upstream)
