import ctypes
import sys
from functools import partial
from types import ModuleType

import pytest
import torch

from jobrunner.sdk.refs import load_file
from jobrunner.stages.internals.launches import Launch, Launches, own_kernels

pytest.importorskip("triton")

KERNEL = """
import torch, triton, triton.language as tl

@triton.jit
def helper(x): return x

@triton.autotune([triton.Config({})], key=[])
@triton.jit
def kernel(x): helper(tl.program_id(0))

def launch(x): kernel[(1,)](x)
"""
LIBRARY = f"""{KERNEL}
def plain(x): return x

class Function(torch.autograd.Function):
    forward = staticmethod(plain)

    @staticmethod
    def backward(ctx, x): return launch(x)

class Layer(torch.nn.Module):
    def forward(self, x): return Function.apply(x)

class Holder(torch.nn.Module):
    def __init__(self, held):
        super().__init__()
        self.held = held
"""


def loaded(folder, source):
    (file := folder / f"{folder.name}.py").write_text(source)
    return load_file(file)


def test_a_kernel_is_reached_through_every_kind_of_candidate(tmp_path):
    library = loaded(tmp_path, LIBRARY)
    holders = [torch.nn.Sequential(library.Layer()), library.Holder(library.launch)]
    for candidate in (library.launch, partial(library.launch), library.Function.apply, library.Layer, *holders):
        assert own_kernels(candidate) == {"kernel"}, candidate
    for candidate in (library.plain, library.Holder(library.plain), torch.nn.ReLU(), torch.relu, torch.Tensor.sum):
        assert own_kernels(candidate) == set(), candidate


def test_a_solution_owns_the_kernel_that_it_forgot(tmp_path):
    solution = loaded(tmp_path, f"{KERNEL}\nclass ModelNew(torch.nn.Module):\n    def forward(self, x): return x\n")
    assert own_kernels(solution.ModelNew) == own_kernels(solution.ModelNew()) == {"kernel"}


def test_nothing_is_claimed_of_launches_that_torch_compile_would_hide(tmp_path):
    library = loaded(tmp_path, f"{KERNEL}\ndef compiling(x): return torch.compile(launch)(x)\n")
    assert own_kernels(library.compiling) == own_kernels(torch.compile(library.launch, backend="eager")) == set()


class MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("call", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


# What pybind11 makes, without the minute that it takes to compile.
IDENTITY = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object)(lambda _, value: value)
METH_O = 8
FUSED = MethodDef(b"fused", ctypes.cast(IDENTITY, ctypes.c_void_p), METH_O, b"fused(arg0: torch.Tensor)")


def test_the_calls_of_a_compiled_extension_are_found(tmp_path):
    new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)
    make = new_function(("PyCFunction_NewEx", ctypes.pythonapi))
    solution = loaded(tmp_path, "def candidate(x, fast): return extension.fused(x) if fast else x.relu()")
    solution.extension = ModuleType("extension")
    solution.extension.fused = make(ctypes.addressof(FUSED), None, "extension")
    assert own_kernels(solution.candidate) == {"fused"}
    for fast, expected in ((False, set()), (True, {Launch("fused", ())})):
        launches = Launches()
        with launches.watching(solution.candidate):
            solution.candidate(torch.ones(1), fast)
        assert (launches.found, sys.getprofile()) == (expected, None)
