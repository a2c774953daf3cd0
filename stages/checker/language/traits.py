"""What a model takes and can afford, and which relations its design rules out. Plain data, for the parent too."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...internals import hugging_face
from ..kernels.sources import keywords

#: A prime, and no model's width.
LENGTH = 19
#: RoBERTa and its relatives count from 2.
_RESERVED_POSITIONS = 2
_MOST_TOKENS, _MOST_LOGITS, _MOST_SCORES = 4200, 1.5e8, 1e8
#: Parameters times tokens, for one row of one pass: about a second on one core.
CHEAP_WORK = {"cpu": 1e10, "cuda": 1e13}
#: For an edge that the config names, which is where caches go wrong.
_DEARER_AT_AN_EDGE = 20
_NAMES_AN_EDGE = re.compile(r"window(_size)?$|chunk_(size|length)$|^index_topk$")
_NAMES_A_CAPACITY = re.compile(r"capacity")
_NAMES_THE_MOST_POSITIONS = re.compile(r"max_(position_embeddings|target_positions|seq_len)$|^n_positions$")
_LOOKS_AHEAD: dict[str, list[Any]] = {
    "causal": [False],
    "is_causal": [False],
    "attn_type": ["bi"],
    "use_bidirectional_attention": [True, "all"],
    "prefix_lm": [True],
    "model_type": ["cpmant"],
}


@dataclass(frozen=True)
class Traits:
    """`edges` are the lengths of its windows and chunks, by their names in the config. `cheap_length` is the most
    tokens that a case may have, and `dear_length` the most for the sake of an edge.

    `lacks` says why the model is not held to a relation. `excuses` says why it may fail one, if it does.
    """

    kind: str
    dtype: str
    vocabulary: int
    special: tuple[int, ...] = ()
    padding: int = 0
    rows: int = 3
    keeps_its_rows: bool = False
    length: int = LENGTH
    edges: Mapping[str, int] = field(default_factory=dict)
    most_positions: int = _MOST_TOKENS
    cheap_length: int = 0
    dear_length: int = 0
    takes_positions: bool = False
    takes_cache: bool = False
    takes_item_count: bool = False
    lacks: Mapping[str, str] = field(default_factory=dict)
    excuses: Mapping[str, str] = field(default_factory=dict)


def of_language_model(module: Any, dtype: str, device: str) -> Traits:
    model = hugging_face.pretrained_model_in(module)
    config = model.config.get_text_config() if hasattr(model.config, "get_text_config") else model.config
    settings = model.config.to_dict() | config.to_dict()
    numbers = {key: value for key, value in settings.items() if type(value) is int and value > 0}
    vocabulary = min(config.vocab_size, getattr(model.get_input_embeddings(), "num_embeddings", config.vocab_size))
    most_positions = min(
        (value for key, value in numbers.items() if _NAMES_THE_MOST_POSITIONS.search(key)), default=_MOST_TOKENS
    )
    heads = getattr(config, "num_attention_heads", 1)
    fitting = min(most_positions, _MOST_TOKENS, _MOST_LOGITS / vocabulary, (_MOST_SCORES / _largest(heads)) ** 0.5)
    cheap = CHEAP_WORK[device] / sum(weight.numel() for weight in module.parameters())
    parameters = _parameters(model)
    padding = settings.get("pad_token_id")
    return Traits(
        kind=type(model).__name__,
        dtype=dtype,
        vocabulary=vocabulary,
        special=_special_tokens(settings, model.generation_config.to_dict()),
        padding=padding if type(padding) is int and 0 <= padding < vocabulary else 0,
        length=min(LENGTH, most_positions - _RESERVED_POSITIONS),
        edges={key: value for key, value in numbers.items() if _NAMES_AN_EDGE.search(key) and value > 1},
        most_positions=most_positions,
        cheap_length=int(min(fitting, cheap)),
        dear_length=int(min(fitting, cheap * _DEARER_AT_AN_EDGE)),
        takes_positions="position_ids" in parameters,
        takes_cache="use_cache" in parameters,
        takes_item_count=_takes_item_count(model),
        lacks=dict(_lacks(module, model, settings, parameters)),
        excuses=dict(_excuses(model, settings, parameters)),
    )


def _largest(value: Any) -> int:
    return int(max(value) if isinstance(value, list | tuple) else value or 1)


def _special_tokens(*configs: Mapping[str, Any]) -> tuple[int, ...]:
    named = (value for config in configs for key, value in config.items() if re.search("token_(ids?|index)$", key))
    listed = (token for value in named for token in (value if isinstance(value, list) else [value]))
    return tuple(sorted({token for token in listed if type(token) is int}))


def _parameters(model: Any) -> set[str]:
    """Of its `forward`, and of its parents' as long as it passes further keywords on."""
    names: set[str] = set()
    for forward in (vars(kind)["forward"] for kind in type(model).__mro__ if "forward" in vars(kind)):
        names |= set(keywords.parameters(forward))
        if not keywords.takes_any(forward):
            break
    return names


def _takes_item_count(model: Any) -> bool:
    """The Trainer's own rule. It then passes `num_items_in_batch`, and does not divide the loss itself."""
    is_passed = hasattr(type(model), "loss_function")
    return is_passed and bool(getattr(model, "accepts_loss_kwargs", keywords.takes_any(model.forward)))


def _lacks(module: Any, model: Any, settings: Mapping[str, Any], parameters: set[str]) -> Iterator[tuple[str, str]]:
    if hugging_face.says_that_it_ignores_masks(model):
        yield from dict.fromkeys(["masked", "left_padding"], "it says that it ignores a mask").items()
    if "position_ids" not in parameters:
        yield "packed", "it takes no `position_ids`"
    if not hugging_face.has_sdpa(model):
        yield "attention", "it has no SDPA attention"
    if not model.supports_gradient_checkpointing:
        yield "checkpointing", "it does not support it"
    if "labels" not in parameters:
        yield from dict.fromkeys(["checkpointing", "accumulation"], "it takes no labels").items()
    if settings.get("output_router_logits"):
        yield "accumulation", "its router's loss is taken over the whole batch"
    if getattr(model, "peft_config", None):
        yield "reload", "it saves only its adapters"
    if module is not model:
        yield from dict.fromkeys(["reload", "attention"], f"it is wrapped in a {type(module).__name__}").items()


def _excuses(model: Any, settings: Mapping[str, Any], parameters: set[str]) -> Iterator[tuple[str, str]]:
    """Those that come later take the place of earlier ones."""
    if len(keywords.parameters(type(model))) > 1:
        yield "reload", "its constructor takes more than a config, and that is not saved"
    has_table = any(re.search("embed_positions|position_embed", name) for name, _ in model.named_modules())
    if has_table and "position_ids" not in parameters:
        yield "left_padding", "its positions are absolute, and it takes no `position_ids`"
    if not hugging_face.masks_by_position(model):
        yield "packed", "it does not tell packed sequences by their positions"
    mixes_in_time = any(type(part).__name__ == "Conv1d" for part in model.modules())
    if mixes_in_time or "linear_attention" in (settings.get("layer_types") or ()) or hugging_face.is_stateful(model):
        yield "packed", "positions do not reset its convolutions or its recurrent state"
    if capacity := next((key for key, value in settings.items() if _NAMES_A_CAPACITY.search(key) and value), None):
        sharing = ["rows", "causality", "masked", "cache", "left_padding", "packed", "accumulation"]
        yield from dict.fromkeys(sharing, f"tokens compete for its experts' `{capacity}`").items()
    flags = [key for key, values in _LOOKS_AHEAD.items() if key in settings and settings[key] in values]
    if not settings.get("is_decoder", True) and hugging_face.can_be_an_encoder(model):
        flags.append("is_decoder")
    if flags:
        why = f"its `{flags[0]}` makes it an encoder"
        yield from dict.fromkeys(["causality", "cache", "left_padding", "packed"], why).items()
