"""An empty batch is right or refused. An expert that no token chose gets one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...core.cases import Case
from ...numerics.compare import Blind, Verdict
from ..execution.call import Values
from .fresh_memory import Poisoned
from .relation import Planning, Relation, Verdicts

if TYPE_CHECKING:
    from ..examination import Examination


def cases(planning: Planning) -> Iterator[Case]:
    """With poisoned memory: where no program is launched, nothing writes a weight's gradient."""
    for name, size in list(planning.outline.shapes.sizes.items())[:1]:
        if not (size.listed or size.is_bound):
            yield planning.plain.resized({name: 0}).varied(Poisoned(), family="empty")


def judge(examination: "Examination", found: Values, verdicts: Verdicts) -> None:
    """Here, nothing and zeros are the answer."""
    for name, verdict in verdicts.items() if 0 in examination.case.sizes.values() else ():
        if verdict.blind in (Blind.EMPTY, Blind.ABOUT_ZERO):
            verdicts[name] = Verdict("passed", "empty or 0, as it should be")


RELATION = Relation(("empty",), cases, judge=judge)
