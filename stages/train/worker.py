"""One arm under one seed, in its own process. It trains as far as it is told, a turn at a time."""

import dataclasses
import math
import os
import shutil
import time
import traceback
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch

from jobrunner.api import Context, Failed
from jobrunner.base import digests

from ..shared.isolate import Link
from ..shared.timings import yardstick
from ..workload import allocator, build, compiling
from ..workload.learner import Batch, Learner
from . import nonfinite
from .corpus import Corpus
from .feed import Feed, source_failure
from .runs import Phase, Row, Run
from .settings import Params
from .stepper import Stepper, seed_step, wants_graph

#: Optimizers compile and tune their kernels in these first steps.
WARM_STEPS = 2


class _NotFinite(Exception):
    pass


def set_determinism(params: Params) -> None:
    if params.deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        # The public switch also imports Inductor, which takes seconds.
        torch._C._set_deterministic_algorithms(True)
        torch._C._set_deterministic_fill_uninitialized_memory(False)


class _Clock:
    """Times steps where they run: a GPU is well behind the host."""

    def __init__(self, device: str) -> None:
        self._on_gpu, self._marks = device == "cuda", list[Any]()
        self.mark()

    def mark(self) -> None:
        if self._on_gpu:
            self._marks.append(torch.cuda.current_stream().record_event(torch.cuda.Event(enable_timing=True)))
        else:
            self._marks.append(time.perf_counter())

    def milliseconds(self) -> list[float]:
        if self._on_gpu:
            self._marks[-1].synchronize()
        return [a.elapsed_time(b) if self._on_gpu else 1000 * (b - a) for a, b in pairwise(self._marks)]


class Trainee:
    def __init__(self, params: Params, corpus: Corpus, run: Run, device: str, ctx: Context, link: Link) -> None:
        self.params, self.corpus, self.run, self.device, self.ctx, self.link = params, corpus, run, device, ctx, link
        self.arm = params.arms[run.arm]
        self.activity: Phase = "starting"
        self.checkpoint = f"{run.label}.checkpoint.pt"
        self.identity = digests.of_value([dataclasses.asdict(params), corpus.digest, device])

    def live(self) -> None:
        try:
            self._start()
            while (until := self._wait_for_turn()) is not None:
                self._take_turn(until)
            self._finish()
        except _NotFinite as found:
            self._tell(fault=str(found), not_finite=True)
        except Failed:
            raise
        except Exception as error:
            traceback.print_exc()
            # A signal handler raises the producer's death wherever this process happens to be.
            died = "DataLoader worker" in str(error)
            raise Failed(source_failure(error) if died else compiling.describe(error)) from None

    def _tell(self, **news: Any) -> None:
        self.run.absorb(news)
        self.link.send(news)

    def _enter(self, activity: Phase, **news: Any) -> None:
        self.activity = activity
        self._tell(phase=activity, **news)

    def _on_wait(self, waiting: bool) -> None:
        self._tell(phase="waiting for the batch source" if waiting else self.activity)

    def _on_compile(self, busy: bool) -> None:
        self._tell(phase="compiling" if busy else self.activity, dynamo=self.watch.figures())

    def _wait_for_turn(self) -> int | None:
        self._enter("idle")
        return self.link.receive()

    def _start(self) -> None:
        params, arm = self.params, self.arm
        set_determinism(params)
        self.feed = Feed(params, self.corpus, self.run.seed, self.device, self._on_wait)
        self.watch = compiling.CompileWatch(self._on_compile)
        model = build.new_model(params, self.corpus.vocab, self.run.seed, self.device)
        checksum = sum(weight.detach().double().sum() for weight in model.parameters())
        build.cast_weights(model, arm.dtype)
        self.learner = learner = Learner(model, params, arm, self.device)
        learner.attach_optimizer()
        self._tell(
            weights_checksum=float(checksum),
            parameters=sum(weight.numel() for weight in learner.weights),
            cuda_graph=wants_graph(params, arm, self.device),
            first_val_loss=self._evaluate(),
        )
        # Before resuming, which brings back the learning rate of a later step.
        self.stepper = Stepper(learner, params, self.run.cuda_graph)
        self._resume()
        if arm.compiles("model"):
            learner.forward = self.watch.counted("model", torch.compile(model, fullgraph=arm.fullgraph))
        if arm.compiles("optimizer"):
            for group in learner.optimizer.param_groups:
                group["lr"] = torch.tensor(float(group["lr"]))  # a float that changes would recompile every step
            learner.optimize = self.watch.counted("optimizer", torch.compile(learner.optimizer.step))

    @torch.no_grad()
    def _evaluate(self) -> float:
        self.learner.model.eval()
        seed_step(self.run.seed, 0, self.device)
        total, count = 0.0, 0
        for inputs, targets in self.feed.held_out():
            total += self.learner.loss((inputs, targets), eager=True).item() * targets.numel()
            count += targets.numel()
            self._tell()
        self.learner.model.train()
        return total / count

    def _take_turn(self, until: int) -> None:
        steps, warm = range(self.run.step + 1, until + 1), self.run.resumed_at + WARM_STEPS
        compiled_before, clock = self.watch.seconds, _Clock(self.device)
        rows, on_device, fed = [], [], []
        for step in steps:
            self._enter("starting" if step <= warm else "training", step=step)
            fed.append(self.feed.batches(step))
            seed_step(self.run.seed, step, self.device)
            on_device.append(self.stepper.step(step, fed[-1]))
            clock.mark()
            counts = allocator.figures(self.device)
            rate = float(self.learner.optimizer.param_groups[0]["lr"])
            rows.append(Row(step, 0, 0, rate, 0, 0, counts.get("allocated_bytes"), counts.get("retries")))

        figures, times = torch.stack(on_device).tolist(), clock.milliseconds()  # the turn's one wait for the GPU
        for index, ((loss, norm), ms) in enumerate(zip(figures, times, strict=True)):
            speed = 1000 * sum(targets.numel() for _, targets in fed[index]) / ms
            shown = None if self.arm.release else norm
            rows[index] = rows[index]._replace(loss=loss, grad_norm=shown, ms=ms, tokens_per_s=speed)
            if not math.isfinite(loss + norm):
                self._tell(rows=rows[: index + 1])
                raise _NotFinite(self._diagnose(rows[index], fed[index]))
        del fed, on_device
        held = allocator.settled(self.device, self.run.memory[-1][1] if self.run.memory else 1 << 62)
        rows[-1] = rows[-1]._replace(memory_bytes=rows[-1].memory_bytes or held)
        steady = steps[0] > warm and self.watch.seconds == compiled_before
        self._tell(
            rows=rows,
            turn_ms=[sum(times) / len(times)] if steady else [],
            yardsticks=[yardstick()] if steady else [],
            memory=[(until, held)],
            allocator=allocator.figures(self.device) or {"allocated_bytes": held},
            dynamo=self.watch.figures(),
        )
        if (every := self.params.checkpoint_every) and any(step % every == 0 for step in steps):
            self._save()

    def _diagnose(self, row: Row, batches: Sequence[Batch]) -> str:
        seen = f"at step {row.step} the loss is {row.loss:.4g}"
        seen += "" if row.grad_norm is None else f" and the gradient norm {row.grad_norm:.4g}"
        self._enter("saving", fault=seen, not_finite=True)  # stands if what follows fails
        saved = ""
        if self.arm.expect != "diverge":
            path = self.ctx.out / f"{self.run.label}.replay.pt"
            nonfinite.save(path, self.run.arm, self.run.seed, row.step, self.stepper.evidence, batches)
            saved = f"; to replay it, set `replay` to the artifact {path.name}"
        nonfinite.restore(self.learner, self.stepper.evidence)
        if weight := nonfinite.first_among(self.learner.model.named_parameters(), "the weight"):
            cause = f"after the optimizer's update at step {row.step - 1}" if row.step > 1 else "before step 1"
            return f"{weight} {cause}{saved}"
        seed_step(self.run.seed, row.step, self.device)
        if tensor := nonfinite.first_bad_tensor(self.learner, batches):
            return f"{tensor} at step {row.step}{saved}"
        return f"{seen}, but that step is finite when run again eagerly: suspect compiled code or a race{saved}"

    def _finish(self) -> None:
        if weight := nonfinite.first_among(self.learner.model.named_parameters(), "the weight"):
            raise _NotFinite(f"{weight} after the optimizer's update at step {self.run.step}")
        if self.params.checkpoint_every and self.run.step % self.params.checkpoint_every:
            self._save()
        self._enter("evaluating")
        if not math.isfinite(loss := self._evaluate()):
            raise _NotFinite(f"the held-out loss is {loss} after step {self.run.step}")
        self._tell(val_loss=loss, batches_checksum=self.feed.checksum)

    def _save(self) -> None:
        self._enter("saving")
        state = {
            "identity": self.identity,
            "model": self.learner.model.state_dict(),
            "optimizer": self.learner.optimizer.state_dict(),
            "history": {name: getattr(self.run, name) for name in ("step", "turn_ms", "yardsticks", "dynamo")},
            "rows": [tuple(row) for row in self.run.rows],
        }
        torch.save(state, partial := self.ctx.out / f"{self.checkpoint}.partial")
        partial.replace(self.ctx.out / self.checkpoint)

    def _resume(self) -> None:
        if not self.ctx.previous or not (path := self.ctx.previous / self.checkpoint).is_file():
            return
        state = torch.load(path, weights_only=True)
        if state["identity"] != self.identity:
            self.ctx.note(f"{self.run.label} started over: its checkpoint is of other settings, data or device")
            return
        shutil.copyfile(path, self.ctx.out / self.checkpoint)  # or a second interruption would lose it
        self.learner.model.load_state_dict(state["model"])
        self.learner.optimizer.load_state_dict(state["optimizer"])
        for step in range(1, state["history"]["step"] + 1):
            self.feed.arrays(step)
        self._tell(**state["history"], resumed_at=len(state["rows"]), rows=[Row(*row) for row in state["rows"]])


def replay(params: Params, vocab: int, device: str) -> tuple[str, str | None]:
    """Which step was saved, and the first bad tensor on running it again."""
    assert params.replay
    set_determinism(params)
    saved = nonfinite.load(params.replay, device)
    if saved["arm"] not in params.arms:
        raise Failed(f"{params.replay} is of the arm {saved['arm']}, which this stage does not have")
    arm = params.arms[saved["arm"]]
    model = build.new_model(params, vocab, saved["seed"], device)
    build.cast_weights(model, arm.dtype)
    learner = Learner(model, params, arm, device)
    nonfinite.restore(learner, saved["state"])
    seed_step(saved["seed"], saved["step"], device)
    return f"step {saved['step']} of {saved['arm']}", nonfinite.first_bad_tensor(learner, saved["batches"])
