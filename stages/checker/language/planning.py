"""Which cases a model gets, and what that leaves out."""

from collections import defaultdict
from dataclasses import dataclass, field

from ..core import errors
from .calls import logits
from .model import Model
from .relations import RELATIONS
from .relations.relation import BESIDE_AN_EDGE, Inputs, LanguageCase, Relation
from .traits import Traits


@dataclass
class Plan:
    """A model is not `ok` unless all its `basic` cases have run."""

    traits: Traits
    dtypes: list[str] = field(default_factory=list)
    basic: list[LanguageCase] = field(default_factory=list)
    further: list[LanguageCase] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)


def plan(model: Model) -> Plan:
    """fp32 comes first even for a 16-bit model, since an error of logic shows there when it is far smaller."""
    traits, listed = model.traits, model.subject.dtypes
    planned = Plan(traits)
    for dtype in sorted(set(listed or ["fp32", traits.dtype]), key=lambda dtype: (dtype != "fp32", dtype)):
        if not (why := _obstacle(model, dtype)):
            planned.dtypes.append(dtype)
        elif listed or dtype == traits.dtype:
            planned.unjudged.append(f"a plain pass on made-up tokens in {dtype} {why}")
        else:
            planned.not_covered.append(f"{dtype}: a plain pass {why}")
    left_out: dict[str, list[str]] = defaultdict(list)
    for relation in RELATIONS.values() if planned.dtypes else ():
        if why := _why_left_out(relation, model):
            left_out[why].append(relation.topic)
        else:
            _add(planned, relation)
    planned.not_covered += [f"{', '.join(topics)}: {why}" for why, topics in left_out.items()]
    for name, size in traits.edges.items():
        if traits.dear_length < size + BESIDE_AN_EDGE <= traits.most_positions:
            planned.not_covered.append(f"sequences beyond its {name} of {size:,}: they would cost too much")
    return planned


def _why_left_out(relation: Relation, model: Model) -> str:
    if why := model.traits.lacks.get(relation.name):
        return why
    if relation.has_gradients and not model.subject.backward:
        return "`backward` is off"
    return "" if list(relation.cases(model.traits)) else "it takes no row that is long enough, or that costs too much"


def _add(planned: Plan, relation: Relation) -> None:
    (first, *narrow), changes = planned.dtypes, list(relation.cases(planned.traits))
    planned.basic += [LanguageCase(first, (), each, relation=relation.name) for each in changes]
    if not relation.has_gradients and not relation.arithmetic:
        planned.further += [LanguageCase(dtype, (), changes[0], relation=relation.name) for dtype in narrow]


def _obstacle(model: Model, dtype: str) -> str:
    """Every relation would hold of a model that gives the same for all tokens."""
    tokens, others = model.tokens(Inputs(model.traits.rows, model.traits.length), draw=0)
    try:
        with model.in_dtype(dtype):
            plain, again, other = (logits(model.module, each) for each in (tokens, tokens, others))
    except Exception as error:
        return f"raises {errors.describe(error, () if model.subject.is_private else None)}"
    if not plain.isfinite().all():
        return "is not finite"
    if (again - plain).norm() >= (other - plain).norm():
        return "does not depend on the tokens, or is random"
    return ""
