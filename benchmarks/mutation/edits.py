"""Finding the places in a subject where an operator applies, and making one edit."""

import ast
import copy
import itertools
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Scope:
    """The variables of the enclosing function, and the default of each of the candidate's options."""

    variables: list[str]
    defaults: Mapping[str, ast.expr]


Operator = Callable[[ast.AST, Scope], Iterator[ast.AST]]


@dataclass(frozen=True)
class Edit:
    operator: str
    tree: ast.Module
    old: ast.AST
    new: ast.AST

    def source(self) -> str:
        # deepcopy takes the memo's entry for the copy of a node, which puts the new one in its place.
        return ast.unparse(ast.fix_missing_locations(copy.deepcopy(self.tree, {id(self.old): self.new})))


def changed(node: ast.AST, **fields: Any) -> Any:
    other = copy.copy(node)
    vars(other).update(fields)
    return other


def expression(template: str, *operands: ast.AST) -> ast.expr:
    return ast.parse(template.format(*(f"({ast.unparse(each)})" for each in operands)), mode="eval").body


def _variables(function: ast.FunctionDef) -> list[str]:
    assigned = [node.id for node in ast.walk(function) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store]
    return sorted({*assigned, *(argument.arg for argument in function.args.args)})


def edits_of(source: str, operators: Mapping[str, Operator]) -> list[Edit]:
    """Every edit to the body of a function or method, other than the reference."""
    tree = ast.parse(source)
    members = [member for node in tree.body for member in (node.body if isinstance(node, ast.ClassDef) else [node])]
    functions = [member for member in members if isinstance(member, ast.FunctionDef) and member.name != "reference"]
    (signature,) = (function.args for function in functions if function.name == "candidate")
    options = [argument.arg for argument in signature.args[len(signature.args) - len(signature.defaults) :]]
    defaults = dict(zip(options, signature.defaults, strict=True))
    edits = []
    for function in functions:
        scope = Scope(_variables(function), defaults)
        for node in itertools.chain.from_iterable(map(ast.walk, function.body)):
            edits += [Edit(name, tree, node, new) for name, apply in operators.items() for new in apply(node, scope)]
    return edits


def shuffled(edits: list[Edit], rng: random.Random) -> list[Edit]:
    """The operators take turns, or those that apply almost everywhere would crowd out the rest."""
    by_operator: dict[str, list[Edit]] = {}
    for edit in rng.sample(edits, len(edits)):
        by_operator.setdefault(edit.operator, []).append(edit)
    queues = rng.sample(list(by_operator.values()), len(by_operator))
    return [edit for turn in itertools.zip_longest(*queues) for edit in turn if edit]
