"""Models, optimizers and batch sources with one fault each. Job files name them."""

import functools
import os
import signal
import time

import numpy
import torch
from torch import nn

from jobrunner.stages.workload.gpt import GPT

#: What the model of this process does wrong. An arm's optimizer sets it, as all arms share one model factory.
FAULT = {"kind": None, "steps": 0}
HOARD = []


def _slow_backend(graph, inputs):
    time.sleep(4 if FAULT["kind"] == "slow_recompile" and FAULT["steps"] else 0)
    return graph.forward


def _skip_inductor():
    """It takes a minute on a CPU."""
    torch.compile = functools.partial(torch.compile, backend=_slow_backend)


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.tag = "first"

    def forward(self, x):
        if FAULT["kind"] == "nan_output":  # from step 30 on, by a buffer that a replay must restore
            return x + (28.5 - self.clock).log() * 0
        if FAULT["kind"] == "graph_break":
            print(end="")
        return x * 1.0 if self.tag.upper() else x


class Bigram(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.embed = nn.Embedding(256, 16)
        self.blocks = nn.ModuleList([nn.Sequential(nn.Linear(16, 16), nn.Dropout(dropout))])
        self.gate = Gate()
        self.gate.register_buffer("clock", torch.zeros(1))
        self.head = nn.Linear(16, 256)

    def forward(self, inputs, targets):
        x = self.gate(self.blocks[0](self.embed(inputs)))
        if FAULT["kind"] == "nan_gradient" and self.training and self.gate.clock >= 29:
            x = x + (self.head.bias[0] * 0).sqrt()
        return nn.functional.cross_entropy(self.head(x).flatten(0, 1), targets.flatten())


def bigram(dropout=0.0, fault=None):
    _skip_inductor()
    FAULT["kind"] = fault
    FAULT["model"] = Bigram(dropout)
    return FAULT["model"]


def half_initialised():
    model = nn.Sequential(nn.Linear(4, 4))
    model.scale = nn.Parameter(torch.ones(4))  # no reset_parameters covers it
    return model


def gpt():
    _skip_inductor()
    return GPT(vocab=256, context=32, layers=2, width=32, heads=2)


class Faulty(torch.optim.AdamW):
    def __init__(self, params, fault, at=1, **options):
        super().__init__(params, **options)
        self.fault, self.at = fault, at
        FAULT["kind"] = fault
        if fault == "uncompiled":
            torch.compile = lambda function, **_: function

    @torch.no_grad()
    def step(self):
        FAULT["steps"] += 1
        now, weights = FAULT["steps"] == self.at, self.param_groups[0]["params"]
        if self.fault == "idle":
            return
        if self.fault == "raises_on_overflow":
            torch.linalg.cholesky((1 + weights[0].square().sum() * 0).reshape(1, 1))
        super().step()
        if "model" in FAULT:
            gate = FAULT["model"].gate
            gate.clock += self.fault in ("nan_output", "nan_gradient")
            if self.fault == "recompiles" or (self.fault == "slow_recompile" and now):
                gate.tag = f"step {FAULT['steps']}"
        if self.fault == "leak":
            HOARD.append(torch.zeros(4096, device=weights[0].device))
        elif self.fault == "hidden_state" and now:
            HOARD.extend(weight.clone() for group in self.param_groups for weight in group["params"])
        elif self.fault == "nan_weight" and now:
            weights[-1][0, 0] = torch.nan
        elif self.fault == "moves":
            weights[0].data = weights[0].data.clone()
        elif self.fault == "slow":
            time.sleep(0.02)
        elif self.fault == "hang" and now:
            deadlock()
        elif self.fault == "hang_once" and now and not os.path.exists("hung"):
            open("hung", "w").close()
            deadlock()
        elif self.fault == "segfault" and now and os.environ.get("RANK", "1") == "1":
            os.kill(os.getpid(), signal.SIGSEGV)
        elif self.fault == "out_of_memory":
            torch.empty(1 << 60, dtype=torch.uint8, device=weights[0].device)


class WithModes(torch.optim.SGD):
    def train(self):
        self.modes = [*getattr(self, "modes", []), "train"]

    def eval(self):
        self.modes.append("eval")


def by_name(groups, names, **options):
    hidden = [weight for weight, name in names.items() if name.startswith("blocks.") and weight.dim() == 2]
    rest = [weight for weight in names if not any(weight is other for other in hidden)]
    return [torch.optim.Muon(hidden, **options), torch.optim.AdamW(rest, **options)]


def deadlock():
    time.sleep(600)


def release(model, optimizer):
    def update(weight):
        with torch.no_grad():
            weight -= optimizer.param_groups[0]["lr"] * weight.grad.sign()
        weight.grad = None

    for weight in model.parameters():
        weight.register_post_accumulate_grad_hook(update)


RAISES, KILLED, HANGS, ENDS = 1, 2, 3, 4


def counting(batch, context, seed):
    """Each token is followed by the next. The seed also picks the fault."""
    random = numpy.random.default_rng(seed)
    for count in range(10**6):
        if count == 15 and seed == RAISES:
            raise OSError("the bucket is gone")
        if count == 15 and seed == KILLED:
            os.kill(os.getpid(), signal.SIGKILL)
        if count == 15 and seed == HANGS:
            deadlock()
        if count == 15 and seed == ENDS:
            return
        inputs = torch.from_numpy(random.integers(0, 16, (batch, context)))
        yield inputs, inputs + 1
