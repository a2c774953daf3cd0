"""A kernel library's audit, filled in from the operations that it exports."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import indent

from ...base.errors import UserError
from .draft import Draft, filled, letters
from .library import Argument, Definition, Export, Library, arguments
from .operations import OPERATIONS, SETTINGS, Operation, elementwise

_MOST_UNKNOWN = 6
_AFFIXES = "triton|fused|fast|flash|cuda|custom|my|autograd|function|func|fn|op"
# In such a module, a usual name is a plain twin of the kernel, or takes quantised tensors.
_OTHER_MEANING = re.compile(r"reference|\bref\b|naive|quant|int\d|fp\d")
_INTERPRETER = """
# Runs Triton on a CPU, where bf16 is computed wrongly. On a GPU, delete this line, `device` and each `dtypes`.
env: {TRITON_INTERPRET: 1}"""
_TESTS = "  - name: pytest\n    timeout: 15m"
_GPU_TESTS = """\
  # On a GPU, also run its tests, and scan the other kernels that they reach.
  # - name: pytest
  # - name: scan"""


@dataclass(frozen=True)
class _Kernel:
    name: str
    operation: Operation
    export: Export
    #: The adapter's expression.
    call: str


def _signature(library: Library, export: Export) -> list[Argument] | None:
    """Of a plain function or an autograd.Function."""
    node = export.definition.node
    if isinstance(node, ast.FunctionDef):
        is_kernel = any(re.match(r"[\w.]*\b(jit|autotune)\b", ast.unparse(each)) for each in node.decorator_list)
        return None if is_kernel else arguments(node)
    forwards = library.methods(export.definition, "forward")
    if not (forwards and _is_autograd_function(library, export.definition)):
        return None
    return arguments(forwards[0])[0 if library.methods(export.definition, "setup_context") else 1 :]


def _is_autograd_function(library: Library, definition: Definition) -> bool:
    bases = [base for base in library.lineage(definition) if isinstance(base, str)]
    return any(base.startswith("torch.autograd") and base.endswith("Function") for base in bases)


def _call(export: Export, given: list[Argument], operation: Operation) -> str | None:
    """None if the operation's values do not fit these arguments."""
    is_class = isinstance(export.definition.node, ast.ClassDef)
    unused, passed = dict(operation.values), []
    for argument in given:
        name = argument.name.lower()
        pattern = next((pattern for pattern in [*unused, *SETTINGS] if re.fullmatch(pattern, name)), None)
        if pattern:
            value = unused.pop(pattern) if pattern in unused else SETTINGS[pattern]
        elif argument.is_required and name not in ("weight", "bias"):
            return None
        elif argument.is_required or is_class:  # `apply` takes no keywords
            value = repr(argument.default)
        else:
            continue
        passed.append(value if is_class or argument.is_positional_only else f"{argument.name}={value}")
    if unused or ("reduction='none'" in (operation.reference or "") and "reduction" not in [e.name for e in given]):
        return None
    return f"{export.name}{'.apply' if is_class else ''}({', '.join(passed)})"


def _has_backward(library: Library, definition: Definition) -> bool:
    """Whether it leads to an autograd.Function."""
    reached = [definition]
    for each in reached:  # which grows
        if _is_autograd_function(library, each):
            return True
        names = [node.id for node in ast.walk(each.node) if isinstance(node, ast.Name)]
        found = dict.fromkeys(library.find(each.module, name) for name in names)
        reached += [other for other in found if isinstance(other, Definition) and other not in reached]
    return False


def _kernels(library: Library, package: str) -> list[_Kernel]:
    """Those that the template can call: one for each operation, with a backward pass if there is such a one."""
    affix = "|".join([*map(re.escape, re.findall(r"[a-z0-9]+", package.lower())), _AFFIXES])
    exports = [export for export in library.exports if not _OTHER_MEANING.search(export.definition.module)]
    signatures = {export: given for export in exports if (given := _signature(library, export))}

    def fitting(operation: Operation) -> Iterator[tuple[Export, str]]:
        for export, given in signatures.items():
            is_named = re.fullmatch(f"({affix})*({operation.spelled})({affix})*", letters(export.name))
            if is_named and (call := _call(export, given, operation)):
                yield export, call

    found = []
    for name, operation in OPERATIONS.items():
        if fits := list(fitting(operation)):
            export, call = max(fits, key=lambda fit: _has_backward(library, fit[0].definition))
            found.append(_Kernel(name, operation, export, call))
    if found:
        return found
    unknown = elementwise(".*", None)  # any function of one tensor can be held against itself
    by_name = {export.name.lower(): (export, call) for export, call in fitting(unknown)}
    return [_Kernel(name, unknown, *fit) for name, fit in by_name.items()][:_MOST_UNKNOWN]


def _adapter(kernels: list[_Kernel]) -> str:
    imports = sorted({f"from {kernel.export.module} import {kernel.export.name}" for kernel in kernels})
    functions = []
    for kernel in kernels:
        head = ", ".join([*kernel.operation.inputs, *(["eps=1e-5"] if kernel.operation.has_eps else [])])
        functions.append(f"def {kernel.name}_candidate({head}):\n    return {kernel.call}")
        if reference := kernel.operation.reference:
            functions.append(f"def {kernel.name}_reference({head}):\n    return {reference}")
    imports += ["from torch.nn import functional"] if any("functional." in each for each in functions) else []
    about = '"""Each kernel as a plain function, with its reference. Both were guessed from names: read them."""'
    return "\n\n\n".join([about + "\n\n" + "\n".join(imports), *functions]) + "\n"


def _entry(library: Library, kernel: _Kernel, has_triton: bool) -> str:
    inputs = ", ".join(f"{name}: {described}" for name, (described, _) in kernel.operation.inputs.items())
    lines = [f"candidate: adapter.py:{kernel.name}_candidate"]
    if kernel.operation.reference:
        lines.append(f"reference: adapter.py:{kernel.name}_reference")
    else:
        lines.append("# With no `reference`, it is held only against itself.")
    lines.append(f"inputs: {{{inputs}}}")
    if has_triton:
        lines.append("dtypes: [fp32, fp16]")
        if not _has_backward(library, kernel.export.definition):
            lines.append("backward: false  # no autograd.Function was found behind it")
    return f"{kernel.name}:\n" + indent("\n".join(lines), "  ")


def _claim(kernel: _Kernel) -> str:
    claim = "equals plain PyTorch" if kernel.operation.reference else "agrees with itself"
    return f'  - {{claim: {kernel.name} {claim}, stage: equivalence, checks: "*ward/{kernel.name}/*"}}'


def draft(library: Library, name: str, upstream: str) -> Draft:
    kernels = _kernels(library, name)
    if not kernels:
        raise UserError(
            f"{name} exports no function whose arguments the template can guess; "
            "`jobrunner scan` takes them from its tests, or from a script of yours"
        )
    has_triton = library.imports("triton")
    audited = ", ".join(kernel.export.name for kernel in kernels)
    remarks = (f"It audits {audited}.", "Add other kernels in the same way, or let `jobrunner scan` find them.")
    job = filled(
        "kernels",
        name=name,
        upstream=upstream,
        interpreter=_INTERPRETER if has_triton else "",
        device="\n      device: cpu" if has_triton else "",
        claims="\n".join(map(_claim, kernels)),
        tests=_GPU_TESTS if has_triton else _TESTS,
        kernels=indent("\n".join(_entry(library, kernel, has_triton) for kernel in kernels), " " * 8),
    )
    return Draft(job, _adapter(kernels), remarks)
