"""What the cases of a family try, for those whose names, which are part of the checks' names, do not say it."""

_MEANINGS = {
    "absent": "optional inputs left out",
    "bounds": "values at the ends of their range",
    "cold": "the first call",
    "combined": "two variations at once",
    "empty": "empty tensors",
    "expanded": "expanded tensors",
    "given": "the example's own values",
    "labels": "ignored or equal labels",
    "masked": "rows with -inf",
    "masks": "unusual masks",
    "mode": "the other of train() and eval()",
    "nan": "an input with a NaN",
    "no_grad": "gradients switched off",
    "offset": "unaligned tensors",
    "one_grad": "only one input needing a gradient",
    "one_output": "only one output being used",
    "poisoned": "NaN in uninitialised memory",
    "repeat": "another call before the backward pass",
    "segments": "unusual segment lengths",
    "sequence": "a call after a different one",
    "shifted": "values with a mean far from 0",
    "sliced": "slices of larger tensors",
    "tall": "over 2**31 elements in many rows",
    "twice": "a second backward pass",
    "updated": "a call after its inputs were updated in place",
    "vocabulary": "rows as long as a language model's logits",
    "wide": "over 2**31 elements in long rows",
}


def meaning(family: str) -> str:
    return _MEANINGS.get(family, family)
