"""Finding on this machine what a results folder only names: data, files with secrets, packages and local upstreams."""

import os
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..base.redact import Redactor
from ..records.recipe import UsedFile
from ..run.inputs import groups, signatures
from ..sources import upstream


def file(address: str, used: UsedFile, offers: Sequence[Path]) -> Path:
    """For a group, its folder. `offers` are files, and folders to look in. Raises ValueError with the remedy."""
    place = groups.folder_of(address) if used.kind == "group" else address
    named = [path for path in _candidates(Path(place), offers) if os.path.exists(path)]
    if used.kind == "secret":
        if not named:
            raise ValueError(f"{address} held a secret, and was not kept; give yours with --file PATH")
        return named[0]
    for path in (*named, *offers):  # a digest tells an offer under any name
        if _is_same(str(path), address, used):
            return path
    what = "the folder" if used.kind == "group" else "it"
    if named:
        raise ValueError(
            f"{named[0]} is not what the run read: its digest no longer matches {_shown(used)}; "
            f"give {'the right folder' if used.kind == 'group' else 'the right one'} with --file PATH"
        )
    others = ", and nothing given has that digest" if offers else ""
    raise ValueError(f"{address} is missing ({_shown(used)}){others}; give {what} with --file PATH")


def _candidates(place: Path, offers: Iterable[Path]) -> Iterator[Path]:
    """An offered folder may stand for any of the folders in which the file lay."""
    for offer in offers:
        if offer.name == place.name:
            yield offer
        yield from (offer.joinpath(*place.parts[start:]) for start in range(1, len(place.parts)))
    yield place


def _is_same(path: str, address: str, used: UsedFile) -> bool:
    if used.kind == "group":
        pattern = path + address.removeprefix(groups.folder_of(address))
        return groups.Signer().is_same(pattern, used.digest, with_times=False)
    is_of_its_kind = os.path.isdir if used.kind == "project" else os.path.isfile
    return is_of_its_kind(path) and signatures.has_content(path, used.digest)


def _shown(used: UsedFile) -> str:
    return "its names and sizes" if used.kind == "group" else used.digest


def version_of(package: str) -> str:
    try:
        return metadata.version(package)
    except (metadata.PackageNotFoundError, ValueError):
        return "none"


def upstream_spec(recorded: str, digests: Sequence[str], given: Sequence[str]) -> str:
    """The `recorded` upstream, as this machine has it. Raises ValueError with the remedy.

    `digests` are those that a local copy of it may have. `given` are the values of --upstream.
    """
    why = f"the upstream {recorded} is not on this machine"
    for spec in given or [recorded]:
        try:
            found = upstream.parse(spec, Path.cwd())
        except ValueError as error:
            why = f"--upstream: {error}" if given else why
            continue
        if found.kind == "local":
            if any(signatures.has_content(found.location, digest) for digest in digests):
                return found.location
            why = f"{found.location} is not the upstream that was audited: its digest no longer matches"
        elif "://***@" in found.spec:
            why = f"the address of the upstream {recorded} held credentials"
        elif Redactor([]).text(found.spec) != recorded and not _has_pin(recorded, found):
            why = f"{found.spec} is not the upstream that was audited, {recorded}"
        elif not found.location.startswith("file://") or os.path.exists(unquote(urlsplit(found.location).path)):
            return found.spec
    raise ValueError(f"{why}; give the same code with --upstream SPEC")


def _has_pin(recorded: str, found: upstream.Upstream) -> bool:
    """A commit or a sha256 is the same code at any address."""
    return found.kind != "index" and found.pin in recorded
