"""The ways to judge a version: the checker with a reference and without, and torch's own tools."""

from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import torch

from jobrunner.testing import Report, check, check_optimizer

from . import trials
from .subjects import ORIGINAL, REWRITE, Version

METHODS = {
    "reference": "With a reference",
    "alone": "Without a reference",
    "baseline": "`assert_close` and `gradcheck`",
}
FAULT, PASSED, INCOMPLETE, NO_REPORT = "fault", "passed", "incomplete", "no report"


@dataclass
class Outcome:
    status: str
    detail: str = ""
    families: list[str] = field(default_factory=list)  # of the checks that had failed when the run stopped
    seconds: float = 0.0


def applies(method: str, version: Version) -> bool:
    return not (method == "alone" and version.change == REWRITE)


def family_of(check_name: str, subject: str) -> str:
    """`sizes` for `forward/<subject>/sizes/fp32`, and `option` for `option/eps/<subject>`."""
    first, *rest = check_name.split("/")
    return rest[rest.index(subject) + 1] if first in ("forward", "backward") else first


def _report(version: Version, module: ModuleType, with_reference: bool, device: Any, isolate: Any) -> Report:
    subject = version.subject
    reference = module.reference if with_reference else None
    if subject.kind == "optimizer":
        options = trials.ordinary_options(module)
        return check_optimizer(module.candidate, reference, options=options, device=device, name=subject.name)
    return check(
        module.candidate,
        reference,
        inputs=module.INPUTS,
        options=module.OPTIONS,
        sizes=getattr(module, "SIZES", None),
        backward=getattr(module, "BACKWARD", True),
        surrogate=getattr(module, "SURROGATE", False),
        dtypes=["fp32", "fp16"] if subject.kind == "triton" and device == "cpu" else None,
        # Without a reference most mutants survive, and so run to the end.
        effort="normal" if with_reference or version.change == ORIGINAL else "quick",
        stop_at_first_fault=True,
        device=device,
        isolate=isolate,
        name=subject.name,
    )


def _try_torchs_tools(version: Version, module: ModuleType, device: str) -> None:
    is_optimizer = version.subject.kind == "optimizer"
    trial = trials.ordinary_training(module, device) if is_optimizer else trials.ordinary_call(module, device)
    found, expected = trial.run(module.candidate), trial.run(module.reference)
    compared = [name for name in expected if name.startswith(("output", "gradient of", "update"))]
    tolerance = 1e-5 if is_optimizer else 1e-4
    for name in compared:
        torch.testing.assert_close(found[name], expected[name], rtol=tolerance, atol=tolerance)
    if isinstance(trial, trials.Call) and trial.wants_grad:
        # The kernels compute in fp32 whatever they are given, which gradcheck's own step and limits do not allow for.
        torch.autograd.gradcheck(
            lambda *arguments: module.candidate(*arguments, **trial.options),
            tuple(trial.arguments(torch.Tensor.double).values()),
            eps=1e-2,
            atol=1e-3,
            rtol=1e-2,
            nondet_tol=1e-5,
            fast_mode=True,
        )


def judge(version: Version, module: ModuleType, method: str, device: str, isolate: str | None = None) -> Outcome:
    if method == "baseline":
        try:
            _try_torchs_tools(version, module, device)
        except Exception as error:
            return Outcome(FAULT, f"{type(error).__name__}: {str(error)[:200]}")
        return Outcome(PASSED)
    report = _report(version, module, method == "reference", device, isolate)
    if report.faults:
        families = {family_of(name, version.subject.name) for fault in report.faults for name in fault.checks}
        return Outcome(FAULT, str(report), sorted(families))
    return Outcome(PASSED if report.ok else INCOMPLETE, str(report))
