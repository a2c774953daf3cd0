"""Faults and `known` entries: from a stage's reports to what its record says."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.base.redact import Redactor
from jobrunner.job import yamlfile
from jobrunner.job.spec import Stage
from jobrunner.records.results import Record
from jobrunner.run.evidence import Evidence
from jobrunner.run.findings import changes_of_kind, weigh


def weighed(*events, known="{}", uses="mine.py"):
    evidence = Evidence(Redactor([]))
    for event in events:
        evidence.take_event(json.dumps(event).encode())
    assert evidence.refusal is None
    return weigh(Stage.model_validate({"name": "a", "uses": uses, "known": yamlfile.parse(known)[0]}), evidence)


def check(name, *failures, ok=False, detail="off", **data):
    data |= {"failures": failures} if failures else {}
    return {"event": "check", "name": name, "ok": ok, "detail": detail, "data": data}


def case(outcome="crashed", fault=None, message="CompilationError: arange", **where):
    return {"outcome": outcome, "where": where, "message": message, "fault": fault}


def fault(key, severity, *checks, **fields):
    return {"event": "fault", "key": key, "title": f"about {key}", "severity": severity, "checks": checks, **fields}


def outcome_of(name, outcome="failed", **fields):
    return {"event": "test", "name": name, "outcome": outcome, **fields}


@pytest.mark.parametrize(
    ("entry", "is_known"),
    [
        ("r", True),
        ("{reason: r, outcome: crashed, where: {width: 1}}", True),
        ("{reason: r, outcome: failed}", False),
        ("{reason: r, where: {width: 2}}", False),
        ("{reason: r, where: {width: [1, 2], dtype: bf16}}", True),
        ("{reason: r, where: {width: true}}", False),
        ("{reason: r, where: {width: '1', causal: 'true'}}", True),
        ("{reason: r, where: {causal: true, cap: null, eps: 1e-6, scale: 1e-05}}", True),
        ("{reason: r, where: {causal: 1}}", False),
        ("{reason: r, where: {rows: null}}", False),
        ("{reason: r, where: {shape: [3, 4]}}", True),
        ("{reason: r, where: {shape: [4, 3]}}", False),
        ("{reason: r, message: 'Error: a*e'}", True),
        ("{reason: r, message: SIGSEGV}", False),
    ],
)
def test_an_entry_excuses_a_case_only_if_every_key_agrees(entry, is_known):
    failing = case(width=1, dtype="bf16", causal=True, cap=None, eps=1e-6, scale="1e-05", shape=[3, 4])
    findings = weighed(check("forward/norm", failing), known=f"'forward/*': {entry}")
    assert findings.checks["forward/norm"].state == ("known" if is_known else "failed")
    assert bool(findings.problems) != is_known


def test_one_new_case_escapes_a_narrow_entry_and_entries_can_share_the_work():
    events = [
        check("sizes", case(fault="narrow", width=1), case("wrong", fault="zeros", width=9000)),
        fault("narrow", "crash", "sizes"),
        fault("zeros", "wrong", "sizes"),
    ]
    narrow, wide = "{reason: one, where: {width: 1}}", "{reason: two, outcome: wrong}"
    findings = weighed(*events, known=f"sizes: {narrow}")
    assert [(each.key, each.known) for each in findings.faults] == [("zeros", None), ("narrow", "one")]
    assert (findings.checks["sizes"].state, findings.problems) == ("failed", ["1 fault: about zeros"])
    for both in (f"sizes: [{narrow}, {wide}]", f"{{sizes: {narrow}, 's*': {wide}}}"):
        findings = weighed(*events, known=both)
        assert (findings.checks["sizes"].known, findings.problems) == ("one; two", [])


def test_faults_are_ranked_replaced_by_key_and_dropped_when_their_tests_recover():
    findings = weighed(
        *map(check, "abc"),
        fault("changed", "contract", "a"),
        fault("dies", "crash", "b"),
        fault("off", "wrong", "c"),
        fault("off", "wrong", "c", title="c is 780 times off"),
        outcome_of("t::x"),
        fault("gone", "wrong", "t::x"),
        outcome_of("t::x", "flaky"),
    )
    assert [each.key for each in findings.faults] == ["off", "dies", "changed"]
    assert findings.problems == ["3 faults, the worst: c is 780 times off"]


def test_a_fault_of_any_call_leads_those_of_its_rank_and_no_others():
    findings = weighed(
        *map(check, "abcd"),
        fault("dies", "crash", "a", smallest="float32 [1]"),
        fault("transposed", "wrong", "b", smallest="float32 [2, 2]", needs=["x is transposed"]),
        fault("unexplored", "wrong", "c"),
        fault("always", "wrong", "d", smallest="float32 [1]"),
    )
    assert [each.key for each in findings.faults] == ["always", "transposed", "unexplored", "dies"]


def test_failures_without_a_fault_get_one_for_each_family_with_the_entry_that_accepts_it():
    events = [check("dies", outcome="crashed"), *(check(f"resume/{n}") for n in range(20)), check("fine", ok=True)]
    findings = weighed(*events)
    assert [(each.title, each.severity) for each in findings.faults] == [
        ("20 checks of resume failed, such as resume/0: off", "wrong"),
        ("dies crashed: off", "crash"),
    ]
    accepted = {pattern: entry for each in findings.faults for pattern, entry in each.accept.items()}
    assert weighed(*events, known=json.dumps(accepted)).problems == []


def test_a_users_own_data_named_failures_is_not_taken_for_cases():
    for failures in (3, [1, 2], [{"outcome": "odd"}], []):
        assert weighed(check("a") | {"data": {"failures": failures}}).problems == ["1 fault: a failed: off"]


def test_a_pattern_for_tests_excuses_nothing_else_in_a_suite():
    events = [outcome_of("a.py::t"), outcome_of("b.py", "error"), check("session")]
    findings = weighed(*events, known="'*': old", uses="pytest")
    assert [each.checks for each in findings.faults if not each.known] == [["session"], ["b.py"]]
    assert weighed(*events, known="{'*': old, b.py: old, '*session': old}", uses="pytest").problems
    assert weighed(*events, known="{'*': old, b.py: old, session: old}", uses="pytest").problems == []


def test_a_known_test_that_crashes_is_told_unless_its_entry_says_so():
    crash = outcome_of("a.py::t", kind="crashed", message="died on SIGSEGV")
    findings = weighed(crash, known="'*::t': lossy")
    assert (findings.problems, findings.tests.kinds) == ([], {"a.py::t": "crashed"})
    assert "SIGSEGV" in findings.notes[0]
    assert weighed(crash, known="'*::t': {reason: lossy, outcome: crashed}").notes == []
    assert weighed(crash, known="'*::t': {reason: lossy, outcome: failed}").problems


CASES = st.builds(case, st.sampled_from(["wrong", "crashed"]), st.sampled_from([None, "f", "g"]), n=st.integers(0, 2))


@given(st.lists(st.lists(CASES, min_size=1, max_size=3), max_size=3), st.lists(st.sampled_from(["c0", "c1"])))
def test_there_is_a_new_fault_exactly_when_a_case_is_not_excused(checks, named):
    events = [check(f"c{index}", *cases) for index, cases in enumerate(checks)]
    reported = [name for name in named if int(name[1]) < len(checks)]
    events += [fault("f", "wrong", *reported)] if reported else []
    findings = weighed(*events, known="'*': {reason: r, where: {n: [0, 1]}}")
    is_new = any(each["where"]["n"] == 2 for cases in checks for each in cases)
    assert bool(findings.problems) == is_new
    assert findings.has_new_fault or not is_new


def test_a_run_stores_faults_reproducers_and_sketches(ws):
    ws.write(
        "mine.py",
        """
        from jobrunner.sdk.events import emit
        def run(params, ctx):
            ctx.check("a", False)
            (ctx.out / "again.py").write_text("")
            emit("fault", title="a is off", severity="wrong", checks=["a"], key="k", reproducer="again.py")
            emit("sketch", name="norm", packed="abc")
        """,
    )
    known = {"a": {"reason": "r", "outcome": "crashed"}}
    ws.job({"name": "a", "uses": "mine.py", "known": known})
    assert ws.run() == 1
    record = ws.record("a")
    assert (record["reason"], record["sketches"]) == ("1 fault: a is off", {"norm": "abc"})
    assert (ws.folder / "out" / record["faults"][0]["reproducer"]).is_file()
    assert record["settings"]["known"] == known


@pytest.mark.parametrize(
    "then, only_faults", [("ctx.metric('loss', 1)", True), ("ctx.metric('loss', 9)", False), ("raise Failed", False)]
)
def test_a_record_says_whether_only_its_faults_failed_it(ws, then, only_faults):
    ws.write("mine.py", f"from jobrunner.api import Failed\ndef run(params, ctx):\n ctx.check('a', False)\n {then}")
    ws.job({"name": "a", "uses": "mine.py", "metrics": {"loss": {"max": 3}}})
    assert ws.run() == 1
    assert (ws.record("a")["status"], ws.record("a").get("only_faults", False)) == ("failed", only_faults)


@pytest.mark.parametrize("middle", ["NaN", '"-inf"', "null", "[1, NaN]"])
def test_a_metric_that_was_not_finite_on_the_way_gets_a_note(middle):
    evidence = Evidence(Redactor([]))
    for value in ("10.8", middle, "2.4"):
        evidence.take_metrics(f'{{"loss": {value}, "step": 1}}'.encode(), "a script")
    findings = weigh(Stage.model_validate({"name": "a", "metrics": {"loss": {"max": 8}}}), evidence)
    assert findings.problems == []
    assert [note.partition(" ")[0] for note in findings.notes] == ["loss"]


def test_a_known_failure_that_changes_kind_between_attempts_is_told():
    def record(**data):
        return Record(checks=weighed(check("a", **data), known="a: old").checks)

    assert changes_of_kind(record(outcome="crashed"), record()) == [
        "the known failure a has gone from crashed to wrong: off"
    ]
    assert changes_of_kind(record(), record()) == []


def test_a_stage_may_report_as_many_checks_as_a_scan_of_500_functions():
    evidence = Evidence(Redactor([{}]))
    for number in range(30_000):
        evidence.take_event(json.dumps({"event": "check", "name": f"c{number}", "ok": True, "detail": ""}).encode())
    assert (len(evidence.checks), evidence.refusal) == (30_000, None)


def test_a_rare_wrong_result_is_stored_after_a_common_crash_and_does_not_lead_the_reason():
    rare = fault("bias", "wrong", "a", reach="rare", location="lib/norm.py:41")
    findings = weighed(check("a"), check("b"), rare, fault("eval", "crash", "b", location=None))
    assert [(each.reach, each.location) for each in findings.faults] == [
        ("common", None),
        ("rare", "lib/norm.py:41"),
    ]
    assert findings.problems == ["2 faults, the worst: about eval"]
