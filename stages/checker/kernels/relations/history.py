"""Its results do not depend on earlier calls, or on being the first."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ....internals.switches import poisoned_memory
from ...core.cases import Case
from ..arguments.arguments import Arguments
from ..arguments.space import Space
from ..execution.call import Execution, differ, execute
from ..execution.variation import CallVariation, CallWay, NoCase
from ..outline import Outline, Trust
from .combined import nearest
from .options import Option
from .relation import Planning, Relation

if TYPE_CHECKING:
    from ..examination import Examination
    from ..reproducer import Script

_OTHER_SEED = 1000


class FirstCall(CallVariation):
    phrase, cause, runs_once, is_crossed = "it is called for the first time", "first call", True, False

    def __str__(self) -> str:
        return ""

    def trust(self, outline: Outline) -> Trust:
        is_shrunk = any(size.is_shrunk for size in outline.shapes.sizes.values())
        return "guessed" if outline.is_unvetted else "likely" if is_shrunk else "listed"

    def vet(self, examination: "Examination") -> None:
        """Plain torch has no races. So if like calls differ, and not by what fresh memory held, it means them to."""
        if not examination.outline.is_plain_torch or examination.outline.has_reference:
            return
        with poisoned_memory():
            one, other = (execute(examination.space, "reference", examination.arguments).values for _ in range(2))
        if one.keys() != other.keys() or any(differ(one[name], other[name]) for name in one):
            raise NoCase("like calls give other results, as from a generator or a counter of its own")


class _AnotherCall(CallVariation):
    """The same object is also called on other values."""

    # What a module gets wrong in one call, it may get wrong twice in two.
    cause, growth = "earlier calls", 3.0
    calls_again = True

    def is_silent(self, outline: Outline) -> bool:
        return not outline.is_module  # a module may rightly remember its calls

    def other_case(self, case: Case) -> Case:
        return case

    def other(self, arguments: Arguments, space: Space) -> Arguments:
        case = self.other_case(arguments.case.without(self))
        return space.arguments(case, arguments.seed + _OTHER_SEED)

    def call_with_other(self, call: Execution) -> None:
        other = self.other(call.arguments, call.space)
        call.invoke(other, call.copies_of(other, {}))

    def line_of_other(self, script: "Script") -> str:
        other = self.other(script.arguments, script.space)
        values = script.values("other_values", other)
        given = f"{{name: convert(name, x).requires_grad_(name in {other.wants_grad}).clone() for name, x in {values}}}"
        return f"{script.if_needed(self)}(lambda given: {script.call(other)})({given})"


class Between(_AnotherCall, CallWay):
    label, phrase = "repeat", "another call comes before the backward pass"

    @contextmanager
    def around_forward(self, call: Execution) -> Iterator[None]:
        yield
        self.call_with_other(call)

    def write(self, script: "Script") -> None:
        script.after_forward.append(self.line_of_other(script))


class After(_AnotherCall):
    """The earlier call has this value of a size or an option, if there is a `target`."""

    axis, is_crossed = "after", False

    def __str__(self) -> str:
        return f"after {self.target}={self.value}" if self.target else "after a like call"

    @property
    def phrase(self) -> str:
        return f"it follows a call with {self.target}={self.value!r}" if self.target else "it follows another call"

    def trust(self, outline: Outline) -> Trust:
        return outline.options[self.target].trust if self.target in outline.options else "listed"

    def other_case(self, case: Case) -> Case:
        if self.target in case.sizes:
            return case.resized({self.target: self.value})
        return case.varied(Option(self.value, self.target)) if self.target else case

    @contextmanager
    def around_forward(self, call: Execution) -> Iterator[None]:
        self.call_with_other(call)
        yield

    def write(self, script: "Script") -> None:
        script.before_forward.append(self.line_of_other(script))


def call_with_other_contents(tensors: dict[str, Tensor], others: dict[str, Tensor], call: Any) -> None:
    """Floating-point tensors are halved too, since a weight has no other draw. Reproducers quote this function."""
    real = {name: x.detach().clone() for name, x in tensors.items()}
    for name, x in tensors.items():
        x.detach().copy_(others.get(name, x).double() / 2 if x.is_floating_point() else others.get(name, x))
    call()
    for name, x in tensors.items():
        x.detach().copy_(real[name])


class Updated(_AnotherCall, CallWay):
    label, cause, is_crossed = "updated", "tensors changed in place", False
    phrase = "its tensors have been changed in place since an earlier call"

    def trust(self, outline: Outline) -> Trust:
        return "likely"

    @contextmanager
    def around_forward(self, call: Execution) -> Iterator[None]:
        tensors = call.given | {str(name): parameter for name, parameter in call.parameters().items()}

        def earlier_call() -> None:
            with torch.no_grad():  # or a call that works in place would add to the graph of the next
                call.invoke(call.arguments, call.given)

        call_with_other_contents(tensors, self.other(call.arguments, call.space).tensors, earlier_call)
        yield

    def write(self, script: "Script") -> None:
        values = script.values("other_values", self.other(script.arguments, script.space))
        tensors = "given | dict(enumerate(function.parameters()))" if script.outline.is_module else "given"
        call = f"torch.no_grad()(lambda: {script.call(script.arguments)})"
        line = f"{script.quote(call_with_other_contents)}({tensors}, dict({values}), {call})"
        script.before_forward.append(script.if_needed(self) + line)


def cases(planning: Planning) -> Iterator[Case]:
    yield planning.plain.varied(Between(), family="repeat")
    yield planning.plain.varied(Updated(), family="updated")


def sequences(planning: Planning) -> Iterator[Case]:
    outline, earlier = planning.outline, [After("like")]
    for name, size in outline.shapes.sizes.items():
        for wanted in (max(1, size.default // 2), 2 * size.default):
            earlier += [After(case.sizes[name], name) for case in nearest(outline, planning.sound, name, wanted)]
    options = {option.target: option for case in planning.sound for option in case.each(Option)}
    earlier += [After(option.value, name) for name, option in options.items()]
    return (planning.plain.varied(each, family="sequence") for each in dict.fromkeys(earlier) if planning.sound)


RELATION = Relation(("cold", "repeat", "updated", "sequence"), cases, sequences)
