"""What a workload passes to a library stays out of the results, and its faults are found all the same."""

import re
import subprocess
import sys
import zipfile

import pytest
import torch

from jobrunner.base import sketches
from support.workspace import Workspace

LIBRARY = """
import torch

def ignoring_strides(x):
    return x.as_strided(x.shape, (x.shape[1], 1))

def function(forward):
    return type(forward.__name__, (torch.autograd.Function,), {"forward": staticmethod(forward), "__module__": "kit"})

@function
def Gate(ctx, x, tokens, positions, tag, ids, dose, reduction, eps):
    print(tag, file=__import__("sys").stderr) if not x.is_contiguous() else None
    gated = ignoring_strides(x) * (tokens + positions)[:, None] * dose * len(tag) + ids[0] + eps
    return gated.sum(-1) if reduction == "over columns" else gated

@function
def Copy(ctx, readings):
    return readings.as_strided(readings.shape, (1,)).clone()

@function
def Quote(ctx, x, tokens, tag):
    if not torch.is_grad_enabled() and x.storage_offset():
        raise OSError(f"no record of {tag.upper()[::-1]} in {tokens.tolist()}")
    return x * 2

@function
def ByName(ctx, weights, chosen):
    return ignoring_strides(weights[chosen]) + sum(weights.values())

@function
def Rare(ctx, x, tokens, tag):
    return ignoring_strides(x) * 1 if int(tokens.max()) % 1000 == 611 and tag.endswith("11") else x * 1

"""
WORKLOAD = """
import torch, kit
tokens = torch.tensor([31337, 27183, 48611, 14143, 17321, 22361, 31337, 26458, 16181, 27183, 35791])
x, tag = torch.randn(11, 20), "patient-4711"
kit.Gate.apply(x, tokens, torch.arange(11), tag, [86753, 55501, 90211], 72.4183, "over columns", 1e-5)
kit.Copy.apply(torch.tensor([9100.375 + 12.5 * step for step in range(9)]))
kit.Quote.apply(x, tokens, tag)
kit.Rare.apply(x, tokens, tag)
kit.ByName.apply({tag: x, "patient-86753": x + 1}, tag)
"""
PRIVATE = re.compile(
    rb"(?i)patient|tneitap|(?<![\w.])(4711|1174|31337|27183|4861[012]|14143|17321|86753|55501|90211|72\.418"
    rb"|91\d\d\.(375|875|38|88))"
)


def scan(ws, out, *options):
    settings = ["--set=scan.with.workers=2", "--set=scan.with.device=cpu", "--effort=quick"]
    assert ws.cli("scan", "--package=kit", f"--out={out}", *settings, *options, "--", "python", "train.py") == 1
    return {fault["title"].partition(":")[0]: fault for fault in ws.record("scan", out)["faults"]}


def leaks(ws, out):
    """The names of the files and reports that hold a private value."""
    found = {"terminal": ws.output.encode()}
    for form in ("issue", "markdown", "junit"):
        assert ws.cli("report", out, "--format", form) == 0
        found[form] = ws.output.encode()
    for path in (ws.folder / out).rglob("*"):
        if zipfile.is_zipfile(path):
            stored = torch.load(path).values()
            found[path.name] = repr([each.tolist() if torch.is_tensor(each) else each for each in stored]).encode()
        elif path.is_file() and path.name != "train.py":  # the script is kept, and spells its own inputs out
            found[path.name] = path.read_bytes()
    return {name for name, content in found.items() if PRIVATE.search(content)}


def exit_code(ws, out, fault):
    return subprocess.run([sys.executable, ws.folder / out / fault["reproducer"]], capture_output=True).returncode


@pytest.fixture(scope="module")
def ws(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("privacy"))
    ws.write("kit.py", LIBRARY)
    ws.write("train.py", WORKLOAD)
    return ws


def test_every_fault_is_found_and_no_recorded_value_is_told(ws):
    faults = scan(ws, "out")
    assert not leaks(ws, "out")
    assert {name: bool(fault.get("reproducer")) for name, fault in faults.items()} == {
        **dict.fromkeys(["Gate", "Copy", "Quote", "ByName"], True),
        "Rare": False,
    }
    record = ws.record("scan")
    assert "--keep-recorded-values" in faults["Rare"]["why_no_reproducer"]
    assert "OSError: no record of … in […]" in faults["Quote"]["title"]
    # The script has made-up values, and the title states the error that it prints.
    assert ws.cli("reproduce", "out", "--fault", record["faults"].index(faults["Gate"]) + 1) == 1
    stated, printed = (float(re.search(size, ws.output)[1]) for size in (r"is ([\d.]+) % off", r"off by ([\d.]+) %"))
    assert printed == pytest.approx(stated, rel=0.05)
    assert "'over columns', 1e-05)" in (ws.folder / "out" / faults["Gate"]["reproducer"]).read_text()
    cases = {name: [each.case for each in sketches.unpack(packed)] for name, packed in record["sketches"].items()}
    assert "Copy" not in cases and not [case for case in cases["Rare"] if "as given" in case]


def test_recorded_values_that_are_asked_for_go_only_into_the_file_of_the_fault_that_needs_them(ws):
    faults = scan(ws, "kept", "--keep-recorded-values", "--set=scan.with.only=Rare")
    assert leaks(ws, "kept") == {faults["Rare"]["reproducer"].rpartition("/")[2].replace(".py", ".pt")}
    assert exit_code(ws, "kept", faults["Rare"]) == 1
    ws.cli("report", "kept", "--format", "issue")
    assert "Warning: the .pt file holds real values" in ws.output
