"""The cases for a kernel. Pure, so that two runs generate and name the same ones."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .. import GRAD_OUTPUT, Kernel

# 1, primes, common widths that are no power of two, and both sides of the usual block sizes.
EDGES = (1, 7, 31, 32, 33, 64, 65, 127, 128, 129, 255, 257, 513, 768, 1023, 1024, 1025, 2049, 4096, 4099, 8209)
LAYOUTS = ("transposed", "sliced", "offset", "expanded")
HUGE = ("tall", "wide")
_MOST_ELEMENTS = 1 << 20
_BEYOND_INT32 = (1 << 31) + (1 << 16)


@dataclass(frozen=True)
class Case:
    """`target` is the input that the family applies to, or all of them if empty; `amount` is how much."""

    family: str
    dtype: str
    sizes: dict[str, int]
    seed: int
    target: str = ""
    amount: float = 0

    @property
    def name(self) -> str:
        how = {"shifted": f"{self.amount:+g}", "tiny": f"x{self.amount:g}", "huge": f"x{self.amount:g}"}
        how |= {"sliced": f"step {self.amount:g}", "autotune": f"config {self.amount:g}"}
        sizes = ",".join(f"{name}={size}" for name, size in self.sizes.items())
        return " ".join(filter(None, [sizes, self.target, how.get(self.family)]))

    def size_of(self, size: str) -> int:
        return int(size) if size.isdecimal() else self.sizes[size]

    def shape(self, sizes: list[str]) -> list[int]:
        return [self.size_of(size) for size in sizes]

    def elements(self, kernel: Kernel) -> int:
        return max(math.prod(self.shape(given.shape)) for given in kernel.inputs.values())


def size_names(kernel: Kernel) -> list[str]:
    """Those of the input with the most dimensions first, in its order."""
    inputs = sorted(kernel.inputs.values(), key=lambda given: -len(given.shape))
    sizes = (size for given in inputs for size in (*given.shape, given.below))
    return list(dict.fromkeys(size for size in sizes if size and not size.isdecimal()))


def choices(kernel: Kernel, name: str) -> list[int]:
    # With more dimensions, intermediates such as attention's grow faster than any input.
    return kernel.sizes.get(name) or [size for size in EDGES if size <= 1025 or len(size_names(kernel)) <= 2]


def base(kernel: Kernel, dtype: str, seed: int) -> Case:
    """Sizes all differ, so that mixing two up shows, and none is a power of two, so that padding does."""
    names = size_names(kernel)
    usual = {1: [1000], 2: [13, 96]}.get(len(names)) or [*[3, 5, 6, 3, 3, 3][: len(names) - 2], 13, 48]
    sizes = {name: kernel.sizes.get(name, [usual[min(i, len(usual) - 1)]])[0] for i, name in enumerate(names)}
    return Case("sizes", dtype, sizes, seed)


def _resized(kernel: Kernel, start: Case) -> list[Case]:
    found = [{**start.sizes, name: size} for name in start.sizes for size in choices(kernel, name)]
    # Several sizes at once: the smallest, and two that need more than one block each way.
    for wanted in (1, 33, 257):
        found.append({name: min(choices(kernel, name), key=lambda size: abs(size - wanted)) for name in start.sizes})
    cases = {case.name: case for case in (start, *(replace(start, sizes=sizes) for sizes in found))}.values()
    limit = max(_MOST_ELEMENTS, 4 * start.elements(kernel))
    asked = [case for case in cases if any(case.sizes[name] != sizes[0] for name, sizes in kernel.sizes.items())]
    return sorted((c for c in cases if c.elements(kernel) <= limit or c in asked), key=lambda c: c.elements(kernel))


def generate(kernel: Kernel, dtype: str, seed: int) -> Iterator[Case]:
    start = base(kernel, dtype, seed)
    floats = [name for name, given in kernel.inputs.items() if not given.below]
    free = [name for name in floats if not kernel.inputs[name].range]
    ranks = {name: len(given.shape) for name, given in kernel.inputs.items()}
    ranks |= {GRAD_OUTPUT: 2} if kernel.backward else {}

    def family(name: str, target: str = "", amount: float = 0) -> Case:
        return replace(start, family=name, target=target, amount=amount)

    yield family("cold")
    yield from (sized := _resized(kernel, start))
    if free:
        far = 1000 if dtype == "fp32" else 100
        yield from (family("shifted", amount=amount) for amount in (3, -5, far, -far))
        # For fp16, values whose squares leave its range although they themselves do not.
        yield from (family("tiny", name, 1e-3 if dtype == "fp16" else 1e-4) for name in free)
        yield from (family("huge", name, 300 if dtype == "fp16" else 1e4) for name in free)
        yield family("zeros", free[0])
    yield from (family("transposed", name) for name, rank in ranks.items() if rank >= 2)
    yield from (family("sliced", name, step) for name, rank in ranks.items() for step in (1, 2) if rank + step > 2)
    yield family("offset")
    if kernel.backward:
        yield family("expanded", GRAD_OUTPUT)
        if len(differentiated := [name for name in floats if kernel.inputs[name].grad]) > 1:
            yield from (family("one_grad", name) for name in differentiated)
    yield family("no_grad")
    yield family("repeat")
    odd = [case for case in sized if case == start or any(size in (33, 257, 1025) for size in case.sizes.values())]
    yield from (replace(case, family="poisoned") for case in odd)
    yield family("autotune")


def beyond_int32(kernel: Kernel, seed: int, elements: int = _BEYOND_INT32) -> Iterator[Case]:
    """Many rows of a usual width, then fewer rows as wide as a vocabulary."""
    start = base(kernel, "bf16" if "bf16" in kernel.dtypes else kernel.dtypes[0], seed)
    widest = max(kernel.inputs.values(), key=lambda given: len(given.shape)).shape
    if not (names := list(dict.fromkeys(size for size in widest if size in start.sizes))):
        return
    for family, width in zip(HUGE, (4096, 131072) if len(names) > 1 else (1,), strict=False):
        one_row = replace(
            start, family=family, sizes={**start.sizes, names[-1]: min(width, elements // 64), names[0]: 1}
        )
        rows = math.ceil((elements / one_row.elements(kernel)) ** (1 / widest.count(names[0])))
        yield replace(one_row, sizes={**one_row.sizes, names[0]: rows})
