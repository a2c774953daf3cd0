"""The pages, in a real Chromium."""

import os
import shutil

import pytest
from fixtures.records import HOSTILE, audit, compared, hostile, record
from playwright.sync_api import sync_playwright

from jobrunner.base.text import inert
from jobrunner.report.html import comparison, run

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs chromium on PATH")
UNFOLD = "document.querySelectorAll('details').forEach(fold => fold.open = true)"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture(scope="module")
def pages():
    good, bad = audit(broken=False), audit()
    return {
        "audit": run.render(bad),
        "hostile": run.render(hostile()),
        "pair": comparison.render([compared(record(), hostile())]),
        "trends": comparison.render([compared(good, good), compared(good, bad)]),
    }


@pytest.fixture
def visit(browser, pages, tmp_path):
    page, trouble = browser.new_page(offline=True), []
    path = tmp_path / "report.html"
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
    page.on("console", lambda message: trouble.append(message.text))

    def open_page(name):
        path.write_bytes(pages[name].encode())
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert not trouble


def test_an_audit_shows_its_verdict_figures_and_failures(visit):
    page = visit("audit")
    assert page.inner_text(".verdict").startswith("FAILED")
    assert page.locator(".claims .badge").all_inner_texts() == ["holds", "fails"]
    assert page.locator("figcaption b").all_inner_texts() == [
        "Update error against gradient scale",
        "Memory",
        "Training loss",
        "Training loss, close up",
    ]
    assert page.locator(".plot .not-finite").is_visible() and "1 not finite" in page.inner_text(".lost")
    assert "stages/equivalence/1/artifacts/resume.py" in page.inner_text(".trouble")
    assert page.inner_text(".trouble .command") == "jobrunner run demo --only equivalence"
    page.click(".trouble summary")
    assert "the state is lossy" in page.inner_text(".trouble")


def test_bars_are_to_scale(visit):
    page = visit("audit")

    def widths(selector):
        return [bar.bounding_box()["width"] for bar in page.locator(selector).all()]

    ref, flash = widths(".stack i[title^=optimizer]")
    assert ref / flash == pytest.approx(8 / 3.125, rel=0.02)
    tests, _, memory, _ = widths(".track i")
    assert tests / memory == pytest.approx(40 / 8, rel=0.02)


def test_users_text_stays_text(visit):
    page = visit("hostile")
    page.evaluate(UNFOLD)
    assert page.locator("script, img, a").count() == 0
    assert page.text_content("h1") == page.text_content(".output pre") == inert(HOSTILE)
    assert {"$\\frac{ <b>", "$x$ and $y$"} <= set(page.locator(".plot text").all_text_contents())
    assert visit("pair").locator("script, img, a").count() == 0


def test_many_runs_show_trends_with_the_regressed_metric_first(visit):
    page = visit("trends")
    assert page.inner_text(".verdict").startswith("REGRESSION")
    assert page.locator("figcaption b").first.inner_text() == "error"
    assert page.locator(".matrix tbody tr").count() == 3


@pytest.mark.parametrize("name", ["audit", "hostile", "pair", "trends"])
def test_nothing_overflows_a_phone_or_a_desktop(visit, name):
    page = visit(name)
    page.evaluate(UNFOLD)
    for width in (340, 760, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
