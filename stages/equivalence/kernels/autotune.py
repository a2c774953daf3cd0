"""Running each Triton autotune config: tests see only the fastest on their own card."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def _patched(name: str, wrap: Any) -> Iterator[None]:
    if not (module := sys.modules.get("triton.runtime.autotuner")):
        yield
        return
    original = getattr(module.Autotuner, name)
    setattr(module.Autotuner, name, lambda *args, **kwargs: wrap(original, *args, **kwargs))
    try:
        yield
    finally:
        setattr(module.Autotuner, name, original)


@contextmanager
def counting_configs() -> Iterator[list[int]]:
    """Collects how many configs each autotuned kernel that is launched has."""
    counts: list[int] = []

    def run(original: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        counts.append(len(tuner.configs))
        return original(tuner, *args, **kwargs)

    with _patched("run", run):
        yield counts


@contextmanager
def forced_config(position: int) -> Iterator[None]:
    """Every autotuned kernel runs this config, unless its author's pruning or the card rules that one out."""

    def run(original: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        every = tuner.configs
        config = every[position % len(every)]
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        if config not in tuner.prune_configs(kwargs):
            return original(tuner, *args, **kwargs)
        tuner.configs = [config]
        try:
            return original(tuner, *args, **kwargs)
        except sys.modules["triton.runtime.errors"].OutOfResources:
            tuner.configs = every
            return original(tuner, *args, **kwargs)
        finally:
            tuner.configs = every

    with _patched("run", run):
        yield
