"""The benchmark of public bugs: its jobs stay valid, and it counts only a real catch."""

import importlib
from pathlib import Path

import pytest

from jobrunner.job import loader
from jobrunner.records.results import Fault, Record, Results

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def outcomes(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("pairs.outcomes")


@pytest.fixture
def catalog(outcomes):
    return importlib.import_module("pairs.catalog")


def test_each_pair_has_a_valid_job_and_each_job_a_pair(catalog):
    job_files = {pair.audits[0].job_file for pair in catalog.all_pairs()}
    assert job_files == set(catalog.FOLDER.glob("*/*.yaml"))
    for job_file in (*job_files, BENCHMARKS / "sound" / "job.yaml"):
        loader.load(str(job_file))


@pytest.mark.parametrize(
    ("broken", "fixed", "fixed_status", "verdict"),
    [
        (["the bug", "another"], ["another"], "failed", "caught"),
        (["the bug"], ["the bug"], "failed", "missed"),
        (["another"], [], "ok", "missed"),
        (["the bug"], [], "timeout", "unfinished"),
    ],
)
def test_a_catch_is_the_bug_on_the_broken_release_alone(
    catalog, outcomes, tmp_path, broken, fixed, fixed_status, verdict
):
    pair = catalog.Pair("pair", "kernels", "library", "job", "1.0", "1.1", "A bug", shows_as="the bug")
    for audit, titles, status in zip(pair.audits, (broken, fixed), ("failed", fixed_status), strict=True):
        faults = [Fault(title=title, key=title, severity="wrong", checks=[]) for title in titles]
        results = Results(job="job", status="failed", stages={"equivalence": Record(status=status, faults=faults)})
        audit.folder(tmp_path).mkdir(parents=True)
        (audit.folder(tmp_path) / "results.json").write_text(results.model_dump_json())
    assert outcomes.outcome(pair, tmp_path, "equivalence").verdict == verdict
