"""Holding a recorded language model to the relations of `checker/language`.

The recorder asks `is_language_model(module)`, and saves one such model whole. Its calls are not needed: the tokens are
made up. The stage then runs `investigation(name, load, …)` beside its others. Importing this file imports no torch.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from ..internals.hugging_face import is_causal_language_model

if TYPE_CHECKING:
    from ..checker.core.investigation import Investigation
    from ..checker.language.subject import Subject


def is_language_model(module: Any) -> bool:
    """Whether this nn.Module follows the convention of transformers for a causal one. It imports and runs nothing."""
    return is_causal_language_model(module)


def investigation(
    name: str, load: Callable[[], Any], *, device: str, seed: int = 0, env: Mapping[str, str] | None = None
) -> "Investigation":
    """`load` runs in a worker, perhaps more than once, and returns a new copy of the model, which is then changed.

    It must first give the process the workload's import path. `env` is what a reproducer must set, as for a kernel.
    The checks are `<relation>/<name>/<dtype>`, and a fault's title names the model's class even if `name` does not.
    """
    from ..checker.language.investigation import LanguageInvestigation

    return LanguageInvestigation(name, partial(_subject, load), device=device, seed=seed, env=env)


def _subject(load: Callable[[], Any]) -> "Subject":
    from ..checker.language.subject import Subject

    return Subject(load(), is_private=True)
