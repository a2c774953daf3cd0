"""It is right for inputs of more than 2**31 elements, where 32-bit offsets overflow.

Float64 would not fit, so the rows of a small case are repeated to the full height, and one copy of each is judged: some
at the start, some at the overflow and some at the end. Autograd then makes the gradients those of the small case.
"""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ....internals.dispatch import TREE_MAP
from ....internals.launches import Launches, path_of
from ...core import errors
from ...core.cases import Case
from ..arguments.arguments import Arguments
from ..arguments.space import Space
from ..execution.call import Execution, execute
from ..execution.variation import CallVariation, NotRun
from ..outline import Outline
from .relation import Planning, Relation
from .sizes import VOCABULARIES, all_near

if TYPE_CHECKING:
    from ..examination import Examination
    from ..reproducer import Script

BEYOND_INT32 = (1 << 31) + (1 << 16)
_NARROW, _USUAL, _FEW_ROWS = 128, 4096, 18
# The input, its gradient, the output, the upstream gradient, and room for the kernel's own.
_COPIES = 5


def repeated(few: Tensor, copies: int) -> Tensor:
    """Reproducers quote this function, and the next."""
    return few.repeat(copies, *[1] * (few.ndim - 1))


def picked(tall: Any, rows: list[int]) -> Any:
    is_tall = torch.is_tensor(tall) and tall.ndim and len(tall) > rows[-1]
    return tall.index_select(0, torch.tensor(rows, device=tall.device)) if is_tall else tall


class Tall(CallVariation):
    """The size `target` is repeated up to `value`."""

    cause, runs_once, is_crossed, runs_alone = "huge inputs", True, False, True

    def __str__(self) -> str:
        return f"repeated to {self.target}={self.value}"

    def axes(self) -> dict[str, Any]:
        return {self.target: self.value}

    @property
    def phrase(self) -> str:
        return f"{self.target} is {self.value:,}"

    def is_silent(self, outline: Outline) -> bool:
        return True

    def is_owed(self, outline: Outline) -> bool:
        return outline.has_reference

    def _plan(self, arguments: Arguments, space: Space) -> tuple[list[str], int, list[int]]:
        """The inputs that have these rows, how often they are repeated, and the rows that are judged."""
        few = arguments.case.sizes[self.target]
        doubled = space.arguments(arguments.case.without(self).resized({self.target: 2 * few})).tensors
        long = [name for name, value in arguments.tensors.items() if value.shape != doubled[name].shape]
        copies, elements = self.value // few, max(arguments.tensors[name].numel() for name in long)
        overflow = min(copies - 1, math.ceil((1 << ((copies * elements).bit_length() - 1)) / elements))
        return long, copies, [row + few * (copies - 1, overflow, 0)[(few - 1 - row) * 3 // few] for row in range(few)]

    def vet(self, examination: "Examination") -> None:
        arguments, space = examination.arguments, examination.space
        if not self._is_row_wise(examination):
            raise NotRun(f"the output is not computed row by row along '{self.target}'; leave out reductions")
        long, copies, _ = self._plan(arguments, space)
        needed = _COPIES * copies * sum(arguments.tensors[name].nbytes for name in long)
        free = torch.cuda.mem_get_info()[0] if space.device == "cuda" else _half_the_memory()
        if needed > free:
            raise NotRun(f"it needs {needed >> 30} GiB, and {free >> 30} are free")

    def _is_row_wise(self, examination: "Examination") -> bool:
        case, oracle = examination.case, examination.oracle
        few = case.sizes[self.target]
        arguments = examination.space.arguments(case.without(self).varied(Tall(3 * few, self.target)), examination.seed)
        try:
            found = oracle.forward_of(execute(examination.space, "reference", arguments, launches=Launches()))
        except Exception as error:
            errors.raise_if_out_of_memory(error)
            return False
        pairs = [(found[name].double(), oracle.own[name].double()) for name in oracle.forward]
        return all(x.shape == y.shape and x.shape[:1] == (few,) and (x - y).norm() <= 0.02 * y.norm() for x, y in pairs)

    @contextmanager
    def around_forward(self, call: Execution) -> Iterator[None]:
        long, copies, rows = self._plan(call.arguments, call.space)
        call.is_watched = False  # a copy of each input would not fit
        call.given |= {name: repeated(call.given[name], copies) for name in long}
        yield
        call.given |= {name: picked(call.given[name], rows) for name in long}
        call.returned = {path: picked(value, rows) for path, value in call.returned.items()}

    def write(self, script: "Script") -> None:
        long, copies, rows = self._plan(script.arguments, script.space)
        repeat, pick = script.quote(repeated), script.quote(picked)
        script.is_costly = True
        script.before_forward.append(
            f"if unusual: given |= {{name: {repeat}(given[name], {copies}) for name in {long}}}"
        )
        each = f"{TREE_MAP}(lambda x: {pick}(x, {rows}), (output, given))"
        script.after_forward.append(f"if unusual: output, given = {each}")


def _half_the_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2


def _widths(planning: Planning, name: str) -> dict[int, str]:
    """With its family: a usual one, a narrow one, one for each other path through Triton's kernels, and a wide one."""
    outline, launches = planning.outline, planning.launches
    choices = outline.shapes.sizes[name].listed or (_USUAL, _NARROW, VOCABULARIES[-1])
    widths = dict.fromkeys([choices[0], min(choices)], "tall")
    alone = {
        case.sizes[name]: path_of(each) for case, each in launches.items() if outline.resized_in(case).keys() <= {name}
    }
    for width in sorted(alone, reverse=True):
        if width >= _FEW_ROWS and alone[width] not in [alone.get(each, frozenset()) for each in widths]:
            widths[width] = "tall"
    return {**widths, max(choices): widths.get(max(choices), "wide")}


def cases(planning: Planning) -> Iterator[Case]:
    outline, names = planning.outline, list(planning.outline.shapes.sizes)
    dtype = "bf16" if "bf16" in planning.dtypes else planning.dtypes[0]
    if not (outline.huge and names and planning.dtype == dtype):
        return
    few = planning.plain.resized({names[0]: _FEW_ROWS})
    widths = _widths(planning, names[-1]) if len(names) > 1 else {_FEW_ROWS: "tall"}
    for width, family in widths.items():
        case = all_near(outline, few, {names[-1]: min(width, BEYOND_INT32 // 64)})
        in_row = outline.shapes.elements(case.resized({names[0]: 1 << 30}).sizes) >> 30
        rows = case.sizes[names[0]]
        copies = math.ceil(BEYOND_INT32 / (in_row or outline.shapes.elements(case.sizes)) / rows) + 1
        yield case.varied(Tall(copies * rows, names[0]), family=family)


RELATION = Relation(("tall", "wide"), later_cases=cases)
