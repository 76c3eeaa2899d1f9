"""`require` rules on params, and `constraints` on reported metrics."""

import ast
import copy
import math
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import simpleeval

from graspd.fields import Value
from graspd.operators import OPERATORS

_FUNCTIONS = {each.__name__: each for each in (abs, min, max, math.sqrt, math.log, math.log2, math.log10)}
_CONSTANTS = {"true": True, "false": False, "null": None}
_SYNTAX = (
    *(ast.BoolOp, ast.And, ast.Or, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Call),
    *(ast.Name, ast.Attribute, ast.Constant, ast.List, ast.Tuple, ast.Load, *OPERATORS),
)
_MAX_NODES = 200


class _Names(ast.NodeTransformer):
    """Reads the names that Python would not take for one: `model.layers`, and any in backticks."""

    def __init__(self) -> None:
        self._quoted: dict[str, str] = {}

    def disguise(self, text: str) -> str:
        def stand_in(match: re.Match[str]) -> str:
            if match[1] is None:  # text, in which a backtick means nothing
                return match[0]
            self._quoted[alias := f"__quoted{len(self._quoted)}__"] = match[1]
            return alias

        return re.sub(r"""'[^']*'|"[^"]*"|`([^`]+)`""", stand_in, text)

    def visit_Name(self, node: ast.Name) -> ast.Name:
        return ast.Name(self._quoted[node.id], ast.Load()) if node.id in self._quoted else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.Name:
        return ast.Name(ast.unparse(node), ast.Load())


class Rule:
    """A `require` expression. Where it reads an inactive parameter it does not apply."""

    def __init__(self, text: str) -> None:
        self.text, names = text, _Names()
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(names.disguise(text.strip()), mode="eval").body
        except (SyntaxError, ValueError, MemoryError, RecursionError):
            example = "'batch * layers <= 256' or '`lambda` < 1'"
            raise ValueError(f"{text!r} is not an expression such as {example}") from None
        if isinstance(tree, ast.BinOp):
            raise ValueError(f"{text!r} is a number; a rule compares it with another, as in 'width % 8 == 0'")
        nodes = list(ast.walk(tree))
        if len(nodes) > _MAX_NODES:
            raise ValueError(f"{text[:40]!r}… is too long; split it into several rules")
        for node in nodes:
            if not isinstance(node, _SYNTAX):
                raise ValueError(f"{text!r} uses {type(node).__name__}, which rules do not allow")
            if isinstance(node, ast.Call) and ast.unparse(node.func) not in _FUNCTIONS:
                raise ValueError(f"{text!r} calls {ast.unparse(node.func)}; rules may call {', '.join(_FUNCTIONS)}")
        self._tree = names.visit(tree)
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        read = {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name) and node not in called}
        self.names = read - _CONSTANTS.keys()
        self._evaluator = simpleeval.EvalWithCompoundTypes(OPERATORS, dict(_FUNCTIONS))

    def exact_parts(self) -> list["Rule"]:
        """Those of its conditions, if `and` joins several, that may ask for particular values and not only a range."""
        tree = self._tree
        parts = tree.values if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And) else [tree]
        exact = [part for part in parts if any(isinstance(node, ast.Eq | ast.Mod | ast.In) for node in ast.walk(part))]
        return [self._part(tree) for tree in exact]

    def matches(self) -> Iterator[tuple[str, Any]]:
        """Each parameter that it tests for a value as written, with that value."""
        for node in ast.walk(self._tree):
            match node:
                case ast.Compare(ast.Name(name), [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()], [right]):
                    values = right.elts if isinstance(right, ast.List | ast.Tuple) else [right]
                    yield from ((name, each.value) for each in values if isinstance(each, ast.Constant))

    def _part(self, tree: ast.expr) -> "Rule":
        part = copy.copy(self)
        part._tree, part.names = tree, {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} & self.names
        return part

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
