"""Holding single steps against a simulator's, each from the candidate's own state."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from ..core import errors
from . import inputs, measures
from .cases import Case, Scenario
from .playing import Player
from .subject import MASTER, Side, Subject
from .verdicts import NotRun, Verdict

#: Of a step's own arithmetic: bias corrections in float32 are off by about this much.
STEP_ERROR = 1e-4
#: A value on a boundary may round the other way: twice the worst rounding error, and as much again to spare.
WORST_ELEMENT_MARGIN = 4


def _step_from(subject: Subject, side: Side, scenario: Scenario, state: dict[str, Any], grad: Tensor) -> dict[str, Any]:
    try:
        param = Parameter(subject.place(side, state[MASTER]))
        optimizer = subject.build(side, [param], scenario.options)
        optimizer.state[param] = {
            key: subject.place(side, value) if isinstance(value, Tensor) else value
            for key, value in state.items()
            if key != MASTER
        }
        if "step" in state:  # torch.optim insists on a tensor
            optimizer.state[param]["step"] = torch.tensor(float(state["step"]))
        param.grad = subject.place(side, grad)
        optimizer.step()
        return subject.read_state(side, optimizer, param)
    except Exception as error:
        who = "the simulator" if side == "simulator" else "the reference"
        raise NotRun(f"from the candidate's state, {who} raised {errors.describe(error)}") from error


def _excess(error: Tensor, simulated: Tensor, exact: Tensor, change: Tensor) -> float:
    """The candidate's distance from the simulator, over the simulator's from the exact step."""
    floor = STEP_ERROR * change.abs() + 2 * torch.finfo(torch.float32).eps * simulated.abs()
    own = (simulated - exact).abs() + floor
    shares = torch.stack([error.norm() / own.norm(), error.max() / (WORST_ELEMENT_MARGIN * own.max())])
    return float(shares.max().nan_to_num(math.inf))


def follows_simulator(subject: Subject, case: Case) -> Verdict:
    """Each step must land nearer to the simulator's than that does to the exact one."""
    scenario = case.scenario
    player = Player(subject, "candidate", scenario)
    param, index = player.params[-1], len(player.params) - 1
    worst, what = 0.0, ""
    for step in range(scenario.steps):
        before = subject.read_state("candidate", player.optimizer, param)
        player.step(step)
        after = subject.read_state("candidate", player.optimizer, param)
        grad = inputs.gradient(subject, scenario, index, step)
        simulated = _step_from(subject, "simulator", scenario, before, grad)
        exact = _step_from(subject, "truth", scenario, before, grad)
        for key, value in simulated.items():
            if not isinstance(value, Tensor) or value.shape != param.shape or key not in after:
                continue
            wanted = value.double()
            change, error = wanted, (after[key].double() - wanted).abs()
            if key == MASTER:
                change, error = wanted - before[MASTER].double(), measures.without_ties(error)
            excess = _excess(error, wanted, exact.get(key, wanted), change)
            if excess >= worst:
                worst, what = excess, f"{'the update' if key == MASTER else key} at step {step + 1}"
    detail = f"{what} is {worst:.3g} times as far from the simulator's as its rounding allows"
    return Verdict("passed" if worst <= 1 else "wrong", detail, worst, 1.0)
