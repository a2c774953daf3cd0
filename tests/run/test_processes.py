"""Process trees, deadlines and signals, with real processes."""

import os
import signal
import subprocess

import pytest

from jobrunner.base import tree
from support.workspace import eventually, is_running, shell

ESCAPERS = {
    "session": "setsid bash -c 'echo $$ > session; exec sleep 300' &",
    "double_fork": "(bash -c 'echo $$ > double_fork; exec sleep 300' >/dev/null 2>&1 &);",
    "deaf": "setsid bash -c 'trap \"\" TERM; echo $$ > deaf; while :; do sleep 0.1; done' &",
    "stopped": "setsid bash -c 'echo $$ > stopped; kill -STOP $$' &",
}
ESCAPE = " ".join(ESCAPERS.values()) + "".join(f" until test -s {name}; do sleep 0.02; done;" for name in ESCAPERS)
OVERSTAY = "echo >> hours; sleep 300"


def survivors(ws):
    return [name for name in ESCAPERS if is_running(ws.pid(name))]


@pytest.mark.parametrize(("ending", "status"), [("true", "ok"), ("kill -KILL $$", "crashed"), (OVERSTAY, "timeout")])
def test_no_descendant_outlives_its_stage(ws, ending, status):
    gone = "; ".join(f"if kill -0 $(cat {name}); then exit 1; fi" for name in ESCAPERS)
    bystander = subprocess.Popen(["sleep", "300"])
    ws.let_stages_move_the_clock()
    try:
        ws.job(shell("a", f"{ESCAPE} {ending}", timeout="30m"), shell("after", gone))
        ws.run()
        assert ws.statuses() == {"a": status, "after": "ok"}
        assert bystander.poll() is None
    finally:
        bystander.kill()
        bystander.wait()


def test_a_killed_runner_leaves_no_process_and_loses_no_report(ws):
    reports = "echo '{\"loss\": 2}' >> $JOBRUNNER_METRICS; echo said >&2; echo $JOBRUNNER_SCRATCH > scratch;"
    ws.job(shell("a", "true"), shell("b", f"{reports} {ESCAPE} sleep 300"))
    runner = ws.spawn(start_new_session=True)
    assert len(survivors(ws)) == len(ESCAPERS)
    assert eventually((ws.folder / "out/stages/b/1/reports.jsonl").exists)
    assert ws.cli("show", "out") == 0 and "running" in ws.output
    os.killpg(runner.pid, signal.SIGKILL)
    runner.wait()
    assert eventually(lambda: not survivors(ws))
    assert eventually(lambda: not os.path.exists((ws.folder / "scratch").read_text().strip()))
    assert ws.cli("show", "out") == 0 and "running" not in ws.output and "interrupted" in ws.output
    assert ws.run("--only", "a") == 0
    assert (ws.statuses()["b"], ws.metric("b", "loss"), ws.record("b")["stderr"]) == ("interrupted", 2, "said\n")
    assert ws.results()["status"] == "interrupted"


@pytest.mark.parametrize(
    "report", ["ctx.check('sum', False, 'is off')", "emit('fault', title='sum is off', severity='wrong', checks=[])"]
)
def test_what_a_stage_has_found_is_in_the_results_before_it_ends(ws, report):
    ws.write(
        "slow.py",
        f"""
        import time
        from jobrunner.sdk.events import emit

        def run(params, ctx):
            ctx.metric("loss", 9)
            ctx.check("mean", True)
            ctx.check("max", False)
            {report}
            time.sleep(300)
        """,
    )
    claims = [
        {"claim": "means are right", "stage": "a", "checks": "mean"},
        {"claim": "the loss falls", "stage": "a", "metric": "loss", "max": 1},
    ]
    ws.job({"name": "a", "uses": "slow.py", "known": {"max": "expected"}}, claims=claims)
    runner = ws.spawn(start_new_session=True)
    try:
        assert eventually((ws.folder / "out/results.json").exists)
        assert eventually(lambda: len(ws.record("a").get("faults", [])) == 2)
    finally:
        os.killpg(runner.pid, signal.SIGKILL)
        runner.wait()
    assert {fault["known"] for fault in ws.record("a")["faults"]} == {None, "expected"}
    assert [claim["verdict"] for claim in ws.results()["claims"]] == ["untested", "untested"]
    assert eventually(lambda: ws.cli("show", "out") == 0 and "interrupted" in ws.output)
    assert "is off" in ws.output


def test_a_killed_supervisor_costs_only_its_stage(ws):
    ws.job(shell("a", f"{ESCAPE} kill -KILL $PPID; sleep 300"), shell("b", "true"))
    assert ws.run() == 1
    assert (ws.statuses(), survivors(ws)) == ({"a": "crashed", "b": "ok"}, [])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_saves_first_and_a_stage_that_traps_it_is_not_ok(ws, number):
    script = "test -e pid && exit; trap 'echo saved; exit 0' TERM; echo $$ > pid; sleep 300 & wait"
    ws.job(shell("a", script, retries=3), shell("b", "true"))
    runner = ws.spawn(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    ws.pid("pid")
    runner.send_signal(number)
    assert runner.wait(60) == 128 + number
    assert (ws.statuses(), ws.log("a")) == ({"a": "interrupted", "b": "pending"}, "saved\n")
    assert ws.run("--resume") == 0


def test_a_stall_saves_every_threads_stack_in_every_process(ws):
    ws.write(
        "stuck.py",
        """
        import multiprocessing, threading, time

        def in_thread(ready): ready.set(); time.sleep(300)
        def in_worker(ready): ready.set(); time.sleep(300)

        def pass_hours(count):
            with open("hours", "a") as hours:
                hours.write(count * "\\n")

        def run(params, ctx):
            forking = multiprocessing.get_context("fork")
            for start, target in ((forking.Process, in_worker), (threading.Thread, in_thread)):
                ready = forking.Event()
                start(target=target, args=[ready]).start()
                ready.wait()
            journal = ctx.out.with_name("reports.jsonl")
            for step in range(505, 508):  # three hours in all, but never two without progress
                pass_hours(1)
                ctx.progress(step=step, allocated=123)
                ctx.info(f"seen {step}", True)
                while not (journal.exists() and f"seen {step}" in journal.read_text()):
                    time.sleep(0.02)
                time.sleep(0.2)  # for the runner to look at the clock
            pass_hours(2)
            time.sleep(300)
        """,
    )
    ws.write("script.py", "import os, time\ndef in_script(): os.system('echo >> hours'); time.sleep(300)\nin_script()")
    ws.let_stages_move_the_clock()
    ws.job(
        {"name": "a", "uses": "stuck.py", "stall_timeout": "90m"},
        shell("b", "python script.py | cat", stall_timeout="30m"),
    )
    assert ws.run() == 1
    assert ws.statuses() == {"a": "timeout", "b": "timeout"}
    assert "step 507, allocated 123" in ws.record("a")["reason"]
    stacks = ws.artifact("a", "stacks.txt").read_text()
    assert "in in_thread" in stacks and "in in_worker" in stacks
    assert "in in_script" in ws.record("b")["stacks"]


def test_the_deadline_stops_a_stage_and_blocks_the_rest(ws):
    ws.let_stages_move_the_clock()
    ws.job(shell("a", OVERSTAY, retries=2), shell("b", "true"), timeout="30m")
    assert ws.run() == 1
    assert (ws.statuses(), ws.record("a")["attempt"]) == ({"a": "timeout", "b": "blocked"}, 1)


def test_usual_causes_come_with_their_remedy(ws):
    said = {
        "torch.OutOfMemoryError: CUDA out of memory. Tried": "smaller batch",
        "RuntimeError: Triton Error [CUDA]: out of memory": "smaller batch",
        "RuntimeError: CUDA error: an illegal memory access was encountered": "compute-sanitizer",
        "OSError: [Errno 28] No space left on device": "free some",
    }
    stages = [shell(f"s{i}", f"echo '{text}' >&2; false") for i, text in enumerate(said)]
    ws.job(*stages, shell("killed", "bash -c 'kill -KILL $$'; true"), shell("typo", "no-such-program"))
    assert ws.run() == 1
    for index, remedy in enumerate(said.values()):
        assert remedy in ws.record(f"s{index}")["reason"]
    assert (ws.record("killed")["signal"], "OOM" in ws.record("killed")["reason"]) == ("SIGKILL", True)
    assert "'no-such-program' was not found" in ws.record("typo")["reason"]


def test_it_works_as_pid_1_of_an_unprivileged_namespace(ws):
    container = ["unshare", "--user", "--map-user=1000", "--map-group=1000", "--pid", "--fork", "--mount-proc"]
    if subprocess.run(["env", *container, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    gone = "; ".join(f"test ! -e /proc/$(cat {name})" for name in ESCAPERS)
    ws.job(shell("a", f"{ESCAPE} test $(id -u) = 1000"), shell("b", gone), shell("c", "kill -TERM 1; sleep 300"))
    assert ws.run(prefix=container) == 128 + signal.SIGTERM
    assert ws.statuses() == {"a": "ok", "b": "ok", "c": "interrupted"}


@pytest.mark.parametrize("changed", ["TMPDIR", "JOBRUNNER_CACHE"])
def test_the_next_run_removes_what_a_killed_one_left_and_nothing_else(ws, tmp_path_factory, changed):
    temporary = tmp_path_factory.mktemp("temporary")
    ws.env["TMPDIR"] = str(temporary)
    (temporary / "jobrunner-notes").mkdir()
    (temporary / "jobrunner-on-another-node").mkdir()
    (temporary / "jobrunner-on-another-node/scratch.lock").write_text("another-node")
    ws.job(shell("a", 'test -z "$NAME" && exit; touch $JOBRUNNER_SCRATCH/$NAME.pt; echo $$ > $NAME; sleep 300'))
    runners = {}
    try:
        for name in ("alive", "killed"):
            ws.env["NAME"] = name
            runners[name] = ws.spawn(out=f"out-{name}")
            ws.pid(name)
        family = [runners["killed"].pid, *tree.descendants(runners["killed"].pid)]
        tree.send(family, signal.SIGSTOP)
        tree.send(family, signal.SIGKILL)
        assert eventually(lambda: not any(map(is_running, family)))
        assert len(list(temporary.rglob("*.pt"))) == 2
        ws.env |= {"NAME": "", changed: str(tmp_path_factory.mktemp("other"))}
        assert ws.run() == 0
        assert [path.name for path in temporary.rglob("*.pt")] == ["alive.pt"]
    finally:
        for runner in runners.values():
            runner.terminate()
            runner.wait()
    assert sorted(os.listdir(temporary)) == ["jobrunner-notes", "jobrunner-on-another-node"]
