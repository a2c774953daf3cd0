"""What a stage's Python used counts wherever it lies, and so do the variables that the stage names or reads."""

import json
import os
import shutil

import pytest

from jobrunner.job import loader
from jobrunner.records import reading
from jobrunner.run.staleness import stale_stages
from support.workspace import Workspace, shell

# Every path is computed, and lies beyond the watched folders.
PRELUDE = "import glob, os, pathlib, subprocess; far = pathlib.Path(os.getcwd()).parents[1] / 'far'\n"
SCRIPTS = {
    "reads": "(far / 'settings.json').read_text(); open(far / 'train.log').read()",
    "forks": "if not os.fork(): (far / 'by_child').read_text(); os.kill(os.getpid(), 9)\nos.wait()",
    "probes": "import tempfile; tempfile.TemporaryFile(dir=far)\n"
    "assert not (far / 'override.cfg').exists() and os.path.isfile('flag')",
    "tries": "try: open('local.cfg')\nexcept OSError: pass\ntry: import speedups\nexcept ImportError: pass",
    "globs": "glob.glob(f'{far}/shards/*.bin'); list(far.glob('parts/*.txt')); os.listdir(far / 'listed')",
    "caches": "c = far / 'cached'\ntry: c.read_text()\nexcept OSError: c.write_text('1'); c.read_text()",
    "starts": "subprocess.run(['cat', far / 'argument'])",
    "linked": "(far / 'current' / 'data').read_text()",
    "package": "import sys; sys.path.append(f'{far}/lib/site-packages'); import kit.used, single",
    "data_set": "[path.read_bytes() for path in far.glob('private/*/patient*.dat')]",
    "state": "n = far / 'count'; n.write_text(n.read_text() + '1'); m = far / 'made'; m.write_text(''); m.read_text()",
    "variable": "os.path.isfile(os.getenv('MO' + 'DE')); os.environ.get('UN' + 'SET'); os.environ['API_' + 'TOKEN']",
    "copies": "subprocess.run(['true'], env={**os.environ}); os.environ.copy(); list(os.environ.items())",
    "from_copy": "copy = dict(os.environ); copy['FLAVOUR']",
}
FILES = [
    *("settings.json", "train.log", "by_child", "neighbour", "count", "own_path", "argument", "v1/data", "v2/data"),
    *("shards/1.bin", "parts/1.txt", "listed/1", "lib/site-packages/single.py"),
    *(f"lib/site-packages/kit/{name}.py" for name in ("__init__", "used", "unused")),
    *(f"private/ward{index % 60}/patient{index}.dat" for index in range(300)),
    "private/ward0/unread.dat",
]
INHERITED = {
    "MODE": "very-private",
    "API_TOKEN": "first",
    "FLAVOUR": "a",
    "UNRELATED": "a",
    "SIZE": "1",
    "INDEX": "http://me:first-password@127.0.0.1/",
    "SLURM_JOB_ID": "1",
}


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    root = tmp_path_factory.mktemp("python")
    ws = Workspace(root / "project/job")
    ws.env |= INHERITED
    for name in FILES:
        ws.write(root / "far" / name, "")
    (root / "far/current").symlink_to("v1")
    for name, script in SCRIPTS.items():
        ws.write(f"{name}.py", PRELUDE + script)
    ws.write("flag", "")
    ws.write("own_path.py", PRELUDE + "(far / ('own' + '_path')).read_text()")
    ws.write("inner.sh", 'echo "${DEPTH:-1}" $INDEX; printenv WIDTH || echo $((SIZE + 1)); [ ! -f extra.sh ]')
    ws.job(
        *(shell(name, f"python {name}.py") for name in SCRIPTS),
        shell("own_path", "PYTHONPATH=src python own_path.py"),
        shell(
            "shell", 'bash inner.sh; echo "$PWD $SLURM_JOB_ID $TERM $TMPDIR $HOSTNAME $HOME $OURS"', env={"OURS": "1"}
        ),
    )
    assert ws.run() == 0
    return ws


@pytest.fixture
def stale(audit, monkeypatch):
    for name, value in audit.env.items():
        monkeypatch.setenv(name, value)
    return lambda folder=audit.folder: set(
        stale_stages(loader.load(str(folder / "job.yaml")), reading.read(folder / "out"))
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("settings.json", "reads"),
        ("train.log", "reads"),
        ("by_child", "forks"),
        ("override.cfg", "probes"),
        ("../project/job/local.cfg", "tries"),
        ("../project/job/speedups.py", "tries"),
        ("../project/job/extra.sh", "shell"),
        ("shards/2.bin", "globs"),
        ("parts/2.txt", "globs"),
        ("listed/2", "globs"),
        ("v1/data", "linked"),
        ("lib/site-packages/kit/used.py", "package"),
        ("lib/site-packages/single.py", "package"),
        ("private/ward7/patient67.dat", "data_set"),
        ("private/ward7/patient999.dat", "data_set"),
        ("count", "state"),
        ("cached", "caches"),
        ("argument", "starts"),
        ("own_path", "own_path"),
        *((name, "") for name in ("neighbour", "new", "made", "v2/data", "shards/1.bin", "shards/notes.txt")),
        *((name, "") for name in ("lib/site-packages/kit/unused.py", "private/ward0/unread.dat")),
        *((f"../project/job/{name}", "") for name in ("flag", "new.py", "notes.md")),
    ],
)
def test_an_edit_makes_exactly_its_users_stale(audit, stale, name, expected):
    path = audit.folder.parents[1] / "far" / name
    before = (path.read_bytes(), path.stat()) if path.exists() else None
    path.write_text("# edited")
    try:
        assert stale() == set(expected.split())
    finally:
        if before:
            path.write_bytes(before[0])
            os.utime(path, ns=(before[1].st_atime_ns, before[1].st_mtime_ns))
        else:
            path.unlink()
    assert stale() == set()


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("MODE", "other", "variable"),
        ("MODE", None, "variable"),
        ("UNSET", "", "variable"),
        ("API_TOKEN", None, "variable"),
        ("FLAVOUR", "b", "from_copy"),
        *((name, "2", "shell") for name in ("DEPTH", "WIDTH", "SIZE", "INDEX")),
        ("INDEX", "http://me:renewed-password@127.0.0.1/", ""),
        *((name, "2", "") for name in ("API_TOKEN", "UNRELATED", "OURS", "SLURM_JOB_ID", "TERM", "PWD", "HOSTNAME")),
    ],
)
def test_a_variable_makes_exactly_its_users_stale(stale, monkeypatch, name, value, expected):
    monkeypatch.delenv(name) if value is None else monkeypatch.setenv(name, value)
    assert stale() == set(expected.split())


def test_elsewhere_only_the_variables_that_describe_the_machine_may_differ(audit, stale, monkeypatch):
    moved = shutil.copytree(audit.folder, audit.folder.with_name("moved"))
    monkeypatch.setenv("HOME", "/nonexistent")
    monkeypatch.setenv("LD_LIBRARY_PATH", "/nonexistent")
    assert "shell" in stale() and stale(moved) == set()
    monkeypatch.setenv("MODE", "other")
    assert stale(moved) == {"variable"}


def test_results_hold_no_inherited_value_and_no_list_of_a_data_sets_files(audit):
    text = json.dumps(audit.results())
    assert "very-private" not in text and "patient1" not in text and "ward1" not in text
    variables = audit.record("variable")["inputs"]["variables"]
    assert (variables["API_TOKEN"], variables["UNSET"]) == ("set", "unset")


def test_pytest_depends_on_its_tests_and_settings_and_not_on_what_lies_beside_them(ws):
    ws.write("test_a.py", "def test_a(): pass")
    neighbours = [ws.write(f"docs/{index}/page.py", "") for index in range(120)]
    ws.job(shell("a", "pytest -q -p no:cacheprovider"))
    assert ws.run() == 0
    neighbours[0].rename(ws.folder / "docs/renamed.py")
    assert ws.run("--resume") == 0 and ws.record("a")["attempt"] == 1
    ws.write("docs/conftest.py", "")
    assert ws.run("--resume") == 0 and ws.record("a")["attempt"] == 2


def test_torch_compiles_as_before_and_its_checkpoints_and_switches_are_followed(ws):
    ws.write(
        "train.py",
        """
        import os, torch
        def step(x):
            return x * 2 if os.environ.get("DOU" + "BLE") else x + 1
        x = torch.load("last.pt") if os.path.getsize("last.pt") else torch.ones(1)
        open("last.pt").close()
        torch.save(torch.compile(step, backend="eager", fullgraph=True)(x), "last.pt")
        """,
    )
    ws.write("last.pt", "")
    ws.job(shell("a", "python train.py"), shell("b", "true"))
    assert ws.run() == 0
    assert not ws.record("a")["stale"] and ws.record("a")["inputs"]["variables"]["DOUBLE"] == "unset"
    ws.run("--only", "b")
    assert not ws.record("a")["stale"]
    ws.env["TORCH_CUDNN_V8_API_DISABLED"] = "1"
    ws.run("--only", "b")
    assert ws.record("a")["stale"]
