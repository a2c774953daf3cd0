"""Bringing a file of known faults up to date, with its author's reasons and comments left as they are."""

import copy
import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from ..base.errors import UserError
from ..job import known_file
from ..job.spec import Known
from ..records.store import write_atomically
from .entries import Entry

_HEADER = "Known faults, by stage. Such a fault fails no run until it grows past its `error`, or shows elsewhere."
_ONE_ENTRY_A_LINE = 1 << 16


@dataclass
class Changes:
    added: int = 0
    raised: int = 0
    removed: int = 0


class KnownFile:
    """It need not exist yet. Raises UserError if it does and holds something else."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.changes = Changes()
        exists = os.path.exists(path)
        #: As it was read.
        self.entries = known_file.read(path) if exists else {}
        self._yaml = YAML()
        self._yaml.width, self._yaml.preserve_quotes = _ONE_ENTRY_A_LINE, True
        self._yaml.indent(mapping=2, sequence=4, offset=2)
        self._document: CommentedMap = self._yaml.load(path.read_bytes()) if self.entries else CommentedMap()
        comments = path.read_text(errors="replace").strip() if exists and not self.entries else ""
        self._header = comments if comments.startswith("#") else f"# {_HEADER}"
        if not self.entries:
            self._document.yaml_set_start_comment(self._header)

    def remove(self, stage: str, is_obsolete: Callable[[str, Known], bool]) -> None:
        """`is_obsolete` gets each entry with its pattern. Call this before `add`."""
        by_pattern = self._document.get(stage)
        if not by_pattern or by_pattern.yaml_anchor() or by_pattern.merge:
            return  # what another stage shares may still be needed there
        for pattern, entries in self.entries[stage].items():
            obsolete = [position for position, entry in enumerate(entries) if is_obsolete(pattern, entry)]
            self.changes.removed += len(obsolete)
            if len(obsolete) == len(entries):
                del by_pattern[pattern]
                continue
            for position in reversed(obsolete):
                del self._listed(stage, pattern)[position]
        if not by_pattern:
            del self._document[stage]

    def add(self, stage: str, pattern: str, entry: Entry) -> None:
        """An entry that the file has but for the size of its error only gets the larger bound."""
        listed = self._listed(stage, pattern)
        for position, earlier in enumerate(listed):
            if _what_it_names(earlier) == _what_it_names(entry):
                if _bound(entry) > _bound(earlier):
                    listed[position] = _on_one_line(entry | {"reason": earlier["reason"]})
                    self.changes.raised += 1
                return
        listed.append(_on_one_line(entry))
        self.changes.added += 1

    def save(self) -> None:
        text = io.BytesIO()
        self._yaml.dump(self._document, text)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path.resolve(), text.getvalue() if self._document else f"{self._header}\n".encode())
        except OSError as error:
            raise UserError(f"cannot write to {self.path}: {error.strerror}") from None

    def _listed(self, stage: str, pattern: str) -> CommentedSeq:
        """The pattern's entries as a list of its own, which no alias shares."""
        by_pattern = _at(self._document, stage, CommentedMap())
        found = _at(by_pattern, pattern, CommentedSeq())
        if not isinstance(found, CommentedSeq) or found.yaml_anchor():
            by_pattern[pattern] = CommentedSeq(list(found) if isinstance(found, list) else [found])
        listed: CommentedSeq = by_pattern[pattern]
        return listed


def _on_one_line(entry: Entry) -> CommentedMap:
    mapping = CommentedMap(copy.deepcopy(entry))  # or values that entries share would be written as aliases
    mapping.fa.set_flow_style()
    return mapping


def _at(mapping: CommentedMap, key: str, empty: Any) -> Any:
    """A new key goes where it belongs in the alphabet."""
    if key not in mapping:
        mapping.insert(sum(str(other) < key for other in mapping), key, empty)
    elif mapping[key] is None:
        mapping[key] = empty
    return mapping[key]


def _what_it_names(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return None
    return {key: value for key, value in entry.items() if key not in ("reason", "error")}


def _bound(entry: Entry) -> float:
    error = Known.model_validate({"reason": "any", "error": entry.get("error")}).error
    return float("inf") if error is None else error
