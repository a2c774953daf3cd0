"""Telling a factory that drops the options of a parameter group from a library that does."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from types import FrameType
from typing import Any, Self

from torch import Tensor

from .any_optimizer import AnyOptimizer

IGNORES_GROUPS = "ignores the parameter groups that it is given"


class GroupWatch:
    """While a factory runs, sees whether any constructor is handed a group that sets these options."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._handed_on = False

    def __enter__(self) -> Self:
        self._earlier = sys.getprofile()
        sys.setprofile(self._on_event)
        return self

    def __exit__(self, *_: object) -> None:
        sys.setprofile(self._earlier)

    def _on_event(self, frame: FrameType, event: str, _: Any) -> None:
        if event != "call" or frame.f_code.co_name != "__init__":
            return
        lists = [argument for argument in frame.f_locals.values() if type(argument) in (list, tuple)]
        groups = [group for each in lists for group in each if type(group) is dict and "params" in group]
        if any(key in group and group[key] == value for group in groups for key, value in self._options.items()):
            self._handed_on = True
            sys.setprofile(self._earlier)

    def dropped(self, optimizer: AnyOptimizer, params: Sequence[Tensor]) -> bool:
        """Whether `params` got other options, through no fault of the library's."""
        held = held_options(optimizer, params, self._options)
        return not self._handed_on and any(value != self._options[key] for key, value in held)


def held_options(optimizer: AnyOptimizer, params: Sequence[Tensor], keys: Iterable[str]) -> list[tuple[str, Any]]:
    """These options, in each group that holds one of `params`."""
    wanted = {id(param) for param in params}
    holders = [group for group in optimizer.param_groups if any(id(param) in wanted for param in group["params"])]
    return [(key, group[key]) for key in keys for group in holders if key in group]
