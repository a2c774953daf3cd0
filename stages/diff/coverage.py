"""What a comparison covered, and what it could not."""

from collections import Counter

from jobrunner.base import text

from .comparison import Findings
from .limits import Judgement, is_by_chance
from .observations import Report
from .tape import SCRIPT, is_inside
from .wording import check_name, patterns

_MOST_NAMED = 4


def gaps(findings: Findings) -> dict[str, str]:
    """Each makes the stage incomplete."""
    recorded, followed, tape = findings.recorded, findings.followed, findings.tape
    found = recorded.gaps | followed.gaps
    if not any(each.place.phase == "forward" for each in findings.judgements):
        found["the forward pass"] = "no output of a module could be matched"
    # A wrapper that only one side has is covered by the calls inside it and by the loss behind it.
    covered = followed.followed | {tape.calls[each].outermost for each in followed.followed if tape.calls[each].trains}
    lost = [call.module for call in tape.calls if call.parent is None and call.number not in covered]
    for side, report, modules in (("a", recorded, lost), ("b", followed, followed.unmatched_outermost)):
        for module in modules:
            if any(facts.shapes for name, facts in report.modules.items() if is_inside(name, module)):
                found[module] = f"only side {side} made some of its calls outside compiled code"
    for side, weights in _unmatched_weights(findings).items():
        if weights:
            found[text.some(patterns(weights), _MOST_NAMED)] = f"only side {side} has such weights"
    for kind, noun in (("backward", "backward passes"), ("update", "optimizer steps")):
        counts = [Counter(each.step for each in report.moments if each.kind == kind) for report in (recorded, followed)]
        if (kind == "backward" and counts[0] != counts[1]) or counts[0].keys() != counts[1].keys():
            found[f"the {noun}"] = f"side a made {counts[0].total()}, and side b {counts[1].total()}"
    has_trained = any(call.trains for call in tape.calls) and recorded.has_optimizer
    if recorded.stop == "disk":
        found["the later steps"] = "the recording filled its disk; lower `steps`, or raise `disk_gib` and see TMPDIR"
    elif has_trained and recorded.stop and not any(moment.kind == "update" for moment in recorded.moments):
        found["the optimizer's step"] = f"the script was stopped before it, as {recorded.stop_detail}"
    return found | _blind(findings)


def _unmatched_weights(findings: Findings) -> dict[str, list[str]]:
    lacking = findings.recorded.matched_weights - findings.followed.matched_weights
    return {"a": [name for name in findings.tape.weights if name in lacking], "b": findings.followed.unmatched_weights}


def _blind(findings: Findings) -> dict[str, str]:
    """A few tensors that are lost in rounding, like the gradient of a bias before a norm, leave a module judged."""
    by_check: dict[str, list[Judgement]] = {}
    for each in findings.judgements:
        by_check.setdefault(check_name(each), []).append(each)
    by_reason: dict[str, list[str]] = {}
    for name, judgements in by_check.items():
        reasons = [each.blind for each in judgements if each.blind and not each.is_lost_in_rounding]
        if 2 * sum(each.has_a_gross_limit for each in judgements) > len(judgements):
            reasons.append("most of its limits are too wide to show a gross error; compare in fp32")
        for why in reasons[:1]:
            by_reason.setdefault(why, []).append(name)
    return {text.some(patterns(names), _MOST_NAMED): why for why, names in by_reason.items()}


def unmatched(findings: Findings) -> dict[str, list[str]]:
    """The modules that one side called in a way that the other did not. The modules around them were compared."""
    followed = findings.followed
    lost = [call.module for call in findings.tape.calls if call.number not in followed.followed]
    return {"a": patterns(lost), "b": patterns(followed.unmatched_calls)}


def summary(findings: Findings) -> str:
    judgements = findings.judgements
    modules = {each.place.module for each in judgements if each.place.phase == "forward"} - {SCRIPT}
    said = f"{text.count(len(modules), 'module')} compared in {text.count(_steps(findings.recorded), 'step')}"
    if any(each.fails or each.blind for each in judgements):
        return said
    return f"{said}: {'they agree within rounding' if any(each.size for each in judgements) else 'all are identical'}"


def notes(findings: Findings) -> list[str]:
    recorded, followed = findings.recorded, findings.followed
    said = [_how_it_stopped(recorded)]
    compiled = {"a": recorded.compiled, "b": {followed.partners.get(name, name) for name in followed.compiled}}
    for side, modules in compiled.items():
        if modules:
            said.append(f"side {side} ran {text.some(patterns(modules))} compiled. {_as_a_whole(modules, findings)}")
    if findings.rearranged:
        rearranged = text.some(patterns(sorted(findings.rearranged)))
        said.append(f"{rearranged} divides its work in another way. {_as_a_whole(findings.rearranged, findings)}")
    opaque = [*compiled["a"], *compiled["b"]]
    for side, lost in unmatched(findings).items():
        if listed := [name for name in lost if not any(is_inside(name, module) for module in patterns(opaque))]:
            names = text.some(listed, _MOST_NAMED)
            said.append(f"side {side} has calls of {names} that match none; the modules around them were compared")
    if any(is_by_chance(each, followed) for each in followed.observations):
        said.append("the script sets no seed, and b drew other weights or inputs; only their spread was compared")
    if releases := [f"{name} {a} and {b}" for name, (a, b) in versions(findings).items()]:
        said.append(f"a and b imported {text.some(releases, _MOST_NAMED)}")
    if recorded.passes_left_out:
        said.append(f"{recorded.passes_left_out:,} later passes without gradients were not compared")
    return said


def _as_a_whole(modules: set[str], findings: Findings) -> str:
    limits = []
    for phase, what in (("forward", "outputs"), ("backward", "gradients")):
        allowed = [
            each.allowed for each in findings.judgements if each.place.module in modules and each.place.phase == phase
        ]
        if allowed:
            limits.append(f"{text.share(sorted(allowed)[len(allowed) // 2])} for its {what}")
    return "It was compared as a whole" + (f", with a typical limit of {' and '.join(limits)}" if limits else "")


def _how_it_stopped(recorded: Report) -> str:
    steps = text.count(_steps(recorded), "step")
    if recorded.stop == "save":
        return f"both sides were stopped after {steps}, before the script saves: {recorded.stop_detail}"
    if recorded.stop:
        return f"both sides were stopped inside a call after {steps}, and saved nothing"
    return f"side a ran to its end, after {steps}; the other runs were stopped at its last call, and saved nothing"


def _steps(recorded: Report) -> int:
    updated = {moment.step for moment in recorded.moments if moment.kind == "update"}
    return len(updated or {moment.step for moment in recorded.moments})


def versions(findings: Findings) -> dict[str, list[str]]:
    """Of the imported packages that differ."""
    ours, theirs = findings.followed.packages, findings.recorded.packages
    return {
        name: [theirs[name][1], ours[name][1]]
        for name in sorted(ours.keys() & theirs.keys())
        if ours[name][1] != theirs[name][1]
    }
