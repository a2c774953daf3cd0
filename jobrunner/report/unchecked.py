"""What a run left unchecked, in totals with their denominators."""

from collections.abc import Callable, Iterator
from typing import Any

from ..base.text import count, one_line, some
from ..records.results import CHECKER_STAGES, Record, Results
from .facts import UNFINISHED

_TEST_FILTERS = {
    "paths": "tests outside {}",
    "ignore": "the tests in {}",
    "k": "tests that do not match -k {!r}",
    "markers": "tests that do not match -m {!r}",
}
_PARTLY_CHECKED = {
    "in_part": "checked only in part",
    "through": "only through the functions that they call",
    "watched": "only watched for NaN",
    "left_out": "left out by the job",
}
_PARTS: dict[str | None, str] = {
    "scan": "items (test files, functions and the workload)",
    "equivalence": "kernels, optimizers or models",
    "train": "arms",
    "memory": "variants",
}
_LINE_CHARS, _REASON_CHARS = 600, 140


def totals(results: Results) -> dict[str, str]:
    """By heading. It is empty only if all that the run set out to do was done."""
    found = {
        "Stages": "; ".join(_stages(results)),
        "Functions": _of_each(results, _functions),
        "Modules": _of_each(results, _unmatched_modules),
        "References": _of_each(results, _references),
        "Tests": _of_each(results, _tests),
        "Stopped": _of_each(results, _stopped),
        "Checks": _of_each(results, _idle_checks),
        "Not tried": _of_each(results, _gaps),
        **caveats(results),
    }
    return {heading: one_line(text, _LINE_CHARS) for heading, text in found.items() if text}


def caveats(results: Results) -> dict[str, str]:
    """Those of the totals that make the verdict say less than that of a whole, plain run. Every format has these."""
    found = {
        "Narrowed": "; ".join(results.narrowing),
        "Left out by the job": _of_each(results, _tests_left_out),
        "Not judged": _of_each(results, _shortfall),
        "Cut short": _of_each(results, _cases_cut),
        "Workers": _of_each(results, _workers),
    }
    return {heading: one_line(text, _LINE_CHARS) for heading, text in found.items() if text}


def _of_each(results: Results, phrase: Callable[[Record], str]) -> str:
    """The stage is named unless it is the only one that checks the library, as in a scan."""
    has_several = sum(record.uses not in ("env", "install") for record in results.stages.values()) > 1
    return "; ".join(
        f"{name}: {text}" if has_several or record.uses in ("env", "install") else text
        for name, record in results.stages.items()
        if (text := phrase(record))
    )


def _stages(results: Results) -> Iterator[str]:
    stages = results.stages
    ended = {name: UNFINISHED.get(record.status) for name, record in stages.items()}
    ended |= {name: "ended early" for name, record in stages.items() if record.ended_early and not ended[name]}
    if unfinished := [f"{name} ({how})" for name, how in ended.items() if how]:
        yield f"{len(unfinished):,} of {len(stages):,} did not run to the end: {some(unfinished, 4)}"
    stale = {name: record.stale_because for name, record in stages.items() if record.stale}
    if named := [f"{name} ({one_line(why, 100)})" if why else name for name, why in stale.items()]:
        yield f"{len(stale):,} of {len(stages):,} ran before what they use changed (stale): {some(named, 3)}"


def _of_scan(record: Record, key: str) -> Any:
    """A user's stage may keep anything under such a key."""
    return record.info.get(key) if record.uses == "scan" else None


def _functions(record: Record) -> str:
    rows, amounts = _of_scan(record, "coverage"), _of_scan(record, "functions") or {}
    if not rows:
        return ""
    called, unreached = f"of the {len(rows):,} that the workload called", _of_scan(record, "unreached") or ()
    if amounts:
        unchecked, how = amounts["unchecked"], "not checked"
    else:  # an earlier version, or a scan that did not end
        unchecked, how = sum(not row.get("calls_checked") for row in rows), "not checked directly"
    partly = [f"{amounts[key]:,} {words}" for key, words in _PARTLY_CHECKED.items() if amounts.get(key)]
    verb = "was" if unchecked == 1 else "were"
    parts = [", ".join([f"{unchecked:,} {called} {verb} {how}", *partly])] if unchecked or partly else []
    if unreached:
        parts.append(f"{len(unreached):,} of the {len(rows) + len(unreached):,} that were found were never called")
    return "; ".join(parts)


def _unmatched_modules(record: Record) -> str:
    by_side = record.info.get("unmatched", {}) if record.uses == "diff" else {}
    names = sorted({name for of_side in by_side.values() for name in of_side})
    return f"compared only as part of a larger module, as the sides' calls differ: {some(names, 2)}" if names else ""


def _references(record: Record) -> str:
    amounts = _of_scan(record, "functions") or {}
    if not (lacking := amounts.get("without_reference")):
        return ""
    return f"{lacking:,} of {count(amounts['checked'], 'function')} had none, so a result that is always wrong may pass"


def _tests(record: Record) -> str:
    if sample := _of_scan(record, "tests"):
        parts = {"did not run": sample["found"] - sample["run"], "were skipped": sample["skipped"]}
        total = sample["found"]
    elif record.tests:
        counts = record.tests.counts
        parts = {"were skipped": counts.get("skipped", 0), "are expected to fail": counts.get("xfailed", 0)}
        total = sum(counts.values())
    else:
        return ""
    return ", ".join(f"{amount:,} of {total:,} {what}" for what, amount in parts.items() if amount > 0)


def _stopped(record: Record) -> str:
    """An arm or a variant that breaks off fails one check, and never gets the others."""
    if record.uses not in ("train", "memory") or not record.scope:
        return ""
    failed = (name.rpartition(".") for name, check in record.checks.items() if not check.ok)
    names = [name for name, _, check in failed if check in ("finished", "fits")]
    amount = f"{len(names):,} of {record.scope.planned:,} {_PARTS[record.uses]}"
    return f"{amount} broke off, and went without the later checks: {some(names, 3)}" if names else ""


def _idle_checks(record: Record) -> str:
    idle = sum(check.state == "unjudged" for check in record.checks.values())
    why = "their inputs were refused, or their cases did not run or could not have failed"
    return f"{idle:,} of {len(record.checks):,} gave no answer, as {why}" if idle else ""


def _tests_left_out(record: Record) -> str:
    params = record.settings.get("with") if record.uses in ("pytest", "scan") else None
    if not isinstance(params, dict):
        return ""
    given = {key: params[key] for key in _TEST_FILTERS if params.get(key)}
    return ", ".join(
        _TEST_FILTERS[key].format(value if isinstance(value, str) else some(value)) for key, value in given.items()
    )


def _shortfall(record: Record) -> str:
    """Of a stage that broke off, it goes without saying."""
    if not (record.scope and record.unjudged):
        return record.reason or "" if record.status == "incomplete" else ""
    if not (record.ran_to_its_end or record.status == "incomplete"):
        return ""
    (first, why), *others = record.unjudged.items()
    planned, parts = record.scope.planned, _PARTS.get(record.uses, "parts")
    amount = f"{planned - record.scope.judged:,} of {planned:,} {parts}"
    return f"{amount}{', such as' if others else ':'} {first}: {one_line(why, _REASON_CHARS)}"


def _gaps(record: Record) -> str:
    gaps = record.info.get("not_covered") if record.uses in CHECKER_STAGES else None
    if not isinstance(gaps, dict) or not gaps:
        return ""
    return f"some inputs or options of {some([one_line(name, 40) for name in sorted(gaps)], 1)}; see the coverage"


def _cases_cut(record: Record) -> str:
    if not record.cases_cut:
        return ""
    return f"{record.cases_cut:,} of {record.info['depth']['planned']:,} cases did not run"


def _workers(record: Record) -> str:
    amount = record.info.get("workers") if record.uses == "pytest" else None
    if not isinstance(amount, int) or amount < 2:
        return ""
    return f"tests ran on {amount:,} workers, which can hide a failure that depends on their order"
