"""Real repositories and releases. Most jobs here skip the install stage, which costs seconds a revision."""

import json
import signal
import subprocess
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from jobrunner.base.errors import UserError
from jobrunner.bisect import history
from jobrunner.sources.upstream import Upstream
from support.workspace import shell

# The results folder is named after the revision.
CHECK_OUT = 'pin=$(basename "${JOBRUNNER_OUT%/stages/*}"); value=$(git -C lib show $pin:value); '
BUILD = shell("build", CHECK_OUT + 'test "$value" != unbuildable')
PROBE = shell("probe", CHECK_OUT + 'echo $pin >> ran; test "$value" = right', needs="build")


def git(ws, *args):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "commit.gpgsign=false", *args]
    return subprocess.run(command, cwd=ws.folder / "lib", check=True, capture_output=True, text=True).stdout.strip()


def commit(ws, value, subject="change"):
    ws.write("lib/value", value)
    git(ws, "add", ".")
    git(ws, "commit", "--allow-empty", "-m", subject)
    return git(ws, "rev-parse", "HEAD")


def repository(ws, values, probe=PROBE):
    (ws.folder / "lib").mkdir()
    git(ws, "init", "-b", "main")
    ws.job(BUILD, probe, upstream="./lib")
    return [commit(ws, value, f"change {index}") for index, value in enumerate(values)]


def bisect(ws, good, bad, *args):
    return ws.cli("bisect", "job.yaml", "--good", good, "--bad", bad, "--out", "out", *args)


def ran(ws):
    return (ws.folder / "ran").read_text().split()


def test_one_commit_in_30_takes_at_most_7_runs_and_then_none(ws):
    pins = repository(ws, ["right"] * 18 + ["wrong"] * 13)
    assert bisect(ws, pins[0], pins[-1]) == 0
    assert f"The first bad commit is {pins[18]} change 18" in ws.output
    runs = ran(ws)
    assert len(runs) <= 7
    assert bisect(ws, pins[0], pins[-1]) == 0
    assert ran(ws) == runs and f"0 runs, {len(runs)} reused" in ws.output
    ws.job(BUILD, PROBE | {"timeout": 99}, upstream="./lib")
    assert bisect(ws, pins[0], pins[-1]) == 0
    assert ran(ws) == runs * 2, "runs of another definition are no answer"


def test_a_run_of_a_script_that_was_edited_since_is_no_answer(ws):
    pins = repository(ws, ["right", "wrong"], PROBE | {"run": "bash probe.sh"})
    for script in (PROBE["run"], PROBE["run"] + " # edited"):
        ws.write("probe.sh", script)
        assert bisect(ws, *pins) == 0 and "2 runs, 0 reused" in ws.output


def test_a_skipped_neighbour_leaves_a_range(ws):
    pins = repository(ws, ["right", "right", "unbuildable", "wrong", "wrong"])
    assert bisect(ws, pins[0], pins[-1], "--only", "probe") == 1
    answer = ws.output.partition("one of these")[2]
    assert [pin in answer for pin in pins] == [False, False, True, True, False]


def test_a_stopped_bisection_continues(ws):
    stop = "if test $(wc -l < ran) = 2 && mkdir stopped; then kill -TERM $(cat runner); sleep 30; fi; "
    pins = repository(ws, ["right", "right", "wrong", "wrong"], PROBE | {"run": "touch ran; " + stop + PROBE["run"]})
    arguments = ("bisect", "job.yaml", "--good", pins[0], "--bad", pins[-1], "--out", "out")
    assert ws.cli(*arguments, prefix=["bash", "-c", 'echo $$ > runner; exec "$@"', "-"]) == 128 + signal.SIGTERM
    assert ws.cli(*arguments) == 0
    assert f"first bad commit is {pins[2]}" in ws.output and sorted(ran(ws)) == sorted(pins)


def test_the_culprit_is_found_inside_a_merged_branch(ws):
    (root,) = repository(ws, ["right"])
    git(ws, "checkout", "-b", "side")
    side = [commit(ws, value) for value in ("right", "wrong", "wrong")]
    git(ws, "checkout", "main")
    good = commit(ws, "right", f"after {root}")
    git(ws, "merge", "side", "-m", "merge")
    assert bisect(ws, good, git(ws, "rev-parse", "HEAD")) == 0
    assert f"first bad commit is {side[1]}" in ws.output


def test_a_fault_from_before_the_good_commit_blames_no_later_one(ws):
    old, good = repository(ws, ["wrong", "right"])
    git(ws, "checkout", "-b", "side", old)
    commit(ws, "wrong")
    git(ws, "merge", "-s", "ours", "main", "-m", "merge")
    assert bisect(ws, good, git(ws, "rev-parse", "HEAD")) == 1
    assert f"brought it back from {old}" in ws.output


def test_ends_that_show_no_regression_are_refused(ws):
    first, second = repository(ws, ["wrong", "wrong"])
    for good, bad, cause in [
        (second, first, "not an ancestor"),
        ("main", second, "--good: 'main' cannot pin"),
        (first, "0" * 40, "cannot list the revisions"),
        (first, second, "nothing in build, probe regressed"),
    ]:
        assert bisect(ws, good, bad) == 2
        assert cause in ws.output


def release(ws, version, code):
    with zipfile.ZipFile(ws.write(f"index/gadget-{version}-py3-none-any.whl", b""), "w") as wheel:
        files = {
            "gadget.py": code,
            f"gadget-{version}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: gadget\nVersion: {version}\n",
            f"gadget-{version}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"gadget-{version}.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
        for name, content in files.items():
            wheel.writestr(name, content)


def test_releases_are_installed_compared_and_bisected(ws):
    for version, code in {
        "1.0": "OK = True",
        "1.2": "raise ImportError",
        "1.9": "OK = True",
        "1.10": "OK = False",
    }.items():
        release(ws, version, code)
    release(ws, "1.10rc1", "OK = False")
    ws.env["PIP_FIND_LINKS"] = str(ws.folder / "index")
    ws.write("probe.py", "import gadget\ndef run(params, ctx): ctx.check('resume', gadget.OK)")
    ws.job(
        {"name": "install"}, {"name": "probe", "uses": "probe.py", "known": {"resume": "told"}}, upstream="gadget==1.0"
    )

    assert ws.run("--rev", "1.0", "--rev", "1.10") == 0, "the exit code is that of the runs"
    assert "regression: 1.0 → 1.10" in ws.output and "1 check: resume" in ws.output
    assert "1 new fault" in (ws.folder / "out/comparison.html").read_text()
    assert len(list(ws.folder.glob("out/*/report.html"))) == 2

    assert bisect(ws, "1.0", "1.10", "--check", "resume") == 0
    assert (
        "skip 1.2" in ws.output and "The first bad release is 1.10\n" in ws.output and "2 runs, 2 reused" in ws.output
    )


def test_releases_can_be_searched_backwards_for_a_fix(monkeypatch):
    monkeypatch.setattr(history.index, "releases", lambda _: ["1", "2", "3", "4", "5"])
    line = history.between(Upstream("index", "gadget", "4"), Upstream("index", "gadget", "2"))
    assert (line.parents, line.backwards) == ({"3": ["4"], "2": ["3"]}, True)


def test_github_needs_no_git(monkeypatch):
    pins = [f"{number:040x}" for number in range(151)]

    class GitHub(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            page = int(parse_qs(url.query)["page"][0])
            commits = [
                {"sha": pins[n], "parents": [{"sha": pins[n - 1]}], "commit": {"message": f"change {n}\n\nwhy"}}
                for n in range(1, 151)[100 * (page - 1) : 100 * page]
            ]
            is_found = url.path == f"/repos/o/r/compare/{pins[0]}...{pins[-1]}"
            self.send_response(200 if is_found and self.headers["Authorization"] == "Bearer made-up" else 404)
            self.end_headers()
            self.wfile.write(json.dumps({"total_commits": 150, "commits": commits}).encode())

    with HTTPServer(("127.0.0.1", 0), GitHub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("PATH", "")
        monkeypatch.delenv("GITHUB_TOKEN", raising=False)
        ends = [Upstream("git", "https://github.com/o/r.git", pin) for pin in (pins[0], pins[-1])]
        with pytest.raises(UserError, match="set GITHUB_TOKEN"):
            history.between(*ends)
        monkeypatch.setenv("GITHUB_TOKEN", "made-up")
        line = history.between(*ends)
        server.shutdown()
    assert (list(line.parents), line.subjects[pins[120]]) == (pins[1:], "change 120")
