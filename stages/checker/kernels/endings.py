"""The last lines of a reproducer, which call its `run` function and choose the exit code."""

import re

from .evidence import CaseResult, Defect

_CALL = "run(candidate, values, unusual=True)"


def ending(failure: CaseResult, other: str) -> list[str]:
    """`other` names the callable whose plain call is right."""
    flaw = failure.failure.flaw
    if flaw == "died":
        return [_CALL]
    if flaw == "raised":
        return _of_exception(failure.detail.partition(":")[0])
    defect = failure.failure.defects[0]
    if flaw in ("shape", "dtype"):
        return _of_type(defect, other, flaw)
    if flaw == "numbers":
        return _of_numbers(defect, other)
    said = f"{defect.tensor} {defect.effect}"
    return [f"remains = bool({_CALL})", f"print({said!r} if remains else 'fixed')", "sys.exit(int(remains))"]


def _label(defect: Defect) -> str:
    """Fit to stand inside an f-string."""
    return re.sub(r"[^\w .\[\]]", "", defect.tensor)


def _of_exception(kind: str) -> list[str]:
    return [
        "try:",
        f"    {_CALL}",
        "except Exception as error:",
        "    traceback.print_exc()",
        f"    sys.exit(1 if type(error).__name__ == {kind!r} else 2)",
    ]


def _of_type(defect: Defect, other: str, flaw: str) -> list[str]:
    is_wrong = (
        "got.shape != want.shape" if flaw == "shape" else "got.dtype != want.dtype and got.itemsize <= want.itemsize"
    )
    return [
        f"got, want = {_CALL}, run({other}, values)",
        f"print(f'{_label(defect)} is {{got.dtype}} {{got.shape}}, and should be {{want.dtype}} {{want.shape}}')",
        f"sys.exit(int({is_wrong}))",
    ]


def _of_numbers(defect: Defect, other: str) -> list[str]:
    measure = defect.measure
    part = "" if measure.stop is None else f"[{measure.start}:{measure.stop}]"
    return [
        f"got, want = {_CALL}.double(), run({other}, values, {measure.wide or None}).double()",
        f"error = torch.where((got == want) | want.isnan(), 0, got - want).flatten(){part}",
        f"error = float({'error.sum().abs()' if measure.of_sum else 'error.norm()'})",
        *_judging(defect, "is off"),
    ]


def of_quotient(defect: Defect, name: str, seeds: list[int], step: float) -> list[str]:
    return [
        f"x, gradient, errors = values[{name!r}], run(candidate, values)[1].double(), []",
        f"for move in [{step} * direction(x, seed) for seed in {seeds}]:",
        f"    ahead, behind = (run(candidate, values | {{{name!r}: moved}})[0] for moved in (x + move, x - move))",
        f"    errors.append(float((ahead - behind) / 2 - (gradient * move).sum()) / {step})",
        "error = float(torch.tensor(errors).square().mean().sqrt())",
        *_judging(defect, "differs from the slope of the forward pass"),
    ]


def _judging(defect: Defect, verb: str) -> list[str]:
    limit = defect.measure.limit
    return [
        f"print(f'{_label(defect)} {verb} by {{error:.3g}}, where rounding explains {limit:.3g}')",
        f"sys.exit(int(not error <= {limit:.6g}))",
    ]
