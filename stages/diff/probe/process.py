"""The one process of a command that is compared: claiming that place, and handing its report to the stage."""

import os
import pickle
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import torch
from torch import nn

from ..observations import Report, Stop
from ..plan import CLAIM_FILE, REFUSAL_FILE, REPORT_FILE


class Process:
    def __init__(self, folder: Path, report: Report, complete: Callable[[], None]) -> None:
        """`complete` is called just before the report is written."""
        self._folder, self._report, self._complete = folder, report, complete
        self._claimant: int | None = None

    def is_compared(self, module: nn.Module | None = None) -> bool:
        """It is the first to call a module. Other processes and threads may load and transform data."""
        has_weights = module is not None and next(module.parameters(), None) is not None
        is_a_transform = module is not None and not has_weights
        self._refuse_several_ranks(module)
        if torch.utils.data.get_worker_info() or _is_capturing_a_graph():
            return False
        if is_a_transform and threading.current_thread() is not threading.main_thread():
            return False
        if self._claimant is None:
            with suppress(FileExistsError):
                (self._folder / CLAIM_FILE).touch(exist_ok=False)
                self._claimant = os.getpid()
        if self._claimant != os.getpid() and has_weights:
            self.refuse("the command runs models in several processes, and diff follows only one")
        return self._claimant == os.getpid()

    def _refuse_several_ranks(self, module: nn.Module | None) -> None:
        if isinstance(module, nn.DataParallel) and len(module.device_ids) > 1:
            self.refuse("the script uses nn.DataParallel on several GPUs; set CUDA_VISIBLE_DEVICES=0")
        is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        ranks = torch.distributed.get_world_size() if is_distributed else 1
        if ranks > 1:
            self.refuse(f"the script has {ranks} ranks, and diff follows only one; run it with one")

    def stop_before_a_save(self, what: str) -> None:
        """Until its first call the script holds only its own values, and may be preparing its data."""
        if self._claimant is not None and not torch.utils.data.get_worker_info():
            self.stop("save", what)

    def stop(self, why: Stop, detail: str = "") -> NoReturn:
        self._report.stop, self._report.stop_detail = why, detail
        self._write_report()
        _wait_to_be_killed()

    def refuse(self, why: str) -> NoReturn:
        self._publish(REFUSAL_FILE, why.encode())
        _wait_to_be_killed()

    def on_exit(self) -> None:
        if self._claimant == os.getpid():
            self._write_report()

    def _write_report(self) -> None:
        report = self._report
        report.prefix = sys.prefix
        report.peak_gpu_bytes = torch.cuda.max_memory_reserved() if torch.cuda.is_initialized() else 0
        for name, module in list(sys.modules.items()):
            if "." not in name and (file := getattr(module, "__dict__", {}).get("__file__")):
                report.packages[name] = (str(file), _version(module))
        self._complete()
        self._publish(REPORT_FILE, pickle.dumps(report))

    def _publish(self, name: str, content: bytes) -> None:
        unfinished = self._folder / f"{name}.{os.getpid()}"
        unfinished.write_bytes(content)
        unfinished.rename(self._folder / name)


def _version(module: object) -> str:
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # a lazy module may do anything for it
        version = getattr(module, "__version__", "")
        return str(version) if isinstance(version, str) else ""
    return ""


def _is_capturing_a_graph() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _wait_to_be_killed() -> NoReturn:
    """By the stage. An exception would let `finally` blocks and exit handlers run, and those often save."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    while True:
        with suppress(BaseException):
            time.sleep(60)
