"""The numbers in what a user's function returns. It imports nothing heavy, as each trial's process loads it."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any


def read_result(result: Any) -> float | dict[str, float]:
    """A number, or those entries of a mapping that are numbers. Raises TypeError for anything else."""
    if isinstance(result, Mapping):
        return {str(name): value for name, each in result.items() if (value := _number(each)) is not None}
    if (number := _number(result)) is None:
        raise TypeError(f"the result is {reprlib.repr(result)}, not a number or a mapping of metrics")
    return number


def _number(value: Any) -> float | None:
    try:
        return None if isinstance(value, str | bytes | bool) else float(value)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError, RuntimeError):  # the last is PyTorch's, for a tensor of several numbers
        return None
