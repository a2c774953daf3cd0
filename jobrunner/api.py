"""What a Python stage may use. Standard library only, so it imports in any upstream's environment.

A stage is a file with `run(params, ctx)`. `params` is the stage's `with:` block: an instance of
the file's `Params` dataclass if it has one, otherwise a dict.
"""

import os as _os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, SupportsFloat

from .sdk.events import emit as _emit

__all__ = ["Context", "Failed", "Skipped"]


class Failed(Exception):
    """End the stage as `failed`, with this message as the reason."""


class Skipped(Exception):
    """End the stage as `skipped`, with this message as the reason."""


def _folder(variable: str) -> Path | None:
    return Path(value) if (value := _os.environ.get(variable)) else None


class Context:
    """Reports evidence to the runner. Each call is on disk when it returns, from any process of the stage."""

    def __init__(self) -> None:
        #: The folder for this attempt's artifacts.
        self.out = Path(_os.environ["JOBRUNNER_OUT"])
        #: The upstream's source tree, after an install stage.
        self.upstream = _folder("JOBRUNNER_UPSTREAM")
        #: Under --resume, the artifacts of the unfinished attempt that this one continues.
        self.previous = _folder("JOBRUNNER_PREVIOUS")

    def plan(self, *parts: str) -> None:
        """Name what the stage sets out to judge. It is `incomplete` unless each part is later called `judged`."""
        for part in parts:
            _emit("part", name=part, state="planned")

    def judged(self, *parts: str) -> None:
        """These parts have been judged in full, whether they passed or failed."""
        for part in parts:
            _emit("part", name=part, state="judged")

    def unjudged(self, part: str, why: str) -> None:
        """This part, planned or not, could not be judged in full. That stands, whatever is said of it later."""
        _emit("part", name=part, state="unjudged", why=str(why))

    def check(self, name: str, ok: Any, detail: str = "", **data: Any) -> bool:
        """Record a pass or a failure. A name that has failed once stays failed."""
        verdict = ok.item() if hasattr(ok, "item") else ok
        if not isinstance(verdict, bool):  # NaN and error messages are truthy
            raise TypeError(f"check {name!r} needs True or False, not {ok!r}")
        _emit("check", name=name, ok=verdict, detail=str(detail), data=data)
        return verdict

    def metric(
        self,
        name: str,
        value: SupportsFloat,
        *,
        unit: str | None = None,
        better: Literal["lower", "higher"] | None = None,
        tolerance: float | str | None = None,
        timing: bool = False,
        samples: Sequence[SupportsFloat] = (),
    ) -> None:
        """Record a number. `better` and `tolerance` ("5%" or absolute) tell `compare` how to judge it.

        A `timing` depends on the hardware, and is judged only from its repeated `samples`.
        """
        _emit(
            "metric",
            name=name,
            value=float(value),
            unit=unit,
            better=better,
            tolerance=tolerance,
            timing=timing,
            samples=[float(sample) for sample in samples],
        )

    def curve(
        self,
        chart: str,
        line: str,
        x: Sequence[SupportsFloat],
        y: Sequence[SupportsFloat],
        *,
        x_label: str = "",
        y_label: str = "",
        log: Literal["", "x", "y", "xy"] = "",
    ) -> None:
        """Record one line of a chart for the HTML report."""
        points = [[float(a), float(b)] for a, b in zip(x, y, strict=True)]
        _emit("curve", chart=chart, line=line, points=points, x_label=x_label, y_label=y_label, log=log)

    def info(self, name: str, value: Any) -> None:
        """Record a fact that is not judged: anything that JSON can hold."""
        _emit("info", name=name, value=value)

    def note(self, text: str) -> None:
        """Record a sentence that whoever reads the results should see."""
        _emit("note", text=str(text))

    def progress(self, **figures: Any) -> None:
        """Show figures such as `step` and `loss` live, and reset the stall watchdog."""
        _emit("progress", figures=figures)
