"""Tables of checks, folded by family when there are many."""

from collections import Counter
from collections.abc import Mapping
from xml.etree.ElementTree import Element

from ...base.markup import Node, tag
from ...base.names import family
from ...records.grouping import check_word
from ...records.results import Check
from .parts import badge, fold, table

_UNFOLDED = 8
_UNFOLDED_OF_ONE_FAMILY = 32
_WORST_FIRST = ("failed", "known", "unjudged", "passed")


def listing(checks: Mapping[str, Check]) -> Node:
    """Failures first. None if there is no check."""
    if not checks:
        return None
    ordered = dict(sorted(checks.items(), key=lambda item: _WORST_FIRST.index(item[1].state)))
    families: dict[str, dict[str, Check]] = {}
    for name, check in ordered.items():
        families.setdefault(family(name), {})[name] = check
    if len(checks) <= (_UNFOLDED_OF_ONE_FAMILY if len(families) == 1 else _UNFOLDED):
        return _table(ordered)

    alone, folds = {}, []
    for name, members in families.items():
        if len(members) == 1:
            alone.update(members)
            continue
        states = Counter(map(check_word, members.values()))
        badges = [badge(state, f"{amount:,} {state}") for state, amount in states.items()]
        folds.append(fold([tag("span.name", name), badges], _table(members)))
    return [folds, _table(alone) if alone else None]


def _table(checks: Mapping[str, Check]) -> Element:
    rows: list[list[Node]] = [
        [badge(check_word(check)), tag("span.name", name), check.detail] for name, check in checks.items()
    ]
    return table("checks", ("State", "Name", "Detail"), rows)
