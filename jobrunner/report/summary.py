"""A run in a terminal: its closing summary, and one stage in full. Both lead with the faults."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..base.text import count, figures, one_line, quantity, some
from ..records import grouping, reading
from ..records.results import CHECKER_STAGES, Check, ClaimRecord, Record, Results
from . import coverage, facts, faults, terminal
from .faults import Ranked

_DETAILED_FAULTS = 8
_LISTED_FAULTS = 20
_LISTED_ROWS = 40
_LISTED_GAPS = 6
_STDERR_LINES = 6
_MARGIN = " " * 6


def print_job(results: Results, path: Path) -> None:
    terminal.say(f"{results.job} on {results.upstream.spec}" if results.upstream else results.job)
    _print_faults(faults.ranked(results), path.parent, in_full=False)
    for name, record in results.stages.items():
        if record.needs_attention:
            _print_trouble(name, record, path.parent)
    _section("Stages", [_stage_row(name, record) for name, record in results.stages.items()])
    _section("Claims", [[claim.verdict, _claim_line(claim)] for claim in results.claims])
    for name, record in results.stages.items():
        _print_coverage(name, record, in_full=False)
    _section("Notes", [[name, note] for name, record in results.stages.items() for note in record.notes])
    terminal.say()
    for heading, text in facts.caveats(results).items():
        if heading != facts.NOT_JUDGED:  # each stage has listed that above
            terminal.say(f"{heading}: {text}")
    if hint := faults.how_to_accept(results, str(path.parent if path.name == reading.FILE_NAME else path)):
        terminal.say(hint)
    terminal.write(terminal.paint(results.status))
    terminal.say(f": {facts.decision(results)}. {facts.headline(results)}\nResults: {path}")


def print_stage(results: Results, name: str, folder: Path) -> None:
    """What went wrong comes first, and what passed comes after it."""
    if name in results.stages:
        record = results.stages[name]
        own_faults = [each for first in faults.ranked(results) for each in first.in_each_stage if each.stage == name]
    else:
        record = results.removed_stages[name]
        own_faults = [Ranked(number, name, record, fault) for number, fault in enumerate(faults.of_record(record), 1)]
    terminal.table([_stage_row(name, record)], indent="")
    _print_faults(own_faults, folder, in_full=True)

    _section("Left out", [[phrase] for phrase in record.narrowing])
    _section("Not judged", list(record.unjudged.items()))
    test_failures = record.tests.failures if record.tests else {}
    _section("Failing checks", _check_rows(record.checks, "failed"))
    _section("Failing tests", _check_rows(test_failures, "failed"))
    if unlisted := facts.unlisted_tests(record):
        terminal.say(f"  {unlisted}")
    if record.needs_attention:
        _print_output(record)
    _section("Known failures", _check_rows(record.failures, "known"))
    _section("Flaky tests", [[test] for test in record.tests.flaky] if record.tests else [])
    _section("Notes", [[note] for note in record.notes])
    _print_coverage(name, record, in_full=True)
    _section("Checks that showed nothing", _check_rows(record.checks, "unjudged"))
    _section("Checks that passed", _check_rows(record.checks, "passed"))
    _section("Metrics", [[key, quantity(metric.value, metric.unit, 6)] for key, metric in record.metrics.items()])
    _section("Info", [[key, _info_line(value)] for key, value in coverage.other_info(record).items()])
    _section("Usage", list(facts.usage(record).items()))
    _section("Earlier attempts", [[str(old.attempt), old.status, old.reason or ""] for old in record.history])
    _section("Files", [[str(folder / file)] for file in (*record.logs.values(), *record.artifacts)])
    if not record.needs_attention:
        _print_output(record)


def _section(title: str, rows: Sequence[Sequence[str]]) -> None:
    if rows:
        terminal.say(f"\n{title}")
        terminal.table(rows)


def _stage_row(name: str, record: Record) -> list[str]:
    return [name, record.status, facts.took(record), facts.gist(record)]


def _claim_line(claim: ClaimRecord) -> str:
    if claim.claimed:
        return f"{claim.claim}: claimed {claim.claimed}, measured {claim.measured or 'nothing'}"
    return f"{claim.claim}: {claim.measured}" if claim.measured else claim.claim


def _info_line(value: object) -> str:
    return one_line(value if isinstance(value, str) else json.dumps(value), 200)


def _check_rows(checks: Mapping[str, Check], state: str) -> list[list[str]]:
    return [
        [
            grouping.check_word(check),
            name,
            one_line(check.detail, 600) + (f" [known: {check.known}]" if check.known else ""),
        ]
        for name, check in sorted(checks.items())
        if check.state == state
    ]


def _print_faults(every: list[Ranked], folder: Path, *, in_full: bool) -> None:
    new, known = faults.split(every)
    detailed = len(new) if in_full else _DETAILED_FAULTS
    if new:
        terminal.say(f"\n{count(len(new), 'fault')}{', the worst first' if len(new) > 1 else ''}")
    for each in new[:detailed]:
        _print_fault(each, folder, in_full=in_full)
    if new[detailed:]:
        terminal.say()
        _print_fault_lines(new[detailed:])
    if known:
        terminal.say(f"\n{count(len(known), 'known fault')}")
    if in_full:
        for each in known:
            _print_fault(each, folder, in_full=True)
    else:
        _print_fault_lines(known)


def _print_fault_lines(listed: list[Ranked]) -> None:
    rows = []
    for each in listed[:_LISTED_FAULTS]:
        reason = (
            f" [{one_line(str(each.fault.known), 200)}]" if each.fault.known not in (None, each.fault.title) else ""
        )
        rows.append([f"{each.number}.", each.place, faults.brief(each.fault, 200) + faults.rarity(each.fault) + reason])
    terminal.table(rows)
    _say_how_many_more(len(listed) - len(rows))


def _say_how_many_more(unlisted: int) -> None:
    if unlisted:
        terminal.say(f"  … and {unlisted:,} more; `jobrunner show` with a stage's name lists them")


def _print_fault(each: Ranked, folder: Path, *, in_full: bool) -> None:
    fault = each.fault
    terminal.say()
    terminal.table([[f"{each.number}.".ljust(2), f"{faults.severity(fault)}:", fault.title]])
    most = 2000 if in_full else 300
    rows = [[heading.lower(), one_line(text, most)] for heading, text in faults.particulars(fault).items()]
    rows.append(["fails", f"in {each.place}, {faults.failing(fault)}" if fault.checks else f"in {each.place}"])
    if fault.reproducer:
        rows.append(["reproducer", str(folder / fault.reproducer)])
    terminal.table(rows, indent=_MARGIN)
    if in_full:
        _print_quoted(fault.traceback.rstrip().splitlines(), _MARGIN)


def _print_quoted(lines: Sequence[str], margin: str) -> None:
    for line in lines:
        terminal.say(f"{margin}| {line[:300]}")


def _print_trouble(name: str, record: Record, folder: Path) -> None:
    terminal.say(f"\n{name}: {record.status}")
    if record.scope and record.unjudged and (record.status == "incomplete" or record.ran_to_its_end):
        listed = list(record.unjudged.items())[:_LISTED_FAULTS]
        terminal.table([["not judged", part, why] for part, why in listed])
        _say_how_many_more(record.scope.planned - record.scope.judged - len(listed))
    elif record.status == "incomplete":
        terminal.table([[record.reason or ""]])
    if record.has_trouble_besides_faults and record.status != "incomplete":
        if record.reason:
            terminal.table([[record.reason]])
        _print_quoted(record.stderr.strip().splitlines()[-_STDERR_LINES:], "  ")
    if record.logs:
        terminal.say(f"  logs:  {(folder / record.logs.get('stderr', '')).parent}")
    if record.rerun:
        terminal.say(f"  rerun: {record.rerun}")
    can_narrow = record.rerun and not record.rerun.startswith("jobrunner reproduce")
    if can_narrow and record.faults and record.uses in CHECKER_STAGES and not record.narrowing:
        terminal.say("  for one fault alone, add --fault and its number")


def _print_output(record: Record) -> None:
    _section("Last progress", [[figures(record.progress)]] if record.progress else [])
    for title, text in (("Stacks", record.stacks), ("Stderr", record.stderr), ("Rerun", record.rerun)):
        if text:
            terminal.say(f"\n{title}\n{text.rstrip()}")


def _print_coverage(name: str, record: Record, *, in_full: bool) -> None:
    found = coverage.of(record)
    if found is None:
        return
    rows = found.rows if in_full else found.rows[:_LISTED_ROWS]
    gaps = found.gaps if in_full else found.gaps[:_LISTED_GAPS]
    _section(f"Covered by {name}", [found.columns, *rows] if rows else [])
    _say_how_many_more(len(found.rows) - len(rows))
    missed = [[subjects, "; ".join(phrases)] for subjects, phrases in gaps]
    if found.unreached:
        missed.insert(0, ["never reached", some(found.unreached, len(found.unreached) if in_full else 12)])
    if not in_full:
        missed = [[one_line(subjects, 40), one_line(phrases, 600)] for subjects, phrases in missed]
    _section(f"Not covered by {name}", missed)
    _say_how_many_more(len(found.gaps) - len(gaps))
    if in_full:
        _section(f"Sensitivity of {name}", found.sensitivity)
