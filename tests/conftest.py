import gc
import sys

import pytest
from hypothesis import settings

from jobrunner.api import Context
from jobrunner.base import machine
from support.server import serving
from support.workspace import Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture
def ws(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def server():
    with serving() as running:
        yield running


@pytest.fixture
def ctx(tmp_path, monkeypatch):
    """For calling a stage's parts in this process."""
    monkeypatch.setenv("JOBRUNNER_OUT", str(tmp_path))
    monkeypatch.setenv("JOBRUNNER_EVENTS", str(tmp_path / "events.jsonl"))
    monkeypatch.setenv("JOBRUNNER_CACHE", str(tmp_path / "cache"))
    return Context()


@pytest.fixture(scope="session", autouse=True)
def imports_spared_by_the_collector():
    """Or each full collection would walk through all of torch and transformers."""
    gc.freeze()
    yield
    gc.unfreeze()


def pytest_runtest_setup(item):
    if torch := sys.modules.get("torch"):  # or a module's weights would depend on the tests before it
        torch.manual_seed(0)
    if item.get_closest_marker("gpu") and "gpu" not in machine.describe():
        pytest.skip("needs a CUDA GPU")
