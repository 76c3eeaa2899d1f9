"""The operators of `require` rules. They work in decimals, where 0.1 + 0.2 is 0.3 and a huge number costs no more."""

import ast
import math
import operator
from collections.abc import Callable
from decimal import ROUND_FLOOR, Decimal
from typing import Any

import simpleeval


def _decimal(value: Any) -> Decimal:
    return Decimal(value if isinstance(value, (int, Decimal)) else repr(float(value)))


def _rounded(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return list(map(_rounded, value))
    return float(value) if isinstance(value, Decimal) else value


def _quotient(a: Decimal, b: Decimal) -> Decimal:
    return (a / b).to_integral_value(ROUND_FLOOR)


def _on(convert: Callable[[Any], Any], operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: operation(convert(a), convert(b))


OPERATORS: dict[type[ast.AST], Any] = {
    ast.Add: _on(_decimal, operator.add),
    ast.Sub: _on(_decimal, operator.sub),
    ast.Mult: _on(_decimal, operator.mul),
    ast.Div: _on(_decimal, operator.truediv),
    ast.FloorDiv: _on(_decimal, _quotient),
    ast.Mod: _on(_decimal, lambda a, b: a - b * _quotient(a, b)),
    ast.Pow: math.pow,
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    **{
        node: _on(_rounded, simpleeval.DEFAULT_OPERATORS[node])
        for node in (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn)
    },
}
