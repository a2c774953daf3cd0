"""Each step, from the candidate's own state, lands nearer to the simulator's than that does to the exact one."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from ...core import errors
from ...faults.failures import CaseResult, Symptom
from .. import inputs, measures
from ..cases import OptimizerCase, Relation, measured
from ..planner import Planner
from ..playing import NotRun, Player
from ..reproducer import Script
from ..scenario import Scenario
from ..subject import MASTER, Side, Subject

UNLIKE = Symptom("steps", key="steps")
# Of a step's own arithmetic: bias corrections in float32 are off by about this much.
_STEP_ERROR = 1e-4
# A value on a boundary may round the other way: twice the worst rounding error, and as much again to spare.
_WORST_ELEMENT_MARGIN = 4


def _step_from(subject: Subject, side: Side, scenario: Scenario, state: dict[str, Any], grad: Tensor) -> dict[str, Any]:
    try:
        param = Parameter(subject.place(side, state[MASTER]))
        optimizer = subject.build(side, [param], scenario)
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
    floor = _STEP_ERROR * change.abs() + 2 * torch.finfo(torch.float32).eps * simulated.abs()
    own = (simulated - exact).abs() + floor
    shares = torch.stack([error.norm() / own.norm(), error.max() / (_WORST_ELEMENT_MARGIN * own.max())])
    return float(shares.max().nan_to_num(math.inf))


class SimulatedSteps(Relation):
    def cases(self, planner: Planner) -> Iterator[OptimizerCase]:
        if planner.audit.has("simulator"):
            yield planner.case(self, planner.as_given).named("steps", "")

    def check(self, subject: Subject, case: OptimizerCase, result: CaseResult) -> CaseResult:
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
        return measured(result, UNLIKE, worst, 1.0, detail, "a step is not the one that the simulator takes")

    def script(self, script: Script) -> list[str]:
        audit, case = script.audit, script.case
        if script.result.outcome != "wrong":
            return script.run()
        read = "state(optimizer, param) if optimizer is tested else " if audit.has("state") else ""
        simulator_options = script.options("simulator")
        return [
            measures.WITHOUT_TIES,
            "def read(optimizer, param):",
            f'    found = {{"master": param, **({read}optimizer.state.get(param, {{}}))}}',
            "    return {key: x.detach().cpu().clone() if torch.is_tensor(x) else x for key, x in found.items()}",
            "def step_from(factory, options, dtype, before, grad):",
            '    param = torch.nn.Parameter(before["master"].to(dtype, copy=True))',
            "    optimizer, param.grad = factory([param], **options), grad.to(dtype)",
            "    held = {key: x.to(dtype, copy=True) if torch.is_tensor(x) else x for key, x in before.items()}",
            '    del held["master"]',
            '    if "step" in held: held["step"] = torch.tensor(float(held["step"]))',
            "    optimizer.state[param] = held; optimizer.step()",
            "    return read(optimizer, param)",
            f"param = torch.nn.Parameter(start[-1].to({audit.device!r}, copy=True))",
            "tested = candidate([param], **OPTIONS)",
            f"for step in range({case.scenario.steps}):",
            "    before, grad = read(tested, param), gradient(len(shapes) - 1, step)",
            f"    param.grad = grad.to({audit.device!r}, copy=True)",
            "    torch.manual_seed(step + 1); tested.step()",
            "    after = read(tested, param)",
            f"    exact = step_from(reference, {script.options('reference')}, torch.float64, before, grad)",
            f"    for key, x in step_from(simulator, {simulator_options}, torch.float32, before, grad).items():",
            "        if not torch.is_tensor(x) or x.shape != param.shape or key not in after: continue",
            '        x, change = x.double(), x.double() - (before[key].double() if key == "master" else 0)',
            f"        own = (x - exact.get(key, x)).abs() + {_STEP_ERROR} * change.abs() + 2**-22 * x.abs()",
            '        error = (without_ties if key == "master" else abs)(after[key].double() - x)',
            f"        if not (error.norm() <= own.norm() and error.max() <= {_WORST_ELEMENT_MARGIN} * own.max()):",
            '            sys.exit(f"at step {step + 1}, {key} is too far from the simulator\'s")',
        ]
