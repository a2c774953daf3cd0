import inspect
import pickle
import sys

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrunner.stages.internals.diverting import divert

PARAMETERS = ["a", "b=2", "*rest", "c", "d=4", "**more"]


def passing_on(calls):
    def run(original, args, kwargs):
        calls.append((args, kwargs))
        return original(*args, **kwargs)

    return run


def outcome(function, args, kwargs):
    try:
        return function(*args, **kwargs)
    except TypeError as error:
        return str(error)


@settings(derandomize=True, deadline=None)
@given(
    st.sets(st.sampled_from(PARAMETERS)),
    st.sets(st.sampled_from(["x", "y", "__class__"])),
    st.lists(st.integers(), max_size=3),
    st.dictionaries(st.sampled_from(["a", "b", "c", "d", "args", "kwargs"]), st.integers()),
)
def test_a_diverted_function_answers_as_it_did(chosen, enclosed, args, kwargs):
    parameters = [each for each in PARAMETERS if each in chosen or (each == "*rest" and {"c", "d=4"} & chosen)]
    names = ", ".join(enclosed)
    function = eval(f"lambda {names}: lambda {', '.join(parameters)}: (dict(locals()), {names})")(*enclosed)
    signature, before, calls = inspect.signature(function), outcome(function, args, kwargs), []
    divert(function, passing_on(calls))
    assert (outcome(function, args, kwargs), inspect.signature(function)) == (before, signature)
    assert calls == [(tuple(args), kwargs)]


def halved(x: torch.Tensor, times: int = 1) -> torch.Tensor:
    return x / 2**times


class Halving(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return halved(x)


def test_it_can_still_be_pickled_scripted_and_traced(recwarn):
    table, calls = {"half": halved}, []
    for function in (halved, Halving.forward):
        divert(function, passing_on(calls))
    assert pickle.loads(pickle.dumps(table))["half"] is sys.modules[__name__].halved
    assert table["half"](torch.ones(1)).item() == 0.5 and len(calls) == 1
    assert torch.jit.script(Halving())(torch.ones(1)).item() == 0.5
    assert torch.fx.symbolic_trace(Halving())(torch.ones(1)).item() == 0.5
