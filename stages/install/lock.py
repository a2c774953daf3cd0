"""The lock of an environment: writing it as requirements files, and installing from those."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from jobrunner.api import Failed
from jobrunner.base import digests
from jobrunner.sources import index

from . import host, inputs, pip_errors
from .environment import Environment
from .pip import PipFailed

#: pip takes hashes for all the lines of a file or for none, so there are two.
HASHED, UNHASHED = "requirements.txt", "requirements-unhashed.txt"
_HEADERS = {
    HASHED: "# What was installed. torch and Triton are the machine's, so: pip install --no-deps -r requirements.txt",
    UNHASHED: "# What came from no archive, and so has no hash: the machine's own packages, and repositories.",
}
_HASH = re.compile(r"\s+--hash[= ]sha256:([0-9a-f]{64})")


@dataclass(frozen=True)
class Pin:
    name: str
    requirement: str
    hashes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " \\\n    ".join([self.requirement, *(f"--hash=sha256:{each}" for each in self.hashes)])


def of_archive(name: str, version: str, archive: Path) -> Pin:
    return Pin(canonicalize_name(name), f"{canonicalize_name(name)}=={version}", (digests.of_file(archive),))


def of_wheel(wheel: Path) -> Pin:
    name, version, *_ = parse_wheel_filename(wheel.name)
    return of_archive(name, str(version), wheel)


def for_other_machines(pin: Pin, file_name: str) -> Pin:
    """A compiled wheel suits one Python and platform, so the hashes of the release's other wheels count too."""
    if not file_name.endswith(".whl") or file_name.endswith("-none-any.whl") or not pin.hashes:
        return pin
    others = index.Project(pin.name).wheel_hashes(pin.requirement.partition("==")[2])
    return replace(pin, hashes=tuple(dict.fromkeys((*pin.hashes, *others))))


def of_machine(shared: Iterable[metadata.Distribution]) -> list[Pin]:
    """But for those that are built for one torch, such as torchvision, which go with the machine's."""
    names = {canonicalize_name(each.name): each.version for each in shared if not _is_bound_to_torch(each)}
    return [Pin(name, f"{name}=={version}") for name, version in names.items()]


def _is_bound_to_torch(distribution: metadata.Distribution) -> bool:
    exact = (re.match(r"([\w.-]+)\s*\(?==[^;]*$", need) for need in distribution.requires or [])
    return any(found and canonicalize_name(found[1]) in host.shared_names() for found in exact)


def of_reports(environment: Environment) -> Iterator[Pin]:
    """What pip chose. What it was given as a local file or folder is for the job to give again."""
    installed = environment.versions()
    items = {
        canonicalize_name(item["metadata"]["name"]): item for each in environment.reports for item in each["install"]
    }
    for name, item in items.items():
        if name in installed and not inputs.requested_path(item):
            yield _of_item(name, item)


def _of_item(name: str, item: dict[str, Any]) -> Pin:
    origin = item["download_info"]
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if origin.get("subdirectory"):
        url += f"#subdirectory={origin['subdirectory']}"
    sha256 = origin.get("archive_info", {}).get("hashes", {}).get("sha256")
    hashes = (sha256,) if sha256 else ()
    if item["is_direct"]:
        return Pin(name, f"{name} @ {url}", hashes)
    return for_other_machines(Pin(name, f"{name}=={item['metadata']['version']}", hashes), url)


def write(pins: Iterable[Pin], upstream: str, folder: Path) -> None:
    """Of two pins of one name, the later counts."""
    by_name = sorted({pin.name: pin for pin in pins}.items())
    hashed = [f"# The upstream is {upstream}", *(str(pin) for _, pin in by_name if pin.hashes)]
    (folder / HASHED).write_text("\n".join([_HEADERS[HASHED], *hashed, ""]))
    if unhashed := [str(pin) for _, pin in by_name if not pin.hashes]:
        (folder / UNHASHED).write_text("\n".join([_HEADERS[UNHASHED], *unhashed, ""]))


def read(files: Iterable[str]) -> list[Pin]:
    pins = []
    for file in files:
        try:
            lines = Path(file).read_text(encoding="utf-8-sig").replace("\\\n", " ").splitlines()
            for line in filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines)):
                requirement = _HASH.sub("", line)
                pins.append(Pin(canonicalize_name(Requirement(requirement).name), requirement, (*_HASH.findall(line),)))
        except (OSError, UnicodeError, InvalidRequirement) as error:
            raise Failed(f"cannot read the lock {file}: {error}") from None
    return pins


def install(
    environment: Environment,
    locked: Sequence[Pin],
    archives: Iterable[Pin],
    requirements: Iterable[str],
    options: Sequence[str],
) -> list[str]:
    """What is `locked`, and those of the job's `requirements` that are local, but nothing that they ask for.

    The `archives` are installed already, and are only held to their hashes. Returns notes.
    """
    hashes = {pin.name: pin.hashes for pin in locked}
    for pin in archives:
        if hashes.get(pin.name) and pin.hashes[0] not in hashes[pin.name]:
            raise Failed(pip_errors.other_file(pin.requirement, pin.hashes[0]))
    if local := list(filter(inputs.is_local, requirements)):
        environment.add("--no-deps", *local)
    wanted = [pin for pin in locked if pin.name not in {*environment.versions(), *host.shared_names()}]
    options, notes = ["--no-deps", *options], []
    if hashed := [pin for pin in wanted if pin.hashes]:
        file = environment.folder / "locked.txt"
        file.write_text("".join(f"{pin}\n" for pin in hashed))
        # Also where the machine has that version, whose files no hash vouches for.
        environment.add(*options, "--require-hashes", "--force-reinstall", "--requirement", str(file))
    for pin in wanted:
        at_hand = host.distribution(pin.name)
        if pin.hashes or (at_hand and pin.requirement == f"{pin.name}=={at_hand.version}"):
            continue
        try:
            environment.add(*options, pin.requirement)
        except PipFailed as failure:
            if not at_hand or " @ " in pin.requirement:
                raise
            notes.append(f"this machine's {pin.name} {at_hand.version} stands in for {pin.requirement}: {failure}")
    return notes
