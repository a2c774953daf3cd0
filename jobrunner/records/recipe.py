"""What it takes to run a job again, as results.json holds it. A file's name is relative to the job's folder."""

import os
from typing import Literal

from pydantic import Field

from .model import Model, omitted

#: In a results folder: the job as it ran, and its own code.
FOLDER = "as-run"
JOB_FILE = f"{FOLDER}/job.yaml"


class UsedFile(Model):
    """Something on disk that the job needs. Only `code` has a copy in the results."""

    kind: Literal["code", "data", "group", "project", "secret"] = Field(
        description="A `group` is many files under one pattern, and a `project` a folder. A `secret` has no digest."
    )
    digest: str = omitted("")
    kept_as: str = omitted("")
    is_executable: bool = omitted(False)
    #: It was opened while the stage ran, though perhaps by somebody else.
    is_doubtful: bool = omitted(False)


class StageRecipe(Model):
    """What a stage took from outside the job file."""

    files: dict[str, UsedFile] = omitted({})
    #: The files and folders that it made, which later stages need not be given.
    made: list[str] = omitted([])
    #: Folders that were there for it to write in.
    folders: list[str] = omitted([])
    #: Folders from which this machine's Python imported its code.
    python_path: list[str] = omitted([])
    #: Those inherited variables that it read whose values are numbers, booleans or switches of torch's.
    variables: dict[str, str] = omitted({})
    #: The machine's own packages that it imported, with their versions.
    packages: dict[str, str] = omitted({})
    #: Of an `install` stage: the digest of each of its lock files, by its path in the results folder.
    locks: dict[str, str] = omitted({})


class Recipe(Model):
    """Describes as-run/job.yaml, which is the job as the last run had it."""

    digest: str
    folder: str = Field(description="Where the job lay.")
    #: The code that the job names, whether or not its stage has run.
    files: dict[str, UsedFile] = omitted({})
    #: The digests that each local upstream may have, by its path.
    upstreams: dict[str, list[str]] = omitted({})
    #: The keys, as for --set, whose values held something private and are masked in the file.
    withheld: list[str] = omitted([])
    #: Those of the job's `secrets` that were set in the runner's environment.
    secrets: list[str] = omitted([])

    def address(self, name: str) -> str:
        """Where a file lay. It is absolute and has no `..`, whatever the results say."""
        return os.path.normpath(os.path.join("/", self.folder, name))
