"""The figures of a measurement, as Markdown."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from .labels import CRASHES, SAME, Label
from .methods import FAULT, INCOMPLETE, METHODS, NO_REPORT, Outcome
from .subjects import ORIGINAL, REWRITE, Version

#: By method, and then by version.
Outcomes = Mapping[str, Mapping[Version, Outcome]]


def _table(header: list[str], rows: Iterable[list[str]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")


def _share(outcomes: list[Outcome], status: str = FAULT) -> str:
    count = sum(outcome.status == status for outcome in outcomes)
    return f"{count} of {len(outcomes)} ({100 * count / len(outcomes):.1f} %)" if outcomes else "not run"


def _where(outcomes: Outcomes, wanted: Callable[[Version], bool]) -> list[list[Outcome]]:
    return [[outcome for version, outcome in found.items() if wanted(version)] for found in outcomes.values()]


def print_totals(group: str, outcomes: Outcomes, labels: Mapping[Version, Label]) -> None:
    mutants = _where(outcomes, lambda version: version.is_mutant)
    running = _where(outcomes, lambda version: version.is_mutant and labels[version].verdict != CRASHES)
    sound = _where(outcomes, lambda version: not version.is_mutant)
    seconds = [sum(outcome.seconds for outcome in found.values()) for found in outcomes.values()]
    _table(
        [f"The {group} set", *(METHODS[method] for method in outcomes)],
        [
            ["Mutants caught", *map(_share, mutants)],
            ["Those that do not always crash", *map(_share, running)],
            ["Mutants left `incomplete`", *(_share(each, INCOMPLETE) for each in mutants)],
            ["Mutants with no report", *(_share(each, NO_REPORT) for each in mutants)],
            ["Alarms on originals", *map(_share, _where(outcomes, lambda version: version.change == ORIGINAL))],
            ["Alarms on rewrites", *map(_share, _where(outcomes, lambda version: version.change == REWRITE))],
            ["Sound versions left `incomplete`", *(_share(each, INCOMPLETE) for each in sound)],
            ["Sound versions with no report", *(_share(each, NO_REPORT) for each in sound)],
            ["CPU seconds", *(f"{each:.0f}" for each in seconds)],
        ],
    )
    verdicts = [label.verdict for version, label in labels.items() if version.is_mutant]
    print(f"\nOf {len(verdicts)} mutants drawn, {verdicts.count(SAME)} did not differ and were passed over.")


def _print_shares(title: str, outcomes: Outcomes, key: Callable[[Version], str]) -> None:
    by_key: dict[str, dict[str, list[Outcome]]] = {}
    for method, found in outcomes.items():
        for version, outcome in found.items():
            if version.is_mutant:
                by_key.setdefault(key(version), {each: [] for each in outcomes})[method].append(outcome)
    rows = ([name, *map(_share, by_key[name].values())] for name in sorted(by_key))
    _table([title, *(METHODS[method] for method in outcomes)], rows)


def _print_families(found: Mapping[Version, Outcome]) -> None:
    failed = [outcome.families for version, outcome in found.items() if version.is_mutant]
    among = Counter(family for families in failed for family in families)
    alone = Counter(families[0] for families in failed if len(families) == 1)
    rows = ([f"`{family}`", str(count), str(alone[family])] for family, count in among.most_common())
    _table(["Family", "Mutants that failed it first", "And no other by then"], rows)


def _print_version(heading: str, version: Version, notes: Iterable[str]) -> None:
    print(f"\n{heading}: {version.name} ({version.change})")
    for line in (*version.diff(), *notes):
        print(f"    {line}")


def print_details(outcomes: Outcomes, labels: Mapping[Version, Label]) -> None:
    _print_shares("Kind", outcomes, lambda version: version.subject.kind)
    _print_shares("Mutation", outcomes, lambda version: version.change)
    if "reference" in outcomes:
        _print_families(outcomes["reference"])
    for version, outcome in outcomes.get("reference", {}).items():
        if version.is_mutant and outcome.status != FAULT:
            _print_version(f"Survivor, {outcome.status}", version, [labels[version].witness])
    for method, found in outcomes.items():
        for version, outcome in found.items():
            if not version.is_mutant and outcome.status in (FAULT, INCOMPLETE, NO_REPORT):
                heading = "False alarm" if outcome.status == FAULT else f"Sound, but {outcome.status}"
                _print_version(f"{heading}, method `{method}`", version, outcome.detail.splitlines()[:4])
