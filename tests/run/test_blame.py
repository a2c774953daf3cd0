from jobrunner.job import known_file
from support.packages import wheel

LIBRARY = """
import torch
class Adam(torch.optim.Adam): pass
class Broken(torch.optim.Adam):
    def step(self, closure=None): return {}["state"]
"""
ADAPTER = """\
import gadget, torch
def slip(groups, **options): return gadget.Adam(groups, lr=options["rate"])
def sound(groups, **options): return gadget.Broken(groups, **options)
def hungry(groups, **options): torch.empty(1 << 46)
"""
SMALL = {"device": "cpu", "model": {"layers": 1, "width": 16, "heads": 2, "vocab": 256}, "context": 8, "batch": 2}


def test_the_jobs_own_exception_and_a_lack_of_memory_are_each_one_fault_and_not_the_librarys(ws):
    name, content = wheel("gadget", code=LIBRARY)
    ws.write(name, content)
    ws.write("adapter.py", ADAPTER)
    each = {name: {"optimizer": f"adapter.py:{name}"} for name in ("slip", "sound", "hungry")}
    training = {"data": "pydoc:topics", "steps": 2, "val_tokens": 64, "arms": each}
    ws.job(
        {"name": "install"},
        {"name": "pytest"},
        {"name": "memory", "with": {**SMALL, "variants": {**each, "again": each["slip"]}}},
        {"name": "train", "with": {**SMALL, **training}},
        upstream=f"./{name}",
        claims=[
            *({"claim": name, "stage": "train", "checks": f"{name}.finished"} for name in each),
            {"claim": "fits", "stage": "memory", "checks": "hungry.fits"},
            {"claim": "tests", "stage": "pytest", "checks": "*"},
        ],
    )

    assert ws.run() == 1

    assert (ws.record("pytest")["status"], ws.record("pytest")["faults"]) == ("skipped", [])
    assert "gadget 1.0 has no tests" in ws.output
    found = {(fault.get("origin"), fault["location"]): fault["checks"] for fault in ws.record("memory")["faults"]}
    assert found == {
        ("job", "adapter.py:2"): ["again.finished", "slip.finished"],
        ("memory", None): ["hungry.fits"],
        (None, "gadget/__init__.py:5"): ["sound.finished"],
    }
    assert "in memory and train" in ws.output and "wrong result" not in ws.output
    assert "4 faults in" in ws.output  # the library's own crash is one in each stage
    verdicts = {claim["claim"]: claim["verdict"] for claim in ws.results()["claims"]}
    assert [name for name, verdict in verdicts.items() if verdict != "untested"] == ["sound", "fits"]
    assert ws.cli("report", "out", "--format", "issue") == 0
    assert "'state'" in ws.output and "'rate'" not in ws.output and "memory;" not in ws.output
    assert ws.cli("accept", "out") == 0
    known = known_file.read(ws.folder / "known.yaml")
    assert "slip.finished" in known["memory"].keys() & known["train"].keys()
