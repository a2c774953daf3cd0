"""Writing a whole document to stdout."""

from ..base.errors import UserError

_STDOUT = 1


def emit(text: str) -> None:
    """In UTF-8 whatever the locale, as the document declares. A full disk is an error; `| head` is not."""
    try:
        with open(_STDOUT, "wb", closefd=False) as stdout:
            stdout.write(text.encode(errors="backslashreplace"))
    except BrokenPipeError:
        pass
    except OSError as error:
        raise UserError(f"cannot write to stdout: {error.strerror}") from None
