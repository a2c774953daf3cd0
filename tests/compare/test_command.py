import json
import re

import pytest
from fixtures.records import WITHOUT_FAULTS, audit, record, results, save, sketched

from jobrunner.cli.dispatch import main
from jobrunner.records.metrics import Metric
from jobrunner.records.results import UpstreamRecord
from jobrunner.report.revisions import print_comparison

FORMATS = ["table", "markdown", "json", "html", "junit"]


@pytest.fixture
def compare(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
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
        "regression: a → b: 1 new fault, 1 fixed, 0 still there",
        "Runs",
        "New faults (1)",
        "Fixed faults (1)",
        "Differs besides the upstream",
        "Unchanged or within tolerance: 1 stage, 1 check.",
    ]
    assert said.splitlines()[1] == "  Not fully comparable: besides the upstream, the runs differ in settings."


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_names_the_regression_and_sets_the_exit_code(compare, form):
    code, said = compare("good", "bad", "--format", form)
    assert code == 1 and "resume/adamw-24" in said and "1.2e-07" in said and "4.5e-06" in said


def test_each_later_run_is_held_against_the_base(compare):
    code, said = compare("good", "bad", "good", "--format", "json")
    assert code == 1
    assert [each["regressed"] for each in json.loads(said)["comparisons"]] == [True, False]


def test_failed_fixed_and_failed_again_is_a_regression(compare):
    code, said = compare("bad", "good", "bad")
    assert code == 1 and "regression  1.0 → 1.1 (run 3): 2 new faults" in said
    document = json.loads(compare("bad", "good", "bad", "--format", "json")[1])
    assert [each["regressed"] for each in document["steps"]] == [True] and document["regressed"]


def test_the_top_names_versions_hardware_and_dates(compare):
    top = compare("good", "bad")[1].partition("New faults")[0]
    assert "1.0 → 1.1: 2 new faults, 0 fixed, 1 still there" in top and "Comparable:" in top
    assert "gadget==1.1  Card A, 16 cores  torch 2.11.0  2026-12-25 12:00 UTC" in top


def test_runs_of_one_version_are_told_apart_by_commit_or_folder(compare, tmp_path):
    for name, sha in (("cold", "a" * 40), ("warm", "a" * 40), ("next", "b" * 40)):
        made = results(s=record())
        made.upstream, made.sha = UpstreamRecord(spec="./lib", version="2.0"), sha
        (tmp_path / name).mkdir()
        save(tmp_path / name, "results.json", made)
    assert "2.0 (cold) → 2.0 (warm)" in compare("cold", "warm/results.json")[1]
    assert "2.0 (aaaaaaaaaa) → 2.0 (bbbbbbbbbb)" in compare("cold", "next")[1]


def test_changed_numbers_stand_in_the_verdict_and_fail_only_on_request(compare, tmp_path):
    for name, scale in (("a", 1), ("b", 1.05)):
        save(tmp_path, name, results(s=record(sketches=sketched(scale))))
    code, said = compare("a", "b")
    assert code == 0 and said.startswith("changed: a → b: no regression; numbers changed by about 5")
    assert compare("a", "b", "--fail-on", "change")[0] == 1
    assert 'failures="1"' in compare("a", "b", "--fail-on", "change", "--format", "junit")[1]
    code, said = compare("a", "a", "--fail-on", "change")
    assert code == 0 and "no regression; numbers identical" in said


def test_results_without_faults_or_sketches_compare_and_say_so(compare):
    code, said = compare(str(WITHOUT_FAULTS), str(WITHOUT_FAULTS))
    assert code == 0 and "0 new faults, 0 fixed, 7 still there (3 known); numbers " in said


@pytest.mark.parametrize("form", FORMATS)
def test_a_gate_on_change_does_not_pass_when_nothing_could_be_compared(compare, tmp_path, form):
    save(tmp_path, "a", results(s=record(metrics={"step_ms": Metric(value=1, unit="ms")})))
    assert compare("a", "a", "--format", form)[0] == 0
    code, said = compare("a", "a", "--fail-on", "change", "--format", form)
    assert code == 1 and "no numbers could be compared" in said
    assert form != "junit" or 'failures="1"' in said


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_tells_of_a_newly_judged_failure_and_of_a_narrowed_run(compare, tmp_path, form):
    narrowed = record(uses="scan", checks={"x": "ok"}, settings={"with": {"select": ["x"]}})
    save(tmp_path, "a", results(s=narrowed))
    save(tmp_path, "b", results(s=record("failed", uses="scan", checks={"x": "ok", "y": "failed"})))
    code, said = compare("a", "b", "--format", form)
    assert code == 1 and "1 newly judged failure" in said and "selected only x" in said
    assert form != "junit" or 'failures="1"' in said


@pytest.mark.parametrize("name, start", [("c.html", "<!doctype"), ("in/c.md", "## demo"), ("c.txt", "regression")])
def test_a_file_takes_its_format_from_its_ending(compare, tmp_path, name, start):
    save(tmp_path, "good", audit(broken=False).model_copy(update={"stages": {"a": record()}}))
    save(tmp_path, "bad", audit().model_copy(update={"stages": {"a": record("failed")}}))
    code, said = compare("good", "bad", "-o", name)
    assert code == 1 and said.startswith("regression") and said.count("\n") == 2
    assert (tmp_path / name).read_text().startswith(start)


@pytest.mark.parametrize(
    "name, cause", [("bad", "is a results file"), (".", "cannot write"), ("bad/x", "cannot write")]
)
def test_a_bad_output_file_loses_nothing(compare, tmp_path, name, cause):
    before = (tmp_path / "bad").read_bytes()
    code, said = compare("good", "bad", "-o", name)
    assert code == 2 and cause in said and (tmp_path / "bad").read_bytes() == before


def test_a_page_links_to_the_reports_that_the_runs_left(compare, tmp_path):
    for name in ("v 1", "v#2", "v3"):
        (tmp_path / name).mkdir()
        save(tmp_path / name, "results.json", results(s=record()))
    for name in ("v 1", "v#2"):
        (tmp_path / name / "report.html").touch()
    compare("v 1", "v#2", "v3", "-o", "pages/trend.html")
    links = re.findall('href="([^#"].*?)"', (tmp_path / "pages/trend.html").read_text())
    assert links == ["../v%201/report.html", "../v%232/report.html"]


def test_the_summary_goes_to_the_steps_page(compare, tmp_path, monkeypatch):
    page = tmp_path / "step.md"
    page.write_text("earlier")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(page))
    assert compare("good", "bad")[0] == 1
    assert page.read_text().startswith("earlier\n## demo: regression, 1.0 → 1.1: 2 new faults")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path))
    code, said = compare("good", "good")
    assert code == 0 and "summary was not written" in said


def test_set_overrides_direction_and_tolerance(compare, tmp_path):
    for name, value in (("a", 1.0), ("b", 1.5)):
        save(tmp_path, name, results(s=record(metrics={"flash.loss": value})))
    lower = ("--set", "s.metrics.flash.loss.better=lower")
    assert compare("a", "b")[0] == 0
    assert compare("a", "b", *lower)[0] == 1
    assert compare("a", "b", *lower, "--set", "*.metrics.*.loss.tolerance=50%")[0] == 0
    assert compare("a", "b", *lower, "--set", "s.metrics.flash.loss.timing=true")[0] == 0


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
    (tmp_path / "comparison.html").write_text("of an earlier audit")
    assert print_comparison([save(tmp_path, "a", audit()), tmp_path / "lost"], tmp_path) == 2
    assert "lost" in capfd.readouterr().err and not (tmp_path / "comparison.html").exists()
