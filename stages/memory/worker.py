"""Measuring one variant on one rank. Each figure is sent as soon as it is known, so a crash keeps it."""

import gc
import io
import time
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from jobrunner.api import Failed
from jobrunner.base import causes

from ..shared.isolate import Link
from ..shared.timings import yardstick
from ..workload import allocator, compiling
from ..workload.learner import Learner
from ..workload.settings import GPT2_VOCAB
from .assemble import assemble
from .settings import Params, Variant


class _PassThrough(TorchDispatchMode):
    """Does what a memory tracker does to a program, and nothing else."""

    supports_higher_order_operators = True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))


class _ByteCounter(io.RawIOBase):
    size = 0

    def write(self, data: Any) -> int:
        self.size += (count := memoryview(data).nbytes)
        return count


def _saved_size(state: Any) -> int:
    torch.save(state, counter := _ByteCounter())  # type: ignore[arg-type]
    return counter.size


class Probe:
    def __init__(self, params: Params, variant: Variant, device: str, rank: int, stem: Path, link: Link) -> None:
        self.params, self.variant, self.device, self.rank, self.link = params, variant, device, rank, link
        self.snapshot = stem.with_name(f"{stem.name}.rank{rank}.snapshot.pickle")
        self.losses: list[float] = []

    def _tell(self, **news: Any) -> None:
        self.link.send((self.rank, news))

    def run(self, wait_for_turn: Callable[[], object]) -> None:
        if self.params.snapshot:
            torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)
        observer = _PassThrough if self.variant.dispatch_mode else nullcontext
        try:
            self._tell(phase="building the model")
            self._build()
            with observer():
                self._account()
                self._peak()
            self._save_snapshot()
            self._weigh_checkpoint()
            self._tell(phase="ready")
            wait_for_turn()
            with observer():
                self._time()
        except Exception as error:
            if not isinstance(error, Failed):
                traceback.print_exc()
            full = isinstance(error, torch.OutOfMemoryError | MemoryError)
            full |= "ran out of memory" in (causes.explain(str(error)) or "")
            self._tell(fault=compiling.describe(error), out_of_memory=full, allocator=allocator.figures(self.device))
            self._save_snapshot()
            raise Failed(compiling.describe(error)) from None

    def _build(self) -> None:
        params = self.params
        self.watch = compiling.CompileWatch(lambda busy: self._tell(compiling=busy))
        self.learner = Learner(assemble(params, self.variant, self.device), params, self.variant, self.device)
        if self.variant.compile:
            self.learner.forward = self.watch.counted("blocks", self.learner.model)
        gc.collect()
        self._tell(
            parameters=sum(weight.numel() for weight in self.learner.weights),
            bytes={"after_init": allocator.allocated(self.device)},
        )
        shape, generator = (params.batch, params.context + 1), torch.Generator().manual_seed(self.rank)
        tokens = torch.randint(params.model.vocab or GPT2_VOCAB, shape, generator=generator).to(self.device)
        self.batch = tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()

    def _step(self) -> None:
        loss = self.learner.backward([self.batch])
        self.learner.update()
        self.losses.append(loss.item())

    def _account(self) -> None:
        """The optimizer is charged with every tensor that appears after it does, wherever it keeps them."""
        learner, held = self.learner, list[torch.Tensor]()
        self._tell(phase="the first forward and backward pass")
        learner.backward([self.batch])  # compiles, and fills the model's caches and the libraries' workspaces
        learner.drop_gradients()
        activations = allocator.usage(self.device, lambda: held.append(learner.loss(self.batch))).kept
        held.pop().backward()
        learner.drop_gradients()
        gc.collect()
        weights = sum(allocator.storages(learner.weights).values())
        others = sum(allocator.census().values()) - weights
        self._tell(bytes={"params": weights, "activations": activations}, phase="the first step")

        learner.attach_optimizer()
        self.losses.append(learner.backward([self.batch]).item())
        gradients = sum(allocator.storages(learner.gradients()).values())
        learner.update()
        gc.collect()
        self._tell(bytes={"grads": gradients, "after_step": allocator.allocated(self.device)})
        self._step()  # some optimizers make part of their state in the second step
        gc.collect()
        weights = sum(allocator.storages(learner.weights).values())
        self._tell(bytes={"params": weights, "optimizer": sum(allocator.census().values()) - weights - others})

    def _peak(self) -> None:
        """Of a steady step: compilers and autotuners take scratch memory in the first."""
        self._tell(phase="a steady step")
        if self.device == "cuda":
            torch.cuda.empty_cache()
        allocator.usage(self.device, self._step)
        level = allocator.allocated(self.device)
        peak = level + allocator.usage(self.device, self._step).peak
        self.counts = allocator.figures(self.device)
        self._tell(bytes={"peak": peak}, allocator=self.counts)

    def _save_snapshot(self) -> None:
        if self.params.snapshot and not self.snapshot.exists():
            torch.cuda.memory._dump_snapshot(str(self.snapshot))
            torch.cuda.memory._record_memory_history(None)  # recording would slow the timed steps

    def _time(self) -> None:
        self._tell(phase="the timed steps")
        gc.collect()
        milliseconds, yardsticks, readings = [], [], [(0, allocator.allocated(self.device))]
        for step in range(1, self.params.steps + 1):
            compiled_before, start = self.watch.seconds, time.perf_counter()
            self._step()  # reads the loss, so it waits for the GPU
            if self.watch.seconds == compiled_before:
                milliseconds.append(1000 * (time.perf_counter() - start))
                yardsticks.append(yardstick())
            readings.append((step, allocator.settled(self.device, readings[-1][1])))
            self._tell()
        self._tell(
            step_ms=milliseconds,
            yardsticks=yardsticks,
            readings=readings,
            losses=self.losses,
            # The peaks since have been the checkpoint's.
            allocator=self.counts and {**self.counts, "retries": allocator.figures(self.device)["retries"]},
            dynamo=self.watch.figures(),
            phase="done",
        )

    def _weigh_checkpoint(self) -> None:
        self._tell(phase="saving a checkpoint")
        weights, state = _saved_size(self.learner.model.state_dict()), _saved_size(self.learner.optimizer.state_dict())
        self._tell(bytes={"checkpoint": weights + state, "optimizer_checkpoint": state})
