"""Stages, checks, tests and claims."""

import pytest
from fixtures.records import CHECKS, MACHINE, audit, compared, effects, record, results, stored_earlier
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.base import variables
from jobrunner.records.inputs import Inputs
from jobrunner.records.results import Check, Scope
from jobrunner.report import changes, verdicts

MANY = {f"forward/{index}": "ok" for index in range(300)}


@pytest.mark.parametrize(
    "before, after, effect",
    [
        ("ok", "failed", "regression"),
        ("ok", "known", "regression"),
        ("ok", "unjudged", "regression"),
        ("ok", None, "regression"),
        ("unjudged", "failed", "newly judged failure"),
        ("unjudged", "ok", "newly judged"),
        ("unjudged", "known", "newly judged"),
        (None, "failed", "regression"),
        ("failed", "ok", "fixed"),
        ("known", "ok", "fixed"),
        ("failed", "unjudged", "changed"),
        ("failed", "known", "changed"),
        ("failed", None, "changed"),
        (None, "known", "newly judged"),
        (None, "ok", "changed"),
        ("failed", "failed", None),
    ],
)
def test_a_check_moves(before, after, effect):
    base, new = (record(checks={"other": "ok"} | ({"c": state} if state else {})) for state in (before, after))
    assert effects(base, new) == ({"c": effect} if effect else {})


@pytest.mark.parametrize(
    "before, after, effect",
    [
        ("passed", "failed", "regression"),
        ("passed", "error", "regression"),
        ("passed", "skipped", "regression"),
        ("passed", "xfailed", "regression"),
        ("passed", None, "regression"),
        ("skipped", "failed", "newly judged failure"),
        ("skipped", "passed", "newly judged"),
        ("passed", "flaky", "changed"),
        ("failed", "skipped", "changed"),
        ("skipped", None, "changed"),
        ("error", "passed", "fixed"),
    ],
)
def test_a_test_moves(before, after, effect):
    base, new = (record(tests={"other": "passed"} | ({"t": state} if state else {})) for state in (before, after))
    assert effects(base, new) == {"t": effect}


@pytest.mark.parametrize(
    "before, after, effect",
    [
        *(
            ("ok", after, "regression")
            for after in ("failed", "incomplete", "crashed", "timeout", "blocked", "interrupted", "pending")
        ),
        ("failed", "pending", "regression"),
        ("skipped", "failed", "newly judged failure"),
        ("incomplete", "failed", "newly judged failure"),
        ("incomplete", "crashed", "regression"),
        ("incomplete", "ok", "newly judged"),
        ("crashed", "incomplete", "changed"),
        ("failed", "ok", "fixed"),
        ("blocked", "ok", "newly judged"),
        ("failed", "crashed", "changed"),
        ("blocked", "failed", "newly judged failure"),
        ("ok", "skipped", "not compared"),
        ("skipped", "ok", "newly judged"),
    ],
)
def test_a_stage_moves(before, after, effect):
    assert effects(record(before), record(after)) == {"a": effect}


def test_a_stage_that_skips_itself_has_lost_its_evidence():
    assert effects(record(), record("skipped", started=1.0, reason="no GPU")) == {"a": "regression"}


@pytest.mark.parametrize(
    "after, effect", [("skipped", "not compared"), *((s, "regression") for s in ("blocked", "crashed", "failed"))]
)
def test_a_stage_that_reported_nothing_is_one_line(after, effect):
    (change,) = compared(record("failed", checks=MANY | {"bad": "failed"}), record(after)).changes
    assert (change.kind, change.effect) == ("stage", effect)
    assert "301 checks" in change.detail


def test_a_crash_does_not_hide_the_failure_before_it():
    new = record("crashed", checks={"forward/0": "failed"})
    assert effects(record(checks=MANY), new) == {"a": "regression", "forward/0": "regression"}


def test_a_failure_that_the_base_never_reached_is_no_regression_and_does_not_pass():
    base, new = record("crashed", checks={"x": "ok"}), record("failed", checks={"x": "ok", "y": "failed"})
    assert effects(base, new) == {"a": "changed", "y": "newly judged failure"}
    comparison = compared(base, new)
    assert not comparison.regressed and not comparison.passes and verdicts.word(comparison) == "failed"
    assert "no regression" not in verdicts.verdict(comparison)


def test_a_stage_that_fails_only_where_the_base_showed_nothing_has_not_regressed():
    comparison = compared(record(checks={"x": "unjudged"}), record("failed", checks={"x": "failed"}))
    assert not comparison.regressed and not comparison.passes
    assert [each.fate for each in comparison.faults] == ["newly judged"]


def leaving(status, *parts, **fields):
    scope = Scope(planned=3, judged=3 - len(parts), unjudged=dict.fromkeys(parts, "no time"))
    return record(status, scope=scope, **fields)


@pytest.mark.parametrize(
    "before, after, passes",
    [
        (leaving("failed", checks={"x": "failed"}), leaving("incomplete", "a"), False),
        (leaving("failed", checks={"x": "failed"}), leaving("failed", "a", checks={"x": "failed"}), False),
        (leaving("failed", checks={"x": "failed"}), leaving("crashed", checks={"x": "failed"}), False),
        (leaving("incomplete", "a"), leaving("incomplete", "b"), False),
        (leaving("incomplete", "a", "b"), leaving("incomplete", "a"), True),
    ],
)
def test_a_run_that_judged_less_does_not_pass_and_fixes_nothing(before, after, passes):
    comparison = compared(before, after)
    assert comparison.passes == passes and not comparison.having("fixed") and not comparison.faults_that_are("fixed")
    assert not passes or "1 stage incomplete" in verdicts.verdict(comparison)


def test_what_a_narrowed_run_left_out_is_not_fixed():
    whole = record("failed", uses="equivalence", checks={"x": "ok", "y": "failed"})
    narrowed = record(uses="equivalence", checks={"x": "ok"}, settings={"with": {"select": ["x"]}})
    comparison = compared(whole, narrowed)
    assert not comparison.having("fixed") and [each.fate for each in comparison.faults] == ["not checked again"]
    assert "the new run was narrowed (a: selected only x)" in verdicts.verdict(comparison)
    assert effects(narrowed, whole)["y"] == "newly judged failure"


def test_depth_that_the_time_did_not_allow_is_no_regression_but_a_subject_that_is_gone_is():
    def scanned(*names, cut=0):
        return record(uses="scan", checks=dict.fromkeys(names, "ok"), info={"depth": {"run": 9, "planned": 9 + cut}})

    deep = scanned("forward/f/cold/fp32", "forward/f/cold/bf16", "forward/g/cold/fp32")
    expected = {"forward/f/cold/bf16": "not compared", "forward/g/cold/fp32": "regression"}
    assert effects(deep, scanned("forward/f/cold/fp32", cut=5)) == expected
    assert set(effects(deep, scanned("forward/f/cold/fp32")).values()) == {"regression"}


@pytest.mark.parametrize("checks", [{"x": "known"}, {"x": "unjudged"}, {"y": "ok"}])
def test_hiding_a_failure_is_no_fix(checks):
    assert not compared(record("failed", checks={"x": "failed"}), record(checks=checks)).having("fixed")


def test_a_known_regression_shows_why_it_is_known():
    (change,) = compared(record(checks={"x": "ok"}), record(checks={"x": "known"})).changes
    assert (change.after, change.detail) == ("known", "off by 0.5 [known: reported upstream]")


def test_new_known_tests_beyond_those_listed_are_known_too():
    new = record(tests={"old": "passed", "listed": "failed", "unlisted": "failed"})
    new.tests.failures = {"listed": Check(ok=False, known="reported")}
    assert not compared(record(tests={"old": "passed"}), new).regressed


@pytest.mark.parametrize("known", [None, "slightly lossy"])
def test_a_failure_that_changes_kind_is_a_regression(known):
    def run(**failure):
        stage = record(tests={"t.py::test_resume": "failed"})
        stage.tests.failures = {"t.py::test_resume": Check(ok=False, known=known, **failure)}
        return stage

    missed, crashed = run(kind="wrong", detail="assert 1.001 == 1"), run(kind="crashed", detail="died on SIGSEGV")
    (change,) = compared(missed, crashed).changes
    assert change.effect == "regression" and change.after.endswith("(crashed)") and "SIGSEGV" in change.detail
    assert not compared(crashed, crashed).changes
    # Before kinds were stored, only the message told.
    assert compared(run(detail="assert 1.001 == 1"), crashed).regressed
    assert not compared(stored_earlier(run(detail="its process ended: died on SIGSEGV")), crashed).changes


def test_an_unlisted_test_that_starts_to_crash_is_a_regression():
    base, new = (record("failed", tests={"t.py::test_a": "failed"}) for _ in range(2))
    new.tests.kinds = {"t.py::test_a": "hung"}
    assert effects(base, new) == {"t.py::test_a": "regression"}


def test_claims_regress_and_are_fixed():
    assert effects(audit(broken=False), audit())["Resuming is exact"] == "regression"
    assert effects(audit(), audit(broken=False))["Resuming is exact"] == "fixed"


def test_conditions_are_listed_once_with_both_values():
    def run(gpu, steps, sha256, numpy, version, **more):
        machine = MACHINE | {"gpu": gpu}
        installed = {"environment": {"name": "My_Lib"}, "packages": {"my-lib": version, "numpy": numpy, "six": "1"}}
        return results(
            a=record(machine=machine, uses="install", info=installed),
            b=record(machine=machine, settings={"with": {"steps": steps}}, info={"data": {"sha256": sha256}}, **more),
        )

    comparison = compared(run("A", 200, "aa", "1.26", "1"), run("B", 40, "bb", "2.0", "2", stale=True))
    assert {(str(what), *rest) for what, *rest in comparison.differences} == {
        ("gpu", "A", "B", ("a", "b")),
        ("packages", "numpy 1.26", "numpy 2.0", ("a",)),
        ("setting with.steps", "200", "40", ("b",)),
        ("data sha256", "aa", "bb", ("b",)),
        ("record", "current", "stale", ("b",)),
    }
    assert verdicts.verdict(comparison) == "no regression; 1 stale record"
    is_comparable, sentence = verdicts.comparability([comparison])
    assert not is_comparable and "differ in gpu, " in sentence and "Timings from different hardware" in sentence


def test_the_jobs_own_edited_files_and_the_variables_that_differ_are_named():
    def run(files, **variables):
        unchanged = {"same.py": "aa 1", "/site/torch/__init__.py": f"- {len(files)}", "made.bin": f"{len(files)} 1"}
        return record(inputs=Inputs(place="", files=files | unchanged, intermediate=["made.bin"], variables=variables))

    base = run({"k.py": "aa 1", "touched.py": "aa 1"}, MODE="11", HOME="22")
    new = run({"k.py": "bb 1", "touched.py": "aa 2", "conftest.py": "cc 1"}, MODE="unset", HOME="22", OTHER="33")
    comparison = compared(base, new)
    assert [str(each.what) for each in comparison.differences] == ["file conftest.py", "file k.py", "variable MODE"]
    is_comparable, sentence = verdicts.comparability([comparison])
    assert not is_comparable and "the job's own k.py, variable MODE" in sentence
    assert verdicts.verdict(comparison).endswith("the job's own conftest.py, k.py changed")


@pytest.mark.parametrize("value", ["fast", "me:hunter2"])
def test_a_variable_that_one_run_inherited_and_the_other_was_given_differs_only_by_its_value(value):
    def inheriting(signature):
        return record(inputs=Inputs(place="", variables={"MODE": signature}))

    given = record(settings={"env": {"MODE": value}})
    same = inheriting(variables.digest("MODE", value))
    assert not compared(same, given).differences and not compared(given, same).differences
    for signature, before in ((variables.digest("MODE", "slow"), "inherited"), ("unset", "none")):
        assert [each.before for each in compared(inheriting(signature), given).differences] == [before]


def test_a_variable_that_an_earlier_version_stored_plainly_is_compared_and_shown_as_its_digest():
    plain, digested, other = (
        record(settings={"env": {"DB": value}})
        for value in ("me:hunter2", variables.shown("DB", "me:hunter2"), variables.shown("DB", "you"))
    )
    assert not compared(plain, digested).differences
    (difference,) = compared(plain, other).differences
    assert str(difference.what) == "variable DB" and "hunter2" not in difference.before


def test_a_clean_verdict_admits_what_still_fails():
    assert verdicts.verdict(compared(record("failed"), record("failed"))) == "no regression; 1 stage still failing"


def test_hundreds_of_alike_changes_fold_without_hiding_a_lone_one():
    new = record(checks=dict.fromkeys([*MANY, "resume/adamw"], "unjudged"))
    (section,) = changes.sections(compared(record(checks=MANY | {"resume/adamw": "ok"}), new), most=40, alike=4)
    assert [row[1] for row in section.rows[4:]] == ["… 296 more checks in forward", "check resume/adamw"]


def test_a_reorganised_suite_does_not_bury_a_failure():
    base = results(suite=record(tests={f"old{n}.py::t": "passed" for n in range(90)}), b=record(checks={"x": "ok"}))
    new = results(suite=record(tests={f"new{n}.py::t": "passed" for n in range(90)}), b=record(checks={"x": "known"}))
    failing, gone, added = changes.sections(compared(base, new), most=40, alike=4)
    assert [row[-1] for row in failing.rows] == ["1 check: x"]
    assert (gone.rows[-1][1], added.rows[-1][1]) == ("… 80 more", "… 88 more")
    assert verdicts.verdict(compared(base, new)) == "1 new fault, 0 fixed, 0 still there; 90 passing tests gone"


names = st.sampled_from("uvwxyz")
records = st.builds(
    record,
    st.sampled_from(["ok", "incomplete", "failed", "crashed", "timeout", "interrupted"]),
    checks=st.dictionaries(names, st.sampled_from(list(CHECKS))),
    tests=st.none() | st.dictionaries(names, st.sampled_from(["passed", "failed", "skipped", "flaky"]), min_size=1),
    metrics=st.dictionaries(names, st.floats()),
)


@given(records)
def test_a_run_equals_itself(stage):
    comparison = compared(stage, stage)
    assert not comparison.changes
    assert (comparison.unchanged["check"], comparison.unchanged["metric"]) == (len(stage.checks), len(stage.metrics))


@given(records, records)
def test_nothing_that_passed_is_lost_in_a_comparison_that_passes(base, new):
    def shown(stage):
        tests = stage.tests.outcomes() if stage.tests else {}
        return {
            *(("check", name) for name, check in stage.checks.items() if check == CHECKS["ok"]),
            *(("test", name) for name, outcome in tests.items() if outcome in ("passed", "flaky")),
            *(("metric", name) for name in stage.metrics),
            *(["stage"] if stage.status == "ok" else []),
        }

    assert not compared(base, new).passes or shown(base) <= shown(new)
