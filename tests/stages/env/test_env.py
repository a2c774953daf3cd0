import json

import pytest
import torch

from jobrunner.api import Failed
from jobrunner.stages.env import compatibility, compilers, device


def test_the_machine_is_recorded_and_what_it_lacks_is_named(ws):
    ws.write("shadow/only_a_folder/readme.txt", "")
    settings = {
        "device": "cpu",
        "imports": ["json", "flash_attn_absent", "only_a_folder"],
        "min_disk_gib": 1e9,
        "nvcc": True,
        "compilers": True,
    }
    ws.job(
        {"name": "env", "with": settings},
        env={"TORCH_COMPILE_DISABLE": "1", "PYTHONPATH": "shadow", "TORCH_API_KEY": "k", "CXX": "g++-99"},
    )
    assert ws.run() == 1
    record = ws.record("env")
    assert ws.failing("env") == {
        "import/flash_attn_absent",
        "import/only_a_folder",
        "disk/results",
        "disk/cache",
        "nvcc",
        "compilers",
    }
    assert record["scope"]["judged"] == record["scope"]["planned"] == 7
    assert record["checks"]["matmul"]["ok"] and "json/__init__.py" in record["checks"]["import/json"]["detail"]
    assert record["info"]["torch"] == torch.__version__ and "pydantic" in record["info"]["packages"]
    assert (record["info"]["variables"]["TORCH_COMPILE_DISABLE"], "TORCH_API_KEY" in record["info"]["variables"]) == (
        "1",
        False,
    )


@pytest.mark.parametrize(("installed", "missing"), [(["gcc", "g++"], []), (["clang"], ["g++"]), (["g++"], ["gcc"])])
def test_a_missing_compiler_is_named(ws, ctx, monkeypatch, installed, missing):
    for name in installed:
        ws.write(f"bin/{name}", "").chmod(0o755)
    monkeypatch.setenv("PATH", str(ws.folder / "bin"))
    for name in ("CC", "CXX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(compilers.sysconfig, "get_path", lambda *_: ws.write("include/Python.h", "").parent)
    compilers.check(False, ctx)
    events = map(json.loads, filter(None, (ws.folder / "events.jsonl").read_text().splitlines()))
    assert [event["text"].split()[0] for event in events if "text" in event] == missing


def test_a_job_can_demand_cuda(ws):
    ws.job({"name": "env", "required": True, "with": {"device": "cuda"}}, env={"CUDA_VISIBLE_DEVICES": ""})
    assert ws.run() == 3
    assert "needs a CUDA GPU" in ws.record("env")["reason"]


@pytest.mark.gpu
def test_a_gpu_is_proven(ws):
    ws.job({"name": "env"})
    assert ws.run() == 0
    assert {"driver", "architecture", "triton", "matmul"} <= set(ws.record("env")["checks"])


def test_a_device_that_multiplies_wrongly_fails(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "cpu", lambda product: product + torch.eye(len(product)))
    with pytest.raises(Failed, match="129 elements"):
        device.matmul("cpu")


@pytest.mark.parametrize(
    ("capability", "built_for", "fits"),
    [
        ((9, 0), ["sm_80", "sm_90"], True),
        ((8, 9), ["sm_86"], True),
        ((12, 0), ["sm_90", "compute_90"], True),
        ((12, 0), ["sm_90", "sm_100"], False),
        ((10, 3), ["sm_100a"], False),
        ((7, 0), ["sm_75", "compute_75"], False),
    ],
)
def test_architectures(capability, built_for, fits):
    assert (compatibility.architecture(capability, built_for) is None) == fits


def test_cuda_versions():
    assert (compatibility.driver("12.8", "12.4"), compatibility.driver("12.8", "13.0")) == (None, None)
    assert "upgrade the driver" in compatibility.driver("13.0", "12.8")
    assert compatibility.nvcc("12.8", "12.4") is None
    assert "12.8 toolkit" in compatibility.nvcc("12.8", "13.0") and "not on PATH" in compatibility.nvcc("12.8", None)
