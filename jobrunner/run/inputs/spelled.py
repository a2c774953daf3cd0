"""What a command or a script spells out, for the programs that report nothing themselves."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from . import paths

_SEARCHED_BYTES = 256 << 10
_EXPANSION = re.compile(r"\$\{?(\w+)\}?")
_QUOTED = re.compile(r"""["']([^"'\n]{1,1024})["']""")
_WORD = re.compile(r"""[^\s"'`=:;,|&<>()\[\]{}\0]+""")
_PATTERN_OF_FILES = re.compile(r"[\w.-]*\*[\w*-]*\.[\w.]+")
_SHELL_VARIABLE = re.compile(r"(?:\$\{?[!#]?|\bprintenv +|\[ -v |\$\((?=[A-Z_0-9]+\)))([A-Za-z_]\w*)")
_PYTHON_VARIABLE = re.compile(r"""(?:environ|env)(?:\[|\.get\(|\()["']([A-Za-z_]\w*)["']""")
_CAPITALS = re.compile(r"\b[A-Z][A-Z_0-9]+\b")
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_ARGUMENT = r"""[^\s;|&<>()`\0]+"""
_ASSIGNMENT = re.compile(rf"(?<![\w-])(\w+)=({_ARGUMENT})")
_CD = re.compile(rf"\b(?:cd|pushd) +({_ARGUMENT})")
_TEST = re.compile(rf"(?:\[|\btest|!|&&|\|\|| -[ao]) +-[defrsx] +({_ARGUMENT})")
# A write that depends on a condition, such as a download of what is missing, may not have happened.
_CONDITIONAL = re.compile(r"\bif\b.*?\bfi\b|\bcase\b.*?\besac\b|(?:\|\||(?:\]|\btest [^;&\n]*) *&&)[^;\n]*", re.DOTALL)
_OUTPUT = re.compile(rf"(?:>[>|]?| -o | --out(?:put)?[ =]| of=) *({_ARGUMENT})")
_WRITER = re.compile(
    r"(?:^|[;|&({]|\bdo\b)\s*(cp|ln|mv|rm|mkdir|tee|touch|truncate|sed -i|perl -p?i)\S* ([^;|&<>)\n]*)", re.M
)


@dataclass
class Spelled:
    """Gathered over a stage's command and the scripts that it ran. Paths are real."""

    job_folder: str
    environment: Mapping[str, str]
    #: The last part of every word, other than the names of outputs.
    words: set[str] = field(default_factory=set)
    #: Existing paths that lead away from the folder of the job or of the script.
    leaving: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    tested: set[str] = field(default_factory=set)
    #: Glob patterns of what is always written, moved or removed. Those of folders end with a slash.
    written: set[str] = field(default_factory=set)

    def naming(self, files: Iterable[str]) -> set[str]:
        """Those that it names, in full or by a pattern such as `*.bin`."""
        patterns = [word for word in self.words if _PATTERN_OF_FILES.fullmatch(word)]
        patterns += ["[Mm]akefile"] if "make" in self.words else []
        names = {path: os.path.basename(path) for path in files}
        return {
            path
            for path, name in names.items()
            if name in self.words or any(fnmatchcase(name, pattern) for pattern in patterns)
        }

    def add_script(self, path: str) -> None:
        with suppress(OSError), open(path, errors="replace") as file:
            text, folder = file.read(_SEARCHED_BYTES), os.path.dirname(path)
            if paths.is_shell_script(path):
                self.add_command(text, folder)
            else:
                self.add_text(text, folder)

    def add_text(self, text: str, folder: str) -> None:
        """In any language."""
        self.variables.update(_PYTHON_VARIABLE.findall(text))
        # These may be read from a copy of the environment, or by a program that the script starts.
        names = {*_EXPANSION.findall(text), *_QUOTED.findall(text)}
        prefixes = tuple(name for name in names if name.endswith("_") and name.isupper())
        self.variables.update(name for name in self.environment if name in names or name.startswith(prefixes))
        text = _EXPANSION.sub(lambda found: self.environment.get(found[1], ""), text)
        words = {*_WORD.findall(text), *_QUOTED.findall(text)}
        self.words.update(map(os.path.basename, words))
        leaving = {word for word in words if word.startswith(("/", "~/", "..")) and "\0" not in word}
        # "$(dirname "$0")/../common.sh" leaves the word /../common.sh.
        leaving = {word[1:] if word.startswith("/..") else word for word in leaving}
        self.leaving.update(filter(os.path.exists, _resolved(leaving, {self.job_folder, folder})))

    def add_command(self, text: str, folder: str) -> None:
        """For a shell."""
        text = _COMMENT.sub("", text)
        self.variables.update(_SHELL_VARIABLE.findall(text), self.environment.keys() & _CAPITALS.findall(text))
        text = self._expanded(text)
        self.add_text(_OUTPUT.sub(" ", text), folder)
        starts = {self.job_folder, folder}
        starts.update(_resolved(_CD.findall(text), starts))
        self.tested.update(_resolved(_TEST.findall(text), starts))
        certain = _CONDITIONAL.sub("", text)
        self.written.update(_resolved(_OUTPUT.findall(certain), map(glob.escape, starts)))
        for program, arguments in _WRITER.findall(certain):
            words = [word for word in arguments.split() if not word.startswith("-")]
            if program in ("cp", "ln") and words:
                words = [words[-1], *(f"{words[-1]}/{os.path.basename(word)}" for word in words[:-1])]
            targets = _resolved(words, map(glob.escape, starts))
            self.written |= targets
            if program == "rm":
                self.written.update(f"{target}/" for target in targets)

    def _expanded(self, text: str) -> str:
        """With the value of each variable that is known."""
        values = dict(self.environment)

        def value(found: re.Match[str]) -> str:
            return values.get(found[1], found[0])

        for name, assigned in _ASSIGNMENT.findall(text):
            values[name] = _EXPANSION.sub(value, assigned).strip("\"'")
        return _EXPANSION.sub(value, text)


def _resolved(words: Iterable[str], starts: Iterable[str]) -> set[str]:
    known = [os.path.expanduser(word.replace('"', "").replace("'", "")) for word in words if "$" not in word]
    return {os.path.realpath(os.path.join(start, word)) for start in starts for word in known if word}
