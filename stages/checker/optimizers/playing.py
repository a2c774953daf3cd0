"""Taking one side through a scenario."""

import io
import random
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from ..core import errors
from . import inputs
from .any_optimizer import set_mode, set_option
from .scenario import Event, Scenario
from .subject import Observation, Side, Subject


class NotRun(Exception):
    """The reference or the simulator raised, which says nothing about the candidate."""


def _by_columns(tensor: Tensor) -> Tensor:
    return tensor.t().contiguous().t()


def seed_step(step: int, device: torch.device) -> None:
    """Stochastic rounding then draws the same numbers in a resumed run as in an unbroken one."""
    random.seed(step)
    torch.default_generator.manual_seed(step)
    if device.type == "cuda":
        torch.cuda.manual_seed(step)


def _slowest_rate(groups: list[dict[str, Any]]) -> float:
    numbers: list[Any] = []
    for group in groups:
        for value in group.values():
            numbers += value if isinstance(value, tuple) else [value]
    return max((number for number in numbers if isinstance(number, float) and number < 1), default=0.0)


def _holds_memory(value: Any) -> bool:
    """Anything but a number, as a library may keep a quantised tensor in a class of its own."""
    return not isinstance(value, int | float | None) and getattr(value, "ndim", 1) > 0


class Player:
    """One side's parameters and optimizer, part of the way through a scenario."""

    def __init__(self, subject: Subject, side: Side, scenario: Scenario, watch_gradients: bool = False) -> None:
        self.subject, self.side, self.scenario, self.watch_gradients = subject, side, scenario, watch_gradients
        self.start = [inputs.weights(subject, scenario, index) for index in range(len(scenario.shapes))]
        self.changed_gradients = 0
        self.kept_gradients = False
        self._build([subject.place(side, values) for values in self.start])
        self.slowest_rate = _slowest_rate(self.optimizer.param_groups)

    def _build(self, weights: list[Tensor]) -> None:
        scenario = self.scenario
        if scenario.transposed in ("parameter", "both"):
            weights[-1] = _by_columns(weights[-1])
        self.params = [Parameter(values) for values in weights]
        self.params[-1].requires_grad_(not scenario.frozen)
        seed_step(0, self.params[0].device)
        self.optimizer = self.subject.build(self.side, self.params, scenario)
        if scenario.release:
            # Kept, in case the hooks live only as long as their handle.
            self._handle = self.subject.callables["release"](torch.nn.ParameterList(self.params), self.optimizer)

    def _gradients(self, step: int) -> list[Tensor | None]:
        scenario = self.scenario
        grads = [
            self.subject.place(self.side, inputs.gradient(self.subject, scenario, index, step))
            for index in range(len(self.params))
        ]
        if scenario.transposed in ("gradient", "both"):
            grads[-1] = _by_columns(grads[-1])
        if scenario.sparse == "tensor":
            grads[-1] = grads[-1].to_sparse(1)
        if step in scenario.absent_steps:
            return [*grads[:-1], None]
        return list(grads)

    def step(self, step: int) -> None:
        if step == self.scenario.event_step:
            for event in self.scenario.events:
                self._happen(event)
        grads = self._gradients(step)
        seed_step(step + 1, self.params[0].device)
        if self.scenario.release:
            pairs = zip(self.params, grads, strict=True)
            torch.autograd.backward([(param * grad).sum() for param, grad in pairs if grad is not None])
            self.kept_gradients |= any(param.grad is not None for param in self.params)
            return
        for param, grad in zip(self.params, grads, strict=True):
            param.grad = grad
        self.optimizer.step()
        if self.watch_gradients:
            for left, given in zip(grads, self._gradients(step), strict=True):
                self.changed_gradients += int(torch.count_nonzero(torch.as_tensor(left != given)))

    def _happen(self, event: Event) -> None:
        if event == "change":
            for group in self.optimizer.param_groups:
                for key in self.scenario.changes.keys() & group.keys():
                    set_option(group, key, self.scenario.changes[key])
            return
        set_mode(self.optimizer, "eval")  # a schedule-free optimizer is saved in this mode
        file = io.BytesIO()
        if event in ("save", "load"):
            torch.save(self.optimizer.state_dict(), file)
        if event == "load":
            self._build([param.detach().clone() for param in self.params])
            self.optimizer.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=False))
        set_mode(self.optimizer, "train")

    def finish(self) -> Observation:
        set_mode(self.optimizer, "eval")
        state = getattr(self.optimizer, "state", {}).get(self.params[-1], {})
        state_keys = [str(key) for key, value in state.items() if _holds_memory(value)]
        ends = [self.subject.read_weights(self.side, self.optimizer, param) for param in self.params]
        return Observation(
            updates=[end - start.double() for end, start in zip(ends, self.start, strict=True)],
            slowest_rate=max(self.slowest_rate, _slowest_rate(self.optimizer.param_groups)),
            state_keys=state_keys,
            changed_gradients=self.changed_gradients,
            kept_gradients=self.kept_gradients,
        )


def play_afresh(subject: Subject, side: Side, scenario: Scenario, watch_gradients: bool = False) -> Observation:
    player = Player(subject, side, scenario, watch_gradients)
    for step in range(scenario.steps):
        player.step(step)
    subject.observations[side, repr(scenario)] = observation = player.finish()
    return observation


def play(subject: Subject, side: Side, scenario: Scenario) -> Observation:
    """Many cases share a run, so each is played once."""
    return subject.observations.get((side, repr(scenario))) or play_afresh(subject, side, scenario)


def play_reference(subject: Subject, side: Side, scenario: Scenario) -> Observation:
    """The truth gets plain layouts, as a reference may have a fault of its own with others."""
    scenario = replace(scenario, candidate_options={}, transposed="" if side == "truth" else scenario.transposed)
    try:
        return play(subject, side, scenario)
    except Exception as error:
        who = "the simulator" if side == "simulator" else "the reference"
        errors.raise_if_out_of_memory(error)
        raise NotRun(f"{who} raised {errors.describe(error)}{errors.place(error)}") from error


def is_repeatable(subject: Subject, scenario: Scenario) -> bool:
    """An optimizer with a random source of its own is not."""
    first, second = (play_afresh(subject, "candidate", scenario).flat for _ in range(2))
    return torch.equal(first.nan_to_num(), second.nan_to_num())
