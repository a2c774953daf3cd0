"""When an exception means that a case was not the candidate's to pass."""

from ..core import errors
from ..core.cases import Case
from .execution.variation import variations_of
from .outline import Outline, Trust
from .relations import sizes
from .relations.gradients import Twice
from .relations.history import FirstCall
from .relations.options import Option

_LENIENCY: tuple[Trust, ...] = ("listed", "likely", "guessed")
_DIFFERENTIATES_INSIDE = "does not require grad"


def trust_in(case: Case, outline: Outline) -> Trust:
    """That of the case's least certain part. What the user listed, or any caller may do, is `listed`."""
    trusts: list[Trust] = ["listed", *(variation.trust(outline) for variation in variations_of(case))]
    trusts += [sizes.trust_in(outline, name, size) for name, size in outline.resized_in(case).items()]
    if case.each(FirstCall):  # once a dtype has worked, it is no excuse for another case
        trusts.append(outline.dtypes[case.dtype])
    trust = max(trusts, key=_LENIENCY.index)
    # Each part of a combination has worked alone, so none is a mere guess any more.
    return "likely" if trust == "guessed" and case.family == "combined" and outline.has_reference else trust


def is_refused(error: Exception, case: Case, outline: Outline, *, is_backward: bool) -> bool:
    if outline.is_unvetted and case.variations and not is_backward and _DIFFERENTIATES_INSIDE in str(error):
        return True  # such as a gradient penalty, which cannot run without the gradients that we switched off
    if any(variation.is_blamed_for(error) for variation in variations_of(case)):
        return False
    # A second pass may fail as loudly as it likes. The fault is to give other gradients in silence.
    may_lack_the_pass = case.each(Twice) or (isinstance(error, NotImplementedError) and outline.is_inferred)
    trust = "guessed" if is_backward and may_lack_the_pass else trust_in(case, outline)
    if trust == "guessed":
        return not errors.is_device_fault(error)
    return trust == "likely" and errors.is_refusal(error, of_a_dtype=bool(case.each(FirstCall)))


def is_unvetted(case: Case, outline: Outline) -> bool:
    """Whether the arguments may simply be invalid, so that even a dead process is no proof of a fault."""
    is_other_dtype = outline.dtypes[case.dtype] == "guessed" and case.each(FirstCall)
    return outline.is_unvetted and bool(outline.resized_in(case) or case.each(Option) or is_other_dtype)


def is_owed(case: Case, outline: Outline) -> bool:
    """Whether the reference ought to take this case. If it rejects another, that was only a wrong guess of ours."""
    if case.each(FirstCall):
        return outline.dtypes[case.dtype] != "guessed"
    if not case.variations:
        return outline.has_reference and not outline.is_inferred and case.family == "sizes"
    return case.family != "combined" and all(variation.is_owed(outline) for variation in variations_of(case))
