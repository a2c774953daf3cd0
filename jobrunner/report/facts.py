"""What a report says about a run and its stages, the same for every format."""

import time
from collections import Counter
from typing import NamedTuple

from ..base.text import count, duration, number, one_line, size, some
from ..records import grouping
from ..records.results import Record, Results
from . import faults

MACHINE_WORDS = {"gpu": "GPU", "driver": "Driver", "cpu": "CPU", "cores": "Cores", "python": "Python"}
NOT_JUDGED = "Not judged"
_STATUS_WORDS = {
    "failed": "failed",
    "crashed": "crashed",
    "timeout": "timed out",
    "incomplete": "left work unjudged",
    "interrupted": "interrupted",
    "blocked": "blocked",
    "running": "still running",
    "pending": "not reached",
}
_TEST_FILTERS = {
    "paths": "tests outside {}",
    "ignore": "the tests in {}",
    "k": "tests that do not match -k {!r}",
    "markers": "tests that do not match -m {!r}",
}
_GIST_METRICS = 4


class Reason(NamedTuple):
    """Something that decided a run's status. `stage` is None for its faults."""

    text: str
    stage: str | None = None


def reasons(results: Results) -> list[Reason]:
    """Empty for a run that is ok."""
    found = []
    new_faults = {name: sum(not fault.known for fault in faults.of_record(r)) for name, r in results.stages.items()}
    if faulty := [name for name, amount in new_faults.items() if amount]:
        new, _ = faults.split(faults.ranked(results))
        found.append(Reason(f"{count(len(new), 'fault')} in {some(faulty)}"))
    troubled: dict[str, list[str]] = {}
    for name, record in results.stages.items():
        if record.has_trouble_besides_faults or record.status in ("blocked", "running", "pending"):
            troubled.setdefault(record.status, []).append(name)
    for status, words in _STATUS_WORDS.items():
        if names := troubled.get(status):
            found.append(Reason(f"{some(names)} {words}", names[0]))
    return found


def decision(results: Results) -> str:
    return "; ".join(reason.text for reason in reasons(results)) or all_clear(results)


def all_clear(results: Results) -> str:
    has_known = any(record.failures or record.faults for record in results.stages.values())
    words = "no new fault" if has_known else "no fault"
    if results.narrowing:
        words += " in a narrowed run"
    elif any(record.cases_cut for record in results.stages.values()):
        words += " in the cases that ran"
    return f"{words}, with tests on workers" if _workers(results) else words


def _workers(results: Results) -> dict[str, int]:
    amounts = {name: record.info.get("workers") for name, record in results.stages.items() if record.uses == "pytest"}
    return {name: amount for name, amount in amounts.items() if isinstance(amount, int) and amount > 1}


def caveats(results: Results) -> dict[str, str]:
    """By heading, where the verdict says less than that of a whole, plain run. Every format shows these."""
    stages = results.stages.items()
    found = {
        "Narrowed": results.narrowing,
        "Left out by the job": [f"{name}: {left}" for name, record in stages if (left := _tests_left_out(record))],
        NOT_JUDGED: [f"{name}: {shortfall}" for name, record in stages if (shortfall := _shortfall(record))],
        "Cut short": [
            f"{name}: {record.cases_cut:,} of {record.info['depth']['planned']:,} cases did not run"
            for name, record in stages
            if record.cases_cut
        ],
        "Workers": [
            f"{name} ran its tests on {count(amount, 'worker')}, which can hide a failure that depends on their order"
            for name, amount in _workers(results).items()
        ],
    }
    return {heading: one_line("; ".join(phrases), 600) for heading, phrases in found.items() if phrases}


def _shortfall(record: Record) -> str:
    """Of a stage that broke off, it goes without saying."""
    if record.status == "incomplete":
        return record.reason or ""
    return record.shortfall if record.ran_to_its_end else ""


def _tests_left_out(record: Record) -> str:
    params = record.settings.get("with") if record.uses in ("pytest", "scan") else None
    if not isinstance(params, dict):
        return ""
    given = {key: params[key] for key in _TEST_FILTERS if params.get(key)}
    return ", ".join(
        _TEST_FILTERS[key].format(value if isinstance(value, str) else some(value)) for key, value in given.items()
    )


def is_whole(results: Results) -> bool:
    return all(record.is_whole and not record.stale for record in results.stages.values())


def tally(results: Results) -> str:
    """Says what an `ok` leaves out: stages that were skipped or are stale, and known faults."""
    records = results.stages.values()
    parts = [f"{amount} {status}" for status, amount in Counter(record.status for record in records).items()]
    if stale := sum(record.stale for record in records):
        parts.append(f"{stale} stale")
    if known := sum(bool(fault.known) for record in records for fault in faults.of_record(record)):
        parts.append(count(known, "known fault"))
    return ", ".join(parts)


def claims_tally(results: Results) -> str:
    verdicts: Counter[str] = Counter(claim.verdict for claim in results.claims)
    plurals = {"holds": "hold", "fails": "fail", "untested": "untested"}
    return ", ".join(
        f"{verdicts[verdict]} {verdict if verdicts[verdict] == 1 else plural}"
        for verdict, plural in plurals.items()
        if verdicts[verdict]
    )


def headline(results: Results) -> str:
    """The claims belong in it: a job can be `ok` while one fails."""
    stages = f"Stages: {tally(results) or 'none'}."
    return f"{stages} Claims: {claims_tally(results)}." if results.claims else stages


def is_qualified(results: Results) -> bool:
    """Whether an `ok` leaves something out."""
    if any(claim.verdict != "holds" for claim in results.claims):
        return True
    return not is_whole(results) or any(record.failures for record in results.stages.values())


def gist(record: Record) -> str:
    """One line: why the stage is not ok, or else what it showed."""
    parts = [record.reason] if record.reason else _shown(record)
    parts += ["narrowed"] if record.narrowing else []
    if record.attempt > 1:
        parts.append(f"attempt {record.attempt}")
    return one_line(("(stale) " if record.stale else "") + "; ".join(parts))


def _shown(record: Record) -> list[str]:
    parts = []
    if isinstance(summary := record.info.get("summary"), str):
        parts.append(summary)
    if record.tests:
        parts.append(", ".join(f"{amount:,} {outcome}" for outcome, amount in sorted(record.tests.counts.items())))
    has_failures = not all(check.ok for check in record.checks.values())
    if record.checks and (has_failures or not parts):
        states = Counter(map(grouping.check_word, record.checks.values()))
        parts.append("checks: " + ", ".join(f"{amount:,} {state}" for state, amount in states.items()))
    return parts or [f"{name} {number(metric.value)}" for name, metric in list(record.metrics.items())[:_GIST_METRICS]]


def took(record: Record) -> str:
    return "" if record.secs is None else duration(record.secs)


def usage(record: Record) -> dict[str, str]:
    found = {}
    if record.usage:
        found = {"CPU time": duration(record.usage.cpu_secs), "peak RSS": size(record.usage.peak_rss_bytes)}
        if record.usage.peak_gpu_bytes is not None:
            found["peak GPU memory"] = size(record.usage.peak_gpu_bytes)
    if record.compile_cache:
        found["compile caches"] = record.compile_cache
    return found


def machine(results: Results) -> dict[str, str]:
    """Stages that were rerun elsewhere add their values."""
    seen: dict[str, dict[str, None]] = {}
    for record in results.stages.values():
        for what, value in record.machine.items():
            seen.setdefault(what, {})[value] = None
    return {what: " and ".join(values) for what, values in seen.items()}


def date(moment: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(moment)) if moment else ""


def package(results: Results) -> str | None:
    """The upstream's own name, which a path or an address does not give."""
    for record in results.stages.values():
        environment = record.info.get("environment")
        is_of_the_job = record.uses == "install" and not record.settings.get("with", {}).get("upstream")
        if is_of_the_job and isinstance(environment, dict) and environment.get("name"):
            return str(environment["name"])
    return None


def provenance(results: Results) -> dict[str, str]:
    spec = results.upstream.spec if results.upstream else ""
    version = results.upstream.version if results.upstream else None
    found = {
        "Upstream": spec,
        "Version": None if spec.endswith(f"=={version}") else version,
        "Commit": None if results.sha and results.sha in spec else results.sha,
        "Started": date(results.started),
        "Time in stages": duration(sum(record.secs or 0 for record in results.stages.values())),
        **{MACHINE_WORDS.get(what, what): value for what, value in machine(results).items()},
    }
    return {what: value for what, value in found.items() if value}


def digests(results: Results) -> dict[str, str]:
    found = {}
    if results.upstream and results.upstream.digest:
        found["Source digest"] = results.upstream.digest
    for name, record in results.stages.items():
        data = record.info.get("data")
        if isinstance(data, dict) and data.get("sha256"):
            found[f"Data sha256, {name}"] = str(data["sha256"])
    return found


def unlisted_tests(record: Record) -> str | None:
    if not record.tests:
        return None
    failing = record.tests.counts.get("failed", 0) + record.tests.counts.get("error", 0)
    rest = failing - len(record.tests.failures)
    return f"{count(rest, 'more failing test')}: --format junit names every one." if rest > 0 else None
