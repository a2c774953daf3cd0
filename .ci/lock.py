"""Prints the lock: the installed version of everything that jobrunner and its tests depend on."""

from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

pins: dict[str, str] = {}
waiting = [("audit-jobrunner", "dev")]
while waiting:
    name, extra = waiting.pop()
    for need in map(Requirement, metadata.requires(name) or []):
        wanted = need.marker is None or need.marker.evaluate({"extra": extra})
        if wanted and (key := canonicalize_name(need.name)) not in (*pins, "torch", "triton"):
            pins[key] = metadata.version(key)
            waiting += [(key, option) for option in need.extras or [""]]
print("# Written by `make lock`. torch, triton and what only they need are left to the machine.")
print(*(f"{name}=={version}" for name, version in sorted(pins.items())), sep="\n")
