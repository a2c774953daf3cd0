"""Which figures a comparison draws."""

import math

import pytest
from fixtures.records import record, results, series

from jobrunner.records.metrics import Chart, Metric
from jobrunner.report.blocks import Figure
from jobrunner.report.documents import trends


def drawn(*runs):
    return [figure.title for figure in trends.figures(series(*runs)) if isinstance(figure, Figure)]


@pytest.mark.parametrize(
    "after, rule, is_drawn",
    [
        (1.0, {}, False),
        (1.0001, {}, False),
        (1.01, {}, True),
        (math.nan, {}, True),
        (1.01, {"better": "lower", "tolerance": "25%"}, False),
        (1.2, {"better": "lower", "tolerance": "25%"}, True),
        (1.0001, {"better": "lower"}, True),
        (2.0, {"unit": "ms"}, False),
    ],
)
def test_only_a_metric_that_visibly_moved_is_drawn(after, rule, is_drawn):
    runs = (record(metrics={"m": Metric(value=value, **rule)}) for value in (1.0, after))
    assert drawn(*runs) == (["m"] if is_drawn else [])


@pytest.mark.parametrize("last, is_drawn", [(7.01, False), (7.3, True), (math.nan, True)])
def test_only_a_curve_that_visibly_moved_is_drawn(last, is_drawn):
    runs = (record(charts={"Loss": Chart(lines={"flash": [(0, 11), (9, y)]})}) for y in (7.0, last))
    assert drawn(*runs) == (["Loss: flash"] if is_drawn else [])


def test_a_stage_with_many_metrics_does_not_crowd_out_loss_and_memory():
    def run(value):
        errors = {f"error{index}": value for index in range(40)}
        memory = {**errors, "flash.peak_bytes": value}
        return results(a=record(metrics=errors), mem=record(metrics=memory), gpt=record(metrics={"val_loss": value}))

    assert {"flash.peak_bytes", "val_loss"} <= set(drawn(run(1.0), run(2.0))[:3])


def test_a_narrowed_run_is_marked_on_the_axis():
    narrowed = record(uses="scan", metrics={"m": 2.0}, settings={"with": {"select": ["x"]}})
    (figure,) = trends.figures(series(record(metrics={"m": 1.0}), narrowed))
    assert figure.drawing.ticks == ["v1", "v2 (narrowed)"]
    assert figure.in_words.rows == [("m", "1 at v1, 2 at v2 (narrowed)")]


def test_a_curve_that_moved_is_drawn_with_its_own_limit_only():
    def run(error):
        lines = {"lion": error, "tolerance of lion": 0.08, "adam": 0.01, "tolerance of adam": 0.02}
        return record(charts={"Error": Chart(lines={name: [(0, y), (1, y)] for name, y in lines.items()})})

    (figure,) = trends.figures(series(run(0.03), run(0.06)))
    assert [figure.drawing.chart.lines[name] for name in figure.drawing.limits] == [[(0, 0.08), (1, 0.08)]]
