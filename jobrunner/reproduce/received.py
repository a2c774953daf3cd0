"""A results folder that somebody else may have written. It is only ever read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..base import digests
from ..base.errors import UserError
from ..base.text import some
from ..job.loader import Step
from ..records import reading
from ..records.recipe import Recipe, StageRecipe, UsedFile
from ..records.results import Results
from ..run.environments import usable_folder
from ..run.inputs import groups


@dataclass(frozen=True)
class Received:
    folder: Path
    results: Results
    recipe: Recipe

    @classmethod
    def open(cls, given: Path) -> Self:
        path = reading.results_path(given)
        if not path.exists() and (inner := sorted(str(each.parent) for each in given.glob(f"*/{reading.FILE_NAME}"))):
            raise UserError(f"{given} holds several runs; reproduce one of them: {some(inner, 8)}")
        results = reading.read_whole(given)
        if results.status == "running":
            raise UserError(f"{given} is still running; wait for it")
        if results.recipe is None:
            raise UserError(_what_older_results_lack(given, results))
        return cls(path.parent, results, results.recipe)

    def of_stage(self, name: str) -> StageRecipe:
        """Empty for a stage that did not run."""
        record = self.results.stages.get(name)
        return (record and record.recipe) or StageRecipe()

    def code_of(self, stage: str) -> dict[str, UsedFile]:
        """The files of the job and of this stage that have a copy in the folder."""
        files = self.recipe.files | self.of_stage(stage).files
        return {name: used for name, used in files.items() if used.kind == "code"}

    def environment_here(self, install: str) -> Path | None:
        """The folder that this install stage built, if it is on this machine and still as it was."""
        return usable_folder(self.results.stages[install])

    def kept(self, name: str, digest: str) -> bytes:
        """The content of a file in the folder. Raises ValueError with what is wrong with it."""
        path = self.folder / name
        try:
            if not path.resolve().is_relative_to(self.folder.resolve()):
                raise ValueError(f"{name} leads out of the results folder")
            if not path.is_file():
                raise ValueError(f"{path} is missing")
            content = path.read_bytes()
        except OSError as error:
            raise ValueError(f"{path}: {error.strerror}") from None
        if digests.of_bytes(content) != digest:
            raise ValueError(f"{path} has changed since the run: its digest no longer matches")
        return content

    def maker_of(self, name: str, stage: str) -> str | None:
        """The first stage, up to this one, that made this file or group."""
        address = self.recipe.address(name)
        for other in self.results.stages:
            made = map(self.recipe.address, self.of_stage(other).made)
            if any(groups.covers(each, address) or address.startswith(f"{each}/") for each in made):
                return other
            if other == stage:
                break
        return None

    def stages_to_run(self, steps: Sequence[Step], only: Sequence[str]) -> list[str]:
        """Those that came to an end, and of them the `only` ones with all that they built on."""
        answered = [step.name for step in steps if self._has_answer(step.name)]
        if lacking := [name for name in only if name not in answered]:
            raise UserError(f"--only: {self.folder} has no result of {some(lacking)} to compare with")
        if not answered:
            raise UserError(f"no stage in {self.folder} came to an end, so there is nothing to compare with")
        chosen = set(only or answered)
        for step in reversed(steps):
            if step.name in chosen and step.name in answered:
                inputs = self.results.stages[step.name].inputs
                makers = (self.maker_of(name, step.name) for name in self.of_stage(step.name).files)
                chosen |= {*step.needs, *(inputs.stages if inputs else ()), *filter(None, makers)}
        return [name for name in answered if name in chosen]

    def _has_answer(self, name: str) -> bool:
        record = self.results.stages.get(name)
        return bool(record and not record.is_unfinished and (record.started or record.status == "blocked"))


def _what_older_results_lack(given: Path, results: Results) -> str:
    commands = (record.rerun for record in results.stages.values() if record.rerun)
    command = next(commands, "jobrunner run JOB").partition(" --out ")[0].partition(" --only ")[0]
    return (
        f"{given} is from an earlier jobrunner, and lacks the job as it ran, the job's own code and a lock of what "
        "was installed. If you have the job's files, run it and compare:\n"
        f"  {command} --out again\n"
        f"  jobrunner compare {given} again"
    )
