"""What side a did, in order. The tensors themselves are in one file beside this index."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

#: The owner of the code outside every module.
SCRIPT = "script"
INDEX_FILE, TENSORS_FILE = "tape.pickle", "tensors.bin"

Direction = Literal["input", "output"]
#: The state of torch's generator on each kind of device.
RandomState = dict[str, bytes]


class Key(NamedTuple):
    """Names one recorded tensor. `owner` is a call's number or a weight's name, and `when` tells repeats apart."""

    kind: str
    owner: int | str
    path: str = ""
    when: tuple[int, ...] = ()


class Moment(NamedTuple):
    """The end of an outermost call, a backward pass or an update.

    `number` is the call's, the pass's in its step, or how many updates of single weights there have been.
    """

    kind: Literal["call", "backward", "update"]
    step: int
    number: int


@dataclass(frozen=True)
class Stored:
    offset: int
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class ModuleFacts:
    """`shapes` are of its own parameters. `checksum` is of its parts' too, as they were first seen, if any."""

    name: str
    kind: str
    parent: str | None
    shapes: tuple[tuple[int, ...], ...] = ()
    checksum: int | None = None


@dataclass
class Call:
    """`parent` and `outermost` are numbers of calls. `unit` is the coarsest rounding in it or in its own calls."""

    number: int
    step: int
    module: str
    parent: int | None
    outermost: int
    trains: bool
    unit: float = 0.0
    tensors: dict[Direction, dict[str, Stored]] = field(default_factory=lambda: {"input": {}, "output": {}})


@dataclass
class Tape:
    modules: dict[str, ModuleFacts] = field(default_factory=dict)
    #: Each weight and buffer, as it was first seen.
    weights: dict[str, Stored] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    values: dict[Key, Stored] = field(default_factory=dict)
    #: The inputs and outputs that required a gradient.
    differentiable: set[Key] = field(default_factory=set)
    random: dict[Key, RandomState] = field(default_factory=dict)
    #: For each update of a weight, its optimizer's class and numeric options.
    options: dict[Key, tuple[str, dict[str, Any]]] = field(default_factory=dict)


def is_inside(name: str, module: str) -> bool:
    """Whether this is that module, or one of its parts."""
    return f"{name}.".startswith(f"{module}.")


def modules_around(name: str) -> list[str]:
    """Of a weight or a module, from the inside."""
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(len(parts) - 1, 0, -1)]
