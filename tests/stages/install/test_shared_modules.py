"""The machine's Triton is kept, whatever it and the packages that ask for it call it."""

import io
import zipfile

import pytest

from support.packages import wheel
from support.workspace import shell


@pytest.fixture
def audit(ws):
    """Runs a job on a machine whose Triton is 3.5.0 under the name `installed`. Returns the exit code."""

    def audit(installed, requirement):
        _, content = wheel(installed, "3.5.0", code="WHOSE = 'machine'", module="triton")
        zipfile.ZipFile(io.BytesIO(content)).extractall(ws.folder / "machine")
        ws.env |= {"PYTHONPATH": str(ws.folder / "machine"), "PIP_FIND_LINKS": str(ws.folder / "links")}
        offered = [wheel(name, "4.0", module="triton") for name in ("triton", "pytorch_triton", "unheard_of")]
        for name, content in (*offered, wheel("middle", requires=[requirement])):
            ws.write(f"links/{name}", content)
        upstream = ws.write(*wheel("gadget", requires=["middle"]))
        ws.job(
            {"name": "install"},
            shell("whose", "python -c 'import triton; print(triton.WHOSE)'"),
            upstream=str(upstream),
        )
        return ws.run()

    return audit


@pytest.mark.parametrize(
    ("installed", "requirement"),
    [("pytorch_triton", "triton>=3"), ("triton", "pytorch-triton==3.5.0"), ("triton", "unheard-of")],
)
def test_it_satisfies_a_requirement_of_another_name(ws, audit, installed, requirement):
    assert audit(installed, requirement) == 0
    record = ws.record("install")
    assert set(record["info"]["packages"]) == {"gadget", "middle"}
    assert (ws.log("whose"), record["machine"]["triton"]) == ("machine\n", "3.5.0")


@pytest.mark.parametrize("requirement", ["triton>=4", "unheard-of>=4"])
def test_its_version_must_do(ws, audit, requirement):
    assert audit("pytorch_triton", requirement) == 1
    reason = ws.record("install")["reason"]
    assert "another triton than this machine's 3.5.0, which is never replaced: middle 1.0 depends on" in reason
