"""Recording an optimizer: its class, and the options that it was made with. Its checks make their own gradients."""

import inspect
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ...checker.kernels.privacy import made_up
from ...internals.imports import is_within
from .. import vocabulary
from . import arguments
from .arguments import Unrecordable
from .journal import Call, Obstacle, Target
from .keeper import Keeper
from .plain_calls import PlainCalls

_DTYPES = (torch.float32, torch.bfloat16, torch.float16)


class _Thread(threading.local):
    is_stepping = False


class Optimizers:
    def __init__(self, keeper: Keeper, plain: PlainCalls) -> None:
        self._keeper, self._plain, self._thread = keeper, plain, _Thread()
        self._made_with = WeakIdKeyDictionary()
        self._recorded = WeakIdKeyDictionary()

    def construct(self, initialise: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self.note_options(initialise, args, kwargs)
        return initialise(*args, **kwargs)

    def note_options(self, initialise: Callable[..., Any], args: Any, kwargs: Any) -> None:
        """The outermost `__init__` is the first to begin."""
        with self._keeper.unnoticed():
            if args[0] not in self._made_with:
                names = arguments.signature_of(initialise, "plain").names(len(args))
                self._made_with[args[0]] = dict(zip(names[1:], args[1:], strict=True)) | kwargs

    def step(self, step: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if self._thread.is_stepping or not hasattr(args[0], "param_groups"):
            return step(*args, **kwargs)
        self._thread.is_stepping = True
        try:
            if any(map(callable, (*args[1:], *kwargs.values()))):  # a closure, which runs the model
                result = step(*args, **kwargs)
            else:
                result = self._plain.run_as_one(Target("optimizer", step.__module__, "step"), step, args, kwargs)
        finally:
            self._thread.is_stepping = False
        self.leave(args[0])
        return result

    def leave(self, optimizer: Any) -> None:
        keeper = self._keeper
        kind = next(each for each in type(optimizer).__mro__ if is_within(each.__module__, keeper.packages))
        target = Target("optimizer", kind.__module__, kind.__qualname__)
        with keeper.unnoticed(target):
            keeper.count(target)
            if optimizer not in self._recorded:
                self._recorded[optimizer] = True
                try:
                    self._keep(target, kind, optimizer)
                except Unrecordable as obstacle:
                    keeper.note_obstacle(target, Obstacle(str(obstacle)))
        keeper.stop_if_asked(is_between_calls=True)

    def _keep(self, target: Target, kind: type, optimizer: Any) -> None:
        keeper = self._keeper
        if "<locals>" in target.path:
            raise Unrecordable("it is defined inside a function, so another process cannot import it")
        options = {name: _shown(name, value, target) for name, value in self._options(kind, optimizer).items()}
        weights = [each for group in optimizer.param_groups for each in group["params"]]
        largest = max(weights, key=torch.Tensor.numel)
        dtype = largest.dtype if largest.dtype in _DTYPES else torch.float32
        device = "cuda" if largest.is_cuda else "cpu"
        traits = {name: repr(value) for name, value in options.items()}
        traits |= {":dtype": str(dtype).removeprefix("torch."), ":device": device}
        # Another learning rate is no other optimizer.
        traits[":kind"] = repr([(name, value) for name, value in sorted(traits.items()) if name != "lr"])
        if keeper.is_new(Call(target, {":kind": traits[":kind"]}, 1)):
            path = keeper.new_file()
            torch.save(options, path)
            keeper.write(Call(target, traits, 1, keywords=list(options), device=device), path)

    def _options(self, kind: type, optimizer: Any) -> dict[str, Any]:
        """Without the parameters. Where the constructor is torch's, the optimizer's `defaults` have them."""
        first, *names = inspect.signature(kind).parameters
        given = self._made_with.get(optimizer)
        if given is None:
            return {name: value for name, value in optimizer.defaults.items() if name in names}
        if hasattr(given.get(first), "param_groups"):
            raise Unrecordable("it wraps another optimizer; give `equivalence` a function that builds the two")
        return {name: value for name, value in given.items() if name != first}


def _shown(name: str, value: Any, target: Target) -> Any:
    """The checks run on these values and name them, so none may be private."""
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        value = value.item()
    if type(value) in (tuple, list):
        return tuple(_shown(name, each, target) for each in value)
    if isinstance(value, float):
        return _rounded(float(value))
    if type(value) is int:
        return value if made_up.is_round(value) else int(made_up.rounded(value))
    if isinstance(value, str) and vocabulary.is_spelled(target.module, value):
        return value
    if value is None or isinstance(value, bool | torch.dtype) or arguments.is_named_constant(value, [target.package]):
        return value
    raise Unrecordable(f"its option `{name}` is a {type(value).__name__} that may be private")


def _rounded(number: float) -> float:
    """A decay rate such as 0.9999 counts by its distance from 1."""
    if made_up.is_round(number):
        return number
    return round(1 - made_up.rounded(1 - number), 12) if 0.9 < number < 1 else made_up.rounded(number)
