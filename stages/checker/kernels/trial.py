"""One call of the candidate or the reference, forward and then backward. The same code observes both."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from . import draws, layouts, modules
from .inputs import GRAD_OUTPUT
from .recipes import DTYPES, seed_of
from .sample import Sample, Script
from .sides import Side
from .space import Space

#: Given a floating-point tensor and its name, returns the one to use.
Convert = Callable[[str, Tensor], Tensor]


def gradient_name(name: str) -> str:
    return f"gradient of {name}"


def parameter_name(name: str) -> str:
    return f"parameter {name}"


def buffer_name(name: str) -> str:
    return f"buffer {name}"


def written_name(name: str) -> str:
    return f"{name} after the call"


def _snapshot(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        return torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    dense = value.detach().to_dense() if value.is_sparse else value.detach()
    return (torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense).to("cpu", copy=True)


def _is_number(value: Any) -> bool:
    return isinstance(value, Tensor | bool | int | float)


def random_state(device: str) -> int:
    """Changes when a call draws random numbers on the device."""
    if device == "cuda":
        return torch.cuda.default_generators[torch.cuda.current_device()].get_offset()
    return hash(tuple(torch.get_rng_state()[:64].tolist()))


class _Seeding(torch.autograd.Function):
    """A scalar that sends these gradients back. Given to `backward` itself, they would make torch import sympy."""

    @staticmethod
    def forward(ctx: Any, seeds: list[Tensor], *outputs: Tensor) -> Tensor:
        ctx.seeds = seeds
        return torch.zeros((), device=outputs[0].device)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.seeds


class Trial:
    """Making one runs the forward pass. Only a trial that is `laid_out` gets the case's layouts, and is watched for
    writes. `dtype` is that of a module, and `seed` that of any random numbers which the call draws."""

    def __init__(
        self,
        space: Space,
        side: Side,
        script: Script,
        *,
        convert: Convert | None = None,
        dtype: torch.dtype | None = None,
        device: str | None = None,
        laid_out: bool = False,
        seed: int = 0,
    ) -> None:
        self.space, self.sample, self.device = space, script.sample, device or space.device
        self._convert, self._laid_out, self._with_backward = convert, laid_out, script.with_backward
        self.watched: dict[str, layouts.Watched] = {}
        weights = {name: self._converted(parameter_name(name), each) for name, each in self.sample.weights.items()}
        self.function = space.sides.function(
            side, self.sample, dtype or DTYPES[self.sample.point.dtype], weights, self.device
        )
        self.leaves, self.arguments = self._arguments(self.sample, self.watched)
        buffers_before = self._prepare_module(script.with_backward)

        torch.default_generator.manual_seed(seed)
        if self.device == "cuda":
            torch.cuda.manual_seed(seed)
        state = random_state(self.device)
        if script.before:
            self._call(script.before, self._arguments(script.before, {})[1])
        result = self._call(self.sample, self.arguments)
        if script.between:
            self._call(script.between, self._arguments(script.between, {})[1])
        self.is_random = random_state(self.device) != state

        self.returned_nothing = result is None
        every = self.sample.outputs_of(result)
        self.outputs = {path: value for path, value in every.items() if _is_number(value)}
        self.opaque = [path for path in every if path not in self.outputs]
        if self.returned_nothing:
            self.outputs = {written_name(name): self.arguments[name] for name in self.written_inputs()}
        self.values = {path: _snapshot(value) for path, value in self.outputs.items()}
        self.buffers = self._buffers()
        self.changed_buffers = [
            name
            for name, now in self.buffers.items()
            if name not in buffers_before or _differ(now, buffers_before[name])
        ]

    def _converted(self, name: str, value: Tensor) -> Tensor:
        return self._convert(name, value) if self._convert and value.is_floating_point() else value

    def _arguments(
        self, sample: Sample, watched: dict[str, layouts.Watched]
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The tensors that gradients are taken of, and their copies that the call gets and may overwrite."""
        leaves, arguments = {}, {}
        for name, value in sample.tensors.items():
            argument = self.space.to_device(name, self._converted(name, value), self.device)
            if self._with_backward and name in sample.wants_grad:
                leaves[name] = argument.requires_grad_()
                argument = argument.clone()
            if self._laid_out:
                view = layouts.placed(argument, *layouts.placement(sample.layout_of(name), argument.shape))
                watched[name] = layouts.Watched(view)
                argument.data = view  # behind autograd's back, so that the gradient keeps the plain shape
            arguments[name] = argument
        return leaves, arguments

    def _prepare_module(self, with_backward: bool) -> dict[str, Tensor]:
        if not self.space.sides.are_modules:
            return {}
        assert isinstance(self.function, nn.Module)
        point = self.sample.point
        wants_grad = with_backward and self.space.subject.backward and not point.of_kind("only_grad")
        for name, parameter in modules.parameters_of(self.function).items():
            parameter.requires_grad_(parameter.requires_grad and wants_grad)
            if parameter.requires_grad:
                self.leaves[parameter_name(name)] = parameter
            if self._laid_out:
                self.watched[parameter_name(name)] = layouts.Watched(parameter.detach())
        return self._buffers()

    def _buffers(self) -> dict[str, Tensor]:
        if not self.space.sides.are_modules:
            return {}
        assert isinstance(self.function, nn.Module)
        return {buffer_name(name): _snapshot(value) for name, value in modules.buffers_of(self.function).items()}

    def _call(self, sample: Sample, arguments: dict[str, Tensor]) -> Any:
        autocast: AbstractContextManager[Any] = nullcontext()
        if self.space.subject.autocast:
            autocast = torch.autocast(self.device, DTYPES[self.space.subject.autocast])
        with torch.set_grad_enabled(sample.point.value_of("call") != "no_grad"), autocast:
            return sample.call(self.function, arguments)

    def written_inputs(self) -> list[str]:
        """Those that differ from what was passed. The trial must not have converted them."""
        if self._convert:
            return list(self.arguments) if self.returned_nothing else []
        return [name for name, given in self.arguments.items() if _differ(given, self.sample.tensors[name])]

    def forward_values(self, written: Collection[str], buffers: Collection[str]) -> dict[str, Tensor]:
        """The outputs, with these inputs and buffers as the call left them."""
        values = {} if self.returned_nothing else dict(self.values)
        values |= {written_name(name): _snapshot(self.arguments[name]) for name in written}
        return values | {name: self.buffers[name] for name in buffers if name in self.buffers}

    def differentiable(self) -> list[str]:
        if not self.leaves:
            return []
        return [path for path, value in self.outputs.items() if isinstance(value, Tensor) and value.requires_grad]

    def backward(self, upstream: Mapping[str, Tensor], *, retain: bool = False) -> dict[str, Tensor]:
        """The gradients that arrive, given one for each of these outputs."""
        outputs, seeds = [], []
        for path, value in upstream.items():
            output = self.outputs[path]
            output = torch.view_as_real(output) if output.is_complex() else output
            seed = self._converted(GRAD_OUTPUT, value).to(output.device, output.dtype, copy=True)
            if self._laid_out:
                seed = layouts.placed(seed, *layouts.placement(self.sample.layout_of(GRAD_OUTPUT), seed.shape))
                self.watched[f"{GRAD_OUTPUT} of {path}"] = layouts.Watched(seed)
            outputs.append(output)
            seeds.append(seed)
        # Not autograd.grad: reentrant checkpoints refuse it, and some kernels add to .grad themselves.
        for leaf in self.leaves.values():
            leaf.grad = None
        if outputs:
            _Seeding.apply(seeds, *outputs).backward(retain_graph=retain)
        return {
            gradient_name(name): _snapshot(leaf.grad) for name, leaf in self.leaves.items() if leaf.grad is not None
        }

    def zero_gradients(self) -> dict[str, Tensor]:
        """What a gradient that does not arrive is to an optimizer."""
        return {gradient_name(name): torch.zeros(leaf.shape, dtype=leaf.dtype) for name, leaf in self.leaves.items()}


def _differ(one: Tensor, other: Tensor) -> bool:
    one = one.detach().cpu()
    if one.shape != other.shape:
        return True
    if one.element_size() == 1:
        one, other = one.float(), other.float()
    return not torch.equal(one, other) and not bool(((one == other) | (one.isnan() & other.isnan())).all())


def upstream_draw(sample: Sample) -> Callable[[list[int], int], Tensor]:
    return draws.constant_upstream if sample.layout_of(GRAD_OUTPUT) == "expanded" else draws.upstream


def upstream_for(trial: Trial) -> dict[str, Tensor]:
    """Rounded to the case's dtype, so that every trial starts from the same numbers."""
    point, draw = trial.sample.point, upstream_draw(trial.sample)
    return {
        path: draw(list(trial.values[path].shape), seed_of(trial.space.seed, path)).to(DTYPES[point.dtype])
        for path in trial.differentiable()
        if point.value_of("only_output") in (None, path) and trial.values[path].numel()
    }
