"""What `compare` and `report` can open, and what they say about the rest."""

import gzip
import json
import math
from pathlib import Path

import jsonschema
import pytest
from fixtures.records import OLDER_SCRIPT, VERSION_1, compared, effects, record, results

from jobrunner.base.errors import UserError
from jobrunner.compare.model import Condition
from jobrunner.records import reading
from support.workspace import shell

SCHEMA = Path(__file__).parents[2] / "docs/results.schema.json"
EXAMPLE = SCHEMA.with_name("example-results.json.gz")


def test_version_1_stays_readable():
    stages = reading.read_whole(VERSION_1).stages
    assert [stage.status for stage in stages.values()] == ["ok", "failed", "ok", "crashed", "blocked"]
    assert stages["pytest"].tests.outcomes()["tests/test_gadget.py::test_other"] == "failed"
    assert stages["probe"].checks["resume/fused"].known == "lossy by design"
    assert math.isnan(stages["probe"].metrics["overflow"].value)


def test_the_published_schema_is_current_and_fits_real_results(ws):
    assert ws.cli("schema", "results") == 0
    schema = json.loads(SCHEMA.read_text())
    assert json.loads(ws.output) == schema, "run: jobrunner schema results > docs/results.schema.json"
    ws.job(shell("a", """echo '{"loss": NaN, "ms": [1, 2]}' >> "$JOBRUNNER_METRICS"; false"""))
    ws.run()
    jsonschema.validate(ws.results(), schema)
    jsonschema.validate(json.loads(VERSION_1.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(ws.results() | {"status": "fine"}, schema)


def test_the_worked_example_opens_whole(tmp_path):
    example = tmp_path / "results.json"
    example.write_bytes(gzip.decompress(EXAMPLE.read_bytes()))
    jsonschema.validate(json.loads(example.read_text()), json.loads(SCHEMA.read_text()))
    stages = reading.read_whole(example).stages
    assert [name for name, stage in stages.items() if stage.status != "ok"] == ["equivalence"]
    assert len(stages["pytest"].tests.outcomes()) == 6078


def test_the_older_scripts_file_is_converted():
    older = reading.read(OLDER_SCRIPT)
    assert (older.status, older.sha[:7], older.finished - older.started) == ("failed", "0123456", 30)
    failed = older.stages["gpt_smoke"]
    assert (failed.status, failed.secs, failed.machine["gpu"]) == ("failed", 3, "Card A")
    assert "out of memory" in failed.reason and failed.stderr.startswith("Traceback")
    assert older.stages["mem_smoke"].metrics["flash.bytes_per_param"].value == 7.125


def test_two_older_files_compare(ws):
    data = json.loads(OLDER_SCRIPT.read_text())
    data["mem_smoke"]["ref"]["bytes_per_param"] = math.nan
    data["stages"]["env"]["status"] = "FAIL"
    del data["finished"]
    base, new = reading.read(OLDER_SCRIPT), reading.read(ws.write("new.json", json.dumps(data)))
    assert effects(base, new) == {"env": "regression", "ref.bytes_per_param": "regression"}
    assert compared(base, new).differences == [(Condition("run"), "finished", "unfinished (interrupted)", ())]


def test_the_older_scripts_metric_names_are_not_missed_in_a_new_run():
    new = results(env=record(), mem_smoke=record(metrics={"ref.bytes_per_param": 16.0, "x": 1.0}), gpt_smoke=record())
    assert effects(reading.read(OLDER_SCRIPT), new) == {"mem_smoke": "not compared", "gpt_smoke": "fixed"}


def test_run_keeps_a_folder_that_holds_an_older_file(ws):
    path = ws.write("out/results.json", OLDER_SCRIPT.read_bytes())
    ws.job(shell("a", "true"), name="audit")
    assert ws.run() == 2
    assert "older script" in ws.output and path.read_bytes() == OLDER_SCRIPT.read_bytes()


def version_1(**stage):
    return json.dumps({"schema_version": 1, "job": "j", "stages": {"a": stage}})


@pytest.mark.parametrize(
    "content, said",
    [
        (VERSION_1.read_text()[:500], "cut short"),
        ("", "cut short"),
        ('{"schema_version": 2}', "upgrade jobrunner"),
        ('{"schema_version": true, "job": "j"}', "not a results file"),
        ("[1]", "not a results file"),
        ('{"stages": {"build": {"cmd": "make"}}, "sha": "abc"}', "not a results file"),
        ('{"stages": {"a": {"status": "ok", "secs": "long"}}, "sha": "abc"}', "damaged at secs"),
        (version_1(status="fine"), "damaged at stages.a.status"),
        (version_1(tests={"packed": "AAAA"}), "damaged at stages.a.tests.packed"),
        (version_1(metrics={"m": {"value": 1, "tolerance": "some"}}), "damaged at stages.a.metrics.m"),
    ],
    ids=lambda value: value[:30],
)
def test_an_unreadable_file_is_named_with_a_remedy(ws, content, said):
    with pytest.raises(UserError, match=rf"odd\.json: .*{said}") as raised:
        reading.read_whole(ws.write("odd.json", content))
    assert "; " in str(raised.value)
