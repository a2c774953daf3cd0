"""The sound kernels and optimizers, and changed versions of them.

A subject is a file whose name begins with its kind. It has a `candidate`, a `reference` and `OPTIONS`, whose first
values are the ordinary ones. A kernel also has `INPUTS`, and may set `SIZES`, `BACKWARD` and `SURROGATE`.
"""

import ast
import difflib
import hashlib
import importlib.util
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

FOLDERS = {"open": "open", "held-out": "held_out"}
ORIGINAL, REWRITE = "original", "rewrite"


@dataclass(frozen=True)
class Subject:
    name: str
    group: str  # open or held-out
    source: str

    @property
    def kind(self) -> str:
        return self.name.split("_")[0]

    @property
    def original(self) -> "Version":
        return Version(self, self.source, ORIGINAL)


@dataclass(frozen=True)
class Version:
    """A subject's source after a `change`: the name of a mutation, `REWRITE` or `ORIGINAL`."""

    subject: Subject
    source: str
    change: str

    @property
    def name(self) -> str:
        return f"{self.subject.name}_{hashlib.sha256(self.source.encode()).hexdigest()[:10]}"

    @property
    def is_mutant(self) -> bool:
        return self.change not in (ORIGINAL, REWRITE)

    def diff(self) -> list[str]:
        lines = difflib.unified_diff(self.subject.source.splitlines(), self.source.splitlines(), n=0)
        return [f"{line[0]} {line[1:].strip()}" for line in lines if not line.startswith(("---", "+++", "@@"))]

    def save(self, folder: Path) -> Path:
        """Triton reads a kernel's source from its file."""
        path = folder / f"{self.name}.py"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            path.write_text(self.source)
        return path

    def load(self, folder: Path) -> ModuleType:
        spec = importlib.util.spec_from_file_location(self.name, self.save(folder))
        assert spec and spec.loader
        module = sys.modules[self.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def subjects_of(group: str) -> list[Subject]:
    paths = sorted((Path(__file__).parent / FOLDERS[group]).glob("[!_]*.py"))
    return [Subject(path.stem, group, ast.unparse(ast.parse(path.read_text()))) for path in paths]
