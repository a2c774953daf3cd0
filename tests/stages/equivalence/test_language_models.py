"""Language models and sequences under `modules`, in real processes."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SUPPORT = Path(__file__).parents[2] / "support"


def test_faults_of_modules_get_reproducers_that_were_tried(ws):
    pytest.importorskip("transformers")
    for name in ("planted_language_models.py", "planted_sequences.py"):
        shutil.copy(SUPPORT / name, ws.folder)
    modules = {
        "model": {"candidate": "planted_language_models.py:ignores_the_mask"},
        "own": {
            "candidate": "planted_sequences.py:Mixer",
            "inputs": {"x": ["time", "batch", 8]},
            "options": {"padding": 0.001},
            "sequence": {"time_axis": 0, "mask": "is_padding", "masked": True},
            "dtypes": "fp32",
        },
        "described": {
            "candidate": "planted_language_models.py:sound",
            "inputs": {"ids": {"shape": [2, 5], "below": 9}},
        },
        "ordinary": {"candidate": "planted_sequences.py:Mixer", "inputs": {"x": [5, 2, 8]}, "dtypes": "fp32"},
        "undescribed": {"candidate": "planted_sequences.py:Mixer"},
    }
    ws.job({"name": "equivalence", "with": {"modules": modules, "device": "cpu", "select": "masked/*"}})
    assert ws.run() == 1
    record = ws.record("equivalence")
    faults = {fault["title"].partition(":")[0]: fault for fault in record["faults"] if fault.get("reproducer")}
    assert set(faults) == {"model (IgnoresTheMask)", "own (Mixer)"}
    assert "describe its arguments" in record["checks"]["finished/undescribed"]["detail"]
    assert [(row["model"], row["failing"]) for row in record["info"]["coverage"][:2]] == [
        ("model", ["masked"]),
        ("own", ["masked"]),
    ]
    assert record["checks"]["masked/described/fp32"]["ok"] and "masked/ordinary/fp32" not in record["checks"]
    script = ws.artifact("equivalence", Path(faults["own (Mixer)"]["reproducer"]).name)
    assert subprocess.run([sys.executable, script]).returncode == 1
