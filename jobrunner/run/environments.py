"""The environments that `install` stages built: which one a stage runs in, and what stages have done to them."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..base import digests
from ..job.loader import Step
from ..records.results import EnvironmentChange, Record
from ..sources import environments
from . import launch

_NOTES: dict[EnvironmentChange, str] = {
    "altered": "it changed or removed installed files; only stages that `need` it run with those changes",
    "added packages": "it installed packages, so it runs again whenever a later stage does; "
    "the install stage's `requirements` would be cached",
}


def usable_folder(install: Record) -> Path | None:
    """Where this install stage built its environment, if that is on this machine and still as it was."""
    facts = install.info.get("environment")
    if facts and facts.get("host") == launch.host_key() and environments.is_intact(Path(facts["folder"])):
        return Path(facts["folder"])
    return None


@dataclass
class Environment:
    """`facts` is what the install stage reported."""

    facts: dict[str, Any]
    #: How each stage of this run that changed it did so.
    changes: dict[str, EnvironmentChange] = field(default_factory=dict)
    files: dict[str, tuple[int, int]] | None = None

    @property
    def is_altered(self) -> bool:
        return "altered" in self.changes.values()

    def remember_files(self) -> None:
        if self.files is None:
            self.files = self._list_files()

    def note_changes(self, stage: str, record: Record) -> Record:
        """The stage's record, with what it and the stages before it did to this environment."""
        before, self.files = self.files or {}, self._list_files()
        notes = [f"it ran with what {name} changed in the environment" for name in self.changes]
        added = self.files.keys() - before.keys()
        if any(self.files.get(path) != stamp for path, stamp in before.items()):
            self.changes[stage] = "altered"
        elif any(".dist-info/" in path or path.endswith((".pth", ".egg-link")) for path in added):
            self.changes[stage] = "added packages"
        elif added:
            self.changes[stage] = "added files"
        change = self.changes.get(stage)
        notes += [_NOTES[change]] if change in _NOTES else []
        return record.model_copy(update={"environment_change": change, "notes": [*record.notes, *notes]})

    def _list_files(self) -> dict[str, tuple[int, int]]:
        found = {}
        for part in ("venv", "source"):
            for parent, subfolders, names in os.walk(f"{self.facts['folder']}/{part}"):
                subfolders[:] = [name for name in subfolders if not digests.is_litter(name)]
                for name in names:
                    with suppress(OSError):  # another job may be working here
                        status = os.lstat(f"{parent}/{name}")
                        found[f"{parent}/{name}"] = (status.st_size, status.st_ctime_ns)
        return found


class Environments:
    """For one run. An environment that an earlier run changed is never used."""

    def __init__(self, steps: Sequence[Step], records: Mapping[str, Record]) -> None:
        self._steps, self._records = {step.name: step for step in steps}, records
        self._built: dict[str, Environment | None] = {}
        self._changed_by: dict[str, Environment] = {}

    def is_usable(self, name: str) -> bool:
        """Whether what this `ok` stage left in an environment is still there."""
        if self._steps[name].uses == "install":
            return self._of_install(name) is not None
        return self._records[name].environment_change is None or name in self._changed_by

    def adders_before(self, step: Step) -> list[str]:
        """Earlier stages that installed packages, on which this one may rely without saying so."""
        adders: list[str] = []
        if step.install is None:
            return adders
        for other in self._steps.values():
            if other is step:
                break
            if other.install == step.install and self._records[other.name].environment_change == "added packages":
                adders.append(other.name)
        return adders

    def must_be_rebuilt_for(self, step: Step) -> bool:
        """True if a stage that this one does not need has altered the installed files."""
        environment = self.of(step)
        return bool(environment and environment.is_altered and not self._altered_on_purpose(step))

    def of(self, step: Step) -> Environment | None:
        if step.install is None:
            return None
        return self._altered_on_purpose(step) or self._of_install(step.install)

    def needed_by(self, step: Step) -> dict[str, dict[str, Any]]:
        """What each install stage that it needs has reported, for a stage that runs programs in several."""
        installs = [need for need in step.needs if self._steps[need].uses == "install"]
        return {name: built.facts for name in installs if (built := self._of_install(name))}

    def stage_ended(self, step: Step, environment: Environment | None, record: Record) -> Record:
        if step.uses == "install":
            facts = record.info.get("environment")
            self._built[step.name] = Environment(facts) if facts else None
        if environment is None:
            return record
        record = environment.note_changes(step.name, record)
        if record.environment_change:
            self._changed_by[step.name] = environment
        return record

    def _of_install(self, name: str) -> Environment | None:
        if name not in self._built:
            record = self._records[name]
            self._built[name] = Environment(record.info["environment"]) if usable_folder(record) else None
        return self._built[name]

    def _altered_on_purpose(self, step: Step) -> Environment | None:
        """The environment of the last stage that altered one, among those that this stage needs, however indirectly."""
        if not self._changed_by:
            return None
        needed = set(step.needs)
        for other in reversed(self._steps.values()):
            if other.name in needed and other.install == step.install:
                environment = self._changed_by.get(other.name)
                if environment and environment.changes[other.name] == "altered":
                    return environment
                needed.update(other.needs)
        return None
