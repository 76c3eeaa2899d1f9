"""One parameter as an axis.

A *code* is a float that names a value exactly: the value itself on a continuous axis, and its index on
any other. The number that a code stands for is origin + step·code.
"""

import itertools
import math
from collections.abc import Iterable

from graspd.fields import Value
from graspd.space import (
    ChoiceParameter,
    FloatParameter,
    IntParameter,
    NormalParameter,
    OrdinalParameter,
    Parameter,
    identity,
    stepped,
)

INACTIVE = math.inf
UNKNOWN = -math.inf  # a value that the parameter does not have, or no longer has


class Axis:
    """`start` and `end` are the numbers, after any logarithm, at which the unit interval begins and ends."""

    origin, step = 0.0, 1.0
    first, last = -math.inf, math.inf  # the range of codes
    start, end = 0.0, 1.0
    discrete = log = normal = choice = False

    def code(self, value: Value) -> float:
        if type(value) is not float and type(value) is not int:
            return UNKNOWN
        if not self.discrete:
            return value + 0.0  # which also turns -0.0 into 0.0
        index = (value - self.origin) / self.step
        if not math.isfinite(index):
            return UNKNOWN
        return float(round(index)) if abs(index - round(index)) < 1e-9 + 1e-15 * abs(index) else index

    def value(self, code: float) -> Value:
        return stepped(self.origin, self.step, int(code)) if self.discrete else code

    def codes(self) -> Iterable[float]:
        """Every code of a discrete axis."""
        return map(float, range(int(self.first), int(self.last) + 1))


class RangeAxis(Axis):
    def __init__(self, parameter: FloatParameter | IntParameter) -> None:
        self.log = parameter.log
        self.start, self.end = self.first, self.last = parameter.low, parameter.high
        if parameter.size is not None:
            self.discrete = True
            self.origin, self.step = parameter.low, parameter.step or abs(parameter.low) or 1.0
            self.first, self.last = 0, parameter.size - 1
            # Half a step beyond each end gives the end values their fair share.
            self.start, self.end = self.origin - self.step / 2, self.origin + self.step * (self.last + 0.5)
        if self.log:
            self.start, self.end = math.log(max(self.start, parameter.low / 2)), math.log(self.end)


class IntAxis(RangeAxis):
    def value(self, code: float) -> int:
        return int(self.origin) + int(self.step) * int(code)


class NormalAxis(Axis):
    """The unit interval is the normal's quantile; `start` and `end` are the mean and one deviation above it."""

    normal = True

    def __init__(self, parameter: NormalParameter) -> None:
        self.log, self.discrete, self.step = parameter.log, parameter.step is not None, parameter.step or 1.0
        self.start, self.end = parameter.mean, parameter.mean + parameter.std
        if self.log and self.discrete:
            self.first = 1

    def codes(self) -> Iterable[float]:
        centre = round((math.exp(self.start) if self.log else self.start) / self.step)
        outwards = (centre + gap for far in itertools.count() for gap in (-far, far + 1))
        return (float(code) for code in outwards if code >= self.first)


class ListAxis(Axis):
    discrete = True

    def __init__(self, parameter: OrdinalParameter | ChoiceParameter) -> None:
        self.choice = isinstance(parameter, ChoiceParameter)
        self.first, self.last = 0, parameter.size - 1
        self.start, self.end = -0.5, parameter.size - 0.5
        self._values, self._positions = parameter.values, parameter.positions

    def code(self, value: Value) -> float:
        return float(self._positions.get(identity(value), UNKNOWN))

    def value(self, code: float) -> Value:
        return self._values[int(code)]


def axis_of(parameter: Parameter) -> Axis:
    if isinstance(parameter, IntParameter):
        return IntAxis(parameter)
    if isinstance(parameter, FloatParameter):
        return RangeAxis(parameter)
    if isinstance(parameter, NormalParameter):
        return NormalAxis(parameter)
    return ListAxis(parameter)
