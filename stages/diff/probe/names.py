"""Naming the script's modules: the class of the outermost one, and then the path that `named_modules` gives."""

import itertools
import weakref

from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook
from torch.utils.weak import WeakIdKeyDictionary

from ...internals.compiler import hide_from_dynamo
from ...internals.training import unwrapped
from ..tape import SCRIPT, ModuleFacts, is_inside
from .store import checksum, is_ordinary


class Names:
    def __init__(self) -> None:
        self.facts: dict[str, ModuleFacts] = {}
        self._names, self._parents, self._is_stray = (WeakIdKeyDictionary() for _ in range(3))
        self._modules: weakref.WeakValueDictionary[str, nn.Module] = weakref.WeakValueDictionary()
        hide_from_dynamo(Names.note_parent, with_callees=True)
        register_module_module_registration_hook(self.note_parent)

    def note_parent(self, parent: nn.Module, _: str, child: nn.Module | None) -> None:
        if child is not None and self._parent_of(child) is None:
            self._parents[child] = weakref.ref(parent)

    def _parent_of(self, module: nn.Module) -> nn.Module | None:
        return self._parents[module]() if module in self._parents else None

    def root_of(self, module: nn.Module) -> nn.Module:
        """A script may call only the parts of its model, as it does through `model.forward`."""
        chain = [module]
        while (parent := self._parent_of(chain[-1])) is not None and not any(parent is each for each in chain):
            chain.append(parent)
        return unwrapped(chain[-1])

    def all_of(self, module: nn.Module) -> list[str]:
        """A module that several others hold has a name in each."""
        names: list[str] = self._names.get(module, [])
        return names

    def of(self, module: nn.Module, caller: str = "") -> str:
        """Nothing, if it has not been met."""
        names = self.all_of(module)
        return next((name for name in names if is_inside(name, caller)), names[0] if names else "")

    def is_new(self, module: nn.Module, caller: str | None) -> bool:
        """One that no module holds, such as a global, gets a name under each of its callers."""
        name = self.of(module, caller or "")
        return not name or bool(caller and self._is_stray.get(module) and not is_inside(name, caller))

    def meet(self, module: nn.Module, caller: str | None) -> list[ModuleFacts]:
        """Names it, and all that belongs with it."""
        known = len(self.facts)
        for root in (self.root_of(module), module):
            name = self.of(root, caller or "")
            if self.is_new(root, caller):
                name = self._free_name(f"{caller}." if caller else "", type(root).__name__)
                self._is_stray[root] = caller is not None
            self.facts.update((facts.name, facts) for facts in self._name_all(root, name, caller, ()))
            if not self.is_new(module, caller):
                break
        return list(self.facts.values())[known:]

    def _free_name(self, prefix: str, kind: str) -> str:
        """A module that is made anew for each call keeps its name."""
        names = (f"{prefix}{kind}{f'#{number}' if number > 1 else ''}" for number in itertools.count(1))
        return next(name for name in names if name not in self._modules and name != SCRIPT)

    def _name_all(self, module: nn.Module, name: str, parent: str | None, around: tuple[int, ...]) -> list[ModuleFacts]:
        """Of the module and its parts, in order. `around` has the ids of those that hold it, as it may refer back."""
        module, parts = unwrapped(module), []
        if id(module) in around:
            return []
        if name not in self.all_of(module):
            self._names[module], self._modules[name] = [*self.all_of(module), name], module
        for attribute, child in module.named_children():
            parts += self._name_all(child, f"{name}.{attribute}", name, (*around, id(module)))
        if name in self.facts:
            return [self.facts[name], *parts]
        own = [weight for weight in module.parameters(recurse=False) if is_ordinary(weight)]
        sums = [*map(checksum, own), *(part.checksum for part in parts if part.parent == name and part.checksum)]
        shapes = tuple(tuple(weight.shape) for weight in own)
        return [ModuleFacts(name, type(module).__name__, parent, shapes, sum(sums) if sums else None), *parts]
