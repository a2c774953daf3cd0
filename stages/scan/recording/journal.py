"""The recording's index: one file that every process of the workload appends to, and reads to see what is new."""

import json
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

Kind = Literal["autograd", "operator", "function"]

#: An option with more values than this is a counter or a seed, and further values of it are nothing new.
MOST_VALUES = 8


@dataclass(frozen=True)
class Target:
    """Something that is recorded. `path` is its name in `module`, or an operator's under `torch.ops`."""

    kind: Kind
    module: str
    path: str

    @property
    def name(self) -> str:
        if self.kind == "operator":
            return self.path.removesuffix(".default")
        return f"{self.module}.{self.path}"


@dataclass(frozen=True)
class Call:
    """A call that returned, and that showed something new."""

    target: Target
    #: What sets it apart from other calls: "reduction" is "'mean'", "x.dtype" is "bfloat16".
    traits: dict[str, str]
    #: About its size in bytes, and more if it makes a poor example.
    cost: int
    #: Its arguments, unless they were too large to keep.
    file: str | None = None
    file_bytes: int = 0
    #: The names of its positional arguments, and of the others.
    names: list[str] = field(default_factory=list)
    keywords: list[str] = field(default_factory=list)
    shapes: dict[str, list[int]] = field(default_factory=dict)
    device: str = "cpu"
    autocast: str | None = None
    #: Arguments that it overwrites by declaration, or as its only result.
    in_place: list[str] = field(default_factory=list)
    #: Whether the package's own code, on the way here, makes tensors contiguous.
    guarded: bool = False
    #: Whether it is a module's `forward`. The module is then saved with the arguments.
    has_module: bool = False


@dataclass
class Seen:
    """Everything known about one target."""

    calls: list[Call] = field(default_factory=list)
    count: int = 0
    #: The recorded functions of the package that called it; "" stands for any other caller.
    callers: set[str] = field(default_factory=set)
    launches: bool = False
    #: What one of its calls raised, after a launch.
    error: str = ""
    #: Why some of its calls could not be kept.
    obstacles: Counter[str] = field(default_factory=Counter)
    #: For each trait and value, the lowest cost of a call that has it.
    cheapest: defaultdict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))

    @property
    def kept(self) -> list[Call]:
        return [call for call in self.calls if call.file]

    def is_new(self, traits: dict[str, str], cost: int) -> bool:
        """Whether a call has a trait that none before had, or had only at twice the cost."""
        for trait, value in traits.items():
            costs = self.cheapest[trait]
            if value in costs and 2 * cost <= costs[value]:
                return True
            if value not in costs and len(costs) < MOST_VALUES:
                return True
        return False

    def add(self, call: Call) -> None:
        self.calls.append(call)
        for trait, value in call.traits.items():
            costs = self.cheapest[trait]
            costs[value] = min(call.cost, costs.get(value, call.cost))


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.targets: defaultdict[Target, Seen] = defaultdict(Seen)
        self.kernels: set[str] = set()
        #: What the processes have noticed of themselves: "started", "interpreted".
        self.facts: set[str] = set()
        #: For each package that was imported: its file or folder, and the `sys.path` that led there.
        self.imports: dict[str, tuple[str, list[str]]] = {}
        self.errors: set[str] = set()
        self.stored_bytes = 0
        self.new_calls = 0
        self.all_calls = 0
        self.written_calls = 0
        self._path = folder / "journal.jsonl"
        self._path.touch()
        self._position = 0

    def write(self, event: str, about: Target | Call | None = None, **fields: Any) -> None:
        line = json.dumps({"event": event, "about": about and asdict(about), **fields}) + "\n"
        self.written_calls += event == "call"
        # One unbuffered append, so that lines never interleave and a kill loses none.
        with self._path.open("ab", buffering=0) as file:
            file.write(line.encode())

    def catch_up(self) -> None:
        with self._path.open("rb") as file:
            file.seek(self._position)
            for line in file:
                if not line.endswith(b"\n"):
                    break  # it is still being written, and reading on would give its rest as a line
                self._position += len(line)
                self._apply(json.loads(line))

    def _apply(self, entry: dict[str, Any]) -> None:
        about = entry["about"]
        match entry["event"]:
            case "fact":
                self.facts.add(entry["name"])
            case "import":
                self.imports.setdefault(entry["name"], (entry["origin"], entry["path"]))
            case "error":
                self.errors.add(entry["text"])
            case "kernel":
                self.kernels.add(entry["name"])
            case "call":
                call = Call(**{**about, "target": Target(**about["target"])})
                self.targets[call.target].add(call)
                self.stored_bytes += call.file_bytes
                self.new_calls += 1
            case "count":
                self.targets[Target(**about)].count += entry["calls"]
                self.all_calls += entry["calls"]
            case "caller":
                self.targets[Target(**about)].callers.add(entry["name"])
            case "launches":
                self.targets[Target(**about)].launches = True
            case "raised":
                self.targets[Target(**about)].error = entry["text"]
            case "obstacle":
                self.targets[Target(**about)].obstacles[entry["why"]] += 1
