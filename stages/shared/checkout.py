"""A copy of the source tree in which the tests can only find the installed code."""

import os
import re
import shutil
import sysconfig
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

_TEST_FILES = ("test_*.py", "*_test.py", "conftest.py")


def prepare(source: Path, copy: Path, modules: list[str]) -> list[Path]:
    """Returns the folders from which these modules may now be imported."""
    packages = Path(sysconfig.get_path("purelib"))
    shutil.copytree(source, copy, symlinks=True)
    allowed = [packages]
    for root in (copy, *(folder for folder in copy.iterdir() if folder.name in ("src", "python", "lib"))):
        for module in modules:
            if (packages / f"{module}.py").exists():
                (root / f"{module}.py").unlink(missing_ok=True)
            package = root / module
            if package.is_symlink():
                package.unlink()
            elif any(any(package.rglob(pattern)) for pattern in _TEST_FILES) and (packages / module).is_dir():
                # Tests that live inside the package import it from where they are.
                _keep_only_tests(package)
                shutil.copytree(packages / module, package, dirs_exist_ok=True)
                allowed.append(package)
            elif package.is_dir():
                shutil.rmtree(package)
    return [folder.resolve() for folder in allowed]


def _keep_only_tests(package: Path) -> None:
    for file in list(package.rglob("*.py")):
        folders = file.relative_to(package).parent.parts
        if not any(map(file.match, _TEST_FILES)) and not any("test" in folder for folder in folders):
            file.unlink()
    for folder, _, _ in os.walk(package, topdown=False):
        if not os.listdir(folder):  # it would import as a namespace package
            os.rmdir(folder)


def plugins(requirements: list[str]) -> list[str]:
    """Those that the upstream or the job asked for. The host's others would change the suite unasked."""
    asked = {canonicalize_name(re.split(r"[^\w.-]", need)[0]) for need in requirements if "extra ==" not in need}
    packages = Path(sysconfig.get_path("purelib"))
    return [
        point.name
        for point in metadata.entry_points(group="pytest11")
        if point.dist and (canonicalize_name(point.dist.name) in asked or point.dist.locate_file("") == packages)
    ]
