"""The functions and classes that a library defines, and the names under which it exports them."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

_NOT_THE_LIBRARY = {"setup", "conftest", "noxfile", "build", "scripts", "tools", "testing"} | {
    name + plural for name in ("test", "doc", "example", "benchmark") for plural in ("", "s")
}


@dataclass(frozen=True)
class Argument:
    name: str
    is_required: bool
    #: None if it is no literal.
    default: Any
    is_positional_only: bool


@dataclass(frozen=True)
class Definition:
    module: str
    node: ast.FunctionDef | ast.ClassDef


@dataclass(frozen=True)
class Export:
    """`from module import name` gives the definition."""

    module: str
    name: str
    definition: Definition


def _literal(node: ast.expr | None) -> Any:
    try:
        return ast.literal_eval(node) if node else None
    except (ValueError, TypeError):
        return None


def arguments(function: ast.FunctionDef) -> list[Argument]:
    """Without `*args` and `**keywords`."""
    given = function.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [*[None] * (len(positional) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    return [
        Argument(each.arg, default is None, _literal(default), each in given.posonlyargs)
        for each, default in zip([*positional, *given.kwonlyargs], defaults, strict=True)
    ]


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Also those under `if` and `try`, but not the fallbacks of a `try`."""
    for statement in body:
        if isinstance(statement, ast.If | ast.Try):
            yield from _statements([*statement.body, *statement.orelse])
        else:
            yield statement


class Library:
    """`root` is an unpacked wheel or a source tree."""

    def __init__(self, root: Path) -> None:
        root = root / "src" if any((root / "src").rglob("*.py")) else root
        self._bodies: dict[str, list[ast.stmt]] = {}
        self._packages: set[str] = set()
        for file in sorted(root.rglob("*.py")):
            parts = file.relative_to(root).with_suffix("").parts
            is_ours = parts[0] not in _NOT_THE_LIBRARY and not parts[-1].startswith("test_")
            if is_ours and all(part.isidentifier() for part in parts):
                self._read(".".join(parts), file)
        self._names: dict[str, dict[str, Definition | str]] = {}

    def _read(self, module: str, file: Path) -> None:
        if module.endswith(".__init__"):
            module = module.removesuffix(".__init__")
            self._packages.add(module)
        try:
            with warnings.catch_warnings(action="ignore"):
                self._bodies[module] = list(_statements(ast.parse(file.read_bytes()).body))
        except (SyntaxError, ValueError, OSError):
            return  # Python could not import it either

    def _imported_from(self, module: str, statement: ast.ImportFrom) -> str:
        parts = module.split(".")
        above = parts[: len(parts) + (module in self._packages) - statement.level] if statement.level else []
        return ".".join([*above, *filter(None, [statement.module])])

    def _names_of(self, module: str) -> dict[str, Definition | str]:
        """What each is bound to: a definition, or the dotted name of something elsewhere."""
        if module in self._names:
            return self._names[module]
        names = self._names[module] = {}
        for statement in self._bodies.get(module, ()):
            match statement:
                case ast.FunctionDef() | ast.ClassDef():
                    names[statement.name] = Definition(module, statement)
                case ast.Import():
                    names |= {alias.asname: alias.name for alias in statement.names if alias.asname}
                case ast.ImportFrom(names=[ast.alias(name="*")]):
                    source = self._imported_from(module, statement)
                    names |= {name: f"{source}.{name}" for name in self._starred(source)}
                case ast.ImportFrom():
                    source = self._imported_from(module, statement)
                    names |= {alias.asname or alias.name: f"{source}.{alias.name}" for alias in statement.names}
        return names

    def _starred(self, module: str) -> list[str]:
        for statement in self._bodies.get(module, ()):
            if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "__all__":
                return list(_literal(statement.value) or self._names_of(module))
        return list(self._names_of(module))

    def find(self, module: str, dotted: str) -> Definition | str:
        """What that means in the module. What is not the library's own is given by its full name."""
        first, dot, rest = dotted.partition(".")
        found = self._names_of(module).get(first, first)
        if isinstance(found, Definition):
            return dotted if rest else found
        found, seen = found + dot + rest, set()
        while isinstance(found, str) and found not in seen:
            seen.add(found)
            source, _, name = found.rpartition(".")
            found = self._names_of(source).get(name, found)
        return found

    def lineage(self, definition: Definition) -> list[Definition | str]:
        """A class and its bases, the nearest first."""
        found: list[Definition | str] = [definition]
        for each in found:  # which grows
            if isinstance(each, Definition) and isinstance(each.node, ast.ClassDef):
                bases = [self.find(each.module, ast.unparse(base)) for base in each.node.bases]
                found += [base for base in bases if base not in found]
        return found

    def methods(self, definition: Definition, name: str) -> list[ast.FunctionDef]:
        """Of a class and its bases, the nearest first."""
        bodies = [each.node.body for each in self.lineage(definition) if isinstance(each, Definition)]
        return [node for body in bodies for node in body if isinstance(node, ast.FunctionDef) and node.name == name]

    @cached_property
    def exports(self) -> list[Export]:
        """Each public definition, from the package nearest the top that offers it, or else from its own module."""
        found: dict[Definition, Export] = {}
        for module in sorted(self._bodies, key=lambda module: (module.count("."), module not in self._packages)):
            for name in list(self._names_of(module)) if "._" not in f".{module}" else ():
                definition = self.find(module, name)
                if name.startswith("_") or not isinstance(definition, Definition):
                    continue
                if module == definition.module or definition.module.startswith(f"{module}."):
                    found.setdefault(definition, Export(module, name, definition))
        return list(found.values())

    def imports(self, package: str) -> bool:
        statements = [statement for body in self._bodies.values() for statement in body]
        named = [alias.name for each in statements if isinstance(each, ast.Import) for alias in each.names]
        named += [each.module or "" for each in statements if isinstance(each, ast.ImportFrom) and not each.level]
        return any(name.partition(".")[0] == package for name in named)
