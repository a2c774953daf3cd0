"""A reproducer sets only those of the job's variables that its fault needs."""

import os
import subprocess
import sys

import pytest

from jobrunner.stages.checker.core.results import Reproducer
from jobrunner.stages.checker.faults import scripts
from jobrunner.stages.shared import needed_variables

JOB = {"TRITON_INTERPRET": "1", "API_KEY": None, "DB_URL": "password=madeUp4711", "FUSE": "1", "MODE": "fast"}


@pytest.fixture
def narrowed(monkeypatch, tmp_path):
    for name, value in JOB.items():
        monkeypatch.setenv(name, value or "madeUpKey")

    def narrow(condition):
        (tmp_path / "lib.py").write_text(f"from os import environ as env\nwrong = {condition}\n")
        opening = scripts.opening("a fault", {"wrong": f"{tmp_path}/lib.py:wrong"})
        script = "\n".join([*(line for line in opening if line != "import torch"), "sys.exit(int(wrong))"])
        trials = []
        return needed_variables.narrowed(Reproducer(script), JOB, lambda: trials.append(1)), len(trials)

    return narrow


def in_a_clean_shell(script, **variables):
    env = {name: value for name, value in os.environ.items() if name not in JOB} | variables
    return subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    "condition, named",
    [
        ("'FUSE' in env", {"FUSE"}),
        ("env.get('MODE') == 'fast' and env.get('FUSE') == '1'", {"MODE", "FUSE"}),
        ("'FUSE' in env or 'TRITON_INTERPRET' in env", {"TRITON_INTERPRET"}),
        ("bool(env['DB_URL'])", {"DB_URL"}),
    ],
)
def test_what_is_needed_is_set(narrowed, condition, named):
    script, _ = narrowed(condition)
    assert {name for name in JOB if name in script} == named and "madeUp" not in script
    assert in_a_clean_shell(script).returncode == 1


def test_a_fault_that_needs_nothing_takes_one_run(narrowed):
    script, trials = narrowed("env.get('DB_URL') != 0")
    assert trials == 1 and "environ" not in script


@pytest.mark.parametrize("name, value", [("API_KEY", "madeUpKey"), ("DB_URL", "password=madeUp4711")])
def test_a_needed_credential_is_only_named(narrowed, name, value):
    script, _ = narrowed(f"env.get({name!r}) == {value!r}")
    without = in_a_clean_shell(script)
    assert "madeUp" not in script and without.returncode == 2 and f"first set {name}" in without.stderr
    assert in_a_clean_shell(script, **{name: value}).returncode == 1


def test_a_script_that_cannot_be_tried_sets_only_torchs_switches(narrowed):
    assert narrowed("False")[0] is None
    script = needed_variables.untried(Reproducer("\n".join(scripts.opening("a fault", {}))), JOB)
    assert "os.environ.update({'TRITON_INTERPRET': '1'})" in script and "API_KEY, DB_URL, FUSE, MODE" in script
    assert "madeUp" not in script


def test_a_switch_that_the_library_reads_on_import_is_found_in_a_real_job(ws):
    ws.write(
        "k.py",
        """
        import os
        FACTOR = 2.1 if os.environ.get("FUSE") else 2
        def plain(x): return x * 2
        def fused(x): return x * FACTOR
        """,
    )
    kernel = {"candidate": "k.py:fused", "reference": "k.py:plain", "inputs": {"x": [48]}, "dtypes": "fp32"}
    settings = {"device": "cpu", "select": "forward/a/sizes/*", "kernels": {"a": kernel}}
    ws.job({"name": "equivalence", "with": settings}, env={"DB_URL": "password=madeUp4711", "FUSE": 1})
    assert ws.run() == 1
    script = ws.artifact("equivalence", ".py").read_text()
    assert "os.environ.update({'FUSE': '1'})" in script and "DB_URL" not in script
