"""The Hugging Face client, its errors as sentences, and its buckets."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ...base.text import one_line
from .base import HostError, Refused, Unanswered

if TYPE_CHECKING:
    from huggingface_hub import HfApi

BUCKETS = "hf://buckets/"
PATIENCE_SECONDS = 60
_REMEDIES = {
    401: "log in with `hf auth login`, or set HF_TOKEN",
    402: "add credit to the account",
    403: "the token needs permission to manage Jobs and to write to buckets in that namespace",
    429: "a quota is used up, so try again later",
}


class Missing(Refused):
    """The service has no such thing."""


@contextmanager
def client(doing: str) -> Iterator["HfApi"]:
    from huggingface_hub import HfApi, errors, get_session, utils

    utils.disable_progress_bars()
    get_session().timeout = PATIENCE_SECONDS  # it has none, and would wait for ever on a dead connection
    try:
        yield HfApi()
    except HostError:
        raise
    except errors.LocalTokenNotFoundError:
        raise HostError(f"you are not logged in to Hugging Face; {_REMEDIES[401]}") from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        answer = one_line(f"{status} {error.server_message or ''}", 300)
        said = f"Hugging Face refused to {doing} ({answer})"
        if status in _REMEDIES:
            said += f"; {_REMEDIES[status]}"
        if status >= 500:
            raise Unanswered(said) from None
        if status == 404:
            raise Missing(said) from None
        raise Refused(said) from None
    except Exception as error:  # its HTTP library differs between versions, and its transfers raise RuntimeError
        raise Unanswered(f"no answer from Hugging Face when asked to {doing}: {one_line(str(error), 300)}") from None


def bucket_id(url: str) -> str:
    if not (found := re.fullmatch(rf"{BUCKETS}([\w.-]+/[\w.-]+)/?", url)):
        raise HostError(f"--bucket: '{url}' should be {BUCKETS}<owner>/<name>")
    return found[1]


def make_private(bucket: str) -> None:
    with client(f"create the bucket {bucket}") as api:
        api.create_bucket(bucket, private=True, exist_ok=True)
        if not api.bucket_info(bucket).private:
            raise HostError(f"the bucket {bucket} is public; make it private, or name another with --bucket")


def download(bucket: str, prefix: str, folder: Path) -> None:
    from huggingface_hub import BucketFile

    try:
        with client(f"read the bucket {bucket}") as api:
            listed = api.list_bucket_tree(bucket, prefix, recursive=True)
            # The prefix is matched as text: that of revision 1 also finds revision 10.
            files = [file for file in listed if isinstance(file, BucketFile) and file.path.startswith(f"{prefix}/")]
            targets = [(file, (folder / file.path.removeprefix(f"{prefix}/")).resolve()) for file in files]
            api.download_bucket_files(bucket, [pair for pair in targets if pair[1].is_relative_to(folder.resolve())])
    except Missing:
        return  # nothing was saved there
