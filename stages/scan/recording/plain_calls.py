"""Recording what a package offers, whatever it is written in: the outermost call that takes and returns tensors."""

import json
import threading
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from torch import Tensor, nn

from ...checker.faults import locations
from ...checker.kernels.arguments import trees
from ...internals.dispatch import is_fake
from ...internals.diverting import only_forwards
from ...internals.functions import is_in_backward
from ...internals.imports import is_within
from ..language_models import is_language_model
from . import modules, nan_watch, objects, offers, snapshots
from .arguments import Unrecordable
from .journal import COMPILED, NO_TENSOR, TOO_LARGE, Call, Obstacle, Target
from .keeper import LARGEST_CALL_BYTES, Entered, Keeper, why_not_eager
from .nan_watch import Watch
from .offers import Offer

# A function that has taken no tensor in so many calls is no longer searched for one inside its other arguments.
_SEARCHED_CALLS = 64
_FAILED_SNAPSHOTS = 4
# Later calls of a function are watched for NaN too, but not the calls inside them.
_FOLLOWED_CALLS = 1000


@dataclass
class _Open(Entered):
    """A call that takes tensors, and is under way. Unless it `is_replayed`, it is only watched."""

    is_replayed: bool = False
    watch: Watch | None = None
    #: The recorded calls inside it, and the result of the last that was a kernel's.
    parts: set[Target] = field(default_factory=set)
    kernel: tuple[Entered, Any] | None = None


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stack: list[_Open] = []


class PlainCalls:
    """A test suite may mean a call to give NaN, so only a command's calls are watched for that."""

    def __init__(self, keeper: Keeper, *, watches: bool) -> None:
        self._keeper, self._watches = keeper, watches
        self._thread = _Thread()
        self._calls_without_tensors: Counter[Offer] = Counter()
        #: The functions that are recorded as kernels, and those that only hand their tensors to one.
        self._left_to_kernels: set[Any] = set()
        self._failures: dict[Target, list[Obstacle]] = {}

    def run(self, offer: Offer | Target, callee: Any, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """A Target is a Function or an operator, which is only watched here."""
        if self._keeper.is_at_work():
            return function(*args, **kwargs)
        stack, result = self._thread.stack, None
        opened = self.enter(offer, callee, args, kwargs)
        watch = self.follow(callee, args, kwargs)
        if opened:
            stack.append(opened)
        try:
            result = function(*args, **kwargs)
        finally:
            if opened:
                stack.pop()
            if watch:
                self.stop_following(watch, result)
        if opened:
            self.leave(opened, result)
        return result

    def run_as_one(self, target: Target, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """For an outermost call that is recorded in another way. No plain call inside it is."""
        self._thread.stack.append(_Open(target, function))
        try:
            return function(*args, **kwargs)
        finally:
            self._thread.stack.pop()

    def follow(self, callee: Any, args: Any, kwargs: Any) -> Watch | None:
        """Returns the watch of the outermost call, if that has been told of this one."""
        outermost = self._thread.stack[0] if self._thread.stack else None
        if not (outermost and outermost.watch) or self._keeper.returned[outermost.target] >= _FOLLOWED_CALLS:
            return None
        if hasattr(callee, "__qualname__") and not why_not_eager():
            with self._keeper.unnoticed():
                outermost.watch.enter(callee, [*args, *kwargs.values()])
                return outermost.watch
        return None

    def stop_following(self, watch: Watch, result: Any) -> None:
        with self._keeper.unnoticed():
            watch.leave(result)

    def note_kernel(self, kernel: Entered, result: Any) -> None:
        opened = self._thread.stack[-1] if self._thread.stack else None
        if opened:
            opened.parts.add(kernel.target)
            opened.kernel = kernel, result
        if not is_in_backward():  # a replay of the forward call brings that about too
            name = opened.target.name if opened and opened.is_replayed and not opened.gives_way else ""
            self._keeper.say_once("within", kernel.target, name=name)

    def traced(self, offer: Offer) -> None:
        if offer.role != "method" and not self._thread.stack:
            with self._keeper.unnoticed():
                self._keeper.note_obstacle(Target("plain", offer.module, offer.path), Obstacle(COMPILED, {}))

    def enter(self, offer: Offer | Target, callee: Any, args: Any, kwargs: Any) -> _Open | None:
        stack = self._thread.stack
        is_block = isinstance(offer, Offer) and offer.role == "forward"
        if (stack and not (is_block and stack[-1].gives_way)) or is_in_backward():
            return None
        opened = None
        with self._keeper.unnoticed():
            opened = self._open(offer, callee, args, kwargs)
        if opened and self._keeper.returned[opened.target] and not opened.target.is_kernel:
            self._keeper.stop_if_asked(is_between_calls=not stack)
        return opened

    def _open(self, offer: Offer | Target, callee: Any, args: Any, kwargs: Any) -> _Open | None:
        has_owner = isinstance(offer, Offer) and offer.role != "function" and bool(args)
        owner, passed = args[0] if has_owner else None, [*args[has_owner:], *kwargs.values()]
        if isinstance(offer, Target):
            opened = _Open(offer, callee)
        elif not self._takes_tensors(offer, passed):
            return None
        elif offer.role == "function":
            opened = _Open(Target("plain", offer.module, offer.path), callee, is_replayed=True)
        else:
            is_forward = offer.role == "forward" and isinstance(owner, nn.Module)
            opened = _Open(self._method(offer, owner), callee, is_replayed=is_forward, gives_way=not is_forward)
        if opened.is_replayed and callee not in self._left_to_kernels:
            self._describe(opened, owner, args, kwargs)
        if self._watches and not (self._thread.stack or why_not_eager()):
            opened.watch = Watch(owner, passed)
        return opened

    def _takes_tensors(self, offer: Offer, passed: list[Any]) -> bool:
        if self._calls_without_tensors[offer] < _SEARCHED_CALLS:
            tensors = nan_watch.tensors_within(*passed)
        else:
            tensors = [value for value in passed if issubclass(type(value), Tensor)]
        has_values = any(not (tensor.is_meta or is_fake(tensor)) for tensor in tensors)
        self._calls_without_tensors[offer] = 0 if has_values else self._calls_without_tensors[offer] + 1
        return has_values

    def _method(self, offer: Offer, owner: Any) -> Target:
        """It is named after the nearest class of the packages, which may have inherited it."""
        name = offer.path.rpartition(".")[2]
        if nearest := self._nearest_class(owner):
            return Target("plain", nearest.__module__, f"{nearest.__qualname__}.{name}")
        return Target("plain", offer.module, offer.path)

    def _nearest_class(self, owner: Any) -> type | None:
        own = (each for each in type(owner).__mro__ if is_within(each.__module__, self._keeper.packages))
        return next(
            (each for each in own if "<" not in each.__qualname__ and not offers.is_test(each.__module__)), None
        )

    def _describe(self, opened: _Open, module: Any, args: Any, kwargs: Any) -> None:
        keeper, is_a_block = self._keeper, bool(self._thread.stack)
        failures = self._failures.setdefault(opened.target, [])
        if len(failures) >= _FAILED_SNAPSHOTS and not keeper.journal.targets[opened.target].kept:
            opened.obstacle, opened.gives_way = failures[-1], True
        elif module is None:
            keeper.describe(opened, args, kwargs)
        elif is_language_model(module):
            opened.gives_way = True
            self._keep_language_model(opened, modules.unwrapped(module, type(module)))
        elif modules.gives_way_to_its_blocks(module, keeper.packages):
            opened.obstacle, opened.gives_way = Obstacle(TOO_LARGE), True
        else:
            # The call was of the package's `forward`, and not of one that the user's subclass has put before it.
            nearest: Any = self._nearest_class(module) or type(module)
            replayed = modules.unwrapped(module, type(module) if type(module).forward is nearest.forward else nearest)
            keeper.describe(opened, (replayed, *args[1:]), kwargs, modules.traits(module, is_a_block=is_a_block))
        if opened.obstacle and opened.obstacle.options is None and len(failures) < _FAILED_SNAPSHOTS:
            failures.append(opened.obstacle)

        # What the package passes to its own parts is its own business.
        is_bookkeeping = module is None and bool(opened.call or opened.obstacle) and self._is_called_by_a_method()
        if opened.obstacle and (is_bookkeeping or opened.obstacle.why == NO_TENSOR):  # or they are inside an object
            opened.obstacle, opened.is_replayed = None, False
        if opened.call:
            is_inner = is_a_block or is_bookkeeping
            opened.call = replace(opened.call, guarded=is_inner or opened.call.guarded)
            opened.may_overwrite = is_inner or _is_told_to_work_in_place(opened.call, module)

    def _is_called_by_a_method(self) -> bool:
        """Of the packages, such as a constructor or `save_pretrained`, with no code of the user's in between."""
        frames = (frame for frame, _ in traceback.walk_stack(None) if locations.is_in_a_library(frame))
        for frame in (frame for frame in frames if not only_forwards(frame.f_code)):
            module = frame.f_globals["__name__"]
            if offers.is_test(module) or not is_within(module, self._keeper.packages):
                return False
            if "." in frame.f_code.co_qualname.partition(".<")[0]:
                return True
        return False

    def _keep_language_model(self, opened: _Open, model: nn.Module) -> None:
        """Its relations make their own inputs, so only the model is saved, and only once."""
        device = "cuda" if any(each.is_cuda for each in model.parameters()) else "cpu"
        call = Call(opened.target, {":device": device}, 1, device=device, has_module=True, is_language_model=True)
        if not self._keeper.is_new(call):
            return
        if why_not := why_not_eager():
            opened.obstacle = Obstacle(why_not, {})
            return
        path = self._keeper.new_file()
        try:
            with path.open("wb") as file:
                objects.save(model, file, "the model", LARGEST_CALL_BYTES)
        except Unrecordable as obstacle:
            path.unlink()
            why = f"its weights are above {LARGEST_CALL_BYTES >> 30} GiB" if str(obstacle) == TOO_LARGE else obstacle
            opened.obstacle = Obstacle(str(why))
        else:
            self._keeper.write(call, path)

    def leave(self, opened: _Open, result: Any) -> None:
        keeper, target = self._keeper, opened.target
        with keeper.unnoticed(target):
            if not target.is_kernel:
                if not (nan_watch.tensors_within(result) or _only_writes(opened, result)):
                    keeper.wasted[target] += opened.snapshot is not None
                    return
                keeper.count(target)
                for outer in self._thread.stack[-1:]:
                    outer.parts.add(target)
                if opened.is_replayed:
                    self._keep(opened, result)
            if opened.watch:
                self._judge(opened, opened.watch, result)

    def _keep(self, opened: _Open, result: Any) -> None:
        keeper, target = self._keeper, opened.target
        if _only_hands_on(opened, result):
            self._left_to_kernels.add(opened.callee)
        elif not opened.kernel:  # it has another way too, which its next call may take again
            self._left_to_kernels.discard(opened.callee)
        is_left = opened.callee in self._left_to_kernels
        for part in opened.parts if is_left or opened.gives_way else ():
            keeper.say_once("part", target, name=part.name)
        if is_left:
            return
        if opened.obstacle:
            keeper.note_obstacle(target, opened.obstacle)
        if not opened.call or opened.gives_way or not (result is None or _has_a_tensor_to_judge(result)):
            return
        if not self._watches and nan_watch.how_spoiled(result):
            keeper.note_obstacle(target, Obstacle("its result was not finite, as its test may mean it to be", {}))
        else:
            # A Function may well be plain torch too.
            has_kernel = any(part.kind == "operator" or keeper.has_said("launches", part) for part in opened.parts)
            keeper.keep(opened, replace(opened.call, has_kernel=has_kernel), result)

    def _judge(self, opened: _Open, watch: Watch, result: Any) -> None:
        keeper, target = self._keeper, opened.target
        if keeper.has_said("nan", target):
            return
        if not (effect := nan_watch.how_spoiled(result)):
            keeper.say_once("finite", target)
        elif watch.began_finite():
            found = watch.described(opened.callee, effect, keeper.returned[target], keeper.packages)
            keeper.say_once("nan", target, found=json.dumps(asdict(found)))


def _is_told_to_work_in_place(call: Call, module: nn.Module | None) -> bool:
    flags = [name for name, value in call.traits.items() if value == "True"]
    flags += modules.flags_that_are_on(module) if module is not None else []
    return any("inplace" in name.replace("_", "") for name in flags)


def _only_writes(opened: _Open, result: Any) -> bool:
    """As a function around a compiled extension may."""
    if result is not None or opened.snapshot is None or opened.call is None or opened.call.has_module:
        return False
    saved = snapshots.saved_tensors(opened.snapshot)
    return any(saved[path].differs_from(tensor) for path, tensor in opened.tensors.items())


def _has_a_tensor_to_judge(result: Any) -> bool:
    """The checker does not look into any object."""
    return any(isinstance(value, Tensor) for _, value in trees.outputs_of(result, str))


def _only_hands_on(opened: _Open, result: Any) -> bool:
    """Whether it is recorded as a kernel itself, or gives one its tensors as they are and returns what that does."""
    if not opened.kernel:
        return False
    kernel, returned = opened.kernel
    if kernel.callee is opened.callee:
        return not kernel.gives_way
    taken = {id(each) for each in (*kernel.tensors.values(), *nan_watch.tensors_within(returned))}
    own = [*opened.tensors.values(), *nan_watch.tensors_within(result)]
    is_the_only_one = len(opened.parts) == 1 or kernel.target.kind == "function"  # that one stands for those inside it
    return is_the_only_one and bool(opened.tensors) and all(id(each) in taken for each in own)
