"""`require` rules on params, and `constraints` on reported metrics."""

import ast
import math
import operator
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import simpleeval

from graspd.fields import Value

_FUNCTIONS = {"abs": abs, "min": min, "max": max, "sqrt": math.sqrt, "log": math.log, "log2": math.log2}
_CONSTANTS = {"true": True, "false": False, "null": None}
# Arithmetic is done in floats, whose cost does not grow with their size.
_OPERATORS: dict[type[ast.AST], Any] = {
    ast.Add: lambda a, b: float(a) + float(b),
    ast.Sub: lambda a, b: float(a) - float(b),
    ast.Mult: lambda a, b: float(a) * float(b),
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: lambda a, b: float(a) % float(b),
    ast.Pow: math.pow,
    **{
        node: simpleeval.DEFAULT_OPERATORS[node]
        for node in (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn, ast.Not, ast.USub)
    },
}
_SYNTAX = (
    *(ast.BoolOp, ast.And, ast.Or, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Call),
    *(ast.Name, ast.Attribute, ast.Constant, ast.List, ast.Tuple, ast.Load, *_OPERATORS),
)
_MAX_NODES = 200


class _DottedNames(ast.NodeTransformer):
    """`model.layers` is one parameter's name, never an attribute."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.Name:
        return ast.Name(ast.unparse(node), ast.Load())


class Rule:
    """A `require` expression. Where it reads an inactive parameter it does not apply."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, MemoryError, RecursionError):
            raise ValueError(f"{text!r} is not an expression such as 'batch * layers <= 256'") from None
        nodes = list(ast.walk(tree))
        if len(nodes) > _MAX_NODES:
            raise ValueError(f"{text[:40]!r}… is too long; split it into several rules")
        for node in nodes:
            if not isinstance(node, _SYNTAX):
                raise ValueError(f"{text!r} uses {type(node).__name__}, which rules do not allow")
            if isinstance(node, ast.Call) and ast.unparse(node.func) not in _FUNCTIONS:
                raise ValueError(f"{text!r} calls {ast.unparse(node.func)}; rules may call {', '.join(_FUNCTIONS)}")
        self._tree = _DottedNames().visit(tree)
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        read = {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name) and node not in called}
        self.names = read - _CONSTANTS.keys()
        self._evaluator = simpleeval.EvalWithCompoundTypes(_OPERATORS, dict(_FUNCTIONS))

    def holds(self, params: Mapping[str, Value]) -> bool:
        """False too where the expression has no value, as in a division by zero. One thread at a time."""
        self._evaluator.names = {**_CONSTANTS, **params}
        try:
            return bool(self._evaluator.eval(self.text, self._tree))
        except simpleeval.NameNotDefined:
            return True
        except (ArithmeticError, TypeError, ValueError):
            return False


@dataclass(frozen=True)
class Constraint:
    """A bound on a reported metric, such as `latency_ms <= 20`."""

    metric: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Constraint":
        match = re.fullmatch(r"([^<>=]+)([<>]=?) *([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)", text.strip())
        if not match or not math.isfinite(float(match[3])):
            raise ValueError(f"{text!r} is not a metric, one of < <= > >= and a number, such as 'latency_ms <= 20'")
        return cls(match[1].strip(), match[2], float(match[3]))

    def excess(self, value: float) -> float:
        """How far `value` lies past the bound; negative on the allowed side."""
        return value - self.bound if self.comparison[0] == "<" else self.bound - value

    def holds(self, value: float) -> bool:
        return self.excess(value) <= 0 if "=" in self.comparison else self.excess(value) < 0
