"""The command on a fault's card."""

import json
import re
import shlex
import shutil

from support.packages import wheel

STAGE = '''
import helper
from jobrunner.sdk.events import emit

SCRIPT = """import os, sys
sys.path += sys.argv[1:] or ["/on/the/host"]
import gadget, helper
print("seen:", gadget.VALUE, os.environ["MODE"], os.environ.get("API_KEY"))
sys.exit(helper.IS_WRONG)
"""

def run(params, ctx):
    (ctx.out / "show.py").write_text(SCRIPT)
    for name, reproducer in (("scripted", "show.py"), ("unscripted", None)):
        ctx.check(name, False)
        emit("fault", title=name, severity="wrong", checks=[name], reproducer=reproducer, why_no_reproducer="it is shy")
'''


def test_it_runs_the_reproducer_as_the_stage_ran_also_from_results_that_were_moved(ws, tmp_path):
    name, content = wheel("gadget", code="VALUE = 'pinned'\n")
    ws.write(f"index/{name}", content)
    ws.write("audit/helper.py", "IS_WRONG = 1\n")
    ws.write("audit/mine.py", STAGE)
    mine = {"name": "mine", "uses": "mine.py", "env": {"MODE": "fast", "API_KEY": "madeUp4711xyz"}}
    ws.write(
        "audit/job.yaml", json.dumps({"name": "demo", "upstream": "gadget==1.0", "stages": [{"name": "install"}, mine]})
    )
    ws.env |= {"PIP_FIND_LINKS": str(ws.folder / "index"), "JOBRUNNER_CACHE": str(tmp_path / "first cache")}
    assert ws.cli("run", "audit/job.yaml", "--out", "my out") == 1
    _, *command = shlex.split(re.search("Reproducer +(jobrunner .*)", ws.output)[1])

    assert ws.cli(*command) == 1 and "seen: pinned fast None" in ws.output and "Installing" not in ws.output
    ws.write("audit/helper.py", "IS_WRONG = False\n")
    assert ws.cli(*command) == 0 and "does not show" in ws.output
    assert ws.cli("reproduce", "my out", "--fault", 2) == 2 and "no reproducer: it is shy" in ws.output

    shutil.move(ws.folder / "my out", ws.folder / "received")
    for gone in (ws.folder / "audit", tmp_path / "first cache"):
        shutil.rmtree(gone)
    before = sorted((ws.folder / "received").rglob("*"))
    ws.env["API_KEY"] = "madeUp4711xyz"
    assert ws.cli("reproduce", "received", "--fault", 1) == 1
    assert "Installing" in ws.output and "seen: pinned fast ***" in ws.output and "madeUp" not in ws.output
    assert sorted((ws.folder / "received").rglob("*")) == before

    next((ws.folder / "received").rglob("show.py")).unlink()
    assert ws.cli("reproduce", "received", "--fault", 1) == 2 and "copy the whole results folder" in ws.output
