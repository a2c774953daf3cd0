"""Without a reference, an option must at least have an effect: in the constructor, in one group, and in a schedule."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

from ....internals.reachable import code_objects, is_class
from ...core import errors
from ...faults.failures import CaseResult, Symptom
from .. import measures, option_search
from ..cases import OptimizerCase, broken, vacuous
from ..option_search import LEAST_EFFECT, option_edit
from ..planner import Planner, parts_of
from ..playing import Player, is_repeatable, play
from ..reproducer import Script
from ..scenario import MATRIX, Scenario
from ..subject import Subject
from .options import IGNORED, NO_EFFECT, Options, control_of, in_one_group, scheduled, tested_edit

#: The detail of an option that may only choose the code, or act in runs unlike these.
MAY_BE_DORMANT = "it had no effect in these runs"
_LEAKS = Symptom("leaks")
# Wherever they are offered, these act in every run. Schedulers change the first kind.
_SCHEDULED = re.compile(r"lr|beta[s12]?|momentum|weight_decay")
_ALWAYS_ACTING = re.compile(rf"{_SCHEDULED.pattern}|eps|nesterov|amsgrad|maximize")
_LONG_RUN = 64


def _plain_case(planner: Planner) -> OptimizerCase:
    first = planner.companions or ((33,) if planner.takes_vectors else (33, 7),)
    return planner.case(Effects(), replace(planner.base, shapes=(*first, MATRIX)))


def _moved(subject: Subject, scenario: Scenario, control: Scenario, index: int | None = None) -> float:
    """As a share of the update: of all the parameters, or of one."""
    runs = [play(subject, "candidate", each) for each in (control, scenario)]
    updates = [run.flat if index is None else run.updates[index].flatten() for run in runs]
    return measures.overall(*updates) if all(run.is_finite for run in runs) and updates[1].any() else float("nan")


@dataclass(frozen=True)
class Effects(Options):
    def cases(self, planner: Planner) -> Iterator[OptimizerCase]:
        if planner.audit.has("reference"):
            return
        for key, values in option_search.values_to_try(planner):
            around = next(option_search.surroundings(planner, key, _plain_case(planner)))
            for value in values:
                edit = replace(option_edit(key, value), target=key, where={"option": key})
                given = around.named(f"option/{key}", f"{key}={value}", edit)
                if not (refusal := _refusal(planner.subject, given)):
                    break
            yield replace(given, settled=("refused", refusal) if refusal else None)
            if not refusal and _SCHEDULED.fullmatch(key) and key in planner.defaults["candidate"].in_groups:
                yield in_one_group(planner, around, given, edit)
                # Not from zero: an optimizer may keep no state for a term that is switched off.
                before = given.scenario.options[key]
                yield scheduled(given, edit, before, planner.known[key] or before / 5)

    def check(self, subject: Subject, case: OptimizerCase, result: CaseResult) -> CaseResult:
        tested, scenario, control = tested_edit(case), case.scenario, control_of(case)
        moved = _moved(subject, scenario, control, -1 if scenario.own_group else None)
        if not tested or not moved >= 0 or scenario.steps <= scenario.event_step:
            return vacuous(result, "the runs give no finite update to compare")
        if not is_repeatable(subject, replace(control, steps=3)):
            return vacuous(result, "it has a random source of its own")
        if moved > NO_EFFECT:
            passed = replace(result, detail=f"it moves the update by {moved:.2g}")
            return _unless_it_leaks(subject, case, passed) if scenario.own_group else passed
        if scenario.own_group or scenario.changes:
            as_given = replace(control, options=control.options | scenario.own_group | scenario.changes)
            if not _moved(subject, as_given, control, -1) >= LEAST_EFFECT:
                return vacuous(result, "it has no effect here when it is given to the constructor either")
        elif _acts_somewhere(subject, case):
            return replace(result, detail="it moves the update beside another option, or in another run")
        elif not (_ALWAYS_ACTING.fullmatch(tested.target) or _is_never_read(subject, case)):
            return vacuous(result, MAY_BE_DORMANT)
        statement = f"an option has no effect: it makes no difference that {tested.phrase}"
        return broken(result, IGNORED, statement, f"it moves the update by {moved:.2g}")

    def rounding(self, subject: Subject, case: OptimizerCase, result: CaseResult) -> None:
        return None

    def script(self, script: Script) -> list[str]:
        if script.result.symptom != _LEAKS:
            return super().script(script)
        options = script.options("candidate", control_of(script.case))
        return [
            *script.run(),
            f"plain = run(candidate, {options}, DTYPE, {script.audit.device!r}, None)[0]",
            f"if (got[0] - plain[0]).norm() > {LEAST_EFFECT} * got[0].norm(): sys.exit('another group has moved')",
        ]


def _refusal(subject: Subject, case: OptimizerCase) -> str:
    """Nothing says that the value is valid, so any error at once rules it out."""
    try:
        play(subject, "candidate", replace(case.scenario, steps=1))
    except Exception as error:
        errors.raise_if_out_of_memory(error)
        return errors.describe(error)
    return ""


def _unless_it_leaks(subject: Subject, case: OptimizerCase, passed: CaseResult) -> CaseResult:
    """A method may couple its parameters, as by one step size for all. It then matters which are there."""
    control = control_of(case)
    leaked = _moved(subject, case.scenario, control, 0)
    alone = replace(control, shapes=control.shapes[:-1])
    if not leaked > LEAST_EFFECT or _moved(subject, alone, control, 0) != 0:
        return passed
    statement = "one group's option changes the updates of another"
    return broken(passed, _LEAKS, statement, f"it moves the other group's update by {leaked:.2g}")


def _acts_somewhere(subject: Subject, case: OptimizerCase) -> bool:
    """At any other value: beside each other option, on large weights, on other gradients, or in a long run."""
    planner, tested = Planner(subject), tested_edit(case)
    assert tested
    key, plain = tested.target, _plain_case(planner)
    every = list(option_search.values_to_try(planner))
    own = [value for name, values in every if name == key and tested.options[key] in values for value in values]
    runs = [each.scenario for each in option_search.surroundings(planner, key, plain)]
    base = runs[0]
    runs += [option_edit(name, values[0]).apply(base) for name, values in every if name != key]
    runs += [replace(base, gradient_scale=scale) for scale in (1e-6, 1e3)]
    runs += [replace(base, weight_scale=1.0), replace(base, steady=True), replace(base, steps=_LONG_RUN)]
    for run in runs:
        for value in own[:2]:
            with suppress(Exception):  # the two do not go together
                if _moved(subject, option_edit(key, value).apply(run), run) > NO_EFFECT:
                    return True
    return False


def _is_never_read(subject: Subject, case: OptimizerCase) -> bool:
    """Whether it is a number that the groups hold, and that no code beside the optimizer's constructors names."""
    tested, optimizer = tested_edit(case), parts_of(Player(subject, "candidate", case.scenario).optimizer)[0]
    if not (tested and isinstance(tested.options[tested.target], float) and tested.target in optimizer.param_groups[0]):
        return False
    folders = {kind.__module__.rpartition(".")[0] or kind.__module__ for kind in type(optimizer).__mro__[:-1]}
    modules = [each for name, each in list(sys.modules.items()) if any(f"{name}.".startswith(f"{f}.") for f in folders)]
    values: list[Any] = [value for module in modules for value in list(vars(module).values())]
    values += [member for value in values if is_class(value) for member in vars(value).values()]
    return not any(_names(value, tested.target) for value in values)


def _names(value: Any, name: str) -> bool:
    value = getattr(value, "__func__", value) if type(value) in (staticmethod, classmethod) else value
    if type(value) is not FunctionType or value.__name__ == "__init__":
        return False
    constants = (each for code in code_objects(value.__code__) for each in (*code.co_consts, *code.co_names))
    is_named = any(name == each or (type(each) is tuple and name in each) for each in constants)
    return is_named or _names(vars(value).get("__wrapped__"), name)
