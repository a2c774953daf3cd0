import itertools

import torch

from jobrunner.stages.checker.core.results import Result
from jobrunner.stages.checker.faults import scripts
from jobrunner.stages.checker.optimizers import planning, reproducer
from jobrunner.stages.checker.optimizers.audit import Audit
from jobrunner.stages.checker.optimizers.cases import Habits
from jobrunner.stages.checker.optimizers.subject import Subject

ROLES = ("candidate", "reference", "simulator", "state", "release")
ENDINGS = [
    Result("x", "wrong", data={"allowed": 0.1}),
    Result("x", "crashed", "KeyError: 0", traceback="…"),
    Result("x", "hung"),
]


def test_every_case_s_script_is_python_of_at_most_60_lines_however_it_fails():
    refs = {role: f"my-file.py:{role}" for role in ROLES}
    audit = Audit("x", "x", refs, options={"momentum": 0.9}, dtype="bfloat16", huge=True)
    callables = dict.fromkeys(ROLES, torch.optim.SGD) | {"state": lambda optimizer, param: {}}
    cases = planning.plan(Subject(audit, callables)).cases
    assert len({case.question for case in cases}) == 9
    all_habits = [Habits(), Habits(("candidate", "reference"), returns_list=True, has_modes=True)]
    for case, result, habits in itertools.product(cases, ENDINGS, all_habits):
        script = reproducer.write("a long title " * 30, audit, habits, case, result).script
        compile(script, case.title, "exec")
        assert len(script.splitlines()) <= scripts.MOST_LINES, script


def test_an_option_that_cannot_be_written_down_gives_no_script():
    audit = Audit("x", "x", {"candidate": "torch.optim:SGD"}, options={"lr": torch.tensor(0.1)})
    case = planning.plan(Subject(audit, {"candidate": torch.optim.SGD})).cases[0]
    assert reproducer.write("title", audit, Habits(), case, ENDINGS[1]) is None
