import itertools
from dataclasses import replace

import torch

from jobrunner.stages.checker.core.investigation import Death
from jobrunner.stages.checker.faults import scripts
from jobrunner.stages.checker.optimizers import judging
from jobrunner.stages.checker.optimizers.audit import Audit
from jobrunner.stages.checker.optimizers.cases import measured
from jobrunner.stages.checker.optimizers.relations import RELATIONS, accuracy, options
from jobrunner.stages.checker.optimizers.reproducer import Script
from jobrunner.stages.checker.optimizers.run_script import Interface
from jobrunner.stages.checker.optimizers.subject import Subject

ROLES = ("candidate", "reference", "simulator", "state", "release")


def endings(case):
    result = case.announced("x")
    wrong = measured(result, accuracy.OFF, 1.0, 0.1, "")
    ignored = replace(wrong, symptom=options.IGNORED)
    return [result.raised(KeyError(0), "it"), result.ended(Death("stalled", "silent"), "it"), wrong, ignored]


def test_every_case_s_script_is_python_of_at_most_60_lines_however_it_fails():
    refs = {role: f"my-file.py:{role}" for role in ROLES}
    audit = Audit("x", "x", refs, options={"momentum": 0.9}, dtype="bfloat16", huge=True)
    callables = dict.fromkeys(ROLES, torch.optim.SGD) | {"state": lambda optimizer, param: {}}
    alone = replace(audit, refs={"candidate": refs["candidate"]}, huge=False)
    cases = [(each, case) for each in (audit, alone) for case in judging.plan(Subject(each, callables)).cases]
    assert {type(case.relation) for _, case in cases} == set(map(type, RELATIONS))
    interfaces = [Interface(), Interface(("candidate", "reference"), returns_list=True, has_modes=True)]
    for (planned, case), interface in itertools.product(cases, interfaces):
        for result in endings(case):
            script = Script(planned, interface, case, result).write("a long title " * 30).script
            compile(script, case.title, "exec")
            assert len(script.splitlines()) <= scripts.MOST_LINES, script


def test_an_option_that_cannot_be_written_down_gives_no_script():
    audit = Audit("x", "x", {"candidate": "torch.optim:SGD"}, options={"lr": torch.tensor(0.1)})
    case = judging.plan(Subject(audit, {"candidate": torch.optim.SGD})).cases[0]
    assert Script(audit, Interface(), case, endings(case)[0]).write("title") is None
