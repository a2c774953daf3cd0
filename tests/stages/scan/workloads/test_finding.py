import io
import tarfile
from importlib import metadata

import pytest

from jobrunner.api import Failed
from jobrunner.stages.scan.workloads import finding
from support.server import Reply


@pytest.fixture
def find(tmp_path, server, ctx, monkeypatch):
    def with_metadata(line):
        (tmp_path / "METADATA").write_text(f"Name: kit\nVersion: 1.2\n{line}\n")
        return finding.in_repository(metadata.PathDistribution(tmp_path), tmp_path, ctx)

    monkeypatch.setenv("GITHUB_SERVER_URL", server.url)
    return with_metadata


def archive(name):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz", pax_headers={"comment": "c0ffee"}) as tarred:
        tarred.addfile(tarfile.TarInfo(f"kit-1.2/{name}"))
    return [Reply(content.getvalue())]


@pytest.mark.parametrize("tag", ["v1.2", "1.2"])
def test_the_tests_come_from_the_tag_of_that_version(find, server, tag):
    server.routes[f"/lab/kit.py/archive/refs/tags/{tag}.tar.gz"] = archive("tests/test_kit.py")
    suite = find("Project-URL: Issues, https://github.com/lab/kit.py/issues")
    assert (suite.root / "tests/test_kit.py").exists()
    assert suite.origin == f"lab/kit.py at {tag} (c0ffee)"


def test_another_version_is_never_taken_instead(find, server):
    server.routes["/lab/kit/archive/refs/tags/v1.1.tar.gz"] = archive("tests/test_kit.py")
    with pytest.raises(Failed, match=r"lab/kit has no tag for 1\.2"):
        find("Home-page: https://github.com/lab/kit.git")


def test_a_tag_without_tests_and_a_release_without_a_repository_say_so(find, server):
    server.routes["/lab/kit/archive/refs/tags/v1.2.tar.gz"] = archive("kit.py")
    with pytest.raises(Failed, match="has none either"):
        find("Home-page: https://github.com/lab/kit")
    with pytest.raises(Failed, match="names no repository"):
        find("Project-URL: Funding, https://github.com/sponsors/lab")
