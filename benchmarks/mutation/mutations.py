"""Mechanical mistakes. Each operator yields what may stand in the place of one node, and knows no subject."""

import ast
from collections.abc import Iterator

from .edits import Operator, Scope, changed, expression

_OTHER_OPERATOR = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mod,
    ast.Mod: ast.FloorDiv,
    ast.BitAnd: ast.BitOr,
}
_OPPOSITE = {ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.GtE: ast.LtE, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq}
_OTHER_BOUND = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
_OTHER_FUNCTION = {
    "sum": "mean",
    "mean": "sum",
    "amax": "amin",
    "max": "min",
    "maximum": "minimum",
    "sqrt": "rsqrt",
    "rsqrt": "sqrt",
    "sin": "cos",
    "cos": "sin",
    "exp": "exp2",
    "log": "log2",
    "tanh": "sigmoid",
}
_UNINITIALISED = {"zeros_like": "empty_like", "new_zeros": "new_empty", "new_ones": "new_empty"}
_IN_PLACE = {ast.Add: "add_", ast.Sub: "sub_", ast.Mult: "mul_", ast.Div: "div_"}


def dropped_mask(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    match node:
        case ast.Call(keywords=keywords) if any(keyword.arg == "mask" for keyword in keywords):
            yield changed(node, keywords=[keyword for keyword in keywords if keyword.arg not in ("mask", "other")])
        case ast.Call(func=ast.Attribute(attr="where"), args=[_, *branches]):
            yield from (branch for branch in branches if not isinstance(branch, ast.Constant))
        case ast.Call(func=ast.Attribute(attr="masked_fill" | "clamp", value=operand)):
            yield operand
        case ast.BinOp(op=ast.BitAnd(), left=left, right=right):
            yield from (left, right)


def dropped_term(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    match node:
        case ast.BinOp(op=ast.Add() | ast.Mult(), left=left, right=right):
            yield from (left, right)
        case ast.BinOp(op=ast.Sub() | ast.Div(), left=operand) | ast.UnaryOp(operand=operand):
            yield operand
        case ast.AugAssign(target=target, value=value):
            yield ast.Assign([target], value)


def dropped_step(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    match node:
        case ast.AugAssign() | ast.Expr(value=ast.Call()) | ast.Assign(targets=[ast.Subscript()]):
            yield ast.Pass()
        case ast.Call(func=ast.Attribute(attr="abs" | "sqrt" | "tanh" | "sigmoid"), args=[operand]):
            yield operand
        case ast.Call(func=ast.Attribute(attr="abs" | "flip" | "clone", value=operand)):
            yield operand


def dropped_contiguous(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    match node:
        case ast.Call(func=ast.Attribute(attr="contiguous", value=operand)):
            yield operand
        case ast.Call(func=ast.Attribute(attr="stride")):
            yield ast.Constant(1)


def off_by_one(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    match node:
        case ast.Compare(ops=[comparison]) if type(comparison) in _OTHER_BOUND:
            yield changed(node, ops=[_OTHER_BOUND[type(comparison)]()])
        case ast.Slice():
            for field in ("lower", "upper"):
                if bound := getattr(node, field):
                    yield from (changed(node, **{field: moved}) for moved in _neighbours(bound))
        case ast.Call(func=ast.Name(id="range" | "slice"), args=args):
            for at, bound in enumerate(args):
                yield from (changed(node, args=[*args[:at], moved, *args[at + 1 :]]) for moved in _neighbours(bound))
        case ast.Call(func=ast.Attribute(attr="cdiv"), args=args):
            yield expression("{} // {}", *args)
        case ast.Call(func=ast.Attribute(attr="arange" | "numel")):
            yield from _neighbours(node)


def _neighbours(node: ast.AST) -> list[ast.expr]:
    return [expression("{} + 1", node), expression("{} - 1", node)]


def swapped_operator(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    match node:
        case ast.BinOp(op=operator) | ast.AugAssign(op=operator) if type(operator) in _OTHER_OPERATOR:
            yield changed(node, op=_OTHER_OPERATOR[type(operator)]())
        case ast.Compare(ops=[comparison]) if type(comparison) in _OPPOSITE:
            yield changed(node, ops=[_OPPOSITE[type(comparison)]()])
        case ast.Call(func=ast.Attribute(attr=name) as function) if name in _OTHER_FUNCTION:
            yield changed(node, func=changed(function, attr=_OTHER_FUNCTION[name]))


def swapped_argument(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    """Neighbours of the same form change places, or a variable gives way to one with a similar name."""
    match node:
        case ast.Call(args=items) | ast.Tuple(elts=items):
            field = "args" if isinstance(node, ast.Call) else "elts"
            for at in range(len(items) - 1):
                if type(items[at]) is type(items[at + 1]):
                    yield changed(node, **{field: [*items[:at], items[at + 1], items[at], *items[at + 2 :]]})
        case ast.BinOp(op=ast.Sub() | ast.Div(), left=left, right=right):
            yield changed(node, left=right, right=left)
        case ast.Name(id=name, ctx=ast.Load()) if name in scope.variables:
            similar = [other for other in scope.variables if set(other.split("_")) & set(name.split("_"))]
            yield from (changed(node, id=other) for other in similar if other != name)


def changed_constant(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    match node:
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield ast.Constant(value - 1 if value else 1)
        case ast.Constant(value=float(value)):
            yield ast.Constant(value * 1.01 if value else 0.01)
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value="-inf")]):
            yield from (ast.Constant(0.0), expression("-1e4"))


def narrower_accumulator(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    match node:
        case ast.Attribute(attr="float32"):
            yield changed(node, attr="float16")
        case ast.Call(func=ast.Attribute(attr="float", value=operand)):
            yield operand


def ignored_option(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    """One use of an option, also as `ctx.option` or `group["option"]`, gets the default."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(value=str(name))):
            if isinstance(node.ctx, ast.Load) and name in scope.defaults:
                yield scope.defaults[name]


def uninitialised_buffer(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    if isinstance(node, ast.Attribute) and node.attr in _UNINITIALISED:
        yield changed(node, attr=_UNINITIALISED[node.attr])


def overwritten_operand(node: ast.AST, scope: Scope) -> Iterator[ast.AST]:
    match node:
        case ast.BinOp(left=ast.Name() | ast.Call(func=ast.Attribute(attr="float"))) if type(node.op) in _IN_PLACE:
            yield expression(f"{{}}.{_IN_PLACE[type(node.op)]}({{}})", node.left, node.right)


MUTATIONS: dict[str, Operator] = {
    operator.__name__.replace("_", " "): operator
    for operator in (
        dropped_mask,
        dropped_term,
        dropped_step,
        dropped_contiguous,
        off_by_one,
        swapped_operator,
        swapped_argument,
        changed_constant,
        narrower_accumulator,
        ignored_option,
        uninitialised_buffer,
        overwritten_operand,
    )
}
