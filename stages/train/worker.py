"""One run, in its own process. It trains as far as it is told, a turn at a time."""

import dataclasses
import math
import shutil
import sys
import traceback
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from jobrunner.api import Context, Failed
from jobrunner.base import digests

from ..checker.core import errors
from ..shared.isolate import Link
from ..shared.stopwatch import Stopwatch
from ..shared.timings import yardstick
from ..workload import allocator, build, compiling
from ..workload.learner import Batch, Learner
from . import nonfinite, replay
from .corpus import Corpus
from .feed import Feed, source_failure
from .history import History, Phase, Score, StepRow, Turn
from .settings import Params
from .stepper import Stepper, seed_step, set_determinism, wants_graph

#: Optimizers compile and tune their kernels in these first steps.
WARM_STEPS = 2
_SAVED_FIELDS = ("step", "tokens", "turn_ms", "yardsticks", "dynamo")


class _NotFinite(Exception):
    pass


class _LaunchedStep(NamedTuple):
    step: int
    batches: Sequence[Batch]
    #: Still on the device.
    loss_and_norm: torch.Tensor
    lr: float
    allocator: dict[str, int]


class ArmWorker:
    def __init__(self, params: Params, corpus: Corpus, history: History, device: str, ctx: Context, link: Link) -> None:
        self.params, self.corpus, self.history = params, corpus, history
        self.device, self.ctx, self.link = device, ctx, link
        self.arm = params.arms[history.arm].at(history.rate)
        #: The phase to go back to after compiling, or after waiting for a batch.
        self.activity: Phase = "starting"
        self.checkpoint = f"{history.label}.checkpoint.pt"
        self.identity = digests.of_value([dataclasses.asdict(params), corpus.digest, device])

    def run(self) -> None:
        try:
            self._start()
            while turn := self._wait_for_turn():
                self._take_turn(turn)
            self._finish()
        except _NotFinite as found:
            self._tell(fault=str(found), not_finite=True)
        except Failed:
            raise
        except Exception as error:
            traceback.print_exc()
            self._tell(stack=errors.trace(error))
            # A signal handler raises the producer's death wherever this process happens to be.
            if "DataLoader worker" in str(error):
                raise Failed(source_failure(error)) from None
            raise Failed(compiling.describe(error)) from None

    def _tell(self, **news: Any) -> None:
        self.history.absorb(news)
        self.link.send(news)

    def _enter(self, activity: Phase, **news: Any) -> None:
        self.activity = activity
        self._tell(phase=activity, **news)

    def _on_wait(self, waiting: bool) -> None:
        self._tell(phase="waiting for the batch source" if waiting else self.activity)

    def _on_compile(self, busy: bool) -> None:
        self._tell(phase="compiling" if busy else self.activity, dynamo=self.compile_watch.figures())

    def _wait_for_turn(self) -> Turn | None:
        """None if it is time to finish."""
        self._enter("idle")
        return self.link.receive()

    def _start(self) -> None:
        params, arm = self.params, self.arm
        set_determinism(params)
        self.feed = Feed(params, self.corpus, self.history.seed, self.device, self._on_wait)
        self.compile_watch = compiling.CompileWatch(self._on_compile)
        model = build.new_model(params, self.corpus.vocab, self.history.seed, self.device)
        checksum = sum(weight.detach().double().sum() for weight in model.parameters())
        build.cast_weights(model, arm.dtype)
        self.learner = learner = Learner(model, params, arm, self.device)
        note = learner.attach_optimizer()
        self._tell(
            note=note,
            weights_checksum=float(checksum),
            parameters=sum(weight.numel() for weight in learner.weights),
            cuda_graph=wants_graph(params, arm, self.device),
            first_val_loss=self._evaluate(self.feed.held_out()),
            first_tuning_loss=self._tuning_loss(),
        )
        # Before resuming, which brings back the learning rate of a later step.
        self.stepper = Stepper(learner, params, arm, self.history.cuda_graph)
        self._tell(scores=[Score(0, 0, self.history.first_val_loss or 0)])
        self._resume()
        if arm.compiles("model"):
            learner.forward = self.compile_watch.counted("model", torch.compile(model, fullgraph=arm.fullgraph))
        if arm.compiles("optimizer"):
            for group in learner.optimizer.param_groups:
                group["lr"] = torch.tensor(float(group["lr"]))  # a float that changes would recompile every step
            learner.optimize = self.compile_watch.counted("optimizer", torch.compile(learner.optimizer.step))

    @torch.no_grad()
    def _evaluate(self, batches: Iterable[Batch]) -> float:
        self.learner.model.eval()
        seed_step(self.history.seed, 0, self.device)
        total, count = 0.0, 0
        with self.learner.final_weights():
            for inputs, targets in batches:
                total += self.learner.loss((inputs, targets), eager=True).item() * targets.numel()
                count += targets.numel()
                self._tell()  # a sign of life
        self.learner.model.train()
        return total / count

    def _tuning_loss(self) -> float | None:
        return self._evaluate(self.feed.tuning()) if self.history.rate else None

    def _score(self) -> float:
        self._enter("evaluating")
        loss = self._evaluate(self.feed.held_out())
        self._tell(scores=[Score(self.history.step, self.history.tokens, loss)])
        return loss

    def _take_turn(self, turn: Turn) -> None:
        steps = range(self.history.step + 1, turn.until + 1)
        last_warm_step = self.history.resumed_at + WARM_STEPS
        compiled_before = self.compile_watch.seconds
        try:
            rows = self._train(steps, last_warm_step, turn.alone)
        except (ArithmeticError, AssertionError, RuntimeError, ValueError) as error:
            # Such as a factorisation of a preconditioner that has overflowed.
            if self.history.rate and self.stepper.has_blown_up(self.history.first_val_loss or 0):
                raise _NotFinite(f"its loss blew up, and then: {compiling.describe(error)}") from None
            raise

        earlier = self.history.memory[-1][1] if self.history.memory else sys.maxsize
        held = allocator.settled(self.device, earlier)
        rows[-1] = rows[-1]._replace(memory_bytes=rows[-1].memory_bytes or held)
        is_steady = turn.alone and steps[0] > last_warm_step and self.compile_watch.seconds == compiled_before
        self._tell(
            rows=rows,
            tokens=self.history.tokens,
            turn_ms=[sum(row.ms or 0 for row in rows) / len(rows)] if is_steady else [],
            yardsticks=[yardstick()] if is_steady else [],
            memory=[(turn.until, held)],
            allocator=allocator.figures(self.device) or {"allocated_bytes": held},
            dynamo=self.compile_watch.figures(),
        )
        if turn.scored:
            self._score()
        every = self.params.checkpoint_every
        if every and any(step % every == 0 for step in steps):
            self._save()

    def _train(self, steps: range, last_warm_step: int, alone: bool) -> list[StepRow]:
        """Launches all the steps, and only then waits for the GPU, once."""
        stopwatch = Stopwatch(self.device)
        launched = []
        for step in steps:
            self._enter("starting" if step <= last_warm_step else "training", step=step)
            batches = self.feed.batches(step)
            seed_step(self.history.seed, step, self.device)
            loss_and_norm = self.stepper.step(step, batches)
            stopwatch.lap()
            rate = float(self.learner.optimizer.param_groups[0]["lr"])
            launched.append(_LaunchedStep(step, batches, loss_and_norm, rate, allocator.figures(self.device)))

        figures = torch.stack([each.loss_and_norm for each in launched]).tolist()
        rows = []
        for each, (loss, norm), ms in zip(launched, figures, stopwatch.milliseconds(), strict=True):
            tokens = sum(targets.numel() for _, targets in each.batches)
            self.history.tokens += tokens
            row = StepRow(
                step=each.step,
                loss=loss,
                grad_norm=None if self.arm.release else norm,
                lr=each.lr,
                ms=ms if alone else None,
                tokens_per_s=1000 * tokens / ms if alone else None,
                memory_bytes=each.allocator.get("allocated_bytes"),
                allocator_retries=each.allocator.get("retries"),
            )
            rows.append(row)
            if not math.isfinite(loss + norm):
                self._tell(rows=rows)
                raise _NotFinite(self._diagnose(row, each.batches))
        return rows

    def _diagnose(self, row: StepRow, batches: Sequence[Batch]) -> str:
        """Saves the step for a replay, and says where the first NaN or infinity arose."""
        history, state = self.history, self.stepper.last_good_state
        seen = f"at step {row.step} the loss is {row.loss:.4g}"
        if row.grad_norm is not None:
            seen += f" and the gradient norm {row.grad_norm:.4g}"
        if history.rate:  # a rate that diverges is no fault to look into
            return seen
        self._enter("saving", fault=seen, not_finite=True)  # this much is kept if what follows fails
        saved = ""
        if self.arm.expect != "diverge":
            path = self.ctx.out / f"{history.label}.replay.pt"
            replay.save(path, history.arm, history.seed, row.step, state, batches)
            saved = f"; to replay it, set `replay` to the artifact {path.name}"
        nonfinite.restore(self.learner, state)
        if bad_weight := nonfinite.first_bad_weight(self.learner.model):
            cause = f"after the optimizer's update at step {row.step - 1}" if row.step > 1 else "before step 1"
            return f"{bad_weight} {cause}{saved}"
        seed_step(history.seed, row.step, self.device)
        if bad_tensor := nonfinite.first_bad_tensor(self.learner, batches):
            return f"{bad_tensor} at step {row.step}{saved}"
        return f"{seen}, but that step is finite when run again eagerly: suspect compiled code or a race{saved}"

    def _finish(self) -> None:
        if bad_weight := nonfinite.first_bad_weight(self.learner.model):
            raise _NotFinite(f"{bad_weight} after the optimizer's update at step {self.history.step}")
        if self.params.checkpoint_every and self.history.step % self.params.checkpoint_every:
            self._save()
        loss, tuning_loss = self._score(), self._tuning_loss()
        for each in (loss, tuning_loss or 0):
            if not math.isfinite(each):
                raise _NotFinite(f"the held-out loss is {each} after step {self.history.step}")
        self._tell(val_loss=loss, tuning_loss=tuning_loss, batches_checksum=self.feed.checksum)

    def _save(self) -> None:
        self._enter("saving")
        partial = self.ctx.out / f"{self.checkpoint}.partial"
        with self.learner.final_weights():
            state = {
                "identity": self.identity,
                "model": self.learner.model.state_dict(),
                "optimizer": self.learner.optimizer.state_dict(),
                "history": {name: getattr(self.history, name) for name in _SAVED_FIELDS},
                "scores": [tuple(score) for score in self.history.scores[1:]],
                "rows": [tuple(row) for row in self.history.rows],
            }
            torch.save(state, partial)
        partial.replace(self.ctx.out / self.checkpoint)

    def _resume(self) -> None:
        path = self.ctx.previous / self.checkpoint if self.ctx.previous else None
        if path is None or not path.is_file():
            return
        state = torch.load(path, weights_only=True)
        if state["identity"] != self.identity:
            self.ctx.note(f"{self.history.label} started over: its checkpoint is of other settings, data or device")
            return
        shutil.copyfile(path, self.ctx.out / self.checkpoint)  # or a second interruption would lose it
        with self.learner.final_weights():
            self.learner.model.load_state_dict(state["model"])
            self.learner.optimizer.load_state_dict(state["optimizer"])
        for step in range(1, state["history"]["step"] + 1):
            self.feed.arrays(step)  # brings the source and the checksum to where they were
        rows = [StepRow(*row) for row in state["rows"]]
        scores = [Score(*score) for score in state["scores"]]
        self._tell(**state["history"], resumed_at=len(rows), rows=rows, scores=scores)
