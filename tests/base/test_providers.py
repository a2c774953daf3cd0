import os

import pytest

from jobrunner.base import providers


def install(folder, info, *files, top_level=""):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("__version__ = '9.9'\n")
    (folder / f"{info}.dist-info").mkdir(parents=True)
    (folder / f"{info}.dist-info/RECORD").write_text("".join(f"{name},,\n" for name in files))
    (folder / f"{info}.dist-info/top_level.txt").write_text(top_level)


def found(*folders):
    provider = providers.of_module("triton", map(str, folders))
    return provider and (provider.name, provider.version)


@pytest.mark.parametrize("name", ["triton", "pytorch_triton_rocm", "flagtree"])
def test_the_distribution_is_found_by_what_it_holds(tmp_path, name):
    install(tmp_path, "triton_kernels-1.0", "triton_kernels/__init__.py", "vendored/triton/__init__.py")
    install(tmp_path, "triton_plugin-2.0", "triton/backends/mine.py", top_level="triton")
    assert found(tmp_path) is None
    install(tmp_path, f"{name}-3.5.0+git1", "triton/__init__.py")
    assert found(tmp_path) == (name, "3.5.0+git1")


def test_the_one_that_import_would_find_counts(tmp_path):
    install(tmp_path / "site", "triton-3.1", "triton/__init__.py")
    install(tmp_path / "site", "pytorch_triton-3.2", "triton/__init__.py")
    os.utime(tmp_path / "site/triton-3.1.dist-info", (0, 0))
    install(tmp_path / "editable", "pytorch_triton-3.3", "__editable__.pytorch_triton.pth", top_level="triton\n")
    install(tmp_path / "built", "other-1", "other.py")
    (tmp_path / "built/triton").mkdir()
    (tmp_path / "built/triton/__init__.py").write_text("__version__ = '3.4'\n")

    assert found(tmp_path / "absent", tmp_path / "site") == ("pytorch_triton", "3.2")
    assert found(tmp_path / "editable", tmp_path / "site") == ("pytorch_triton", "3.3")
    assert found(tmp_path / "built", tmp_path / "site") == ("triton", "3.4")
