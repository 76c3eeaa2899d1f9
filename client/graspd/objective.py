"""Calls a user's function and reads what it returns. It imports nothing heavy, as each trial's process loads it."""

import inspect
import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from graspd.errors import Invalid


class Stopped(BaseException):
    """Unwinds an objective that is stopped early. `except Exception` lets it through."""


def takes_trial(function: Callable[..., Any]) -> bool:
    try:
        return "trial" in list(inspect.signature(function).parameters)[1:]
    except ValueError:  # a built-in with no signature
        return False


def invoke(function: Callable[..., Any], params: dict[str, Any], trial: object) -> Any:
    return function(params, trial=trial) if takes_trial(function) else function(params)


def check_signature(function: Callable[..., Any]) -> None:
    with suppress(ValueError):  # a built-in with no signature
        signature = inspect.signature(function, follow_wrapped=False)
        try:
            signature.bind({}, **({"trial": None} if takes_trial(function) else {}))
        except TypeError:
            wanted = "one dict of params and, if it likes, a second argument named `trial`"
            raise Invalid(f"the function takes {signature}, but must take {wanted}") from None


def read_result(result: Any, objectives: Callable[[], Sequence[str]]) -> float | dict[str, float]:
    """A number, or the numbers of a mapping or of a tuple in the order of `objectives`. Raises TypeError otherwise."""
    if isinstance(result, tuple | list):
        result = _named(result, objectives())
    if isinstance(result, Mapping):
        return {str(name): value for name, each in result.items() if (value := _number(each)) is not None}
    if (number := _number(result)) is None:
        raise TypeError(f"the result is {reprlib.repr(result)}, not a number or a mapping of metrics")
    return number


def _named(values: Any, names: Sequence[str]) -> Any:
    # A named tuple may list the objectives in another order.
    if set(names) <= set(getattr(values, "_fields", ())):
        return values._asdict()
    if len(values) != len(names):
        raise TypeError(f"the result is {reprlib.repr(values)}, not one number for each objective: {', '.join(names)}")
    return dict(zip(names, values, strict=True))


def _number(value: Any) -> float | None:
    try:
        if isinstance(value, str | bytes | bool):
            return None
        return float(value.item() if hasattr(value, "item") else value)  # float() refuses an array of one number
    except OverflowError:
        return math.inf
    except (TypeError, ValueError, RuntimeError):  # the last is PyTorch's, for a tensor of several numbers
        return None
