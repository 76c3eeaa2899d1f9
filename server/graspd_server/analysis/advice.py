"""What the results say should change. Thresholds are heuristics, set to keep quiet when in doubt."""

import json
import math
import shlex
from collections.abc import Iterator, Sequence

import numpy as np

from graspd.analysis import Advice, Importance
from graspd.fields import Value
from graspd.rules import Rule
from graspd.space import FloatParameter, IntParameter, OrdinalParameter
from graspd_server.analysis import concentration
from graspd_server.analysis.concentration import Cut
from graspd_server.analysis.importance import Model
from graspd_server.analysis.table import Table, thin
from graspd_server.search.arrays import Indices, Mask
from graspd_server.search.borrowed import Borrowed

APPLY = "graspd apply STUDY.yaml"
_ALIKE = 5  # equal results, before that is taken for more than a plateau

_OUTCOMES, _LISTED = 2_000, 8
# A range's edge is its outer 5%, and counts once the other leading trials lie in the same outer quarter.
_EDGE, _SIDE, _LEADERS, _EDGE_RESULTS = 0.05, 0.25, 5, 10
# A parameter does not matter below this share, by a model this good, on this many results, and so many for each.
_NEGLIGIBLE, _TRUSTED_FIT, _RESULTS, _RESULTS_EACH = 0.01, 0.6, 30, 5


def command(*words: object) -> str:
    return shlex.join(["graspd", *map(str, words)])


def spelt(value: Value) -> str:
    return f"{value:.4g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def about_failures(table: Table) -> Iterator[Advice]:
    numbers = thin(np.flatnonzero(table.evidence), _OUTCOMES)
    failed = table.has("state", "failed")[numbers]
    if not failed.any():
        return
    for column in ("host", "worker"):
        keys = table[column][numbers]
        if (key := concentration.worst_group(keys, failed)) is not None:
            inside = keys == key
            on_it = np.flatnonzero(table.has("state", "failed") & table.evidence & (table[column] == key)).tolist()
            retried = on_it if len(on_it) <= 20 else []
            yield Advice(
                kind="failing_host",
                severity="problem",
                message=f"Failures gather on {column} {table.word(key)}: {_rates(failed, inside)}.",
                fix=f"Repair or stop that {column}, then run the failed trials again:",
                command=command("retry", table.spec.name, *retried),
                trial=on_it[-1],
            )
            numbers, failed = numbers[~inside], failed[~inside]  # its failures say nothing about the space
            break
    if cuts := concentration.worst_region(table.codes[numbers], failed, table.encoding):
        yield _region(table, cuts, numbers, failed)


def _rates(failed: Mask, inside: Mask) -> str:
    here, there = failed[inside], failed[~inside]
    return f"{here.sum()} of {len(here)} trials failed there, and {there.sum()} of {len(there)} elsewhere"


def _region(table: Table, cuts: list[Cut], numbers: Indices, failed: Mask) -> Advice:
    encoding, inside, terms = table.encoding, cuts[-1].inside, []
    for cut in cuts:
        name, value = encoding.names[cut.column], encoding.axes[cut.column].value(cut.code)
        quoted = name if _is_rule_on(f"{name} > 0", [name]) else f"`{name}`"
        terms.append(f"{quoted} {cut.comparison} {spelt(value)}")
    region, names = " and ".join(terms), [encoding.names[cut.column] for cut in cuts]
    fix = f"Fix the cause, or narrow {names[0]} in the study file, then:"
    if _is_rule_on(f"not ({region})", names) and not any(_is_worded_ordinal(table, name) for name in names):
        fix = f"Fix the cause, or add {json.dumps(f'not ({region})', ensure_ascii=False)} to `require`, then:"
    return Advice(
        kind="failing_region",
        severity="problem",
        message=f"Failures gather where {region}: {_rates(failed, inside)}.",
        fix=fix,
        command=APPLY,
        parameter=names[0],
        trial=numbers[inside & failed][-1],
    )


def _is_rule_on(text: str, names: list[str]) -> bool:
    try:
        return Rule(text).names == set(names)
    except ValueError:
        return False


def _is_worded_ordinal(table: Table, name: str) -> bool:
    """Its values do not compare in the order in which they are listed."""
    parameter = table.spec.space[name]
    if not isinstance(parameter, OrdinalParameter):
        return False
    numbers = [value for value in parameter.values if isinstance(value, int | float)]
    return sorted(numbers) != parameter.values


def about_imports(table: Table, ruled_out: bool) -> Iterator[Advice]:
    """`ruled_out` says that the coordinator has excluded them."""
    imported, complete = table.has("origin", "import"), table.has("state", "complete") & table.evidence
    if not imported.any():
        return
    spans = np.flatnonzero(np.diff(imported, prepend=False, append=False)).reshape(-1, 2)
    ranges = [f"{first}-{end - 1}" for first, end in spans[-_LISTED:]]
    finding = (
        f"The {imported.sum():,} imported trials disagree with nearby ones that ran here, "
        "as if they came from other data or code."
    )
    if ruled_out and table["excluded"][imported].all():
        yield Advice(
            kind="imports",
            severity="hint",
            message=f"{finding} They have been excluded.",
            fix="If their results do hold here:",
            command=command("restore", table.spec.name, *ranges),
        )
    if not ((complete & imported).any() and (complete & ~imported).any()):
        return
    rows, inside = table.placed()
    complete &= inside
    borrowed = Borrowed(rows, table.metrics, np.flatnonzero(complete & imported), table.encoding.choice)
    if borrowed.disagree(rows, table.metrics, complete):
        yield Advice(
            kind="imports",
            severity="problem" if imported[table.front()].any() else "hint",
            message=finding,
            fix="So that none of them passes for the best:",
            command=command("exclude", table.spec.name, *ranges),
        )


def about_results(table: Table) -> Iterator[Advice]:
    complete = table.has("state", "complete") & table.evidence
    own = complete & ~table.has("origin", "import")
    results = table.metrics[own, : len(table.spec.objective)]
    if len(results) >= _ALIKE and (results == results[0]).all() and (table.codes[own] != table.codes[own][0]).any():
        yield Advice(
            kind="constant",
            severity="problem",
            message=f"All {len(results):,} complete trials gave the same result, whatever their params.",
            fix="See that the program takes the params, and resumes from no other trial's output:",
            command=command("check", "STUDY.yaml"),
        )
    if complete.sum() >= _EDGE_RESULTS and not table.eligible.any():
        nearest = []
        for bound in table.spec.bounds:
            values = table.metrics[complete, table.spec.needed_metrics.index(bound.metric)]
            closest = values.min() if bound.comparison[0] == "<" else values.max()
            if not bound.holds(closest):
                nearest.append(f" The nearest {bound.metric} came to {spelt(bound.bound)} is {spelt(float(closest))}.")
        yield Advice(
            kind="infeasible",
            severity="problem",
            message=f"None of the {complete.sum()} complete trials meets the constraints.{''.join(nearest)}",
            fix="Loosen `constraints` or widen the space in the study file, then:",
            command=APPLY,
        )
    if len(table.spec.objective) == 1 and (table.evidence & ~table.has("state", "failed")).sum() >= _EDGE_RESULTS:
        leaders = table.top(_LEADERS)
        if len(leaders) and table.losses[leaders[0]] < np.nanmax(table.spec.objective[0].sign * table.metrics[:, 0]):
            yield from _edges(table, leaders)


def _edges(table: Table, leaders: Indices) -> Iterator[Advice]:
    encoding, codes = table.encoding, table.codes[leaders]
    rows = encoding.to_rows(codes)
    for column, (name, parameter) in enumerate(table.spec.space.items()):
        size, axis, code = parameter.size or math.inf, encoding.axes[column], codes[0, column]
        is_ordered = isinstance(parameter, FloatParameter | IntParameter | OrdinalParameter)
        if not is_ordered or size < 3 or not math.isfinite(code):
            continue
        upper = rows[0, column] > 0.5
        gaps = np.abs(rows[np.isfinite(codes[:, column]), column] - upper)
        at_edge = code == (axis.last if upper else axis.first) or (size > 1 / _EDGE and gaps[0] <= _EDGE)
        # A best point outside a narrowed range is no reason to widen it again.
        if not at_edge or not axis.first <= code <= axis.last or np.median(gaps) > max(_SIDE, gaps[0]):
            continue
        if isinstance(parameter, FloatParameter | IntParameter):
            if not upper and _starts_at_its_least(parameter):
                continue
            edit = _wider(parameter, upper)
            span = f"{spelt(parameter.low)} to {spelt(parameter.high)}"
        else:
            edit = f"list a value {'after' if upper else 'before'} {spelt(axis.value(code))}"
            span = f"{spelt(axis.value(axis.first))} to {spelt(axis.value(axis.last))}"
        yield Advice(
            kind="edge",
            severity="hint",
            message=f"The best trial has {name} = {spelt(axis.value(code))}, at the {'upper' if upper else 'lower'} "
            f"edge of its range, {span}.",
            fix=f"If {name} can go further, {edit} in the study file, then:",
            command=APPLY,
            parameter=name,
            trial=leaders[0],
        )


def _starts_at_its_least(parameter: FloatParameter | IntParameter) -> bool:
    """A rate seldom goes below 0 or a count below 1, and a log scale has no step below its first."""
    is_count = isinstance(parameter, IntParameter) and parameter.low == 1
    return parameter.low == 0 or is_count or (parameter.log and parameter.low <= (parameter.step or 0))


def _wider(parameter: FloatParameter | IntParameter, upper: bool) -> str:
    """Half as wide again, or up to tenfold on a log scale, on the same steps and without crossing zero."""
    low, high, step = parameter.low, parameter.high, parameter.step
    end = high if upper else low
    if parameter.log:
        target = end * min(10, math.sqrt(high / low)) ** (1 if upper else -1)
    else:
        target = end + (high - low) / (2 if upper else -2)
    if abs((short := float(f"{target:.2g}")) - target) < abs(target - end) / 4 and not step:
        target = short
    if step and math.isfinite(target):
        target = low + step * (math.ceil if upper else math.floor)((target - low) / step)
    if not math.isfinite(target) or (end and target * end <= 0):
        return f"{'raise its high' if upper else 'lower its low'}"
    return f"set its {'high' if upper else 'low'} to {target:.12g}"


def negligible(model: Model, *, leeway: float = 1) -> set[str]:
    """With `leeway`, also those up to so many times the threshold."""
    return _below(model.importance, leeway) & _below(model.with_proxies, leeway)


def _below(importance: Importance, leeway: float) -> set[str]:
    if (importance.fit or 0) < _TRUSTED_FIT:
        return set()
    enough = max(_RESULTS, _RESULTS_EACH * len(importance.parameters))
    # Beside trials that diverge, even what tells the good ones apart has a small share.
    most = _NEGLIGIBLE if importance.scale == "values" else _NEGLIGIBLE / 2
    return {
        share.parameter
        for share in importance.parameters
        # A parameter of a rare branch is judged within that branch.
        if share.importance < leeway * most * share.active and share.active * importance.trials >= enough
    }


def fixable(table: Table) -> dict[str, str]:
    """The parameters that could be held at one value, each with the best trial's, or "" if it has none."""
    spec, encoding, leaders = table.spec, table.encoding, table.top(1)
    needed = {name for rule in spec.require for name in Rule(rule).names}
    needed |= {parent for parameter in spec.space.values() for parent in parameter.when}
    codes = table.codes[leaders[0]].tolist() if len(leaders) else [math.inf] * encoding.dimension
    return {
        name: spelt(axis.value(code)) if math.isfinite(code) else ""
        for name, axis, code, size in zip(encoding.names, encoding.axes, codes, encoding.sizes, strict=True)
        if name not in needed and size > 1
    }


def about_irrelevant(settings: dict[str, str], importances: Sequence[Importance]) -> Advice:
    names = list(settings)
    *most, last = names if len(names) <= _LISTED else [*names[: _LISTED - 1], f"{len(names) - _LISTED + 1} more"]
    subject, them = (f"{', '.join(most)} and {last} each make", "them") if most else (f"{last} makes", "it")
    best = ", ".join(f"{name} = {settings[name]}" for name in names[:_LISTED] if settings[name])
    return Advice(
        kind="irrelevant",
        severity="hint",
        message=f"{subject} almost no difference: under {_NEGLIGIBLE:.0%} of the variation in "
        f"{' and '.join(each.metric for each in importances)} over {importances[0].trials:,} trials.",
        fix=f"To spend the budget on the rest, narrow {them} in the study file"
        + (f" (the best trial has {best}), then:" if best else ", then:"),
        command=APPLY,
        parameter=names[0],
    )
