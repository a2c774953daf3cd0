"""It is right at other values of its options and without its optional inputs, and each option has an effect."""

import dis
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...core import errors
from ...core.cases import Case, Variation
from ...faults.failures import Defect, Symptom
from ...numerics.compare import Verdict
from ..arguments import patterns, trees
from ..arguments.arguments import Arguments
from ..arguments.recipes import Recipe, Slot
from ..arguments.space import Space
from ..execution.call import Values, differ, execute
from ..execution.variation import SWITCH, CallVariation
from ..facts import KernelResult
from ..outline import Outline, Trust
from ..sources import keywords
from .relation import Planning, Relation, Verdicts

if TYPE_CHECKING:
    from ..examination import Examination
    from ..reproducer import Script

_NO_EFFECT = Symptom("no effect")
_MOST_FLAGS, _MOST_COMPANIONS = 4, 8
SHARE_IGNORED = 0.4


class Option(CallVariation):
    axis, growth, is_semantic, may_compile, oddness = "option", SWITCH, True, True, 10

    def __str__(self) -> str:
        return f"{self.target}={self.value}"

    def axes(self) -> dict[str, Any]:
        return {self.target: self.value}

    @property
    def phrase(self) -> str:
        return f"{self.target} is {self.value!r}"

    @property
    def cause(self) -> str:
        return "labels values" if self.target == keywords.IGNORE_INDEX else self.target

    def trust(self, outline: Outline) -> Trust:
        return outline.options[self.target].trust

    def is_owed(self, outline: Outline) -> bool:
        return self.trust(outline) == "listed"

    def clashes_with(self, other: Variation) -> bool:
        return isinstance(other, Option) and other.target == self.target

    def edit(self, arguments: Arguments, space: Space) -> None:
        arguments.options[self.target] = value = space.options.value_of(self.target, self.value)
        if self.target == space.ignore_option and type(value) is int:  # or the option would change nothing
            for name in arguments.recipes.keys() & space.labels:
                arguments.recipes[name] = Recipe(patterns.ignored, arguments.recipes[name], SHARE_IGNORED, value)


class Absent(CallVariation):
    axis, growth, is_semantic, may_compile = "absent", SWITCH, True, True

    @property
    def phrase(self) -> str:
        return f"{self.value} is None"

    @property
    def cause(self) -> str:
        return f"absent {self.value}"

    def is_owed(self, outline: Outline) -> bool:
        return outline.has_reference

    def clashes_with(self, other: Variation) -> bool:
        return self.value in (other.target, other.value)

    def edit(self, arguments: Arguments, space: Space) -> None:
        del arguments.recipes[self.value]
        arguments.args, arguments.kwargs = trees.with_each(
            Slot, lambda slot: None if slot.name == self.value else slot, arguments.args, arguments.kwargs
        )


def _variations(outline: Outline) -> list[CallVariation]:
    options = [Option(value, name) for name, option in outline.options.items() for value in option.others]
    return [*options, *(Absent(name) for name, leaf in outline.shapes.leaves.items() if leaf.optional)]


def cases(planning: Planning) -> Iterator[Case]:
    for variation in _variations(planning.outline):
        yield planning.plain.varied(variation, family="options" if isinstance(variation, Option) else "absent")


@dataclass(frozen=True)
class _Indifference:
    option: Option

    def write(self, script: "Script", defect: Defect) -> None:
        script.control = script.space.arguments(script.case.without(self.option))
        script.ending = script.remaining(defect, f"torch.equal({script.TESTED}, run(candidate, values))")


def _has_effect(examination: "Examination", option: Option) -> bool:
    """On any result of the reference, or of the candidate if there is none. It may act only beside another option."""

    def results(case: Case) -> Values:
        arguments = examination.space.arguments(case, examination.seed)
        call = execute(examination.space, "reference", arguments, with_backward=bool(examination.oracle.backward))
        states = [name for name in examination.oracle.beside_outputs if name.kind == "buffer" or name in usual]
        return call.forward_values(states) | call.backward(call.draw_upstream(call.values))

    plain = examination.case.without(option)
    usual = examination.examiner.spreads(plain, examination.with_backward, examination.seed).oracle.own
    others = [each for each in _variations(examination.outline) if not each.clashes_with(option)][:_MOST_COMPANIONS]
    for company in [plain, *map(plain.varied, others)]:
        try:
            without, changed = results(company), results(company.varied(option))
        except Exception as error:
            errors.raise_if_out_of_memory(error)
            continue
        if without.keys() != changed.keys() or any(differ(without[name], changed[name]) for name in without):
            return True
    return False


def _never_reads(function: Any, name: str) -> bool:
    function = inspect.unwrap(function)
    if name not in keywords.parameters(function) or not hasattr(function, "__code__"):
        return False
    used = [each.argval if isinstance(each.argval, tuple) else [each.argval] for each in dis.get_instructions(function)]
    return not any(name in names or "locals" in names for names in used)


def _should_matter(examination: "Examination", option: Option) -> bool:
    """A flag or a count may only choose how to run. A number that the user lists does not, nor does dead code."""
    is_listed, is_float = option.is_owed(examination.outline), isinstance(option.value, float)
    is_unread = _never_reads(examination.space.sides.functions[-1], option.target)
    return (is_listed and is_float) or (is_unread and (is_listed or is_float))


def judge(examination: "Examination", found: Values, verdicts: Verdicts) -> None:
    case, outline = examination.case, examination.outline
    options = case.each(Option)
    is_alone = len(case.variations) == len(options) == 1 and not outline.resized_in(case)
    if examination.running.aspect != "forward" or not is_alone or _has_effect(examination, options[0]):
        return
    (option,), first = options, next(iter(verdicts))
    if not outline.has_reference and verdicts[first].outcome == "passed" and _should_matter(examination, option):
        effect = f"is just what {option.target}={outline.options[option.target].default!r} gives"
        verdicts[first] = Verdict.wrong(_NO_EFFECT, effect, _Indifference(option))
        return
    if case.dtype == outline.plain().dtype:
        examination.facts.gaps.append(f"{option} changed no result, so ignoring it would pass")
    written = [name for name in verdicts if name.kind == "written"]
    if isinstance(option.value, bool) and examination.call.values and (written or examination.call.written_inputs()):
        # A flag that changes no result but an input, as `inplace` does, allows that.
        examination.may_write_inputs, examination.facts.is_worth_crossing = True, False
        for name in written:
            del verdicts[name]


def contrasts(outline: Outline, failure: KernelResult) -> Iterator[tuple[Variation, Variation]]:
    """A recorded call brings its own flags, which a reader of the fault has never seen."""
    options = outline.options.items() if outline.is_inferred else ()
    flags = [name for name, option in options if failure.where.get(name) is True and option.others == (False,)]
    return ((Option(True, name), Option(False, name)) for name in flags[:_MOST_FLAGS])


RELATION = Relation(("options", "absent"), cases, judge=judge, contrasts=contrasts)
