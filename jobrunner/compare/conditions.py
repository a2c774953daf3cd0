"""What differs between two runs besides the upstream."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..base import variables
from ..base.names import flattened
from ..records import legacy
from ..records.inputs import Inputs
from ..records.results import Record, Results
from .model import Condition, Difference

HARDWARE = tuple(map(Condition, ("gpu", "cpu", "cores", "device")))
UNFINISHED = ("running", "interrupted")


def of_record(record: Record) -> dict[Condition, str]:
    inherited = _mapping(record, "variables") if record.uses == "env" else {}
    workers = record.info.get("workers") if record.uses == "pytest" else None
    settings = dict(record.settings)
    # Earlier versions stored these values as they are.
    given = inherited | dict(settings.pop("env", {}))
    shown = {name: variables.shown(name, str(value)) for name, value in given.items()}
    facts = {
        **record.machine,
        "device": record.info.get("device"),
        "data sha256": data_digest(record),
        "compile caches": record.compile_cache,
        "uses": record.uses,
        "workers": workers if workers != 1 else None,
    }
    found = {
        **{Condition(name): value for name, value in facts.items()},
        **{Condition(name, "variable"): value for name, value in shown.items() if not name.endswith("_CACHE_DIR")},
        **{Condition(name, "setting"): value for name, value in flattened(settings)},
    }
    return {
        what: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for what, value in found.items()
        if value is not None
    }


def data_digest(record: Record) -> str | None:
    return _mapping(record, "data").get("sha256")


def _mapping(record: Record, name: str) -> dict[str, Any]:
    value = record.info.get(name)
    return value if isinstance(value, dict) else {}


def _canonical(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


def _packages(record: Record, other: Record) -> str:
    """Those that `other` lacks or has at another version, apart from the upstream itself."""
    upstream = _canonical(str(_mapping(record, "environment").get("name")))
    theirs = _mapping(other, "packages")
    listed = [
        f"{name} {version}"
        for name, version in _mapping(record, "packages").items()
        if theirs.get(name) != version and _canonical(name) != upstream
    ]
    return ", ".join(listed) or "none"


def same_hardware(base: Record, new: Record) -> bool:
    """Hardware that was not recorded is not known to be the same."""
    before, after = of_record(base), of_record(new)
    return bool(base.machine and new.machine) and all(before.get(what) == after.get(what) for what in HARDWARE)


def differences(base: Results, new: Results) -> list[Difference]:
    older = legacy.is_converted(base) or legacy.is_converted(new)
    found = []
    if _writer(base) != _writer(new):
        found.append(Difference(Condition("written by"), _writer(base), _writer(new)))
    if base.job != new.job and not older:
        found.append(Difference(Condition("job"), base.job, new.job))
    if _progress(base) != "finished" or _progress(new) != "finished":
        found.append(Difference(Condition("run"), _progress(base), _progress(new)))
    stages: dict[tuple[Condition, str, str], list[str]] = {}
    for name, after in new.stages.items():
        if before := base.stages.get(name):
            for difference in _between(before, after, only_shared=older):
                stages.setdefault(difference, []).append(name)
    return found + [Difference(*difference, tuple(names)) for difference, names in stages.items()]


def _between(base: Record, new: Record, *, only_shared: bool) -> Iterator[tuple[Condition, str, str]]:
    if base.stale or new.stale:
        yield Condition("record"), "stale" if base.stale else "current", "stale" if new.stale else "current"
    if base.secs is None or new.secs is None:
        return
    before, after = of_record(base), of_record(new)
    before, after = before | _inherited_instead(base, before, after), after | _inherited_instead(new, after, before)
    for what in {**before, **after}:
        if only_shared and (what not in before or what not in after):
            continue
        if before.get(what) != after.get(what):
            yield what, before.get(what, "none"), after.get(what, "none")
    yield from _edited_files(base, new)
    yield from _inherited_variables(base, new)
    if base.uses == new.uses in ("env", "install") and base.status == new.status == "ok":
        packages = _packages(base, new), _packages(new, base)
        if packages != ("none", "none"):
            yield Condition("packages"), *packages


def _inherited_instead(record: Record, own: dict[Condition, str], others: dict[Condition, str]) -> dict[Condition, str]:
    """Its values of the variables that only the other run's job sets, as a reproduction's does."""
    signatures = record.inputs.variables if record.inputs else {}
    found = {}
    for what, value in others.items():
        signature = signatures.get(what.name, variables.UNSET)
        if what.kind == "variable" and what not in own and signature != variables.UNSET:
            is_same = value == f"digest {signature}" or variables.digest(what.name, value) == signature
            found[what] = value if is_same else "inherited"
    return found


def _edited_files(base: Record, new: Record) -> Iterator[tuple[Condition, str, str]]:
    """The job's own code, settings and data. What `install` reads is the upstream."""
    if not (base.inputs and new.inputs) or new.uses == "install":
        return
    before, after = _contents(base.inputs), _contents(new.inputs)
    for name in sorted(before.keys() | after.keys(), key=lambda name: (not name.endswith(".py"), name)):
        old, current = before.get(name, "none"), after.get(name, "none")
        # A file that only one run read is a difference if it is a module beside the job, such as a new conftest.py.
        is_own_module = name.endswith(".py") and not name.startswith(("/", "../"))
        counts = (name in before and name in after) or (is_own_module and base.has_judged_all and new.has_judged_all)
        if old != current and counts:
            yield Condition(name, "input" if name.startswith("/") else "file"), old, current


def _inherited_variables(base: Record, new: Record) -> Iterator[tuple[Condition, str, str]]:
    """Of a variable that only one run read, the other's value is not known."""
    before, after = (record.inputs.variables if record.inputs else {} for record in (base, new))
    for name in sorted(before.keys() & after.keys()):
        if before[name] != after[name]:
            yield Condition(name, "variable"), before[name], after[name]


def _contents(inputs: Inputs) -> dict[str, str]:
    """The digest of each file that has one, and that no stage made. A signature is a digest and a stamp."""
    digests = {name: signature.partition(" ")[0] for name, signature in inputs.files.items()}
    made = set(inputs.intermediate)
    return {name: digest[:8] for name, digest in digests.items() if digest != "-" and name not in made}


def _writer(results: Results) -> str:
    return legacy.WRITER if legacy.is_converted(results) else f"jobrunner {results.jobrunner or ''}".strip()


def _progress(results: Results) -> str:
    return f"unfinished ({results.status})" if results.status in UNFINISHED else "finished"
