"""The manual's tables are those of the source, and its links lead somewhere."""

import dataclasses
import inspect
import pkgutil
import re
import runpy
import typing
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from jobrunner import api, testing
from jobrunner.job.loader import params_model, shipped_jobs
from jobrunner.job.spec import BUILTINS, Job
from jobrunner.records.results import Status
from support import manual

reference = SimpleNamespace(**runpy.run_path(str(manual.ROOT / ".ci/reference.py")))
each_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


@each_page
def test_tables_are_up_to_date(page):
    assert reference.refreshed(page.read_text()) == page.read_text(), "run: make docs"


def models_in(hint):
    for inner in typing.get_args(hint):
        yield from models_in(inner)
    if isinstance(hint, type) and (dataclasses.is_dataclass(hint) or issubclass(hint, BaseModel)):
        for model in [hint, *filter(dataclasses.is_dataclass, hint.__mro__[1:])]:
            yield model
            for key in reference.keys_of(model):
                yield from models_in(key.hint)


def test_every_group_of_keys_has_a_table():
    names = [name for page in manual.PAGES for name in re.findall(r"<!-- keys (\S+) -->", page.read_text())]
    used = {model for root in (Job, *map(params_model, BUILTINS)) for model in models_in(root)}
    assert {pkgutil.resolve_name(f"jobrunner.{name}") for name in names} == used


@dataclasses.dataclass
class Undescribed:
    #: How many
    #: there are.
    count: int = 3
    size: int = 0


def test_a_key_needs_a_description():
    count, size = reference.keys_of(Undescribed)
    assert reference.key_row(count) == ("`count: 3`", "How many there are.")
    with pytest.raises(ValueError, match="`size` has no description"):
        reference.key_row(size)


def test_names_that_no_table_generates_are_in_the_manual():
    methods = [name for owner in (api.Context, testing.Report) for name in vars(owner) if not name.startswith("_")]
    keywords = [
        name for check in (testing.check, testing.check_optimizer) for name in inspect.signature(check).parameters
    ]
    names = {*api.__all__, *testing.__all__, *methods, *keywords, *typing.get_args(Status), *shipped_jobs()}
    assert names - set(re.findall(r"[\w-]+", " ".join(manual.code_spans()))) == set()


def resolves(link, start):
    path, _, anchor = link.partition("#")
    target = start.parent / path if path else start
    return target.exists() and (not anchor or anchor in manual.anchors(target))


@each_page
def test_links_resolve(page):
    assert [link for link in manual.links(page) if not resolves(link, page)] == []


def test_the_source_names_only_pages_that_exist():
    files = [
        path
        for folder in ("jobrunner", "stages", "jobs", "benchmarks", ".ci")
        for path in (manual.ROOT / folder).rglob("*")
        if path.suffix in (".py", ".yaml", ".toml", ".txt")
    ]
    links = [(path.name, link) for path in files for link in re.findall(r"docs/[\w-]+\.md[#\w-]*", path.read_text())]
    assert links
    assert [(name, link) for name, link in links if not resolves(link, manual.ROOT / "README.md")] == []
