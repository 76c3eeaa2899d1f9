"""Replays Optuna's journal file, several times as fast as Optuna, which copies a trial at every line.

Ids are given out in the order of the lines. Writers race, so a line that lost is skipped: one that repeats a study's
name, or touches a deleted study or a finished trial.
"""

from datetime import datetime
from pathlib import Path
from typing import Any

from optuna.storages.journal._storage import JournalOperation
from optuna.study import StudyDirection
from optuna.trial import TrialState
from pydantic_core import from_json

from graspd.transfer.optuna_study import OptunaStudy, OptunaTrial, choose

_OPERATIONS = {each.value: each.name for each in JournalOperation}
_STATES = {each.value: each.name for each in TrialState}


def read_journal(path: Path, name: str | None) -> OptunaStudy:
    replay = _Replay()
    with path.open("rb") as file:
        for line in file:
            if line.endswith(b"\n"):  # else it is still being written
                replay.apply(from_json(line))
    studies = {study.name: study for study in replay.studies if study}
    return studies[choose(list(studies), name)]


class _Replay:
    def __init__(self) -> None:
        self.studies: list[OptunaStudy | None] = []
        self._trials: list[tuple[OptunaStudy, OptunaTrial]] = []

    def apply(self, entry: dict[str, Any]) -> None:
        operation = _OPERATIONS[entry["op_code"]]
        if "trial_id" in entry:
            study, trial = self._trials[entry["trial_id"]]
            if trial.state in ("RUNNING", "WAITING"):
                _update(study, trial, operation, entry)
        elif operation == "CREATE_STUDY":
            if not any(each and each.name == entry["study_name"] for each in self.studies):
                goals = [StudyDirection(each).name.lower() for each in entry["directions"]]
                self.studies.append(OptunaStudy(entry["study_name"], goals))
        elif "study_id" in entry and (named := self.studies[entry["study_id"]]):
            if operation == "DELETE_STUDY":
                self.studies[entry["study_id"]] = None
            elif operation == "SET_STUDY_SYSTEM_ATTR":
                named.metric_names = entry["system_attr"].get("study:metric_names", named.metric_names)
            elif operation == "CREATE_TRIAL":
                self._trials.append((named, _create(named, entry)))


def _create(study: OptunaStudy, entry: dict[str, Any]) -> OptunaTrial:
    state = _STATES[entry["state"]] if "state" in entry else "RUNNING"
    times = _seconds(entry["datetime_start"]), _seconds(entry.get("datetime_complete"))
    trial = OptunaTrial(len(study.trials), state, *times, user_attrs=entry.get("user_attrs", {}))
    trial.values = entry.get("values") or [value for value in [entry.get("value")] if value is not None]
    trial.curve = {int(step): value for step, value in entry.get("intermediate_values", {}).items()}
    for name, value in entry.get("params", {}).items():
        study.take_param(trial, name, value, entry["distributions"][name])
    for key, value in entry.get("system_attrs", {}).items():
        trial.take_system_attribute(key, value)
    study.trials.append(trial)
    return trial


def _update(study: OptunaStudy, trial: OptunaTrial, operation: str, entry: dict[str, Any]) -> None:
    match operation:
        case "SET_TRIAL_PARAM" if study.admits(entry["param_name"], entry["distribution"]):
            study.take_param(trial, entry["param_name"], entry["param_value_internal"], entry["distribution"])
        case "SET_TRIAL_INTERMEDIATE_VALUE":
            trial.curve[entry["step"]] = entry["intermediate_value"]
        case "SET_TRIAL_USER_ATTR":
            trial.user_attrs |= entry["user_attr"]
        case "SET_TRIAL_SYSTEM_ATTR":
            for key, value in entry["system_attr"].items():
                trial.take_system_attribute(key, value)
        case "SET_TRIAL_STATE_VALUES" if _STATES[entry["state"]] != trial.state:
            trial.state, trial.values = _STATES[entry["state"]], entry["values"] or trial.values
            trial.started = _seconds(entry.get("datetime_start")) or trial.started
            trial.finished = _seconds(entry.get("datetime_complete"))


def _seconds(time: str | None) -> float | None:
    return datetime.fromisoformat(time).timestamp() if time else None
