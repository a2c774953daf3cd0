"""Running one investigation away from the caller's process, so that a segfault or a hang costs one case."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Literal

from ..checker.core.allowance import Allowance
from ..checker.core.investigation import Investigation
from ..checker.core.results import Findings
from . import devices
from .investigating import investigate

_PATIENCE_SECONDS = 120


def _in_forks(investigation: Investigation, allowance: Allowance, device: str) -> Findings:
    workers = devices.workers(device == "cuda")
    investigate([investigation], workers=workers, patience=_PATIENCE_SECONDS, allowance=allowance)
    return investigation.findings


def findings_of(
    investigation: Investigation, allowance: Allowance, device: str, how: Literal["fork", "spawn"]
) -> Findings:
    """A process that has used CUDA cannot fork, so `spawn` starts a new one that can. It pickles the investigation."""
    if how == "fork":
        return _in_forks(investigation, allowance, device)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(_in_forks, investigation, allowance, device).result()
