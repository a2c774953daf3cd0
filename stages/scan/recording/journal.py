"""The recording's index: one file that every process of the workload appends to, and reads to see what is new."""

import itertools
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

#: A `function` launches a kernel. Whatever else a package offers is `plain`, but for its optimizers.
Kind = Literal["autograd", "operator", "function", "plain", "optimizer"]

#: An option with more values than this is a counter or a seed, and further values of it are nothing new.
MOST_VALUES = 8
COMPILED = "it was called under torch.compile; set TORCHDYNAMO_DISABLE=1"
NO_TENSOR = "it takes no tensor"
TOO_LARGE = "its weights or other objects are too large to replay"
#: The trait of a module's call that gives its weights gradients.
TRAINS = ":trains"
# Each process numbers its lines, so that a reader can tell when one is missing.
_line_numbers: defaultdict[tuple[int, Path], Iterator[int]] = defaultdict(lambda: itertools.count(1))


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

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    @property
    def is_kernel(self) -> bool:
        return self.kind not in ("plain", "optimizer")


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
    #: Whether it has arguments with state, such as configs and modules.
    has_objects: bool = False
    #: Whether an operator or a Triton kernel ran inside a plain call.
    has_kernel: bool = False
    #: Its file then holds only the model.
    is_language_model: bool = False


@dataclass(frozen=True)
class NotFinite:
    """The first call of a function that turned finite inputs into NaN. `number` counts the calls of its process."""

    #: "NaN", or "infinite" if a whole output is.
    effect: str
    number: int
    inputs: list[str]
    #: The package's function inside it that made the NaN, unless it did so itself.
    inside: str
    location: str | None
    #: Whether it was given something of the user's own to call.
    has_callback: bool


@dataclass(frozen=True)
class Obstacle:
    """Why a call could not be saved. `options` are its traits but for its tensors', if a like call can stand for it."""

    why: str
    options: dict[str, str] | None = None


@dataclass
class Seen:
    """Everything known about one target."""

    calls: list[Call] = field(default_factory=list)
    count: int = 0
    #: The recorded functions of the package that called it; "" stands for any other caller.
    callers: set[str] = field(default_factory=set)
    #: Likewise, the plain calls that a kernel ran in.
    within: set[str] = field(default_factory=set)
    launches: bool = False
    #: The recorded functions inside it, if they stand for it.
    parts: set[str] = field(default_factory=set)
    #: Whether the workload's own calls were seen to give finite results, and the first that did not.
    was_finite: bool = False
    not_finite: NotFinite | None = None
    #: What one of its calls raised, after a launch.
    error: str = ""
    obstacles: list[Obstacle] = field(default_factory=list)
    #: For each trait and value, the lowest cost of a call that has it.
    cheapest: defaultdict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))

    @property
    def kept(self) -> list[Call]:
        return [call for call in self.calls if call.file]

    @property
    def was_watched(self) -> bool:
        return self.was_finite or self.not_finite is not None

    @property
    def unsaved(self) -> list[str]:
        """Why calls could not be saved, for which none that was kept can stand."""
        return list(dict.fromkeys(each.why for each in self.obstacles if not self.has_kept_like(each.options)))

    def has_kept_like(self, options: dict[str, str] | None) -> bool:
        kept = self.kept
        if options is None or not kept:
            return False
        known = {name: {call.traits.get(name) for call in kept} for name in options}
        return all(value in known[name] or len(known[name]) >= MOST_VALUES for name, value in options.items())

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
        #: What the processes have noticed of themselves: "started", "interpreted", "allocator".
        self.facts: set[str] = set()
        #: For each package that was imported: its file or folder, and the `sys.path` that led there.
        self.imports: dict[str, tuple[str, list[str]]] = {}
        self.errors: set[str] = set()
        #: The processes of a command that have the recorder.
        self.watched: set[int] = set()
        #: Those that have made a call, and have not said that they ended.
        self.unended: set[int] = set()
        self.stored_bytes = 0
        self.new_calls = 0
        self.all_calls = 0
        self.written_calls = 0
        self._path = folder / "journal.jsonl"
        self._path.touch()
        self._position = 0
        self._is_damaged = self._has_kernels = False
        self._lines_read: Counter[int] = Counter()
        self._lines_written: Counter[int] = Counter()

    def write(self, event: str, about: Target | Call | None = None, **fields: Any) -> None:
        origin = {"pid": os.getpid(), "line": next(_line_numbers[os.getpid(), self._path])}
        line = json.dumps({"event": event, "about": about and asdict(about), **origin, **fields}) + "\n"
        self.written_calls += isinstance(about, Call) and self.is_news(about.target)
        # One unbuffered append, so that lines never interleave and a kill loses none.
        with self._path.open("ab", buffering=0) as file:
            file.write(line.encode())

    def is_news(self, target: Target) -> bool:
        """Kernels come first. Where there are any, plain calls neither prolong nor steer the recording."""
        return target.is_kernel or not self._has_kernels

    def catch_up(self) -> None:
        try:
            with self._path.open("rb") as file:
                self._is_damaged |= file.seek(0, os.SEEK_END) < self._position
                file.seek(self._position)
                for line in file:
                    if not line.endswith(b"\n"):
                        break  # it is still being written, and reading on would give its rest as a line
                    self._position += len(line)
                    self._read(line)
        except FileNotFoundError:
            self._is_damaged = True

    def is_whole(self) -> bool:
        """Whether every line that was written has been read. For when the workload has ended."""
        self.catch_up()
        has_gap = any(self._lines_read[pid] < written for pid, written in self._lines_written.items())
        return not (self._is_damaged or has_gap) and self._path.stat().st_size == self._position

    def drop_lost_calls(self) -> None:
        """Those whose file is gone, or is not as it was written."""
        for seen in self.targets.values():
            for call in seen.kept:
                path = self.folder / str(call.file)
                if not path.exists() or path.stat().st_size != call.file_bytes:
                    seen.calls.remove(call)
                    seen.obstacles.append(Obstacle("the file of a recorded call was lost or cut short"))

    def _read(self, line: bytes) -> None:
        try:
            entry = json.loads(line)
            self._lines_read[entry["pid"]] += 1
            self._lines_written[entry["pid"]] = max(self._lines_written[entry["pid"]], entry["line"])
            self._apply(entry)
        except (ValueError, TypeError, KeyError):
            self._is_damaged = True

    def _apply(self, entry: dict[str, Any]) -> None:
        about = entry["about"]
        match entry["event"]:
            case "fact":
                self.facts.add(entry["name"])
            case "watched":
                self.watched.add(entry["pid"])
            case "began":
                self.unended.add(entry["pid"])
            case "ended":
                self.unended.discard(entry["pid"])
            case "reached":
                self.targets.setdefault(Target(**about), Seen())
                self._has_kernels = True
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
                self.new_calls += self.is_news(call.target)
            case "count":
                self.targets[Target(**about)].count += entry["calls"]
                self.all_calls += entry["calls"]
            case "caller":
                self.targets[Target(**about)].callers.add(entry["name"])
            case "launches":
                self.targets[Target(**about)].launches = True
            case "within":
                self.targets[Target(**about)].within.add(entry["name"])
            case "part":
                self.targets[Target(**about)].parts.add(entry["name"])
            case "finite":
                self.targets[Target(**about)].was_finite = True
            case "nan":
                seen = self.targets[Target(**about)]
                seen.not_finite = seen.not_finite or NotFinite(**json.loads(entry["found"]))
            case "raised":
                self.targets[Target(**about)].error = entry["text"]
            case "obstacle":
                self.targets[Target(**about)].obstacles.append(Obstacle(entry["why"], entry.get("options")))
