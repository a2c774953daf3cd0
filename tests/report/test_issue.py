"""What is sent upstream."""

import subprocess
import sys
from pathlib import Path

import pytest
from fixtures.records import REPRODUCER, audit, record, results, save

from jobrunner.base.paths import without_paths
from jobrunner.cli.dispatch import main
from jobrunner.records.results import Fault


@pytest.fixture
def issue(tmp_path, capfd):
    folder = tmp_path / "my audits" / "out"
    (folder / REPRODUCER).parent.mkdir(parents=True)
    script = f'import sys\nsys.path.insert(0, "{folder.parent}")\nimport kernels\nsys.exit(kernels.WRONG)\n'
    (folder / REPRODUCER).write_text(script)

    def write(*options, made=None):
        save(folder, "results.json", made or audit())
        code = main(["report", str(folder), "--format", "issue", *options])
        return code, "".join(capfd.readouterr())

    return write


def test_an_issue_has_the_effect_versions_hardware_and_no_path(issue, tmp_path):
    code, said = issue()
    assert code == 0 and said.startswith("# 2 faults in 1.1")
    for text in ("nothing is raised", "Card A", "2.11.0", "one parameter of 33", 'File "gadget/load.py"'):
        assert text in said
    for text in (tmp_path.name, "audits", "/home/", "huge gradients", "jobrunner run"):
        assert text not in said


def test_the_pasted_reproducer_runs_beside_the_users_files(issue, tmp_path):
    _, said = issue("--fault", "1")
    assert said.startswith("# after a resume") and "loading a state" not in said
    (tmp_path / "kernels.py").write_text("WRONG = 7")
    script = said.partition("```python\n")[2].partition("```")[0]
    assert subprocess.run([sys.executable, "-P", "-c", script], cwd=tmp_path).returncode == 7


def test_the_issue_names_the_data_that_the_reproducer_reads(issue):
    made = audit()
    made.stages["equivalence"].artifacts += [REPRODUCER.replace(".py", ".pt"), REPRODUCER.replace(".py", "_2.pt")]
    assert "Save it as resume.py, beside resume.pt, which" in issue(made=made)[1]


def test_a_fault_that_is_not_there_is_refused(issue):
    code, said = issue("--fault", "4")
    assert code == 2 and "the run has 3 faults" in said
    assert issue(made=results(a=record()))[1].startswith("# No fault to report")


@pytest.mark.parametrize("name", ["../private.py", "link.py", "missing.py", "\0"])
def test_only_a_file_in_the_results_folder_is_pasted(issue, tmp_path, name):
    (tmp_path / "my audits/private.py").write_text("not for the tracker")
    (tmp_path / "my audits/out/link.py").symlink_to("../private.py")
    made = results(a=record("failed", faults=[Fault(title="t", severity="wrong", checks=[], reproducer=name)]))
    code, said = issue(made=made)
    assert code == 0 and "not for the tracker" not in said and "is not shown" in said


@pytest.mark.parametrize(
    "text, public",
    [
        ('File "/home/al/my job/kernels.py", line 3', 'File "kernels.py", line 3'),
        ("/c/venv/lib/python3.12/site-packages/lib/ops/norm.py:12: in f", "lib/ops/norm.py:12: in f"),
        ('File "/usr/lib/python3.11/json/decoder.py"', 'File "json/decoder.py"'),
        ("../../../home/al/job/k.py:3: KeyError", "k.py:3: KeyError"),
        ("no such file: /home/al/data/x.bin.", "no such file: x.bin."),
        ("in /home/my al/job/k.py and ~/job/k.py", "in k.py and k.py"),
        ("sys.path[:0] = ['/home/al.smith', '/audit']", "sys.path[:0] = ['.', '.']"),
        ('"PYTHONPATH": "/home/al/a:/home/al/b"', '"PYTHONPATH": ".:."'),
        ('load("/home/al/job/k.py:fused")', 'load("k.py:fused")'),
        ("gcc -I/home/al/include file:///home/al/x.c", "gcc -I. x.c"),
    ],
)
def test_paths_are_taken_out(text, public):
    assert without_paths(text, [Path("/home/my al")]) == public


@pytest.mark.parametrize(
    "text",
    [
        "#!/usr/bin/env python",
        "y = (a - b).norm()/b.norm()/2 + x / y / z + n//2//3",
        "forward/layer_norm/sizes/fp32, */norm/sizes/*",
        "https://example.org/a/b.html and tests/unit/test_a.py::test_b",
        'name.split("/") + "/".join(parts); open("/dev/null")',
    ],
)
def test_what_is_no_local_path_stays(text):
    assert without_paths(text) == text
