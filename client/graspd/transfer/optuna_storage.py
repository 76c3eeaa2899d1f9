"""Reads a study from Optuna's storage, through the Optuna that the user has installed."""

import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graspd.errors import Invalid, NotFound
from graspd.fields import Params

if TYPE_CHECKING:
    from optuna import Study
    from optuna.distributions import BaseDistribution
    from optuna.storages import BaseStorage, RDBStorage
    from sqlalchemy import Connection

_JOURNAL_SUFFIXES = (".log", ".journal")
# A database holds these as a word beside an empty value.
_NOT_FINITE = {"INF_POS": float("inf"), "INF_NEG": float("-inf"), "NAN": float("nan")}


@dataclass(slots=True)
class OptunaTrial:
    """What an import needs of a FrozenTrial. Its times are Unix seconds."""

    number: int
    state: str
    started: float | None
    finished: float | None
    params: Params = field(default_factory=dict)
    values: list[float] = field(default_factory=list)
    curve: dict[int, float] = field(default_factory=dict)
    user_attrs: dict[str, Any] = field(default_factory=dict)
    constraints: dict[str, float] = field(default_factory=dict)


@dataclass
class OptunaStudy:
    """`distributions` has each parameter with each of its ranges once, in the order in which trials met them."""

    name: str
    goals: list[str]
    metric_names: list[str] | None
    trials: list[OptunaTrial] = field(default_factory=list)
    distributions: "list[tuple[str, BaseDistribution]]" = field(default_factory=list)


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
            if path and path.suffix.lower() in _JOURNAL_SUFFIXES:
                return read_study(_choose(JournalStorage(JournalFileBackend(source)), name))
            storage = RDBStorage(source if "://" in source else f"sqlite:///{source}", skip_table_creation=True)
            try:
                return _read_tables(_choose(storage, name), storage)
            finally:
                storage.remove_session()
                storage.engine.dispose()
    except NotFound:
        raise
    except Exception as error:  # whatever Optuna, SQLAlchemy or a driver raises
        cause = str(error.__cause__ or error).partition("\n")[0].replace(source, label)
        raise Invalid(f"Optuna cannot read {label}: {cause}") from None


def _choose(storage: "BaseStorage", name: str | None) -> "Study":
    import optuna

    names = optuna.get_all_study_names(storage)
    if name not in names and (name or len(names) != 1):
        raise NotFound(f"choose with --optuna-study among: {', '.join(names[:50])}" if names else "it holds no study")
    return optuna.load_study(study_name=name or names[0], storage=storage)


def _without_trials(study: "Study") -> OptunaStudy:
    return OptunaStudy(study.study_name, [each.name.lower() for each in study.directions], study.metric_names)


def _constraints(key: str, value: Any) -> dict[str, float]:
    """Of a system attribute. A sampler's `constraints_func` leaves one list, and `set_constraint` a key each."""
    if key == "constraints":
        return {f"constraint_{index}": each for index, each in enumerate(value or ())}
    return {key.replace("constraints:", "constraint_", 1): value} if key.startswith("constraints:") else {}


def read_study(study: "Study") -> OptunaStudy:
    """By Optuna's public interface, which serves any storage."""
    found, trials = _without_trials(study), study.get_trials(deepcopy=False)
    found.distributions = list(dict.fromkeys(pair for each in trials for pair in each.distributions.items()))
    for each in trials:
        started, finished = (
            time.timestamp() if time else None for time in (each.datetime_start, each.datetime_complete)
        )
        trial = OptunaTrial(each.number, each.state.name, started, finished, each.params, each.values or [])
        trial.curve, trial.user_attrs = each.intermediate_values, each.user_attrs
        for key, value in each.system_attrs.items():
            trial.constraints |= _constraints(key, value)
        found.trials.append(trial)
    return found


def _read_tables(study: "Study", storage: "RDBStorage") -> OptunaStudy:
    """The same as `read_study`, ten times as fast: Optuna makes an object of every row, and parses each range anew."""
    from optuna.distributions import json_to_distribution

    found = _without_trials(study)
    ranges: dict[tuple[str, str], tuple[str, BaseDistribution]] = {}
    with storage.engine.connect() as connection:
        tables = _Tables(connection, storage.get_study_id_from_name(study.study_name))
        found.trials = list(tables.trials.values())
        for trial, (_, name, value, text) in tables.rows("params", "param_name", "param_value", "distribution_json"):
            if (known := ranges.get((name, text))) is None:
                known = ranges[name, text] = name, json_to_distribution(text)
            trial.params[known[0]] = known[1].to_external_repr(value)  # one copy of each name for all trials
        for trial, (_, value, kind) in tables.rows("values", "value", "value_type", order="objective"):
            trial.values.append(_NOT_FINITE[kind.name] if value is None else value)
        curves = tables.rows("intermediate_values", "step", "intermediate_value", "intermediate_value_type")
        for trial, (_, step, value, kind) in curves:
            trial.curve[step] = _NOT_FINITE[kind.name] if value is None else value
        for trial, (_, key, text) in tables.rows("user_attributes", "key", "value_json"):
            trial.user_attrs[key] = json.loads(text)
        for trial, (_, key, text) in tables.rows("system_attributes", "key", "value_json"):
            trial.constraints |= _constraints(key, json.loads(text))
    found.distributions = list(dict.fromkeys(ranges.values()))
    return found


class _Tables:
    """One study's rows. RDBStorage has checked that the database has the schema of these models."""

    def __init__(self, connection: "Connection", study: int) -> None:
        from optuna.storages._rdb import models

        self._connection, self._tables = connection, models.BaseModel.metadata.tables
        trials = self._tables["trials"]
        self._query = trials.select().where(trials.c.study_id == study).order_by(trials.c.trial_id)
        # Optuna 5 stores UTC, and earlier versions local time.
        zone = UTC if hasattr(models.TrialModel, "_datetime_start_utc") else None

        def seconds(time: datetime | None) -> float | None:
            return time.replace(tzinfo=zone).timestamp() if time else None

        wanted = trials.c["trial_id", "number", "state", "datetime_start", "datetime_complete"]
        self.trials = {
            id: OptunaTrial(number, state.name, seconds(start), seconds(end))
            for id, number, state, start, end in connection.execute(self._query.with_only_columns(*wanted))
        }

    def rows(self, part: str, *columns: str, order: str | None = None) -> Iterator[tuple[OptunaTrial, Any]]:
        """Each row with its trial, by `order` or else as they were written. A row starts with the trial's id."""
        table = self._tables[f"trial_{part}"]
        query = self._query.join(table).with_only_columns(*table.c["trial_id", *columns])
        query = query.order_by(table.c[order] if order else table.primary_key.columns[0])
        for row in self._connection.execute(query).yield_per(1000):
            if trial := self.trials.get(row[0]):  # a study that still runs has newer ones by now
                yield trial, row
