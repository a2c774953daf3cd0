"""A copy of an upstream's source tree whose tests import the installed code.

The copy keeps every file, since tests use them by path and pytest collects doctests from them. Imports are redirected
instead, so a module or a data file that the wheel lacks is missed, as a user would miss it.
"""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Generator
from dataclasses import dataclass
from importlib import machinery, metadata
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from packaging.utils import canonicalize_name

_LAYOUTS = (".", "src", "python", "lib")
_TEST_NAME = re.compile(r"conftest|_?(unit)?tests?|test_.*|.*_tests?")
_LOADERS = [
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
]


@dataclass(eq=False)
class Checkout:
    """In the process that runs pytest, call `redirect_imports` and pass this object as a plug-in.

    `installed` is the folder that imports go to, and `twins` gives each module's file or folder in the copy.
    """

    root: Path
    modules: list[str]
    installed: Path
    twins: dict[str, Path]

    def redirect_imports(self) -> None:
        """The root goes first on the path, as under `python -m pytest`."""
        sys.path.insert(0, str(self.root))
        sys.path_hooks.insert(0, self._finder_for)
        sys.path_importer_cache.clear()

    def strays(self) -> list[str]:
        """Files of the upstream's modules that were imported from anywhere else than the install."""
        files = [getattr(sys.modules.get(module), "__file__", None) for module in self.modules]
        allowed = [_site_packages(), *self.twins.values()]
        return [file for file in files if file and not any(map(Path(file).resolve().is_relative_to, allowed))]

    def _finder_for(self, entry: str) -> machinery.FileFinder:
        folder = Path(entry).resolve()
        if folder == self.root or any(folder == twin.parent for twin in self.twins.values()):
            return _Redirect(entry, self.installed, re.compile("|".join(self.modules)))
        for module, twin in self.twins.items():
            if folder.is_relative_to(self.installed / module):
                # Tests inside the package come from the copy, where their data is, whether or not the wheel has them.
                return _Redirect(entry, twin / folder.relative_to(self.installed / module), _TEST_NAME)
        raise ImportError("not a folder of the upstream")

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, Any, Any]:
        if getattr(early_config.known_args_namespace, "cov_source", None):
            self._import_through_links()
        return (yield)

    def _import_through_links(self) -> None:
        """Coverage settings name the tree's files. Coverage follows links, so it counts these imports as those."""
        links = self.root.with_name(f"links-{os.getpid()}")
        links.mkdir()
        twins = {twin.name: twin for twin in self.twins.values()}
        for entry in self.installed.iterdir():
            if entry.name not in twins:
                (links / entry.name).symlink_to(entry)
                continue
            for file in _files_of(entry):
                name = file.relative_to(self.installed)
                (links / name).parent.mkdir(parents=True, exist_ok=True)
                (links / name).symlink_to(twins[entry.name].parent / name)
        self.installed = links
        sys.path_importer_cache.clear()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        """Doctests are collected from the copy's modules and imported from the install, which pytest would refuse."""
        with pytest.MonkeyPatch.context() as patch:
            if any(map(collector.path.is_relative_to, self.twins.values())):
                patch.setenv("PY_IGNORE_IMPORTMISMATCH", "1")
            return (yield)


class _Redirect(machinery.FileFinder):
    """Finds a folder's modules, but looks for those with certain names in another folder first."""

    def __init__(self, folder: str, other: Path, names: re.Pattern[str]) -> None:
        super().__init__(folder, *_LOADERS)
        self._other = machinery.FileFinder(str(other), *_LOADERS)
        self._names = names

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        if self._names.fullmatch(fullname.rpartition(".")[2]):
            spec = self._other.find_spec(fullname, target)
            if spec:
                return spec
        return super().find_spec(fullname, target)


def prepare(source: Path, copy: Path, modules: list[str]) -> Checkout:
    """Installed files replace their twins in the copy, so that a test that runs one by its path runs the same code."""
    installed = _site_packages()
    root = Path(shutil.copytree(source, copy, symlinks=True)).resolve()
    modules = [module for module in modules if module != "conftest"]
    twins = {}
    for module in modules:
        name = module if (installed / module).is_dir() else f"{module}.py"
        twin = _find_twin(root, name)
        if twin and (installed / name).exists():
            _lay_over(installed / name, twin, root)
            twins[module] = twin
    return Checkout(root, modules, installed, twins)


def _find_twin(root: Path, name: str) -> Path | None:
    for layout in _LAYOUTS:
        path = (root / layout / name).resolve()
        has_code = path.is_file() or any(path.rglob("*.py"))
        if has_code and path.name == name and path.is_relative_to(root):
            return path
    return None


def _lay_over(installed: Path, twin: Path, root: Path) -> None:
    for file in _files_of(installed):
        target = twin.parent / file.relative_to(installed.parent)
        if not target.parent.resolve().is_relative_to(root):
            continue  # behind a link that leaves the copy
        is_built_data = not target.exists() and file.suffix != ".py"
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_symlink():
            target.unlink()
        if is_built_data:
            target.symlink_to(file)  # compiled libraries can be gigabytes
        else:
            shutil.copyfile(file, target)  # the tree's mode stays: a wheel may have lost an executable bit


def _files_of(module: Path) -> list[Path]:
    if module.is_file():
        return [module]
    return [path for path in module.rglob("*") if path.is_file() and path.parent.name != "__pycache__"]


def _site_packages() -> Path:
    return Path(sysconfig.get_path("purelib")).resolve()


def unasked_plugins(requirements: list[str]) -> list[str]:
    """The machine's pytest plug-ins that neither the upstream nor the job asked for. They would change the suite."""
    asked = {canonicalize_name(re.split(r"[^\w.-]", need)[0]) for need in requirements if "extra ==" not in need}
    return [
        point.name
        for point in metadata.entry_points(group="pytest11")
        if point.dist
        and canonicalize_name(point.dist.name) not in asked
        and Path(str(point.dist.locate_file(""))).resolve() != _site_packages()
    ]
