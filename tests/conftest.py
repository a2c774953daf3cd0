import pytest
from hypothesis import settings

from jobrunner.base import machine
from support.workspace import Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture
def ws(tmp_path):
    return Workspace(tmp_path)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and "gpu" not in machine.describe():
        pytest.skip("needs a CUDA GPU")
