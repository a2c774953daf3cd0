"""A script that shows one fault of an optimizer with nothing but torch and the callables."""

import ast
from dataclasses import dataclass

from ..core.results import Reproducer
from ..faults import scripts
from ..faults.failures import CaseResult
from .audit import Audit
from .cases import OptimizerCase
from .run_script import Interface, RunWriter, input_lines
from .scenario import Scenario

FINITE = 'if not all(update.isfinite().all() for update in got): sys.exit("the weights are not finite")'
_HANG_SECONDS = 120


def _in_a_child() -> list[str]:
    """For a fault that kills or hangs its process, which could then give no exit code of its own."""
    return [
        'if "REPRODUCER_CHILD" not in os.environ:',
        '    import subprocess; command, env = [sys.executable, *sys.argv], {**os.environ, "REPRODUCER_CHILD": "1"}',
        f"    try: code = subprocess.run(command, env=env, timeout={_HANG_SECONDS}).returncode",
        f'    except subprocess.TimeoutExpired: sys.exit("it hung for {_HANG_SECONDS} seconds")',
        '    sys.exit(code if code in (0, 1, 2) else f"the process ended with code {code}")',
    ]


@dataclass(frozen=True)
class Script:
    """What a relation builds its lines from."""

    audit: Audit
    interface: Interface
    case: OptimizerCase
    result: CaseResult

    @property
    def writer(self) -> RunWriter:
        return RunWriter(self.audit, self.interface, self.case.scenario)

    def options(self, role: str, scenario: Scenario | None = None) -> str:
        """Raises ValueError or SyntaxError if a value cannot be written down, as a function cannot."""
        merged = self.audit.options_of(role, scenario or self.case.scenario)
        text = repr({key: tuple(value) if isinstance(value, list) else value for key, value in merged.items()})
        ast.literal_eval(text)
        return text

    def guarded(self, statement: str) -> list[str]:
        """The candidate's turn. The same exception is the fault again, and any other leaves it unjudged."""
        if name := self.result.outcome == "crashed" and self.result.defects[0].evidence:
            handling = f"    traceback.print_exc(); sys.exit(1 if type(error).__name__ == {name!r} else 2)"
            return [f"try: {statement}", "except Exception as error:", handling]
        if self.case.scenario.transposed:
            return [
                f"try: {statement}",
                "except (ValueError, NotImplementedError, AssertionError, RuntimeError) as error:  # a refusal",
                '    print(error); sys.exit(0 if "contiguous" in str(error) or "stride" in str(error) else 2)',
            ]
        return [statement]

    def run(self, *after_step: str, then: str = "") -> list[str]:
        """Defines `run`, and from the candidate's run `got`, `optimizer` and `params`."""
        statement = f"got, optimizer, params = run(candidate, OPTIONS, DTYPE, {self.audit.device!r}, True)"
        return [*self.writer.lines(*after_step), *self.guarded(f"{statement}; {then}" if then else statement)]

    def within_limit(self, *defining_errors: str) -> list[str]:
        allowed = self.result.data["allowed"]
        return [
            FINITE,
            *defining_errors,
            f'print("relative error of the update:", float(torch.stack(errors).max()), "; allowed: {allowed!r}")',
            f"if not all(error <= {allowed!r} for error in errors): sys.exit(1)",
        ]

    def against_reference(self, *defining_errors: str) -> list[str]:
        if self.result.outcome != "wrong":
            return self.run()
        wanted = f'wanted = run(reference, {self.options("reference")}, torch.float64, "cpu", False)[0]'
        return [*self.run(), wanted, *self.within_limit(*defining_errors)]

    def write(self, title: str) -> Reproducer | None:
        """None if a script could not name a callable or an option, as with a lambda."""
        try:
            inputs = [*input_lines(self.audit, self.case.scenario), f"OPTIONS = {self.options('candidate')}"]
            body = "\n".join([*inputs, *self.case.relation.script(self), 'print("the fault is gone")', ""])
        except (ValueError, SyntaxError):
            return None
        used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
        refs = {role: ref or "" for role, ref in self.audit.refs.items() if role in used}
        if not all(refs.values()):
            return None
        lines = [*scripts.opening(title, refs, self.audit.env), "import io, random"]
        if self.result.outcome != "wrong" and not self.result.defects[0].evidence:  # no exception: the process ended
            lines += _in_a_child()
        return Reproducer("\n".join([*lines, body]), is_costly=self.result.outcome == "hung" or self.case.runs_once)
