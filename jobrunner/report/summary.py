"""The closing table of a run, and one stage in full."""

import json
from collections import Counter
from pathlib import Path

from ..base.names import family
from ..base.text import count, duration, figures, number, one_line, quantity, size
from ..records.results import Check, ClaimRecord, Record, Results
from . import terminal

_TROUBLE = ("failed", "crashed", "timeout", "interrupted")
_LISTED_FAILURES = 8


def subject(results: Results) -> str:
    return f"{results.job} on {results.upstream.spec}" if results.upstream else results.job


def tally(results: Results) -> str:
    """Says what an `ok` leaves out: stages that were skipped or are stale, and known failures."""
    records = results.stages.values()
    parts = [f"{amount} {status}" for status, amount in Counter(record.status for record in records).items()]
    if stale := sum(record.stale for record in records):
        parts.append(f"{stale} stale")
    if known := sum(bool(check.known) for record in records for check in failures(record).values()):
        parts.append(count(known, "known failure"))
    return ", ".join(parts)


def failures(record: Record) -> dict[str, Check]:
    """Failing checks and tests, known ones included."""
    failing = {name: check for name, check in record.checks.items() if not check.ok}
    return failing | (record.tests.failures if record.tests else {})


def check_state(check: Check) -> str:
    if check.ok:
        return "unjudged" if check.data.get("unjudged") else "ok"
    return "known" if check.known else "failed"


def gist(record: Record) -> str:
    """One line: why the stage is not ok, or else what it showed."""
    parts = [record.reason] if record.reason else []
    if not record.reason:
        if isinstance(summary := record.info.get("summary"), str):
            parts.append(summary)
        if record.tests:
            parts.append(", ".join(f"{amount:,} {outcome}" for outcome, amount in sorted(record.tests.counts.items())))
        if record.checks and not (parts and all(check.ok for check in record.checks.values())):
            states = Counter(map(check_state, record.checks.values()))
            parts.append("checks: " + ", ".join(f"{amount} {state}" for state, amount in states.items()))
        if not parts:
            parts = [f"{name} {number(metric.value)}" for name, metric in list(record.metrics.items())[:4]]
    if record.attempt > 1:
        parts.append(f"attempt {record.attempt}")
    return one_line(("(stale) " if record.stale else "") + "; ".join(parts))


def _claim_line(claim: ClaimRecord) -> str:
    if claim.claimed:
        return f"{claim.claim}: claimed {claim.claimed}, measured {claim.measured or 'nothing'}"
    return f"{claim.claim}: {claim.measured}" if claim.measured else claim.claim


def _took(record: Record) -> str:
    return "" if record.secs is None else duration(record.secs)


def print_job(results: Results, path: Path) -> None:
    terminal.say(subject(results))
    terminal.table([[name, record.status, _took(record), gist(record)] for name, record in results.stages.items()])
    if results.claims:
        terminal.say("\nClaims")
        terminal.table([[claim.verdict, _claim_line(claim)] for claim in results.claims])
    if notes := [[name, note] for name, record in results.stages.items() for note in record.notes]:
        terminal.say("\nNotes")
        terminal.table(notes)
    for name, record in results.stages.items():
        if record.status in _TROUBLE:
            _print_trouble(name, record, path.parent)
    terminal.write(f"\n{terminal.paint(results.status)}")
    terminal.say(f": {tally(results)}\nResults: {path}")


def _listed(names: list[str]) -> list[str]:
    """Families take turns, so that one fault with many cases does not hide the others."""
    seen: Counter[str] = Counter()
    turns = {}
    for name in sorted(names):
        seen[family(name)] += 1
        turns[name] = seen[family(name)]
    return sorted(sorted(turns, key=turns.__getitem__)[:_LISTED_FAILURES])


def _print_trouble(name: str, record: Record, folder: Path) -> None:
    terminal.say(f"\n{name}: {record.status}")
    failed = {key: check for key, check in failures(record).items() if not check.known}
    terminal.table([[key, one_line(failed[key].detail)] for key in _listed(list(failed))])
    if len(failed) > _LISTED_FAILURES:
        terminal.say("  … `jobrunner show` with the stage's name lists the rest")
    if not failed:
        for line in record.stderr.strip().splitlines()[-6:]:
            terminal.say(f"  | {line[:300]}")
    if record.logs:
        terminal.say(f"  logs:  {(folder / record.logs.get('stderr', '')).parent}")
    if record.rerun:
        terminal.say(f"  rerun: {record.rerun}")


def print_stage(name: str, record: Record, folder: Path) -> None:
    terminal.table([[name, record.status, _took(record), gist(record)]], indent="")
    usage = []
    if record.usage:
        gpu = record.usage.peak_gpu_bytes
        usage = [["CPU time", duration(record.usage.cpu_secs)], ["peak RSS", size(record.usage.peak_rss_bytes)]]
        usage += [["peak GPU memory", size(gpu)]] if gpu is not None else []
        usage += [["compile caches", record.compile_cache]] if record.compile_cache else []

    def checks(judged: dict[str, Check]) -> list[list[str]]:
        return [
            [check_state(check), key, one_line(check.detail, 600) + (f" [known: {check.known}]" if check.known else "")]
            for key, check in sorted(judged.items(), key=lambda item: (not item[1].ok, not item[1].known, item[0]))
        ]

    sections = {
        "Checks": checks(record.checks),
        "Failing tests": checks(record.tests.failures) if record.tests else [],
        "Flaky tests": [[test] for test in record.tests.flaky] if record.tests else [],
        "Metrics": [[key, quantity(metric.value, metric.unit, 6)] for key, metric in record.metrics.items()],
        "Info": [[key, one_line(v if isinstance(v, str) else json.dumps(v), 200)] for key, v in record.info.items()],
        "Notes": [[note] for note in record.notes],
        "Last progress": [[figures(record.progress)]] if record.progress else [],
        "Usage": usage,
        "Earlier attempts": [[str(old.attempt), old.status, old.reason or ""] for old in record.history],
        "Files": [[str(folder / file)] for file in (*record.logs.values(), *record.artifacts)],
    }
    for title, rows in sections.items():
        if rows:
            terminal.say(f"\n{title}")
            terminal.table(rows)
    for title, text in (("Stacks", record.stacks), ("Stderr", record.stderr), ("Rerun", record.rerun)):
        if text:
            terminal.say(f"\n{title}\n{text.rstrip()}")
