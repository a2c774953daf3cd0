"""Records that earlier versions stored get their fields when the file is opened."""

import gzip
import json
from pathlib import Path

import pytest
from fixtures.cases import NAN, PLAIN, X, case, checked
from fixtures.records import RESUME, VERSION_1, WITHOUT_FAULTS, record, results, save, stored_earlier

from jobrunner.records import reading

EXAMPLE = Path(__file__).parents[2] / "docs/example-results.json.gz"
HEADLINE = f"1 fault: {RESUME.title}"
POISONED = case("poisoned", call="poisoned")


@pytest.mark.parametrize(
    "fields, only_faults",
    [
        ({"faults": [RESUME], "reason": HEADLINE}, True),
        ({"faults": [RESUME], "reason": f"{HEADLINE}; loss is 9, above 3"}, False),
        ({"faults": [RESUME], "reason": "exit code 3"}, False),
        ({"checks": {"a": "failed"}, "exit_code": 0}, True),
        ({"checks": {"a": "failed"}, "exit_code": 3}, False),
        ({"checks": {"a": "known"}, "reason": "loss is 9, above 3"}, False),
    ],
)
def test_the_reason_told_whether_only_faults_failed_a_stage(fields, only_faults):
    assert stored_earlier(record("failed", **fields)).only_faults == only_faults


def test_the_sentences_of_a_record_of_today_are_not_read(tmp_path):
    path = save(tmp_path, "results.json", results(a=record("failed", faults=[RESUME], reason=HEADLINE)))
    assert not reading.read(path).stages["a"].only_faults


@pytest.mark.parametrize(
    "cases, erratic",
    [
        ({PLAIN: 0.8, POISONED: NAN}, [True, True]),
        ({PLAIN: NAN, POISONED: NAN}, [False, False]),
        ({PLAIN: 1e30, X: 0.1}, [True, True]),
        ({PLAIN: 1e30, X: {"output": 0.1, "the gradient of x": 0.1}}, [True, False]),
        ({PLAIN: 1e5, X: "crashed"}, [False, False]),
    ],
)
def test_the_errors_told_which_cases_hold_stray_memory(cases, erratic):
    checks = stored_earlier(checked(cases)).checks.values()
    assert [each.erratic for check in checks for each in check.failing_cases()] == erratic


def is_within(stored, opened):
    if isinstance(stored, dict):
        return all(is_within(value, opened[key]) for key, value in stored.items() if value)
    if isinstance(stored, list):
        return all(is_within(*pair) for pair in zip(stored, opened, strict=True))
    return stored == opened


@pytest.mark.parametrize("source", [VERSION_1, WITHOUT_FAULTS, EXAMPLE], ids=lambda path: path.name)
def test_upgrading_loses_nothing_and_survives_saving(tmp_path, source):
    path = tmp_path / "old.json"
    path.write_bytes(gzip.decompress(source.read_bytes()) if source == EXAMPLE else source.read_bytes())
    opened = reading.read(path)
    assert is_within(json.loads(path.read_bytes()), json.loads(opened.model_dump_json()))
    assert reading.read(save(tmp_path, "again.json", opened)).model_dump_json() == opened.model_dump_json()
