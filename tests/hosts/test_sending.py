"""What is sent, what is not, and what is refused before anything is."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.cli import dispatch
from jobrunner.hosts import bundle, order, packing, submission
from jobrunner.hosts.backends import slurm
from jobrunner.hosts.backends.base import BUNDLE
from jobrunner.hosts.remote import boot
from jobrunner.job import fingerprint, loader
from jobrunner.sources import archives
from support.packages import commit_all
from support.workspace import shell

HOSTS = {
    "hf": ["--flavor=h200"],
    "docker": [],
    "slurm": [],
    "sky": ["--flavor=H100:1", "--bucket=gs://results"],
}


@pytest.fixture
def arrive(ws, tmp_path_factory, monkeypatch):
    """Submits to a folder: returns the audit as a container would see it, and the bundle's names."""
    monkeypatch.chdir(ws.folder)

    def arrive(job, *options):
        home = tmp_path_factory.mktemp("container")
        names = []

        def unpack(self, request, text):
            names.extend(zipfile.ZipFile(request.scratch / BUNDLE).namelist())
            boot.unpack(request.scratch / BUNDLE, home)
            return {}

        monkeypatch.setattr("jobrunner.hosts.backends.docker.Docker.prepare", unpack)
        monkeypatch.setattr(submission, "start", lambda *_: None)
        assert dispatch.main(["submit", job, "--on=docker", "--detach", "--out=out", *options]) == 0
        ordered = order.loads((home / order.FILE_NAME).read_text())
        return ordered.audit(ordered.revisions[0], home / "files"), names

    return arrive


def sent(audit):
    return {path.relative_to(audit.folder).as_posix() for path in audit.folder.rglob("*") if not path.is_dir()}


def test_hidden_ignored_and_generated_files_stay_here(ws, arrive, capsys):
    ws.write(".git/HEAD", "")
    ws.write(".gitignore", "*.ckpt\n!keep.ckpt\nscratch/\n")
    for name in (".env", "a.ckpt", "keep.ckpt", "scratch/x", "env/pyvenv.cfg", "sub/no.txt", "sub/yes.txt", "sub/.key"):
        ws.write(f"audit/{name}", "")
    ws.write("audit/sub/.gitignore", "no.txt\n")
    ws.write("audit/job.yaml", "name: x\nstages: [{name: a, run: 'true'}]")
    (ws.folder / "audit/inside").symlink_to("sub/yes.txt")
    (ws.folder / "audit/outside").symlink_to(ws.write("private.txt", "mine"))

    audit, _ = arrive("audit/job.yaml")

    assert sent(audit) == {"job.yaml", "keep.ckpt", "sub/yes.txt", "inside"}
    assert (audit.folder / "inside").readlink() == Path("sub/yes.txt")
    output = capsys.readouterr().out
    assert "audit/keep.ckpt (0 B)" in output and "audit/.env (hidden)" in output and "audit/a.ckpt (ignored)" in output


def test_job_in_an_ignored_folder_is_sent_whole(ws, arrive):
    ws.write(".git/HEAD", "")
    ws.write(".gitignore", "scratch/\n")
    ws.write("scratch/job.yaml", "name: x\nstages: [{name: a, run: 'true'}]")
    ws.write("scratch/notes.txt", "")
    assert sent(arrive("scratch/job.yaml")[0]) == {"job.yaml", "notes.txt"}


def test_named_files_are_sent_and_spelled_alike_in_every_container(ws, arrive):
    ws.write(".gitignore", "*.whl\n")
    ws.write("the wheels/a-1-py3-none-any.whl", "A")
    ws.write("tools/train.py", "import shared")
    ws.write("tools/shared.py", "")
    ws.write("tools/unrelated.py", "")
    stages = [{"name": "install"}, shell("old", "python ../tools/train.py")]
    ws.library()
    ws.write("audit/job.yaml", json.dumps({"name": "x", "upstream": "../lib", "stages": stages}))
    first, second = (arrive("audit/job.yaml", "--set", "install.with.wheels=the wheels/*.whl")[0] for _ in "12")

    assert first.steps[0].params["wheels"] == ["../the wheels/*.whl"]
    assert (first.folder / "../the wheels/a-1-py3-none-any.whl").read_text() == "A"
    assert {path.name for path in (first.folder / "../tools").iterdir()} == {"train.py", "shared.py"}
    assert first.upstream.spec == str(ws.folder / "lib") != first.upstream.location
    assert Path(first.upstream.location, "gadget/__init__.py").exists()
    assert fingerprint.fingerprints(first, "digest") == fingerprint.fingerprints(second, "digest")


def test_only_paths_are_respelled(ws, arrive):
    ws.write("job [1]/a.whl", "")
    install = {"name": "install", "with": {"wheels": [".", "*.whl"], "requirements": ["six"], "imports": ["gadget"]}}
    ws.write("job [1]/job.yaml", json.dumps({"name": "x", "upstream": "gadget==1", "stages": [install]}))
    (step,) = arrive("job [1]/job.yaml")[0].steps
    assert step.params == loader.load("job [1]/job.yaml").steps[0].params
    assert len(step.mentions.files) == 2


@pytest.mark.parametrize("name", ["audit/known.yaml", "audit/.known.yaml", "elsewhere/known.yaml"])
def test_the_file_of_known_faults_arrives_wherever_it_lies(ws, arrive, name):
    known = ws.write(name, "a: {old: reported}\n")
    ws.write("audit/job.yaml", "name: x\nstages: [{name: a, run: 'true'}]")
    here = loader.load("audit/job.yaml", [f"known={name}"])

    there, _ = arrive("audit/job.yaml", "--set", f"known={name}")

    assert there.known_file != known and there.known_file.read_text() == known.read_text()
    assert "old" in there.steps[0].stage.known and there.steps[0].stage.known == here.steps[0].stage.known


def test_a_checkout_arrives_with_its_nearest_tag_and_no_history(ws, arrive):
    ws.write("lib/pyproject.toml", "[tool.setuptools_scm]\n")
    commit = commit_all(ws.folder / "lib", tag="v1.2")
    ws.write("audit/job.yaml", "name: x\nupstream: ../lib\nstages: [{name: install}]")
    expected = f"node: {commit}\ndescribe-name: v1.2-0-g{commit[:7]}"

    archives.extract(Path(arrive("audit/job.yaml", "--rev", commit)[0].upstream.location), ws.folder / "unpacked")
    assert (ws.folder / "unpacked/.git_archival.txt").read_text() == f"{expected}\n"

    ws.write("lib/pyproject.toml", "[tool.setuptools_scm]\n# edited\n")
    folder = Path(arrive("audit/job.yaml")[0].upstream.location)
    assert (folder / ".git_archival.txt").read_text() == f"{expected}\n".replace("-0-g", "-1-g")
    assert not (folder / ".git").exists()


def test_a_working_folder_arrives_as_one(ws, arrive):
    ws.write("project/train.sh", "")
    scan = {"name": "scan", "with": {"run": "bash train.sh", "directory": "../project"}}
    ws.write("audit/job.yaml", json.dumps({"name": "x", "stages": [scan]}))
    (folder,) = arrive("audit/job.yaml")[0].steps[0].mentions.working_folders
    assert (folder / "train.sh").exists() and not folder.samefile(ws.folder / "project")


@pytest.mark.parametrize("job", loader.shipped_jobs())
def test_shipped_job_arrives_as_it_left(arrive, job):
    here = loader.load(job)
    there, names = arrive(job)
    assert there.job == here.job and there.upstream == here.upstream
    assert fingerprint.fingerprints(there, None) == fingerprint.fingerprints(here, None)
    assert {"jobrunner/constraints.txt", "jobrunner/stages/env/__init__.py", "__main__.py"} <= set(names)


def test_neither_torch_nor_our_own_name_is_installed():
    names = bundle.requirements()
    assert "pydantic" in names and not any(word in names for word in ("torch", "jobrunner", "ruff"))


def test_oversized_bundle_is_refused_by_its_largest_file(ws):
    ws.job(shell("a", "true"))
    with (ws.folder / "weights.bin").open("wb") as file:
        file.truncate(packing.MOST_BYTES)
    assert ws.cli("submit", "job.yaml", "--on=docker", "--dry-run") == 2
    assert "weights.bin" in ws.output and ".gitignore" in ws.output


@pytest.mark.parametrize("host", HOSTS)
def test_dry_run_needs_no_tool_shows_no_secret_and_writes_nothing(ws, host):
    ws.job(shell("a", "true"), timeout="30m", secrets=["KEY", "TYPED", "HF_TOKEN"])
    ws.env |= {"PATH": "/nowhere", "KEY": "hush-one", "HF_TOKEN": "hush-two"}
    secrets = ["--set", "env.TYPED=hush-three", "--upstream", f"git+https://me:hush-four@example.org/x@{'a' * 40}"]

    assert ws.cli("submit", "job.yaml", "--on", host, *HOSTS[host], *secrets, "--dry-run") == 0

    assert "hush" not in ws.output
    expected = {"hf": '"timeout": 2400', "docker": "--env=KEY", "slurm": "--time=33", "sky": '"down": true'}
    assert expected[host] in ws.output
    assert not (ws.folder / "runs").exists()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--on=docker"], "`docker` is not on PATH"),
        (["--on=slurm", "--set=timeout=1h"], "`squeue` is not on PATH"),
        (["--on=sky", *HOSTS["sky"], "--set=timeout=1h"], "`sky` is not on PATH"),
        (["--on=sky", "--flavor=H100", "--bucket=s3://a/b", "--set=timeout=1h"], "should be s3://<name>"),
        (["--on=slurm"], "add --set timeout=1h"),
        (["--on=hf"], "needs --flavor"),
        (["--on=slurm", "--image=x"], "--image means nothing with --on slurm"),
        (["--on=docker", "--out=other"], "holds the results of another on no upstream"),
    ],
)
def test_refusals(ws, monkeypatch, capsys, options, said):
    ws.job(shell("a", "true"))
    ws.write("other/results.json", '{"schema_version": 1, "job": "another"}')
    monkeypatch.chdir(ws.folder)
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.delenv("OUT_DIR", raising=False)
    assert dispatch.main(["submit", "job.yaml", *options]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_any_path_reaches_the_batch_scripts_python_as_text(name):
    spool = Path("/", name)
    script = slurm.script(spool).replace(sys.executable, "printf '%s\\0'", 1)
    words = subprocess.check_output(["/bin/sh", "-c", script], env={"SLURM_ARRAY_TASK_ID": "3"}).split(b"\0")
    assert words[-4:] == [str(spool).encode(), b"3", b"0", b""]


def test_order_keeps_what_was_typed(ws, arrive):
    ws.write("mine.py", "")
    ws.write("job.yaml", "name: x\nstages: [{name: a, uses: mine.py, timeout: 1m, with: {version: 3.10, rate: 1e-3}}]")
    here = loader.load("job.yaml")
    (step,) = arrive("job.yaml")[0].steps
    assert (step.stage.params, step.params) == ({"version": "3.10", "rate": "1e-3"}, {"version": 3.1, "rate": 0.001})
    assert step.stage == here.steps[0].stage
