import pytest

from jobrunner.api import Context
from support.server import serving


@pytest.fixture
def server():
    with serving() as running:
        yield running


@pytest.fixture
def ctx(tmp_path, monkeypatch):
    """With a cache of the test's own."""
    monkeypatch.setenv("JOBRUNNER_OUT", str(tmp_path))
    monkeypatch.setenv("JOBRUNNER_EVENTS", str(tmp_path / "events.jsonl"))
    monkeypatch.setenv("JOBRUNNER_CACHE", str(tmp_path / "cache"))
    return Context()
