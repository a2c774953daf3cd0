"""When an exception means that a case was not the candidate's to pass."""

from ..core import errors
from .inputs import GRAD_OUTPUT
from .outline import Outline, Trust
from .point import AS_GIVEN, Case

_LENIENCY: tuple[Trust, ...] = ("listed", "likely", "guessed")


def trust_in(case: Case, outline: Outline) -> Trust:
    """That of the case's least certain part. What the user listed, or any caller may do, is `listed`."""
    point = case.point
    trusts: list[Trust] = ["listed"]
    if case.is_first_call:  # once a dtype has worked, it is no excuse for another case
        trusts.append(outline.dtypes[point.dtype])
        if outline.is_inferred and not outline.has_reference:
            trusts.append("guessed")
    if point.value_of("call") == AS_GIVEN and not outline.has_reference:
        trusts.append("guessed")
    for name in outline.resized_in(point):
        size = outline.arguments.sizes[name]
        is_guess = (outline.is_inferred and not outline.has_reference) or (
            case.family == "vocabulary" and not size.is_bound
        )
        if not size.listed:
            trusts.append("guessed" if is_guess else "likely")
    for change in point.changes:
        if change.kind == "option":
            trusts.append(outline.options[change.target].trust)
        elif change.kind == "values" or (change.kind == "layout" and change.target != GRAD_OUTPUT):
            trusts.append("likely")
    trust = max(trusts, key=_LENIENCY.index)
    # Each part of a combination has worked alone, so none is a mere guess any more.
    return "likely" if trust == "guessed" and case.family == "combined" and outline.has_reference else trust


def is_refused(error: Exception, trust: Trust) -> bool:
    if trust == "guessed":
        return not errors.is_device_fault(error)
    return trust == "likely" and errors.is_refusal(error)


def is_unvetted(case: Case, outline: Outline) -> bool:
    """Whether the arguments may simply be invalid, so that even a dead process is no proof of a fault."""
    is_varied = bool(outline.resized_in(case.point) or case.point.of_kind("option"))
    is_other_dtype = outline.dtypes[case.point.dtype] == "guessed" and case.is_first_call
    return outline.is_inferred and not outline.has_reference and (is_varied or is_other_dtype)


def is_owed(case: Case, outline: Outline) -> bool:
    """Whether the reference ought to take this case. If it rejects another, that was only a wrong guess of ours."""
    if case.is_first_call:
        return outline.dtypes[case.point.dtype] != "guessed"
    if case.family == "options":
        return all(outline.options[change.target].trust == "listed" for change in case.point.of_kind("option"))
    is_declared_size = case.family == "sizes" and not outline.is_inferred
    return outline.has_reference and (is_declared_size or case.family in ("given", "absent", "tall", "wide"))
