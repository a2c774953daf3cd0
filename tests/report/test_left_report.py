"""The report.html that each run leaves."""

from math import inf, nan

import pytest
from fixtures.records import audit, record, results

from jobrunner.cli.dispatch import main
from jobrunner.records.metrics import Chart
from jobrunner.report.documents import charts
from jobrunner.report.render import html, plot
from support import rendering
from support.workspace import shell


def test_a_run_without_charts_leaves_a_report_and_never_imports_matplotlib(ws):
    ws.job(shell("a", "echo the-cause >&2; false"))
    ws.env |= {"PYTHONPROFILEIMPORTTIME": "1", "GITHUB_STEP_SUMMARY": "step.md"}
    assert ws.run() == 1
    assert "the-cause" in (ws.folder / "out/report.html").read_text()
    assert "## demo: failed, a failed" in (ws.folder / "step.md").read_text()
    assert "jobrunner.report.render.html" in ws.output and "matplotlib" not in ws.output


def test_a_report_that_cannot_be_written_changes_nothing(ws):
    ws.write("out/report.html/in-the-way", "")
    ws.job(shell("a", "true"))
    assert (ws.run(), ws.results()["status"]) == (0, "ok")
    assert "report.html was not written" in ws.output


def test_a_fault_in_drawing_changes_nothing(ws, monkeypatch):
    monkeypatch.setattr(html, "render", lambda _: 1 / 0)
    monkeypatch.setenv("JOBRUNNER_CACHE", ws.env["JOBRUNNER_CACHE"])
    ws.job(shell("a", "true"))
    ws.run()
    assert main(["run", str(ws.folder / "job.yaml"), "--out", str(ws.folder / "out")]) == 0
    assert ws.record("a")["attempt"] == 2
    assert not (ws.folder / "out/report.html").exists(), "the last run's page must not stand for this one"


def test_a_chart_that_cannot_be_drawn_costs_only_itself(monkeypatch):
    monkeypatch.setattr(plot, "draw", lambda *_: 1 / 0)
    page = rendering.page(audit())
    assert "Could not be drawn: ZeroDivisionError" in page and "19,653 weights differ" in page


@pytest.mark.parametrize("log", ["", "xy"])
@pytest.mark.parametrize("points", [[], [(1, 1)], [(1, nan), (2, inf)], [(0, 0), (-1, -1)], [(nan, 1), (1, 3e38)]])
def test_odd_lines_are_drawn(points, log):
    page = rendering.page(results(a=record(charts={"c": Chart(lines={"_l": points}, log=log)})))
    assert 'class="plot"' in page


def test_a_close_up_is_added_only_when_a_line_dwarfs_the_others():
    chart = audit().stages["gpt_smoke"].charts["Training loss"]
    low, high = charts.close_up(chart)
    assert low < 7.3 and 11.1 < high < 12
    del chart.lines["linear"]
    assert charts.close_up(chart) is None


def test_lines_keep_their_colours_whatever_order_they_arrived_in():
    def page(*names):
        return rendering.page(results(a=record(charts={"c": Chart(lines={name: [(0, len(name))] for name in names})})))

    assert page("linear", "ref", "flash") == page("ref", "flash", "linear")


def test_an_ok_with_a_refuted_claim_is_not_green():
    made = audit()
    made.status, made.stages = "ok", {"a": record()}
    assert 'class="verdict warn"' in rendering.page(made) and "no fault; 1 claim not confirmed" in rendering.ending(
        made
    )
    made.claims.pop()
    assert 'class="verdict good"' in rendering.page(made)
