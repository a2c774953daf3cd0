"""Every value of a metric, from the stage's reports to `--fail-on change`."""

import json
import math

import pytest
from fixtures.records import record, results
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.base.redact import Redactor
from jobrunner.compare import Run, compare
from jobrunner.records.metrics import Metric
from jobrunner.records.results import Results
from jobrunner.run import histories
from jobrunner.run.evidence import Evidence
from support.workspace import shell


def reported(values, journal=lambda _: None, **rule):
    evidence = Evidence(Redactor([]), journal)
    for value in values:
        evidence.take_metrics(json.dumps({"loss": value}).encode(), "a script")
    return evidence.metrics["loss"].model_copy(update=rule)


def gate(before, after, **fields):
    stored = (results(a=record(metrics={"loss": metric}, **fields)).model_dump_json() for metric in (before, after))
    return compare(*(Run("run", Results.model_validate_json(text)) for text in stored), fail_on_change=True)


@pytest.mark.parametrize(
    "before, after, rule, passes",
    [
        ([3, 2, 1], [3, 2, 1], {}, True),
        ([3, math.nan, 1], [3, math.nan, 1], {}, True),
        ([3, 2, 1], [3, 2.1, 1], {"tolerance": "6%"}, True),
        ([3, 2, 1], [3, 2.1, 1], {"tolerance": "4%"}, False),
        ([3, 2, 1], [3, 1.5, 1], {"tolerance": 0.1, "better": "lower"}, False),
        ([3, 2, 1], [2, 3, 1], {}, False),
        ([3, 2, 1], [1], {}, False),
        ([3, 2, 1], [3, None, 1], {"tolerance": 9.0}, False),
        ([3, math.inf, 1], [3, 2, 1], {"tolerance": "5%"}, False),
        ([[3, 2, 1]], [[9, 2, 1]], {}, False),
        ([[3, 2, 1], 1], [[9, 2, 1], 1], {}, False),
        ([1], [1], {"timing": True}, False),
    ],
)
def test_the_gate_sees_every_value(before, after, rule, passes):
    assert gate(reported(before, **rule), reported(after, **rule)).passes == passes


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=20), st.data(), st.sampled_from([None, 0.5]))
def test_a_change_is_seen_beyond_the_values_that_are_kept(values, data, tolerance):
    changed = list(values)
    changed[data.draw(st.integers(0, len(values) - 1))] += 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(histories, "KEPT_VALUES", 8)
        base, same, other = (reported(each, tolerance=tolerance) for each in (values, values, changed))
    assert gate(base, same).passes and not gate(base, other).passes
    assert not base.history or len(base.history.values()) <= 8


def test_the_journal_gives_the_same_history_after_a_kill():
    lines = []
    metric = reported([3, None, [2, 1], math.nan, 0.5], lines.append)
    recovered = Evidence(Redactor([]))
    for line in lines:
        recovered.take_event(line)
    assert recovered.metrics["loss"] == metric and metric.history.count == 6


def test_a_base_that_kept_only_the_last_value_shows_a_change_but_no_sameness():
    assert gate(Metric(value=2), reported([3, 1])).drifted
    assert gate(Metric(value=1), reported([3, 1])).lacks_numbers


def test_damaged_values_do_not_pass():
    damaged = reported([3, 1])
    damaged.history.packed = "AAAA"
    assert not gate(reported([3, 1]), damaged).passes


def test_of_a_built_in_stage_only_figures_with_a_tolerance_count():
    assert gate(Metric(value=1), Metric(value=2), uses="train").lacks_numbers
    assert gate(Metric(value=1, tolerance="1%"), Metric(value=2, tolerance="1%"), uses="train").drifted


def test_a_script_and_a_python_stage_from_run_to_gate(ws):
    ws.write(
        "own.py", "import os\ndef run(params, ctx):\n    for x in os.environ['OWN'].split(): ctx.metric('m', float(x))"
    )
    script = 'for x in $LOSSES; do echo "{\\"loss\\": $x, \\"speed\\": $RANDOM}" >> "$JOBRUNNER_METRICS"; done'
    ws.job(shell("script", script, metrics={"speed": {"unit": "tokens/s"}}), {"name": "own", "uses": "own.py"})
    for out, losses, own in (("a", "3 2 1", "5 4"), ("same", "3 2 1", "5 4"), ("b", "3 2.5 1", "6 4")):
        ws.env |= {"LOSSES": losses, "OWN": own}
        assert ws.cli("run", "job.yaml", "--out", out) == 0
    assert ws.cli("compare", "a", "same", "--fail-on", "change") == 0
    assert ws.cli("compare", "a", "b", "--fail-on", "change") == 1
    assert "first at value 2: 2 → 2.5" in ws.output and "first at value 1: 5 → 6" in ws.output
