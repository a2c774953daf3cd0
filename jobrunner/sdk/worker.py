"""Entry point of a Python stage's process."""

import importlib
import inspect
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from ..api import Context, Failed, Skipped
from .events import emit
from .params import rebuild
from .refs import load_file


def _wait_for_turn(late_variables: Path) -> None:
    """The runner closes our standard input when the stages before this one have ended."""
    os.read(0, 1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.environ.update(json.loads(late_variables.read_bytes()))
    importlib.invalidate_caches()


def _run(request: dict[str, Any]) -> None:
    uses = request["uses"]
    if request["module"] and sys.pycache_prefix:
        from .bytecode import fill

        fill()
    module = load_file(Path(uses)) if uses.endswith(".py") else importlib.import_module(request["module"])
    try:
        inspect.signature(module.run).bind("params", "ctx")
    except (AttributeError, TypeError):
        raise Failed(f"{uses} must define run(params, ctx)") from None
    if inspect.iscoroutinefunction(module.run) or inspect.isgeneratorfunction(module.run):
        raise Failed(f"run in {uses} must be a plain function")
    try:
        params = rebuild(getattr(module, "Params", dict), request["params"], request["typed"])
    except (TypeError, ValueError) as error:
        raise Failed(f"bad parameters for {uses}: {error}") from None
    if sys.argv[2:]:  # it has a head start
        module.prepare(params)
        _wait_for_turn(Path(sys.argv[2]))
    if module.run(params, Context()) is False:
        raise Failed("run returned False")


def main() -> None:
    code, request = 0, json.loads(Path(sys.argv[1]).read_bytes())
    try:
        _run(request)
        emit("end", outcome="finished", reason="")
    except Skipped as skip:
        emit("end", outcome="skipped", reason=str(skip))
    except Failed as failure:
        emit("end", outcome="failed", reason=str(failure))
    except Exception as error:
        traceback.print_exc()
        emit("end", outcome="crashed", reason=f"{type(error).__name__}: {error}")
        code = 1
    # Python's orderly exit would wait for the threads that an exception left behind.
    # A built-in stage skips it too: all that is left for it to do is to unload torch.
    if code or request["module"]:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


if __name__ == "__main__":
    main()
