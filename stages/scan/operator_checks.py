"""What `torch.library.opcheck` asks of a registered operator: that it is what its registration says it is."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from jobrunner.base import recorded

from ..checker.core import errors
from ..checker.core.allowance import BASIC, EXPLAINING
from ..checker.core.investigation import Investigation, Reply, Rounds, Task
from ..checker.core.results import Fault, Reproducer, Result, Severity
from ..checker.faults import scripts
from ..checker.kernels import proving
from ..checker.kernels.privacy import cases as privacy
from ..checker.kernels.privacy import stand_ins
from ..checker.kernels.subject import Subject
from ..checker.kernels.suspects import Standard
from ..internals import triton_hooks
from ..internals.dispatch import pytree


@dataclass(frozen=True)
class _Property:
    test: str
    severity: Severity
    title: str


# In this order, as the later ones assume the earlier.
_PROPERTIES = {
    "schema": _Property("test_schema", "contract", "changes or aliases an input against its schema"),
    "autograd": _Property("test_autograd_registration", "contract", "takes gradients without an autograd kernel"),
    "fake_tensor": _Property("test_faketensor", "contract", "has a fake kernel that does not describe its output"),
    "compiled": _Property("test_aot_dispatch_dynamic", "contract", "differs or fails when torch.compile traces it"),
}
# An operator may be meant for eager inference only. Torch then raises a clear error to whoever wants more.
_NOT_OFFERED = {
    "no fake impl": "it has no fake kernel",
    "UnsupportedOperatorException": "it has no fake kernel",
    "no fake impl or Meta kernel": "it has no fake kernel",
    "no autograd formula": "it has no backward pass",
}


class OperatorInvestigation(Investigation):
    """One recorded call. A failure counts once it has also shown in a new process."""

    def __init__(
        self,
        name: str,
        load: Callable[[], Subject],
        *,
        device: str,
        label: str,
        env: dict[str, str],
        standard: Standard,
    ) -> None:
        super().__init__(name, label)
        self._load, self._device, self._env, self._standard = load, device, env, standard

    def rounds(self) -> Rounds:
        replies = yield [Task(name, lane="opcheck", tier=BASIC) for name in _PROPERTIES]
        results = {name: self._result(name, reply) for name, reply in zip(_PROPERTIES, replies, strict=True)}
        for name, reply in zip(_PROPERTIES, replies, strict=True):
            if not reply.results() or results[name].detail == errors.NO_MEMORY:
                self.fall_short(f"its registration was not checked, as {results[name].detail}")
        failing = [name for name, result in results.items() if result.failed]
        repeats = yield [Task(name, tier=EXPLAINING, fresh=True, essential=True) for name in failing]
        faults: list[Fault] = []
        for name, reply in zip(failing, repeats, strict=True):
            if self._result(name, reply).outcome != results[name].outcome:
                results[name] = replace(results[name], outcome="not run", detail="it did not fail in a new process")
                self.findings.leave_unjudged(f"a failure did not recur in a new process ({results[name].check})")
                continue
            if not faults or name != "compiled":  # tracing fails for any of the earlier reasons too
                faults.append(self._fault(name, results[name]))
                yield from self._add_reproducer(faults[-1], reply)
            faults[-1].checks.append(results[name].check)
            results[name].fault = faults[-1].key
        for result in results.values():
            self.findings.add(result)
        for fault in faults:
            self.findings.add_fault(fault)

    def _add_reproducer(self, fault: Fault, reply: Reply) -> Rounds:
        """The first of those offered that shows the fault."""
        offered = [message for message in reply.messages if isinstance(message, Reproducer)]
        for reproducer in offered:
            (ending,) = yield [Task(reproducer, tier=EXPLAINING, fresh=True, essential=True)]
            if ending.messages == [1]:
                fault.reproducer = reproducer
                return
        if offered and not self._standard.keeps_recorded_values:
            self.findings.note(f"'{fault.title}' {proving.ONLY_ON_RECORDED_VALUES}")

    def hear(self, task: Task, reply: Reply) -> None:
        """Nothing is reported before it is confirmed."""

    def prepare(self) -> None:
        self._subject = self._load()
        self._withheld = privacy.texts_of(privacy.stand_ins_of(self._subject))

    def perform(self, request: str | Reproducer) -> Iterator[Any]:
        if isinstance(request, Reproducer):
            yield proving.exit_code_of(request)
            return
        result = Result(self._check(request), "running", case=self.label)
        yield result
        operator: Any = self._subject.candidate
        try:
            is_random = self._is_random()
        except Exception as error:
            detail = f"the call cannot be replayed: {errors.describe(error, self._withheld)}"
            yield replace(result, outcome="not run", detail=detail)
            return
        if is_random and request == "compiled":
            yield replace(result, outcome="not run", detail="two equal calls give different numbers")
            return
        test = _PROPERTIES[request].test
        found: Any = torch.library.opcheck(operator, *self._arguments(), test_utils=test, raise_exception=False)[test]
        if not isinstance(found, Exception):
            yield replace(result, outcome="passed")
        elif errors.is_out_of_memory(found.__cause__ or found):
            yield replace(result, outcome="not run", detail=errors.NO_MEMORY)
        elif lack := next((why for sign, why in _NOT_OFFERED.items() if sign in repr(found)), None):
            yield replace(result, outcome="refused", detail=lack)
        elif request in ("fake_tensor", "compiled") and triton_hooks.is_from_the_interpreter(found):
            # A `triton_op` is its own fake kernel, and `wrap_triton` skips only a launch that is not interpreted.
            yield replace(result, outcome="not run", detail="Triton's interpreter cannot be traced")
        elif isinstance(found, NotImplementedError):
            yield replace(result, outcome="refused", detail=errors.describe(found, self._withheld))
        else:
            detail, trace = errors.describe(found, self._withheld), errors.trace(found, self._withheld)
            yield replace(result, outcome="wrong", detail=detail, traceback=trace)
            yield self._on_made_up_values(request)
            if self._standard.keeps_recorded_values:
                yield self._on_recorded_values(request)

    def _arguments(self) -> Any:
        return stand_ins.replaced(lambda each: each.passed(), self._with_stand_ins())

    def _with_stand_ins(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        call = self._subject.call
        assert call

        def placed(name: str, argument: Any) -> Any:
            def copied(tensor: torch.Tensor) -> torch.Tensor:
                device = "cpu" if name in call.on_cpu else self._device
                return tensor.detach().to(device, copy=True).requires_grad_(tensor.requires_grad)

            return pytree.tree_map_only(torch.Tensor, copied, argument)

        args = tuple(placed(name, value) for name, value in zip(call.names, call.args, strict=True))
        return args, {name: placed(name, value) for name, value in call.kwargs.items()}

    def _is_random(self) -> bool:
        outputs = []
        for _ in range(2):
            args, kwargs = self._arguments()
            with torch.no_grad():
                outputs.append(self._subject.candidate(*args, **kwargs))
        try:
            torch.testing.assert_close(*outputs, equal_nan=True)
        except AssertionError:
            return True
        return False

    def _check(self, name: str) -> str:
        return f"operator/{self.name}/{name}"

    def _result(self, name: str, reply: Reply) -> Result:
        if results := reply.results():
            return results[-1]
        return Result(self._check(name), "not run", reply.why_unfinished, case=self.label)

    def _fault(self, name: str, result: Result) -> Fault:
        broken = _PROPERTIES[name]
        return Fault(
            key=f"{self.name}/operator/{name}",
            title=f"{self.name} {broken.title}",
            severity=broken.severity if result.outcome == "wrong" else "crash",
            smallest=self.label,
            detail=result.detail,
            traceback=result.traceback,
        )

    def _on_made_up_values(self, name: str) -> Reproducer:
        """Random ones of the recorded shapes will do, as a registration seldom depends on them."""
        args, kwargs = pytree.tree_map_only(torch.Tensor, _Like, self._with_stand_ins())
        return Reproducer(self._script(name, [f"args = {args!r}", f"kwargs = {kwargs!r}"]))

    def _on_recorded_values(self, name: str) -> Reproducer:
        file = io.BytesIO()
        torch.save(self._arguments(), file)
        script = self._script(name, [recorded.MARK, f"args, kwargs = torch.load({scripts.TENSORS_FILE})"])
        return Reproducer(script, file.getvalue())

    def _script(self, name: str, arguments: list[str]) -> str:
        broken = _PROPERTIES[name]
        opening = scripts.opening(f"{self.name} {broken.title}", self._subject.refs, self._env)
        after_torch = opening.index("import torch") + 1
        lines = [
            *opening[:after_torch],
            *self._subject.set_up,  # it registers the operator
            *opening[after_torch:],
            *arguments,
            f"test = {broken.test!r}",
            "found = torch.library.opcheck(candidate, args, kwargs, test_utils=test, raise_exception=False)[test]",
            "print(found)",
            "sys.exit(int(found != 'SUCCESS'))",
        ]
        return "\n".join(lines) + "\n"


class _Like:
    """Prints as the code for a tensor of the same kind."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor

    def __repr__(self) -> str:
        tensor = self._tensor
        empty = f"torch.empty_strided({tuple(tensor.shape)}, {tensor.stride()}, dtype={tensor.dtype}"
        empty += f", device={tensor.device.type!r})"
        if not tensor.is_floating_point():
            return f"{empty}.zero_()"
        return f"{empty}.copy_(torch.rand({tuple(tensor.shape)})).requires_grad_({tensor.requires_grad})"
