"""What a case should give: the reference in float64, or else the candidate's own plain call, perhaps widened."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import torch
from torch import Tensor

from ...internals import global_state
from ...internals.foreign_calls import ForeignCalls
from ...internals.switches import limits_of, without_tf32
from ..core import errors
from .arguments.arguments import Arguments
from .arguments.space import Space
from .execution.call import Convert, Execution, Values, call_seed, differ, execute
from .execution.tensors import TensorId

# Workers take turns at a GPU, and for a small case the wait is longer than the work.
_MOST_ELEMENTS_ON_CPU = 1 << 14


def widening(wide: torch.dtype) -> Convert:
    def widen(name: TensorId, value: Tensor) -> Tensor:
        is_kept = value.element_size() == 1 and wide != torch.float64  # a kernel for fp8 takes nothing else
        return value if is_kept or value.element_size() >= wide.itemsize else value.to(wide)

    return widen


class Oracle:
    """`own` holds the reference's results in the case's dtype, and `truth` the exact ones, forward and backward."""

    def __init__(self, space: Space, arguments: Arguments, *, with_backward: bool, may_widen: bool) -> None:
        """With `may_widen`, a candidate that has no reference is held against its own results in a wider dtype."""
        self.space, self.arguments, self.device = space, arguments, space.device
        self.backward_error: Exception | None = None
        self.changed_state: list[str] = []
        torch.default_generator.manual_seed(call_seed(arguments.seed))  # or our own seed would seem to be its change
        with without_tf32(space.device), global_state.kept(self.changed_state):
            call = execute(space, "reference", arguments, with_backward=with_backward)
            self.opaque, self.is_random = call.opaque, call.is_random
            self._launches_kernels = bool(call.launches.found)
            written = {name: call.forward_values([name])[name] for name in call.written_inputs()}
            self.upstream = call.draw_upstream(call.values | written)
            self.differentiable = [name for name in call.differentiable() if name in call.values | written]
            gradients = self._gradients(call)
        # A saved buffer that the reference leaves alone is judged only if the candidate does not.
        saved = (TensorId("buffer", name) for name in arguments.weights)
        self.steady_buffers = [name for name in saved if name in call.buffers and name not in call.changed_buffers]
        written = {name: value for name, value in written.items() if self._is_a_result(name, value, call, gradients)}
        self.beside_outputs = [*written, *call.changed_buffers, *self.steady_buffers]
        self.forward, self.backward = [*call.values, *written, *call.changed_buffers], list(gradients)
        if not self.forward:
            raise TypeError("it returned no tensor, and changed none")
        buffers = {name: call.buffers[name] for name in (*call.changed_buffers, *self.steady_buffers)}
        self.own = call.values | written | buffers | gradients

        self.basis: Literal["reference", "wider", "itself"] = "reference" if space.outline.has_reference else "itself"
        #: The dtype of the truth, unless that is the candidate's own call.
        self.wide: torch.dtype | None = None
        self.truth = {name: value.double() for name, value in self.own.items()}
        if space.outline.has_reference:
            self._find_truth()
        elif may_widen and arguments.arithmetic != torch.float32:
            self._hold_against(torch.float32)
        elif may_widen and space.subject.is_plain_torch and not self.is_random:  # float64 draws other numbers
            self._hold_against(torch.float64)

    def gaps(self) -> list[str]:
        gaps = [f"{path} is no tensor or number, and was not judged" for path in self.opaque]
        if self.basis == "reference" and self._launches_kernels:
            gaps.append("the reference launches Triton kernels, whose faults the candidate may share")
        if self.basis == "reference" and self.wide != torch.float64:
            gaps.append("the reference does not run in float64, so its fp32 results stand as the truth")
        return gaps

    def _gradients(self, call: Execution) -> Values:
        try:
            gradients = call.backward(self.upstream) if self.upstream else {}
        except Exception as error:
            errors.raise_if_out_of_memory(error)
            self.backward_error = error
            return {}
        return call.zero_gradients() | gradients if self.upstream and self.space.outline.has_reference else gradients

    def _is_a_result(self, name: TensorId, value: Tensor, call: Execution, gradients: Values) -> bool:
        """Whether the call means to leave this input changed.

        With no reference to say so, it does if it returns nothing, or if the input is a state such as a cache or a
        running mean: one that takes no gradient, is not merely the output, and counts or takes in the other inputs.
        """
        if self.space.outline.has_reference or not call.returned:
            return True
        is_the_output = any(each.dtype == value.dtype and not differ(each, value) for each in call.values.values())
        if is_the_output or name.name in self.space.outline.in_place or TensorId("input", name.name, True) in gradients:
            return False
        if not value.is_floating_point():
            return True
        others = {each: x for each, x in self.arguments.tensors.items() if each != name.name and x.is_floating_point()}
        halved = self.arguments.with_tensors({each: (x.double() / 2).to(x.dtype) for each, x in others.items()})
        return differ(execute(self.space, "reference", halved, with_backward=False).given[name.name], value)

    def _hold_against(self, wide: torch.dtype) -> None:
        """Unless a shape or an integer differs there: the dtype has then tipped a choice, and all that follows it."""
        plain = self.truth
        with ForeignCalls() if wide == torch.float64 else nullcontext() as foreign:
            if not self._try_truth(wide):
                return
        self.basis = "wider"
        for name, own in self.own.items():
            is_choice = not (own.is_floating_point() or self.is_random)
            is_another = own.shape != self.truth[name].shape or (is_choice and (own != self.truth[name]).any())
            if is_another or (foreign and foreign.were_made):  # an extension may read float64 as fp32
                self.truth, self.wide, self.basis = plain, None, "itself"
                return

    def _find_truth(self) -> None:
        """A reference may be tied to the GPU or to fp32, by a constant or a buffer of its own."""
        is_small = max(value.numel() for value in self.arguments.tensors.values()) <= _MOST_ELEMENTS_ON_CPU
        if self.device == "cuda" and is_small and not self.is_random:
            self.device = "cpu"
            if self._try_truth(torch.float64):
                return
            self.device = "cuda"
        if not self._try_truth(torch.float64):
            self.wide = torch.float32
            self.truth = self.run()

    def _try_truth(self, wide: torch.dtype) -> bool:
        self.wide = wide
        try:
            self.truth = self.run()
        except Exception as error:
            errors.raise_if_out_of_memory(error)
            self.wide = None
        return self.wide is not None

    def run(
        self,
        convert: Convert | None = None,
        mode: AbstractContextManager[Any] | None = None,
        *,
        draw: int = 0,
        with_backward: bool = True,
    ) -> Values:
        """The truth once more: from other inputs, under a dispatch mode, or with other random numbers."""
        convert = convert or widening(self.wide or self.arguments.dtype)
        settings = {"convert": convert, "wide": self.wide, "device": self.device, "draw": draw}
        found = self.observe(mode, with_backward, **settings)
        return {name: self._with_own_masks(name, value.double()) for name, value in found.items()}

    def _with_own_masks(self, name: TensorId, value: Tensor) -> Tensor:
        """A masked score is the least number of its dtype, which under autocast is not that of the wider call."""
        own = self.own[name]
        if self.basis == "reference" or not own.is_floating_point() or own.shape != value.shape:
            return value
        least = torch.finfo(self.arguments.arithmetic).min
        return torch.where((own.double() == least) & (value < least), least, value)

    def observe(self, mode: AbstractContextManager[Any] | None, with_backward: bool = True, **settings: Any) -> Values:
        with_backward = with_backward and bool(self.backward)
        is_widened = settings.get("wide") and self.space.subject.is_plain_torch and self.basis != "reference"
        limits = limits_of(self.arguments.dtype, settings["wide"]) if is_widened else nullcontext()
        with without_tf32(self.space.device), limits:
            call = execute(self.space, "reference", self.arguments, with_backward=with_backward, mode=mode, **settings)
            values = call.forward_values(self.beside_outputs)
            if with_backward:
                values |= call.zero_gradients() | call.backward(self.upstream)
        return {name: values[name] for name in self.own if with_backward or not name.is_gradient}

    def own_names(self, call: Execution) -> dict[TensorId, TensorId]:
        """A lone tensor stands for the first of several: kernels often return statistics beside their result."""
        expected = [name for name in self.forward if name.kind == "output"]
        if len(expected) == 1 and call.values and expected[0] not in call.values:
            return {expected[0]: next(iter(call.values))}
        return {}

    def forward_of(self, call: Execution) -> Values:
        """The candidate's, under the reference's names."""
        names = {own: expected for expected, own in self.own_names(call).items()}
        return {names.get(name, name): value for name, value in call.forward_values(self.beside_outputs).items()}

    def upstream_for(self, call: Execution) -> Values:
        """Under the candidate's names."""
        names = self.own_names(call)
        return {names.get(name, name): value for name, value in self.upstream.items()}
