"""A job's own checks, for what is particular to one upstream, with the isolation that the general ones have."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from jobrunner.api import Context
from jobrunner.sdk.refs import load

from ..checker.core import errors
from ..checker.core.investigation import Investigation, Reply, Rounds, Task
from ..checker.core.results import Fault, Reproducer, Result
from ..checker.core.selection import Selection
from ..checker.faults import locations, scripts
from . import CustomCheck

_REPRODUCER = """\
import pathlib, tempfile
class Context:
    out, verdicts = pathlib.Path(tempfile.mkdtemp()), []
    def check(self, name, ok, detail="", **data):
        print(name, "holds" if ok else "fails", detail)
        self.verdicts.append(bool(ok))
        return bool(ok)
    def __getattr__(self, name):
        return lambda *args, **kwargs: None  # metrics, notes and the like
try:
    function(Context(), {device!r}, candidate, **{options!r})
except Exception:
    traceback.print_exc()
    sys.exit({on_exception})
sys.exit(int(not all(Context.verdicts)) if Context.verdicts else 2)
"""


class _Outcome(NamedTuple):
    """`verdicts` has, for each check, whether it holds and its detail."""

    verdicts: dict[str, tuple[bool, str]]
    location: str | None


class _Listening(Context):
    def __init__(self, selection: Selection) -> None:
        super().__init__()
        self._selection = selection
        self.verdicts: dict[str, tuple[bool, str]] = {}

    def check(self, name: str, ok: Any, detail: str = "", **data: Any) -> bool:
        if not self._selection.has(name):
            return bool(ok)
        verdict = super().check(name, ok, detail, **data)
        if data.get("unjudged") in (True, "not run"):
            self.unjudged(name, str(detail))
        if not verdict or name not in self.verdicts:
            self.verdicts[name] = (verdict, str(detail))
        return verdict


class Custom(Investigation):
    """Whatever fails in one function is one fault."""

    def __init__(self, name: str, check: CustomCheck, device: str) -> None:
        super().__init__(name)
        self.check, self.device = check, device

    def prepare(self) -> None:
        self.function, self.candidate = load(self.check.function), load(self.check.candidate)

    def perform(self, request: Any) -> Iterator[Any]:
        yield Result(self.name, "running")
        ctx = _Listening(self.findings.selection)
        location = locations.of_callable(self.candidate)
        try:
            self.function(ctx, self.device, self.candidate, **self.check.options)
        except Exception as error:
            if not errors.is_device_fault(error):  # which surfaces in whichever call comes next
                location = locations.of_exception(error)[0] or location
            raise
        finally:
            yield _Outcome(ctx.verdicts, location)
        if ctx.verdicts or self.findings.selection.names:
            yield Result(self.name, "passed", "ran to its end")
        else:
            yield Result(self.name, "wrong", "it reported no check")

    def hear(self, task: Task, reply: Reply) -> None:
        for result in reply.results():
            if result.failed:  # a selected check may have been among those that it did not get to
                self.findings.add_unfinished(result.check, result.outcome, result.detail, result.traceback)
            else:
                self.findings.add(result)

    def rounds(self) -> Rounds:
        (reply,) = yield [Task(None, alone=self.check.alone)]
        if not reply.messages:
            self.give_up(self.name, reply)
        elif reply.cut:
            self.fall_short(reply.cut)
        verdicts, location = next((each for each in reply.messages if isinstance(each, _Outcome)), _Outcome({}, None))
        failed = {name: detail for name, (ok, detail) in verdicts.items() if not ok}
        for name in verdicts:  # the worker has reported these itself
            self.findings.has_failed[name] = name in failed or self.findings.has_failed.get(name, False)
        endings = [result for result in self.findings.results if result.failed]
        details = failed | {result.check: result.detail for result in endings}
        if not details:
            return
        for result in endings:
            result.fault = self.name
        is_crash = not failed and endings[0].outcome != "wrong"
        fault = Fault(
            key=self.name,
            title=f"{self.name}: {next(iter(details.values())) or 'a check failed'}",
            severity="crash" if is_crash else "wrong",
            location=location,
            checks=list(details),
            traceback=endings[0].traceback if endings else "",
        )
        if failed or (reply.death and reply.death.how == "raised"):
            fault.reproducer = self._reproducer(fault.title, is_crash)
        else:
            fault.why_no_reproducer = "no check failed and nothing was raised, so a script has nothing to look for"
        self.findings.add_fault(fault)

    def _reproducer(self, title: str, is_crash: bool) -> Reproducer:
        refs = {"function": self.check.function, "candidate": self.check.candidate}
        lines = scripts.opening(title, refs)
        body = _REPRODUCER.format(device=self.device, options=self.check.options, on_exception=1 if is_crash else 2)
        return Reproducer("\n".join([*lines, body]), is_costly=self.check.alone)
