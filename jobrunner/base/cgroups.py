"""The limits that Linux control groups, v1 or v2, put on this process's CPU time and memory.

A limit on any group above this process's own counts too: Slurm, systemd and Kubernetes all set theirs higher up.
"""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

#: Where /proc and /sys are. Tests point it at a tree of their own.
ROOT = Path("/")


def cpu_limit() -> float | None:
    """In cores, or None if there is no quota."""
    quotas = []
    for folder in _folders("cpu"):
        in_v2 = _words(folder / "cpu.max")
        in_v1 = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        match in_v2 or in_v1:
            case [quota, period] if quota.isdecimal():  # no quota is "max" in v2, and -1 in v1
                quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def memory_limit() -> int | None:
    """In bytes. Without a limit, v2 gives None and v1 a number larger than any machine's memory."""
    limits = []
    for folder in _folders("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _words(folder / name)
        # v1 also reports the limit of the groups that a container cannot see.
        for line in _lines(folder / "memory.stat"):
            if line.startswith("hierarchical_memory_limit "):
                limits.append(line.split()[1])
    return min((int(limit) for limit in limits if limit.isdecimal()), default=None)


def _folders(controller: str) -> Iterator[Path]:
    """This process's group, and every group above it that is mounted here."""
    groups = _own_groups()
    for line in _lines(ROOT / "proc/self/mountinfo"):
        mount, _, file_system = line.partition(" - ")
        top_group, mount_point = mount.split(" ")[3:5]
        kind, *_, options = file_system.split(" ")
        if kind == "cgroup2":
            group = groups.get("")
        elif kind == "cgroup" and controller in options.split(","):
            group = groups.get(controller)
        else:
            continue
        # A container often has only its own group mounted, while /proc still gives that group's whole path.
        if group and group.is_relative_to(top_group) and ".." not in group.parts:
            inside = group.relative_to(top_group)
            for level in (inside, *inside.parents):
                yield ROOT / mount_point.lstrip("/") / level


def _own_groups() -> dict[str, PurePosixPath]:
    """By controller. v2 has one group for all controllers, under the empty name."""
    groups = {}
    for line in _lines(ROOT / "proc/self/cgroup"):
        _, controllers, path = line.split(":", 2)
        for controller in controllers.split(","):
            groups[controller] = PurePosixPath(path)
    return groups


def _lines(path: Path) -> list[str]:
    try:
        return [os.fsdecode(line) for line in path.read_bytes().splitlines()]
    except OSError:
        return []


def _words(path: Path) -> list[str]:
    return " ".join(_lines(path)).split()
