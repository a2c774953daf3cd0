"""Which functions count as judged, whatever was lost on the way."""

from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from jobrunner.run.parts import Parts
from jobrunner.stages.checker.core.results import Findings, Result
from jobrunner.stages.checker.core.selection import Selection
from jobrunner.stages.scan import Function, choice, scope
from jobrunner.stages.scan.checking import Plan
from jobrunner.stages.scan.recording.journal import COMPILED, Call, Obstacle, Seen, Target

INNER, WRAPPER = Target("autograd", "kit", "Inner"), Target("function", "kit", "wrapper")
OTHER = Target("autograd", "kit", "Other")
LOSSES = ("no call", "one call unsaved", "no verdict", "no basic cases")


def unjudged(losses, skip):
    seen = {}
    for target in (INNER, WRAPPER, OTHER):
        loss = losses.get(target.path)
        calls = [] if loss == "no call" else [Call(target, {"eps": "0.1"}, 1, "call.pt")]
        obstacles = [Obstacle(COMPILED)] if loss in ("no call", "one call unsaved") else []
        seen[target] = Seen(calls, callers={WRAPPER.name} if target == INNER else set(), obstacles=obstacles)
    plans = [Plan(each, Function()) for each in choice.choose(seen, device="cpu", most_calls=4, skip=skip)]
    parts = Parts()
    ctx = SimpleNamespace(
        plan=lambda name: parts.hear(name, "planned", ""),
        judged=lambda name: parts.hear(name, "judged", ""),
        unjudged=lambda name, why: parts.hear(name, "unjudged", why),
    )
    asked = scope.plan_functions(plans, Selection(), ctx)
    for plan in (plan for plan in plans if plan.chosen.calls):
        loss = losses.get(plan.chosen.name)
        results = [Result("forward", "refused" if loss == "no verdict" else "passed")]
        findings = Findings(results, unjudged=["time ran out"] if loss == "no basic cases" else [])
        plan.by_call.append([SimpleNamespace(findings=findings)])
        ctx.judged(plan.chosen.name)
    scope.report_functions(asked, plans, ctx)
    return set(parts.scope().unjudged)


@given(st.dictionaries(st.sampled_from(["wrapper", "Other"]), st.sampled_from(LOSSES)), st.booleans())
def test_a_function_is_unjudged_if_work_on_it_or_on_its_stand_in_was_lost_unless_it_is_left_out(losses, skips):
    expected = set(losses) - ({"Other"} if skips else set())
    if losses.get("wrapper") not in (None, "no call"):  # without a call of the wrapper, it is checked itself
        expected.add("Inner")
    assert unjudged(losses, ["Other"] if skips else []) == expected


def test_a_stand_in_does_not_cover_a_compiled_call():
    assert unjudged({"Inner": "one call unsaved"}, []) == {"Inner"}


def test_leaving_out_everything_is_not_ok():
    assert unjudged({}, ["*"]) == {scope.FUNCTIONS}
