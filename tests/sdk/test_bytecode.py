import sys

import pytest

from jobrunner.base import machine
from jobrunner.sdk import bytecode


def test_a_package_is_compiled_into_the_cache_without_its_tests(tmp_path):
    package = tmp_path / "tests" / "site-packages" / "gadget"
    for name, text in {"a.py": "", "inner/b.py": "", "broken.py": "(", "tests/test_a.py": ""}.items():
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text(text)
    bytecode.compile_all([str(package)], tmp_path / "cache")
    assert {path.name.partition(".")[0] for path in (tmp_path / "cache").rglob("*.pyc") if "gadget" in path.parts} == {
        "a",
        "b",
    }
    assert not list(package.rglob("*.pyc"))


@pytest.mark.parametrize(("cores", "is_ours", "fillings"), [(16, True, 1), (2, True, 0), (16, False, 0)])
def test_only_our_own_cache_is_filled_once_and_on_many_cores(tmp_path, monkeypatch, cores, is_ours, fillings):
    filled = []
    monkeypatch.setenv("JOBRUNNER_CACHE", str(tmp_path))
    monkeypatch.setattr(sys, "pycache_prefix", str(tmp_path / ("bytecode" if is_ours else "theirs")))
    monkeypatch.setattr(machine, "describe", lambda: {"torch": "2.11"})
    monkeypatch.setattr(machine, "cores", lambda: cores)
    monkeypatch.setattr(bytecode, "compile_all", lambda folders, cache: filled.append(folders))
    bytecode.fill()
    bytecode.fill()
    assert len(filled) == fillings
    assert all(any(folder.endswith("/torch") for folder in folders) for folders in filled)
