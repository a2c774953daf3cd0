"""submission.json: how a results folder finds the job that is to fill it."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from ..base import digests
from ..base.errors import UserError
from ..records import reading
from ..records.store import saving, write_atomically
from . import NAMES

FILE_NAME = "submission.json"
LOG_NAME = "submission.log"


class Receipt(BaseModel):
    """Written before the job is started, so that a lost answer cannot lose the job."""

    folder: Path = Field(exclude=True)
    host: str = Field(pattern=f"^({'|'.join(NAMES)})$")
    submission: str
    index: int
    #: The host's own addresses and ids. Never a secret.
    place: dict[str, str]
    #: Of the results.json that the job continues, or that it delivered.
    results_digest: str | None
    #: Set once the job has ended and all that could be brought home is here.
    exit_code: int | None = None
    ending: str = ""
    #: The audit's exit code and all its files arrived, so that another fetch would add nothing.
    is_whole: bool = False
    #: The folder with the job's results, relative to this one. None if it has left none.
    delivered: str | None = None

    @property
    def name(self) -> str:
        return f"{self.submission}-{self.index}"

    @property
    def path(self) -> Path:
        return self.folder / FILE_NAME

    def kept_log(self) -> list[str]:
        """The copy made when the job ended. Not every host keeps its own."""
        path = self.folder / LOG_NAME
        return path.read_text(encoding="utf-8", errors="replace").split("\n")[:-1] if path.exists() else []

    def save(self) -> None:
        with saving(self.path):
            write_atomically(self.path, self.model_dump_json(indent=1).encode() + b"\n")


def results_digest(folder: Path) -> str | None:
    path = folder / reading.FILE_NAME
    return digests.of_file(path) if path.is_file() else None


def read(folder: Path) -> Receipt | None:
    path = folder / FILE_NAME
    if not path.is_file():
        return None
    try:
        return Receipt.model_validate({**json.loads(path.read_bytes()), "folder": folder})
    except (OSError, ValueError, TypeError):
        raise UserError(f"{path} cannot be read; look for the job on its host, then delete this file") from None


def find(given: Sequence[Path]) -> list[Receipt]:
    """Those of these folders, or of the revisions' folders inside them."""
    found: dict[Path, Receipt] = {}
    for path in given:
        folder = path.parent if path.is_file() else path
        if (folder / FILE_NAME).is_file():
            folders = [folder]
        else:
            folders = [file.parent for file in folder.glob(f"*/{FILE_NAME}")]
        receipts = [each for each in map(read, folders) if each]
        if not receipts:
            raise UserError(f"{path} has no {FILE_NAME}; give the results folder that `jobrunner submit` named")
        for each in sorted(receipts, key=lambda each: (each.submission, each.index)):
            found.setdefault(each.folder.resolve(), each)
    return list(found.values())


def command(verb: str, receipts: Sequence[Receipt]) -> str:
    folders = [str(each.folder) for each in receipts]
    return shlex.join(["jobrunner", verb, *(f"./{name}" if name[:1] == "-" else name for name in folders)])
