import json

import pytest
from fixtures.records import audit, record, results, save

from jobrunner.cli.commands.compare import print_comparison
from jobrunner.cli.dispatch import main


@pytest.fixture
def compare(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    save(tmp_path, "good", audit(broken=False))
    save(tmp_path, "bad", audit())

    def call(*args):
        code = main(["compare", *args])
        return code, "".join(capfd.readouterr())

    return call


def test_the_verdict_comes_first_and_the_unchanged_is_one_line(compare, tmp_path):
    base = record(checks={"breaks": "ok", "mends": "known", "same": "ok"}, settings={"timeout": 5})
    save(tmp_path, "a", results(s=base))
    save(tmp_path, "b", results(s=record(checks={"breaks": "known", "mends": "ok", "same": "ok"})))
    code, said = compare("a", "b")
    assert code == 1
    assert [line for line in said.splitlines() if line[:1].strip()] == [
        "regression  a → b: 1 regression, 1 fixed, 1 difference besides the upstream",
        "Differs besides the upstream",
        "Regressions (1)",
        "Fixed (1)",
        "Unchanged or within tolerance: 1 stage, 1 check.",
    ]


@pytest.mark.parametrize("form", ["table", "markdown", "json", "html", "junit"])
def test_every_format_names_the_regression_and_sets_the_exit_code(compare, form):
    code, said = compare("good", "bad", "--format", form)
    assert code == 1 and "resume/adamw-24" in said and "1.2e-07" in said and "4.5e-06" in said


def test_each_later_run_is_held_against_the_base(compare):
    code, said = compare("good", "bad", "good", "--format", "json")
    assert code == 1
    assert [each["regressed"] for each in json.loads(said)["comparisons"]] == [True, False]
    assert compare("bad", "good", "bad")[0] == 0


def test_set_overrides_direction_and_tolerance(compare, tmp_path):
    for name, value in (("a", 1.0), ("b", 1.5)):
        save(tmp_path, name, results(s=record(metrics={"flash.loss": value})))
    lower = ("--set", "s.metrics.flash.loss.better=lower")
    assert compare("a", "b")[0] == 0
    assert compare("a", "b", *lower)[0] == 1
    assert compare("a", "b", *lower, "--set", "*.metrics.*.loss.tolerance=50%")[0] == 0


@pytest.mark.parametrize(
    "assignment, cause",
    [
        ("error=5%", "write STAGE.metrics"),
        ("equivalence.metrics.eror.tolerance=5%", "did you mean 'equivalence.metrics.error'"),
        ("equivalence.metrics.error.tolerance=-1", "not a tolerance"),
        ("equivalence.metrics.error.better=up", "lower or higher"),
    ],
)
def test_a_bad_override_is_refused(compare, assignment, cause):
    code, said = compare("good", "bad", "--set", assignment)
    assert code == 2 and cause in said


def test_runs_with_nothing_in_common_are_not_called_clean(compare, tmp_path):
    save(tmp_path, "a", results(x=record(), y=record("skipped")))
    save(tmp_path, "b", results(x=record("skipped"), y=record()))
    code, said = compare("a", "b")
    assert code == 2 and "nothing to compare" in said


def test_print_comparison_reports_a_missing_run(tmp_path, capfd):
    assert print_comparison([save(tmp_path, "a", audit()), tmp_path / "lost"]) == 2
    assert "lost" in capfd.readouterr().err
