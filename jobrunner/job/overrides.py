"""`--set KEY=VALUE`, applied to the job file's data before it is validated."""

from typing import Any

from ..base.errors import UserError, suggest
from . import yamlfile
from .spec import Job, Stage
from .yamlfile import Mapping, Sequence

_STAGE_KEYS = {field.alias or name for name, field in Stage.model_fields.items()}


def apply(document: Mapping, assignment: str) -> Mapping:
    key, equals, typed = assignment.partition("=")
    if not equals or not key:
        raise UserError(f"--set {assignment}: write KEY=VALUE, for example --set gpt_smoke.with.steps=400")
    path = _path(document, key)
    value: Any = yamlfile.scalar(typed, quoted=False, from_command_line=True, keep_null=path[-2:-1] == ["env"])
    if typed.startswith(("[", "{", '"', "'")) and path[-1] != "run":
        try:
            value, problems = yamlfile.parse(typed, from_command_line=True)
            if problems:
                raise problems[0]
        except yamlfile.YamlError as error:
            raise UserError(f"--set {key}: {error}") from None
        _forget_lines(value)
    result: Mapping = _replaced(document, path, value, f"--set {key}")
    return result


def _path(document: Mapping, key: str) -> list[Any]:
    """The keys and positions that lead from the document to the value that KEY names."""
    names = {str(stage.get("name")): index for index, stage in yamlfile.mappings_in(document.get("stages")).items()}
    first = key.split(".")[0]
    # Stage names may hold dots, and `env` is both a stage and a key of the job.
    for name in sorted(names, key=len, reverse=True):
        rest = key.removeprefix(f"{name}.").split(".")
        if key.startswith(f"{name}.") and (rest[0] in _STAGE_KEYS or first not in Job.model_fields):
            return ["stages", names[name], *rest]
    if first not in Job.model_fields:
        hint = f"write {key}.<key>" if key in names else suggest(first, [*names, *Job.model_fields])
        raise UserError(f"--set {key}: this names no key of the job or of a stage; {hint}")
    return key.split(".")


def _replaced(node: Any, path: list[Any], value: Any, origin: str) -> Any:
    """Copies along the path, because an anchor may share these nodes with other stages."""
    if not path:
        return value
    key, rest = path[0], path[1:]
    copy: Any
    if isinstance(node, Sequence):
        if not str(key).isdecimal() or int(key) >= len(node):
            raise UserError(f"{origin}: '{key}' is not a position in a list of {len(node)}")
        key, copy = int(key), Sequence(node)
    elif isinstance(node, Mapping) or node is None:
        copy = Mapping(node or {})
        # Names of metrics and checks hold dots.
        for length in range(len(path), 1, -1):
            dotted = ".".join(map(str, path[:length]))
            if dotted in copy:
                key, rest = dotted, path[length:]
                break
    else:
        raise UserError(f"{origin}: '{key}' cannot be set inside a single value")
    copy.origins.update(getattr(node, "origins", {}))
    if not rest or key not in copy.origins:
        copy.origins[key] = origin
    inner = copy[key] if isinstance(copy, list) else copy.get(key)
    copy[key] = _replaced(inner, rest, value, origin)
    return copy


def _forget_lines(value: Any) -> None:
    if isinstance(value, Mapping | Sequence):
        value.origins.clear()
        for item in value.values() if isinstance(value, Mapping) else value:
            _forget_lines(item)
