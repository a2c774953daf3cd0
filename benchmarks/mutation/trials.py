"""Random calls of a kernel and random trainings with an optimizer. They share no code with the checker."""

import random
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

SCALES = (1.0, 1.0, 1.0, 1.0, 1e-3, 0.1, 8.0, 100.0)
LAYOUTS = ("contiguous", "contiguous", "contiguous", "transposed", "sliced", "strided")


def laid_out(values: Tensor, layout: str) -> Tensor:
    """A copy, which in some layouts is a view into a larger buffer."""
    if layout == "transposed" and values.ndim >= 2:
        return values.mT.clone(memory_format=torch.contiguous_format).mT
    if layout in ("sliced", "strided") and values.ndim:
        width = values.shape[-1]
        buffer = values.new_ones(*values.shape[:-1], 2 * width + 1)
        return (buffer[..., 1 : width + 1] if layout == "sliced" else buffer[..., 1::2]).copy_(values)
    return values.clone()


def nudged(values: Tensor, by: float) -> Tensor:
    """In float64, with each element moved by up to this share."""
    noise = torch.rand(values.shape, dtype=torch.float64, generator=torch.Generator().manual_seed(values.numel()))
    return values.double() * (1 + by * (2 * noise - 1))


def _as_given(values: Tensor) -> Tensor:
    return values


@dataclass(frozen=True)
class Call:
    inputs: Mapping[str, Tensor | None]
    layouts: Mapping[str, str]
    wants_grad: list[str]
    options: Mapping[str, Any]
    dtype: torch.dtype
    autocast: bool = False

    def arguments(self, convert: Callable[[Tensor], Tensor] = _as_given) -> dict[str, Any]:
        made: dict[str, Any] = dict(self.inputs)
        for name, values in self.inputs.items():
            if values is not None:
                values = convert(values) if values.is_floating_point() else values
                made[name] = laid_out(values, self.layouts[name]).requires_grad_(name in self.wants_grad)
        return made

    def run(self, function: Callable[..., Any], convert: Callable[[Tensor], Tensor] = _as_given) -> dict[str, Tensor]:
        """The outputs and gradients, and the inputs as the call left them."""
        arguments = self.arguments(convert)
        with torch.autocast("cpu", enabled=self.autocast):
            returned = function(*arguments.values(), **self.options)
        outputs = returned if isinstance(returned, tuple) else (returned,)
        results = {f"output {at}": output.detach().clone() for at, output in enumerate(outputs)}
        if self.wants_grad:
            generator = torch.Generator().manual_seed(0)
            draws = [torch.randn(output.shape, generator=generator).to(self.dtype) for output in outputs]
            upstream = [
                laid_out(convert(draw).to(output), self.layouts["upstream"])
                for draw, output in zip(draws, outputs, strict=True)
            ]
            leaves = [arguments[name] for name in self.wants_grad]
            used = [at for at, output in enumerate(outputs) if output.requires_grad]
            grads = torch.autograd.grad(
                [outputs[at] for at in used], leaves, [upstream[at] for at in used], materialize_grads=True
            )
            results |= {f"gradient of {name}": grad for name, grad in zip(self.wants_grad, grads, strict=True)}
            results |= {f"upstream gradient {at}": grad for at, grad in enumerate(upstream)}
        return results | {f"input {name}": value.detach() for name, value in arguments.items() if value is not None}


@dataclass(frozen=True)
class Training:
    weights: list[Tensor]
    gradients: list[list[Tensor | None]]  # by step and parameter
    layout: str
    options: Mapping[str, Any]
    last_group: Mapping[str, Any]  # the options of the last parameter
    decay: float  # of the learning rate, in each step
    dtype: torch.dtype = torch.float32

    def run(self, build: Callable[..., Any], convert: Callable[[Tensor], Tensor] = _as_given) -> dict[str, Tensor]:
        """The updates, and the last gradients as the step left them."""
        starts = [convert(weight) for weight in self.weights]
        params = [laid_out(start, self.layout).requires_grad_() for start in starts]
        optimizer = build([{"params": params[:-1]}, {"params": params[-1:], **self.last_group}], **self.options)
        for gradients in self.gradients:
            for param, gradient in zip(params, gradients, strict=True):
                param.grad = None if gradient is None else convert(gradient).clone()
            optimizer.step()
            for group in optimizer.param_groups:
                group["lr"] *= self.decay
        results = {f"update {at}": param.detach() - starts[at] for at, param in enumerate(params)}
        return results | {f"gradient {at}": param.grad for at, param in enumerate(params) if param.grad is not None}


def _described(module: ModuleType) -> dict[str, dict[str, Any]]:
    return {name: entry if isinstance(entry, dict) else {"shape": entry} for name, entry in module.INPUTS.items()}


def _size_names(module: ModuleType) -> list[str]:
    shapes = " ".join(str(size) for entry in _described(module).values() for size in entry["shape"])
    return list(dict.fromkeys(re.findall("[a-z_]+", shapes)))


def _differentiable(module: ModuleType, inputs: Mapping[str, Tensor | None]) -> list[str]:
    floating = [name for name, values in inputs.items() if values is not None and values.is_floating_point()]
    return [name for name in floating if _described(module)[name].get("grad", getattr(module, "BACKWARD", True))]


def _ordinary_values(entry: Mapping[str, Any], sizes: Mapping[str, int]) -> Tensor:
    shape = [eval(str(size), {}, sizes) for size in entry["shape"]]
    if "below" in entry:
        return torch.randint(eval(str(entry["below"]), {}, sizes), shape)
    if entry.get("dtype") == "bool":
        return torch.rand(shape) < 0.7
    return torch.empty(shape).uniform_(*entry["range"]) if "range" in entry else torch.randn(shape)


def _unusual_values(name: str, entry: Mapping[str, Any], values: Tensor, rng: random.Random) -> Tensor:
    some = torch.rand(values.shape) < rng.choice([0.0, 0.3, 0.3, 1.0])
    if not values.is_floating_point():
        return values.masked_fill(some, rng.choice(entry.get("also", [0])))
    if "range" in entry:
        return values.masked_fill(some, rng.choice(entry["range"])) if rng.random() < 0.2 else values
    values = (values + rng.choice([0] * 8 + [-10, 10])) * rng.choice(SCALES)
    if name == "logits" and rng.random() < 0.3:
        masked = torch.arange(values.shape[-1]) < rng.randrange(values.shape[-1])
        return values.masked_fill(masked.flip(0) if rng.random() < 0.5 else masked, float("-inf"))
    return rng.choice([values] * 8 + [values.round(), values.masked_fill(some, 0)])


def _random_sizes(module: ModuleType, rng: random.Random) -> dict[str, int]:
    names, listed = _size_names(module), getattr(module, "SIZES", {})
    sizes = {name: rng.choice([1, 2, 4, 16, 32, rng.randint(3, 12), rng.randint(3, 40)]) for name in names}
    if rng.random() < 0.4:
        # One long size, which often ends at the edge of a block.
        power = rng.randint(6, 14 if len(names) <= 2 and not listed else 9)
        sizes = {name: min(size, 5) for name, size in sizes.items()}
        sizes[rng.choice(names)] = 2**power + rng.choice([-1, 0, 1, rng.randrange(2**power)])
    if rng.random() < 0.03 and not any(entry.get("below") == names[0] for entry in _described(module).values()):
        sizes[names[0]] = 0
    return sizes | {name: rng.choice(choices) for name, choices in listed.items()}


def _random_options(module: ModuleType, rng: random.Random) -> dict[str, Any]:
    return {name: rng.choice(values) for name, values in module.OPTIONS.items()}


def ordinary_options(module: ModuleType) -> dict[str, Any]:
    return {name: values[0] for name, values in module.OPTIONS.items()}


def ordinary_call(module: ModuleType, device: str = "cpu") -> Call:
    """What a library's own test would try: round sizes, normal values, fp32 and the usual options."""
    torch.manual_seed(0)
    sizes = {name: 8 * 2**at for at, name in enumerate(_size_names(module))}
    inputs = {name: _ordinary_values(entry, sizes).to(device) for name, entry in _described(module).items()}
    layouts = dict.fromkeys([*inputs, "upstream"], "contiguous")
    return Call(inputs, layouts, _differentiable(module, inputs), ordinary_options(module), torch.float32)


def random_call(module: ModuleType, dtypes: list[torch.dtype], seed: int) -> Call:
    rng = random.Random(seed)
    torch.manual_seed(seed)
    sizes, dtype = _random_sizes(module, rng), rng.choice([torch.float32, *dtypes])
    inputs: dict[str, Tensor | None] = {}
    for name, entry in _described(module).items():
        values = _unusual_values(name, entry, _ordinary_values(entry, sizes), rng)
        is_absent = entry.get("optional") and rng.random() < 0.3
        inputs[name] = None if is_absent else values.to(dtype) if values.is_floating_point() else values
    layouts = {name: rng.choice(LAYOUTS) for name in [*inputs, "upstream"]}
    wants_grad = [name for name in _differentiable(module, inputs) if rng.random() < 0.85]
    autocast = dtype == torch.float32 and rng.random() < 0.1
    return Call(inputs, layouts, wants_grad, _random_options(module, rng), dtype, autocast)


def ordinary_training(module: ModuleType, device: str = "cpu") -> Training:
    torch.manual_seed(0)
    weights = [torch.randn(16, 32).to(device), torch.randn(32).to(device)]
    gradients: list[list[Tensor | None]] = [[torch.randn_like(weight) for weight in weights] for _ in range(10)]
    return Training(weights, gradients, "contiguous", ordinary_options(module), {}, 1.0)


def random_training(module: ModuleType, seed: int) -> Training:
    rng = random.Random(seed)
    torch.manual_seed(seed)
    weights = [torch.randn(rng.randint(1, 20), rng.randint(1, 20)) * rng.choice([1, 0.02]) for _ in range(2)]
    scale, absent = rng.choice([1e-6, 1e3, *SCALES]), rng.choice([0, 0, 0.3])
    gradients = [
        [
            None if rng.random() < absent else torch.randn_like(each) * scale * rng.choice([0, 1, 1, 3])
            for each in weights
        ]
        for _ in range(rng.choice([1, 3, 10, 30]))
    ]
    options, last_group = _random_options(module, rng), rng.choice([{}, _random_options(module, rng)])
    return Training(weights, gradients, rng.choice(LAYOUTS), options, last_group, rng.choice([1.0, 0.9]))
