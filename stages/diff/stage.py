"""A comparison from start to end, and telling the runner what it found."""

import math
import os
import shutil
from pathlib import Path

from jobrunner.api import Context
from jobrunner.sdk.events import emit

from . import Params, causes, coverage, wording
from .comparison import Comparison, Findings
from .limits import Judgement
from .observations import PHASES
from .tape import TENSORS_FILE

_PART = "the two runs"
_NO_MODULE = (
    "side {} called no torch.nn.Module outside compiled code. "
    "The command must use Python 3.11 or later, and add to PYTHONPATH instead of replacing it"
)


def diff(params: Params, ctx: Context) -> None:
    ctx.plan(_PART)
    # In the scratch folder, not among the results: the tensors are the user's private data.
    folder = Path(os.environ["JOBRUNNER_SCRATCH"], "recording")
    folder.mkdir()
    try:
        comparison = Comparison(params, folder, ctx)
        findings = _compare(comparison, ctx)
        if failure := comparison.failure:
            ctx.check(f"run/{failure.side}", False, f"the command {failure}", outcome="crashed")
        if findings:
            _report_cost(comparison, findings, ctx)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _compare(comparison: Comparison, ctx: Context) -> Findings | None:
    recorded = comparison.record()
    findings = comparison.follow(recorded) if recorded and recorded.modules and not comparison.failure else None
    if findings is None:
        side = "b" if recorded and recorded.modules else "a"
        ctx.unjudged(_PART, "a side failed" if comparison.failure else _NO_MODULE.format(side))
        return None
    _report_checks(findings, ctx)
    _report_causes(findings, ctx)  # at once: the stage may not live through another run
    for part, why in coverage.gaps(findings).items():
        ctx.unjudged(part, why)
    for note in coverage.notes(findings):
        ctx.note(note)
    ctx.info("summary", coverage.summary(findings))
    ctx.info("unmatched", coverage.unmatched(findings))
    ctx.info("versions", coverage.versions(findings))
    if not comparison.failure:
        comparison.run_freely(findings)
        _report_causes(findings, ctx)
        ctx.judged(_PART)
    _report_losses(findings.recorded.losses, findings.free.losses if findings.free else [], ctx)
    return findings


def _report_losses(a: list[float], b: list[float], ctx: Context) -> None:
    for side, losses in (("a", a), ("b", b)):
        if losses:
            passes = range(len(losses))
            ctx.curve("Loss", side, passes, losses, x_label="backward pass", y_label="loss, each side by itself")
    if a and b and a[-1] != b[-1]:
        ctx.note(f"each by itself, the last loss is {a[-1]:.7g} in a and {b[-1]:.7g} in b")


def _report_checks(findings: Findings, ctx: Context) -> None:
    """One for each module and phase, in the model's order, on the tensor that came nearest to its limit."""

    def severity(each: Judgement) -> tuple[bool, bool, float]:
        return each.fails, not each.blind, each.size / (each.allowed or 1)

    worst: dict[str, Judgement] = {}
    for judgement in findings.judgements:
        name = wording.check_name(judgement)
        worst[name] = max(worst.get(name, judgement), judgement, key=severity)
    failing = sorted((each for each in findings.judgements if each.fails), key=lambda each: each.observation.order)
    earliest = {wording.check_name(each): each for each in reversed(failing)}
    position: dict[str | None, tuple[int, ...]] = {}
    for index, facts in enumerate(findings.tape.modules.values()):
        position[facts.name] = (*position.get(facts.parent, ()), index)
    for each in sorted(
        worst.values(), key=lambda each: (position.get(each.place.module, ()), PHASES.index(each.place.phase))
    ):
        said = [f"{wording.statement(each)} in step {each.place.step}", each.blind or wording.against_its_limit(each)]
        if (first := earliest.get(wording.check_name(each), each)) is not each:  # which a fault's title states
            said[0] = f"first {wording.statement(first)} in step {first.place.step}; at worst {said[0]}"
        data = {"error": _rounded(each.size), "allowed": _rounded(each.allowed)}
        data |= {"unjudged": True} if each.blind else {}
        ctx.check(wording.check_name(each), not each.fails, "; ".join(filter(None, said)), **data)


def _rounded(figure: float) -> float:
    """An exact one could give away an element of the user's data."""
    return float(f"{figure:.3g}")


def _report_causes(findings: Findings, ctx: Context) -> None:
    for number, cause in enumerate(causes.find(findings)):
        emit("fault", **wording.fault(cause, findings, is_first=number == 0))
        if number == 0:
            place, size = cause.first.place, _rounded(cause.first.size)
            first = {"step": place.step, "phase": place.phase, "module": place.module}
            ctx.info("first", {**first, "difference": size if math.isfinite(size) else None})


def _report_cost(comparison: Comparison, findings: Findings, ctx: Context) -> None:
    tensors = comparison.plan.tape_folder / TENSORS_FILE
    reports = [each for each in (findings.recorded, findings.followed, findings.perturbed) if each]
    cost = {
        "run_seconds": [round(seconds, 1) for seconds in comparison.seconds],
        "disk_bytes": tensors.stat().st_size if tensors.exists() else 0,
        "disk_bound_bytes": comparison.plan.disk_bytes,
        "peak_gpu_bytes": max(report.peak_gpu_bytes for report in reports),
    }
    ctx.info("cost", cost)
