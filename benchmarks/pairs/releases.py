"""Installs each release once, in a folder of its own and without its dependencies.

An `install` stage would refuse several of these releases, whose metadata asks for an older torch or NumPy.
"""

import os
import subprocess
import sys
from pathlib import Path

# What a library cannot be imported without, beyond jobrunner's own dependencies.
IMPORTS = {
    "fla-core": ["einops"],
    "kornia": ["kornia-rs"],
    # timm only imports torchvision. Later releases fail to import beside any torch but their own.
    "timm": ["torchvision==0.15.2", "safetensors", "pyyaml"],
    "torchmetrics": ["lightning-utilities", "setuptools==80.9.0"],  # 0.11.4 imports pkg_resources
}
# Before 0.6.0 it does not import under Triton 3.9. On a GPU, Triton must be the one that came with torch.
IMPORTS_ON_A_CPU = {"fla-core": ["triton==3.6.0"]}


def requirements(library: str, release: str, device: str) -> list[str]:
    for_the_device = IMPORTS_ON_A_CPU.get(library, []) if device == "cpu" else []
    return [f"{library}=={release}", *IMPORTS.get(library, []), *for_the_device]


def _pip(*arguments: str) -> None:
    # A few releases have no wheel. They build with the setuptools that is here.
    flags = ["--quiet", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    done = subprocess.run([sys.executable, "-m", "pip", *arguments, *flags], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"pip {' '.join(arguments)} failed:\n{done.stderr}")


def save_wheel(requirement: str, wheels: Path) -> None:
    _pip("wheel", requirement, "--wheel-dir", str(wheels))


def install(requirement: str, site: Path, wheels: Path | None) -> None:
    folder = site / requirement
    if folder.exists():
        return
    offline = ["--no-index", "--find-links", str(wheels)] if wheels else []
    unfinished = site / f"{requirement}.partial"
    _pip("install", requirement, "--no-compile", "--upgrade", "--target", str(unfinished), *offline)
    unfinished.rename(folder)


def environment(library: str, release: str, device: str, site: Path) -> dict[str, str]:
    """The variables under which Python imports that release."""
    folders = [str(site.absolute() / requirement) for requirement in requirements(library, release, device)]
    return {"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(folders)}
