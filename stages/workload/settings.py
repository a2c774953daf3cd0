"""The job keys that `memory` and `train` have in common. The runner imports this: no torch here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from jobrunner.sdk.params import Duration, Ref, Settings

from ..shared.devices import Device, Dtype

#: GPT-2's 50,257 tokens, padded to a multiple of 128.
GPT2_VOCAB = 50_304


def at_least(low: float, default: Any) -> Any:
    return field(default=default, metadata={"ge": low})


def above(low: float, default: Any) -> Any:
    return field(default=default, metadata={"gt": low})


def check_names(key: str, names: Iterable[str]) -> None:
    """They become parts of file and metric names."""
    if not names:
        raise ValueError(f"`{key}` is empty; name at least one")
    for name in names:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}", name):
            raise ValueError(f"'{name}' cannot name one of the {key}: use up to 60 letters, digits, _ and -")


@dataclass(frozen=True)
class Model(Settings):
    #: The built-in model; by default GPT-2.
    family: Literal["gpt2", "llama"] | None = None
    #: Transformer blocks.
    layers: int = at_least(1, 6)
    #: The hidden size.
    width: int = at_least(1, 384)
    #: Attention heads.
    heads: int = at_least(1, 6)
    #: The vocabulary's size; by default the data's, or 50,304.
    vocab: int | None = at_least(2, None)
    #: Returns your own module, whose `forward(inputs, targets)` gives the mean loss.
    factory: Ref | None = None
    #: Keywords for the factory.
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.options and not self.factory:
            raise ValueError("`options` are passed to a `factory`, and there is none")
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} cannot be split among {self.heads} heads")
        if self.family and self.factory:
            raise ValueError("give either a `family` or a `factory`, not both")
        if self.family == "llama" and self.width // self.heads % 2:
            raise ValueError(f"Llama rotates pairs, so a head needs an even width, not {self.width // self.heads}")


@dataclass(frozen=True)
class Method(Settings):
    """How one arm or variant keeps and updates its weights."""

    #: Called as `optimizer(groups, lr=…, **options)`.
    optimizer: Ref = "torch.optim:AdamW"
    #: Keywords that override the stage's.
    options: dict[str, Any] = field(default_factory=dict)
    #: The dtype of the weights. There is no loss scaling.
    dtype: Dtype = "fp32"
    #: `release(model, optimizer)` makes it step during the backward pass.
    release: Ref | None = None


@dataclass(frozen=True)
class Workload(Settings):
    """What is the same for all arms or variants."""

    #: Where to compute.
    device: Device = "auto"
    #: A built-in model, or your own.
    model: Model = field(default_factory=Model)
    #: Tokens per sequence.
    context: int = at_least(1, 256)
    #: Sequences per forward pass.
    batch: int = at_least(1, 8)
    #: The peak learning rate.
    lr: float = above(0, 6e-4)
    #: Keywords for every optimizer.
    options: dict[str, Any] = field(default_factory=dict)
    #: Use bf16 autocast on a GPU.
    autocast: bool = True
    #: A run that makes no progress for this long has hung.
    patience: Duration = 120.0
    #: The same while it starts, saves or compiles.
    compile_patience: Duration = 600.0
