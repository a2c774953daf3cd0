"""Measuring one variant on one rank. Each figure is sent as soon as it is known, so a crash keeps it."""

import gc
import io
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from jobrunner.api import Failed

from ..checker.core import errors
from ..internals import cuda
from ..internals.dispatch import TorchDispatchMode
from ..internals.launches import untuned
from ..shared.stopwatch import Stopwatch
from ..shared.timings import yardstick
from ..shared.turns import SharedLink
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
        count = memoryview(data).nbytes
        self.size += count
        return count


def _saved_size(state: Any) -> int:
    counter = _ByteCounter()
    torch.save(state, counter)  # type: ignore[arg-type]
    return counter.size


class RankWorker:
    def __init__(
        self, params: Params, variant: Variant, device: str, rank: int, snapshot: Path, link: SharedLink
    ) -> None:
        self.params, self.variant, self.device, self.rank, self.link = params, variant, device, rank, link
        self.snapshot = snapshot
        self.losses: list[float] = []

    def _tell(self, **news: Any) -> None:
        self.link.send((self.rank, news))

    def run(self) -> None:
        if self.params.snapshot:
            cuda.record_memory_history()
        observer = _PassThrough if self.variant.dispatch_mode else nullcontext
        try:
            self._tell(phase="building the model")
            self._build()
            with observer():
                self._measure_parts()
                self._measure_peak()
            self._save_snapshot()
            self._measure_checkpoint()
            self._tell(phase="ready")
            self.link.receive()  # its turn to be timed
            with observer():
                self._time_steps()
        except Exception as error:
            trace = "" if isinstance(error, Failed) else errors.trace(error)
            sys.stderr.write(trace)
            fault = compiling.describe(error)
            self._tell(fault=fault, trace=trace, out_of_memory=errors.is_out_of_memory(error))
            self._tell(allocator=allocator.figures(self.device))
            self._save_snapshot()
            raise Failed(fault) from None

    def _build(self) -> None:
        params = self.params
        self.compile_watch = compiling.CompileWatch(lambda busy: self._tell(compiling=busy))
        self.learner = Learner(assemble(params, self.variant, self.device), params, self.variant, self.device)
        if self.variant.compile:
            self.learner.forward = self.compile_watch.counted("blocks", self.learner.model)
        gc.collect()
        self._tell(
            parameters=sum(weight.numel() for weight in self.learner.weights),
            bytes={"after_init": allocator.allocated(self.device)},
        )
        shape = (params.batch, params.context + 1)
        generator = torch.Generator().manual_seed(self.rank)
        tokens = torch.randint(params.model.vocab or GPT2_VOCAB, shape, generator=generator).to(self.device)
        self.batch = tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()

    def _step(self) -> None:
        loss = self.learner.backward([self.batch])
        self.learner.update()
        self.losses.append(loss.item())

    def _measure_parts(self) -> None:
        """The optimizer is charged with every tensor that appears after it does, wherever it keeps them."""
        learner = self.learner
        self._tell(phase="the first forward and backward pass")
        learner.backward([self.batch])  # compiles, and fills the model's caches and the libraries' workspaces
        learner.drop_gradients()
        held: list[torch.Tensor] = []
        activations = allocator.usage(self.device, lambda: held.append(learner.loss(self.batch))).kept
        held.pop().backward()
        learner.drop_gradients()
        gc.collect()
        weights = sum(allocator.storages(learner.weights).values())
        others = sum(allocator.live_storages().values()) - weights
        self._tell(bytes={"params": weights, "activations": activations}, phase="the first step")

        self._tell(note=learner.attach_optimizer())
        with untuned():  # with gradient release, this is the first update
            self.losses.append(learner.backward([self.batch]).item())
        gradients = sum(allocator.storages(learner.gradients()).values())
        learner.update()
        gc.collect()
        self._tell(bytes={"grads": gradients, "after_step": allocator.allocated(self.device)})
        self._step()  # some optimizers make part of their state in the second step
        gc.collect()
        weights = sum(allocator.storages(learner.weights).values())
        self._tell(bytes={"params": weights, "optimizer": sum(allocator.live_storages().values()) - weights - others})

    def _measure_peak(self) -> None:
        """The peak of a steady step. In the first, compilers and autotuners take scratch memory."""
        self._tell(phase="a steady step")
        if self.device == "cuda":
            torch.cuda.empty_cache()
        allocator.usage(self.device, self._step)
        level = allocator.allocated(self.device)
        peak = level + allocator.usage(self.device, self._step).peak
        self.steady_counters = allocator.figures(self.device)
        self._tell(bytes={"peak": peak}, allocator=self.steady_counters)

    def _save_snapshot(self) -> None:
        if self.params.snapshot and not self.snapshot.exists():
            cuda.end_memory_history(self.snapshot)  # recording would slow the timed steps

    def _time_steps(self) -> None:
        self._tell(phase="the timed steps")
        gc.collect()
        milliseconds, yardsticks = [], []
        readings = [(0, allocator.allocated(self.device))]
        for step in range(1, self.params.steps + 1):
            compiled_before = self.compile_watch.seconds
            stopwatch = Stopwatch("cpu")  # the host's clock will do: reading the loss waits for the GPU
            self._step()
            stopwatch.lap()
            if self.compile_watch.seconds == compiled_before:
                milliseconds += stopwatch.milliseconds()
                yardsticks.append(yardstick())
            readings.append((step, allocator.settled(self.device, readings[-1][1])))
            self._tell()  # a sign of life
        # Only the retries are read again: saving the checkpoint has raised the peaks since the steady step.
        counters = dict(self.steady_counters)
        if counters:
            counters["retries"] = allocator.figures(self.device)["retries"]
        self._tell(
            step_ms=milliseconds,
            yardsticks=yardsticks,
            readings=readings,
            losses=self.losses,
            allocator=counters,
            dynamo=self.compile_watch.figures(),
            phase="done",
        )

    def _measure_checkpoint(self) -> None:
        self._tell(phase="saving a checkpoint")
        with self.learner.final_weights():
            weights = _saved_size(self.learner.model.state_dict())
            state = _saved_size(self.learner.optimizer.state_dict())
        self._tell(bytes={"checkpoint": weights + state, "optimizer_checkpoint": state})
