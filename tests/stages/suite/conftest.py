import pytest


@pytest.fixture
def without_plugins(ws):
    # The machine's plug-ins take longer to load than these suites take to run.
    ws.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
