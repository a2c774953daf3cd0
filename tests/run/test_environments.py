"""What a stage does to the installed environment reaches only the stages that are meant to see it."""

from support.packages import wheel
from support.workspace import shell

SHOW = "python -c 'import gadget; print(gadget.VALUE)'"
PACKAGES = 'cd "$VIRTUAL_ENV"/lib/python*/site-packages'


def audit(ws, *stages):
    name, content = wheel("gadget")
    ws.write(name, content)
    ws.job({"name": "install"}, *stages, upstream=f"./{name}")


def test_a_patch_reaches_only_the_stages_that_need_it(ws):
    patch = shell("patch", f"{PACKAGES}; echo 'VALUE = 222' >> gadget/__init__.py")
    audit(ws, shell("before", SHOW), patch, shell("plain", SHOW), shell("patched", SHOW, needs="patch"))
    assert ws.run() == 0
    assert [ws.log(name) for name in ("before", "plain", "patched")] == ["1\n", "1\n", "222\n"]
    assert not any(record["stale"] for record in ws.results()["stages"].values())
    assert "patch" in ws.record("patched")["notes"][0]
    assert ws.run("--only", "patched") == 0
    assert (ws.log("patched"), ws.record("patch")["attempt"], ws.record("plain")["stale"]) == ("222\n", 2, False)


def test_added_packages_are_there_for_later_stages_in_every_run(ws):
    add = shell("add", f"{PACKAGES}; mkdir extra-1.dist-info; touch extra.py extra-1.dist-info/METADATA")
    audit(ws, add, shell("done", "python -c 'import extra'"), shell("use", "python -c 'import extra'; test -e fixed"))
    assert ws.run() == 1
    ws.write("fixed", "")
    assert ws.run("--resume") == 0
    assert [record["attempt"] for record in ws.results()["stages"].values()] == [2, 2, 1, 2]
    assert not ws.record("done")["stale"]
