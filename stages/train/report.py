"""Telling the runner what the arms did."""

import math
import statistics
import time
from collections.abc import Mapping, Sequence
from typing import Any

from jobrunner.api import Context
from jobrunner.sdk.events import emit

from ..workload import findings
from . import pace, sweep, verdicts
from .history import History
from .settings import Params
from .sweep import Tuned

_CURVE_POINTS = 300
_PROGRESS_SECONDS = 0.5
_CURVE_SECONDS = 30
_LOSS = "loss (nats per token)"


def _draw(ctx: Context, chart: str, line: str, run: History) -> None:
    rows = findings.thinned([row for row in run.rows if math.isfinite(row.loss)], _CURVE_POINTS)
    if rows:
        ctx.curve(chart, line, [row.step for row in rows], [row.loss for row in rows], x_label="step", y_label=_LOSS)


def draw(ctx: Context, run: History) -> None:
    _draw(ctx, f"Training loss of {run.arm} at each rate" if run.rate else "Training loss", run.label, run)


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
            _report_verdict(self._ctx, verdicts.finished(self._params, run.arm, [run]))
        elif run.val_loss is not None and not run.rate and len(self._params.seeds) > 1:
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
    if milliseconds and rows:
        findings.report_step_time(name, milliseconds, [ms for run in runs for ms in run.yardsticks], device)
        tokens = 1000 * sum(run.tokens for run in runs) / len(rows)
        ctx.metric(f"{name}.tokens_per_s", tokens / statistics.median(milliseconds), unit="tokens/s", timing=True)
    if params.clip and rows:
        ctx.metric(f"{name}.clipped_share", sum((row.grad_norm or 0) > params.clip for row in rows) / len(rows))
    retries = [run.allocator["retries"] for run in runs if "retries" in run.allocator]
    if retries:
        ctx.metric(f"{name}.allocator_retries", sum(retries), better="lower")
    if arm.compile != "eager" and runs[0].dynamo:
        findings.report_compilation(ctx, name, runs[0].dynamo)


def _plotted_loss(run: History) -> float:
    """Cut off at the untrained model's, as one rate that blows up would flatten all the others."""
    if run.tuning_loss is None or run.first_tuning_loss is None:
        return math.nan
    return min(run.tuning_loss, run.first_tuning_loss)


def _report_sweep(params: Params, ctx: Context, name: str, tuned: Tuned, runs: Sequence[History]) -> None:
    first = [run for run in runs if (run.arm, run.seed) == (name, params.seeds[0]) and not verdicts.broke(params, run)]
    rates, losses = [run.rate or 0 for run in first], [_plotted_loss(run) for run in first]
    labels = {"x_label": "peak learning rate", "y_label": "final loss, at most the untrained model's"}
    ctx.curve("Loss against rate", name, rates, losses, log="x", **labels)
    for run in runs:
        if run.arm == name and run.seed != params.seeds[0] and sweep.has_diverged(run):
            ctx.note(f"{name} at lr {run.rate:g} diverged under seed {run.seed}, so that rate lost")
    if tuned.doubt:
        ctx.unjudged(name, tuned.doubt)
    if not all(run.finished and not sweep.has_diverged(run) for run in tuned.runs):
        return
    ctx.metric(f"{name}.lr", tuned.runs[0].rate or 0)
    for run in tuned.runs:
        label = sweep.label(params, name, run.seed)
        _draw(ctx, "Training loss", label, run)
        if label != name:
            ctx.metric(f"{label}.val_loss", run.val_loss or 0)


def _report_pace(params: Params, ctx: Context, arms: Mapping[str, Tuned]) -> None:
    """What each arm needs to reach the loss at which the reference ends, and by what factor that is less."""
    sound = {name: arm.runs for name, arm in arms.items() if not arm.doubt and all(run.finished for run in arm.runs)}
    ranked = [name for name in sound if params.arms[name].is_ranked]
    if not ranked or params.reference not in sound:
        return
    goal = pace.mean_scores(sound[params.reference])[-1].loss
    needs: dict[str, dict[str, float]] = {}
    for name in (params.reference, *ranked):
        scores = pace.mean_scores(sound[name])
        tokens, losses = [score.tokens for score in scores[1:]], [score.loss for score in scores[1:]]
        ctx.curve("Held-out loss", name, tokens, losses, x_label="tokens", y_label=_LOSS)
        if not (point := pace.reached(scores, goal)):
            ctx.note(f"{name} does not reach the loss at which {params.reference} ends, {goal:.4f}")
            continue
        needs[name] = {"tokens": point.tokens}
        # The mean, so that what an optimizer does only now and then is counted.
        if milliseconds := [ms for run in sound[name] for ms in run.turn_ms]:
            needs[name]["secs"] = point.step * statistics.mean(milliseconds) / 1000
        for cost, amount in needs[name].items():
            is_time = cost == "secs"
            ctx.metric(f"{name}.{cost}_to_ref", amount, unit="s" if is_time else "tokens", timing=is_time)
            if name in ranked and (theirs := needs.get(params.reference, {}).get(cost)):
                ctx.metric(f"{name}.speedup_in_{cost}", theirs / amount, timing=is_time)


def _report_verdict(ctx: Context, verdict: verdicts.Verdict) -> None:
    data: dict[str, Any] = {"unjudged": True, "why": verdict.unjudged} if verdict.unjudged else {}
    data |= {} if verdict.stack is None else {"stack": verdict.stack}
    ctx.check(verdict.name, verdict.ok, verdict.detail, **data)
    if verdict.unjudged:
        ctx.unjudged(verdict.name.rpartition(".")[0], verdict.unjudged)
    if verdict.unmet:
        words = {"title": verdict.unmet, "detail": verdict.detail}
        emit("fault", severity="contract", checks=[verdict.name], key=verdict.name, **words)


def _final_loss_text(runs: Sequence[History]) -> str:
    if all(run.finished for run in runs):
        rate = f" at lr {runs[0].rate:g}" if runs[0].rate else ""
        return f"{statistics.mean(verdicts.val_losses(runs)):.3f}{rate}"
    return "not finite" if all(run.finished or run.not_finite for run in runs) else "stopped"


def conclude(params: Params, ctx: Context, runs: Sequence[History], steps: int, device: str) -> None:
    arms = {name: sweep.tuned(params, name, runs) for name in params.arms}
    by_arm = {name: arm.runs for name, arm in arms.items()}
    for verdict in verdicts.judge(params, arms):
        _report_verdict(ctx, verdict)
    for name, own in by_arm.items():
        arm = params.arms[name]
        if arm.is_swept:
            _report_sweep(params, ctx, name, arms[name], runs)
        elif arm.lr:
            ctx.metric(f"{name}.lr", arm.lr[0])
        if arm.is_ranked and not (arm.is_swept and params.arms[params.reference].is_swept):
            ctx.note(f"{name} against {params.reference} says little of the optimizers until each has a list as `lr`")
        _arm_metrics(params, ctx, name, own, device)
        if steps < params.steps:
            ctx.unjudged(name, f"the `budget` ended training after {steps:,} of {params.steps:,} steps")
        ctx.judged(name)
    if steps == params.steps:
        _report_pace(params, ctx, arms)
    ctx.metric("steps", steps)
    ctx.info("parameters", max(run.parameters for run in runs))
    ctx.info("cuda_graph", [name for name, own in by_arm.items() if own[0].cuda_graph])
    losses = ", ".join(f"{name} {_final_loss_text(own)}" for name, own in by_arm.items())
    ctx.info("summary", f"held-out loss at step {steps:,}: {losses}")
