"""What a report says about a run and its stages, the same for every format."""

import time
from collections import Counter
from collections.abc import Collection

from packaging.utils import canonicalize_name

from ..base.text import count, duration, number, one_line, size, some
from ..records import grouping
from ..records.results import Record, Results
from . import faults

MACHINE_WORDS = {"gpu": "GPU", "driver": "Driver", "cpu": "CPU", "cores": "Cores", "python": "Python"}
#: The statuses of a stage that did not run to its end, in words.
UNFINISHED = {
    "crashed": "crashed",
    "timeout": "timed out",
    "interrupted": "interrupted",
    "blocked": "blocked",
    "skipped": "skipped",
    "running": "still running",
    "pending": "not reached",
}
_STATUS_WORDS = {"failed": "failed", "incomplete": "did not check everything", **UNFINISHED}
_GIST_METRICS = 4


def decision(results: Results) -> str:
    """What decided the run's status."""
    new, known = faults.split(faults.ranked(results))
    found = []
    if new:
        finders = [name for name, record in results.stages.items() if faults.of_record(record)]
        found.append(f"{faults.tally([each.fault for each in (*new, *known)])} in {some(finders)}")
    troubled: dict[str, list[str]] = {}
    for name, record in results.stages.items():
        if record.has_trouble_besides_faults or record.status in ("blocked", "running", "pending"):
            troubled.setdefault(record.status, []).append(name)
    found += [f"{some(troubled[status])} {words}" for status, words in _STATUS_WORDS.items() if status in troubled]
    if not found:
        return _all_clear(results, len(known))
    return "; ".join(found + ([count(len(known), "known fault")] if known and not new else []))


def _all_clear(results: Results, known: int) -> str:
    words = "no new fault" if known else "no fault"
    if results.narrowing:
        words += " in a narrowed run"
    elif any(record.cases_cut for record in results.stages.values()):
        words += " in the cases that ran"
    words += f", {known:,} known" if known else ""
    doubtful = sum(claim.verdict != "holds" for claim in results.claims)
    return f"{words}; {count(doubtful, 'claim')} not confirmed" if doubtful else words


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


def is_qualified(results: Results) -> bool:
    """Whether an `ok` leaves something out."""
    if any(claim.verdict != "holds" for claim in results.claims):
        return True
    return not is_whole(results) or any(record.failures for record in results.stages.values())


def gist(record: Record) -> str:
    """One line: why the stage is not ok, or else what it showed."""
    parts = [record.reason] if record.reason else _shown(record)
    if record.only_faults:
        parts = [faults.tally(faults.of_record(record))]
    elif record.status == "incomplete" and record.scope and record.unjudged:
        parts = [f"{record.scope.judged:,} of {record.scope.planned:,} judged"]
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


def release(results: Results) -> str:
    """Such as `timm 1.0.29`, or else what the job names."""
    if results.upstream is None:
        return ""
    name, version = package(results), results.upstream.version
    return f"{name} {version}" if name and version else results.upstream.spec


def libraries(results: Results, record: Record, location: str | None = None) -> str:
    """With versions: the machine's packages that it scanned, or else what was installed, and that of a `location`."""
    params = record.settings.get("with", {}) if record.uses == "scan" else {}
    imported = record.recipe.packages if record.recipe else {}

    def of_the_machine(modules: list[str]) -> list[str]:
        return [f"{name} {imported[name]}" for name in map(canonicalize_name, modules) if name in imported]

    scanned = [module.partition(".")[0] for module in params.get("packages") or ()]
    installs = (each.info.get("environment") for each in results.stages.values() if each.uses == "install")
    installed = [f"{each.get('name')} {each.get('version')}" for each in installs if isinstance(each, dict)]
    local = [f"{name} (local code)" for name in scanned]
    found = of_the_machine(scanned) or installed or ([release(results)] if results.upstream else local)
    found += of_the_machine([location.partition("/")[0]] if location else [])
    found += [f"torch {record.machine['torch']}"] if "torch" in record.machine else []
    return ", ".join(dict.fromkeys(found))


def packages(records: Collection[Record]) -> dict[str, str]:
    """The machine's own that these stages imported, but for those that its description has."""
    found = {name: version for record in records if record.recipe for name, version in record.recipe.packages.items()}
    return {name: found[name] for name in sorted(found.keys() - {"torch", "triton", "audit-jobrunner"})}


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
        "Source digest": results.upstream.digest if results.upstream else None,
    }
    for name, record in results.stages.items():
        data = record.info.get("data")
        if isinstance(data, dict) and data.get("sha256"):
            found[f"Data sha256, {name}"] = str(data["sha256"])
    return {what: value for what, value in found.items() if value}


def unlisted_tests(record: Record) -> str | None:
    if not record.tests:
        return None
    failing = record.tests.counts.get("failed", 0) + record.tests.counts.get("error", 0)
    rest = failing - len(record.tests.failures)
    return f"{count(rest, 'more failing test')}: --format junit names every one." if rest > 0 else None
