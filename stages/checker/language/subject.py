"""The model that is to be checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from ..kernels import subject as kernels
from ..kernels.arguments.space import Space
from ..kernels.sources import keywords
from .timeline import Timeline


@dataclass(frozen=True)
class Subject:
    """`origin` is a module, or a factory that takes the `options`, and that a reproducer imports by `ref`.

    With a `timeline` it is any module, and `call` has its arguments. Without, it is a language model of transformers.
    A module that `is_borrowed` is copied, and any other is changed. If it `is_private`, no value of its weights may
    reach a result.
    """

    origin: nn.Module | Callable[..., Any]
    options: Mapping[str, Any] = field(default_factory=dict)
    ref: str | None = None
    timeline: Timeline | None = None
    call: kernels.Call = field(default_factory=kernels.Call)
    dtypes: Sequence[str] | None = None
    backward: bool = True
    is_borrowed: bool = False
    is_private: bool = False


def of_module(described: kernels.Subject, timeline: Timeline | None, seed: int) -> Subject:
    """From what a job or `jobrunner.testing` says of a module. Of an option's values, the first is taken."""
    options = {name: values[0] for name, values in described.listed_options().items()}
    call = kernels.Call()
    if described.call:
        call = kernels.Call(described.call.args, {**described.call.kwargs, **options})
    elif timeline:
        space = Space(described, "cpu", seed)
        arguments = space.arguments(space.outline.plain())
        call = arguments.call(lambda *args, **kwargs: kernels.Call(args, kwargs), arguments.tensors)
        options = arguments.build_options
    elif described.inputs or described.example:
        options = {name: value for name, value in options.items() if name in keywords.parameters(described.candidate)}
    return Subject(
        described.candidate,
        options,
        described.refs.get("candidate") if described.builds_modules else None,
        timeline,
        call,
        described.dtypes,
        described.backward,
        is_borrowed=True,
    )
