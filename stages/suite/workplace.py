"""Where a suite runs: its folder, and the machine's room for workers."""

import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from jobrunner.api import Context, Skipped
from jobrunner.base import digests, machine

from ..internals import triton_sharing
from ..internals.imports import DYNAMO
from ..shared import checkout, devices
from ..shared.isolate import preload

_TEST_FILE = re.compile(r"tests?(_.*)?\.py|.*_tests?\.py")


def _installed() -> dict[str, Any]:
    return dict(json.loads(os.environ.get("JOBRUNNER_ENVIRONMENT", "{}")))


def _uses_torch() -> bool:
    return any(re.match(r"(torch|triton)\b", need) for need in _installed().get("requires", []))


def import_for_workers() -> None:
    """What every worker would import. Without a GPU, a conftest may want to set Triton up its own way."""
    if not _uses_torch():
        return
    preload("torch")
    if "gpu" in machine.describe():
        devices.ask_through_nvml()
        preload(DYNAMO)  # every optimizer's constructor imports it
        triton_sharing.preload()


class Workplace:
    """After an install stage, tests run in a copy of the source tree. Without one, they run where they are."""

    def __init__(self, ctx: Context) -> None:
        self._installed = _installed()
        self._source = ctx.upstream or Path.cwd()
        self._scratch = Path(os.environ["JOBRUNNER_SCRATCH"]).resolve()
        self._requirements: list[str] = self._installed.get("requires", [])
        self.root = self._scratch / "source" if self._installed else self._source

    def fresh_checkout(self) -> checkout.Checkout | None:
        """Without the files that tests have left in an earlier one, and at the same path, which ids may contain."""
        if not self._installed:
            return None
        if self.root.exists():
            self.root.rename(tempfile.mkdtemp(dir=self._scratch))
        return checkout.prepare(self._source, self.root, self._installed["modules"])

    def skip_if_without_tests(self, ctx: Context) -> None:
        """Many releases ship none. That is no fault of their code, and no evidence for it either."""
        if self._installed and not any(_TEST_FILE.fullmatch(path.name) for path in digests.source_files(self._source)):
            why = f"{self._installed['name']} {self._installed['version']} has no tests"
            for part in ("collection", "tests"):
                ctx.unjudged(part, why)
            raise Skipped(f"{why}; if its repository has some, audit git+URL@COMMIT in its place")

    def unasked_plugins(self) -> list[str]:
        return checkout.unasked_plugins(self._requirements) if self._installed else []

    def most_workers(self) -> int:
        return devices.workers(_uses_torch())
