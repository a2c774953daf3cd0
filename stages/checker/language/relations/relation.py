"""What a relation is, and the variations that several of them share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from ...core.cases import Case, Variation
from ..traits import Traits

#: How many tokens a case has on each side of an edge.
BESIDE_AN_EDGE = 4
# A window or a chunk that no config names probably divides one of these.
_ROUND_LENGTHS = (256, 64, 32)


@dataclass(frozen=True)
class LanguageCase(Case):
    relation: str = ""


@dataclass
class Inputs:
    """The shape of a case's tokens, and the keywords of its relation's `run`."""

    rows: int
    length: int
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Change(Variation):
    """Unless a subclass says otherwise, it switches on the keyword of `run` that its `axis` names."""

    value: Any = True

    def __str__(self) -> str:
        return self.axis.replace("_", " ") if self.value is True else super().__str__()

    def edit(self, inputs: Inputs, traits: Traits) -> None:
        inputs.options[self.axis] = self.value


Changes = tuple[Change, ...]
Tensors = Mapping[str, Tensor]


@dataclass(frozen=True)
class Relation:
    """`run(model, tokens, others, unusual, **options)` must give the same tensors whether or not it is `unusual`.

    `others` are further tokens of the same shape. Reproducers quote `run`, so it uses only torch and other such
    functions. `statement` begins a fault's title, and may name the `{tensor}` and the `{amount}` that it is off.
    `topic` names the relation where it is not covered. A failure of one that it `follows` explains its own.
    """

    name: str
    topic: str
    statement: str
    run: Callable[..., Tensors]
    #: The first is the most ordinary, and the only one that also runs in 16 bits.
    cases: Callable[[Traits], Iterable[Changes]] = lambda _: [()]
    options: Callable[[Traits], dict[str, Any]] = lambda _: {}
    has_one_row: bool = False
    follows: tuple[str, ...] = ()
    has_gradients: bool = False
    #: The dtype that it computes in, if that is not the model's. It then runs in the model's first dtype only.
    arithmetic: str | None = None
    #: The same inputs in an easier form. What the model is off by there is taken for its own rounding.
    control: Callable[[Inputs, Traits], Inputs] | None = None

    @property
    def culprit(self) -> str:
        """The subject of a sentence about a crash, which may be on either side."""
        return f"in a test of {self.topic}, it"

    def inputs(self, case: Case, traits: Traits) -> Inputs:
        inputs = Inputs(
            1 if self.has_one_row and not traits.keeps_its_rows else traits.rows, traits.length, self.options(traits)
        )
        for change in case.each(Change):
            change.edit(inputs, traits)
        return inputs


class Rows(Change):
    axis = "rows"

    @property
    def phrase(self) -> str:
        return "there is one row" if self.value == 1 else "there are several rows"

    def edit(self, inputs: Inputs, traits: Traits) -> None:
        inputs.rows = self.value


class Masked(Change):
    axis = "masked"
    phrase = "some tokens are masked"


class Edge(Change):
    """The sequence ends a few tokens after this many. The `target` is its name in the config, if it has one."""

    axis = "edge"

    @property
    def phrase(self) -> str:
        if self.target:
            return f"the sequence is longer than its {self.target} of {self.value:,}"
        return f"the sequence is longer than {self.value:,} tokens"

    @property
    def oddness(self) -> float:
        return float(self.value)

    def edit(self, inputs: Inputs, traits: Traits) -> None:
        inputs.length = self.value + BESIDE_AN_EDGE


def edges(traits: Traits) -> Iterator[Edge]:
    """Those of the config that can be reached, and a round length beyond them. The longest comes last."""
    named = {size: name for name, size in traits.edges.items() if size + BESIDE_AN_EDGE <= traits.dear_length}
    yield from (Edge(size, named[size]) for size in sorted(named) if size > BESIDE_AN_EDGE)
    round_length = next((size for size in _ROUND_LENGTHS if size + BESIDE_AN_EDGE <= traits.cheap_length), 0)
    if round_length > max(named, default=0):
        yield Edge(round_length)


def longest(traits: Traits, *changes: Change) -> list[Changes]:
    """One case beyond all the edges, if that is cheap and longer than the plain one."""
    fitting = [edge for edge in edges(traits) if traits.length < edge.value + BESIDE_AN_EDGE <= traits.cheap_length]
    return [(*changes, edge) for edge in fitting[-1:]]


def as_in_training(traits: Traits) -> dict[str, Any]:
    return {"use_cache": False} if traits.takes_cache else {}
