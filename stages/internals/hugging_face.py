"""The private names and the source of transformers. This imports neither it nor torch."""

import copy
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

# A mask that is built from the positions keeps packed sequences apart.
_MASK_FROM_POSITIONS = re.compile(
    r"""((causal_mask|mask_function)\(|mask_kwargs = \{)[^)}]*position_ids"?[=:] ?\w*position_ids"""
)
_MASK_IS_UNUSED = re.compile(r"attention_mask(`? was passed, but it is (unused|ignored)|.*# dummy parameter)")


def is_of_transformers(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "transformers"


def is_pretrained_model(module: Any) -> bool:
    return any(kind.__name__ == "PreTrainedModel" and is_of_transformers(kind) for kind in type(module).__mro__)


def is_causal_language_model(module: Any) -> bool:
    """A wrapper that passes attributes on to such a model, as PEFT's does, is one too."""
    if "transformers" not in sys.modules or not callable(getattr(module, "generate", None)):
        return False
    model = pretrained_model_in(module)
    if model is None or getattr(module, "config", None) is not model.config:
        return False
    is_masked = any(kind.__name__.endswith("ForMaskedLM") for kind in type(model).__mro__)
    is_decoder_only = not is_masked and not getattr(model.config, "is_encoder_decoder", False)
    return is_decoder_only and model.main_input_name == "input_ids" and bool(model.can_generate())


def pretrained_model_in(module: Any) -> Any:
    """The outermost, or None."""
    return next(filter(is_pretrained_model, module.modules()), None)


def attention_of(model: Any) -> str:
    return str(model.config._attn_implementation)


def has_sdpa(model: Any) -> bool:
    return all(part._supports_sdpa for part in model.modules() if is_pretrained_model(part))


def is_stateful(model: Any) -> bool:
    return bool(getattr(model, "_is_stateful", False))


def from_config(kind: Any, config: Any, attention: str) -> Any:
    """Reproducers quote this function."""
    return kind._from_config(copy.deepcopy(config), attn_implementation=attention)


def masks_by_position(model: Any) -> bool:
    can_find_packs = hasattr(sys.modules.get("transformers.masking_utils"), "find_packed_sequence_indices")
    return can_find_packs and any(map(_MASK_FROM_POSITIONS.search, _sources(model, "forward")))


def says_that_it_ignores_masks(model: Any) -> bool:
    return any(map(_MASK_IS_UNUSED.search, _sources(model, "forward")))


def can_be_an_encoder(model: Any) -> bool:
    """Every config of transformers 4 has `is_decoder`, and it is false for Llama too."""
    return any("is_decoder" in source for source in _sources(model, "__init__", "forward"))


def _sources(model: Any, *methods: str) -> Iterator[str]:
    """Of the models in it and their parents, but for those that all architectures share."""
    kinds = {kind for part in model.modules() if is_pretrained_model(part) for kind in type(part).__mro__}
    for kind in (kind for kind in kinds if kind.__module__.startswith("transformers.models.")):
        for method in (vars(kind)[name] for name in methods if name in vars(kind)):
            with suppress(OSError, TypeError):
                yield inspect.getsource(method)
