import json
import shutil
import subprocess
import sys
from importlib import metadata

from jobrunner.base import digests
from support.packages import wheel
from support.workspace import shell

INSTALL = {"name": "install"}
MINE = {"name": "mine", "uses": "mine.py"}
REPORT_VALUE = "import helper\ndef run(params, ctx): ctx.metric('value', helper.VALUE)\n"


def reports(name, value):
    return f'echo "{{\\"{name}\\": {value}}}" >> "$JOBRUNNER_METRICS"'


def publish(ws, *args, **options):
    name, content = wheel(*args, **options)
    ws.write(f"index/{name}", content)
    ws.env["PIP_FIND_LINKS"] = str(ws.folder / "index")


def audit(ws, *stages, args=(), **keys):
    """Runs a job that lies in the folder `audit`."""
    ws.write("audit/job.yaml", json.dumps({"name": "demo", **keys, "stages": stages}))
    return ws.cli("run", "audit/job.yaml", "--out", "out", *args)


def remove(ws, *names):
    for name in names:
        shutil.rmtree(ws.folder / name)


def reproduce(ws, *args, results="out"):
    return ws.cli("reproduce", results, "--out", "again", *args)


def is_refused(ws, *words, args=()):
    return reproduce(ws, *args) == 2 and all(word in ws.output for word in words) and not (ws.folder / "again").exists()


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def edit_results(ws, change):
    results = ws.results()
    change(results)
    ws.write("out/results.json", json.dumps(results))


def test_the_lock_pins_what_was_installed_and_its_hashes_are_enforced(ws):
    publish(ws, "part", "1.0")
    publish(ws, "gadget", requires=["part", "packaging"])
    ws.write("audit/helper.py", "from part import VALUE\n")
    ws.write("audit/mine.py", REPORT_VALUE)
    assert audit(ws, INSTALL, MINE, upstream="gadget==1.0") == 0
    assert f"packaging=={metadata.version('packaging')}" in ws.artifact("install", "unhashed.txt").read_text()
    publish(ws, "part", "2.0", code="VALUE = 2\n")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--require-hashes", "--target", "by-pip"]
    subprocess.run([*pip, "-r", ws.artifact("install", "requirements.txt")], cwd=ws.folder, env=ws.env, check=True)
    assert (ws.folder / "by-pip/part-1.0.dist-info").is_dir()
    remove(ws, "audit", "cache")
    before = digests.of_tree(ws.folder / "out")

    assert reproduce(ws) == 0

    assert ws.metric("mine", "value", "again") == 1
    assert ws.output.index("as-run/helper.py") < ws.output.index("install: started")
    assert ws.output.splitlines()[-1].startswith("reproduced: ")
    assert digests.of_tree(ws.folder / "out") == before
    assert ws.cli("reproduce", "again") == 0

    publish(ws, "part", "1.0", code="VALUE = 1  # another file\n")
    remove(ws, "cache")
    assert reproduce(ws) == 1
    assert "part==1.0 is not the file" in ws.output and ws.statuses("again")["mine"] == "blocked"
    publish(ws, "gadget", requires=["part"])
    assert reproduce(ws) == 1
    assert "gadget==1.0 is not the file that the lock names" in ws.output


def test_local_code_and_data_are_named_and_must_be_the_same_when_given(ws):
    ws.library("audit/lib")
    name, content = wheel("part")
    ws.write(f"audit/{name}", content)
    ws.write("audit/data/tokens.txt", "private words")
    count = shell("count", "python -c 'import part'; " + reports("bytes", "$(wc -c < data/tokens.txt)"))
    assert audit(ws, {**INSTALL, "with": {"requirements": [f"./{name}"]}}, count, upstream="./lib") == 0
    assert b"private words" not in everything_in(ws.folder / "out")
    (ws.folder / "audit").rename(ws.folder / "moved")

    assert is_refused(ws, "audit/lib is not on this machine", "--upstream", "tokens.txt is missing (sha256:", name)
    given = ("--upstream", "moved/lib", "--file", "moved")
    ws.write("moved/data/tokens.txt", "private wordz")
    ws.write("moved/lib/notes.txt", "")
    assert is_refused(ws, "tokens.txt is not what the run read", "lib is not the upstream", args=given)
    ws.write("renamed.txt", "private words")
    (ws.folder / "moved/lib/notes.txt").unlink()
    assert reproduce(ws, *given, "--file", "renamed.txt") == 0
    assert b"private words" not in everything_in(ws.folder / "again")


def test_the_job_is_kept_with_its_overrides_its_known_faults_and_code_from_beside_it(ws):
    ws.write("sibling/helper.py", "VALUE = 3\n")
    ws.write(
        "sibling/mine.py",
        """
        import importlib
        def run(params, ctx):
            ctx.metric("value", importlib.import_module("hel" + "per").VALUE * params["factor"])
            ctx.check("old", False, "as ever")
            ctx.check("new", False, "not known")
        """,
    )
    ws.write("known.yaml", "mine: {old: an old friend}\n")
    claim = {"claim": "It is small", "stage": "mine", "metric": "value", "max": 5}
    stage = {"name": "mine", "uses": "../sibling/mine.py", "with": {"factor": 1}}
    assert audit(ws, stage, claims=[claim], args=("--set", "mine.with.factor=2", "--known", "known.yaml")) == 1
    assert ws.results()["claims"][0]["max"] == 5
    remove(ws, "audit", "sibling")
    (ws.folder / "known.yaml").unlink()

    assert reproduce(ws) == 0

    assert ws.record("mine", "again")["checks"]["old"]["known"] == "an old friend"
    assert "fails  fails  It is small  6" in ws.output and "the same 2 faults" in ws.output
    assert "It is small" in (ws.folder / "again/reproduction.html").read_text()


def test_nothing_private_is_kept_and_what_is_needed_is_asked_for(ws):
    ws.write("audit/.env", "PASSWORD=madeUp1\n")
    ws.write("audit/settings.yaml", "api_key: madeUp2xQ9zk\n")
    ws.write("audit/diary.py", "# madeUp3\n")
    ws.write("audit/plain.yaml", "steps: 4\n")
    ws.env |= {"MY_TOKEN": "madeUp4token", "STEPS": "7"}
    script = 'source .env; cat settings.yaml plain.yaml >/dev/null; test "$MODE $STEPS ${#WHO}" = "fast 7 7"'
    assert audit(ws, shell("a", script), secrets=["MY_TOKEN"], env={"MODE": "fast", "WHO": "madeUp5"}) == 0
    assert b"madeUp" not in everything_in(ws.folder / "out")
    (ws.folder / "audit").rename(ws.folder / "mine")
    (ws.folder / "mine/plain.yaml").unlink()
    del ws.env["MY_TOKEN"], ws.env["STEPS"]

    assert is_refused(ws, ".env held a secret", "settings.yaml held", "--set env.WHO=", "the secret MY_TOKEN")
    ws.env["MY_TOKEN"] = "madeUp6token"
    assert reproduce(ws, "--file", "mine", "--set", "env.WHO=madeUp7") == 0
    assert b"madeUp" not in everything_in(ws.folder / "again")


def test_absolute_paths_python_path_programs_and_files_between_stages_come_along(ws):
    tool = ws.write("tools/make", '#!/bin/sh\npython -c "import shared; print(shared.VALUE)" > work/made.txt\n')
    tool.chmod(0o755)
    ws.write("modules/shared.py", "VALUE = 5\n")
    ws.write("audit/work/.keep", "")
    ws.write("audit/test_it.py", "def test_it(): assert open('work/made.txt').read() == '5\\n'\n")
    ws.env["PYTHONPATH"] = str(ws.folder / "modules")
    stages = [shell("make", str(tool)), shell("other", "true"), {"name": "pytest"}]
    assert audit(ws, *stages, args=("--only", "make,other")) == 0
    assert audit(ws, *stages, args=("--resume",)) == 0
    assert not list((ws.folder / "out").rglob("test_*.py"))
    remove(ws, "audit", "tools", "modules")
    del ws.env["PYTHONPATH"]

    assert reproduce(ws, "--only", "pytest") == 0

    assert ws.statuses("again") == {"make": "ok", "other": "skipped", "pytest": "ok"}
    assert "not run again: other" in ws.output


def test_many_files_of_data_are_named_by_their_folder(ws):
    for index in range(120):
        ws.write(f"audit/images/patient{index}.bin", "x")
    ws.write("cache/downloaded.txt", "the machine's, and so not named")
    ws.job(shell("a", "cat $JOBRUNNER_CACHE/downloaded.txt; " + reports("bytes", "$(cat audit/images/*.bin | wc -c)")))
    assert ws.run() == 0
    assert list(ws.record("a")["recipe"]["files"]) == ["audit/images/*.bin"]
    (ws.folder / "audit/images").rename(ws.folder / "pictures")
    assert is_refused(ws, "images/*.bin is missing")
    assert reproduce(ws, "--file", "pictures") == 0


def test_data_that_the_code_finds_elsewhere_is_not_taken_for_the_same(ws):
    data = ws.write("data/x.bin", "one")
    ws.write("audit/mine.py", f"def run(params, ctx): ctx.metric('size', len(open({str(data)!r}).read()))\n")
    assert audit(ws, MINE) == 0
    shutil.copy(data, ws.folder / "x.bin")
    data.write_text("two")
    assert reproduce(ws, "--file", "x.bin") == 1
    assert "file x.bin" in ws.output


def test_a_folder_that_is_damaged_stale_or_older_says_what_it_lacks(ws):
    ws.write("audit/helper.py", "VALUE = 1\n")
    ws.write("audit/mine.py", REPORT_VALUE)
    assert audit(ws, MINE, shell("b", "true")) == 0
    assert ws.cli("reproduce", "out", "--out", "out/inner") == 2
    assert is_refused(ws, "there is no stage 'c'", args=("--only", "c"))
    ws.write("out/as-run/helper.py", "VALUE = 2\n")
    (ws.folder / "out/as-run/mine.py").unlink()
    assert is_refused(ws, "helper.py has changed", "mine.py is missing")

    assert audit(ws, MINE, shell("b", "true"), args=("--only", "b", "--set", "mine.with.x=1")) == 0
    assert is_refused(ws, "the record of mine is stale", "--only")
    assert reproduce(ws, "--only", "b", "--dry-run") == 0 and not (ws.folder / "again").exists()

    edit_results(ws, lambda results: results.pop("recipe"))
    assert is_refused(ws, "lacks the job as it ran", "jobrunner run audit/job.yaml")


def test_a_scanned_package_of_the_machine_must_have_the_recorded_version(ws):
    assert audit(ws, shell("a", "python -c 'import packaging'")) == 0
    pins = (ws.folder / "out/stages/a/1/requirements-machine.txt").read_text()
    assert f"packaging=={metadata.version('packaging')}\n" in pins
    job = "name: demo\nstages: [{name: a, uses: scan, with: {packages: packaging, run: 'true'}}]\n"
    ws.write("out/as-run/job.yaml", job)

    def as_an_older_scan(results):
        results["recipe"]["digest"] = digests.of_bytes(job.encode())
        results["stages"]["a"]["recipe"]["packages"]["packaging"] = "1.0"

    edit_results(ws, as_an_older_scan)
    assert is_refused(ws, "pip install packaging==1.0")


def test_paths_in_received_results_stay_inside_the_temporary_folder(ws):
    ws.write("audit/helper.py", "VALUE = 1\n")
    ws.write("audit/mine.py", REPORT_VALUE)
    assert audit(ws, MINE) == 0
    target = ws.folder / "written.py"

    def with_odd_names(results):
        files = results["recipe"]["files"]
        files |= dict.fromkeys([str(target), "../" * 40 + str(target)], files["helper.py"])

    edit_results(ws, with_odd_names)
    assert reproduce(ws) == 0 and not target.exists()
    remove(ws, "again")
    edit_results(ws, lambda results: results["recipe"]["files"]["helper.py"].update(kept_as="../audit/helper.py"))
    assert is_refused(ws, "leads out of the results folder")


def test_each_install_stage_has_its_own_lock_and_upstream(ws):
    publish(ws, "gadget", "2.0", code="VALUE = 2\n")
    name, content = wheel("gadget")
    ws.write(f"audit/{name}", content)
    old = {"name": "old", "uses": "install", "with": {"upstream": f"./{name}"}}
    assert audit(ws, old, INSTALL, upstream="gadget==2.0") == 0
    assert "gadget==1.0" in ws.artifact("old", "requirements.txt").read_text()
    assert "gadget==2.0" in ws.artifact("install", "requirements.txt").read_text()
    (ws.folder / "audit").rename(ws.folder / "moved")
    assert is_refused(ws, f"{name} is missing")
    assert reproduce(ws, "--upstream", f"moved/{name}") == 0
