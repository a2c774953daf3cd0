"""The `install` stage: the pinned upstream, in an environment of its own that shares the host's torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from jobrunner.api import Context
from jobrunner.sdk.params import Before, Locations, Mentions, Settings, Texts, mention
from jobrunner.sources import upstream


def _pinned(spec: Any, mentions: Mentions) -> Any:
    if not isinstance(spec, str):
        return spec
    start = Path.cwd() if getattr(spec, "from_command_line", False) else mentions.folder
    pinned = upstream.parse(spec, start)
    if pinned.kind == "local":
        return mention(spec, mentions, mentions.files)
    if pinned.kind != "index":
        mentions.remote.add(pinned.spec)
    return str(spec)


@dataclass(frozen=True)
class Params(Settings):
    #: In place of the job's, for a second install.
    upstream: Annotated[str, Before(_pinned)] | None = None
    #: More packages, spelled as for pip.
    requirements: Texts = field(default_factory=list)
    #: Prebuilt wheels: paths, globs, URLs or `hf://` addresses.
    wheels: Locations = field(default_factory=list)
    #: Requirements files. Only what they list is installed.
    lock: Locations = field(default_factory=list)
    #: Allow packages that have no wheel.
    source_builds: bool = True
    #: Modules whose import is checked; by default the upstream's main one.
    imports: Texts = field(default_factory=list)
    #: The `sha256:…` that the source tree must have.
    digest: str | None = field(default=None, metadata={"pattern": "^sha256:[0-9a-f]{64}$"})

    def __post_init__(self) -> None:
        for requirement in self.requirements:
            if requirement.startswith("-"):
                raise ValueError(f"'{requirement}' is an option, not a requirement; set pip's options under `env`")


def run(params: Params, ctx: Context) -> None:
    from .stage import install

    install(params, ctx)
