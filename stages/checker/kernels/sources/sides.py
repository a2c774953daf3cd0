"""The candidate and the reference as things to call, whether they are functions, modules or factories of modules."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from ....internals.compiler import uncompiled
from ..subject import Subject
from . import keywords, modules

Side = Literal["candidate", "reference"]


class _Built(NamedTuple):
    module: nn.Module
    weights: dict[str, Tensor]
    candidates_names: dict[str, str]
    candidates_dtypes: dict[str, torch.dtype]


class Sides:
    """Each list here has the reference first, if there is one, and the candidate last."""

    def __init__(self, subject: Subject, seed: int) -> None:
        self.subject, self.seed = subject, seed
        self._given = [side for side in (subject.reference, subject.candidate) if side is not None]
        self.are_modules = subject.builds_modules or all(isinstance(side, nn.Module) for side in self._given)
        self.factories = self._given if subject.builds_modules else []
        self._references: dict[str, _Built] = {}
        self.instances: list[Any] = self._given
        if self.are_modules:
            listed = subject.listed_options().items()
            options = {name: values[0] for name, values in listed if self.is_for_factory(name)}
            built = [self._reference(options).module, modules.build(subject.candidate, options, seed)]
            self.instances = built[-len(self._given) :]
        self.functions = [_forward_of(instance) for instance in self.instances]

    def is_for_factory(self, option: str) -> bool:
        return bool(self.factories) and all(option in keywords.parameters(factory) for factory in self.factories)

    def positional_names(self) -> list[str]:
        signatures = [keywords.parameters(function).values() for function in reversed(self.functions)]
        named = [[each.name for each in signature if each.kind != each.KEYWORD_ONLY] for signature in signatures]
        return max(named, key=len)

    def _reference(self, options: Mapping[str, Any]) -> _Built:
        """It is built first, and only copied later: a candidate's factory may patch its classes."""
        key = repr(sorted(options.items()))
        if key not in self._references:
            reference = modules.build(self._given[0], options, self.seed)
            candidate = modules.build(self.subject.candidate, options, self.seed)
            names = modules.candidates_names(reference, candidate)
            weights, dtypes = (
                modules.shared_weights(reference, names, self.seed),
                modules.own_dtypes(reference, candidate, names),
            )
            self._references[key] = _Built(reference, weights, names, dtypes)
        return self._references[key]

    def weights(self, options: Mapping[str, Any], dtype: torch.dtype) -> dict[str, Tensor]:
        shared = self._reference(options).weights if self.are_modules else {}
        return {name: value.to(dtype) if value.is_floating_point() else value for name, value in shared.items()}

    def renamed(self, side: Side, options: Mapping[str, Any]) -> dict[str, str]:
        """This side's own name for each weight that it names unlike the reference."""
        names = self._reference(options).candidates_names if self.are_modules and side == "candidate" else {}
        return {name: own for name, own in names.items() if name != own}

    def kept_dtypes(self, side: Side, options: Mapping[str, Any]) -> dict[str, torch.dtype]:
        return self._reference(options).candidates_dtypes if side == "candidate" else {}

    def function(
        self, side: Side, options: Mapping[str, Any], weights: dict[str, Tensor], dtype: torch.dtype, device: str
    ) -> Callable[..., Any]:
        """`options` are a factory's. Without a reference, the candidate stands in for it."""
        is_reference = side == "reference" and self.subject.reference is not None
        if not self.are_modules:
            return self._given[0] if is_reference else self.subject.candidate
        if is_reference:
            module = modules.copied(self._reference(options).module)
        else:
            module = modules.build(self.subject.candidate, options, self.seed)
        renamed = self.renamed(side, options)
        own_weights = {renamed.get(name, name): each for name, each in weights.items()}
        return modules.load(module, own_weights, dtype, device, self.kept_dtypes(side, options))


def _forward_of(instance: Any) -> Callable[..., Any]:
    instance = uncompiled(instance)
    return instance.forward if isinstance(instance, nn.Module) else instance
