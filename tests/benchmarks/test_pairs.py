"""The benchmark of public bugs: its jobs stay valid, it counts only a real catch, and it repeats no run."""

import importlib
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from jobrunner.job import loader
from jobrunner.records.metrics import Metric
from jobrunner.records.results import Check, Fault, Record, Results

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def outcomes(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("pairs.outcomes")


@pytest.fixture
def catalog(outcomes):
    return importlib.import_module("pairs.catalog")


@pytest.fixture
def runs(outcomes):
    return importlib.import_module("pairs.runs")


@pytest.fixture
def judge(catalog, outcomes, tmp_path):
    """The outcome of a pair whose two runs left these records."""
    pair = catalog.Pair("pair", "kernels", "lib", "job", "1.0", "1.1", "A bug", shows_as="bug", scan_shows_as="bug")

    def outcome(method, broken, fixed):
        for audit, record in zip(pair.audits, (broken, fixed), strict=True):
            folder = audit.folder(tmp_path / method)
            folder.mkdir(parents=True)
            results = Results(job="job", status="failed", stages={catalog.STAGES[method]: record})
            (folder / "results.json").write_text(results.model_dump_json())
        return outcomes.outcome(pair, tmp_path, method)

    return outcome


def with_faults(titles, status="failed", **fields):
    faults = [Fault(title=title, key=title, severity="wrong", checks=[]) for title in titles]
    return Record(status=status, faults=faults, **fields)


def scanned(titles, cases_cut=0):
    depth = {"run": 10, "planned": 10 + cases_cut}
    return with_faults(titles, uses="scan", metrics={"functions_checked": Metric(value=1)}, info={"depth": depth})


def test_each_pair_has_a_valid_job_and_each_job_a_pair(catalog):
    job_files = {pair.audits[0].job_file for pair in catalog.all_pairs()}
    assert job_files == set(catalog.FOLDER.glob("*/*.yaml"))
    for job_file in (*job_files, BENCHMARKS / "sound" / "job.yaml", BENCHMARKS / "baseline.yaml"):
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
def test_a_catch_is_the_bug_on_the_broken_release_alone(judge, broken, fixed, fixed_status, verdict):
    assert judge("check", with_faults(broken), with_faults(fixed, fixed_status)).verdict == verdict


@pytest.mark.parametrize(
    ("broken", "verdict"),
    [
        (scanned(["the bug"], 3), "caught"),
        (scanned([]), "missed"),
        (scanned([], 3), "cut short"),
        (with_faults([], reason="nothing was seen: the workload made no call to a kernel"), "no kernel seen"),
        (with_faults([], reason="nothing was seen: the command exited with code 1"), "not checked"),
    ],
)
def test_a_scan_misses_only_what_it_checked_in_full(judge, broken, verdict):
    assert judge("scan", broken, scanned([])).verdict == verdict


@pytest.mark.parametrize(
    ("broken", "fixed", "verdict", "alarms"),
    [
        ({"outputs": False, "gradcheck": False}, {"outputs": True, "gradcheck": False}, "caught", 1),
        ({"outputs": True, "gradcheck": False}, {"outputs": True, "gradcheck": False}, "missed", 1),
        ({"outputs": True, "gradcheck": False}, {"outputs": True}, "missed", 0),
        ({"outputs": True}, {"outputs": False}, "missed", 1),
    ],
)
def test_the_baseline_catches_with_a_test_that_only_the_fixed_release_passes(judge, broken, fixed, verdict, alarms):
    records = [
        Record(status="failed", checks={name: Check(ok=ok) for name, ok in tests.items()}) for tests in (broken, fixed)
    ]
    outcome = judge("baseline", *records)
    assert (outcome.verdict, len(outcome.remaining)) == (verdict, alarms)


def slightly_off(x):
    return x.square() * 1.0001


def half_the_gradient(x):
    return x * x.detach()


def refuses_float64(x):
    if x.dtype == torch.float64:
        raise TypeError("no float64")
    return x.square()


def overwrites_its_input(x):
    return x.mul_(2).square() / 4


@pytest.mark.parametrize(
    ("candidate", "failing", "runs_gradcheck"),
    [
        (overwrites_its_input, set(), True),
        (slightly_off, {"outputs", "gradients"}, True),
        (half_the_gradient, {"gradients", "gradients_loosely", "gradcheck"}, True),
        (refuses_float64, set(), False),
    ],
)
def test_the_baseline_fails_the_tests_that_a_kernel_deserves(outcomes, candidate, failing, runs_gradcheck):
    baseline, checks = importlib.import_module("baseline"), {}
    ctx = SimpleNamespace(check=lambda name, ok, detail="": checks.update({name: ok}), note=print)

    def make_call():
        return (torch.randn(4, 5, requires_grad=True),), {}

    baseline.compare(candidate, torch.square, make_call, "cpu", ctx)
    baseline.gradcheck(candidate, make_call, "cpu", ctx)
    assert {name for name, ok in checks.items() if not ok} == failing
    assert ("gradcheck" in checks) == runs_gradcheck


def test_each_run_is_made_once_the_longest_first_and_the_huge_ones_in_turn(catalog, runs):
    pairs = [pair for pair in catalog.all_pairs() if pair.gpu]
    batches = runs.batches(runs.plan(pairs, list(catalog.STAGES)))
    made = [(run.method, run.audit) for batch in batches for run in batch]
    needed = {(method, audit) for pair in pairs for method in pair.methods for audit in pair.audits}
    assert sorted(made) == sorted(needed)
    assert batches[0][0].audit.job == "causal_conv1d"
    assert [[run.audit.job for run in batch] for batch in batches if len(batch) > 1] == [
        ["rms_norm", "rms_norm", "split", "split"]
    ]


def test_a_setting_reaches_only_its_own_stage_and_overrides_the_workers(catalog, runs, tmp_path):
    run = runs.Run("scan", catalog.all_pairs()[0].audits[0])
    arguments = runs.arguments(run, tmp_path, 2, ["equivalence.timeout=1m", "scan.with.workers=3", "timeout=2m"])
    settings = [argument.removeprefix("--set=") for argument in arguments if argument.startswith("--set=")]
    assert settings == ["scan.with.workers=2", "scan.with.workers=3", "timeout=2m"]
