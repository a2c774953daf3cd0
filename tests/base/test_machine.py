"""Limits as the kernel's cgroup documentation lays them out, and GPUs as NVML lists them."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrunner.base import cgroups, gpus, machine
from support import nvidia

GIB = 1 << 30
V1_UNLIMITED = 9223372036854771712
V2_MOUNT = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"


def v1_mounts(top="/"):
    return (
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"31 30 0:27 {top} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        f"32 30 0:28 {top} /sys/fs/cgroup/cpu,cpuacct rw master:9 - cgroup cgroup rw,cpu,cpuacct\n"
        f"33 30 0:29 {top} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
        "34 30 0:30 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
    )


def limits_under(groups, mounts, files):
    """The cores and the memory of a host with 64 cores and 256 GiB."""
    tree = {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}
    tree |= {f"sys/fs/cgroup/{name}": f"{value}\n" for name, value in files.items()}
    with tempfile.TemporaryDirectory() as root, pytest.MonkeyPatch.context() as patch:
        for name, text in tree.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(text)
        patch.setattr(cgroups, "ROOT", Path(root))
        patch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
        patch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 256, "SC_PAGE_SIZE": GIB}.get)
        return machine.cores(), machine.memory_bytes() / GIB


@settings(max_examples=40)
@given(st.lists(st.none() | st.integers(1, 300), min_size=1, max_size=4), st.sampled_from(["v1", "v2"]))
def test_the_tightest_limit_of_any_level_counts(levels, version):
    files, path = {}, ""
    for limit in levels:
        path += "/group"
        if version == "v2":
            files[f"{path}/cpu.max"] = f"{limit * 50000 if limit else 'max'} 50000"
            files[f"{path}/memory.max"] = limit * GIB if limit else "max"
        else:
            files[f"cpu,cpuacct{path}/cpu.cfs_quota_us"] = limit * 50000 if limit else -1
            files[f"cpu,cpuacct{path}/cpu.cfs_period_us"] = 50000
            files[f"memory{path}/memory.limit_in_bytes"] = limit * GIB if limit else V1_UNLIMITED
    files |= {"neighbour/cpu.max": "1000 100000", "memory/neighbour/memory.limit_in_bytes": 1}
    groups = f"0::{path}\n" if version == "v2" else f"4:memory:{path}\n3:cpuset:/\n2:cpu,cpuacct:{path}\n0::/\n"
    found = limits_under(groups, V2_MOUNT if version == "v2" else v1_mounts(), files)
    assert found == (min([64, *filter(None, levels)]), min([256, *filter(None, levels)]))


def test_a_v1_container_sees_only_its_own_group():
    files = {
        "cpu,cpuacct/cpu.cfs_quota_us": 250000,
        "cpu,cpuacct/cpu.cfs_period_us": 100000,
        "memory/memory.limit_in_bytes": V1_UNLIMITED,
        "memory/memory.stat": f"cache 0\nhierarchical_memory_limit {6 * GIB}",
    }
    groups = "4:memory:/docker/ab:c\n2:cpu,cpuacct:/docker/ab:c\n"
    assert limits_under(groups, v1_mounts("/docker/ab:c"), files) == (2, 6)


def test_a_v2_container_with_half_a_core_and_a_throttling_limit():
    files = {"cpu.max": "50000 100000", "memory.max": 8 * GIB, "memory.high": 3 * GIB}
    assert limits_under("0::/\n", V2_MOUNT, files) == (1, 3)


def test_a_machine_without_cgroups():
    assert limits_under("", "", {}) == (64, 256)


@pytest.mark.parametrize(
    ("chosen", "names", "gib"),
    [
        ("0", ["NVIDIA L4"], 24),
        ("GPU-aaaa", ["NVIDIA L4"], 24),
        (nvidia.LARGE_INSTANCE, ["NVIDIA A100 MIG 3g.20gb"], 20),
        (f"{nvidia.LARGE_INSTANCE},{nvidia.SMALL_INSTANCE}", ["NVIDIA A100 MIG 3g.20gb"], 20),
        (f"MIG-{nvidia.SPLIT_CARD}/1/0", ["NVIDIA A100 MIG 3g.20gb"], 20),
        (f"MIG-{nvidia.SPLIT_CARD}/13/0", ["NVIDIA A100 MIG 1g.5gb"], 5),
        ("1", ["NVIDIA A100 MIG 1g.5gb"], 5),
        (None, ["NVIDIA A100 MIG 1g.5gb"], 5),
        ("0,7,1", ["NVIDIA L4"], 24),
        ("-1,0", [], None),
        ("", [], None),
        ("MIG-ffff", [], None),
    ],
)
def test_the_visible_gpus_are_those_that_cuda_would_show(chosen, names, gib):
    with nvidia.stand_in(chosen):
        assert [gpu.name for gpu in gpus.visible()] == names
        assert machine.gpu_memory() == (gib and (0, gib * GIB))
