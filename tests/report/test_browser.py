"""The pages, in a real Chromium, on a desktop, a tablet and a phone."""

import os
import shutil

import pytest
from fixtures.records import HOSTILE, MACHINE, REPRODUCER, audit, diffed, hostile, record, scan, series, unfinished
from playwright.sync_api import sync_playwright

from jobrunner.base.text import inert
from jobrunner.compare import sameness
from jobrunner.report.documents import reproduction
from jobrunner.report.render import html
from support import rendering

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs chromium on PATH")
UNFOLD = "document.querySelectorAll('details').forEach(fold => fold.open = true)"
CLIPPED = """[...document.querySelectorAll('main *:not(svg, svg *)')]
    .filter(each => getComputedStyle(each).overflow != 'visible')
    .filter(each => each.scrollWidth > each.clientWidth || each.scrollHeight > each.clientHeight)
    .map(each => each.className)"""
DEAD_LINKS = "[...document.links].map(link => link.hash.slice(1)).filter(name => !document.getElementById(name))"
FOREIGN = "script, img, a:not([href^='#'])"
SCREEN = 800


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
    elsewhere = record(machine=MACHINE | {"gpu": "Card B"})
    again = sameness.judge(good, bad, list(good.stages))
    documents = {
        "audit": rendering.document(bad, folder),
        "scan": rendering.document(scan(), folder),
        "unfinished": rendering.document(unfinished()),
        "diff": rendering.document(diffed()),
        "hostile": rendering.document(hostile()),
        "pair": rendering.compared(series(good, bad)),
        "other hardware": rendering.compared(series(record(), elsewhere)),
        "hostile pair": rendering.compared(series(record(), hostile())),
        "trend": rendering.compared(series(bad, good, bad)),
        "reproduction": reproduction.document(again, {}),
    }
    for name, document in documents.items():
        (folder / f"{name}.html").write_bytes(html.render(document).encode())
    return folder


@pytest.fixture(scope="module", params=[1280, 768, 390])
def tab(browser, request):
    page = browser.new_page(offline=True, viewport={"width": request.param, "height": SCREEN})
    yield page
    page.close()


@pytest.fixture
def visit(tab, pages):
    """Each test ends by seeing that nothing of its page is out of sight, and that every link leads somewhere."""
    trouble = []

    def on_request(request):
        if not request.url.startswith(pages.as_uri()):
            trouble.append(request.url)

    def on_console(message):
        trouble.append(message.text)

    def open_page(name):
        tab.goto((pages / f"{name}.html").as_uri())
        return tab

    tab.on("request", on_request)
    tab.on("console", on_console)
    yield open_page
    tab.evaluate(UNFOLD)
    assert tab.evaluate("document.documentElement.scrollWidth") <= tab.viewport_size["width"]
    assert tab.evaluate(CLIPPED) == [] and tab.evaluate(DEAD_LINKS) == []
    tab.remove_listener("request", on_request)
    tab.remove_listener("console", on_console)
    assert not trouble


def top(locator):
    return locator.first.bounding_box()["y"]


def widths(page, selector):
    return [bar.bounding_box()["width"] for bar in page.locator(selector).all()]


def first_screen(page):
    """The text of the banner's lines that can be read without scrolling."""
    return page.evaluate(
        f"""[...document.querySelectorAll('.verdict :is(p, h4, dl > div, li)')]
        .filter(line => line.getBoundingClientRect().bottom <= {SCREEN})
        .map(line => line.textContent).join('\\n')"""
    )


def test_the_first_screen_has_the_verdict_the_failing_claim_and_what_was_left_unchecked(visit):
    page = visit("audit")
    seen = first_screen(page)
    assert seen.startswith("failed 2 new, 1 known faults in equivalence") and "Claims: 1 of 2 holds" in seen
    assert "Resuming is exact: claimed always, measured 70 % of weights" in seen and "Memory is halved" not in seen
    assert "pytest: 1 of 2 were skipped" in seen and "1. after a resume" in seen
    assert top(page.locator(".card")) < top(page.locator("figure"))

    page.click(".index li:nth-child(2) a")
    assert abs(top(page.locator("#fault-2"))) < 2
    assert "KeyError: 0" in page.inner_text("#fault-2") and "KeyError" not in page.inner_text("#fault-1")
    page.click("#fault-1 summary:has-text('script')")
    assert page.locator("#fault-1 pre").first.inner_text() == "import torch  # resumes once"
    assert "could not be replayed" in page.inner_text(".coverage")


def test_a_scan_leads_with_its_common_faults_and_folds_a_rare_cause(visit):
    page = visit("scan")
    seen = first_screen(page)
    for total in (
        "15 of the 60 that the workload called were not checked, 7 checked only in part",
        "5,151 of 8,084 did not run",
        "21,913 of 26,293 cases",
    ):
        assert total in seen
    assert page.locator(".card").count() == 30 and page.locator("#fault-29 .command").is_visible()
    assert page.inner_text("#fault-1 .command") == "jobrunner reproduce . --fault 1"
    assert "gadget/losses.py:200" in page.inner_text("#fault-1") and "gadget 1.1" in page.inner_text("#fault-1")
    assert page.locator(".card h3").last.inner_text().startswith("30-40. 11 faults when a tensor is every other")
    page.click("#fault-40 > summary")
    assert "none: it needs the recorded values" in page.inner_text("#fault-40")


def test_a_crashed_a_timed_out_a_stale_and_an_incomplete_stage_each_say_so(visit):
    page = visit("unfinished")
    seen = first_screen(page)
    assert "kernels did not check everything; build crashed; long timed out; after blocked" in seen
    assert "It trains: claimed loss 3.1, measured nothing" in seen
    assert "3 of 5 did not run to the end" in seen and "1 of 5 ran before what they use" in seen
    assert "kernels: 3 of 9 kernels" in seen
    assert page.inner_text("#trouble-build").count("loading") < 40
    assert "Segmentation fault" in page.inner_text("#trouble-build") and "step 70" in page.inner_text("#trouble-long")
    assert "rope, gelu, silu" in page.inner_text("#trouble-kernels")
    assert page.locator(".timeline .badge.good").count() == 0


def test_memory_bars_have_an_axis_and_their_parts_add_up_to_their_bold_numbers(visit):
    page = visit("audit")
    held, peak = page.locator(".bars").all()
    assert held.locator(".figures").all_inner_texts() == ["4 + 8 + 4 = 16", "2 + 3.125 + 2 = 7.125"]
    assert peak.locator(".figures").all_inner_texts() == ["0.173 + 0.347 + 0.78 = 1.3", "0.087 + 0.135 + 0.715 = 0.937"]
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


def test_a_diff_shows_the_module_that_differs_above_its_limit(visit):
    page = visit("diff")
    assert "layers.5.mlp differs by 10%" in first_screen(page)
    strip = page.locator(".strip").first
    assert top(strip.locator(".bad i")) < top(strip.locator(".bad b")) < top(strip.locator(".plain i"))
    assert strip.locator(".columns span").count() == 300 and widths(strip, ".bad i")[0] >= 2


def test_users_text_stays_text(visit):
    page = visit("hostile")
    assert page.locator(FOREIGN).count() == 0
    assert page.text_content("#trouble-a .output pre") == inert(HOSTILE)
    assert page.text_content("h1").startswith(inert(HOSTILE))
    assert {"$\\frac{ <b>", "$x$ and $y$"} <= set(page.locator(".plot text").all_text_contents())


def test_users_text_stays_text_in_a_comparison(visit):
    assert visit("hostile pair").locator(FOREIGN).count() == 0


def test_a_comparison_starts_with_its_faults_and_numbers_and_charts_what_moved(visit):
    page = visit("pair")
    seen = first_screen(page)
    assert "v1 → v2: 2 new faults, 0 fixed, 1 still there" in seen and "numbers changed by about" in seen
    assert "Comparable:" in seen and page.locator("h2").all_inner_texts()[:2] == ["Runs", "New faults (2)"]
    for text in ("gadget==1.0", "gadget==1.1", "Card A", "torch 2.11.0", "2026-12-25"):
        assert text in page.inner_text(".runs")
    assert page.locator("figure", has_text="Training loss").locator(".legend li").all_inner_texts() == ["v1", "v2"]


def test_runs_on_different_hardware_are_not_green(visit):
    page = visit("other hardware")
    assert "Timings from different hardware are not compared" in first_screen(page)
    assert page.locator(".verdict.warn").count() == 1 and "Card A → Card B" in page.inner_text(".changes")


def test_a_trend_has_first_against_last_and_a_fault_that_came_back(visit):
    page = visit("trend")
    assert "First against last\nokv1 → v3: no regression" in first_screen(page)
    assert page.inner_text(".verdict").startswith("REGRESSION")
    assert page.locator(".verdict .badge").all_inner_texts() == ["ok", "changed", "regression"]
    titles = page.locator("figcaption b").all_inner_texts()
    assert titles[0] == "error" and set(titles[1:]) == {"Training loss: flash", "flash.val_loss", "flash.peak_bytes"}
    assert "KiB" in page.locator("figure", has_text="flash.peak_bytes").locator(".plot text").all_text_contents()
    assert page.locator(".matrix .bad").count() == 2


def test_a_reproduction_has_each_claim_then_and_now(visit):
    page = visit("reproduction")
    assert first_screen(page).startswith("not reproduced") and "holds → fails" in page.inner_text(".changes")
    assert page.locator("tr", has_text="70 % of weights").locator(".badge").all_inner_texts() == ["holds", "fails"]
