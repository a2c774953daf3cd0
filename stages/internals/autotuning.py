"""Making an autotuner run one config, or all its trial runs, whatever it has learnt or saved before."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from . import triton_hooks

#: In place of a config's position: configs have trial runs, and the first that can run wins.
TUNED = "tuned"
# Each further config would be compiled in turn. The number is odd, so that a kernel which undoes itself is seen.
_TRIALS = (0, -1, 0)
# The errors for which Triton's autotuner passes over a config.
_SKIPS_A_CONFIG = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


def untimed_trial(call: Callable[[], None], *_args: Any, **_kwargs: Any) -> list[float]:
    """In place of `do_bench`. A winner that depended on the clock could not be reproduced."""
    call()
    return [0.0] * 3


class TunedCall:
    """One call of an autotuner, which may be of a subclass with its own `run`. It learns nothing from the call."""

    def __init__(self, proceed: Callable[[], Any], tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._proceed, self._tuner = proceed, tuner
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        allowed = set(tuner.prune_configs(kwargs))
        #: What a position refers to: the declared configs, unless the pruner makes its own.
        self.configs = list(tuner.configs) if allowed <= set(tuner.configs) else sorted(allowed, key=str)
        self._allowed = [config for config in self.configs if config in allowed]
        #: The position of the config that was set, or TUNED; and whether the kernel was then really run so.
        self.tried: int | str | None = None
        self.was_obeyed = False

    def run(self, wanted: int | str | None) -> Any:
        """Never a config that the author prunes. If the wanted one cannot run, the first that can is taken."""
        if wanted == TUNED or not self._allowed:
            self.tried = TUNED
            tried = [self._allowed[at] for at in _TRIALS] if len(self._allowed) > 1 else self._allowed
            with self._steered(prune_configs=lambda *_: tried) as runs:
                result = self._proceed()
            self.was_obeyed = len(runs) > len(tried) or len(tried) == 1
            return result
        first = self.configs[wanted : wanted + 1] if isinstance(wanted, int) else []
        *others, last = sorted(self._allowed, key=lambda config: not any(config is each for each in first))
        for config in others:
            try:
                return self._run_only(config)
            except Exception as error:
                if type(error).__name__ not in _SKIPS_A_CONFIG:
                    raise
        return self._run_only(last)

    def _run_only(self, config: Any) -> Any:
        with self._steered(configs=[config], prune_configs=lambda *_: [config]) as runs:
            result = self._proceed()
        self.tried = next(position for position, each in enumerate(self.configs) if each is config)
        self.was_obeyed = bool(runs) and config.all_kwargs().items() <= runs[-1].items()
        return result

    @contextmanager
    def _steered(self, **attributes: Any) -> Iterator[list[dict[str, Any]]]:
        """Yields the keyword arguments of each run that the autotuner then makes of its kernel."""
        runs: list[dict[str, Any]] = []

        def note(proceed: Callable[[], Any], kernel: Any, _: Any, kwargs: dict[str, Any]) -> Any:
            if kernel is self._tuner.fn:
                runs.append(kwargs)
            return proceed()

        attributes |= {"cache": {}, "cache_results": False, "do_bench": untimed_trial}
        state = vars(self._tuner)
        before = {name: state[name] for name in attributes if name in state}
        state.update(attributes)
        try:
            with triton_hooks.added(note):
                yield runs
        finally:
            for name in attributes:
                state.pop(name, None)
            state.update(before)


def forcing_lines(config: str) -> list[str]:
    """For a reproducer: the same as `TunedCall.run` of this Python expression. The lines may run more than once."""
    errors = ("OutOfResources", "compiler.errors.CompileTimeAssertionFailure", "runtime.errors.PTXASError")
    unfit = ", ".join(f"triton.{error}" for error in errors)
    return [
        f"import contextlib, functools, triton; wanted = {config}  # the autotune config, as in the audit",
        "def steered(tuner, *args, **kwargs):",
        "    every = vars(tuner).setdefault('declared', tuner.configs)",
        "    vars(tuner).update(configs=every, nargs=dict(zip(tuner.arg_names, args)), cache={}, cache_results=False, "
        "do_bench=lambda call, *_, **__: call() or [0.0] * 3)",
        "    allowed = list(tuner.prune_configs(kwargs)) if len(every) > 1 else every",
        "    listed = list(every) if set(allowed) <= set(every) else sorted(allowed, key=str)",
        f"    for tuner.configs in [] if wanted == {TUNED!r} else "
        "[[each] for each in listed[wanted:][:1] + listed if each in allowed]:",
        f"        with contextlib.suppress({unfit}): return type(tuner).run(tuner, *args, **kwargs)",
        f"    tuner.configs = [allowed[at] for at in {_TRIALS}] if len(allowed) > 1 else every",
        "    return type(tuner).run(tuner, *args, **kwargs)",
        "triton.runtime.Autotuner.__getattribute__ = lambda tuner, name: "
        "functools.partial(steered, tuner) if name == 'run' else object.__getattribute__(tuner, name)",
    ]
