"""Failing cases decide a comparison, however they were grouped."""

import pytest
from fixtures.cases import NAN, PLAIN, W, X, case, checked
from fixtures.records import compared, record, stored_earlier
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.records.results import Check
from jobrunner.report import changes, verdicts

WIDE, WIDER = (case("sizes", width) for width in (257, 1025))
X_WIDE = case(width=257, layout="strided", layout_of="x")
X_BF16 = case(dtype="bf16", layout="strided", layout_of="x")
POISONED, POISONED_WIDE = (case("poisoned", width, call="poisoned") for width in (96, 257))
OTHER_SEED = {"settings": {"with": {"seed": 1}}}


def word(base, new):
    return verdicts.word(compared(base, new))


@pytest.mark.parametrize("known", [None, "reported"])
@pytest.mark.parametrize(
    "before, after, expected",
    [
        ({X: 1.4, W: None}, {X: 1.4, W: 1.4}, "regression"),
        ({WIDE: None, WIDER: 0.1}, {WIDE: 0.1, WIDER: 0.1}, "regression"),
        ({X: 2e-4}, {X: 4.1e-4}, "regression"),
        ({X: 1.4}, {X: 1000.0}, "regression"),
        ({X: 0.1}, {X: NAN}, "regression"),
        ({X: 0.1}, {X: "crashed"}, "regression"),
        ({X: {"output 0": 0.1}}, {X: {"output 0": 0.1, "output 1": 0.01}}, "regression"),
        ({X: NAN, PLAIN: 0.01}, {X: NAN, PLAIN: 0.1}, "regression"),
        ({PLAIN: NAN, POISONED: NAN, WIDE: None}, {PLAIN: NAN, POISONED: NAN, WIDE: NAN}, "regression"),
        ({X: 2e-4}, {X: 3.9e-4}, "ok"),
        ({X: NAN}, {X: NAN}, "ok"),
        ({X: 1.4, W: 1.4}, {X: 0.1, W: None}, "ok"),
    ],
)
def test_a_new_or_grown_case_is_a_regression_known_or_not(before, after, expected, known):
    assert word(checked(before, known=known), checked(after, known=known)) == expected


def test_a_grown_fault_says_which_case_and_by_how_much():
    comparison = compared(checked({X: 2e-4}), checked({X: 1000.0}))
    assert verdicts.verdict(comparison) == "0 new faults, 1 grown, 0 fixed, 0 still there"
    (section,) = changes.sections(comparison, most=40, alike=4)
    assert "layout_of=x: output was 0.02% off, and is 1,000 times off" in section.rows[0][-1]


@pytest.mark.parametrize(
    "before, after, expected",
    [
        ({X: 1.4}, {X: None, X_WIDE: 1.5}, "ok"),
        ({WIDE: 1.4, X: None}, {WIDE: None, X: None, X_WIDE: 1.5}, "ok"),
        ({X: 1.4}, {X: 1.4, X_BF16: 1.4}, "ok"),
        ({X: 0.01}, {X: 0.01, X_BF16: 1.4}, "failed"),
        ({X: 1.4}, {X: 1.4, W: 1.4}, "failed"),
        ({X: 1.4}, {X: 1.4, X_BF16: "crashed"}, "failed"),
        ({WIDE: 1.4}, {WIDE: 1.4, X: 1.4}, "failed"),
        ({X: None}, {X: None, X_WIDE: 1.4}, "failed"),
    ],
)
def test_a_case_that_the_base_did_not_run_passes_only_if_it_fails_like_an_old_one(before, after, expected):
    comparison = compared(checked(before), checked(after))
    assert verdicts.word(comparison) == expected and "newly judged" in verdicts.verdict(comparison)
    assert compared(checked(before, known="told"), checked(after, known="told")).passes


def test_a_fault_whose_case_was_not_run_again_is_not_fixed():
    comparison = compared(checked({X: 1.4, W: None}), checked({W: None}))
    assert [each.fate for each in comparison.faults] == ["not checked again"] and not comparison.having("fixed")


@pytest.mark.parametrize(
    "after, expected",
    [
        ({POISONED: NAN, POISONED_WIDE: None, PLAIN: 1e37, WIDE: 0.01}, "ok"),
        ({POISONED: NAN, POISONED_WIDE: NAN, PLAIN: 0.8, WIDE: None}, "regression"),
    ],
)
def test_stray_memory_differs_from_run_to_run_unless_it_is_poisoned(after, expected):
    before = {POISONED: NAN, POISONED_WIDE: None, PLAIN: 0.8, WIDE: None}
    as_today = [checked(cases, erratic=cases) for cases in (before, after)]
    for base, new in (as_today, [stored_earlier(checked(cases)) for cases in (before, after)]):
        assert word(base, new) == expected
        assert expected != "ok" or "1 not compared" in verdicts.verdict(compared(base, new))


@pytest.mark.parametrize("after", [{X: 0.5, W: None}, {X: 0.01, W: 0.01}, {X: 0.01, WIDE: 0.01}])
def test_an_erratic_case_excuses_no_steady_one(after):
    base = checked({PLAIN: NAN, X: 0.01, W: None, WIDE: None}, erratic=[PLAIN])
    assert word(base, checked({PLAIN: NAN, **after}, erratic=[PLAIN])) == "regression"


def test_a_huge_error_is_not_erratic_unless_the_checker_says_so():
    assert word(checked({X: 1e7}), checked({X: 1e9})) == "regression"


@pytest.mark.parametrize(
    "errors, expected",
    [((1e-4, 1e-4, 2e-3), "ok"), ((1e-3, 1e-3, 1e-3), "regression"), ((1e-4, 1e-4, 1.0), "regression")],
)
def test_with_another_seed_one_case_may_move_but_not_most_and_not_far(errors, expected):
    base = checked(dict.fromkeys((PLAIN, WIDE, WIDER), 1e-4))
    assert word(base, checked(dict(zip((PLAIN, WIDE, WIDER), errors, strict=True)), **OTHER_SEED)) == expected


def as_stored_earlier(made):
    """With no ids, one error for a check, and an axis less."""
    for check in made.checks.values():
        del check.data["passed"]
        for position, failure in enumerate(check.data.get("failures", [])):
            del failure["id"], failure["where"]["dtype"]
            ((tensor, error),) = failure.pop("errors").items()
            if position == 0:
                check.data |= {"error": error, "worst": {"tensor": tensor}}
    return stored_earlier(made)


@pytest.mark.parametrize(
    "after, expected",
    [({X: 0.01, W: None}, "ok"), ({X: 0.1, W: None}, "regression"), ({X: 0.01, W: 0.01}, "regression")],
)
def test_results_of_an_earlier_version_are_a_base(after, expected):
    before = {X: 0.01, W: None}
    assert word(as_stored_earlier(checked(before)), checked(after)) == expected
    assert word(as_stored_earlier(checked(before)), as_stored_earlier(checked(after))) == expected


def test_the_error_of_a_users_own_check_may_grow():
    base, new = (record(checks={"x": Check(ok=False, known="told", data={"error": e})}) for e in (0.01, 0.5))
    assert compared(base, new).regressed and compared(new, base).passes


@pytest.mark.parametrize(
    "before, after, regressed",
    [
        ("assert 1.001 == 1", "TypeError: no such option", True),
        ("KeyError: 0", "died on SIGSEGV", True),
        ("assert 1.001 == 1", "AssertionError: Tensor-likes are not close", False),
        ("died on SIGSEGV", "died on SIGABRT", False),
        ("off by a little", "KeyError: 0", False),
    ],
)
def test_another_exception_is_another_failure(before, after, regressed):
    base, new = (record("failed", checks={"x": Check(ok=False, detail=detail)}) for detail in (before, after))
    assert compared(base, new).regressed == regressed


def test_a_listed_case_is_compared_by_its_exception_and_not_by_its_words():
    def crashed(**failure):
        return record("failed", checks={"x": Check(ok=False, data={"failures": [{"outcome": "crashed", **failure}]})})

    base = crashed(message="KeyError: 0", exception="KeyError")
    assert compared(base, crashed(message="KeyError: 0", exception="fatal")).regressed
    assert not compared(base, crashed(message="TypeError: 0", exception="KeyError")).regressed
    assert compared(stored_earlier(crashed(message="TypeError: 0")), base).regressed
    assert not compared(stored_earlier(crashed(message="KeyError: 1")), base).regressed


EVERY = [PLAIN, X, W, WIDE, X_WIDE, X_BF16, POISONED]
outcomes = st.dictionaries(st.sampled_from(EVERY), st.sampled_from([None, 1e-4, 0.01, 1.4, NAN, "crashed"]), min_size=1)
groupings = st.fixed_dictionaries(dict.fromkeys(EVERY, st.sampled_from(["a", "b", "c", "forward/f:wrong"])))


@given(outcomes, outcomes, groupings, groupings, st.booleans())
def test_regrouping_changes_no_verdict(before, after, old_keys, new_keys, has_faults):
    plain = compared(checked(before), checked(after))
    base = checked(before, keys=old_keys)
    base.faults = base.faults if has_faults else []
    regrouped = compared(base, checked(after, keys=new_keys))
    assert regrouped.changes == plain.changes and verdicts.word(regrouped) == verdicts.word(plain)
    has_worse_case = any(fate.is_regression for fate in regrouped.cases["a"])
    assert bool(regrouped.faults_that_are("new", "grown")) == has_worse_case


@given(outcomes, outcomes)
def test_a_case_that_did_not_fail_before_never_fails_unsaid(before, after):
    comparison = compared(checked(before), checked(after))
    assert not compared(checked(after), checked(after)).changes
    for key, result in after.items():
        if result is not None and before.get(key) is None:
            assert not comparison.passes or "newly judged" in verdicts.verdict(comparison)
            assert comparison.regressed or key not in before
