"""An optimizer's checks as lanes, one for each variant, and its conclusions."""

from collections.abc import Callable, Iterator
from functools import partial

from jobrunner.api import Context
from jobrunner.sdk.refs import load

from ...shared import triton_sharing
from .. import Optimizer, Variant
from ..findings import FAILURES, Finding
from ..lanes import Lane, Task
from ..tally import Tally
from . import accuracy, behaviour
from .subject import Subject

Probe = Callable[[Subject], Iterator[Finding]]
_CHART = "Update error against gradient scale"


def _variants(name: str, spec: Optimizer) -> dict[str, Variant]:
    return {f"{name}-{key}": variant for key, variant in spec.variants.items()} or {name: Variant()}


def probes(spec: Optimizer) -> dict[str, Probe]:
    found: dict[str, Probe] = {
        "sizes": accuracy.sizes,
        "groups": accuracy.groups,
        "late_gradient": accuracy.late_gradient,
        "transposed": accuracy.transposed,
        "frozen_weights": behaviour.frozen,
        "gradients_unchanged": behaviour.gradients_unchanged,
        **{aspect: partial(behaviour.resume, aspect=aspect) for aspect in ("resume", "resume_before_first_step")},
        **{f"gradient_scale/{s:.0e}": partial(accuracy.gradient_scale, scale=s) for s in accuracy.GRADIENT_SCALES},
    }
    if spec.simulator:
        found["steps"] = accuracy.steps
    if spec.release:
        found["release"] = behaviour.release
    return found


def _prepare(spec: Optimizer) -> None:
    for ref in filter(None, (spec.candidate, spec.reference, spec.simulator, spec.state, spec.release)):
        load(ref)
    triton_sharing.share()


def _check_name(label: str, aspect: str) -> str:
    return f"{aspect}/{label}"


def lanes(name: str, spec: Optimizer, device: str, seed: int) -> Iterator[Lane]:
    for label, variant in _variants(name, spec).items():
        subject, check, prepare = (
            Subject(spec, variant, device, seed),
            partial(_check_name, label),
            partial(_prepare, spec),
        )
        yield Lane(
            label, [Task("", aspect, check, partial(probe, subject)) for aspect, probe in probes(spec).items()], prepare
        )
        if variant.huge:
            yield Lane(
                f"{label}/huge", [Task("", "huge", check, partial(behaviour.huge, subject))], prepare, alone=True
            )


def conclude(name: str, spec: Optimizer, tally: Tally, ctx: Context) -> None:
    for position, label in enumerate(_variants(name, spec)):
        errors = {
            scale: finding.data["error"]
            for scale in accuracy.GRADIENT_SCALES
            for _, finding in tally.found.get(f"gradient_scale/{scale:.0e}/{label}", [])
            if "error" in finding.data
        }
        if 1.0 in errors:
            ctx.metric(f"{label}.update_error", errors[1.0], better="lower", tolerance="25%")
        if errors and position == 0:  # variants mostly coincide, and would hide each other
            axes = {"x_label": "gradient scale", "y_label": "relative error of the update"}
            ctx.curve(_CHART, label, list(errors), list(errors.values()), log="xy", **axes)
        ordinary = [finding for _, finding in tally.found.get(f"sizes/{label}", [])]
        if ordinary and not any(finding.outcome in ("passed", *FAILURES) for finding in ordinary):
            ctx.check(f"judged/{label}", False, f"{ordinary[0].detail}; name a `simulator` or a `tolerance`")
