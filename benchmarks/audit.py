"""The whole `flashoptim` audit with cold and with warm caches, and its test suite the plain way. Needs a GPU.

Options that this script does not know go to `jobrunner run`, such as --upstream and --set.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jobrunner.job import loader
from jobrunner.records import reading

_VERBOSE_LINE = re.compile(r"^(\S+::.*?) (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\b", re.MULTILINE)
_OUR_WORDS = {"XFAIL": "xfailed", "XPASS": "xpassed"}


def jobrunner(cache: Path, *arguments: str) -> float:
    began = time.monotonic()
    command = [sys.executable, "-m", "jobrunner", "run", *arguments]
    subprocess.run(command, env={**os.environ, "JOBRUNNER_CACHE": str(cache)}, stdout=sys.stderr)
    return time.monotonic() - began


def audits(out: Path, scratch: Path, options: list[str]) -> None:
    took = {name: jobrunner(scratch, "flashoptim", "--out", str(out / name), *options) for name in ("cold", "warm")}
    cold, warm = (reading.read(out / name).stages for name in took)
    print("| Stage | Cold | Warm |\n|---|---|---|")
    for name in cold:
        cells = " | ".join(f"{run[name].secs or 0:.0f} s, {run[name].status}" for run in (cold, warm))
        print(f"| `{name}` | {cells} |")
    print(f"| Whole audit | {took['cold']:.0f} s | {took['warm']:.0f} s |")
    rerun = jobrunner(scratch, "flashoptim", "--out", str(out / "warm"), "--only", "gpt_smoke", *options)
    print(f"| Then `--only gpt_smoke` | | {rerun:.0f} s |\n")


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
    jobrunner(folder / "cache", str(job), "--out", str(folder / f"part{len(parts) + 1}"), *options)


def plain_against_stage(out: Path) -> None:
    parts = list((out / "plain").glob("part*"))
    serial = {name: outcome for part in parts for name, outcome in _serial_outcomes(part).items()}
    suites = [reading.read(part).stages["suite"] for part in parts]
    secs = sum(suite.secs or 0 for suite in suites)
    ours = reading.read(out / "cold").stages["pytest"]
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
    parser.add_argument("--part", choices=["audits", "plain"], help="only this part; `plain` reads the audits' results")
    parser.add_argument("--plain-seconds", type=int, default=3600, help="stop the plain suite after this long")
    parser.add_argument("--plain-resume", action="store_true", help="go on with a stopped plain suite, and its cache")
    parser.add_argument("--upstream")
    args, options = parser.parse_known_args()
    upstream = ["--upstream", args.upstream] if args.upstream else []
    if args.part != "plain":
        with tempfile.TemporaryDirectory(prefix="cache-") as scratch:
            audits(args.out, Path(scratch), [*upstream, *options])
    if args.part != "audits":
        if not args.plain_resume:
            shutil.rmtree(args.out / "plain", ignore_errors=True)
        plain(args.out.absolute() / "plain", upstream, args.plain_seconds)
        plain_against_stage(args.out)


if __name__ == "__main__":
    main()
