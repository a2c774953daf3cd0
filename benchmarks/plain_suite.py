"""FlashOptim's suite in plain pytest, beside the `pytest` stage of the cold audit that targets.py left in --out."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from jobrunner.job import loader
from jobrunner.records import reading

_VERBOSE_LINE = re.compile(r"^(\S+::.*?) (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\b", re.MULTILINE)
_OUR_WORDS = {"XFAIL": "xfailed", "XPASS": "xpassed"}


def _serial_outcomes(part: Path) -> dict[str, str]:
    log = part / reading.read(part).stages["suite"].logs["stdout"]
    return {name: _OUR_WORDS.get(word, word.lower()) for name, word in _VERBOSE_LINE.findall(log.read_text())}


def plain(folder: Path, options: list[str], seconds: int) -> None:
    """One pytest process with Triton's defaults, for the tests that earlier parts in `folder` did not finish."""
    audit = loader.load("flashoptim")
    assert audit.upstream
    parts = list(folder.glob("part*"))
    finished = sum(len(_serial_outcomes(part)) for part in parts)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "unfinished.py").write_text(f"def pytest_collection_modifyitems(items): del items[:{finished}]")
    ignored = next(step.params["ignore"] for step in audit.steps if step.uses == "pytest")
    suite = {
        "name": "suite",
        "run": f'cd "$JOBRUNNER_UPSTREAM"; pytest -v -p unfinished --ignore={" --ignore=".join(ignored)}',
        "env": {"TRITON_CACHE_AUTOTUNING": "0", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(folder)},
        "timeout": seconds,
    }
    job = folder / "job.yaml"
    job.write_text(
        json.dumps({"name": "plain", "upstream": audit.upstream.spec, "stages": [{"name": "install"}, suite]})
    )
    command = [sys.executable, "-P", "-m", "jobrunner", "run", str(job), "--out", str(folder / f"part{len(parts) + 1}")]
    env = {**os.environ, "JOBRUNNER_CACHE": str(folder / "cache")}
    subprocess.run([*command, *options], env=env, stdout=sys.stderr)


def plain_against_stage(out: Path) -> None:
    parts = list((out / "plain").glob("part*"))
    serial = {name: outcome for part in parts for name, outcome in _serial_outcomes(part).items()}
    if not serial:
        sys.exit("plain pytest finished no test, so there is nothing to compare")
    suites = [reading.read(part).stages["suite"] for part in parts]
    secs = sum(suite.secs or 0 for suite in suites)
    ours = reading.read(out / "audit-cold").stages["pytest"]
    assert ours.tests and ours.secs
    outcomes = ours.tests.outcomes()
    differing = [name for name in serial if outcomes.get(name) != serial[name]]
    print("| Suite, cold | Time | Tests finished | Outcomes unlike the stage's |\n|---|---|---|---|")
    stopped = ", then stopped" if all(suite.status == "timeout" for suite in suites) else ""
    unlike = " ".join([str(len(differing)), *differing[:5]])
    print(f"| Plain pytest | {secs:.0f} s{stopped} | {len(serial):,} | {unlike} |")
    print(f"| The `pytest` stage | {ours.secs:.0f} s | {len(outcomes):,} | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, default=Path("runs/bench"))
    parser.add_argument("--seconds", type=int, default=3600, help="stop the suite after this long")
    parser.add_argument("--resume", action="store_true", help="go on with a stopped suite, and its cache")
    parser.add_argument("--upstream")
    args = parser.parse_args()
    if not args.resume:
        shutil.rmtree(args.out / "plain", ignore_errors=True)
    plain(args.out.absolute() / "plain", ["--upstream", args.upstream] if args.upstream else [], args.seconds)
    plain_against_stage(args.out)


if __name__ == "__main__":
    main()
