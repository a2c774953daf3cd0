"""It is right for unusual values: large, small, shifted, tied, masked and ignored ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ...core.cases import Case
from ..arguments import patterns as edits
from ..arguments.arguments import Arguments
from ..arguments.recipes import Recipe
from ..arguments.space import Space
from ..execution.call import Values
from ..execution.variation import EVERY_INPUT, CallVariation, NoCase
from ..outline import Leaf, Outline, Trust
from . import sizes
from .options import SHARE_IGNORED, Option
from .relation import Planning, Relation, Verdicts

if TYPE_CHECKING:
    from ..examination import Examination

# The kinds of input that a pattern may suit.
_SUITS: dict[str, Callable[[Leaf], bool]] = {
    "free": lambda leaf: leaf.free,
    "open": lambda leaf: leaf.open,
    "any": lambda leaf: leaf.free or leaf.open,
    "rows": lambda leaf: (leaf.free or leaf.open) and leaf.rank > 0,
    "rows to tie": lambda leaf: (leaf.free or leaf.open or bool(leaf.bounds)) and leaf.rank > 0,
    "shares": lambda leaf: leaf.is_share,
    "bounded": lambda leaf: bool(leaf.bounds),
    "labels": lambda leaf: bool(leaf.sentinels),
    "index": lambda leaf: leaf.role == "index" and leaf.rank > 0,
    "mask": lambda leaf: leaf.role == "mask" and leaf.rank > 0,
    "offsets": lambda leaf: leaf.role == "offsets",
}


@dataclass(frozen=True)
class Pattern:
    """`phrase` follows an input's name in a sentence. `amounts` replaces `args` in the dtypes that it names.

    One that is `shared` is given to all the inputs that it suits at once.
    """

    family: str
    phrase: str
    suits: str
    function: Callable[..., Tensor]
    args: tuple[Any, ...] = ()
    amounts: dict[str, float] = field(default_factory=dict)
    shared: bool = False
    kinks: bool = False
    rare: bool = False


_ALMOST_ALL = 0.999999
_FAR = "has a mean far from 0"
PATTERNS = {
    "mean 3": Pattern("shifted", "has a mean of 3 standard deviations", "free", edits.shifted, (3,), shared=True),
    "mean -5": Pattern("shifted", "has a mean of -5 standard deviations", "free", edits.shifted, (-5,), shared=True),
    "both signs": Pattern("shifted", "has values of both signs", "open", edits.both_signs),
    "far above 0": Pattern("shifted", _FAR, "free", edits.shifted, (100,), {"fp32": 1000}, shared=True, rare=True),
    "far below 0": Pattern("shifted", _FAR, "free", edits.shifted, (-100,), {"fp32": -1000}, shared=True, rare=True),
    # For fp16, values whose squares leave its range although they themselves do not.
    "tiny": Pattern("tiny", "is tiny", "any", edits.scaled, (1e-4,), {"fp16": 1e-3}, rare=True),
    "huge": Pattern("huge", "is huge", "any", edits.scaled, (1e4,), {"fp16": 300}, rare=True),
    "zero rows": Pattern("zeros", "has rows of zeros", "rows", edits.zero_rows, kinks=True),
    "one zero": Pattern("zeros", "holds a 0", "shares", edits.one_zero, kinks=True),
    "ties": Pattern("ties", "has ties", "rows to tie", edits.tied),
    "whole numbers": Pattern("ties", "holds whole numbers", "rows", edits.coarse, (1,), kinks=True, rare=True),
    "both ends": Pattern("bounds", "holds both ends of its range", "bounded", edits.at_both_ends, kinks=True),
    "low end": Pattern(
        "bounds", "is all at the low end of its range", "bounded", edits.at_low_end, shared=True, kinks=True
    ),
    "-inf first": Pattern("masked", "has rows that begin with -inf", "rows", edits.padded, ("left",)),
    "-inf last": Pattern("masked", "has rows that end in -inf", "rows", edits.padded, ("right",)),
    "one NaN": Pattern("nan", "holds a NaN", "rows", edits.one_nan, rare=True),
    "some ignored": Pattern("labels", "holds ignored labels", "labels", edits.ignored, (SHARE_IGNORED,)),
    "one not ignored": Pattern("labels", "has one label that is not ignored", "labels", edits.ignored, (_ALMOST_ALL,)),
    "all ignored": Pattern("labels", "has only ignored labels", "labels", edits.ignored, (1,)),
    "all equal": Pattern("labels", "is the last index throughout", "index", edits.all_equal),
    "all 0": Pattern("labels", "is 0 throughout", "index", edits.all_zero),
    "false first": Pattern("masks", "has rows that begin false", "mask", edits.true_from, (0.75,)),
    "all true": Pattern("masks", "is all true", "mask", edits.true_from, (0,)),
    "one true": Pattern("masks", "is true once in each row", "mask", edits.true_from, (_ALMOST_ALL,)),
    "all false": Pattern("masks", "is all false", "mask", edits.true_from, (1,)),
    "a false row": Pattern("masks", "has a row that is all false", "mask", edits.one_row, (False,)),
    "a true row": Pattern("masks", "has a row that is all true", "mask", edits.one_row, (True,)),
    "segment of one": Pattern("segments", "has a segment of length 1", "offsets", edits.first_segment, (1,)),
    "empty segment": Pattern("segments", "has an empty segment", "offsets", edits.first_segment, (0,)),
    "full segment": Pattern(
        "segments", "has one segment that holds everything", "offsets", edits.first_segment, (2**30,)
    ),
}


class Unusual(CallVariation):
    axis = "values"

    @property
    def pattern(self) -> Pattern:
        return PATTERNS[self.value]

    @property
    def phrase(self) -> str:
        return f"{self.subject} {self.pattern.phrase}"

    @property
    def cause(self) -> str:
        return "large values" if self.pattern.family in ("shifted", "huge") else f"{self.pattern.family} values"

    @property
    def is_rare(self) -> bool:
        return self.pattern.rare

    @property
    def oddness(self) -> float:
        return list(PATTERNS).index(self.value) / len(PATTERNS)

    @property
    def is_semantic(self) -> bool:
        return self.pattern.family in ("labels", "masks", "segments")

    @property
    def is_crossed(self) -> bool:
        return self.pattern.family != "nan"

    @property
    def lands_on_kinks(self) -> bool:
        return self.pattern.kinks

    def trust(self, outline: Outline) -> Trust:
        return "likely"

    def edit(self, arguments: Arguments, space: Space) -> None:
        for name, recipe in arguments.recipes.items():
            if self.target in (name, EVERY_INPUT) and _SUITS[self.pattern.suits](leaf := space.leaves[name]):
                arguments.recipes[name] = Recipe(self.pattern.function, recipe, *self._args(leaf, arguments, space))

    def _args(self, leaf: Leaf, arguments: Arguments, space: Space) -> tuple[Any, ...]:
        pattern, case = self.pattern, arguments.case
        args = (pattern.amounts[case.dtype],) if case.dtype in pattern.amounts else pattern.args
        if pattern.function in (edits.shifted, edits.coarse):
            return (args[0] * leaf.scale,)
        if pattern.function is edits.ignored:
            chosen = [each.value for each in case.each(Option) if each.target == space.ignore_option]
            # Where several are declared, the patterns take turns at them.
            turn = [label for label, each in PATTERNS.items() if each.function is edits.ignored].index(self.value)
            return *args, next(
                (each for each in chosen if type(each) is int), leaf.sentinels[turn % len(leaf.sentinels)]
            )
        if pattern.function is edits.padded:
            rows = arguments.recipes[leaf.name].make().shape[:-1]
            integers = (
                each for name, each in arguments.recipes.items() if space.leaves[name].dtype in ("int32", "int64")
            )
            return *args, *[recipe for recipe in integers if recipe.make().shape == rows][:1]
        return *args, *leaf.bounds * (pattern.family == "bounds")

    def vet(self, examination: "Examination") -> None:
        oracle, leaf = examination.oracle, examination.space.leaves.get(self.target)
        if self.pattern.family == "masked":
            self._vet_as_a_mask(examination)
        elif (
            leaf
            and leaf.open
            and self.is_crossed
            and not all(oracle.truth[each].isfinite().all() for each in oracle.forward)
        ):
            raise NoCase("the reference has no finite answer")

    def _vet_as_a_mask(self, examination: "Examination") -> None:
        """-inf is tried only where it takes an element out of its row, as in a softmax, and is not merely extreme."""
        oracle, hidden = examination.oracle, examination.arguments.tensors[self.target].isinf()
        for truth in map(oracle.truth.__getitem__, oracle.forward):
            kept = truth[~hidden] if truth.shape == hidden.shape else truth
            if truth.isnan().any() or kept.isinf().any():
                raise NoCase
        unmasked = examination.examiner.spreads(
            examination.case.without(self), examination.with_backward, examination.seed
        )
        pairs = [(oracle.own[name], unmasked.oracle.own[name]) for name in oracle.forward]
        if all(
            one.shape == other.shape == hidden.shape and torch.equal(one[~hidden], other[~hidden])
            for one, other in pairs
        ):
            raise NoCase


def cases(planning: Planning) -> Iterator[Case]:
    """Without a reference, nothing says what unusual values should give. Ignored labels are not unusual."""
    for label, pattern in PATTERNS.items():
        suited = [name for name, leaf in planning.outline.shapes.leaves.items() if _SUITS[pattern.suits](leaf)]
        if planning.outline.has_reference or label == "some ignored":
            for target in [EVERY_INPUT] if pattern.shared and suited else suited:
                yield planning.plain.varied(Unusual(label, target), family=pattern.family)


def masked_vocabularies(planning: Planning) -> Iterator[Case]:
    """A running softmax goes wrong when a whole block is masked, and its blocks may be wider than any other size."""
    for widest in sorted(sizes.vocabularies(planning), key=lambda case: max(case.sizes.values()))[-1:]:
        yield from (
            widest.varied(*case.variations, family="masked") for case in planning.sound if case.family == "masked"
        )


def judge(examination: "Examination", found: Values, verdicts: Verdicts) -> None:
    """What becomes of a NaN is only noted."""
    for variation in examination.case.each(Unusual):
        if variation.pattern.family == "nan":
            examination.facts.notes += [
                f"a NaN in {variation.target} reaches the reference's {name}, but not the candidate's"
                for name in verdicts
                if name in found and examination.oracle.truth[name].isnan().any() and not found[name].isnan().any()
            ]
            verdicts.clear()


RELATION = Relation(tuple(dict.fromkeys(each.family for each in PATTERNS.values())), cases, masked_vocabularies, judge)
