"""Wheels and archives, made in memory, and git repositories."""

import io
import subprocess
import tarfile
import zipfile


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def tarred(files, **pax_headers):
    """A value is a file's text, or the attributes of any other member."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz", pax_headers=pax_headers) as archive:
        for name, value in files.items():
            member, content = tarfile.TarInfo(name), value.encode() if isinstance(value, str) else b""
            member.size = len(content)
            for attribute, setting in {} if isinstance(value, str) else value.items():
                setattr(member, attribute, setting)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def wheel(name, version="1.0", code="VALUE = 1\n", requires=(), module=None):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {need}\n" for need in requires)
    files = {
        f"{module or name}/__init__.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    return f"{name}-{version}-py3-none-any.whl", zipped({**files, f"{info}/RECORD": record})


def git(folder, *arguments):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
    return subprocess.check_output(["git", *settings, *map(str, arguments)], cwd=folder, text=True).strip()


def commit_all(folder, tag=None):
    """Returns the commit. The folder is made a repository if it is none."""
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "more", "--allow-empty")
    if tag:
        git(folder, "tag", tag)
    return git(folder, "rev-parse", "HEAD")
