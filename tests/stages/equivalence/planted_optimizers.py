"""AdamW written out, with one fault at a time."""

import torch


class AdamW(torch.optim.Optimizer):
    def __init__(self, params, lr=1e-3, weight_decay=0.0, fault=None):
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})
        self.fault, self.steps = fault, 0
        if fault == "state_for_frozen":
            for param in self.param_groups[0]["params"]:
                self.state[param]["spare"] = torch.zeros_like(param)

    def state_dict(self):
        if self.fault == "cannot_save_early" and not self.state:
            raise KeyError(0)
        saved = super().state_dict()
        if self.fault == "lossy_checkpoint":
            saved["state"] = {i: {**s, "exp_avg": s["exp_avg"].bfloat16()} for i, s in saved["state"].items()}
        return saved

    @torch.no_grad()
    def step(self):
        self.steps += 1
        for group in self.param_groups:
            for param in group["params"]:
                if param.grad is not None:
                    self.update(param, self.defaults if self.fault == "ignores_groups" else group)
                elif self.fault == "decays_frozen":
                    param.mul_(1 - group["lr"] * group["weight_decay"])

    def update(self, param, group):
        fault, state, grad = self.fault, self.state[param], param.grad
        if fault == "refuses_strides" and not param.is_contiguous():
            raise RuntimeError("parameters must be contiguous")
        if fault == "ignores_strides":
            grad = grad.as_strided(param.shape, param.stride())
        step = state["step"] = torch.tensor(float(state.get("step", 0)) + 1)
        step = self.steps if fault == "one_step_count" else int(step)
        state["exp_avg"] = 0.9 * state.get("exp_avg", 0) + 0.1 * grad
        state["exp_avg_sq"] = 0.999 * state.get("exp_avg_sq", 0) + 0.001 * grad * grad
        variance = state["exp_avg_sq"] / (1 - 0.999**step)
        root = (variance + 1e-8).sqrt() if fault == "eps_under_the_root" else variance.sqrt() + 1e-8
        update = state["exp_avg"] / (1 - 0.9**step) / root + group["weight_decay"] * param
        if fault == "drops_the_tail" and param.numel() % 32:
            update.view(-1)[-1] = 0
        if fault == "changes_the_gradient":
            param.grad.add_(param)
        if fault == "narrow_variance":
            state["exp_avg_sq"] = state["exp_avg_sq"].half().float()
        if fault == "overflows" and param.numel() > 1 << 15:
            update[-1] = 0
        if fault != "does_nothing":
            param.sub_(update, alpha=group["lr"])


def release(model, optimizer, keep=False, twice=False):
    def hook(param):
        with torch.no_grad():
            for _ in range(1 + twice):
                optimizer.update(param, optimizer.param_groups[0])
        param.grad = param.grad if keep else None

    for param in model.parameters():
        param.register_post_accumulate_grad_hook(hook)


def release_that_keeps_gradients(model, optimizer):
    release(model, optimizer, keep=True)


def release_that_steps_twice(model, optimizer):
    release(model, optimizer, twice=True)
