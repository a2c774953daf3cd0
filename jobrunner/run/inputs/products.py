"""Files that the stages of one run make and pass on, which must not make those stages stale."""

import os
from collections.abc import MutableMapping

from ...records.inputs import Inputs
from ...records.results import Record
from . import absent, groups, paths, signatures
from .scope import Scope


class Products:
    """A stage may read what an earlier one made, and a later one may then overwrite, remove or add to it."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._ended: set[str] = set()

    def stage_ended(self, name: str, record: Record, records: MutableMapping[str, Record]) -> bool:
        """Takes this stage's outputs out of the earlier records' inputs. Returns whether it wrote any file."""
        activity = self._scope.watcher.activity
        outputs = set(filter(self._scope.may_be_input, activity.outputs))
        written = outputs | set(filter(self._scope.may_be_input, activity.written))
        if written:
            if record.inputs:  # it may have continued an attempt that had yet to make these
                record.inputs = self._without(record.inputs, outputs, written=set())
            for earlier in self._ended - {name}:
                if inputs := records[earlier].inputs:
                    remaining = self._without(inputs, outputs, written)
                    if remaining != inputs:
                        records[earlier] = records[earlier].model_copy(update={"inputs": remaining})
        self._ended.add(name)
        return bool(written) or not activity.is_complete

    def _without(self, inputs: Inputs, outputs: set[str], written: set[str]) -> Inputs:
        """`outputs` are known to be the stage's. The rest of `written` may be anybody's."""
        job_folder, inputs = self._scope.job_folder, inputs.model_copy(deep=True)

        def absolute(name: str) -> str:
            return signatures.absolute(job_folder, name)

        for name in inputs.intermediate:
            if absolute(name) in written and inputs.files.get(name) != signatures.EDITED:
                inputs.files.pop(name, None)
        for folder, signature in inputs.absent.items():
            inputs.absent[folder] = absent.without(signature, _entries_leading_to(outputs, absolute(folder)))
        for pattern, signature in inputs.listings.items():
            if signature != signatures.EDITED and any(paths.may_match(path, absolute(pattern)) for path in outputs):
                inputs.listings[pattern] = signatures.of_listing(job_folder, pattern)
        for group, signature in inputs.groups.items():
            changed = written if group in inputs.intermediate else outputs
            is_product = not paths.installed_root(absolute(group)) and signatures.EDITED not in signature
            if is_product and any(groups.covers(absolute(group), path) for path in changed):
                inputs.groups[group] = groups.Signer().sign_all(absolute(group))
        return inputs


def _entries_leading_to(files: set[str], folder: str) -> set[str]:
    start = os.path.join(folder, "")
    return {path.removeprefix(start).partition("/")[0] for path in files if path.startswith(start)}
