"""The arguments that are not tensors: which are varied, over what values, and how each is passed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ....internals.dispatch import pytree
from ..arguments.arguments import Arguments
from ..arguments.recipes import Slot
from ..outline import Option
from ..subject import Subject
from . import keywords
from .described import Sized, positional_names
from .keywords import IGNORE_INDEX
from .sides import Sides


class Options:
    """They are those that the user lists, the scalars of an example call, and the keywords that both sides accept.

    `args` and `kwargs` are the ordinary arguments, and `names` those of the positional ones.
    """

    def __init__(
        self, subject: Subject, sides: Sides, args: Sequence[Any], kwargs: Mapping[str, Any], names: Sequence[str]
    ) -> None:
        self._subject, self._sides = subject, sides
        self._positional = positional_names(args, names)
        self._passed = dict(zip(self._positional, args, strict=True)) | dict(kwargs)
        self._listed = subject.listed_options()
        accepted = _common_defaults(sides.factories) | _common_defaults(sides.functions, len(args))
        self._defaults = {name: default for name, default in accepted.items() if name not in self._passed}
        if subject.call:
            self._defaults |= {name: value for name, value in self._passed.items() if _is_plain_value(value)}
        #: What the plain case passes beyond its ordinary arguments.
        self.plain: dict[str, Any] = {}
        self.described: dict[str, Option] = {}
        self._others: dict[str, list[Any]] = {}
        for name in self._defaults | self._listed:
            self._add(name)

    def _add(self, name: str) -> None:
        if name in self._listed and not (self._subject.call and name in self._passed):
            default, *others = self._listed[name]
            self.plain[name] = default
            option = Option(keywords.label(default), tuple(map(keywords.label, others)), "listed")
        else:
            default, has_reference = self._defaults.get(name), self._subject.reference is not None
            owners = self._sides.factories if self._sides.is_for_factory(name) else self._sides.functions
            others, trust = keywords.other_values(
                name, default, [keywords.annotation_of(each, name) for each in owners]
            )
            if not has_reference and (type(default) is int or (trust == "guessed" and not isinstance(default, str))):
                others = []  # nothing would show that a number is out of range for a kernel that does not check it
            others += [value for value in self._listed.get(name, ()) if value != default and value not in others]
            option = Option(
                keywords.label(default), tuple(map(keywords.label, others)), trust if has_reference else "guessed"
            )
        self._others[name], self.described[name] = others, option

    def unvaried(self) -> list[str]:
        """Those that the user has fixed, or for which no other value is known."""
        own = list(keywords.parameters(self._sides.functions[-1]).items())[len(self._positional) :]
        unknown = [name for name in keywords.with_defaults(dict(own)) if name not in self.described | self._passed]
        return [name for name, others in self._others.items() if not others] + unknown

    def spellings(self) -> dict[str, str]:
        """Of the example call's own arguments that hold no tensor."""
        call = self._subject.call
        given = dict(zip(self._positional, call.args, strict=True)) | dict(call.kwargs) if call else {}
        return {name: repr(value) for name, value in given.items() if not pytree.tree_any(torch.is_tensor, value)}

    def value_of(self, name: str, label: Any) -> Any:
        return self._others[name][self.described[name].others.index(label)]

    def ignore_index(self) -> tuple[str, int | None]:
        """The option that names a label to ignore, and the label that both sides ignore in the plain case."""
        for values in (self.plain, self._passed, self._defaults):
            for name, value in values.items():
                if keywords.is_ignore_index(name, self._defaults.get(name, value)) and type(value) is int:
                    return name, value
        attributes = [getattr(instance, IGNORE_INDEX, None) for instance in self._sides.instances]
        return IGNORE_INDEX, attributes[0] if all(type(each) is int for each in attributes) else None


def pass_options(arguments: Arguments, sides: Sides, names: Sequence[str]) -> None:
    positional = positional_names(arguments.args, names)
    for name, value in arguments.options.items():
        if sides.is_for_factory(name):
            arguments.build_options[name] = value
        elif name in positional:
            arguments.args[positional.index(name)] = value
        else:
            arguments.kwargs[name] = value


def _is_plain_value(value: Any) -> bool:
    return not any(isinstance(leaf, Slot | Sized) for leaf in pytree.tree_leaves(value))


def _common_defaults(functions: Sequence[Callable[..., Any]], positional: int = 0) -> dict[str, Any]:
    """The first one's keywords after this many positional arguments, if the others take them, be it as `**kwargs`."""
    every = [keywords.with_defaults(dict(list(keywords.parameters(each).items())[positional:])) for each in functions]
    takers = [named for named, each in zip(every, functions, strict=True) if not keywords.takes_any(each)]
    first = every[0] if every else {}
    return {name: parameter.default for name, parameter in first.items() if all(name in other for other in takers)}
