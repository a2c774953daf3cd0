"""The pages, in a real Chromium, on a desktop and on a phone."""

import os
import shutil

import pytest
from fixtures.records import HOSTILE, REPRODUCER, audit, hostile, record, series
from playwright.sync_api import sync_playwright

from jobrunner.base.text import inert
from jobrunner.report.html import comparison, run

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs chromium on PATH")
UNFOLD = "document.querySelectorAll('details').forEach(fold => fold.open = true)"
CLIPPED = """[...document.querySelectorAll('main *:not(svg, svg *)')]
    .filter(each => getComputedStyle(each).overflow != 'visible')
    .filter(each => each.scrollWidth > each.clientWidth || each.scrollHeight > each.clientHeight)
    .map(each => each.className)"""
DEAD_LINKS = "[...document.links].map(link => link.hash.slice(1)).filter(name => !document.getElementById(name))"
FOREIGN = "script, img, a:not([href^='#'])"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    (folder / REPRODUCER).parent.mkdir(parents=True)
    (folder / REPRODUCER).write_text("import torch  # resumes once")
    good, bad = audit(broken=False), audit()
    rendered = {
        "audit": run.render(bad, folder),
        "hostile": run.render(hostile()),
        "pair": comparison.render(series(good, bad)),
        "hostile pair": comparison.render(series(record(), hostile())),
        "trend": comparison.render(series(bad, good, bad)),
    }
    for name, html in rendered.items():
        (folder / f"{name}.html").write_bytes(html.encode())
    return folder


@pytest.fixture(scope="module", params=[1280, 390])
def tab(browser, request):
    page = browser.new_page(offline=True, viewport={"width": request.param, "height": 800})
    yield page
    page.close()


@pytest.fixture
def visit(tab, pages):
    trouble = []

    def on_request(request):
        if not request.url.startswith(pages.as_uri()):
            trouble.append(request.url)

    def on_console(message):
        trouble.append(message.text)

    def open_page(name):
        tab.goto("about:blank")
        tab.goto((pages / f"{name}.html").as_uri())
        return tab

    tab.on("request", on_request)
    tab.on("console", on_console)
    yield open_page
    tab.remove_listener("request", on_request)
    tab.remove_listener("console", on_console)
    assert not trouble


def top(locator):
    return locator.first.bounding_box()["y"]


def widths(page, selector):
    return [bar.bounding_box()["width"] for bar in page.locator(selector).all()]


def test_the_banner_says_what_decided_and_leads_to_the_faults(visit):
    page = visit("audit")
    assert page.inner_text(".verdict").startswith("FAILED") and page.inner_text(".decided") == "2 faults in equivalence"
    assert top(page.locator(".verdict li")) < 800
    assert top(page.locator(".fault")) < top(page.locator("figure"))
    assert "Claims: 1 holds, 1 fails." in page.inner_text(".verdict")
    assert page.locator(".claims .badge").all_inner_texts() == ["holds", "fails"]

    page.click(".verdict li:nth-child(2) a")
    assert abs(top(page.locator("#fault-2"))) < 2
    assert "KeyError: 0" in page.inner_text("#fault-2") and "KeyError" not in page.inner_text("#fault-1")
    assert "one parameter of 33 elements" in page.inner_text("#fault-1")
    page.click("#fault-1 summary:has-text('Reproducer')")
    assert page.inner_text("#fault-1 .reproducer") == "import torch  # resumes once"
    assert "jobrunner accept" in page.inner_text("#faults > p")
    assert page.inner_text("#faults > .command") == "jobrunner run demo --only equivalence"
    assert "gadget.ops.GeGLU" in page.inner_text(".covered") and "could not be replayed" in page.inner_text(".coverage")


def test_memory_bars_have_an_axis_and_measure_their_bold_numbers(visit):
    page = visit("audit")
    held, peak = page.locator(".memory").all()
    assert held.locator(".figures").all_inner_texts() == ["4 + 4 + 8 = 16", "2 + 2 + 3.125 = 7.125"]
    assert peak.locator(".figures b").all_inner_texts() == ["1.30 MiB", "960 KiB"]
    assert [figure.locator(".unit").inner_text() for figure in (held, peak)] == ["bytes per parameter", "MiB"]
    for figure, values in ((held, (16, 7.125)), (peak, (1.30, 960 / 1024))):
        per_unit = widths(figure, ".ticks")[0] / float(figure.locator(".ticks span").last.inner_text())
        bars = [sum(widths(stack, "i")) / per_unit for stack in figure.locator(".stack").all()]
        assert bars == pytest.approx(values, rel=0.01)
    tests, _, memory, _ = widths(page, ".track i")
    assert tests / memory == pytest.approx(40 / 8, rel=0.02)


def test_charts_mark_log_axes_draw_the_tolerance_and_explain_the_arms(visit):
    page = visit("audit")
    error, loss = (page.locator("figure", has_text=title).first for title in ("Update error", "Training loss"))
    assert "gradient scale (log scale)" in error.locator(".plot text").all_text_contents()
    assert error.locator(".tolerance path").count() == 1 and "tolerance" in error.locator(".legend").inner_text()
    assert error.locator(".not-finite").is_visible() and "1 not finite" in error.locator(".lost").inner_text()
    assert loss.locator(".arms dd").all_inner_texts() == [
        "torch.optim:AdamW, fp32 weights; the reference",
        "gadget:FlashAdamW (bits=24), bf16 weights; should track the reference",
        "sim.py:AdamW, fp32 weights; a control that should diverge",
    ]


def test_users_text_stays_text(visit):
    page = visit("hostile")
    page.evaluate(UNFOLD)
    assert page.locator(FOREIGN).count() == 0
    assert page.text_content("h1") == page.text_content(".trouble .output pre") == inert(HOSTILE)
    assert {"$\\frac{ <b>", "$x$ and $y$"} <= set(page.locator(".plot text").all_text_contents())
    assert visit("hostile pair").locator(FOREIGN).count() == 0


def test_a_comparison_starts_with_its_faults_numbers_and_conditions(visit):
    page = visit("pair")
    header = page.inner_text("header")
    assert "v1 → v2: 2 new faults, 0 fixed, 1 still there" in header and "numbers changed by about" in header
    for text in ("Comparable:", "gadget==1.0", "gadget==1.1", "Card A", "torch 2.11.0", "2026-12-25"):
        assert text in header
    assert page.locator("h2").first.inner_text() == "New faults (2)"


def test_a_trend_shows_a_fault_that_came_back_and_charts_only_what_moved(visit):
    page = visit("trend")
    assert page.inner_text(".verdict").startswith("REGRESSION")
    assert page.locator(".verdict .badge").all_inner_texts() == ["changed", "regression"]
    titles = page.locator("figcaption b").all_inner_texts()
    assert titles[0] == "error" and set(titles[1:]) == {"Training loss: flash", "flash.val_loss", "flash.peak_bytes"}
    assert "KiB" in page.locator("figure", has_text="flash.peak_bytes").locator(".plot text").all_text_contents()
    failed = [badge.bounding_box() for badge in page.locator(".matrix .bad").all()]
    assert len(failed) == 2 and all(box["x"] + box["width"] <= page.viewport_size["width"] for box in failed)


@pytest.mark.parametrize("name", ["audit", "hostile", "pair", "hostile pair", "trend"])
def test_nothing_is_out_of_sight_and_every_link_leads_somewhere(visit, name):
    page = visit(name)
    page.evaluate(UNFOLD)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.evaluate(CLIPPED) == [] and page.evaluate(DEAD_LINKS) == []
