"""The `pytest` stage against plain pytest, test by test, on real suites from the package index."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from jobrunner.records import reading


@dataclass(frozen=True)
class Suite:
    """A release whose sdist has its tests. `about` says what it tries that the others do not."""

    about: str
    requirements: list[str] = field(default_factory=list)
    args: list[str] = field(default_factory=list)


SUITES = {
    "tabulate==0.9.0": Suite("runs its own files by path"),
    "semver==3.0.2": Suite("src layout, doctests in docs, coverage", ["pytest-cov"]),
    "toolz==1.0.0": Suite("tests and doctests inside the package", args=["--doctest-modules", "toolz"]),
    "cachetools==5.5.0": Suite("unittest"),
    "six==1.16.0": Suite("a single module"),
    "pluggy==1.6.0": Suite("a dependency of pytest itself"),
    "itsdangerous==2.2.0": Suite("warnings as errors", ["freezegun"]),
    "markupsafe==3.0.2": Suite("a C extension, a parametrised session fixture"),
    "inflection==0.5.1": Suite("tests beside the package"),
    "sqlparse==0.5.1": Suite("data files, subprocesses, xfail"),
    "pytest-mock==3.14.0": Suite("a pytest plug-in that tests itself", ["pytest-asyncio"]),
}
# Independent of the stage: it reads the lists from which pytest prints its own summary.
RECORDER = """
import json, os

def pytest_terminal_summary(terminalreporter):
    outcomes = {}
    for outcome in ("passed", "skipped", "xfailed", "xpassed", "error", "failed"):
        for report in terminalreporter.stats.get(outcome, []):
            outcomes[report.nodeid] = outcome
    with open(os.environ["JOBRUNNER_OUT"] + "/outcomes.json", "w") as file:
        json.dump(outcomes, file)
"""
PLAIN = """
cp -rL "$JOBRUNNER_UPSTREAM" plain
cd plain
PYTHONPATH="$PYTHONPATH:.." python -m pytest -p recorder --rootdir=. {}
"""
WORKERS = {"default": None, "two_workers": 2}


def compare(release: str, suite: Suite, folder: Path) -> bool:
    """Prints the release's row. Returns whether both stages have plain pytest's verdict and outcomes."""
    folder.mkdir(parents=True)
    (folder / "recorder.py").write_text(RECORDER)
    stages = [
        {"name": "install", "required": True, "with": {"requirements": suite.requirements}},
        {"name": "plain", "run": PLAIN.format(" ".join(suite.args))},
        *(
            {"name": name, "uses": "pytest", "with": {"args": suite.args, "workers": workers}}
            for name, workers in WORKERS.items()
        ),
    ]
    (folder / "job.yaml").write_text(json.dumps({"name": "suite", "upstream": release, "stages": stages}, indent=1))
    command = [sys.executable, "-P", "-m", "jobrunner", "run", "job.yaml", "--out", "out"]
    subprocess.run(command, cwd=folder, env={**os.environ, "JOBRUNNER_CACHE": str(folder / "cache")}, stdout=sys.stderr)

    records = reading.read(folder / "out").stages
    plain = records["plain"]
    if not plain.artifacts:
        print(f"| {release} | {suite.about} | plain pytest did not run: {plain.reason} |")
        return False
    expected = json.loads((folder / "out" / plain.artifacts[0]).read_text())
    failing = sum(outcome in ("failed", "error") for outcome in expected.values())
    cells = [release, suite.about, f"{len(expected):,}", f"{plain.status}, {failing} failing"]
    agrees = bool(expected)
    for name in WORKERS:
        tests = records[name].tests
        recorded = tests.outcomes() if tests else {}
        # A flaky test has passed in pytest's own order, which is what plain pytest shows.
        outcomes = {test: "passed" if outcome == "flaky" else outcome for test, outcome in recorded.items()}
        unlike = sorted(test for test in expected.keys() | outcomes.keys() if expected.get(test) != outcomes.get(test))
        for test in unlike:
            print(f"{release} {name}: {test} is {outcomes.get(test)}, not {expected.get(test)}", file=sys.stderr)
        cells.append(f"{records[name].status}, {len(unlike)} unlike")
        agrees = agrees and not unlike and records[name].status == plain.status
    print(f"| {' | '.join(cells)} |", flush=True)
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="*", default=list(SUITES), help="name==version; by default those of the docs")
    parser.add_argument("--out", type=Path, help="keep the runs in this new folder")
    args = parser.parse_args()
    print("| Release | Tries | Tests | Plain pytest | The stage | With `workers: 2` |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        out = (args.out or Path(scratch)).absolute()
        agreements = [
            compare(release, SUITES.get(release, Suite("")), out / release.replace("==", "-"))
            for release in args.releases
        ]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
