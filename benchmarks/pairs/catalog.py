"""The pairs of pairs.yaml, with what observed.yaml records about each."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

FOLDER = Path(__file__).parent.absolute()
#: The ways to look for a pair's bug, each with the name of its stage.
STAGES = {"check": "equivalence", "scan": "scan", "baseline": "baseline"}


@dataclass(frozen=True, order=True)
class Audit:
    """One job on one release. Pairs that share both share the run."""

    library: str
    job: str
    release: str
    gpu: bool

    @property
    def job_file(self) -> Path:
        return FOLDER / self.library.replace("-", "_") / f"{self.job}.yaml"

    @property
    def device(self) -> str:
        return "cuda" if self.gpu else "cpu"

    @property
    def is_huge(self) -> bool:
        """Whether its job tries inputs of over 2**31 elements."""
        kernels = read_yaml(self.job_file)["stages"][0]["with"].get("kernels", {})
        return any(kernel.get("huge") for kernel in kernels.values())

    def folder(self, out: Path) -> Path:
        return out / self.library / self.job / self.release


@dataclass(frozen=True)
class Pair:
    """The two YAML files explain the fields."""

    name: str
    kind: str
    library: str
    job: str
    broken: str
    fixed: str
    bug: str
    fix: str = ""
    known: bool = False
    gpu: bool = False
    first_try: str = ""
    shows_as: str = ""
    scan_shows_as: str = ""

    @property
    def audits(self) -> tuple[Audit, Audit]:
        """Of the broken release, and of the fixed one."""
        return Audit(self.library, self.job, self.broken, self.gpu), Audit(self.library, self.job, self.fixed, self.gpu)

    @property
    def methods(self) -> list[str]:
        return list(STAGES) if self.kind == "kernels" else ["check"]


def read_yaml(path: Path) -> Any:
    return YAML(typ="safe").load(path)


def all_pairs() -> list[Pair]:
    observed = read_yaml(FOLDER / "observed.yaml")
    return [
        Pair(name, kind, library, **fields, **observed.get(name, {}))
        for kind, libraries in read_yaml(FOLDER / "pairs.yaml").items()
        for library, pairs in libraries.items()
        for name, fields in pairs.items()
    ]
