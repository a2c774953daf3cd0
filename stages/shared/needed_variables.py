"""Which of the job's variables a reproducer needs, and what it may say of them.

A worker cannot tell: it has inherited them all, and the library may have read them when it was imported. So the script
is run in a new Python with only some of them. Most faults need none, which takes one run.
"""

import bisect
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jobrunner.base import variables

from ..checker.core.results import Reproducer
from ..checker.faults import scripts

# They say what of this machine a run may use, or what it may cache. Every trial keeps them, and no script sets them.
_OF_THE_MACHINE = {
    *("CUDA_VISIBLE_DEVICES", "HOME", "PATH", "TMPDIR"),
    *("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TRITON_CACHE_AUTOTUNING"),
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS"),  # the checker's workers have one thread, whatever these say
}
_READ_AT_START = re.compile(r"PYTHON(?!PATH$)|LD_|DYLD_|MALLOC_")
_WORD = re.compile(r"[A-Za-z][A-Za-z_-]{0,15}\d{0,2}")
_MADE_UP = "made-up"
_TRIAL_SECONDS = 90
_LIST_MODULES = (
    "import atexit, pathlib, sys; atexit.register(lambda: pathlib.Path({listing!r}).write_text("
    "'\\n'.join(str(getattr(each, '__dict__', dict()).get('__file__')) for each in list(sys.modules.values()))))\n"
)

#: For each needed variable, the value that the script gives it, or None if whoever runs it must.
Needs = Mapping[str, str | None]


def of_job() -> dict[str, str | None]:
    """The job's and the stage's `env`, with None for a secret. The likeliest to be needed come first."""
    given: dict[str, str | None] = json.loads(os.environ.get("JOBRUNNER_JOB_ENV", "{}"))
    names = sorted(given.keys() - _OF_THE_MACHINE, key=lambda name: (not _is_usual(name), name))
    return {name: given[name] for name in names}


def _is_usual(name: str) -> bool:
    return name == "PYTHONPATH" or bool(variables.SWITCH.match(name))


def _plainly_harmless(name: str, value: str | None) -> str | None:
    if value is None or _READ_AT_START.match(name):
        return None
    return value if name == "PYTHONPATH" or variables.is_harmless(name, value) else None


def untried(reproducer: Reproducer, job: Mapping[str, str | None]) -> str:
    """The script while its needs are not known. It sets only torch's own switches and the import path."""
    usual = {name: value for name in filter(_is_usual, job) if (value := _plainly_harmless(name, job[name]))}
    lines = scripts.setting(usual)
    if others := [name for name in job if name not in usual]:
        lines.append(f"# The audit also set these, and did not try the script without them: {', '.join(others)}")
    return scripts.with_first(lines, reproducer.script)


def narrowed(reproducer: Reproducer, job: Mapping[str, str | None], on_trial: Callable[[], None]) -> str | None:
    """The script with only what it needs. None if it does not show its fault even with all, or takes too long."""
    with tempfile.TemporaryDirectory() as folder, suppress(subprocess.TimeoutExpired):
        search = _Search(reproducer, job, Path(folder), on_trial)
        if (needs := search.needs()) is not None:
            return _script(reproducer, needs)
    return None


def _script(reproducer: Reproducer, needs: Needs) -> str:
    lines = scripts.setting({name: value for name, value in needs.items() if value is not None})
    if required := [name for name, value in needs.items() if value is None]:
        message = f"first set {', '.join(required)} as the audited job did"
        lines.append(f"if not os.environ.keys() >= set({required!r}): raise KeyError({message!r})")
    return scripts.with_first(lines, reproducer.script)


@dataclass(frozen=True)
class _Ending:
    """`error` is the last line of a traceback, without its numbers."""

    code: int
    error: str
    modules: Sequence[str] = ()


class _Search:
    def __init__(
        self, reproducer: Reproducer, job: Mapping[str, str | None], folder: Path, on_trial: Callable[[], None]
    ) -> None:
        self._reproducer, self._job, self._folder, self._on_trial = reproducer, job, folder, on_trial
        self._all = {name: _plainly_harmless(name, value) for name, value in job.items()}
        self._ending = cache(self._run)
        if reproducer.tensors:
            (folder / "reproduce.pt").write_bytes(reproducer.tensors)

    def needs(self) -> Needs | None:
        if self._shows({}):
            return {}
        if not self._shows(self._all):
            return None
        needs: dict[str, str | None] = {}
        left = list(self._all.items())
        while left and not self._shows(needs):
            # The shortest run of those left that shows the fault ends in one that is needed.
            last = bisect.bisect(
                range(len(left) - 1), False, key=lambda end: self._shows(needs | dict(left[: end + 1]))
            )
            needs |= dict([left[last]])
            del left[last:]
        for name in [name for name, value in needs.items() if value is None and not _READ_AT_START.match(name)]:
            value = self._job[name] if self._is_a_mode(name) else _MADE_UP
            if self._shows(needs | {name: value}):
                needs[name] = value
        return needs

    def _with_all(self) -> _Ending:
        return self._ending(tuple(sorted(self._all.items())))

    def _shows(self, needs: Needs) -> bool:
        """A missing variable may cause another exception of the fault's own type."""
        ending = self._ending(tuple(sorted(needs.items())))
        return ending.code == 1 and (not ending.error or ending.error == self._with_all().error)

    def _is_a_mode(self, name: str) -> bool:
        """Whether its value is a plain word which the code that reads it spells out, as in `MODE == "fast"`."""
        value = self._job[name]
        if value is None or variables.looks_secret(name) or not _WORD.fullmatch(value):
            return False
        files = (Path(file) for file in self._with_all().modules if file.endswith(".py"))
        sources = (file.read_text(errors="replace") for file in files if file.is_file())
        return any(name in source and re.search(f"['\"]{value}['\"]", source) for source in sources)

    def _run(self, needs: tuple[tuple[str, str | None], ...]) -> _Ending:
        self._on_trial()
        path, listing = self._folder / "reproduce.py", self._folder / "modules.txt"
        listing.write_text("")
        path.write_text(_LIST_MODULES.format(listing=str(listing)) + _script(self._reproducer, dict(needs)))
        left_out = self._job.keys() - {name for name, value in needs if value is None}
        env = {name: value for name, value in os.environ.items() if name not in left_out}
        env = {name: value for name, value in env.items() if not name.startswith("JOBRUNNER_")}
        code, said = _exit_code_and_stderr([sys.executable, str(path)], env)
        error = said.strip().rpartition("\n")[2] if "Traceback (most recent call last)" in said else ""
        return _Ending(code, re.sub(r"0x\w+|\d+", "", error), listing.read_text().splitlines())


def _exit_code_and_stderr(command: list[str], env: Mapping[str, str]) -> tuple[int, str]:
    """A script may start a child of its own, which must not outlive it."""
    with subprocess.Popen(
        command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, process_group=0
    ) as process:
        try:
            _, said = process.communicate(timeout=_TRIAL_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    return process.returncode, said.decode(errors="replace")
