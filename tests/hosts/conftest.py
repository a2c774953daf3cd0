from contextlib import closing

import pytest

from hosts.doubles.container import make_image
from hosts.doubles.hub import TOKEN, Hub


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return make_image(tmp_path_factory.mktemp("image"))


@pytest.fixture
def hub(ws, image, tmp_path_factory):
    with closing(Hub(tmp_path_factory.mktemp("hub"), image)) as hub:
        ws.env = {name: value for name, value in ws.env.items() if not name.startswith("HF_")}
        ws.env |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN, "HF_HOME": str(tmp_path_factory.mktemp("hf-home"))}
        ws.env["HF_HUB_DISABLE_TELEMETRY"] = "1"
        yield hub


@pytest.fixture(autouse=True)
def no_real_host(ws):
    """Whatever this machine is logged in to is out of a test's reach."""
    theirs = ("DOCKER_", "SLURM_", "SBATCH_", "SKYPILOT_", "AWS_")
    ws.env = {name: value for name, value in ws.env.items() if not name.startswith(theirs)}
    ws.env |= {"DOCKER_HOST": "tcp://127.0.0.1:9", "DOCKER_CONFIG": str(ws.folder / ".docker")}
    ws.env["SLURM_CONF"] = str(ws.folder / "no-slurm.conf")
