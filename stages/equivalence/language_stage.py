"""From a job's modules to the investigations of language models, and from their results to a table."""

from collections.abc import Iterable, Iterator
from functools import partial

from jobrunner.api import Context

from ..checker.language import subject
from ..checker.language.investigation import LanguageInvestigation
from ..checker.language.relations import RELATIONS
from . import Params
from .kernel_settings import Module
from .kernel_stage import subject_of


def _subject(module: Module, seed: int) -> subject.Subject:
    return subject.of_module(subject_of(module, builds_modules=True), module.sequence, seed)


def investigations(params: Params, device: str) -> Iterator[LanguageInvestigation]:
    """One for every module, as only a worker can see whether it is a language model."""
    for name, module in params.modules.items():
        is_optional = module.is_described and not module.sequence
        load = partial(_subject, module, params.seed)
        yield LanguageInvestigation(name, load, device=device, seed=params.seed, is_optional=is_optional)


def tabulate(ctx: Context, finished: Iterable[LanguageInvestigation]) -> None:
    """One row for each model."""
    rows = []
    for investigation in (each for each in finished if each.findings.results):
        by_relation = [(result.check.partition("/")[0], result) for result in investigation.findings.results]
        failing = {name for name, result in by_relation if result.failed}
        holding = {name for name, result in by_relation if result.outcome == "passed"} - failing
        rows.append(
            {
                "model": investigation.name,
                "relations_that_hold": len(holding),
                "failing": sorted(failing),
                "not_judged": [name for name in RELATIONS if name not in holding | failing],
            }
        )
    if rows:
        ctx.info("coverage", rows)
