"""An Optuna study as a study file and as results."""

import math
from collections.abc import Iterator
from typing import Any

from graspd.errors import Invalid
from graspd.spec import StudySpec
from graspd.transfer import optuna_space
from graspd.transfer.columns import Columns
from graspd.transfer.draft import Draft
from graspd.transfer.optuna_study import OptunaStudy, OptunaTrial
from graspd.transfer.results import Row, Table
from graspd.transfer.tables import read_records

# Of all learning curves together. The coordinator holds an import in memory, and so many take it about 150 MB.
_CURVE_POINTS = 100_000


def draft_study(study: OptunaStudy, name: str | None = None) -> Draft:
    draft = Draft(f"Optuna's study {study.name}")
    draft.name(name, study.name)
    draft.objective(zip(_metrics(study), study.goals, strict=True))
    optuna_space.infer(draft, study)
    if constraints := dict.fromkeys(name for trial in study.trials for name in trial.constraints):
        draft.document["constraints"] = [f"{name} <= 0" for name in constraints]
        draft.notes.append(f"constraints: each trial has to report {', '.join(constraints)} as metrics")
    draft.notes.append("Optuna stores no sampler, pruner or budget: add sampler, early_stopping and max_trials")
    return draft


def read_trials(study: OptunaStudy, spec: StudySpec) -> Table:
    """The trials, with their values under the names of the objectives in `spec`."""
    if (goals := [objective.goal for objective in spec.objective]) != study.goals:
        raise Invalid(f"Optuna's study is to {', '.join(study.goals)}, and study {spec.name} to {', '.join(goals)}")
    names, theirs = [objective.metric for objective in spec.objective], _metrics(study)
    if set(names) == set(theirs) and names != theirs:
        raise Invalid(f"study {spec.name} must list its objectives in Optuna's order: {', '.join(theirs)}")
    stride = math.ceil(sum(len(trial.curve) for trial in study.trials) / _CURVE_POINTS)
    rows = read_records(_records(study, spec, names), Columns(spec, {})).rows
    return Table(
        (
            Row(row.place, row.layout, row.cells, _course(trial, names[0], stride))
            for row, trial in zip(rows, study.trials, strict=True)
        ),
        notes=[f"learning curves keep one step in {stride}, as they have over {_CURVE_POINTS:,} in all"] * (stride > 1),
    )


def _metrics(study: OptunaStudy) -> list[str]:
    several = [f"values_{index}" for index in range(len(study.goals))]
    return study.metric_names or (several if len(several) > 1 else ["value"])


def _records(study: OptunaStudy, spec: StudySpec, objectives: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    for trial in study.trials:
        place = f"Optuna's trial {trial.number}"
        if trial.state != "COMPLETE" and trial.params.keys() - spec.space.keys():
            yield place, {"excluded": True}  # from an earlier form of the objective
            continue
        metrics = {key: value for key, value in trial.user_attrs.items() if type(value) in (int, float)}
        metrics |= trial.constraints | dict(zip(objectives, trial.values, strict=False))
        yield place, {"state": trial.state, "params": trial.params, "metrics": metrics}


def _course(trial: OptunaTrial, metric: str, stride: int) -> dict[str, Any]:
    course: dict[str, Any] = {}
    if trial.started and trial.finished:
        # Two workers' clocks may have written them.
        course["period"] = trial.started, max(trial.started, trial.finished)
    if trial.curve:
        steps = sorted(trial.curve)[::-stride][::-1]  # counted from the last, which has to stay
        course["reports"] = [{"step": step, "metrics": {metric: trial.curve[step]}} for step in steps]
    return course
