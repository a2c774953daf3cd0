"""An optimizer's audit, filled in from its constructor."""

import json
import re
from difflib import SequenceMatcher
from typing import Any

from ...base.errors import UserError
from ...base.text import some
from .draft import Draft, filled, letters
from .library import Argument, Export, Library, arguments

_HEADS = 4
_USUAL_LR = 1e-3
_USUAL_OPTIONS = ("lr", "betas", "momentum", "eps", "weight_decay")
# A tiny model takes higher rates than the default, which is meant for a large one.
_RATE_FACTORS = (0.1, 0.3, 1, 3, 10, 30, 100, 300)
# A default of about 1 scales a rate that the optimizer finds by itself.
_SCALE_FACTORS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)
#: By the keyword's name, what the adapter gives for it.
_MODEL_KEYWORDS = {
    r"dim|d_model|n_embd|hidden_size": 'named["embed_tokens.weight"].shape[1]',
    r"n_heads?|num_(attention_)?heads": str(_HEADS),
}
#: By the name of the constructor's first argument, what it takes in place of groups.
_FIRST_ARGUMENTS = {
    r"named_\w+": "list(named.items())",
    r"model|module": "SimpleNamespace(named_parameters=named.items, parameters=named.values)",
    r"(base_|inner_)?optimizer": 'torch.optim.AdamW(groups, lr=options.pop("lr"))',
}


def _by_name(table: dict[str, str], name: str) -> str | None:
    return next((value for pattern, value in table.items() if re.fullmatch(pattern, name)), None)


def _is_optimizer(library: Library, export: Export) -> bool:
    bases = [base for base in library.lineage(export.definition) if isinstance(base, str)]
    of_torch = [base for base in bases if base.startswith("torch.optim.") and "lr_scheduler" not in base]
    has_step = library.methods(export.definition, "step") or any(not base.endswith("Optimizer") for base in of_torch)
    return bool(of_torch and has_step)


def _constructor(library: Library, export: Export) -> list[Argument]:
    """Its own arguments, and the optional ones that it passes on to a base through `**keywords`."""
    found: dict[str, Argument] = {}
    for index, method in enumerate(library.methods(export.definition, "__init__")):
        for argument in arguments(method)[1:]:
            if not (index and argument.is_required):
                found.setdefault(argument.name, argument)
        if not method.args.kwarg:
            break
    return list(found.values())


def _numbers(given: list[Argument]) -> dict[str, Any]:
    """Written into the job, so that the checks vary them even behind a function that takes `**options`."""

    def is_numeric(value: Any) -> bool:
        return all(type(part) in (int, float) for part in (value if isinstance(value, tuple) else [value]))

    return {each.name: each.default for each in given if each.name in _USUAL_OPTIONS and is_numeric(each.default)}


def _adapter(export: Export, given: list[Argument]) -> tuple[str, list[str]]:
    """Its source, and the keywords that the user has to fill in."""
    first = _by_name(_FIRST_ARGUMENTS, given[0].name) if given else None
    keywords = {each.name: value for each in given[1:] if (value := _by_name(_MODEL_KEYWORDS, each.name))}
    unknown = [each.name for each in given[1:] if each.is_required and each.name not in ("lr", *keywords)]
    passed = [first or "groups", *(f"{name}={value}" for name, value in keywords.items())]
    passed += [f"{name}=..." for name in unknown]
    call = f"{export.name}({', '.join(passed)}, **options)"
    imports = ["from types import SimpleNamespace\n"] if "SimpleNamespace" in call else []
    imports += ["import torch"] if "torch." in call else []
    lines = ['"""How `equivalence`, `memory` and `train` build the optimizer."""', ""]
    lines += [*imports, f"from {export.module} import {export.name}", ""]
    if passed == ["groups"]:
        lines += [
            "# If it needs more than that, make this a function `candidate(groups, names, **options)`.",
            "# `names` gives each parameter's name, such as layers.0.self_attn.q_proj.weight.",
            f"candidate = {export.name}",
        ]
    else:
        lines += ["", "def candidate(groups, names, **options):"]
        lines += ["    named = {name: weight for weight, name in names.items()}"] if "named" in call else []
        lines += [f"    return {call}"]
    return "\n".join([*lines, ""]), unknown


def draft(library: Library, name: str, upstream: str) -> Draft:
    optimizers = [export for export in library.exports if _is_optimizer(library, export)]
    if not optimizers:
        raise UserError(f"{name} exports no subclass of torch.optim.Optimizer; for kernels, use --template kernels")
    subject = re.sub(r"(py)?torch|optim(izers?)?", "", letters(name))

    def merit(export: Export) -> tuple[float, int]:
        """The package's namesake. Of a family, the form of Adam, since AdamW is the reference."""
        spelled = letters(export.name)
        forms = (spelled, re.sub("adamw?", "", spelled))
        return max(SequenceMatcher(None, subject, form).ratio() for form in forms), -export.module.count(".")

    chosen = max(optimizers, key=merit)
    given = _constructor(library, chosen)
    defaults = {argument.name: argument.default for argument in given}
    lr = defaults["lr"] if isinstance(defaults.get("lr"), int | float) and defaults["lr"] > 0 else _USUAL_LR
    rates = [float(f"{lr * factor:.2g}") for factor in (_SCALE_FACTORS if lr >= 0.1 else _RATE_FACTORS)]
    others = sorted({export.name for export in optimizers} - {chosen.name})
    adapter, unknown = _adapter(chosen, given)
    remarks = [f"It audits {chosen.module}.{chosen.name}."]
    if others:
        remarks.append(f"To audit another, name it in adapter.py and set its rates: {some(others, 12)}.")
    if unknown:
        remarks.append(f"Before you run it, give a value in adapter.py for {', '.join(unknown)}.")
    job = filled(
        "optimizer",
        name=name,
        upstream=upstream,
        heads=_HEADS,
        # The same for both arms, as their defaults differ.
        options="{weight_decay: 0.0}" if "weight_decay" in defaults else "{}",
        tests=f'\n    # with: {{k: "{chosen.name}"}}  # only its own tests' if others else "",
        lr=lr,
        defaults=", ".join(f"{key}: {json.dumps(value)}" for key, value in (_numbers(given) | {"lr": lr}).items()),
        rates=rates,
    )
    return Draft(job, adapter, tuple(remarks))
