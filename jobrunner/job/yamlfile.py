"""YAML to dicts and lists that remember their lines, with every scalar kept as it was typed."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.tag import Tag

from ..base import limits
from ..base.errors import UserError

_NULLS = ("", "~", "null", "Null", "NULL")
_SPECIAL = (*_NULLS, "<<")
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_NUMBER = re.compile(r"[-+]?(\.\d+|(0|[1-9](_?\d)*)(\.\d*)?)([eE][-+]?\d{1,3})?")
_NODE_BYTES = 32
# Text pasted from a web page has these where YAML needs a space.
_NO_BREAK_SPACE = re.compile(rb"^[ -]*(?:[\w.-]+:)?\xc2\xa0", re.MULTILINE)
_RETYPE = "a no-break space (U+00A0); type a plain one"


class YamlError(Exception):
    def __init__(self, line: int | None, message: str) -> None:
        super().__init__(message)
        self.line = line


class Text(str):
    """A scalar. The field that receives it decides whether it is a number, a boolean or text."""

    quoted = False
    from_command_line = False

    def guess(self) -> Any:
        """What it means in a field of no particular type."""
        if not self.quoted and self in _BOOLEANS:
            return _BOOLEANS[self]
        if not self.quoted and len(self) < 100 and _NUMBER.fullmatch(self):
            return float(self) if set(self) & set(".eE") else int(self)
        return str(self)


class Mapping(dict[str, Any]):
    """`origins` has the line of each key, or the option that set it."""

    def __init__(self, *items: Any) -> None:
        super().__init__(*items)
        self.origins: dict[Any, int | str] = {}


class Sequence(list[Any]):
    def __init__(self, *items: Any) -> None:
        super().__init__(*items)
        self.origins: dict[Any, int | str] = {}


def guessed(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): guessed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [guessed(item) for item in value]
    return value.guess() if isinstance(value, Text) else value


def mappings_in(value: Any) -> dict[int, dict[str, Any]]:
    """By position, the mappings in what should be a list of them. Anything else is for the job's model to refuse."""
    if not isinstance(value, list):
        return {}
    return {index: item for index, item in enumerate(value) if isinstance(item, dict)}


def scalar(typed: str, *, quoted: bool, from_command_line: bool, keep_null: bool) -> Text | None:
    if typed in _NULLS and not quoted and not keep_null:
        return None
    text = Text(typed)
    text.quoted, text.from_command_line = quoted, from_command_line
    return text


class _Builder:
    def __init__(self, stream: Iterator[Any], from_command_line: bool) -> None:
        self.stream = stream
        self.from_command_line = from_command_line
        #: Each anchor's value, with its size and depth once its own aliases are expanded.
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.expanded = 0
        self.deepest = 0
        self.problems: list[YamlError] = []

    def node(self, event: Any, depth: int, keep_null: bool = False, is_env: bool = False) -> Any:
        line, before, deepest_outside = event.start_mark.line + 1, self.expanded, self.deepest
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self.anchors:
                raise YamlError(line, f"*{event.anchor} names no anchor above it; quote text that starts with *")
            value, size, height = self.anchors[event.anchor]
            self._grow(size, depth + height, line)
            return value
        self.deepest = depth
        self._grow(_NODE_BYTES + len(getattr(event, "value", "")), depth, line)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self.problems.append(YamlError(line, "YAML takes a leading ! for a tag and drops it; quote the value"))
        if isinstance(event, events.ScalarEvent):
            quoted = bool(event.style or event.tag)
            value = scalar(event.value, quoted=quoted, from_command_line=self.from_command_line, keep_null=keep_null)
        elif isinstance(event, events.SequenceStartEvent):
            value = Sequence()
            while not isinstance(item := next(self.stream), events.SequenceEndEvent):
                value.origins[len(value)] = item.start_mark.line + 1
                value.append(self.node(item, depth + 1))
        else:
            value = self._mapping(depth, is_env)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.expanded - before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_outside)
        return value

    def _grow(self, size: int, depth: int, line: int) -> None:
        self.expanded += size
        self.deepest = max(self.deepest, depth)
        if depth > limits.JOB_NESTING:
            raise YamlError(line, f"nested more than {limits.JOB_NESTING} levels deep")
        if self.expanded > limits.JOB_EXPANDED_BYTES:
            raise YamlError(line, f"with its aliases expanded, the file is over {limits.JOB_EXPANDED_BYTES >> 20} MiB")

    def _mapping(self, depth: int, is_env: bool) -> Mapping:
        mapping, merged = Mapping(), []
        while not isinstance(event := next(self.stream), events.MappingEndEvent):
            line, key = event.start_mark.line + 1, self.node(event, depth + 1, keep_null=True)
            if not isinstance(key, Text):
                raise YamlError(line, "a key must be text; quote a value that starts with { or [")
            if key.startswith("\xa0"):
                raise YamlError(line, _RETYPE)
            value = self.node(next(self.stream), depth + 1, keep_null=is_env, is_env=key == "env")
            if key == "<<" and not key.quoted:
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(source, Mapping) for source in merged):
                    raise YamlError(line, "<< merges mappings only")
            elif key in mapping:
                self.problems.append(YamlError(line, f"duplicate key '{key}', first on line {mapping.origins[key]}"))
            else:
                mapping[str(key)], mapping.origins[key] = value, line
        for source in merged:
            for key in source:
                if key not in mapping:
                    mapping[key], mapping.origins[key] = source[key], source.origins[key]
        return mapping


def parse(source: bytes | str, *, from_command_line: bool = False) -> tuple[Any, list[YamlError]]:
    """The document, and the problems that did not stop the reading. One that did is raised."""
    stream = YAML(typ="safe", pure=True).parse(source)
    builder, document = _Builder(stream, from_command_line), None
    try:
        for event in stream:
            value = builder.node(event, 0) if isinstance(event, events.NodeEvent) else None
            if value is not None:
                if document is not None:
                    raise YamlError(event.start_mark.line + 1, "a second YAML document; a file holds one job")
                document = value
    except ReaderError as error:
        if error.encoding == "unicode":
            raise YamlError(None, f"control character at position {error.position}; save it as UTF-8 text") from None
        raise YamlError(None, f"byte {error.position} is not valid {error.encoding}; save it as UTF-8") from None
    except MarkedYAMLError as error:
        if isinstance(source, bytes) and (found := _NO_BREAK_SPACE.search(source)):
            raise YamlError(source.count(b"\n", 0, found.end()) + 1, _RETYPE) from None
        raise YamlError(error.problem_mark.line + 1 if error.problem_mark else None, _explain(error)) from None
    return document, builder.problems


def read(path: Path, shown: str) -> tuple[Any, list[YamlError]]:
    """As `parse`, but raises UserError. `shown` is the file's name in messages."""
    try:
        with path.open("rb") as file:
            content = file.read(limits.JOB_FILE_BYTES + 1)
        if len(content) > limits.JOB_FILE_BYTES:
            raise UserError(f"{shown}: larger than {limits.JOB_FILE_BYTES >> 20} MiB, the limit for a job file")
        return parse(content)
    except OSError as error:
        raise UserError(f"{shown}: {error.strerror}") from None
    except YamlError as error:
        where = f"{shown}:{error.line}" if error.line else shown
        raise UserError(f"{where}: {error}") from None


def dump(document: Any) -> str:
    """YAML that `parse` reads as the same values. A `Text` stays as it was typed, and any other str stays text."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.width = 1 << 20  # a command stays on one line
    yaml.indent(mapping=2, sequence=4, offset=2)
    start, end = events.DocumentStartEvent(), events.DocumentEndEvent()
    yaml.emit([events.StreamStartEvent(), start, *_events(document), end, events.StreamEndEvent()], text)
    return text.getvalue()


def _events(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield events.MappingStartEvent(None, None, True, flow_style=False)
        for key, item in value.items():
            yield from _events(key)
            yield from _events(item)
        yield events.MappingEndEvent()
    elif isinstance(value, list | tuple):
        yield events.SequenceStartEvent(None, None, True, flow_style=False)
        for item in value:
            yield from _events(item)
        yield events.SequenceEndEvent()
    elif isinstance(value, str):
        is_typed = isinstance(value, Text) and not value.quoted
        may_be_bare = (
            value and value.isprintable() and (is_typed or (Text(value).guess() == value and value not in _SPECIAL))
        )
        yield _scalar_event(str(value), style=None if may_be_bare else '"')
    else:
        yield _scalar_event(json.dumps(value), style=None)


def _scalar_event(text: str, style: str | None) -> Any:
    """The tag is never written, but the emitter needs one."""
    return events.ScalarEvent(None, Tag(suffix="tag:yaml.org,2002:str"), (True, True, True), text, style=style)


def _explain(error: MarkedYAMLError) -> str:
    problem = str(error.problem)
    if "'\\t'" in problem:
        return "a tab; YAML is indented with spaces"
    if "mapping values are not allowed" in problem:
        return "unexpected ': '; check the indentation, and quote a value that contains a colon"
    if error.context and error.context_mark:
        return f"{problem} ({error.context} from line {error.context_mark.line + 1})"
    return problem
