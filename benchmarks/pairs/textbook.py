"""Plain references for the optimizers of the pairs.

Each takes the library's own keywords and follows the paper. Where the fixed release departs from the paper at every
step, as in where it adds eps, the reference follows the release and says so. `foreach` must change nothing.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Values = dict[str, Any]


class Textbook(torch.optim.Optimizer):
    """Visits each parameter that has a gradient, and counts its steps."""

    def move(self, weights: Tensor, gradient: Tensor, state: Values, group: Values) -> None:
        raise NotImplementedError

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.grad is not None:
                    state = self.state[weights]
                    state["step"] = state.get("step", 0) + 1
                    self.move(weights, weights.grad, state, group)


def average(state: Values, name: str, value: Tensor, beta: float) -> Tensor:
    """An exponential moving average that starts at 0."""
    state[name] = beta * state.get(name, 0) + (1 - beta) * value
    return state[name]


def accumulate(state: Values, value: Tensor, momentum: float) -> Tensor:
    state["momentum"] = momentum * state.get("momentum", 0) + value
    return state["momentum"]


def project(update: Tensor, weights: Tensor, gradient: Tensor, group: Values) -> tuple[Tensor, float]:
    """Heo et al., 2021: where the weights look scale-invariant, drop the radial part and soften the decay."""
    if weights.ndim < 2:
        return update, 1.0
    for rows in (len(weights), 1):
        flat_weights, flat_update = weights.reshape(rows, -1), update.reshape(rows, -1)
        cosines = functional.cosine_similarity(gradient.reshape(rows, -1), flat_weights, eps=group["eps"])
        if cosines.abs().max() < group["delta"] / math.sqrt(flat_weights.shape[1]):
            radius = flat_weights / (flat_weights.norm(dim=1, keepdim=True) + group["eps"])
            tangent = flat_update - radius * (radius * flat_update).sum(1, keepdim=True)
            return tangent.view(update.shape), group["wd_ratio"]
    return update, 1.0


class Sgd(Textbook):
    """optimi's: dampening makes the momentum an average, which `torch_init` starts at the first gradient."""

    def __init__(
        self,
        params: Any,
        lr: float,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        dampening: bool = False,
        decouple_wd: bool = False,
        torch_init: bool = False,
        foreach: bool = False,
    ) -> None:
        flags = {"dampening": dampening, "decouple_wd": decouple_wd, "torch_init": torch_init}
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay, **flags})

    def move(self, weights: Tensor, gradient: Tensor, state: Values, group: Values) -> None:
        if group["decouple_wd"]:
            weights *= 1 - group["lr"] * group["weight_decay"]
        else:
            gradient = gradient + group["weight_decay"] * weights
        starts_as_torch = group["torch_init"] and state["step"] == 1
        if group["dampening"] and not starts_as_torch:
            weights -= group["lr"] * average(state, "momentum", gradient, group["momentum"])
        else:
            weights -= group["lr"] * accumulate(state, gradient, group["momentum"])


class Lookahead(Textbook):
    """Zhang et al., 2019, around SGD."""

    def __init__(self, params: Any, lr: float, momentum: float = 0.0, k: int = 5, alpha: float = 0.5) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum})
        self.k, self.alpha = k, alpha

    def move(self, weights: Tensor, gradient: Tensor, state: Values, group: Values) -> None:
        state.setdefault("slow", weights.clone())
        weights -= group["lr"] * accumulate(state, gradient, group["momentum"])
        if state["step"] % self.k == 0:
            state["slow"] = state["slow"].lerp(weights, self.alpha)
            weights.copy_(state["slow"])


class Lars(Textbook):
    """You et al., 2017. As in timm, a group without weight decay is plain SGD."""

    def __init__(
        self, params: Any, lr: float, momentum: float = 0.0, weight_decay: float = 0.0, trust_coeff: float = 0.001
    ) -> None:
        options = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay, "trust_coeff": trust_coeff}
        super().__init__(params, {**options, "eps": 1e-8})

    def move(self, weights: Tensor, gradient: Tensor, state: Values, group: Values) -> None:
        decay, size, slope = group["weight_decay"], weights.norm(), gradient.norm()
        update = gradient + decay * weights
        if decay and size > 0 and slope > 0:
            update *= group["trust_coeff"] * size / (slope + decay * size + group["eps"])
        weights -= group["lr"] * accumulate(state, update, group["momentum"])


class ScheduleFreeSgd(Textbook):
    """Defazio et al., 2024. The parameter holds y, which lies between the iterate z and its average x."""

    def __init__(
        self,
        params: Any,
        lr: float,
        momentum: float = 0.9,
        weight_decay: float = 0.0,
        warmup_steps: int = 0,
        foreach: bool = False,
    ) -> None:
        options = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay, "warmup_steps": warmup_steps}
        super().__init__(params, options)

    def move(self, weights: Tensor, gradient: Tensor, state: Values, group: Values) -> None:
        lr = group["lr"] * min(1, state["step"] / max(group["warmup_steps"], 1))
        state["largest_lr"] = max(lr, state.get("largest_lr", 0))
        state["total"] = state.get("total", 0) + state["largest_lr"] ** 2
        share = state["largest_lr"] ** 2 / state["total"] if state["total"] else 0
        z = state.get("z", weights)
        x = z + (weights - z) / group["momentum"]
        state["z"] = z - lr * (gradient + group["weight_decay"] * weights)
        weights.copy_(state["z"].lerp(x.lerp(state["z"], share), group["momentum"]))

    @torch.no_grad()
    def train(self, training: bool = True) -> None:
        """For evaluation, the parameter holds x."""
        for group in self.param_groups:
            if group.get("training", True) != training:
                group["training"] = training
                towards_z = 1 - group["momentum"] if training else 1 - 1 / group["momentum"]
                for weights in group["params"]:
                    if "z" in self.state.get(weights, {}):
                        weights.lerp_(self.state[weights]["z"], towards_z)

    def eval(self) -> None:
        self.train(False)


class Lion(Textbook):
    """Chen et al., 2023."""

    def __init__(
        self, params: Any, lr: float, betas: tuple[float, float] = (0.9, 0.99), weight_decay: float = 0.0
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    def move(self, weights: Tensor, gradient: Tensor, state: Values, group: Values) -> None:
        beta1, beta2 = group["betas"]
        direction = (beta1 * state.get("mean", 0) + (1 - beta1) * gradient).sign()
        weights -= group["lr"] * (direction + group["weight_decay"] * weights)
        average(state, "mean", gradient, beta2)


class Sgdp(Textbook):
    """Heo et al., 2021."""

    def __init__(
        self, params: Any, lr: float, momentum: float = 0.0, weight_decay: float = 0.0, nesterov: bool = False
    ) -> None:
        options = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay, "nesterov": nesterov}
        super().__init__(params, {**options, "delta": 0.1, "wd_ratio": 0.1, "eps": 1e-8})

    def move(self, weights: Tensor, gradient: Tensor, state: Values, group: Values) -> None:
        update = accumulate(state, gradient, group["momentum"])
        if group["nesterov"]:
            update = gradient + group["momentum"] * update
        update, decay_share = project(update, weights, gradient, group)
        weights -= group["lr"] * (update + decay_share * group["weight_decay"] / (1 - group["momentum"]) * weights)


class AdamP(Textbook):
    """Heo et al., 2021. As in the library, eps is added before the bias correction."""

    def __init__(
        self,
        params: Any,
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        nesterov: bool = False,
        eps: float = 1e-8,
    ) -> None:
        options = {"lr": lr, "betas": betas, "weight_decay": weight_decay, "nesterov": nesterov, "eps": eps}
        super().__init__(params, {**options, "delta": 0.1, "wd_ratio": 0.1})

    def move(self, weights: Tensor, gradient: Tensor, state: Values, group: Values) -> None:
        (beta1, beta2), step = group["betas"], state["step"]
        mean = average(state, "mean", gradient, beta1)
        if group["nesterov"]:
            mean = beta1 * mean + (1 - beta1) * gradient
        spread = (average(state, "square", gradient.square(), beta2).sqrt() + group["eps"]) / math.sqrt(1 - beta2**step)
        update, decay_share = project(mean / spread, weights, gradient, group)
        weights -= group["lr"] * (update / (1 - beta1**step) + decay_share * group["weight_decay"] * weights)


class Adopt(Textbook):
    """Taniguchi et al., 2024, with clipping."""

    def __init__(
        self,
        params: Any,
        lr: float,
        betas: tuple[float, float] = (0.9, 0.9999),
        weight_decay: float = 0.0,
        eps: float = 1e-6,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay, "eps": eps})

    def move(self, weights: Tensor, gradient: Tensor, state: Values, group: Values) -> None:
        beta1, beta2 = group["betas"]
        gradient = gradient + group["weight_decay"] * weights
        if state["step"] == 1:
            state["square"] = gradient.square()
            return
        limit = state["step"] ** 0.25
        normalised = (gradient / state["square"].sqrt().clamp_min(group["eps"])).clamp(-limit, limit)
        weights -= group["lr"] * average(state, "mean", normalised, beta1)
        average(state, "square", gradient.square(), beta2)


class AdamG(Textbook):
    """Pang et al., 2024."""

    def __init__(
        self,
        params: Any,
        lr: float,
        betas: tuple[float, float, float] = (0.95, 0.999, 0.95),
        p: float = 0.2,
        q: float = 0.24,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps})
        self.p, self.q = p, q

    def move(self, weights: Tensor, gradient: Tensor, state: Values, group: Values) -> None:
        (beta1, beta2, beta3), step = group["betas"], state["step"]
        square = average(state, "square", gradient.square(), beta2)
        golden_step = average(state, "golden_step", self.p * square**self.q, beta3)
        mean = average(state, "mean", golden_step * gradient, beta1) / (1 - beta1**step)
        weights -= min(group["lr"], step**-0.5) * mean / ((square / (1 - beta2**step)).sqrt() + group["eps"])


class AdEmaMix(Textbook):
    """Pagliardini et al., 2024. As in the library, the slow average gets the fast one's bias correction too."""

    def __init__(
        self,
        params: Any,
        lr: float,
        betas: tuple[float, float, float] = (0.9, 0.999, 0.9999),
        alpha: float = 5.0,
        cautious: bool = False,
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "alpha": alpha, "eps": eps})
        self.cautious = cautious

    def move(self, weights: Tensor, gradient: Tensor, state: Values, group: Values) -> None:
        (beta1, beta2, beta3), step = group["betas"], state["step"]
        fast, slow = average(state, "fast", gradient, beta1), average(state, "slow", gradient, beta3)
        if self.cautious:
            agrees = (fast * gradient > 0).to(fast.dtype)
            fast = fast * agrees * agrees.numel() / (agrees.sum() + 1)
        spread = (average(state, "square", gradient.square(), beta2) / (1 - beta2**step)).sqrt() + group["eps"]
        weights -= group["lr"] * (fast + group["alpha"] * slow) / (1 - beta1**step) / spread


class GrokFast(Textbook):
    """Lee et al., 2024, around AdamW. As in the library, eps is a floor and the filter's gain divides `lr`."""

    def __init__(
        self,
        params: Any,
        lr: float,
        betas: tuple[float, float] = (0.9, 0.99),
        grokfast_alpha: float = 0.98,
        grokfast_lamb: float = 2.0,
        grokfast_after_step: int = 0,
        weight_decay: float = 0.0,
        eps: float = 1e-8,
    ) -> None:
        adam = {"lr": lr / (1 + grokfast_lamb), "betas": betas, "weight_decay": weight_decay, "eps": eps}
        amplifier = {"grokfast_alpha": grokfast_alpha, "grokfast_lamb": grokfast_lamb}
        super().__init__(params, {**adam, **amplifier, "grokfast_after_step": grokfast_after_step})

    def move(self, weights: Tensor, gradient: Tensor, state: Values, group: Values) -> None:
        (beta1, beta2), step = group["betas"], state["step"]
        state.setdefault("trend", gradient.clone())
        if step > group["grokfast_after_step"]:
            gradient = gradient + group["grokfast_lamb"] * average(state, "trend", gradient, group["grokfast_alpha"])
        mean = average(state, "mean", gradient, beta1) / (1 - beta1**step)
        spread = (average(state, "square", gradient.square(), beta2) / (1 - beta2**step)).sqrt()
        weights -= group["lr"] * (mean / spread.clamp_min(group["eps"]) + group["weight_decay"] * weights)
