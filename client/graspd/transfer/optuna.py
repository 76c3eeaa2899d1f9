"""Reads a study from Optuna's storage, through the Optuna that the user has installed."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graspd.errors import Invalid, NotFound
from graspd.spec import StudySpec
from graspd.transfer import optuna_space
from graspd.transfer.draft import Draft

if TYPE_CHECKING:
    from optuna.storages import BaseStorage
    from optuna.trial import FrozenTrial

JOURNAL_SUFFIXES = (".log", ".journal")


@dataclass
class OptunaStudy:
    name: str
    goals: list[str]
    metric_names: list[str] | None
    trials: "list[FrozenTrial]"

    def draft(self, name: str | None = None) -> Draft:
        draft = Draft(f"Optuna's study {self.name}")
        draft.name(name, self.name)
        objectives = [{"metric": metric, "goal": goal} for metric, goal in zip(self._metrics, self.goals, strict=True)]
        draft.document["objective"] = objectives if len(objectives) > 1 else objectives[0]
        optuna_space.infer(draft, self.trials)
        if constraints := dict.fromkeys(name for trial in self.trials for name in _constraints(trial)):
            draft.document["constraints"] = [f"{name} <= 0" for name in constraints]
            draft.notes.append(f"constraints: each trial has to report {', '.join(constraints)} as metrics")
        draft.notes.append("Optuna stores no sampler, pruner or budget: add sampler, early_stopping and max_trials")
        if any(trial.intermediate_values for trial in self.trials):
            draft.notes.append("intermediate values are not imported; a pruned trial keeps its last one")
        return draft

    def records(self, spec: StudySpec) -> Iterator[tuple[str, dict[str, Any]]]:
        """The trials, with their values under the names of the objectives in `spec`."""
        if (goals := [objective.goal for objective in spec.objective]) != self.goals:
            raise Invalid(f"Optuna's study is to {', '.join(self.goals)}, and study {spec.name} to {', '.join(goals)}")
        names = [objective.metric for objective in spec.objective]
        if set(names) == set(self._metrics) and names != self._metrics:
            raise Invalid(f"study {spec.name} must list its objectives in Optuna's order: {', '.join(self._metrics)}")
        for trial in self.trials:
            if trial.state.name != "COMPLETE" and trial.params.keys() - spec.space.keys():
                yield f"Optuna's trial {trial.number}", {"excluded": True}  # from an earlier form of the objective
                continue
            metrics = {key: value for key, value in trial.user_attrs.items() if type(value) in (int, float)}
            metrics |= _constraints(trial) | dict(zip(names, trial.values or (), strict=False))
            record = {"state": trial.state.name, "params": trial.params, "metrics": metrics}
            yield f"Optuna's trial {trial.number}", record

    @property
    def _metrics(self) -> list[str]:
        several = [f"values_{index}" for index in range(len(self.goals))]
        return self.metric_names or (several if len(several) > 1 else ["value"])


def _constraints(trial: "FrozenTrial") -> dict[str, float]:
    # Before Optuna 5 they are only a list among the system attributes.
    values = getattr(trial, "constraints", None) or dict(enumerate(trial.system_attrs.get("constraints") or ()))
    return {f"constraint_{key}": value for key, value in values.items()}


def read_optuna(source: str, name: str | None = None) -> OptunaStudy:
    """`source` is a database URL, or the path of an SQLite or journal file. `name` is needless if it has one study."""
    try:
        from optuna.storages import RDBStorage
        from optuna.storages.journal import JournalFileBackend, JournalStorage
    except ImportError:
        raise Invalid("reading Optuna's storage needs Optuna: pip install optuna") from None
    label = re.sub(r"(?<=://).*@|\?.*", "", source)  # without the password
    path = None if "://" in source and not source.startswith("sqlite:///") else Path(label.removeprefix("sqlite:///"))
    if path and not path.is_file():
        raise NotFound(f"there is no file {path}")  # Optuna would make an empty one
    try:
        with warnings.catch_warnings(action="ignore"):
            if path and path.suffix.lower() in JOURNAL_SUFFIXES:
                return _load(JournalStorage(JournalFileBackend(source)), name)
            url = source if "://" in source else f"sqlite:///{source}"
            storage = RDBStorage(url, skip_table_creation=True)
            try:
                return _load(storage, name)
            finally:
                storage.remove_session()
                storage.engine.dispose()
    except NotFound:
        raise
    except Exception as error:  # whatever Optuna, SQLAlchemy or a driver raises
        cause = str(error.__cause__ or error).partition("\n")[0].replace(source, label)
        raise Invalid(f"Optuna cannot read {label}: {cause}") from None


def _load(storage: "BaseStorage", name: str | None) -> OptunaStudy:
    import optuna

    names = optuna.get_all_study_names(storage)
    if name not in names and (name or len(names) != 1):
        raise NotFound(f"choose with --optuna-study among: {', '.join(names[:50])}" if names else "it holds no study")
    study = optuna.load_study(study_name=name or names[0], storage=storage)
    goals = [direction.name.lower() for direction in study.directions]
    return OptunaStudy(study.study_name, goals, study.metric_names, study.get_trials(deepcopy=False))
