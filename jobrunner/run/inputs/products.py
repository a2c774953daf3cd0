"""Files that the stages of one run make and pass on, which must not make those stages stale."""

import os
from collections.abc import MutableMapping
from fnmatch import fnmatchcase

from ...records.results import Record
from . import paths, signatures
from .recorder import Scope


class Products:
    """A stage may read what an earlier one made, and a later one may then overwrite or remove it."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._made: set[str] = set()
        self._ended: set[str] = set()

    def stage_ended(self, name: str, record: Record, records: MutableMapping[str, Record]) -> bool:
        """Takes this stage's outputs out of the earlier records' inputs. Returns whether it wrote any file."""
        scope, activity = self._scope, self._scope.watcher.activity
        written = {scope.name(path) for path in activity.written if not paths.is_within(path, scope.ignored)}
        # Code or settings that were there before the run are more likely the user's edit.
        outputs = written & {scope.name(path) for path in activity.written - scope.watcher.original_files}
        if record.inputs:
            outputs.update(record.inputs.intermediate)
            record.inputs.intermediate = sorted((self._made | outputs) & record.inputs.files.keys())
        if outputs:
            for earlier in self._ended - {name}:
                records[earlier] = self._without(records[earlier], outputs)
        self._ended.add(name)
        self._made |= outputs
        return bool(written) or not activity.is_complete

    def _without(self, record: Record, outputs: set[str]) -> Record:
        if record.inputs is None:
            return record
        products = outputs.intersection(record.inputs.intermediate)
        files = {name: signature for name, signature in record.inputs.files.items() if name not in products}
        listings = dict(record.inputs.listings)
        for pattern, signature in listings.items():
            folder = os.path.dirname(pattern)
            if any(fnmatchcase(name, pattern) and fnmatchcase(os.path.dirname(name), folder) for name in outputs):
                with_stamps = signatures.has_stamp(signature)
                listings[pattern] = signatures.of_listing(self._scope.job_folder, pattern, with_stamps=with_stamps)
        if (files, listings) == (record.inputs.files, record.inputs.listings):
            return record
        inputs = record.inputs.model_copy(update={"files": files, "listings": listings})
        return record.model_copy(update={"inputs": inputs})
