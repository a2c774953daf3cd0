"""Triton's own autotuner, over a kernel that only notes how it was launched."""

import os
import subprocess
import sys
from contextlib import contextmanager
from textwrap import indent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.stages.internals.launches import TUNED, Launch, Launches, _uses_tf32, forcing_lines, untuned

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
Autotuner = triton.runtime.Autotuner


class Noting(triton.JITFunction):
    too_large = ()

    def run(self, blocks, *, BLOCK, **_):
        if BLOCK in self.too_large:
            raise triton.OutOfResources(2, 1, "shared memory")
        blocks.append(BLOCK)


def kernel(blocks, BLOCK: tl.constexpr):
    pass


class Delegating(Autotuner):
    def run(self, *args, **kwargs):
        return super().run(*args, **kwargs)


class Remembering(Autotuner):
    def run(self, *args, **kwargs):
        return self.fn.run(*args, **kwargs, **self.cache.setdefault("any", self.configs[0]).all_kwargs())


class Stubborn(Autotuner):
    def run(self, *args, **kwargs):
        return self.fn.run(*args, **kwargs, BLOCK=1)


class Caching(triton.KernelInterface):
    """After the first call it launches what it has compiled."""

    def __init__(self, fn):
        self.fn, self.is_compiled = fn, False

    def run(self, *args, **kwargs):
        if not self.is_compiled:
            self.fn.run(*args, **kwargs)
        self.is_compiled = True


def tuner(kind=Autotuner, prune=None, too_large=(), **keys):
    inner, configs = Noting(kernel), [triton.Config({"BLOCK": block}) for block in (1, 2, 4)]
    inner.too_large = too_large
    pruning = prune and {"early_config_prune": lambda configs, *_, **__: prune(configs)}
    return kind(inner, inner.arg_names, configs, [], None, None, prune_configs_by=pruning, **keys)


def launched(tuned):
    blocks = []
    tuned[(1,)](blocks)
    return blocks


def watched(tuned, config):
    launches = Launches()
    with launches.watching(), launches.forcing(config):
        return launched(tuned), launches


@pytest.mark.parametrize("kind", [Autotuner, Delegating, Remembering])
def test_each_config_is_forced(kind):
    tuned = tuner(kind)
    for position, block in enumerate((1, 2, 4)):
        blocks, launches = watched(tuned, position)
        assert (blocks, not launches.has_skipped_its_config, launches.most_configs, launches.gaps) == (
            [block],
            True,
            3,
            set(),
        )
        assert (launches.found, launches.functions) == ({Launch("kernel", ())}, [kernel])
    assert (len(tuned.configs), tuned.cache) == (3, {})


@pytest.mark.parametrize(("kind", "config"), [(Stubborn, 1), (Stubborn, TUNED), (Remembering, TUNED)])
def test_an_autotuner_that_goes_its_own_way_is_a_gap(kind, config):
    _, launches = watched(tuner(kind), config)
    (gap,) = launches.gaps
    assert "autotune" in gap and kind.__name__ in gap and launches.has_skipped_its_config


def test_a_launch_from_a_wrappers_own_cache_is_found_and_is_a_gap():
    wrapper = Caching(tuner())
    assert not watched(wrapper, None)[1].gaps
    _, launches = watched(wrapper, 1)
    assert launches.found == {Launch("kernel", ())} and launches.gaps and launches.has_skipped_its_config


def test_trial_runs_are_made_whatever_was_learnt_or_saved():
    tuned = tuner(do_bench=lambda call, quantiles: [1.0] * 3)
    assert launched(tuned) == [1]
    learnt, tuned.cache_results = dict(tuned.cache), True
    tuned.check_disk_cache = lambda *_: pytest.fail("the disk was asked")
    blocks, launches = watched(tuned, TUNED)
    assert (blocks, not launches.has_skipped_its_config) == ([1, 4, 1, 1], True)
    assert (tuned.cache, tuned.cache_results) == (learnt, True)


def test_untuned_runs_one_config_and_teaches_nothing():
    tuned = tuner(do_bench=lambda call, quantiles: call() or [1.0] * 3)
    with untuned():
        assert launched(tuned) == [1]
    assert launched(tuned) == [1, 2, 4, 1]


@contextmanager
def reproducing(config):
    """Twice, as a reproducer's function runs the lines for each side."""
    names = {}
    exec("def run(unusual):\n" + indent("\n".join(forcing_lines(f"{config!r} if unusual else 0")), "    "), names)
    try:
        names["run"](False)
        names["run"](True)
        yield
    finally:
        del Autotuner.__getattribute__


@given(
    kind=st.sampled_from([Autotuner, Delegating]),
    kept=st.sets(st.sampled_from([1, 2, 4]), min_size=1),
    too_large=st.sets(st.sampled_from([1, 2, 4])),
    makes_its_own=st.booleans(),
    config=st.sampled_from([0, 1, 2, 3, TUNED]),
)
def test_a_reproducer_runs_what_the_audit_ran_and_nothing_pruned(kind, kept, too_large, makes_its_own, config):
    def prune(configs):
        allowed = [each for each in configs if each.kwargs["BLOCK"] in kept]
        return [triton.Config(each.kwargs, num_warps=8) for each in allowed] if makes_its_own else allowed

    too_large -= {max(kept)}
    blocks, launches = watched(tuner(kind, prune, too_large), config)
    assert set(blocks) <= kept - too_large
    if config != TUNED:
        wanted = (sorted(kept) if makes_its_own else [1, 2, 4])[config : config + 1]
        assert (not launches.has_skipped_its_config) == (blocks == wanted) == bool(set(wanted) & (kept - too_large))
    tuned = tuner(kind, prune, too_large)
    with reproducing(config):
        assert launched(tuned) == launched(tuned) == blocks


def test_triton_may_first_be_imported_inside_the_watched_call():
    script = """if True:
        import sys, torch
        from jobrunner.stages.internals.launches import Launches

        launches = Launches()
        with launches.watching(), launches.forcing(0):
            assert "triton" not in sys.modules
            from support.planted_triton import one_bad_config

            assert one_bad_config(torch.ones(4)).tolist() == [3] * 4
        assert not launches.has_skipped_its_config and [launch.kernel for launch in launches.found] == ["_double"]
    """
    variables = {**os.environ, "TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], env=variables, check=True)


def square(source, target, PRECISION: tl.constexpr):
    places = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    matrix = tl.load(source + places)
    tl.store(target + places, tl.dot(matrix, matrix, input_precision=PRECISION))


@pytest.mark.parametrize(
    ("capability", "dtype", "precision", "is_tf32"),
    [(90, "fp32", None, True), (100, "fp32", "tf32", True), (90, "fp32", "tf32x3", False), (90, "fp16", None, False)],
)
def test_tf32_is_read_from_the_compiled_code(capability, dtype, precision, is_tf32, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    signature = {"source": f"*{dtype}", "target": "*fp32", "PRECISION": "constexpr"}
    source = triton.compiler.ASTSource(triton.JITFunction(square), signature, {"PRECISION": precision})
    assert _uses_tf32(triton.compile(source, target=GPUTarget("cuda", capability, 32))) == is_tf32
