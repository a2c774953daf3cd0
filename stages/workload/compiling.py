"""Watching torch.compile: when it is at work, what it made, and why it gave up."""

import logging
import re
import time
from collections.abc import Callable
from typing import Any

from ..internals import dynamo
from ..internals.dynamo import counters
from ..shared import isolate


def _one_line(text: str, most: int = 300) -> str:
    return " ".join(text.split())[:most]


def describe(error: BaseException) -> str:
    """`isolate.describe`, which also knows the compiler's refusals."""
    text = str(error).strip()
    if isinstance(error, dynamo.RecompileLimitHit):
        return "fullgraph failed: torch.compile hit its recompile limit; keep shapes and Python values fixed"
    if isinstance(error, dynamo.REFUSALS):
        places = re.findall(r'File "([^"]+)", line (\d+)', text.partition("from user code:")[2])
        where = f" at {':'.join(places[-1])}" if places else ""
        cause = _one_line(text.partition("\n")[0])
        return f"fullgraph failed{where}: {cause}; rewrite that line, or drop `fullgraph` to allow a graph break"
    return isolate.describe(error)


class CompileWatch(logging.Handler):
    """`on_change(True)` is called when a compilation starts, and `on_change(False)` when it ends."""

    def __init__(self, on_change: Callable[[bool], None]) -> None:
        super().__init__(logging.WARNING)
        self.seconds = 0.0
        self._on_change, self._started = on_change, 0.0
        self._limit_hit: str | None = None
        self._graphs: dict[str, int] = {}
        dynamo.callback_handler.register_start_callback(self._start)
        dynamo.callback_handler.register_end_callback(self._end)
        # A hit limit is only logged, and the function then runs eagerly for good.
        logging.getLogger(dynamo.LOGGER).addHandler(self)

    def _start(self, *_: Any) -> None:
        self._started = time.perf_counter()
        self._on_change(True)

    def _end(self, *_: Any) -> None:
        self.seconds += time.perf_counter() - self._started
        self._on_change(False)

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if "recompile_limit" in message and not self._limit_hit:
            self._limit_hit = _one_line(message.partition("To log all")[0], 500)

    def counted(self, part: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """Credits `part` with the graphs that calls of `function` make."""
        self._graphs[part] = 0

        def call(*args: Any) -> Any:
            before = counters["stats"]["unique_graphs"]
            result = function(*args)
            self._graphs[part] += counters["stats"]["unique_graphs"] - before
            return result

        return call

    def problem(self) -> str | None:
        """Why a run that asked for compiled code did not get it."""
        if self._limit_hit:
            return (
                f"the recompile limit was hit, and that function ran eagerly from then on: {self._limit_hit}; "
                "keep shapes and Python values fixed from step to step, or make them tensors"
            )
        idle = [part for part, graphs in self._graphs.items() if not graphs]
        if idle:
            return (
                f"torch.compile made no graph of the {' or the '.join(idle)}, which ran eagerly; "
                "look for TORCH_COMPILE_DISABLE, TORCHDYNAMO_DISABLE or torch.compiler.disable"
            )
        return None

    def figures(self) -> dict[str, Any]:
        return {
            "graphs": counters["stats"]["unique_graphs"],
            "graph_breaks": sum(counters["graph_break"].values()),
            "recompiles": dynamo.recompiles(),
            "seconds": self.seconds,
            "problem": self.problem(),
            "counters": {
                kind: {_one_line(str(name), 120): count for name, count in counts.most_common(8)}
                for kind, counts in counters.items()
                if counts
            },
        }
