"""A W&B sweep's parameters as a space. The values that each can take follow W&B's own `sweeps` library."""

import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field, StrictInt, StrictStr

from graspd.fields import Keyword, Model, Number, Positive
from graspd.space import identity, stepped

Note = Callable[[str], None]

_RANGES = {"uniform", "log_uniform", "log_uniform_values", "inv_log_uniform", "inv_log_uniform_values"}
_SIGMAS = 3


class SweepParameter(Model):
    """Whether a number is written as an integer decides the type of the values."""

    distribution: Annotated[StrictStr | None, Keyword] = None
    value: Any = None
    values: list[Any] | None = None
    probabilities: list[Annotated[Number, Field(ge=0)]] | None = None
    min: Number | StrictInt | None = None
    max: Number | StrictInt | None = None
    q: Annotated[StrictInt, Field(gt=0)] | Positive = 1
    mu: Number = 0
    sigma: Positive = 1
    a: Number = 1
    b: Number = 1
    parameters: "dict[str, SweepParameter] | None" = None


def leaves(parameters: dict[str, SweepParameter], prefix: str = "") -> Iterator[tuple[str, SweepParameter]]:
    for name, parameter in parameters.items():
        if parameter.model_fields_set == {"parameters"}:
            yield from leaves(parameter.parameters or {}, f"{prefix}{name}.")
        else:
            yield prefix + name, parameter


def convert(given: SweepParameter, note: Note, *, grid: bool) -> dict[str, Any]:
    """Raises ValueError for what a space cannot express."""
    kind = given.distribution or _implied(given)
    shape, quantized = kind.removeprefix("q_"), kind.startswith("q_")
    if kind == "constant":
        parameter, used = _listed([given.value], None, note), {"value"}
    elif kind in ("categorical", "categorical_w_probabilities"):
        parameter, used = _listed(given.values or [], given.probabilities, note), {"values", "probabilities"}
    elif kind == "int_uniform":
        parameter, used = {"type": "int", "low": given.min, "high": given.max}, {"min", "max"}
    elif shape in _RANGES:
        parameter, used = _range(shape, given.min, given.max), {"min", "max"}
    elif shape in ("normal", "log_normal"):
        parameter, used = {"type": "normal", "mean": given.mu, "std": given.sigma}, {"mu", "sigma"}
        parameter |= {"log": True} if shape == "log_normal" else {}
    elif shape == "beta" and given.a == given.b == 1:
        parameter, used = _range("uniform", 0, 1), {"a", "b"}
    else:
        raise ValueError(f"graspd has no distribution like {kind}; give a range instead")
    if unused := given.model_fields_set - used - {"distribution", "q" if quantized else ""}:
        raise ValueError(f"{kind} takes no {min(unused)}")
    if kind == "constant" and "value" not in given.model_fields_set:
        raise ValueError("constant needs a value")
    if grid and kind not in ("constant", "categorical", "int_uniform", "q_uniform"):
        raise ValueError(f"a grid cannot list the values of {kind}")
    if not quantized:
        return parameter
    if parameter["type"] == "normal":
        return _quantized_normal(parameter, given.q, note)
    return _grid_steps(parameter, given.q, note) if grid else _multiples(parameter, given.q, note)


def _implied(given: SweepParameter) -> str:
    if "value" in given.model_fields_set:
        return "constant"
    if given.values is not None:
        return "categorical"
    return "int_uniform" if isinstance(given.min, int) and isinstance(given.max, int) else "uniform"


def _listed(values: list[Any], odds: list[float] | None, note: Note) -> dict[str, Any]:
    if odds is not None and len(odds) != len(values):
        raise ValueError(f"{len(values)} values need as many probabilities, not {len(odds)}")
    if any(isinstance(value, list | dict) for value in values):
        note("a list or mapping became its text, as W&B spells it on a command line")
    if words := [value for value in values if str(value).lower() in ("yes", "no", "on", "off")]:
        note(f"{words[0]} is text here; unquoted, W&B reads it as a boolean, so write true or false if you mean one")
    weights: dict[tuple[bool, Any], float] = {}
    for value, weight in zip(values, odds or [1] * len(values), strict=True):
        key = identity(value if isinstance(value, bool | int | float | None) else str(value))
        if weight:
            weights[key] = weights.get(key, 0) + weight
    kept = [value for _, value in weights]
    if len(kept) < len(values):
        note("values that were listed twice were merged, and those with probability 0 dropped")
    if len(set(weights.values())) > 1:
        return {"type": "choice", "values": kept, "weights": list(weights.values())}
    if len(kept) > 2 and all(type(value) in (int, float) for value in kept):
        note("its numbers are taken as ordered; make it a `choice` if neighbours are not alike")
        return {"type": "ordinal", "values": sorted(kept)}
    return {"type": "choice", "values": kept}


def _range(shape: str, low: float | None, high: float | None) -> dict[str, Any]:
    if low is None or high is None:
        raise ValueError("it needs a value, values, or both min and max")
    if low > high:
        raise ValueError(f"min ({low}) is above max ({high})")
    if shape == "log_uniform":
        low, high = _exp(low), _exp(high)
    elif shape == "inv_log_uniform":
        low, high = _exp(-high), _exp(-low)
    return {"type": "float", "low": low, "high": high} | ({} if shape == "uniform" else {"log": True})


def _exp(exponent: float) -> float:
    if abs(exponent) > 700:
        raise ValueError(f"its bounds are exponents, and e^{exponent} is out of range; is log_uniform_values meant?")
    return float(f"{math.exp(exponent):.14g}")


def _in_steps(low: float, high: float, step: float, *, whole: bool, log: bool = False) -> dict[str, Any]:
    parameter = {"type": "int", "low": int(low), "high": int(high)} if whole else _range("uniform", low, high)
    return parameter | ({} if whole and step == 1 else {"step": step}) | ({"log": True} if log else {})


def _ratio(value: float, step: float) -> Decimal:
    return Decimal(repr(value)) / Decimal(repr(step))


def _multiples(parameter: dict[str, Any], q: float, note: Note) -> dict[str, Any]:
    """W&B rounds a draw to a multiple of q, which may lie outside min and max."""
    log, half = parameter.get("log", False), Decimal("0.5")
    first = math.floor(_ratio(parameter["low"], q) + half)
    if log and first == 0:
        note("0 is left out, as a log scale cannot reach it")
        first = 1
    last = max(first, math.ceil(_ratio(parameter["high"], q) - half))
    low, high = stepped(0, q, first), stepped(0, q, last)
    note(f"it takes the multiples of {q} from {low:g} to {high:g}, with full weight on both ends")
    return _in_steps(low, high, q, whole=isinstance(q, int), log=log)


def _grid_steps(parameter: dict[str, Any], q: float, note: Note) -> dict[str, Any]:
    """In a grid W&B steps up from min, and stops short of max."""
    low, high = parameter["low"], parameter["high"]
    last = stepped(low, q, math.ceil(_ratio(high, q) - _ratio(low, q) - Decimal("1e-12")) - 1)
    note(f"it ends at {last:g}, since W&B's grid leaves out max")
    return _in_steps(low, last, q, whole=all(isinstance(number, int) for number in (low, high, q)))


def _quantized_normal(parameter: dict[str, Any], q: float, note: Note) -> dict[str, Any]:
    log = parameter.get("log", False)
    if not isinstance(q, int):
        if log:
            note("0 is left out, as a log scale cannot reach it")
        return parameter | {"step": q}
    # A `normal` gives floats, which a script that expects integers would refuse.
    note(f"to stay an integer it became an even range, {_SIGMAS} sigma either side of mu")
    reach = _SIGMAS * parameter["std"]
    return _multiples(
        _range("log_uniform" if log else "uniform", parameter["mean"] - reach, parameter["mean"] + reach), q, note
    )
