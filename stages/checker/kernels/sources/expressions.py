"""Sizes written as arithmetic on names, such as `kv_heads * group` or `head / 2`. No torch here."""

import ast
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache

_OPERATORS: dict[type, Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


@cache
def _parse(expression: str) -> ast.expr:
    problem = ValueError(f"'{expression}' is not a size; write a name, a whole number, or + - * / of those")
    try:
        tree = ast.parse(expression.strip(), mode="eval").body
    except SyntaxError:
        raise problem from None
    for node in ast.walk(tree):
        is_number = isinstance(node, ast.Constant) and type(node.value) is int and node.value > 0
        if not is_number and not isinstance(node, (ast.Name, ast.Load, ast.BinOp, *_OPERATORS)):
            raise problem
    return tree


def names(expression: str) -> list[str]:
    """In the order written. Raises ValueError if this is not a size."""
    if expression.isidentifier():  # also `in` and the like, which Python would not parse
        return [expression]
    found = [node for node in ast.walk(_parse(expression)) if isinstance(node, ast.Name)]
    return [node.id for node in sorted(found, key=lambda node: node.col_offset)]


def evaluate(expression: str, sizes: Mapping[str, int]) -> Fraction:
    if expression.isidentifier():
        return Fraction(sizes[expression])
    try:
        return _value(_parse(expression), sizes)
    except ZeroDivisionError:
        return Fraction(0)


def _value(node: ast.expr, sizes: Mapping[str, int]) -> Fraction:
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_value(node.left, sizes), _value(node.right, sizes))
    return Fraction(sizes[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node))


def is_whole(expression: str, sizes: Mapping[str, int], least: int = 1) -> bool:
    value = evaluate(expression, sizes)
    return value >= least and value.denominator == 1
