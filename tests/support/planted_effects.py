"""Gradient descent with momentum, and forms of it in which an option does not act where it is set."""

import torch


class Momentum(torch.optim.Optimizer):
    def __init__(self, params, lr=0.1, beta=0.9, late_rate=0.5, **more):
        super().__init__(params, {"lr": lr, "beta": beta, "late_rate": late_rate, **more})

    def rate(self, group):
        return group["lr"]

    def decay(self, group):
        return group["beta"]

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for param in (param for param in group["params"] if param.grad is not None):
                state = self.state[param]
                state["steps"] = state.get("steps", 0) + 1
                state["average"] = self.decay(group) * state.get("average", 0) + param.grad
                param.sub_(state["average"], alpha=group["late_rate"] if state["steps"] > 1000 else self.rate(group))


class OneStepSizeForAll(Momentum):
    def rate(self, group):
        moved = sum(each["lr"] * param.grad.abs().sum() for each, param in self._with_gradients())
        return group["lr"] / (1 + float(moved))

    def _with_gradients(self):
        return [(each, param) for each in self.param_groups for param in each["params"] if param.grad is not None]


class FixedBeta(Momentum):
    def decay(self, group):
        return 0.9


class ForgetsItsGain(Momentum):
    def __init__(self, params, boost=0.25):
        super().__init__(params, boost=boost)


class Boosted(Momentum):
    def __init__(self, params, boost=0.25, **more):
        super().__init__(params, **more)
        self.gain = boost

    def rate(self, group):
        return group["lr"] * self.gain


class FirstGroupsBeta(Momentum):
    def decay(self, group):
        return self.param_groups[0]["beta"]


class LastGroupsRate(Momentum):
    def rate(self, group):
        return self.param_groups[-1]["lr"]


class KeepsItsFirstRate(Momentum):
    def rate(self, group):
        return group.setdefault("first", group["lr"])
