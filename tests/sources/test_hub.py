"""The real huggingface_hub client with its default settings, against a hub on loopback."""

import hashlib
import os
import subprocess
import sys

import pytest

from support import xet
from support.server import Reply, serving

COMMIT = "ab" * 20
DATA = bytes(range(256)) * 64
SHA256 = hashlib.sha256(DATA).hexdigest()
URL = f"hf://datasets/owner/set@{COMMIT}/val.bin"
PATH = f"/datasets/owner/set/resolve/{COMMIT}/val.bin"
# A process of its own, as the client reads its settings at import. It answers each address with a digest or an error.
CLIENT = """
import sys, time
from jobrunner.api import Failed
from jobrunner.base import digests
from jobrunner.sources import hub
time.sleep = lambda _: None
for line in sys.stdin:
    try:
        print(digests.of_file(hub.download(line.strip())), flush=True)
    except Failed as error:
        print(error, flush=True)
"""


@pytest.fixture(params=["locked", "oldest"])
def download(request, ws, server):
    env = {name: value for name, value in ws.env.items() if not name.startswith("HF_")}
    env |= {"HF_ENDPOINT": server.url, "HF_HOME": str(ws.folder / "hf-home")}
    if request.param == "oldest":
        if "JOBRUNNER_TEST_OLD_HUB" not in os.environ:
            pytest.skip("JOBRUNNER_TEST_OLD_HUB does not name a `pip install --target` of huggingface_hub 1.33")
        env["PYTHONPATH"] = os.environ["JOBRUNNER_TEST_OLD_HUB"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-P", "-c", CLIENT], env=env, **pipes) as client:

        def ask(url):
            print(url, file=client.stdin, flush=True)
            return client.stdout.readline().strip()

        yield ask


def test_a_xet_file_is_held_to_the_announced_sha256_and_to_the_pin(ws, server, download):
    def publish(content, repository="owner/set"):
        return xet.publish(server, ws.folder / "store", content, repository, COMMIT, "val.bin", announced=SHA256)

    publish(DATA[::-1])
    assert download(URL).endswith(f"not {SHA256}; the download was discarded")
    assert not [
        path for path in (ws.folder / "cache").rglob("*") if path.is_file() and path.stat().st_size == len(DATA)
    ]

    publish(DATA)
    assert download(URL) == SHA256
    assert download(publish(DATA, "owner/copy")) == SHA256
    server.routes.clear()
    assert "check the revision and the pin" in download(f"{URL}#sha256={'0' * 64}")
    assert download(f"{URL}#sha256={SHA256}") == SHA256


def test_a_plain_file_that_is_missing_corrupt_or_slow_to_come(server, download):
    server.routes[PATH] = [Reply(status=404, headers={"X-Error-Code": "EntryNotFound"})]
    assert download(URL).startswith("cannot download hf://datasets/owner/set")
    with serving() as storage:
        headers = {"X-Repo-Commit": COMMIT, "X-Linked-Etag": f'"{SHA256}"', "X-Linked-Size": len(DATA)}
        moved = Reply(status=302, headers=headers | {"Location": f"http://localhost:{storage.server_port}/blob"})
        server.routes[PATH] = [Reply(status=429), moved]
        storage.routes["/blob"] = [Reply(DATA[::-1]), Reply(DATA, cut=True), Reply(DATA)]
        assert download(URL).endswith("the download was discarded")
        assert download(URL) == SHA256
