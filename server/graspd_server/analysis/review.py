"""Gathers all the advice on a study."""

from collections.abc import Callable
from typing import NamedTuple, get_args

import numpy as np

from graspd.analysis import Advice, AdviceKind, AdviceList
from graspd_server.analysis import advice, lucky, vitals
from graspd_server.analysis.analyst import Analyst, Snapshot
from graspd_server.lifecycle import status
from graspd_server.lifecycle.coordinator import Coordinator


class _Findings(NamedTuple):
    advice: list[Advice]
    metrics: list[str]
    usual_seconds: float | None
    fixable: dict[str, str]


def _find(now: Snapshot, metric: str) -> Callable[[], _Findings]:
    table = now.table
    durations = (table["finished_at"] - table["started_at"])[table.has("state", "complete")]
    durations = durations[~np.isnan(durations)][-1_000:]
    usual = float(np.quantile(durations, 0.9)) if len(durations) else None
    imports = advice.about_imports(table, now.study.progress.imports_ruled_out)
    notes = [*advice.about_failures(table), *imports, *advice.about_results(table)]
    found = _Findings(notes, table.spec.needed_metrics, usual, advice.fixable(table))
    return lambda: found


async def review(coordinator: Coordinator, analyst: Analyst, name: str) -> AdviceList:
    findings = await analyst.estimate(_find)
    # A parameter does not matter only if it moves no objective and no constraint, and causes no failures.
    models = [await analyst.model()]
    idle = advice.negligible(models[0])
    for metric in findings.metrics[1:]:
        if idle:
            models.append(await analyst.model(metric))
            idle &= advice.negligible(models[-1])
    # Where the best trial lies along a parameter that hardly moves the objective is chance.
    faint = advice.negligible(models[0], leeway=2)
    found = [each for each in findings.advice if each.kind != "edge" or each.parameter not in faint]
    idle -= {each.parameter for each in found}
    if settings := {name: value for name, value in findings.fixable.items() if name in idle}:
        found.append(advice.about_irrelevant(settings, [model.importance for model in models]))

    study, urgent = await coordinator.read(
        name, lambda reader, study: (study, list(vitals.check(reader, study, findings.usual_seconds)))
    )
    if status.state(study) == "done" and len(study.spec.objective) == 1 and study.spec.confirm is None:
        found += await analyst.estimate(lucky.prepare)
    ordered = sorted(urgent + found, key=lambda each: get_args(AdviceKind).index(each.kind))
    return AdviceList(revision=models[0].importance.revision, advice=ordered)
