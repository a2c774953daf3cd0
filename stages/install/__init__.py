"""The `install` stage: the pinned upstream, in an environment of its own that shares the host's torch."""

from dataclasses import dataclass, field

from jobrunner.api import Context
from jobrunner.sdk.params import Locations, Settings, Texts


@dataclass(frozen=True)
class Params(Settings):
    requirements: Texts = field(default_factory=list)
    wheels: Locations = field(default_factory=list)
    source_builds: bool = True
    imports: Texts = field(default_factory=list)
    digest: str | None = field(default=None, metadata={"pattern": "^sha256:[0-9a-f]{64}$"})

    def __post_init__(self) -> None:
        for requirement in self.requirements:
            if requirement.startswith("-"):
                raise ValueError(f"'{requirement}' is an option, not a requirement; set pip's options under `env`")


def run(params: Params, ctx: Context) -> None:
    from .stage import install

    install(params, ctx)
