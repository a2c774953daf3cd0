"""Importing a library once for all the workers of a stage, where that still lets them be forked."""

import gc
import os
import threading
from collections.abc import Callable

import torch

from jobrunner.api import Failed

from ..internals import cuda
from ..internals.imports import without_collections
from .isolate import Child, Link, run_isolated, wait_for_any

_IMPORT_SECONDS = 300
_PROOF_SECONDS = 60


def run_after(imports: Callable[[], object], work: Callable[[], None], device: str) -> None:
    """Runs `work` in a child that has made the `imports`. If they fail or forbid a fork, it runs here without them.

    Either way each worker imports what it needs, so only the time differs.
    """

    def in_child(link: Link) -> None:
        def leave_at_once() -> None:
            if os.getpid() == importer:
                link.leave(None)

        importer = os.getpid()
        cuda.when_started(leave_at_once)
        try:
            with without_collections():
                imports()
                gc.freeze()  # so that the workers' collectors neither scan nor copy it
        except BaseException:
            return  # the subject that needs them will say what is wrong
        if threading.active_count() == 1 and _can_fork(device):
            link.send("imported")
            work()

    child, has_begun = Child(in_child, _IMPORT_SECONDS), False
    while not child.ending:
        wait_for_any([child])
        if child.messages():
            child.patience, has_begun = None, True
    if not has_begun:
        work()
    elif child.ending.how == "raised" and not child.ending.trace:
        raise Failed(child.ending.reason)
    elif child.ending.how != "returned":
        raise RuntimeError(child.ending.reason)


def _can_fork(device: str) -> bool:
    """A library may start CUDA behind torch's back, or run a backward pass. No fork survives either."""

    def use_torch(_: Link) -> None:
        torch.set_num_threads(1)
        torch.ones((), device=device, requires_grad=True).square().backward()

    return run_isolated(use_torch, patience=_PROOF_SECONDS).how == "returned"
