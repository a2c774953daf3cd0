"""The job that `jobrunner scan` writes. Running one is tested with the stage."""

import os
from pathlib import Path

import pytest

from jobrunner.base.errors import UserError
from jobrunner.cli import dispatch
from jobrunner.cli.commands import options, run
from jobrunner.sources import index


@pytest.fixture
def scan(tmp_path, monkeypatch):
    """Returns the exit code. What would have run is in `scan.targets`."""

    def load_only(args):
        invoke.targets = options.targets(args)
        return 0

    def invoke(*words):
        return dispatch.main(["scan", *words])

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OUT_DIR", raising=False)
    monkeypatch.setattr(run, "main", load_only)
    monkeypatch.setattr(index, "releases", lambda name: ["1.0", "1.2", "2.0rc1"])
    return invoke


@pytest.mark.parametrize(
    ("words", "version"),
    [
        (["kit"], "1.2"),
        (["kit==1.0"], "1.0"),
        (["kit<1.1"], "1.0"),
        (["kit", "--rev", "0.9"], "0.9"),
        (["--upstream", "kit==1.0"], "1.0"),
    ],
)
def test_the_release_is_pinned_in_a_job_beside_the_results(scan, words, version):
    assert scan(*words) == 0
    (target,) = scan.targets
    assert target.folder == Path("runs/scan-kit", version)
    assert f"upstream: kit=={version}\n" in (target.folder / "job.yaml").read_text()
    assert [step.uses for step in target.audit.steps] == ["install", "scan"]


def test_several_revisions_share_one_job(scan):
    assert scan("--rev", "1.0", "kit", "--out", "out", "--rev", "1.2", "--effort", "quick") == 0
    assert [(str(target.folder), target.audit.upstream.pin) for target in scan.targets] == [
        ("out/1.0", "1.0"),
        ("out/1.2", "1.2"),
    ]
    assert scan.targets[0].audit.steps[1].params["effort"] == "quick"


def test_a_command_keeps_its_words_and_runs_in_the_current_folder(scan):
    assert scan("--package", "kit", "--", "python", "my train.py", "--out", "#1: x", "--", "$HOME") == 0
    audit = scan.targets[0].audit
    (step,) = audit.steps
    assert step.params["run"] == "python 'my train.py' --out '#1: x' -- '$HOME'"
    assert (audit.folder / step.params["directory"]).resolve() == Path.cwd().resolve()


def test_a_command_has_no_limit_but_those_that_are_asked_for(scan):
    assert scan("--package", "kit", "--", "true") == 0
    audit = scan.targets[0].audit
    (step,) = audit.steps
    assert not (audit.job.timeout or step.stage.timeout or step.stage.stall_timeout)
    assert not (step.params.get("record_time") or step.params.get("quiet_time"))
    assert (
        scan("--package", "kit", "--record-time", "2m", "--quiet-time=5", "--keep-recorded-values", "--", "true") == 0
    )
    params = scan.targets[0].audit.steps[0].params
    assert (params["record_time"], params["quiet_time"], params["keep_recorded_values"]) == (120, 5, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "give a library's NAME"),
        (["--package", "kit"], "give a library's NAME"),
        (["--package", "kit", "--"], "no command"),
        (["--package", "kit", "python", "train.py"], "a command goes after --"),
        (["--package", "my-kit", "--", "true"], "as you would import it"),
        (["kit", "--record-time", "soon"], "not a duration"),
        (["kit>9"], "no release that matches"),
        (["kit", "--tests", "absent"], "no folder or archive"),
        (["kit", "--only", "scna"], "scan"),
        (["--package", "kit", "--", "python", "train.py", "hf_0123456789"], "holds a secret"),
    ],
)
def test_a_bad_request_says_why_and_leaves_nothing(scan, capsys, monkeypatch, words, message):
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789")
    assert scan(*words) == 2
    assert message in capsys.readouterr().err
    assert os.listdir() == []


def test_an_edited_job_is_kept_and_an_unedited_one_replaced(scan, capsys):
    job = Path("out/job.yaml")
    assert scan("kit", "--out", "out") == scan("kit", "--out", "out", "--effort", "quick") == 0
    edited = job.read_text().replace("quick", "thorough")
    job.write_text(edited)
    assert scan("kit", "--out", "out") == 2
    assert "jobrunner run out/job.yaml" in capsys.readouterr().err
    assert job.read_text() == edited


def test_a_refused_run_leaves_the_earlier_job(scan, monkeypatch):
    def refuse(args):
        raise UserError("out holds the results of another upstream")

    scan("kit==1.0", "--out", "out")
    monkeypatch.setattr(run, "main", refuse)
    assert scan("kit==1.2", "--out", "out") == 2
    assert "kit==1.0" in Path("out/job.yaml").read_text()
