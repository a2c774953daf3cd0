"""The benchmark of mutants: its operators and labels are right, and the checker passes a seeded handful of it."""

import importlib
import itertools
import os
import random
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(scope="module")
def parts():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(BENCHMARKS)
        names = ("edits", "forks", "labels", "methods", "mutations", "rewrites", "sampling", "subjects", "trials")
        yield SimpleNamespace(**{name: importlib.import_module(f"mutation.{name}") for name in names})


def open_subject(parts, name):
    return next(subject for subject in parts.subjects.subjects_of("open") if subject.name == name)


def function_of(statement):
    return f"def candidate(x, x_stride, y_stride, eps=0.5):\n    {statement}"


@pytest.mark.parametrize(
    ("operator", "statement", "mutants"),
    [
        (
            "dropped mask",
            "tl.load(x, mask=a & b, other=0)",
            ["tl.load(x)", "tl.load(x, mask=a, other=0)", "tl.load(x, mask=b, other=0)"],
        ),
        ("dropped mask", "torch.where(keep, x, 0.0)", ["x"]),
        ("dropped term", "x += a - b", ["x = a - b", "x += a"]),
        ("dropped step", "x.add_(a.abs())", ["pass", "x.add_(a)"]),
        ("dropped contiguous", "f(x.contiguous(), x.stride(1))", ["f(x, x.stride(1))", "f(x.contiguous(), 1)"]),
        ("off by one", "x[:n] < m", ["x[:n] <= m", "x[:n + 1] < m", "x[:n - 1] < m"]),
        ("swapped operator", "x.sum() * a", ["x.sum() / a", "x.mean() * a"]),
        ("swapped argument", "f(a, b, 1)", ["f(b, a, 1)"]),
        ("swapped argument", "a * y_stride", ["a * x_stride"]),
        ("changed constant", "f(2, 1.0, True)", ["f(1, 1.0, True)", "f(2, 1.01, True)", "f(2, 1.0, False)"]),
        ("narrower accumulator", "f(x.float(), tl.float32)", ["f(x, tl.float32)", "f(x.float(), tl.float16)"]),
        ("ignored option", "ctx.eps = eps + group['eps']", ["ctx.eps = 0.5 + group['eps']", "ctx.eps = eps + 0.5"]),
        ("uninitialised buffer", "x.new_zeros(3)", ["x.new_empty(3)"]),
        ("overwritten operand", "x * (a + 1).b", ["x.mul_((a + 1).b)", "x * a.add_(1).b"]),
    ],
)
def test_an_operator_makes_exactly_these_mutants(parts, operator, statement, mutants):
    edits = parts.edits.edits_of(function_of(statement), {operator: parts.mutations.MUTATIONS[operator]})
    assert sorted(edit.source() for edit in edits) == sorted(map(function_of, mutants))


def test_the_reference_the_description_and_the_signature_are_never_mutated(parts):
    source = "BLOCK = 2 + 2\n\ndef reference(x):\n    return x + 1\n\ndef candidate(x, eps=1.0):\n    return x"
    assert parts.edits.edits_of(source, parts.mutations.MUTATIONS) == []


def test_operators_take_turns_and_no_edit_is_lost(parts):
    edits = parts.edits.edits_of(open_subject(parts, "torch_layer_norm").source, parts.mutations.MUTATIONS)
    shuffled = parts.edits.shuffled(edits, random.Random(0))
    operators = {edit.operator for edit in edits}
    assert {edit.operator for edit in shuffled[: len(operators)]} == operators
    assert len(shuffled) == len(edits) and set(shuffled) == set(edits)


@settings(max_examples=30)
@given(st.randoms(use_true_random=False), st.floats(0.5, 2), st.floats(0.5, 2))
def test_rewrites_preserve_the_mathematics(parts, rng, x, y):
    source = (
        "def candidate(x, y):\n"
        "    return torch.exp(x - y) * y * torch.rsqrt(x) + torch.log(x + y + 3) / y + torch.sigmoid(x.float())"
    )
    values = []
    for text in (source, parts.rewrites.rewritten(source, "torch", rng)):
        namespace = {"torch": torch}
        exec(text, namespace)
        values.append(namespace["candidate"](torch.tensor(x), torch.tensor(y)).item())
    assert values[1] == pytest.approx(values[0], rel=1e-5)


def test_a_third_of_each_kind_is_held_out(parts):
    held_out, others = (parts.subjects.subjects_of(group) for group in ("held-out", "open"))
    for kind in parts.sampling.MUTANTS:
        hidden, shown = (sum(subject.kind == kind for subject in group) for group in (held_out, others))
        assert hidden == round((hidden + shown) / 3) > 0


def test_a_fork_may_return_raise_die_or_hang(parts):
    tasks = [lambda: 7, lambda: 1 / 0, lambda: os.kill(os.getpid(), signal.SIGKILL), lambda: time.sleep(60)]
    endings = dict(parts.forks.each(lambda task: task(), tasks, parallel=2, limit=2))
    returned, raised, died, hung = (endings[task] for task in tasks)
    assert (returned.value, returned.problem) == (7, "")
    assert "ZeroDivisionError" in raised.problem
    assert (died.problem, hung.problem) == ("died", "hung")


def test_labels_tell_rounding_from_a_small_or_rare_difference(parts, tmp_path):
    module = open_subject(parts, "torch_gelu").original.load(tmp_path)
    expectations = parts.labels.expectations_of(module, "torch")

    def verdict(change):
        return parts.labels.label_of(
            lambda x, **options: change(module.candidate(x, **options), x), expectations
        ).verdict

    assert verdict(lambda out, x: out * (1 + 1e-6)) == "same"
    assert verdict(lambda out, x: out * 1.001) == "differs"
    assert verdict(lambda out, x: out if x.is_contiguous() else -out) == "differs"
    assert verdict(lambda out, x: out if x.shape[1] < 4096 else 1 / 0) == "differs"
    assert verdict(lambda out, x: 1 / 0) == "crashes"


def test_an_original_that_is_not_sound_is_refused(parts, tmp_path):
    module = open_subject(parts, "torch_gelu").original.load(tmp_path)
    module.candidate = lambda x, approximate: module.reference(x)
    with pytest.raises(AssertionError, match="is off by"):
        parts.labels.expectations_of(module, "torch")


def first_with(parts, verdict, count, versions, expectations, folder):
    loaded = ((version, version.load(folder)) for version in versions)
    found = (pair for pair in loaded if parts.labels.label_of(pair[1].candidate, expectations).verdict == verdict)
    taken = list(itertools.islice(found, count))
    assert len(taken) == count
    return taken


@pytest.mark.parametrize(
    ("name", "mutants", "rewrites"), [("torch_segment_mean", 4, 1), ("torch_layer_norm", 4, 0), ("optimizer_sgd", 1, 1)]
)
def test_the_checker_catches_seeded_mutants_and_passes_rewrites(parts, tmp_path, name, mutants, rewrites):
    """Guards what is caught today. None of the benchmark's survivors is among these."""
    subject = open_subject(parts, name)
    expectations = parts.labels.expectations_of(subject.original.load(tmp_path), subject.kind)
    for verdict, count, versions, status in [
        ("differs", mutants, parts.sampling.mutants_of(subject, 0), "fault"),
        ("same", rewrites, parts.sampling.rewrites_of(subject, 0), "passed"),
    ]:
        for version, module in first_with(parts, verdict, count, versions, expectations, tmp_path):
            outcome = parts.methods.judge(version, module, "reference", "cpu")
            assert outcome.status == status, (version.diff(), outcome.detail)
            assert bool(outcome.families) == version.is_mutant
