"""Tables of checks, folded by family when there are many."""

from collections import Counter
from collections.abc import Iterator, Mapping

from ...base.names import family
from ...records.grouping import check_word
from ...records.results import Check
from ..blocks import Block, Fold, Span, Table, Text, status

_UNFOLDED = 8
_UNFOLDED_OF_ONE_FAMILY = 32


def listing(checks: Mapping[str, Check]) -> Iterator[Block]:
    families: dict[str, dict[str, Check]] = {}
    for name in sorted(checks):
        families.setdefault(family(name), {})[name] = checks[name]
    is_short = len(checks) <= (_UNFOLDED_OF_ONE_FAMILY if len(families) == 1 else _UNFOLDED)
    unfolded: dict[str, Check] = {}
    for name, members in families.items():
        if is_short or len(members) == 1:
            unfolded |= members
            continue
        states = Counter(map(check_word, members.values()))
        amounts: list[Text] = [[" ", status(state, f"{amount:,} {state}")] for state, amount in states.items()]
        yield Fold([Span(name, "name"), amounts], [_table(members)])
    yield _table(unfolded)


def _table(checks: Mapping[str, Check]) -> Table:
    rows: list[list[Text]] = [
        [status(check_word(check)), Span(name, "name"), check.detail + f" [known: {check.known}]" * bool(check.known)]
        for name, check in checks.items()
    ]
    return Table(("State", "Name", "Detail"), rows, "checks")
