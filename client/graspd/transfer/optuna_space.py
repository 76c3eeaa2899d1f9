"""Optuna defines its space as trials run, so the space is worked out from what they suggested."""

from collections.abc import Sequence
from typing import Any

from graspd.fields import Params
from graspd.space import identity
from graspd.transfer.draft import Draft
from graspd.transfer.optuna_study import OptunaStudy

# An integer with more values than this tells trials apart by chance, and is no switch.
_SWITCH_VALUES = 64


def infer(draft: Draft, study: OptunaStudy) -> None:
    variants: dict[str, list[Any]] = {}
    for name, distribution in study.distributions:
        variants.setdefault(name, []).append(distribution)
    if not variants:
        draft.refusals.append("no trial has suggested a parameter yet")
    # Only a complete trial is sure to have reached every suggestion on its path.
    complete = [trial.params for trial in study.trials if trial.state == "COMPLETE"]
    space = draft.document["space"] = {}
    for name, distributions in variants.items():
        try:
            parameter = _merged([_parameter(each) for each in distributions])
            if len(distributions) > 1:
                draft.notes.append(f"{name}: its range varied between trials, and now covers them all")
            if any(name not in params for params in complete):
                parameter["when"] = _condition(name, space, complete, [trial.params for trial in study.trials])
                draft.notes.append(f"{name}: its `when` was inferred from the trials; check it against your objective")
            space[name] = parameter
        except ValueError as error:
            if complete and not any(name in params for params in complete):
                draft.notes.append(f"{name}: no complete trial has it, so it is left out with the trials that do")
            else:
                draft.refusals.append(f"{name}: {error}")


def _parameter(distribution: Any) -> dict[str, Any]:
    if hasattr(distribution, "choices"):
        return {"type": "choice", "values": list(distribution.choices)}
    whole = isinstance(distribution.low, int)
    parameter = {"type": "int" if whole else "float", "low": distribution.low, "high": distribution.high}
    parameter |= {} if distribution.step == (1 if whole else None) else {"step": distribution.step}
    return parameter | ({"log": True} if distribution.log else {})


def _merged(variants: list[dict[str, Any]]) -> dict[str, Any]:
    last = variants[-1]
    if any((each["type"], each.get("values")) != (last["type"], last.get("values")) for each in variants):
        raise ValueError("its type or its choices differ between trials")
    if "values" in last:
        return last
    merged = last | {"low": min(each["low"] for each in variants), "high": max(each["high"] for each in variants)}
    if step := merged.get("step"):
        offsets = [(each["low"] - merged["low"]) / step for each in variants if each.get("step") == step]
        if len(offsets) < len(variants) or any(abs(offset - round(offset)) > 1e-9 for offset in offsets):
            del merged["step"]
    if merged["low"] <= 0:
        merged.pop("log", None)
    return merged


def _condition(name: str, space: dict[str, Any], complete: list[Params], every: list[Params]) -> dict[str, Any]:
    """The fewest earlier parameters, greedily, whose values rule out each complete trial that lacks `name`."""
    having = [params for params in every if name in params]
    lacking = [params for params in complete if name not in params]
    candidates = {
        parent: _allowed(parent, values, having, lacking, ordered=space[parent]["type"] == "int")
        for parent in space
        if (values := _switch(space[parent])) and all(parent in params for params in having)
    }
    when = {}
    while lacking:
        left = {
            parent: [params for params in lacking if parent in params and identity(params[parent]) in allowed]
            for parent, allowed in candidates.items()
        }
        parent = min(left, key=lambda each: (len(left[each]), len(_switch(space[each]))), default=None)
        if parent is None or len(left[parent]) == len(lacking):
            raise ValueError(
                "only some trials have it, and no other parameter says which; "
                "write a study file that gives it a `when` or a `default`, and name that file after the storage"
            )
        when[parent], lacking = [value for _, value in candidates[parent]], left[parent]
    return when


def _switch(parameter: dict[str, Any]) -> Sequence[Any]:
    """The values of a parameter that could switch another on."""
    if parameter["type"] == "int":
        values = range(parameter["low"], parameter["high"] + 1, parameter.get("step", 1))
        return values if len(values) <= _SWITCH_VALUES else ()
    choices: list[Any] = parameter.get("values", [])
    return choices


def _allowed(
    parent: str, values: Sequence[Any], having: list[Params], lacking: list[Params], *, ordered: bool
) -> dict[tuple[bool, Any], None]:
    seen = {identity(params[parent]) for params in having}
    if ordered:
        # An integer switches by a threshold, as in `for layer in range(layers)`, so untried values follow suit.
        low, high = min(seen)[1], max(seen)[1]
        others: list[Any] = [params[parent] for params in lacking if parent in params]
        low = low if any(value < low for value in others) else values[0]
        high = high if any(value > high for value in others) else values[-1]
        seen = {identity(value) for value in values if low <= value <= high}
    return {key: None for key in map(identity, values) if key in seen}
