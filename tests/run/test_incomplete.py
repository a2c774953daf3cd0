"""A stage is ok only if it judged what it set out to, and a rerun that is cut short hides nothing."""

import signal

from support.workspace import eventually, shell

FORMATS = ("markdown", "html", "junit", "issue")


def every_format(ws, folder="out"):
    for command in (["show"], *(["report", "--format", name] for name in FORMATS)):
        assert ws.cli(*command, folder) == 0
        yield ws.output


def test_a_part_that_was_planned_and_not_judged_is_incomplete(ws):
    ws.write(
        "stage.py",
        """
        import os
        def run(params, ctx):
            ctx.plan("cpu", "gpu", "tpu")
            ctx.check("sum", True)
            ctx.judged("cpu")
            if os.path.exists("../more"):
                return ctx.judged("gpu", "tpu")
            ctx.unjudged("gpu", "it has no room")
            ctx.judged("gpu")
        """,
    )
    claims = [{"claim": "sums", "stage": "a", "checks": "sum"}]
    ws.job({"name": "a", "uses": "stage.py"}, shell("b", "true"), claims=claims)
    assert ws.run() == 1
    results, record = ws.results(), ws.record("a")
    assert (results["status"], record["status"], record["faults"]) == ("incomplete", "incomplete", [])
    assert record["reason"] == "2 of 3 parts not judged, such as gpu: it has no room"
    assert record["scope"]["unjudged"]["tpu"] == "the stage ended before it got that far"
    assert results["claims"][0]["verdict"] == "untested"
    assert all("it has no room" in text for text in every_format(ws))

    assert ws.run("--resume") == 1
    assert (ws.record("a")["attempt"], ws.record("b")["attempt"]) == (2, 1)
    assert "Kept from earlier runs" in ws.output and " UTC" in ws.output.partition("[1/1]")[0]


def test_checks_that_showed_nothing_are_no_evidence(ws):
    ws.write("stage.py", "def run(params, ctx): ctx.check('sum', True, unjudged=True)")
    ws.job({"name": "a", "uses": "stage.py"})
    assert ws.run() == 1 and ws.statuses() == {"a": "incomplete"}


def test_a_narrowed_run_says_so_in_every_format(ws):
    ws.write("test_a.py", "def test_a(): pass\ndef test_b(): assert 0\n")
    ws.job({"name": "pytest"}, shell("other", "false"))
    assert ws.run("--check", "*::test_a") == 0
    assert ws.results("out/narrowed")["narrowed"] == [
        "pytest: selected only *::test_a",
        "other: left out by --only",
    ]
    for text in every_format(ws, "out/narrowed"):
        assert "Narrowed" in text and "selected only" in text and "left out by --only" in text


def test_a_claim_on_a_suite_looks_at_its_tests(ws):
    ws.write("test_a.py", "import pytest\ndef test_a(): pass\ndef test_b(): assert 0\ndef test_c(): pytest.skip()\n")
    patterns = ("*", "*::test_a", "*::test_b", "*::test_c", "*::test_d")
    claims = [{"claim": pattern, "stage": "pytest", "checks": pattern} for pattern in patterns]
    ws.job({"name": "pytest", "known": {"*::test_b": "old"}}, claims=claims)
    assert ws.run() == 0
    judged = ws.results()["claims"]
    assert [claim["verdict"] for claim in judged] == ["fails", "holds", "fails", "untested", "untested"]
    assert judged[0]["measured"] == "1 of 2 tests passed"


def test_a_rerun_keeps_earlier_faults_until_it_has_looked_for_them(ws):
    ws.write(
        "stage.py",
        """
        import os, pathlib, time
        def run(params, ctx):
            ctx.check("mean", "WAIT" in os.environ, "fine" if "WAIT" in os.environ else "off by 1")
            if "WAIT" in os.environ:
                pathlib.Path("waiting").touch()
                time.sleep(float(os.environ["WAIT"]))
            ctx.check("sum", "WAIT" in os.environ, "off by 3")
        """,
    )
    ws.job({"name": "a", "uses": "stage.py"})
    assert ws.run() == 1
    ws.env["WAIT"] = "60"
    for number in (signal.SIGTERM, signal.SIGKILL):
        runner = ws.spawn("--resume")
        assert eventually((ws.folder / "waiting").exists)
        runner.send_signal(number)
        runner.wait()
        (ws.folder / "waiting").unlink()
        for text in every_format(ws):
            assert "off by 3" in text
        assert ws.cli("show", "out") == 0 and "found by attempt 1" in ws.output and "off by 1" not in ws.output
    ws.env["WAIT"] = "0"
    assert ws.run("--resume") == 0 and "earlier_faults" not in ws.record("a")
