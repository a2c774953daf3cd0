"""One call of the candidate or the reference, forward and then backward. No other code of the checker calls either."""

import random
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ....internals import global_state
from ....internals.launches import Launches
from ..arguments.arguments import Arguments
from ..arguments.recipes import seed_of
from ..sources import modules
from ..sources.sides import Side
from .memory import Watched, dense_strides, placed
from .tensors import TensorId
from .variation import variations_of

if TYPE_CHECKING:
    from ..arguments.space import Space

Values = dict[TensorId, Tensor]
#: Given a floating-point tensor, returns the one to use.
Convert = Callable[[TensorId, Tensor], Tensor]


def _snapshot(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        return torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    dense = value.detach().to_dense() if value.is_sparse else value.detach()
    return (torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense).to("cpu", copy=True)


def differ(one: Tensor, other: Tensor) -> bool:
    one = one.detach().cpu()
    if one.shape != other.shape:
        return True
    if one.element_size() == 1:
        one, other = one.float(), other.float()
    return not torch.equal(one, other) and not bool(((one == other) | (one.isnan() & other.isnan())).all())


def call_seed(seed: int, draw: int = 0) -> int:
    """For the random numbers of a call. It is no usual seed, so that a call which sets its own is noticed."""
    return 100_000 + seed_of(seed, "call", draw)


def _random_state(device: str, numpy_random: Any) -> tuple[Any, ...]:
    """Changes when a call draws random numbers, or a seed for a kernel."""
    offset = torch.cuda.default_generators[torch.cuda.current_device()].get_offset() if device == "cuda" else 0
    return offset, torch.get_rng_state()[:64].tolist(), random.getstate(), numpy_random and numpy_random.get_state()[2:]


class _Seeding(torch.autograd.Function):
    """A scalar that sends these gradients back. Given to `backward` itself, they would make torch import sympy."""

    @staticmethod
    def forward(ctx: Any, seeds: list[Tensor], *outputs: Tensor) -> Tensor:
        ctx.seeds = seeds
        return torch.zeros((), device=outputs[0].device)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.seeds


class Execution:
    """A call, as `execute` has begun it. Variations may change `function`, `given`, `returned` and `seeds`."""

    def __init__(
        self,
        space: "Space",
        side: Side,
        arguments: Arguments,
        *,
        launches: Launches | None = None,
        with_backward: bool = True,
        convert: Convert | None = None,
        wide: torch.dtype | None = None,
        device: str | None = None,
        mode: AbstractContextManager[Any] | None = None,
    ) -> None:
        """The call under test has `launches`. It gets the silent variations too, and is watched for stray writes.

        A call that is to give the truth has a `wide` dtype for its module, and runs without autocast.
        A `mode` sees the operations of both passes, and none of ours.
        """
        self.space, self.arguments, self.device = space, arguments, device or space.device
        self.launches, self.is_tested = launches or Launches(), launches is not None
        self.is_watched = self.is_tested
        self.watched: dict[TensorId, Watched] = {}
        self.changed_state: list[str] = []
        self._mode = mode or nullcontext()
        self._convert, self._wide, self._with_backward = convert, wide, with_backward
        every = variations_of(arguments.case)
        self._variations = [each for each in every if self.is_tested or not each.is_silent(space.outline)]
        self._shared_names = {own: name for name, own in space.sides.renamed(side, arguments.build_options).items()}

        weights = {name: self._converted(TensorId("parameter", name), each) for name, each in arguments.weights.items()}
        dtype = wide or arguments.dtype
        self.function = space.sides.function(side, arguments.build_options, weights, dtype, self.device)
        self.leaves: Values = {}
        self.given = self.copies_of(arguments, self.leaves)
        for name, parameter in self.parameters().items():
            parameter.requires_grad_(parameter.requires_grad and with_backward and arguments.trains_parameters)
            if parameter.requires_grad:
                self.leaves[name] = parameter

    def _converted(self, name: TensorId, value: Tensor) -> Tensor:
        return self._convert(name, value) if self._convert and value.is_floating_point() else value

    def copies_of(self, arguments: Arguments, leaves: Values) -> dict[str, Tensor]:
        """Tensors that a call may overwrite. Those that their gradients arrive in are added to `leaves`."""
        given = {}
        for name, value in arguments.tensors.items():
            copy = self.space.to_device(name, self._converted(TensorId("input", name), value), self.device)
            if self._with_backward and name in arguments.wants_grad:
                leaves[TensorId("input", name)] = copy.requires_grad_()
                copy = copy.clone()
            if self.is_tested:  # behind autograd's back, so that the gradient keeps the plain shape
                copy.data = placed(copy, dense_strides(copy.shape), 0, arguments.surroundings)
            given[name] = copy
        return given

    def _of_module(self, kind: Any, listing: Callable[[nn.Module], Mapping[str, Tensor]]) -> Values:
        found = listing(self.function) if self.space.sides.are_modules and isinstance(self.function, nn.Module) else {}
        return {TensorId(kind, self._shared_names.get(name, name)): value for name, value in found.items()}

    def parameters(self) -> Values:
        return self._of_module("parameter", modules.parameters_of)

    def _buffers(self) -> Values:
        return {name: _snapshot(value) for name, value in self._of_module("buffer", modules.buffers_of).items()}

    @contextmanager
    def _observed(self) -> Iterator[None]:
        """Whatever the call under test changes of torch is noted, and put back before the other side runs."""
        state = global_state.kept(self.changed_state) if self.is_tested else nullcontext()
        with self.launches.watching(self.function if self.is_tested else None), state, self._mode:
            yield

    def invoke(self, arguments: Arguments, given: Mapping[str, Tensor]) -> Any:
        with ExitStack() as stack:
            if arguments.autocast and not self._wide:
                stack.enter_context(torch.autocast(self.device, arguments.arithmetic))
            stack.enter_context(self._observed())
            return arguments.call(self.function, given)

    def forward(self, seed: int) -> None:
        buffers_before = self._buffers()
        random.seed(seed)
        numpy_random = sys.modules.get("numpy.random") if self.space.subject.is_plain_torch else None
        if numpy_random:
            numpy_random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if self.device == "cuda":
            torch.cuda.manual_seed(seed)
        with ExitStack() as stack:
            stack.enter_context(torch.enable_grad())
            for variation in self._variations:
                stack.enter_context(variation.around_forward(self))
            if self.is_watched:
                inputs = {TensorId("input", name): value for name, value in self.given.items()}
                self.watched = {name: Watched(value.detach()) for name, value in (inputs | self.parameters()).items()}
            state = _random_state(self.device, numpy_random)
            self.returned = self.arguments.outputs_of(self.invoke(self.arguments, self.given))
            self.is_random = _random_state(self.device, numpy_random) != state

        numbers = {path: each for path, each in self.returned.items() if isinstance(each, Tensor | bool | int | float)}
        self.opaque = [path for path in self.returned if path not in numbers]
        self.outputs: dict[TensorId, Any] = {TensorId("output", path): value for path, value in numbers.items()}
        if not self.returned:
            self.outputs = {TensorId("written", name): value for name, value in self.given.items()}
        self.values = {name: _snapshot(value) for name, value in self.outputs.items() if name.kind == "output"}
        self.buffers = self._buffers()
        self.changed_buffers = [
            name
            for name, now in self.buffers.items()
            if name not in buffers_before or differ(now, buffers_before[name])
        ]

    def written_inputs(self) -> list[TensorId]:
        """Those that differ from what was passed, which must not have been converted."""
        passed = self.arguments.tensors
        return [TensorId("written", name) for name, given in self.given.items() if differ(given, passed[name])]

    def forward_values(self, also: Collection[TensorId]) -> Values:
        """The outputs, and these inputs and buffers as the forward pass has left them."""
        written = {name: _snapshot(self.given[name.name]) for name in also if name.kind == "written"}
        return self.values | written | {name: self.buffers[name] for name in also if name in self.buffers}

    def differentiable(self) -> list[TensorId]:
        outputs = self.outputs.items() if self.leaves else ()
        return [name for name, value in outputs if isinstance(value, Tensor) and value.requires_grad]

    def draw_upstream(self, values: Mapping[TensorId, Tensor]) -> Values:
        """For those of these results that take a gradient. It is rounded, so that every call starts from the same."""
        arguments = self.arguments
        names = [
            name for name in self.differentiable() if name in values and arguments.only_output in (None, str(name))
        ]
        drawn = {
            each: arguments.draw_upstream([*values[each].shape], seed_of(arguments.seed, str(each))) for each in names
        }
        return {name: value.to(arguments.arithmetic) for name, value in drawn.items()}

    def backward(self, upstream: Mapping[TensorId, Tensor]) -> Values:
        """The gradients that arrive, given one for each of these outputs."""
        self.roots, self.seeds = [], {}
        for name in filter(self.differentiable().__contains__, upstream):
            output = self.outputs[name]
            self.roots.append(torch.view_as_real(output) if output.is_complex() else output)
            seed = self._converted(TensorId("upstream", str(name)), upstream[name])
            seed = seed.to(output.device, self.roots[-1].dtype, copy=True)
            if self.is_tested:
                seed = placed(seed, dense_strides(seed.shape), 0, self.arguments.surroundings)
            self.seeds[TensorId("upstream", str(name))] = seed
        with ExitStack() as stack:
            for variation in self._variations:
                stack.enter_context(variation.around_backward(self))
            self.watched |= {name: Watched(seed) for name, seed in self.seeds.items() if self.is_watched}
            self.propagate(list(self.seeds.values()))
        arrived = {name: _snapshot(leaf.grad) for name, leaf in self.leaves.items() if leaf.grad is not None}
        weights = self.arguments.weights  # the two sides' may differ in dimensions of size 1
        return {
            name.gradient: each.reshape(weights[name.name].shape) if name.kind == "parameter" else each
            for name, each in arrived.items()
        }

    def propagate(self, seeds: list[Tensor], *, retain: bool = False) -> None:
        # Not autograd.grad: reentrant checkpoints refuse it, and some kernels add to .grad themselves.
        for leaf in self.leaves.values():
            leaf.grad = None
        if seeds:
            with self._observed():
                _Seeding.apply(seeds, *self.roots).backward(retain_graph=retain)

    def zero_gradients(self) -> Values:
        """What a gradient that does not arrive is to an optimizer."""
        return {name.gradient: torch.zeros(leaf.shape, dtype=leaf.dtype) for name, leaf in self.leaves.items()}


def execute(space: "Space", side: Side, arguments: Arguments, *, draw: int = 0, **settings: Any) -> Execution:
    """Runs the forward pass. Each `draw` has its own random numbers. The `settings` are those of an Execution."""
    call = Execution(space, side, arguments, **settings)
    call.forward(call_seed(arguments.seed, draw))
    return call
