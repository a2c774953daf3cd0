"""Checking a kernel or a module from plain Python."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any, Literal

import torch

from ..stages.checker.core.allowance import Allowance
from ..stages.checker.core.investigation import Investigation, run_here
from ..stages.checker.core.results import Findings
from ..stages.checker.core.selection import Selection
from ..stages.checker.kernels.investigation import KernelInvestigation
from ..stages.checker.kernels.sources import direct
from ..stages.checker.kernels.sources.inputs import check_names
from ..stages.checker.kernels.subject import Subject
from ..stages.checker.kernels.suspects import Standard
from ..stages.checker.language import subject as language
from ..stages.checker.language.investigation import LanguageInvestigation
from ..stages.checker.language.timeline import Timeline
from ..stages.internals.hugging_face import is_causal_language_model
from ..stages.shared import apart
from .report import KnownPath, Report, read_known


def check(
    candidate: Callable[..., Any],
    reference: Callable[..., Any] | None = None,
    *,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    example: Callable[..., Any] | None = None,
    sizes: Mapping[str, int | Sequence[int]] | None = None,
    options: Mapping[str, Any] | None = None,
    dtypes: Sequence[Any] | None = None,
    backward: bool = True,
    surrogate: bool = False,
    in_place: str | Sequence[str] = (),
    tolerance: float | Mapping[Any, float] | None = None,
    huge: bool = False,
    sequence: Mapping[str, Any] | None = None,
    effort: Literal["quick", "normal", "thorough"] = "normal",
    budget: float | None = None,
    select: str | Sequence[str] = (),
    stop_at_first_fault: bool = False,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    seed: int = 0,
    isolate: Literal["fork", "spawn"] | None = None,
    known: KnownPath = None,
    name: str | None = None,
) -> Report:
    """Hold a function or module against its reference, or against itself if there is none.

    Describe the arguments with one example call (`args` and `kwargs`), with `inputs`, or with an `example` function.
    A causal language model of transformers needs none of these, and then gets only the relations of such models.
    The other keywords mean what the `equivalence` stage's keys do. The device is by default that of the example call,
    or else the GPU if there is one. With `isolate`, cases run in other processes, so that a segfault or a hang is a
    finding. `known` is a file of known faults, and `name` stands for the subject in the names of its checks.

    Raises ValueError if the description cannot be followed.
    """
    timeline = _timeline(sequence, candidate)
    is_language_model = isinstance(candidate, torch.nn.Module) and is_causal_language_model(candidate)
    needs_arguments = (reference, args, kwargs, inputs, example, sizes, options, tolerance, timeline)
    is_described = not is_language_model or huge or bool(in_place) or any(each is not None for each in needs_arguments)
    subject = direct.subject_of(
        candidate,
        reference,
        args=args if is_described else (),
        kwargs=kwargs,
        inputs=inputs,
        example=example,
        sizes=sizes or {},
        options=options or {},
        dtypes=dtypes,
        in_place=in_place,
        tolerance=tolerance,
        backward=backward,
        surrogate=surrogate,
        huge=huge,
    )
    direct.check_choices(effort=effort, device=device, isolate=isolate, budget=budget)
    weights = list(candidate.parameters()) if isinstance(candidate, torch.nn.Module) and not is_described else None
    chosen = direct.choose_device(device, weights or args, kwargs)
    entries = read_known(known)
    name = name or getattr(candidate, "__name__", type(candidate).__name__)
    # For another process the subject travels as bytes, so that only a worker unpacks its CUDA tensors.
    load = partial(pickle.loads, direct.pickled(subject)) if isolate == "spawn" else lambda: subject
    standard = Standard(is_isolated=bool(isolate))
    investigations: list[Investigation] = []
    if is_language_model or timeline:
        load_language = partial(_language_subject, load, timeline, seed)
        investigations.append(
            LanguageInvestigation(name, load_language, device=chosen, seed=seed, is_isolated=bool(isolate))
        )
    if is_described:  # Sketches serve only to compare stored runs, and a report is not stored.
        investigations.append(
            KernelInvestigation(
                name, load, device=chosen, seed=seed, effort=effort, standard=standard, takes_sketches=False
            )
        )
    if isolate == "fork" and torch.cuda.is_initialized():
        raise ValueError('this process has used CUDA and cannot fork; pass isolate="spawn"')
    findings = Findings(selection=Selection((select,) if isinstance(select, str) else tuple(select)))
    has_new_failure = partial(findings.has_failed_besides, list(entries))
    allowance = Allowance(budget, has_new_failure if stop_at_first_fault else None)
    for investigation in investigations:
        investigation.findings = findings
        if isolate:
            vars(findings).update(vars(apart.findings_of(investigation, allowance, chosen, isolate)))
        else:
            with direct.callers_state_kept(chosen):
                run_here(investigation, allowance)
    return Report(name, findings, entries)


def _timeline(sequence: Mapping[str, Any] | None, candidate: Any) -> Timeline | None:
    if sequence is None:
        return None
    check_names(sequence, [field.name for field in fields(Timeline)], "sequence: unknown key")
    if not isinstance(sequence.get("time_axis"), int) or not isinstance(candidate, torch.nn.Module):
        raise ValueError("`sequence` is for an nn.Module, and needs a whole number as its `time_axis`")
    return Timeline(**sequence)


def _language_subject(load: Callable[[], Subject], timeline: Timeline | None, seed: int) -> language.Subject:
    return language.of_module(load(), timeline, seed)
