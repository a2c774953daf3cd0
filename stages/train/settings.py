"""The `train` stage's job keys."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from jobrunner.sdk.params import Before, Duration, Location, Locations, Ref
from jobrunner.sources import hub

from ..workload.settings import Method, Workload, above, at_least, check_names

#: A list, or one number.
Rates = Annotated[list[float], Before(lambda value, _: value if isinstance(value, list) else [value], also="number")]


@dataclass(frozen=True)
class Arm(Method):
    #: Its own learning rate, or a list to choose from.
    lr: Rates | None = None
    #: How it should compare with the reference.
    expect: Literal["track", "no_worse", "better", "identical", "diverge", "learn"] = "track"
    #: What to pass to `torch.compile`.
    compile: Literal["eager", "model", "optimizer", "both"] = "eager"
    #: Fail on a graph break.
    fullgraph: bool = False
    #: Capture forward and backward in a CUDA graph; by default on for uncompiled built-in models.
    cuda_graph: bool | None = None
    #: If false, keep `lr` constant, as schedule-free optimizers need.
    schedule: bool = True

    def __post_init__(self) -> None:
        if not all(rate > 0 for rate in self.rates) or self.lr == []:
            raise ValueError("`lr` needs one or more numbers above 0")
        if self.lr and "lr" in self.options:
            raise ValueError("give the rate once: as the arm's `lr`, or among its `options`")
        if self.is_swept and self.expect == "diverge":
            raise ValueError("a control is bad on purpose, so it has no best rate: give it one `lr`")
        if self.fullgraph and not self.compiles("model"):
            raise ValueError("`fullgraph` needs `compile: model` or `compile: both`")
        if self.release and self.compiles("optimizer"):
            raise ValueError("with `release` the optimizer's step is never called, so it cannot be compiled")
        if self.cuda_graph and (self.release or self.compile != "eager"):
            raise ValueError("`cuda_graph` goes with neither `release` nor `compile`")

    @property
    def rates(self) -> list[float]:
        """Its own, from the lowest."""
        return sorted(set(self.lr or ()))

    @property
    def is_swept(self) -> bool:
        return len(self.rates) > 1

    @property
    def is_ranked(self) -> bool:
        """Whether it is said to do as well as the reference, or better."""
        return self.expect in ("no_worse", "better")

    def at(self, rate: float | None) -> "Arm":
        """With this rate of its list, or else its only one, among the optimizer's options."""
        return replace(self, lr=None, options={**self.options, "lr": rate or self.rates[0]}) if self.lr else self

    def compiles(self, part: Literal["model", "optimizer"]) -> bool:
        return self.compile in (part, "both")


@dataclass(frozen=True)
class Params(Workload):
    #: Configurations by name. The first is the reference.
    arms: dict[str, Arm] = field(default_factory=lambda: {"ref": Arm()})
    #: Token shards or text files: paths, globs, or `hf://datasets/OWNER/NAME@REVISION/FILE`.
    data: Locations = field(default_factory=list)
    #: Held-out files; by default the end of `data`.
    val_data: Locations = field(default_factory=list)
    #: The most held-out tokens to use.
    val_tokens: int = at_least(1, 65_536)
    #: In place of `data`, `batches(batch, context, seed)` yields `(inputs, targets)` on the CPU.
    batches: Ref | None = None
    #: Optimizer steps.
    steps: int = at_least(1, 200)
    #: Each arm runs once per seed.
    seeds: list[int] = field(default_factory=lambda: [0])
    #: Forward passes per step.
    accumulate: int = at_least(1, 1)
    #: The limit on the gradient norm, or `null`.
    clip: float | None = above(0, 1.0)
    #: Steps of linear warm-up.
    warmup: int = at_least(0, 10)
    #: The fraction of `lr` at which the cosine decay ends.
    decay_to: float = field(default=0.1, metadata={"ge": 0, "le": 1})
    #: How far an arm's held-out loss may be from the reference's.
    band: float | None = above(0, None)
    #: The fraction by which the held-out loss must fall.
    min_fall: float = field(default=0.01, metadata={"gt": 0, "lt": 1})
    #: A time limit. If it ends training, the stage is `incomplete`.
    budget: Duration | None = None
    #: Keep all arms in memory at once.
    together: bool = True
    #: Use torch's deterministic kernels.
    deterministic: bool = True
    #: Steps between checkpoints, from which `--resume` continues.
    checkpoint_every: int | None = at_least(1, None)
    #: In place of training, replay the `<arm>.replay.pt` that a NaN left.
    replay: Location | None = None

    def __post_init__(self) -> None:
        check_names("arms", self.arms)
        if not self.data and not self.batches:
            raise ValueError(
                "say what to train on: `data` (a token shard, a text file, hf://… or pydoc:topics) or `batches`"
            )
        if self.data and self.batches:
            raise ValueError("give either `data` or `batches`, not both")
        for location in [*self.data, *self.val_data]:
            if location != "pydoc:topics" and re.match(r"[a-z][a-z+]+:", location):
                hub.parse(location)
        usable_seeds = {seed for seed in self.seeds if 0 <= seed < 2**32}
        if not self.seeds or len(usable_seeds) < len(self.seeds):
            raise ValueError("`seeds` needs one or more different whole numbers, from 0 and below 2^32")
        if self.arms[self.reference].expect not in ("track", "learn"):
            raise ValueError(f"the first arm, {self.reference}, is the reference: list it before those judged by it")
        if any(arm.release for arm in self.arms.values()) and (self.clip or self.accumulate > 1):
            raise ValueError("`release` frees each gradient at once: set `clip: null`, and leave `accumulate` at 1")
        if self.budget and not self.together:
            raise ValueError("a `budget` stops all arms at one step, so they must run `together`")

    @property
    def reference(self) -> str:
        return next(iter(self.arms))

    @property
    def has_sweep(self) -> bool:
        return any(arm.is_swept for arm in self.arms.values())

    def lr_factor(self, step: int) -> float:
        """Linear warm-up, then a cosine down to `decay_to`. Steps count from 1."""
        if step <= self.warmup:
            return step / self.warmup
        done = (step - self.warmup) / (self.steps - self.warmup)
        return self.decay_to + (1 - self.decay_to) * (1 + math.cos(math.pi * done)) / 2
