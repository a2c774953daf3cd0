"""What one process keeps from case to case of a subject."""

from ...internals.compiler import Compiler
from ..core.cases import Case
from ..faults import locations
from .arguments.space import Space
from .execution.variation import baseline, is_plain
from .facts import KernelResult
from .oracle import Oracle
from .spread import Spreads

_KEPT_ORACLES = 3
#: Below this, a size can make a result cancel, which only a reference can tell from a wrong one.
LEAST_ROOMY_SIZE = 4


def check_name(aspect: str, subject: str, family: str, dtype: str) -> str:
    return (
        f"{aspect}/{subject}/{family}/{dtype}" if aspect in ("forward", "backward") else f"{aspect}/{subject}/{dtype}"
    )


class Examiner:
    def __init__(self, name: str, label: str, space: Space, *, takes_sketches: bool = True) -> None:
        self.name, self.label, self.space, self.takes_sketches = name, label, space, takes_sketches
        self.compiler = Compiler()
        self._location = locations.of_callable(space.sides.functions[-1])
        self._kept: dict[tuple[Case, bool, bool, int], Spreads] = {}

    def announcement(self, case: Case, aspect: str) -> KernelResult:
        outline = self.space.outline
        return KernelResult(
            check_name(aspect, self.name, case.family, case.dtype),
            "running",
            case=" ".join(filter(None, [self.label, case.name])),
            where=outline.where(case),
            size=outline.shapes.elements(case.sizes),
            aspect=aspect,
            origin=case,
            location=self._location,
            is_private=self.space.privacy.is_private(case),
        )

    def spreads(self, case: Case, with_backward: bool, seed: int) -> Spreads:
        """With the oracle for this case. All the silent variations of one case share it."""
        outline = self.space.outline
        is_roomy = all(size >= LEAST_ROOMY_SIZE for size in outline.resized_in(case).values())
        may_widen = is_plain(case, outline) and is_roomy and "fp32" in outline.dtypes and not outline.autocast
        key = (baseline(case, outline), with_backward, may_widen and not outline.has_reference, seed)
        if not (found := self._kept.pop(key, None)):
            arguments = self.space.arguments(key[0], seed)
            found = Spreads(Oracle(self.space, arguments, with_backward=with_backward, may_widen=key[2]))
        self._kept[key] = found
        if len(self._kept) > _KEPT_ORACLES:
            del self._kept[next(iter(self._kept))]
        return found

    def forget(self) -> None:
        self._kept.clear()
