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
    """A built-in model, or `factory(**options)`: a module whose `forward(inputs, targets)` returns the loss."""

    #: GPT-2, unless there is a `factory`.
    family: Literal["gpt2", "llama"] | None = None
    layers: int = at_least(1, 6)
    width: int = at_least(1, 384)
    heads: int = at_least(1, 6)
    vocab: int | None = at_least(2, None)
    factory: Ref | None = None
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

    optimizer: Ref = "torch.optim:AdamW"
    options: dict[str, Any] = field(default_factory=dict)
    dtype: Dtype = "fp32"
    release: Ref | None = None


@dataclass(frozen=True)
class Workload(Settings):
    """What is the same for all arms or variants."""

    device: Device = "auto"
    model: Model = field(default_factory=Model)
    context: int = at_least(1, 256)
    batch: int = at_least(1, 8)
    lr: float = above(0, 6e-4)
    options: dict[str, Any] = field(default_factory=dict)
    autocast: bool = True
    patience: Duration = 120.0
    compile_patience: Duration = 600.0
