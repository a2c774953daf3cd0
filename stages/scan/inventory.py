"""The kernels that a package defines, read from its source without importing it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

_OPERATOR_DECORATORS = ("custom_op", "triton_op")
# By the end of a decorator's full name, as a package may import these through a module of its own.
_LANGUAGES = {
    "Triton": ("triton.jit", "gluon.jit"),
    "Helion": ("helion.kernel", "helion.jit"),
    "TileLang": ("tilelang.jit", "tilelang.lazy_jit", "tilelang.language.prim_func"),
    "CuTe": ("cute.kernel",),
    "cuTile": ("cuda.tile.kernel",),
}


@dataclass
class Inventory:
    """Full names, as the recorder gives them."""

    triton_kernels: set[str] = field(default_factory=set)
    #: The language of each kernel whose launches the recorder cannot see.
    other_kernels: dict[str, str] = field(default_factory=dict)
    autograd_functions: set[str] = field(default_factory=set)
    operators: set[str] = field(default_factory=set)
    #: Compiled modules, whose own functions the recorder cannot see either.
    extensions: set[str] = field(default_factory=set)

    @property
    def names(self) -> set[str]:
        return self.triton_kernels | self.autograd_functions | self.operators

    @property
    def modules(self) -> list[str]:
        names = (*self.triton_kernels, *self.other_kernels, *self.autograd_functions)
        return sorted({name.rpartition(".")[0] for name in names})


def read(origins: dict[str, Path]) -> Inventory:
    """`origins` gives each package's folder, or a module's file."""
    found = Inventory(extensions=set(_extensions(origins)))
    inlined: set[str] = set()
    bases: dict[str, list[str]] = {}
    for module, tree in _trees(origins):
        imported = _imported_names(tree)
        for node in _definitions(tree, imported):
            if isinstance(node, ast.ClassDef):
                bases[f"{module}.{node.name}"] = [ast.unparse(base) for base in node.bases]
            elif (language := _language(node, imported)) == "Triton":
                found.triton_kernels.add(f"{module}.{node.name}")
                inlined |= _names_used(node)
            elif language:
                found.other_kernels[f"{module}.{node.name}"] = language
            else:
                found.operators.update(_operator_names(node))
    # What another kernel calls is compiled into it, and is never launched.
    found.triton_kernels = {name for name in found.triton_kernels if _last(name) not in inlined}
    found.autograd_functions = _concrete_functions(bases)
    return found


def _last(dotted: str) -> str:
    return dotted.rpartition(".")[2]


def _extensions(origins: dict[str, Path]) -> Iterator[str]:
    for package, origin in origins.items():
        for file in origin.rglob("*.so") if origin.is_dir() else ():
            yield ".".join([package, *file.relative_to(origin).parts[:-1], file.name.partition(".")[0]])


def _trees(origins: dict[str, Path]) -> Iterator[tuple[str, ast.Module]]:
    for package, origin in origins.items():
        for file in sorted(origin.rglob("*.py")) if origin.is_dir() else [origin]:
            inner = file.relative_to(origin).with_suffix("").parts if origin.is_dir() else ()
            try:
                source = file.read_bytes()
                if any(word in source for word in (b"jit", b"Function", b"_op", b"kernel", b"prim_func")):
                    yield ".".join([package, *inner]).removesuffix(".__init__"), ast.parse(source)
            except (OSError, SyntaxError, ValueError):
                continue  # an extension module, or a file that nothing could import either


def _definitions(node: ast.AST, imported: dict[str, str]) -> Iterator[ast.FunctionDef | ast.ClassDef]:
    """Also those under an `if` or inside a function, unless that is a kernel."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield child
        is_kernel = isinstance(child, ast.FunctionDef) and _language(child, imported)
        if not isinstance(child, ast.expr) and not is_kernel:
            yield from _definitions(child, imported)


def _imported_names(tree: ast.Module) -> dict[str, str]:
    """The full name behind each name that an import binds."""
    names: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom):
            names |= {alias.asname or alias.name: f"{node.module or ''}.{alias.name}" for alias in node.names}
    return names


def _language(function: ast.FunctionDef, imported: dict[str, str]) -> str | None:
    for decorator in function.decorator_list:
        first, *rest = ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator).split(".")
        full_name = ".".join(["", imported.get(first, first), *rest])
        for language, endings in _LANGUAGES.items():
            if any(full_name.endswith(f".{ending}") for ending in endings):
                return language
        if _last(full_name) == "jit" and "tl" in _names_used(function):  # under a name of the package's own
            return "Triton"
    return None


def _names_used(function: ast.FunctionDef) -> set[str]:
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def _operator_names(function: ast.FunctionDef) -> Iterator[str]:
    for decorator in function.decorator_list:
        if isinstance(decorator, ast.Call) and _last(ast.unparse(decorator.func)) in _OPERATOR_DECORATORS:
            first = decorator.args[0] if decorator.args else None
            if isinstance(first, ast.Constant):
                yield str(first.value).replace("::", ".")


def _concrete_functions(bases: dict[str, list[str]]) -> set[str]:
    """Subclasses of autograd.Function, less those that only serve as a base."""
    functions = {
        name
        for name, parents in bases.items()
        if any(parent == "Function" or parent.endswith("autograd.Function") for parent in parents)
    }
    used_as_base: set[str] = set()
    while True:
        known = {_last(name) for name in functions}
        children = {name for name, parents in bases.items() if known & set(map(_last, parents))} - functions
        if not children:
            return {name for name in functions if _last(name) not in used_as_base}
        used_as_base |= {_last(parent) for name in children for parent in bases[name]} - set(map(_last, children))
        functions |= children
