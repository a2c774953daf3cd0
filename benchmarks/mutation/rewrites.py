"""Mechanical changes that preserve the mathematics, and so must raise no alarm."""

import ast
import math
import random
from collections.abc import Iterator

from .edits import Operator, Scope, changed, edits_of, expression, shuffled

# A full run of the checker is costly, so each rewrite holds several edits.
EDITS_PER_REWRITE = 5

_SAME_FUNCTION = {
    "exp": f"{{0}}.exp2({{1}} * {math.log2(math.e)})",
    "log": f"{{0}}.log2({{1}}) * {math.log(2)}",
    "rsqrt": "1.0 / {0}.sqrt({1})",
    "sigmoid": "1.0 / (1.0 + {0}.exp(-{1}))",
}


def commuted(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    match node:
        case ast.BinOp(op=ast.Add() | ast.Mult(), left=left, right=right):
            yield changed(node, left=right, right=left)


def reassociated(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    match node:
        case ast.BinOp(op=ast.Add() | ast.Mult(), left=ast.BinOp() as inner) if type(inner.op) is type(node.op):
            yield changed(node, left=inner.left, right=changed(node, left=inner.right))


def inverted(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    match node:
        case ast.BinOp(op=ast.Div(), left=left, right=right):
            yield expression("{} * (1.0 / {})", left, right)
        case ast.BinOp(op=ast.Sub(), left=left, right=right):
            yield expression("{} + -{}", left, right)


def other_function(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    match node:
        case ast.Call(func=ast.Attribute(value=library, attr=name), args=[operand]) if name in _SAME_FUNCTION:
            yield expression(_SAME_FUNCTION[name], library, operand)


def wider_accumulator(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    match node:
        case ast.Attribute(attr="float32"):
            yield changed(node, attr="float64")
        case ast.Attribute(attr="float"):
            yield changed(node, attr="double")


REWRITES: dict[str, Operator] = {
    operator.__name__: operator for operator in (commuted, reassociated, inverted, other_function, wider_accumulator)
}


def with_block_scaled(source: str, factor: float) -> str:
    tree = ast.parse(source)
    for node in tree.body:
        match node:
            case ast.Assign(targets=[ast.Name(id="BLOCK")], value=ast.Constant(value=int(size))):
                node.value = ast.Constant(int(size * factor))
    return ast.unparse(tree)


def rewritten(source: str, kind: str, rng: random.Random) -> str:
    operators = dict(REWRITES)
    if kind == "optimizer":
        # load_state_dict rounds a state to its parameter's dtype, so a wider one really does not resume exactly.
        del operators["wider_accumulator"]
    source = with_block_scaled(source, rng.choice([0.5, 2]))
    for _ in range(EDITS_PER_REWRITE):
        source = shuffled(edits_of(source, operators), rng)[0].source()
    return source
