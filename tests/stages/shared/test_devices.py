"""torch's own Python code for counting devices, over a stand-in for the calls that start CUDA."""

import os

import pytest
import torch

from jobrunner.api import Failed
from jobrunner.base import machine
from jobrunner.stages.shared import devices
from support import nvidia


@pytest.fixture
def cuda_starters(monkeypatch, tmp_path):
    """Makes torch a CUDA build. Returns a function that lists the processes which have started CUDA."""
    log = tmp_path / "starters"
    log.touch()

    def start_cuda_and_count():
        with log.open("a") as file:
            print(os.getpid(), file=file)
        return int(os.environ["CUDA_VISIBLE_DEVICES"] == nvidia.LARGE_INSTANCE)

    monkeypatch.setattr(torch._C, "_cuda_getDeviceCount", start_cuda_and_count, raising=False)
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    monkeypatch.setattr(torch.cuda, "_initialized", False)
    monkeypatch.setattr(torch.cuda, "_cached_device_count", None)
    # These two are changed by the code under test, and put back afterwards.
    monkeypatch.setattr(torch.cuda, "_device_count_nvml", torch.cuda._device_count_nvml)
    monkeypatch.setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    return lambda: [int(pid) for pid in log.read_text().split()]


def test_torch_by_itself_starts_cuda_to_count_mig_instances(cuda_starters):
    with nvidia.stand_in(nvidia.LARGE_INSTANCE):
        assert torch.cuda.is_available()
    assert cuda_starters() == [os.getpid()]


def test_under_mig_only_one_child_starts_cuda(cuda_starters):
    with nvidia.stand_in(nvidia.LARGE_INSTANCE):
        assert [devices.choose("auto"), devices.choose("cuda")] == ["cuda", "cuda"]
        assert torch.cuda.is_available() and torch.cuda.device_count() == 1
        assert machine.describe()["gpu"] == "NVIDIA A100 MIG 3g.20gb"
    (child,) = cuda_starters()
    assert child != os.getpid()


def test_an_instance_that_does_not_exist_is_no_cpu_run(cuda_starters):
    with nvidia.stand_in("MIG-ffff"), pytest.raises(Failed, match="MIG-ffff names no GPU"):
        devices.choose("auto")
    assert os.getpid() not in cuda_starters()


def test_rocm_is_refused_by_name(cuda_starters, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(torch.version, "hip", "6.4")
    monkeypatch.setattr(torch.cuda, "_device_count_amdsmi", lambda: 1)
    with pytest.raises(Failed, match="ROCm"):
        devices.choose("auto")
    assert devices.choose("cpu") == "cpu"


@pytest.mark.parametrize(
    ("cores", "ram_gib", "on_gpu", "count"),
    [
        (16, 128, False, 15),
        (16, 2, False, 4),
        (3, 128, False, 3),
        (16, 128, True, 4),
        (16, 6, True, 3),
        (8, 1, True, 1),
    ],
)
def test_workers_fit_the_cores_the_ram_and_the_gpu(monkeypatch, cores, ram_gib, on_gpu, count):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    monkeypatch.setattr(machine, "memory_bytes", lambda: ram_gib << 30)
    with nvidia.stand_in(nvidia.LARGE_INSTANCE):
        assert devices.workers(on_gpu) == count
