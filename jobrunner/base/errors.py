"""Errors that end a command with a message instead of a traceback."""

from collections.abc import Iterable


class UserError(Exception):
    """Bad input. Nothing ran or changed."""

    exit_code = 2


class StorageError(UserError):
    """Results could not be saved."""

    exit_code = 3


def suggest(word: str, choices: Iterable[str]) -> str:
    """The nearest choice as a question, or else all of them."""
    import difflib

    choices = list(choices)
    close = difflib.get_close_matches(word, choices, 1) or difflib.get_close_matches(word.lower(), choices, 1)
    if close:
        return f"did you mean '{close[0]}'?"
    return f"choose from: {', '.join(choices)}" if choices else "there is nothing to choose from"
