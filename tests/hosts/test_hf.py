"""The real huggingface_hub client, against a server that runs what it is sent."""

import json
import os
import signal
import subprocess

import pytest

from hosts.doubles.hub import TOKEN
from support.workspace import COMMAND, eventually, shell

SUBMIT = ("submit", "job.yaml", "--on", "hf", "--flavor", "h200", "--out", "out")
AWKWARD = """it's "$(touch hacked)" `x` %j é"""


@pytest.fixture(params=["locked", "oldest"])
def either_client(request, ws, hub):
    if request.param == "oldest":
        if not (folder := os.environ.get("JOBRUNNER_TEST_OLD_HUB")):
            pytest.skip("JOBRUNNER_TEST_OLD_HUB does not name a `pip install --target` of huggingface_hub 1.33")
        assert any(name.startswith("huggingface_hub-1.33.") for name in os.listdir(folder))
        ws.env["PYTHONPATH"] = folder


def has_started(hub, stage):
    def check():
        container = hub.jobs and hub.jobs[-1].container
        return container and any((container.root / "out/snapshots").glob("*")) and stage in saved(container)

    def saved(container):
        try:
            stages = json.loads((container.root / "out/results.json").read_text())["stages"]
        except (OSError, ValueError):
            return []
        return [name for name, record in stages.items() if record["status"] == "running"]

    return eventually(check, 120)


def spawn(ws, *args):
    return subprocess.Popen(
        [*COMMAND, *args], cwd=ws.folder, env=ws.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def test_audit_comes_home_through_a_lost_answer_a_long_wait_and_dropped_logs(ws, hub, either_client):
    hub.loses_answers, hub.scheduling_polls, hub.cut_logs, hub.outages = True, 5, 2, 2
    ws.env |= {"API_KEY": "a-secret-of-the-job", "UNLISTED": "stays here"}
    ws.write(".env", "PASSWORD=1")
    ws.write("tool.sh", "#!/bin/sh\necho from the tool\n").chmod(0o755)
    script = './tool.sh; echo "$WORD|${UNLISTED-unset}|${HF_TOKEN-unset}|$API_KEY|${#API_KEY}"; test ! -e .env'
    ws.job(
        shell("first", f"{script}; head -c 7000000 /dev/zero > $JOBRUNNER_OUT/large.bin"),
        shell("second", "exit 5"),
        timeout="45m",
        secrets=["API_KEY"],
    )

    assert ws.cli(*SUBMIT, "--set", f"env.WORD={AWKWARD}") == 1

    (job,) = hub.jobs
    assert ws.statuses() == {"first": "ok", "second": "failed"}
    assert ws.log("first") == f"from the tool\n{AWKWARD}|unset|unset|***|19\n"
    assert ws.artifact("first", "large.bin").stat().st_size == 7_000_000
    assert job.spec["timeoutSeconds"] == 55 * 60
    assert job.spec.pop("secrets") == {"API_KEY": "a-secret-of-the-job"}
    assert "a-secret" not in json.dumps(job.spec) + ws.output
    assert "up to $4.59" in ws.output
    assert "is not sent again" in ws.output and "waiting: SCHEDULING" in ws.output
    assert (hub.cut_logs, hub.outages) == (0, 0)
    assert ws.output.count("[1/2] first: started") == ws.output.count("[2/2] second: failed") == 1
    assert "@@" not in ws.output and "rebuilt" not in ws.output
    assert "Results: out/results.json" in ws.output
    assert ws.record("second")["rerun"].startswith("jobrunner submit job.yaml")
    assert ws.cli("fetch", "out") == 1
    assert ws.cli("logs", "out") == 0 and "[2/2] second: failed" in ws.output


def test_results_are_rebuilt_from_the_log_alone(ws, hub, either_client):
    hub.lands = lambda name: False
    ws.job(shell("only", "echo hello; head -c 300000 /dev/urandom > $JOBRUNNER_OUT/noise.bin"), timeout=60)

    assert ws.cli(*SUBMIT) == 0

    assert "rebuilt from the log" in ws.output
    assert ws.log("only") == "hello\n" and (ws.folder / "out/report.html").exists()
    assert ws.artifact("only", "noise.bin").stat().st_size == 300_000
    assert max(map(len, hub.jobs[0].container.lines)) < 16 << 10


def test_hosts_timeout_keeps_finished_stages(ws, hub, either_client):
    ws.job(shell("quick", "echo done"), shell("slow", "sleep 600"), timeout="1h")
    submit = spawn(ws, *SUBMIT)
    assert has_started(hub, "slow")
    hub.time_out(hub.jobs[0])
    output = submit.communicate(timeout=120)[0]

    assert submit.returncode == 3
    assert "Job timeout" in output and "--resume" in output
    assert ws.record("quick")["status"] == "ok" and ws.log("quick") == "done\n"
    assert ws.cli("show", "out") == 0 and "1 of 2 did not run to the end" in ws.output


def test_error_before_the_audit_is_not_hidden_by_earlier_results(ws, hub, either_client):
    ws.job(shell("only", "true"), timeout=60)
    assert ws.run() == 0
    before = ws.results()
    hub.image_env = {"PIP_CONSTRAINT": "no-such-file.txt"}

    assert ws.cli(*SUBMIT) == 3

    assert "dependencies could not be installed" in ws.output and "it left no results" in ws.output
    assert "Results are in" not in ws.output
    assert ws.results() == before


def test_ctrl_c_leaves_the_job_and_says_so(ws, hub, either_client):
    hub.scheduling_polls = 10**6
    ws.job(shell("only", "true"), timeout=60)
    submit = spawn(ws, *SUBMIT)
    assert eventually(lambda: hub.jobs and hub.jobs[0].polls, 120)
    submit.send_signal(signal.SIGINT)
    output = submit.communicate(timeout=60)[0]

    assert submit.returncode == 130
    assert "still being billed" in output and "jobrunner cancel out" in output
    assert ws.cli(*SUBMIT) == 2 and "nothing was submitted" in ws.output
    assert ws.cli("cancel", "out") == 0 and "CANCELED" in ws.output
    assert len(hub.jobs) == 1


def test_cancel_then_resume_in_a_new_container(ws, hub, tmp_path_factory):
    outside, gate = tmp_path_factory.mktemp("out side"), tmp_path_factory.mktemp("gate") / "open"
    (outside / "helper.py").write_text("WORD = 'imported'\n")
    (outside / "mine.py").write_text("import helper\ndef run(params, ctx): ctx.check(helper.WORD, True)\n")
    ws.job(
        {"name": "install"},
        {"name": "mine", "uses": "unused.py"},
        shell("slow", f"python -c 'import gadget'; test -e {gate} || sleep 600"),
        upstream=ws.library(),
        timeout="1h",
    )
    options = (*SUBMIT, "--set", f"mine.uses={outside / 'mine.py'}")
    assert ws.cli(*options, "--detach") == 0
    assert ws.cli("status", "out") == 0 and "running (RUNNING)" in ws.output
    assert has_started(hub, "slow"), hub.jobs[0].container.lines
    assert ws.cli("cancel", "out") == 0
    assert ws.statuses() == {"install": "ok", "mine": "ok", "slow": "interrupted"}
    assert ws.results()["upstream"]["spec"] == str(ws.folder / "lib")
    gate.touch()

    assert ws.cli(*options, "--resume") == 0

    records = ws.results()["stages"]
    assert {name: record["attempt"] for name, record in records.items()} == {"install": 2, "mine": 1, "slow": 2}
    assert records["mine"]["checks"]["imported"]["ok"] and not records["mine"]["stale"]
    assert (ws.folder / "out" / records["slow"]["history"][0]["record"]).exists()


def test_an_incomplete_audit_exits_1_and_resume_runs_that_stage_again(ws, hub, tmp_path_factory):
    known = tmp_path_factory.mktemp("elsewhere") / "known.yaml"
    known.write_text("partly: {old: reported}\n")
    ws.write(
        "partly.py",
        """
        import os
        def run(params, ctx):
            ctx.plan("first", "second")
            ctx.check("old", False)
            ctx.judged(*os.environ["JUDGED"].split())
        """,
    )
    ws.job(shell("whole", "true"), {"name": "partly", "uses": "partly.py"}, timeout=600)
    hub.image_env = {"JUDGED": "first"}

    assert ws.cli(*SUBMIT, "--set", f"known={known}") == 1

    assert ws.statuses() == {"whole": "ok", "partly": "incomplete"}
    assert ws.cli("status", "out") == 0 and "the audit's status is incomplete" in ws.output
    assert ws.cli("fetch", "out") == 1
    hub.image_env = {"JUDGED": "first second"}
    assert ws.cli(*SUBMIT, "--set", f"known={known}", "--resume") == 0
    assert [ws.record(stage)["attempt"] for stage in ("whole", "partly")] == [1, 2]


def test_results_of_a_local_run_made_meanwhile_are_kept(ws, hub):
    ws.job(shell("only", "echo $WHERE"), timeout=60)
    ws.env["WHERE"], hub.image_env = "here", {"WHERE": "there"}
    assert ws.cli(*SUBMIT, "--detach") == 0
    assert ws.run() == 0

    assert ws.cli("fetch", "out") == 0

    assert ws.log("only") == "here\n"
    assert ws.log("only", out=f"out/{hub.jobs[0].spec['labels']['name']}") == "there\n"


def test_repeating_the_command_fetches_a_finished_job_instead_of_paying_again(ws, hub):
    ws.job(shell("only", "true"), timeout=60)
    assert ws.cli(*SUBMIT, "--detach") == 0
    assert eventually(lambda: ws.cli("status", "out") == 0 and "ended (COMPLETED)" in ws.output, 120)

    assert ws.cli(*SUBMIT) == 2

    assert "have just come home" in ws.output
    assert len(hub.jobs) == 1 and ws.statuses() == {"only": "ok"}


def test_quota_that_stops_the_second_revision_names_the_first(ws, hub):
    hub.scheduling_polls, hub.quota, hub.refusal = 10**6, 1, (429, "Too many jobs")
    ws.job(shell("only", "true"), timeout=60, upstream="gadget==1")

    assert ws.cli(*SUBMIT, "--rev", "1", "--rev", "2") == 3

    assert "2 jobs of at most 11m00s: up to $1.84" in ws.output and "a quota is used up" in ws.output
    assert ws.output.count("still being billed") == 1 and ws.output.endswith("jobrunner cancel out/1\n")
    assert ws.cli("cancel", "out") == 0 and hub.jobs[0].verdict == {"stage": "CANCELED"}


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        ("flavor", "no 'h100'; did you mean 'h200'?"),
        ("login", "not logged in to Hugging Face"),
        ("token", "hf auth login"),
        ("credit", "(402 Pre-paid credit balance is insufficient); add credit"),
        ("public", "the bucket ada/jobrunner is public"),
    ],
)
def test_refusal_is_one_sentence(ws, hub, trouble, said):
    ws.job(shell("only", "true"), timeout=60)
    hub.is_private = trouble != "public"
    hub.refusal = (402, "Pre-paid credit balance is insufficient") if trouble == "credit" else None
    ws.env["HF_TOKEN"] = {"login": "", "token": "hf_expired"}.get(trouble, TOKEN)

    assert ws.cli(*SUBMIT, *(["--flavor", "h100"] if trouble == "flavor" else [])) == 2

    assert said in ws.output.splitlines()[-1] and "Traceback" not in ws.output
    assert not hub.jobs and not (ws.folder / "out/submission.json").exists()


def test_an_organisation_is_billed_and_its_job_is_found_again(ws, hub, either_client):
    hub.scheduling_polls, hub.loses_answers = 10**6, True
    ws.job(shell("only", "true"), timeout=60)
    assert ws.cli(*SUBMIT, "--namespace", "strangers") == 2
    assert "in that namespace" in ws.output and not hub.jobs

    assert ws.cli(*SUBMIT, "--namespace", "lab", "--detach") == 0

    (job,) = hub.jobs
    assert "billed to lab" in ws.output
    assert (job.namespace, {volume["source"] for volume in job.spec["volumes"]}) == ("lab", {"lab/jobrunner"})
    assert ws.cli("cancel", "out") == 0 and job.verdict == {"stage": "CANCELED"}


def test_fetched_results_are_enough_to_reproduce_the_audit(ws, hub):
    ws.library("audit/lib")
    ws.write("audit/lib/.gitignore", "# hidden, and so not sent\n")
    ws.write("sibling/mine.py", "import gadget\ndef run(params, ctx): ctx.metric('size', len(open('x.txt').read()))\n")
    ws.write("audit/x.txt", "data")
    stages = "[{name: install}, {name: mine, uses: ../sibling/mine.py}]"
    ws.write("audit/job.yaml", f"name: demo\ntimeout: 5m\nupstream: ./lib\nstages: {stages}\n")
    assert ws.cli("submit", "audit/job.yaml", *SUBMIT[2:]) == 0
    (ws.folder / "sibling/mine.py").unlink()

    assert ws.cli("reproduce", "out") == 0

    assert str(ws.folder / "audit/x.txt") in ws.output
