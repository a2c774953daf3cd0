"""The job as it ran, without what is private."""

from typing import Any

from ...base import variables
from ...base.redact import Redactor
from ...job import writing, yamlfile
from ...job.loader import Audit

_HEADER = "# The job as it ran. `jobrunner reproduce` runs it again, given the folder above this one.\n"
# The keys of a job or a stage whose values decide what runs.
_NEEDED = ("upstream", "run", "with", "env")


def of_audit(audit: Audit, redactor: Redactor) -> tuple[str, list[str]]:
    """The file's text, and the keys, as for --set, of the needed values that it masks."""
    withheld: list[str] = []

    def masked(value: Any, key: str | None) -> Any:
        """`key` is None for a value that no rerun needs."""
        if isinstance(value, dict):
            return {redactor.text(name): masked(item, key and f"{key}.{name}") for name, item in value.items()}
        if isinstance(value, list):
            return [masked(item, key and f"{key}.{index}") for index, item in enumerate(value)]
        if not isinstance(value, str) or redactor.text(value) == value:
            return value
        withheld.extend([key] if key else [])
        return redactor.text(value)

    def public(part: dict[str, Any], prefix: str) -> dict[str, Any]:
        for name, value in part.get("env", {}).items():
            if name in audit.job.secrets or redactor.text(value) != value or not variables.is_plain(name, value):
                part["env"][name] = variables.HIDDEN
                withheld.append(f"{prefix}env.{name}")
        return {name: masked(value, prefix + name if name in _NEEDED else None) for name, value in part.items()}

    job = writing.document(audit)
    stages = [public(stage, f"{stage['name']}.") for stage in job.pop("stages")]
    return _HEADER + yamlfile.dump({**public(job, ""), "stages": stages}), redactor.value(withheld)
