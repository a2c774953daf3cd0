"""Telling the runner what the arms did."""

import math
import statistics
import time
from collections.abc import Mapping, Sequence

from jobrunner.api import Context

from ..workload import findings
from . import verdicts
from .history import History
from .settings import Params

_CURVE_POINTS = 300
_PROGRESS_SECONDS = 0.5
_CURVE_SECONDS = 30


def draw(ctx: Context, run: History) -> None:
    rows = findings.thinned([row for row in run.rows if math.isfinite(row.loss)], _CURVE_POINTS)
    if rows:
        steps, losses = [row.step for row in rows], [row.loss for row in rows]
        ctx.curve("Training loss", run.label, steps, losses, x_label="step", y_label="loss (nats per token)")


class LiveReport:
    """Reports as the arms go, so that a stage that is cut off still leaves its curves and faults."""

    def __init__(self, params: Params, ctx: Context) -> None:
        self._params, self._ctx = params, ctx
        self._shown = 0.0
        self._drawn: dict[str, float] = {}

    def update(self, run: History) -> None:
        now = time.monotonic()
        if now - self._shown > _PROGRESS_SECONDS:
            self._shown = now
            figures: dict[str, object] = {"arm": run.label, "step": run.step}
            if run.rows:
                figures["loss"] = run.rows[-1].loss
            if run.phase not in ("training", "idle"):
                figures["doing"] = run.phase
            self._ctx.progress(**figures)
        if run.rows and now - self._drawn.get(run.label, -math.inf) > _CURVE_SECONDS:
            self._drawn[run.label] = now
            draw(self._ctx, run)

    def ended(self, run: History) -> None:
        draw(self._ctx, run)
        if verdicts.broke(self._params, run):
            verdict = verdicts.finished(self._params, run.arm, [run])
            self._ctx.check(verdict.name, verdict.ok, verdict.detail)
        elif run.val_loss is not None and len(self._params.seeds) > 1:
            self._ctx.metric(f"{run.label}.val_loss", run.val_loss)
        if run.resumed_at:
            self._ctx.note(f"{run.label} resumed after step {run.resumed_at}, through its optimizer's state_dict")
        ending = run.fault or f"held-out loss {run.val_loss} after {len(run.rows)} steps"
        print(f"{run.label}: {ending}")


def _arm_metrics(params: Params, ctx: Context, name: str, runs: Sequence[History], device: str) -> None:
    arm = params.arms[name]
    if runs[0].note:
        ctx.note(f"{name}: {runs[0].note}")
    if all(run.finished for run in runs):
        loss = statistics.mean(verdicts.val_losses(runs))
        if arm.expect == "diverge":  # where it ends is a matter of chance, so `compare` does not judge it
            ctx.metric(f"{name}.val_loss", loss)
        else:
            ctx.metric(f"{name}.val_loss", loss, better="lower", tolerance="1%")
        findings.check_leak(ctx, name, [run.memory for run in runs])
    elif arm.expect == "diverge":
        ctx.info(f"{name}.fault", next(run.fault for run in runs if not run.finished))
    rows = [row for run in runs for row in run.rows]
    milliseconds = [ms for run in runs for ms in run.turn_ms]
    if milliseconds:
        findings.report_step_time(name, milliseconds, [ms for run in runs for ms in run.yardsticks], device)
        tokens = statistics.mean(row.tokens_per_s * row.ms for row in rows)
        ctx.metric(f"{name}.tokens_per_s", tokens / statistics.median(milliseconds), unit="tokens/s", timing=True)
    if params.clip and rows:
        ctx.metric(f"{name}.clipped_share", sum((row.grad_norm or 0) > params.clip for row in rows) / len(rows))
    retries = [run.allocator["retries"] for run in runs if "retries" in run.allocator]
    if retries:
        ctx.metric(f"{name}.allocator_retries", sum(retries), better="lower")
    if arm.compile != "eager" and runs[0].dynamo:
        findings.report_compilation(ctx, name, runs[0].dynamo)


def _final_loss_text(runs: Sequence[History]) -> str:
    if all(run.finished for run in runs):
        return f"{statistics.mean(verdicts.val_losses(runs)):.3f}"
    return "not finite" if all(run.finished or run.not_finite for run in runs) else "stopped"


def conclude(params: Params, ctx: Context, runs: Sequence[History], steps: int, device: str) -> None:
    by_arm: Mapping[str, list[History]] = {name: [run for run in runs if run.arm == name] for name in params.arms}
    for verdict in verdicts.judge(params, by_arm):
        data = {"unjudged": True} if verdict.unjudged else {}
        ctx.check(verdict.name, verdict.ok, verdict.detail, **data)
        if verdict.unjudged:
            ctx.unjudged(verdict.name.rpartition(".")[0], verdict.detail.removeprefix("not judged: "))
    for name, own in by_arm.items():
        _arm_metrics(params, ctx, name, own, device)
        if steps < params.steps:
            ctx.unjudged(name, f"the `budget` ended training after {steps:,} of {params.steps:,} steps")
        ctx.judged(name)
    ctx.metric("steps", steps)
    ctx.info("parameters", max(run.parameters for run in runs))
    ctx.info("cuda_graph", [name for name, own in by_arm.items() if own[0].cuda_graph])
    losses = ", ".join(f"{name} {_final_loss_text(own)}" for name, own in by_arm.items())
    ctx.info("summary", f"held-out loss at step {steps:,}: {losses}")
