"""A script that shows a failure with torch and the library alone. It quotes the very functions that found it."""

import inspect
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from types import CodeType, ModuleType
from typing import Any

import torch

from ...internals import hugging_face
from ...internals.hugging_face import from_config
from ..core.results import Reproducer
from ..faults import scripts
from ..faults.failures import CaseResult
from ..kernels.arguments.recipes import DTYPES, source_of
from . import judging
from .calls import distance, draw_tokens
from .model import Model, built, cast, made_ready
from .own_modules import wrapped
from .relations import RELATIONS
from .relations.relation import LanguageCase
from .subject import Subject

# They say where a model came from or what it is for, and nothing of what it computes.
_NOT_OF_THE_ARCHITECTURE = re.compile(r"^_|^(id2label|label2id|architectures|transformers_version|auto_map)$")


@dataclass(frozen=True)
class Write:
    """A request for the reproducer of a failure. The reply is that, or why there is none."""

    failure: CaseResult
    title: str


def seeded(kind: Any, config_kind: Any, settings: dict[str, Any], attention: str, dtype: torch.dtype) -> Any:
    model = from_config(kind, config_kind.from_dict(settings), attention)
    cast(model, dtype)
    return model


def write(request: Write, name: str, model: Model, env: dict[str, str]) -> Reproducer | str:
    subject, module, failure = model.subject, model.module, request.failure
    if subject.ref:
        building = f"candidate(**{dict(subject.options)!r})"
        if not model.own:
            return _script(request, model, {"candidate": subject.ref}, building, [], env)
        torch.save(model.own.arguments, saved := io.BytesIO())
        building = f"wrapped({building}, torch.load({scripts.TENSORS_FILE}, weights_only=False), {model.own.layout!r})"
        script = _script(request, model, {"candidate": subject.ref}, building, [wrapped], env)
        return replace(script, tensors=saved.getvalue())
    if not hugging_face.is_pretrained_model(module):
        return "a script cannot build this module"
    kind, config_kind = type(module), type(module.config)
    refs = {"Model": scripts.ref_of(kind) or "", "Config": scripts.ref_of(config_kind) or ""}
    if not all(refs.values()):
        return "a script cannot import its class"
    arguments = (_settings(module.config), hugging_face.attention_of(module), DTYPES[model.traits.dtype])
    anew = Subject(partial(seeded, kind, config_kind, *arguments))
    twin = Model(anew, built(anew, model.seed), model.device, model.seed)
    assert isinstance(failure.origin, LanguageCase)
    *_, again = judging.judge(name, twin, failure.origin)
    if again.signature != failure.signature or not again.failed:
        return "seeded weights did not show it, and the model's own are not saved"
    building = f"seeded(Model, Config, {', '.join(map(repr, arguments))})"
    return _script(replace(request, failure=again), twin, refs, building, [seeded], env)


def _settings(config: Any) -> dict[str, Any]:
    """Without any text that the user has added to the config."""
    declared = {name for kind in type(config).__mro__[:-1] for name in inspect.signature(kind).parameters}

    def public(settings: dict[Any, Any]) -> dict[Any, Any]:
        kept = {key: value for key, value in settings.items() if not _NOT_OF_THE_ARCHITECTURE.search(str(key))}
        return {key: public(value) if isinstance(value, dict) else value for key, value in kept.items()}

    settings = public(config.to_diff_dict()).items()
    return {key: value for key, value in settings if key in declared or isinstance(value, int | float | None)}


def _script(
    request: Write, model: Model, refs: dict[str, str], building: str, needs: list[Any], env: dict[str, str]
) -> Reproducer:
    failure, traits = request.failure, model.traits
    case, relation, defect = failure.origin, RELATIONS[failure.aspect], failure.defects[0]
    inputs, needs = relation.inputs(case, traits), [*needs, made_ready, draw_tokens, relation.run]
    drawing = f"{traits.vocabulary}, {list(traits.special)}, {[2, inputs.rows, inputs.length]}, {model.seed}"
    options = "".join(f", {key}={value!r}" for key, value in inputs.options.items())
    lines = [
        "from math import inf, nan",
        "torch.backends.cudnn.allow_tf32 = False",
        f"torch.manual_seed({model.seed})",
        f"model = made_ready({building}, {model.device!r})",
        f"tokens, others = draw_tokens({drawing}).to({model.device!r})",
    ]
    if case.dtype != traits.dtype:
        needs.append(cast)
        lines.append(f"cast(model, {DTYPES[case.dtype]})")
    both = (
        f"expected, found = [{relation.run.__name__}(model, tokens, others, each{options}) for each in (False, True)]"
    )
    if isinstance(evidence := defect.evidence, judging.Evidence):
        needs.append(distance)
        lines += [
            both,
            f"error = distance(found[{defect.tensor!r}], expected[{defect.tensor!r}], {evidence.is_coarse})",
            f"print('relative error', error, 'where rounding allows', limit := {evidence.limit:.3g})",
            "sys.exit(int(error > limit))",
        ]
    else:
        lines += scripts.expecting(evidence, both)
    opening = scripts.opening(request.title, refs, env)
    guard = [] if evidence else scripts.IN_A_CHILD
    return Reproducer("\n".join([*opening, *guard, *_quoted(needs), "", *lines, ""]), is_costly=not evidence)


def _quoted(functions: list[Callable[..., Any]]) -> list[str]:
    """Their source, and that of all that they use."""
    imports: list[str] = []
    definitions: list[str] = []
    for function in (functions := list(dict.fromkeys(functions))):
        definitions += ["", *source_of(function)]
        for name in dict.fromkeys(_names_in(function.__code__)):
            used = function.__globals__.get(name)
            if isinstance(used, ModuleType):
                imports.append(f"import {name}" if used.__name__ == name else f"import {used.__name__} as {name}")
            elif inspect.isfunction(used) and used.__module__.startswith("jobrunner."):
                functions += [] if used in functions else [used]
    return [*sorted(set(imports) - {"import torch"}), *definitions]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
