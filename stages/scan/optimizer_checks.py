"""Handing a recorded optimizer to the checker, with the options that the workload gave it."""

import ast
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from jobrunner.sdk import refs

from ..checker.core import errors
from ..checker.core.investigation import Rounds, Task
from ..checker.faults.merging import Variants
from ..checker.optimizers.audit import Audit
from ..checker.optimizers.investigation import OptimizerInvestigation
from ..checker.optimizers.playing import play
from ..checker.optimizers.scenario import Scenario
from ..checker.optimizers.subject import Subject
from . import Function, subjects
from .choice import Chosen
from .recording import snapshots
from .recording.journal import Call


class _Recorded(OptimizerInvestigation):
    """The workload did step it. So if an ordinary run raises, it needs something that only the workload gave it."""

    def rounds(self) -> Rounds:
        (reply,) = yield [Task(_why_it_cannot_be_stepped, self.name)]
        if why := reply.messages[0] if reply.messages else reply.why_not_started:
            self.findings.leave_unjudged(why)
        else:
            yield from super().rounds()


def _why_it_cannot_be_stepped(subject: Subject) -> str:
    try:
        play(subject, "candidate", Scenario(steps=2))
    except Exception as error:
        return f"it needs more than parameters and their gradients, such as a closure ({errors.describe(error)})"
    return ""


def investigation(
    chosen: Chosen, call: Call, described: Function, setting: subjects.Setting, variants: Variants, seed: int
) -> OptimizerInvestigation:
    """An option that no literal stands for, such as a dtype, is passed in the worker. There is then no reproducer."""
    options = {}
    for name in call.keywords:
        with suppress(ValueError, SyntaxError):
            options[name] = ast.literal_eval(call.traits[name])
    importable = {"candidate": subjects.reference_to(chosen.target) if len(options) == len(call.keywords) else None}
    number = chosen.calls.index(call) + 1
    audit = Audit(
        name=chosen.name,
        label=f"{chosen.name}-{number}" if number > 1 else chosen.name,
        refs=importable | ({"reference": described.reference} if described.reference else {}),
        options=options,
        dtype=call.traits[":dtype"],
        tolerance=described.tolerance,
        huge=described.huge,
        device=call.device,
        seed=seed,
        env=setting.env,
    )
    return _Recorded(audit, partial(_load, chosen, call, audit, setting), variants)


def _load(chosen: Chosen, call: Call, audit: Audit, setting: subjects.Setting) -> dict[str, Callable[..., Any]]:
    candidate = subjects.callee_of(chosen.target, setting)
    recorded = snapshots.load(setting.recording / str(call.file))
    others = {name: value for name, value in recorded.items() if name not in audit.options}
    callables = {"candidate": partial(candidate, **others) if others else candidate}
    return callables | ({"reference": refs.load(ref)} if (ref := audit.refs.get("reference")) else {})
