"""Which runs the pairs need, the order to start them in, and the command of each."""

import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from . import outcomes, releases
from .catalog import FOLDER, STAGES, Audit, Pair

BY_HAND = FOLDER.parent / "by_hand.py"
BASELINE = FOLDER.parent / "baseline.yaml"
MODULES = {"fla-core": "fla", "liger-kernel": "liger_kernel"}  # where the name to import is not the library's

# Rough CPU seconds of a cold check, by library and job. They decide only the order of the runs.
_LONG_CHECKS = {
    ("fla-core", "causal_conv1d"): 280,
    ("liger-kernel", "linear_cross_entropy"): 190,
    ("liger-kernel", "layer_norm"): 170,
    ("liger-kernel", "rms_norm"): 110,
    ("liger-kernel", "rope"): 90,
    ("liger-kernel", "cross_entropy"): 90,
}
_SHORT_CHECK = 20
_SHARE_OF_A_CHECK = {"check": 1.0, "scan": 0.4, "baseline": 0.25}


@dataclass(frozen=True)
class Run:
    method: str
    audit: Audit

    @property
    def cost(self) -> float:
        return _LONG_CHECKS.get((self.audit.library, self.audit.job), _SHORT_CHECK) * _SHARE_OF_A_CHECK[self.method]

    @property
    def fills_the_gpu(self) -> bool:
        return self.method == "check" and self.audit.is_huge

    def folder(self, out: Path) -> Path:
        return self.audit.folder(out / self.method)


def plan(pairs: list[Pair], methods: list[str]) -> list[Run]:
    """A run that several pairs need is listed once."""
    runs = [
        Run(method, audit) for pair in pairs for method in pair.methods if method in methods for audit in pair.audits
    ]
    return list(dict.fromkeys(runs))


def batches(runs: list[Run]) -> list[list[Run]]:
    """The runs of a batch go one after another. The longest batch is first, so that the last to end is short.

    Runs that fill the GPU share a batch: the checker leaves out a huge case for which there is no room.
    """
    found = [[run] for run in runs if not run.fills_the_gpu]
    if huge := [run for run in runs if run.fills_the_gpu]:
        found.append(huge)
    return sorted(found, key=lambda batch: sum(run.cost for run in batch), reverse=True)


def by_hand(audit: Audit) -> list[str]:
    return [sys.executable, str(BY_HAND), "--device", audit.device, str(audit.job_file)]


def arguments(run: Run, out: Path, workers: int | None, settings: list[str]) -> list[str]:
    """For `jobrunner`. It gets those of the settings that are not for another method's stage."""
    audit, stage = run.audit, STAGES[run.method]
    other_stages = set(STAGES.values()) - {stage}
    settings = [setting for setting in settings if setting.partition(".")[0] not in other_stages]
    if run.method == "baseline":
        settings = [f"baseline.with.job={audit.job_file}", f"baseline.with.device={audit.device}", *settings]
    elif workers:
        settings = [f"{stage}.with.workers={workers}", *settings]
    options = ["--out", str(run.folder(out)), *(f"--set={setting}" for setting in settings)]
    if run.method == "scan":
        return ["scan", "--package", MODULES.get(audit.library, audit.library), *options, "--", *by_hand(audit)]
    return ["run", str(BASELINE if run.method == "baseline" else audit.job_file), *options]


def execute(run: Run, out: Path, site: Path, workers: int | None, settings: list[str]) -> None:
    audit, began = run.audit, time.monotonic()
    shutil.rmtree(run.folder(out), ignore_errors=True)
    done = subprocess.run(
        [sys.executable, "-P", "-m", "jobrunner", *arguments(run, out, workers, settings)],
        env=releases.environment(audit.library, audit.release, audit.device, site),
        capture_output=True,
        text=True,
    )
    ending = f"exit {done.returncode} after {time.monotonic() - began:.0f} s"
    print(f"{run.method} {audit.library} {audit.release} {audit.job}: {ending}", file=sys.stderr)
    if not outcomes.finished(run.folder(out)):
        print(done.stderr, file=sys.stderr)
