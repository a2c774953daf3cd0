"""Prints what became of the pairs, as Markdown tables."""

import statistics
from collections import defaultdict

from .catalog import Pair
from .outcomes import Outcome

#: By pair and method.
Found = dict[tuple[Pair, str], Outcome]
_TITLES = {"check": "The checker", "scan": "`scan`", "baseline": "`assert_close` and `gradcheck`"}


def _print_head(*cells: str) -> None:
    _print_row(*cells)
    print(f"{'|---' * len(cells)}|")


def _print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |")


def _verdicts(pairs: list[Pair], method: str, found: Found) -> list[str]:
    return [found[pair, method].verdict for pair in pairs if method in pair.methods]


def _rate(verdicts: list[str]) -> str:
    if not verdicts:
        return ""
    tried = [verdict for verdict in verdicts if verdict not in ("", "not run")]
    return f"{tried.count('caught')} of {len(tried)}" if tried else "not run"


def _baseline_cell(result: Outcome) -> str:
    return f"{result.verdict}; fails when fixed" if result.remaining else result.verdict


def print_pairs(pairs: list[Pair], found: Found) -> None:
    checker_columns = ["First try", "Now", "New faults", "Remaining", "Seconds"]
    _print_head("Library", "Broken → fixed", "Bug", *checker_columns, "`scan`", "Baseline")
    for pair in pairs:
        checked = found[pair, "check"]
        figures = ["", "", ""]
        if checked.verdict in ("caught", "missed"):
            figures = [str(len(checked.new)), str(len(checked.remaining)), f"{checked.secs:.0f}"]
        others = ["", ""]
        if pair.kind == "kernels":
            others = [found[pair, "scan"].verdict, _baseline_cell(found[pair, "baseline"])]
        releases = f"{pair.broken} → {pair.fixed}"
        bug = pair.bug + " (known)" * pair.known + " (GPU)" * pair.gpu
        _print_row(pair.library, releases, bug, pair.first_try or "not run", checked.verdict, *figures, *others)


def print_rates(pairs: list[Pair], found: Found) -> None:
    print()
    _print_head("Pairs", "Listed", "First try", "Now", "`scan`", "Baseline")
    for kind in ("kernels", "optimizers"):
        for known, label in ((False, "unknown beforehand"), (True, "known")):
            if group := [pair for pair in pairs if (pair.kind, pair.known) == (kind, known)]:
                rates = [_rate(_verdicts(group, method, found)) for method in _TITLES]
                _print_row(f"{kind}, {label}", len(group), _rate([pair.first_try for pair in group]), *rates)
    checked = [found[pair, "check"] for pair in pairs]
    if counts := [len(result.new) for result in checked if result.verdict == "caught"]:
        print(f"\nNew faults of a caught pair: median {statistics.median(counts):g}, most {max(counts)}.")


def print_methods(pairs: list[Pair], found: Found) -> None:
    """The kernel pairs alone, because only the checker takes optimizers."""
    if not any(pair.kind == "kernels" for pair in pairs):
        return
    print()
    _print_head("Kernel pairs", "Method", "Caught", "No kernel seen", "Fails when fixed", "Seconds", "CPU seconds")
    for gpu, place in ((False, "on a CPU"), (True, "on a GPU")):
        group = [pair for pair in pairs if (pair.kind, pair.gpu) == ("kernels", gpu)]
        for method, title in _TITLES.items():
            results = [found[pair, method] for pair in group if found[pair, method].verdict != "not run"]
            if not results:
                continue
            verdicts = _verdicts(group, method, found)
            unseen = verdicts.count("no kernel seen") if method == "scan" else ""
            alarms = sum(1 for result in results if result.remaining)
            secs, cpu_secs = sum(each.secs for each in results), sum(each.cpu_secs for each in results)
            _print_row(place, title, _rate(verdicts), unseen, alarms, f"{secs:.0f}", f"{cpu_secs:.0f}")
    _print_test_seconds(found)


def _print_test_seconds(found: Found) -> None:
    totals: dict[str, float] = defaultdict(float)
    for result in found.values():
        for test, secs in result.test_secs.items():
            totals[test] += secs
    if totals:
        shares = " and ".join(f"{secs:.1f} s in `{test}`" for test, secs in totals.items())
        print(f"\nThe baseline spent {shares}, with the imports and compiling of a first call.")


def print_faults(found: Found) -> None:
    for (pair, method), result in found.items():
        if result.verdict == "not run":
            continue
        print(f"\n{pair.name}, {method}: {result.verdict}")
        for label, failures in (("new", result.new), ("remaining", result.remaining)):
            for failure in failures:
                print(f"  {label}: {failure}")
