"""A fault's rank, reach and location, and a kernel's sensitivity, in every format."""

import pytest
from fixtures.records import record, results, save, series
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.cli.dispatch import main
from jobrunner.records.recipe import StageRecipe
from jobrunner.records.results import Fault, Scope
from jobrunner.report import facts, faults, unchecked
from support import rendering

WORST_FIRST = [
    Fault(title=f"fault{number}", key=str(number), severity=severity, reach=reach, checks=[f"check{number}"])
    for number, (severity, reach) in enumerate(
        [
            ("wrong", "common"),
            ("crash", "common"),
            ("wrong", "rare"),
            ("crash", "rare"),
            ("contract", "common"),
            ("contract", "rare"),
        ]
    )
]


def one_in_each_stage(every):
    return results(
        **{f"s{each.key}": record("failed", faults=[each], checks={each.checks[0]: "failed"}) for each in every}
    )


@given(st.permutations(WORST_FIRST))
def test_the_order_does_not_depend_on_which_stage_found_a_fault(shuffled):
    made = one_in_each_stage(shuffled)
    assert [each.fault for each in faults.ranked(made)] == WORST_FIRST
    (comparison,) = series(results(), made).comparisons
    assert [each.fault for each in comparison.faults] == WORST_FIRST


@pytest.mark.parametrize(
    "command",
    [
        "show NEW",
        "show NEW s2",
        *(f"report NEW --format {form}" for form in ("html", "markdown", "junit", "issue")),
        "compare BASE NEW",
        *(f"compare BASE NEW --format {form}" for form in ("html", "markdown", "junit", "json")),
    ],
)
def test_every_format_gives_the_location_and_marks_only_rare_faults(tmp_path, capfd, command):
    base = save(tmp_path, "base.json", results(s2=record(checks={"check2": "ok"})))
    for reach in ("common", "rare"):
        fault = WORST_FIRST[2].model_copy(update={"reach": reach, "location": "gadget/norm.py:41"})
        files = {"BASE": base, "NEW": save(tmp_path, "new.json", one_in_each_stage([fault]))}
        main([str(files.get(word, word)) for word in command.split()])
        said = capfd.readouterr().out
        assert "gadget/norm.py:41" in said and ("(rare)" in said or '"rare"' in said) == (reach == "rare")


def test_sensitivity_is_shown_only_for_subjects_that_passed():
    errors = {"fp32": 9e-06, "bf16": 0.021}
    stage = record(
        "failed",
        uses="equivalence",
        checks={"forward/rms/cold/fp32": "ok", "forward/rms2/cold/fp32": "failed", "backward/gelu/cold/fp32": "known"},
        scope=Scope(planned=5, judged=4, unjudged={"rope": "no time"}),
        info={"sensitivity": {**dict.fromkeys(("rms", "rms2", "gelu", "rope"), errors), "silu": {"fp32": "NaN"}}},
    )
    phrase = "would have seen an error of 0.0009% in fp32, 2.1% in bf16"
    made = results(a=stage)
    for said in (rendering.shown(made, "a"), rendering.comment(made), rendering.page(made)):
        assert said.count("would have seen") == 1 and phrase in said


@pytest.mark.parametrize(
    ("scanned", "location", "version"),
    [
        (["big_gadget.ops"], None, "big-gadget 2.1"),
        (["checkout"], "checkout/norm.py:4", "checkout (local code)"),
        ([], "big_gadget/norm.py:4", "big-gadget 2.1"),
        ([], "norm.py:4", ""),
    ],
)
def test_without_an_install_a_card_still_names_the_code_that_was_checked(scanned, location, version):
    recipe = StageRecipe(packages={"big-gadget": "2.1", "other": "1"})
    stage = record(uses="scan" if scanned else "equivalence", settings={"with": {"packages": scanned}}, recipe=recipe)
    stage.machine = {}
    assert facts.libraries(results(only=stage), stage, location) == version


def test_modules_that_a_diff_could_not_match_are_among_what_was_left_unchecked():
    def totals(unmatched):
        return unchecked.totals(results(diff=record(uses="diff", info={"unmatched": {"a": unmatched, "b": []}})))

    assert totals([]) == {}
    assert totals(["Net.layers.*.mlp"])["Modules"].endswith("Net.layers.*.mlp")


@pytest.mark.parametrize(("uses", "check"), [("train", "finished"), ("memory", "finished"), ("memory", "fits")])
@pytest.mark.parametrize("state", ["failed", "known"])
def test_an_arm_that_broke_off_is_among_what_was_left_unchecked(uses, check, state):
    def totals(state):
        checks = {f"ref.{check}": "ok", "ref.no_leak": "failed", f"v1.2.{check}": state}
        return unchecked.totals(results(stage=record(uses=uses, checks=checks, scope=Scope(planned=2, judged=2))))

    assert totals("ok") == {}
    assert totals(state)["Stopped"].startswith("1 of 2 ") and totals(state)["Stopped"].endswith(": v1.2")


@pytest.mark.parametrize(("severity", "is_said"), [("wrong", True), ("crash", False)])
def test_after_a_crash_it_is_not_said_that_all_was_checked(tmp_path, capsys, severity, is_said):
    found = Fault(title="it fails", severity=severity, checks=["a"])
    stage = record("failed", checks={"a": "failed"}, faults=[found], only_faults=True)
    assert main(["show", str(save(tmp_path, "out", results(stage=stage)))]) == 0
    assert ("Nothing that was planned" in capsys.readouterr().out) == is_said
