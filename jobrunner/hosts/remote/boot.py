"""The bundle's `__main__.py`: `python3 bundle.zip MOUNT INDEX`. Standard library only.

It makes an environment that shares the image's torch, puts the sender's jobrunner in it, and becomes the runner.
"""

import os
import signal
import site
import stat
import subprocess
import sys
import tempfile
import time
import venv
import zipfile
from pathlib import Path


def unpack(bundle: str, folder: Path) -> None:
    with zipfile.ZipFile(bundle) as archive:
        for member in archive.infolist():
            path, mode = Path(archive.extract(member, folder)), member.external_attr >> 16
            if stat.S_ISLNK(mode):
                path.unlink()
                path.symlink_to(os.fsdecode(archive.read(member)))
            elif mode & stat.S_IXUSR:
                path.chmod(0o755)


def main(bundle: str, mount: str, index: str) -> None:
    began = time.time()
    for number in (signal.SIGTERM, signal.SIGINT):  # PID 1 ignores a signal that has no handler
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"jobrunner needs Python 3.11 or newer, and this image has {sys.version.split()[0]}")
    print("setting up jobrunner", flush=True)
    home = Path(tempfile.mkdtemp(prefix="jobrunner-")).resolve()
    unpack(bundle, home)
    venv.create(home / "venv", symlinks=True)
    (packages,) = home.glob("venv/lib/python*/site-packages")
    shared = [folder for folder in sys.path if folder in (*site.getsitepackages(), site.getusersitepackages())]
    (packages / "image.pth").write_text("".join(f"import site; site.addsitedir({folder!r})\n" for folder in shared))
    (home / "jobrunner").rename(packages / "jobrunner")
    python = str(home / "venv/bin/python")
    quietly = ["--quiet", "--disable-pip-version-check", "--no-warn-conflicts", "--no-input"]
    locked = ["-r", str(home / "requirements.txt"), "-c", str(packages / "jobrunner/constraints.txt")]
    if subprocess.run([python, "-P", "-m", "pip", "install", *quietly, *locked]).returncode:
        sys.exit("jobrunner's dependencies could not be installed; the image needs pip and a package index")
    os.execv(python, [python, "-P", "-m", "jobrunner.hosts.remote.container", str(home), mount, index, str(began)])


if __name__ == "__main__":
    main(*sys.argv)
