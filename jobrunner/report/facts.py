"""What a report says about a run, the same for every format."""

import time

from ..base.text import count, duration
from ..records.results import Check, Record, Results
from . import summary

TROUBLE = ("failed", "crashed", "timeout", "interrupted")
_MACHINE = {"gpu": "GPU", "driver": "Driver", "cpu": "CPU", "cores": "Cores", "python": "Python"}


def headline(results: Results) -> str:
    """The claims belong in it: a job can be `ok` while one fails."""
    parts = [f"Stages: {summary.tally(results) or 'none'}."]
    if results.claims:
        verdicts = [claim.verdict for claim in results.claims]
        words = {"holds": "confirmed", "fails": "refuted", "untested": "untested"}
        tally = ", ".join(f"{verdicts.count(verdict)} {word}" for verdict, word in words.items() if verdict in verdicts)
        parts.append(f"Claims: {tally}.")
    return " ".join(parts)


def is_qualified(results: Results) -> bool:
    """Whether an `ok` leaves something out."""
    return any(claim.verdict != "holds" for claim in results.claims) or any(
        record.stale or record.status != "ok" or known_failures(record) for record in results.stages.values()
    )


def provenance(results: Results) -> dict[str, str]:
    """Stages that were rerun elsewhere add their values."""
    records, upstream = results.stages.values(), results.upstream
    seen: dict[str, dict[str, None]] = {}
    for record in records:
        for what, value in record.machine.items():
            seen.setdefault(_MACHINE.get(what, what), {})[value] = None
    facts = {
        "Upstream": upstream.spec if upstream else None,
        "Version": upstream.version if upstream and not upstream.spec.endswith(f"=={upstream.version}") else None,
        "Commit": results.sha if not (upstream and results.sha and results.sha in upstream.spec) else None,
        "Started": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(results.started)) if results.started else None,
        "Time in stages": duration(sum(record.secs or 0 for record in records)),
        **{what: " and ".join(values) for what, values in seen.items()},
    }
    return {what: value for what, value in facts.items() if value}


def digests(results: Results) -> dict[str, str]:
    found = {"Source digest": results.upstream.digest} if results.upstream and results.upstream.digest else {}
    for name, record in results.stages.items():
        if isinstance(data := record.info.get("data"), dict) and data.get("sha256"):
            found[f"Data sha256, {name}"] = str(data["sha256"])
    return found


def new_failures(record: Record) -> dict[str, Check]:
    return {name: check for name, check in summary.failures(record).items() if not check.known}


def known_failures(record: Record) -> dict[str, dict[str, Check]]:
    """By the reason that the job gives."""
    found: dict[str, dict[str, Check]] = {}
    for name, check in summary.failures(record).items():
        if check.known:
            found.setdefault(check.known, {})[name] = check
    return found


def unlisted_tests(record: Record) -> str | None:
    if not record.tests:
        return None
    rest = sum(record.tests.counts.get(outcome, 0) for outcome in ("failed", "error")) - len(record.tests.failures)
    return f"{count(rest, 'more failing test')}: --format junit names every one." if rest > 0 else None
