"""Running a job, and rerunning parts of it."""

import json
import os
import pty
import select
import shlex
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from jobrunner.job.loader import shipped_jobs
from support.workspace import shell


def report(text):
    return f"echo '{text}' >> \"$JOBRUNNER_METRICS\""


def test_a_failure_is_explained_and_its_rerun_command_works(ws):
    ws.job(
        shell("first", "true"),
        shell("second", 'echo "$MODE" >&2; test -e fixed'),
        shell("third", "true", needs="second"),
    )
    assert ws.run("--set", "env.MODE=it's odd") == 1
    assert ws.statuses() == {"first": "ok", "second": "failed", "third": "blocked"}
    assert ws.record("second")["reason"] == "exit code 1: it's odd"
    assert "\x1b" not in ws.output
    printed = shlex.split(ws.output.partition("Rerun ")[2].splitlines()[0])
    ws.write("fixed", "")
    assert ws.cli(*printed[1:]) == 0
    second = ws.record("second")
    assert (second["attempt"], second["stale"], ws.results()["status"]) == (2, False, "failed")
    assert json.loads((ws.folder / "out" / second["history"][0]["record"]).read_text())["exit_code"] == 1


def test_only_runs_what_is_needed_and_says_what_it_left_out(ws):
    ws.job(shell("a", "echo >> ran"), shell("b", "true"), shell("c", "true", needs=["a"]))
    assert ws.run("--only", "c") == 0
    assert ws.statuses() == {"a": "ok", "b": "skipped", "c": "ok"}
    assert "1 of 3 did not run to the end: b (skipped)" in ws.output
    assert ws.run("--resume") == 0
    assert (ws.statuses()["b"], (ws.folder / "ran").read_text()) == ("ok", "\n")


def test_skipping_what_a_stage_needs_blocks_it(ws):
    ws.job(shell("a", "true"), shell("b", "true", needs=["a"]))
    assert ws.run("--skip", "a") == 1
    assert ws.record("b")["reason"] == "needs a, which is skipped"


@pytest.mark.parametrize(
    "options", [["--only", ""], ["--skip", "a"], ["--set", "a"], ["--set", "b.run=x"], ["--onl", "a"]]
)
def test_a_bad_command_line_changes_nothing(ws, options):
    ws.job(shell("a", "true"))
    assert ws.run(*options) == 2
    assert "Traceback" not in ws.output
    assert not (ws.folder / "out").exists()


def test_the_default_folder_and_another_jobs_folder(ws):
    ws.job(shell("a", "true"), name="My audit")
    assert ws.cli("run", "job.yaml") == 0
    ws.job(shell("a", "true"), name="other")
    assert ws.run(out="runs/My-audit/default") == 2
    assert "My audit" in ws.output and "other" in ws.output


def test_a_damaged_results_file_is_left_alone(ws):
    ws.job(shell("a", "true"))
    damaged = ws.write("out/results.json", '{"schema_version": 1, "jo')
    assert ws.run() == 2
    assert damaged.read_text().endswith('"jo')


def test_a_stage_that_leaves_the_job_keeps_its_record(ws):
    ws.job(shell("a", "true"), shell("b", "true"))
    assert ws.run() == 0
    ws.job(shell("a", "true"))
    assert ws.run() == 0
    assert (list(ws.statuses()), ws.results()["removed_stages"]["b"]["status"]) == (["a"], "ok")


def test_metrics_as_scripts_really_write_them(ws):
    rule = {"metrics": {"loss": {"max": 4}}}
    ws.job(
        shell("nested", report('{"val": {"loss": 3}, "ms": [3, 1, 2], "tag": "x"}'), metrics={"val.*": {"max": 4}}),
        shell(
            "logged",
            "printf '50%%\\r[info] SUMMARY {\"loss\": 1}\\r\\nSUMMARY follows\\n'",
            metrics_from="SUMMARY ",
            **rule,
        ),
        shell("rewritten", report('{"loss": 1}') + '; sleep 0.3; echo \'{"loss": 9}\' > "$JOBRUNNER_METRICS"', **rule),
        shell("garbled", report('{"loss": 1}') + "; " + report('{"loss": nan}'), **rule),
        shell("nulled", report('{"loss": 1}') + "; " + report('{"loss": null}'), **rule),
        shell("infinite", report('{"loss": -Infinity}'), **rule),
    )
    assert ws.run() == 1
    assert [name for name, status in ws.statuses().items() if status == "ok"] == ["nested", "logged"]
    assert ws.record("nested")["metrics"]["ms"] == {"value": 2, "better": None, "samples": [3, 1, 2], "reports": 1}
    assert ws.record("rewritten")["reason"] == "loss is 9.0, above its max of 4.0"
    assert "not one JSON object" in ws.record("garbled")["reason"]
    assert ws.metric("infinite", "loss") == "-Infinity"


def test_claims_give_claimed_measured_and_the_verdict(ws):
    claims = [
        {"claim": "small", "claimed": "7", "stage": "a", "metric": "bytes", "max": 7.2},
        {"claim": "tiny", "stage": "a", "metric": "bytes", "max": 5},
        {"claim": "fast", "stage": "a", "metric": "ms", "max": 5},
        {"claim": "right", "stage": "a", "checks": "exact*"},
    ]
    ws.job(shell("a", report('{"bytes": 7.125}')), claims=claims)
    assert ws.run() == 0
    assert [claim["verdict"] for claim in ws.results()["claims"]] == ["holds", "fails", "untested", "untested"]
    assert "tiny: measured 7.125" in ws.output.partition("ok: no fault; 3 claims not confirmed")[2]


def test_a_terminal_gets_live_progress_and_stage_output_stays_text(ws):
    ws.job(
        shell(
            "a",
            report('{"step": 7}')
            + r"; until test -e seen; do sleep 0.02; done; printf '\033]0;title\007[red]x\033[2J\n' >&2; false",
        )
    )
    ours, theirs = pty.openpty()
    ws.env["TERM"] = "xterm"
    runner = ws.spawn(stdout=theirs)
    shown = b""
    while b"step 7" not in shown and select.select([ours], [], [], 60)[0]:
        shown += os.read(ours, 1 << 16)
    ws.write("seen", "")
    assert runner.wait(60) == 1
    while select.select([ours], [], [], 0.1)[0]:
        shown += os.read(ours, 1 << 16)
    assert b"step 7" in shown and b"[red]x" in shown
    assert b"\x1b]0" not in shown and b"\x1b[2J" not in shown


def test_show_prints_one_stage(ws):
    ws.job(shell("a", report('{"error": 1.25e-7}') + "; echo because >&2"))
    assert ws.run() == 0
    assert ws.cli("show", "out", "a") == 0
    assert "1.25e-07" in ws.output and "because" in ws.output
    assert ws.cli("show", "out", "b") == 2


def test_init_writes_a_valid_job_and_never_overwrites(ws):
    assert ws.cli("init") == 0
    assert ws.run("--skip", "env") == 0
    assert ws.cli("init") == 2


def test_the_schema_accepts_every_shipped_job_and_refuses_a_typo(ws):
    assert ws.cli("schema") == 0
    validator = pytest.importorskip("jsonschema").Draft202012Validator(json.loads(ws.output))
    for path in shipped_jobs().values():
        assert [error.message for error in validator.iter_errors(YAML(typ="safe").load(path))] == [], path
    assert not validator.is_valid({"name": "x", "stages": [{"name": "pytest", "with": {"ignor": []}}]})


def test_the_runner_imports_neither_torch_nor_the_jobs_code(ws):
    ws.write("mine.py", "open('imported', 'w')")
    ws.job({"name": "mine", "uses": "mine.py"}, shell("a", "true"))
    script = (
        "import sys; from jobrunner.cli import main\n"
        f"for job in {['job.yaml', *shipped_jobs()]}: assert main(['check', job]) == 0\n"
        "assert main(['run', 'job.yaml', '--only', 'a']) == 0\n"
        "assert not {'torch', 'numpy', 'requests'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ws.folder, env=ws.env, check=True)
    assert not (ws.folder / "imported").exists()
