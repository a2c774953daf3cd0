"""The message of an exception without the private values that it may quote, in whatever form. No torch here."""

import re
import traceback
from collections.abc import Collection, Iterator
from types import CodeType
from typing import Any

#: It stands for what was left out.
GAP = "…"
_NUMBER = r"(?<![\w.])-?\d[\w.+-]*"
_QUOTED = r"""(?<!\w)b?(?:'[^']*'|"[^"]*")"""
_WORD = r"[^\W\d]\w*"
_OF_TORCH = r"\btorch\.(?:Size|b?float\w+|u?int\d+|bool|complex\d+)\b"
_SHORTEST_TELLING_WORD = 3


def message(error: BaseException, private_texts: Collection[str], *, is_the_authors: bool) -> str:
    """An author may put anything into a message, so only the words that the code spells out are kept.

    What Python, torch and Triton say is kept but for its numbers, the words of `private_texts`, and quoted values.
    """
    spelled = set(_spelled_by(error))
    private = {word for text in private_texts for word in re.findall(_WORD, text.lower())}
    private = {word for word in private if len(word) >= _SHORTEST_TELLING_WORD}
    text = str(error)
    for each in sorted(private_texts, key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(each)}(?!\w)", GAP, text)

    def only_if_spelled(found: re.Match[str]) -> str:
        return found[0] if found[0] in spelled or re.fullmatch(_OF_TORCH, found[0]) else GAP

    def strictly(part: str) -> str:
        return re.sub(f"{_OF_TORCH}|{_NUMBER}|{_WORD}", only_if_spelled, part)

    if is_the_authors:
        text = strictly(text)
    else:
        if not isinstance(error, RuntimeError | TypeError):  # these quote the names of types and operators
            text = re.sub(_QUOTED, lambda found: strictly(found[0]), text)
        text = re.sub(_WORD, lambda found: only_if_spelled(found) if found[0].lower() in private else found[0], text)
        text = re.sub(_NUMBER, GAP, text)
    return re.sub(rf"{GAP}(?:[^\w\n]*{GAP})+", GAP, text)


def _spelled_by(error: BaseException) -> Iterator[str]:
    """The words and numbers in the functions that it came from: their strings, and the constants that they name."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if str(frame.f_globals.get("__name__")).startswith("jobrunner."):
            continue
        code = frame.f_code
        constants: list[Any] = [*code.co_consts, *code.co_names]
        constants += [frame.f_globals.get(name) for name in code.co_names if name.isupper()]
        for constant in constants:
            if isinstance(constant, str):
                yield from re.findall(f"{_NUMBER}|{_WORD}", constant)
            elif isinstance(constant, tuple | frozenset):
                constants.extend(constant)
            elif isinstance(constant, CodeType):  # a lambda
                constants.extend(constant.co_consts)
