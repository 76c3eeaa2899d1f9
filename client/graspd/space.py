"""The search space: parameter types, the values each allows, and the `when` tree."""

import graphlib
import json
import math
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from graspd import limits
from graspd.fields import Flag, Integer, Model, Name, Number, Positive, Scalar, Value, keyword


def identity(value: Value) -> tuple[bool, Value]:
    """A key under which `true` is not 1, though 2 is 2.0, as in JSON."""
    return isinstance(value, bool), value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Values = Annotated[list[Scalar], Field(min_length=1, max_length=limits.CHOICES, fail_fast=True)]


class _Parameter(Model):
    when: dict[Name, Annotated[Values, BeforeValidator(_listed, json_schema_input_type=Values | Value)]] = Field(
        default_factory=dict,
        fail_fast=True,
        description="Active only while each named parameter has one of the listed values.",
    )
    default: Scalar = Field(None, description="Its value in the baseline trial, and in trials older than it.")

    @property
    def has_default(self) -> bool:
        return "default" in self.model_fields_set

    @property
    def size(self) -> int | None:
        """How many values it can take; None for no end."""
        return None

    def canonical(self, value: Value) -> Value:
        """`value` as this parameter spells it. Raises ValueError if it is not one of its values."""
        raise NotImplementedError

    def _check(self) -> None:
        raise NotImplementedError

    def is_active(self, params: Mapping[str, Value]) -> bool:
        return all(
            parent in params and identity(params[parent]) in map(identity, values)
            for parent, values in self.when.items()
        )

    @model_validator(mode="after")
    def _validate(self) -> Self:
        self._check()
        if self.has_default:
            try:
                self.default = self.canonical(self.default)
            except ValueError as error:
                raise ValueError(f"default: {error}") from None
        return self

    @model_serializer(mode="wrap")
    def _without_unset_default(self, serialize: SerializerFunctionWrapHandler) -> Any:
        # null is a legal default, so an absent one has to stay absent.
        fields = serialize(self)
        if not self.has_default:
            fields.pop("default", None)
        return fields


def _number(value: Value) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"{json.dumps(value)} is not a number")
    return value


def stepped(start: float, step: float, index: int) -> float:
    """start + index·step in decimal, so that 0.1 + 0.2 is 0.3."""
    return float(Decimal(repr(start)) + index * Decimal(repr(step)))


@lru_cache(4096)  # an import meets the same few values again and again, and decimals are slow
def _on_step(value: float, start: float, step: float) -> float:
    steps = (value - start) / step
    if not math.isfinite(steps) or abs(steps - round(steps)) > 1e-9 + 1e-15 * abs(steps):
        raise ValueError(f"{value} is not {start} plus a multiple of {step}")
    return stepped(start, step, round(steps))


class _Range(_Parameter):
    low: Number
    high: Number
    log: Flag = False
    step: Positive | None = None

    @cached_property
    def size(self) -> int | None:
        if self.step is None:
            return 1 if self.low == self.high else None
        return int((Decimal(repr(self.high)) - Decimal(repr(self.low))) / Decimal(repr(self.step))) + 1

    def canonical(self, value: Value) -> float:
        if type(value) is float and self.step is None and self.low <= value <= self.high:
            return value
        number = _number(value)
        if self.step is not None:
            number = _on_step(number, self.low, self.step)
        if not self.low <= number <= self.high:
            raise ValueError(f"{value} is outside {self.low} to {self.high}")
        return float(number)

    def _check(self) -> None:
        if self.low > self.high:
            raise ValueError(f"low ({self.low}) is above high ({self.high})")
        if self.log and self.low <= 0:
            raise ValueError(f"a log scale needs low above 0, not {self.low}")
        if not math.isfinite(self.high - self.low):
            raise ValueError("the range is too wide for a 64-bit float")
        if self.step is not None and max(abs(self.low), abs(self.high)) / self.step > limits.INTEGER:
            raise ValueError(f"step ({self.step}) is too fine for a 64-bit float in this range")


class FloatParameter(_Range):
    """A number from `low` to `high`. With `step`, steps start at `low`."""

    type: Literal["float"]


class IntParameter(_Range):
    """An integer from `low` to `high`, both included."""

    type: Literal["int"]
    low: Integer
    high: Integer
    step: Annotated[Integer, Field(gt=0)] = 1

    def canonical(self, value: Value) -> int:
        if type(value) is int and self.low <= value <= self.high and not (value - self.low) % self.step:
            return value
        return int(super().canonical(value))


class NormalParameter(_Parameter):
    """An unbounded number. With `log`, `mean` and `std` are those of its natural logarithm. Steps start at 0."""

    type: Literal["normal"]
    mean: Number = 0.0
    std: Positive = 1.0
    log: Flag = False
    step: Positive | None = None

    def canonical(self, value: Value) -> float:
        number = _number(value)
        if self.log and number <= 0:
            raise ValueError(f"{value} is not above 0, as a log scale needs")
        return float(number) if self.step is None else _on_step(number, 0.0, self.step)

    def _check(self) -> None:
        if abs(self.mean) + 10 * self.std > (700 if self.log else 1e300):
            raise ValueError("mean and std give values too large for a 64-bit float")
        reach = math.exp(self.mean + 5 * self.std) if self.log else abs(self.mean) + 5 * self.std
        if self.step is not None and reach / self.step > limits.INTEGER:
            raise ValueError(f"step ({self.step}) is too fine for a 64-bit float at this mean and std")


class _Listed(_Parameter):
    values: Values

    @property
    def size(self) -> int:
        return len(self.values)

    @cached_property
    def positions(self) -> dict[tuple[bool, Value], int]:
        """Each value's index, by its `identity`."""
        return {identity(value): index for index, value in enumerate(self.values)}

    def canonical(self, value: Value) -> Value:
        if (position := self.positions.get(identity(value))) is None:
            given, listed = (json.dumps(each, ensure_ascii=False)[:200] for each in (value, self.values))
            raise ValueError(f"{given} is not one of {listed}")
        return self.values[position]

    def _check(self) -> None:
        for index, value in enumerate(self.values):
            if self.positions[identity(value)] != index:
                raise ValueError(f"values lists {json.dumps(value)} twice")


class OrdinalParameter(_Listed):
    """One of `values`, where neighbours are alike."""

    type: Literal["ordinal"]


class ChoiceParameter(_Listed):
    """One of `values`, in no order. `weights` are prior odds."""

    type: Literal["choice"]
    weights: Annotated[list[Annotated[Positive, Field(le=1e100)]], Field(fail_fast=True)] | None = None

    def _check(self) -> None:
        super()._check()
        if self.weights is not None and len(self.weights) != len(self.values):
            raise ValueError(f"{len(self.values)} values need as many weights, not {len(self.weights)}")


def _typed(value: Any) -> Any:
    return {**value, "type": keyword(value["type"])} if isinstance(value, dict) and "type" in value else value


Parameter = Annotated[
    FloatParameter | IntParameter | NormalParameter | OrdinalParameter | ChoiceParameter,
    Field(discriminator="type"),
    BeforeValidator(_typed),
]
Space = dict[str, Parameter]


def parents_first(space: Space) -> list[str]:
    """The parameters' names, each after those that its `when` names."""
    try:
        return list(graphlib.TopologicalSorter({name: space[name].when for name in space}).static_order())
    except graphlib.CycleError as error:
        raise ValueError(f"`when` forms a cycle: {' -> '.join(error.args[1])}") from None


def check_tree(space: Space) -> Space:
    for name, parameter in space.items():
        for parent, values in parameter.when.items():
            if parent not in space:
                raise ValueError(f"{name}: `when` names {parent}, which is not a parameter")
            if space[parent].size is None:
                raise ValueError(f"{name}: `when` names {parent}, which has no finite set of values")
            try:
                values[:] = [space[parent].canonical(value) for value in values]
            except ValueError as error:
                raise ValueError(f"{name}: `when` on {parent}: {error}") from None
    parents_first(space)
    return space
