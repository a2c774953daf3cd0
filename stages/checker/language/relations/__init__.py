"""All that must be true of a language model. A relation comes after those that it follows."""

from . import (
    accumulation,
    attention,
    autocast,
    cache,
    causality,
    checkpointing,
    left_padding,
    masked,
    packed,
    reload,
    rows,
)

RELATIONS = {
    module.RELATION.name: module.RELATION
    for module in (
        rows,
        causality,
        masked,
        cache,
        left_padding,
        packed,
        attention,
        autocast,
        reload,
        checkpointing,
        accumulation,
    )
}
