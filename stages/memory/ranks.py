"""Starting a variant's ranks with torchrun's launcher. They are forked, so none imports torch again."""

import os
import sys
import time
import uuid
from collections.abc import Callable

import torch
from torch import distributed
from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.launcher.api import LaunchConfig, elastic_launch

from jobrunner.api import Failed
from jobrunner.base import causes, machine

# The launcher blames the first rank to end. A rank that raises waits this long, in case another one's death caused it.
_BLAME_SECONDS = 2


def _rank_main(work: Callable[[int], None], device: str) -> None:
    rank, ranks = int(os.environ["LOCAL_RANK"]), int(os.environ["WORLD_SIZE"])
    if device == "cuda":
        torch.cuda.set_device(rank)
    elif ranks > 1:
        torch.set_num_threads(max(1, machine.cores() // ranks))
    # gloo also on a GPU, for what FSDP2 offloads.
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device == "cuda" else "gloo")
    try:
        work(rank)
    except Exception:
        if ranks > 1:
            time.sleep(_BLAME_SECONDS)
        raise
    distributed.destroy_process_group()


def launch(work: Callable[[int], None], ranks: int, device: str) -> None:
    if device == "cuda" and ranks > torch.cuda.device_count():
        raise Failed(f"{ranks} ranks need {ranks} GPUs, and this machine has {torch.cuda.device_count()}")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    config = LaunchConfig(
        min_nodes=1,
        max_nodes=1,
        nproc_per_node=ranks,
        run_id=uuid.uuid4().hex,
        rdzv_backend="c10d",
        rdzv_endpoint="127.0.0.1:0",
        local_addr="127.0.0.1",
        max_restarts=0,
        start_method="fork",
        logs_specs=DefaultLogsSpecs(log_dir=os.environ["JOBRUNNER_SCRATCH"]),
    )
    try:
        elastic_launch(config, _rank_main)(work, device)
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        if failure.exitcode < 0:
            raise Failed(f"rank {rank} {causes.explain_signal(-failure.exitcode)}") from None
        said = failure.message["message"] if isinstance(failure.message, dict) else f"exit code {failure.exitcode}"
        raise Failed(f"rank {rank}: {said.removeprefix('Failed: ')}") from None
