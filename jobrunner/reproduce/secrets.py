"""The private values that a run had and its results do not hold: taking them from the user, or asking for them."""

import json
import os
from collections.abc import Collection, Iterator

from ..base import variables
from ..job.loader import Audit
from ..records.recipe import Recipe
from .received import Received


def exported(recipe: Recipe) -> Iterator[str]:
    """As for --set, the masked variables of the job's `env` that this shell has."""
    for key in recipe.withheld:
        if (name := _variable_of(key)) in os.environ:
            yield f"{key}={json.dumps(os.environ[name], ensure_ascii=False)}"


def withheld_variables(recipe: Recipe) -> set[str]:
    return set(map(_variable_of, recipe.withheld))


def lacking(received: Received, audit: Audit, stages: Collection[str], given: Collection[str]) -> Iterator[str]:
    """A sentence for each that these stages need. `given` are the keys of --set."""
    left_out = tuple(f"{step.name}." for step in audit.steps if step.name not in stages)
    for key in received.recipe.withheld:
        name = _variable_of(key)
        is_given = name in os.environ or any(f"{key}.".startswith(f"{each}.") for each in given)
        is_unused = key.startswith(left_out) and key != f"env.{name}"
        if not (is_given or is_unused or key == "upstream"):
            ways = f"export {name}, or give it" if name else "give it"
            yield f"the value of {key} was private, and was not kept; {ways} with --set {key}=VALUE"
    for step in audit.steps:
        inputs = received.results.stages[step.name].inputs if step.name in stages else None
        if inputs is None:
            continue
        # The libraries under a built-in stage look for tokens that they seldom need.
        read = [name for name, seen in inputs.variables.items() if seen == variables.SET and not step.is_builtin]
        for name in (*received.recipe.secrets, *read):
            if name not in {**os.environ, **audit.job.env, **step.stage.env}:
                yield f"the run had the secret {name}; export it, or give --set env.{name}=VALUE"


def _variable_of(key: str) -> str:
    """Empty unless the key is that of a variable under `env`."""
    before, _, name = key.rpartition(".")
    return name if before.rpartition(".")[2] == "env" else ""
