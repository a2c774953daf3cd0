"""A claim holds only on whole evidence, and any part of the evidence can refute it."""

import pytest

from jobrunner.job.spec import Claim
from jobrunner.records.metrics import Metric
from jobrunner.records.results import Check, Record, Scope
from jobrunner.run import claims

PASSED, FAILED = Check(ok=True), Check(ok=False)
SOUND = {"forward/norm/fp32": PASSED, "forward/norm/bf16": PASSED}


def unjudged(why):
    return Check(ok=True, data={"unjudged": why})


def judged(record, **claim):
    return claims.judge(Claim(claim="it is right", stage="a", **claim), {"a": record})


@pytest.mark.parametrize(
    ("more", "patterns", "verdict"),
    [
        ({}, "forward/*", "holds"),
        ({"forward/norm/fp16": FAILED}, "forward/*", "fails"),
        ({"forward/norm/fp16": Check(ok=False, known="lossy")}, "forward/*", "fails"),
        ({"backward/norm/fp16": FAILED}, "forward/*", "holds"),
        ({}, ["forward/*", "backward/*"], "untested"),
        ({"forward/norm/fp16": unjudged("refused")}, "forward/*", "holds"),
        ({"forward/norm/fp16": unjudged("refused")}, "*/fp16", "untested"),
        ({"forward/norm/fp16": unjudged("not run")}, "forward/*", "untested"),
        ({"forward/norm/fp16": unjudged(True)}, "forward/*", "untested"),
        ({"forward/norm/fp16": Check(ok=True, data={"not_run": 3})}, "forward/*", "untested"),
        ({"forward/norm/fp16": unjudged("not run"), "forward/norm/fp8": FAILED}, "forward/*", "fails"),
        ({"scale/1e+06/adamw": FAILED, "companding/momentum": PASSED}, "companding/*", "holds"),
    ],
)
def test_a_claim_on_checks(more, patterns, verdict):
    assert judged(Record(status="failed", checks=SOUND | more), checks=patterns).verdict == verdict


@pytest.mark.parametrize(
    ("fields", "patterns", "verdict"),
    [
        ({}, "forward/*", "untested"),
        ({}, "forward/norm/*", "holds"),
        ({}, "scale/1e-03/*", "untested"),
        ({}, "scale/*/adamw", "holds"),
        ({"status": "incomplete"}, "forward/norm/*", "untested"),
        ({"uses": "train"}, "forward/norm/*", "untested"),
        ({"info": {"depth": {"run": 9, "planned": 10}}}, "forward/norm/*", "untested"),
    ],
)
def test_a_claim_that_covers_what_was_not_judged_is_untested(fields, patterns, verdict):
    scope = Scope(planned=3, judged=2, unjudged={"rope": "could not start"})
    checks = SOUND | {"scale/1e-03/adamw": PASSED}
    record = Record(**{"status": "failed", "uses": "equivalence", "checks": checks, "scope": scope, **fields})
    assert judged(record, checks=patterns).verdict == verdict


@pytest.mark.parametrize(
    "state", [{"status": "timeout"}, {"status": "failed", "ended_early": True}, {"status": "ok", "stale": True}]
)
def test_a_stage_that_did_not_finish_or_is_stale_confirms_nothing(state):
    record = Record(checks=SOUND, metrics={"loss": Metric(value=1)}, **state)
    assert judged(record, checks="forward/*").verdict == "untested"
    assert judged(record, metric="loss", max=2).verdict == "untested"
    assert judged(record, metric="loss", max=0.5).verdict == ("untested" if record.stale else "fails")


def test_a_run_takes_claims_on_checks_to_each_verdict(ws):
    ws.write(
        "mine.py",
        """
        from jobrunner.api import Failed
        def run(params, ctx):
            ctx.check("exact/small", True)
            if params:
                raise Failed("no data")
            ctx.check("exact/large", True)
            ctx.check("fast", False, "2.1 ms")
        """,
    )
    listed = [("whole", "exact/*"), ("whole", "fast"), ("part", "exact/*")]
    ws.job(
        {"name": "whole", "uses": "mine.py"},
        {"name": "part", "uses": "mine.py", "with": {"stop": True}},
        claims=[{"claim": "so", "stage": stage, "checks": checks} for stage, checks in listed],
    )
    assert ws.run() == 1
    assert [(claim["verdict"], claim["measured"]) for claim in ws.results()["claims"]] == [
        ("holds", "2 of 2 checks hold"),
        ("fails", "2.1 ms"),
        ("untested", "1 of 1 checks hold"),
    ]


@pytest.mark.parametrize(
    ("status", "params", "verdict"),
    [
        ("ok", {"select": ["*/norm/*"]}, "untested"),
        ("failed", {"stop_at_first_fault": True}, "untested"),
        ("ok", {"stop_at_first_fault": True, "select": []}, "holds"),
    ],
)
def test_a_narrowed_run_confirms_no_claim(status, params, verdict):
    record = Record(status=status, uses="equivalence", checks=SOUND, settings={"with": params})
    assert judged(record, checks="forward/*").verdict == verdict
