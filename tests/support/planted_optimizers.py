"""AdamW written out, with one fault or oddity at a time. Job files and reproducers name this file."""

import os
import signal

import torch

#: A reproducer's test sets this, to see it exit 0 once the fault is gone.
MENDED = "PLANTED_OPTIMIZER_IS_MENDED"


def _stochastically_rounded(values, noise_bits=16, generator=None):
    noise = torch.randint(1 << noise_bits, values.shape, dtype=torch.int32, generator=generator)
    return ((values.contiguous().view(torch.int32) + noise) & -65536).view(torch.float32)


class AdamW(torch.optim.Optimizer):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01, amsgrad=False, fault=None):
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "amsgrad": amsgrad}
        super().__init__(params, defaults)
        self.fault, self.cached_groups = None if MENDED in os.environ else fault, None
        self.unsaved, self.own_source = {}, torch.Generator()
        self.own_source.seed()
        if self.fault == "state_for_frozen":
            for param in self.param_groups[0]["params"]:
                self.state[param]["spare"] = torch.zeros_like(param)

    def state_dict(self):
        if self.fault == "cannot_save_early" and not self.state:
            raise KeyError(0)
        if self.fault == "saving_disturbs":
            for state in self.state.values():
                state["exp_avg"] = state["exp_avg"].half().float()
        saved = super().state_dict()
        saved["state"] = {index: dict(state) for index, state in saved["state"].items()}
        for state in saved["state"].values():
            if self.fault == "lossy_checkpoint":
                state["exp_avg"] = state["exp_avg"].bfloat16()
            if self.fault == "forgets_amsgrad":
                state.pop("largest", None)
        return saved

    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        if self.fault == "stale_after_load":
            self.cached_groups = [dict(group) for group in self.param_groups]

    @torch.no_grad()
    def step(self):
        self.param_groups[0]["steps"] = self.param_groups[0].get("steps", 0) + 1
        if self.fault == "caches_options" and not self.cached_groups:
            self.cached_groups = [dict(group) for group in self.param_groups]
        for group in self.cached_groups or self.param_groups:
            if self.fault == "ignores_group_eps":
                group = {**group, "eps": self.param_groups[0]["eps"]}
            for param in group["params"]:
                if param.grad is not None:
                    self.update(param, group)
                elif self.fault == "counts_absent_steps" and self.state.get(param):
                    self.state[param]["step"] += 1
                elif self.fault == "decays_frozen":
                    param.mul_(1 - group["lr"] * group["weight_decay"])

    def direction(self, param, grad, group):
        fault, state, (beta1, beta2) = self.fault, self.state[param], group["betas"]
        state["step"] = torch.tensor(float(state.get("step", 0)) + 1)
        step = self.param_groups[0]["steps"] if fault == "one_step_count" else int(state["step"])
        beta2 = 0.999 if fault == "fixed_beta2" else beta2
        state["exp_avg"] = (beta1 * state.get("exp_avg", 0) + (1 - beta1) * grad).to(param.dtype)
        state["exp_avg_sq"] = (beta2 * state.get("exp_avg_sq", 0) + (1 - beta2) * grad * grad).to(param.dtype)
        variance = state["exp_avg_sq"]
        if group["amsgrad"] and fault != "ignores_amsgrad":
            variance = state["largest"] = torch.maximum(state.get("largest", variance), variance)
        correction = 1 - beta2**step
        if fault == "float32_corrections":  # sound, as a kernel would do it
            correction = 1 - torch.tensor(beta2) ** step
        variance = variance.float() / correction
        root = (variance + group["eps"]).sqrt() if fault == "eps_under_the_root" else variance.sqrt() + group["eps"]
        direction = state["exp_avg"].float() / (1 - beta1**step) / root
        if fault == "lossy":
            state["exp_avg"] = state["exp_avg"].bfloat16().float()
        return direction

    def update(self, param, group):
        fault, grad = self.fault, param.grad.float()
        if fault == "refuses_strides" and not param.is_contiguous():
            raise RuntimeError("parameters must be contiguous")
        if fault == "segfaults" and param.numel() == 31:
            os.kill(os.getpid(), signal.SIGSEGV)
        if fault == "ignores_strides":
            grad = grad.as_strided(param.shape, param.stride())
        update = self.direction(param, grad, group)
        if fault == "skips_zero_elements":
            update = update * (grad != 0) if grad.any() else update
        if fault != "no_decay" and not (fault == "spares_vectors" and param.dim() == 1):
            update = update + group["weight_decay"] * param.float()
        if fault == "nan_at_zeros":
            update = update * grad.abs().max() / grad.abs().max()
        if fault == "drops_the_tail" and param.numel() % 32:
            update.view(-1)[-1] = 0
        if fault == "skips_scalars" and param.dim() == 0:
            return
        if fault == "nan_at_zero_weights":
            update = update * param.norm() / param.norm()
        if fault == "wrong_when_large" and param.numel() > 10_000:
            update *= 1.01
        if fault == "overflows" and param.numel() > 1 << 15:
            update[-1] = 0
        if fault == "barely_too_far":
            update *= 1.0005
        if fault == "changes_the_gradient":
            param.grad.add_(param)
        if fault != "does_nothing":
            self.store(param, param.float() - group["lr"] * update)

    def store(self, param, weights):
        if self.fault == "unsaved_period":  # as Lookahead's slow weights, which are easy to rebuild at every fifth step
            slow = self.unsaved.setdefault(param, param.clone())
            if int(self.state[param]["step"]) % 5 == 0:
                weights = slow.lerp_(weights, 0.5)
        if self.fault == "kahan":
            weights = weights + self.state[param].get("lost", 0)
            self.state[param]["lost"] = (weights - weights.bfloat16()).bfloat16()
        if self.fault == "stochastic":
            weights = _stochastically_rounded(weights)
        if self.fault == "biased_stochastic":
            weights = _stochastically_rounded(weights, noise_bits=15)
        if self.fault == "own_random_source":
            weights = _stochastically_rounded(weights, generator=self.own_source)
        param.copy_(weights)


class SGD(torch.optim.Optimizer):
    def __init__(self, params, lr=0.01, weight_decay=0.0, maximize=False, foreach=False, fault=None):
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "maximize": maximize, "foreach": foreach})
        self.fault = None if MENDED in os.environ else fault

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            sign, decay = -1 if group["maximize"] else 1, group["weight_decay"]
            if self.fault == "maximizes_the_decay":
                decay *= sign
            if self.fault == "foreach_forgets_maximize" and group["foreach"]:
                sign = 1
            if self.fault == "foreach_needs_a_gradient" and group["foreach"]:
                max(param.numel() for param in group["params"] if param.grad is not None)
            for param in group["params"]:
                if param.grad is not None:
                    param.sub_(decay * param + sign * param.grad, alpha=group["lr"])
                    sign = 1 if self.fault == "maximizes_only_the_first" else sign


class Lion(torch.optim.Optimizer):
    """With `tuned`, a set, it takes trial steps on the real weights at each new size, as a careless autotuner does."""

    def __init__(self, params, lr=1e-4, tuned=None, walks_memory=False):
        super().__init__(params, {"lr": lr})
        self.tuned, self.walks_memory = tuned, walks_memory

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for param in (param for param in group["params"] if param.grad is not None):
                grad = param.grad.as_strided(param.shape, param.stride()) if self.walks_memory else param.grad
                momentum = self.state[param].setdefault("momentum", torch.zeros_like(param))
                is_new = self.tuned is not None and param.numel() not in self.tuned
                for _ in range(9 if is_new else 1):
                    param.sub_(momentum.lerp(grad, 0.1).sign(), alpha=group["lr"])
                    momentum.lerp_(grad, 0.01)
                if is_new:
                    self.tuned.add(param.numel())


def two_flags(params, lr=0.01, halve=False, again=False, fault=None):
    """`again` does nothing without `halve`."""
    again = again and (fault != "ignores_the_second_flag" or MENDED in os.environ)
    return torch.optim.SGD(params, lr / 2 ** (halve + (halve and again)))


class WithModes(torch.optim.SGD):
    """Like a schedule-free optimizer: it steps only in train mode, and shows other weights in eval mode."""

    def __init__(self, params, lr=0.01, momentum=0.9, fault=None):
        super().__init__(params, lr, momentum)
        self.is_training, self.fault = False, None if MENDED in os.environ else fault

    @torch.no_grad()
    def _shift(self, sign):
        share = 0.0101 if self.fault == "wrong_average" else 0.01
        for param, state in self.state.items():
            param.add_(state["momentum_buffer"], alpha=sign * share * self.param_groups[0]["momentum"])

    def train(self):
        self._shift(0 if self.is_training else 1)
        self.is_training = True

    def eval(self):
        self._shift(-1 if self.is_training else 0)
        self.is_training = False

    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        self.is_training = False

    def step(self):
        assert self.is_training
        super().step()


def by_name(params, names, fault=None, **options):
    """Like Muon with Adam for the rest: neither part may be empty."""
    hidden = [param for param, name in names.items() if param.dim() > 1 and "embed" not in name]
    rest = [param for param in names if all(param is not other for other in hidden)]
    return [AdamW(hidden, fault=fault, **options), torch.optim.SGD(rest, lr=0.01)]


def plain_by_name(params, names, **options):
    hidden, rest = (part.param_groups[0]["params"] for part in by_name(params, names))
    return [torch.optim.AdamW(hidden, **options), torch.optim.SGD(rest, lr=0.01)]


def release(model, optimizer):
    def hook(param):
        with torch.no_grad():
            for _ in range(2 if optimizer.fault == "release_steps_twice" else 1):
                optimizer.update(param, optimizer.param_groups[0])
        if optimizer.fault != "release_keeps_gradients":
            param.grad = None

    for param in model.parameters():
        param.register_post_accumulate_grad_hook(hook)
