"""Reads a study from Optuna's tables in bulk, ten times as fast as Optuna, which makes an object of every row."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import optuna
from optuna.storages._rdb import models
from sqlalchemy import Connection

from graspd.transfer.optuna_study import OptunaStudy, OptunaTrial, choose

# A database holds these as a word beside an empty value.
_NOT_FINITE = {"INF_POS": float("inf"), "INF_NEG": float("-inf"), "NAN": float("nan")}


def read_database(url: str, name: str | None) -> OptunaStudy:
    storage = optuna.storages.RDBStorage(url, skip_table_creation=True)
    try:
        name = choose(optuna.get_all_study_names(storage), name)
        study = optuna.load_study(study_name=name, storage=storage)
        found = OptunaStudy(name, [each.name.lower() for each in study.directions], study.metric_names)
        with storage.engine.connect() as connection:
            _fill(found, _Tables(connection, storage.get_study_id_from_name(name)))
        return found
    finally:
        storage.remove_session()
        storage.engine.dispose()


def _fill(study: OptunaStudy, tables: "_Tables") -> None:
    study.trials = list(tables.trials.values())
    for trial, (_, name, value, text) in tables.rows("params", "param_name", "param_value", "distribution_json"):
        study.take_param(trial, name, value, text)
    for trial, (_, value, kind) in tables.rows("values", "value", "value_type", order="objective"):
        trial.values.append(_NOT_FINITE[kind.name] if value is None else value)
    curves = tables.rows("intermediate_values", "step", "intermediate_value", "intermediate_value_type")
    for trial, (_, step, value, kind) in curves:
        trial.curve[step] = _NOT_FINITE[kind.name] if value is None else value
    for trial, (_, key, text) in tables.rows("user_attributes", "key", "value_json"):
        trial.user_attrs[key] = json.loads(text)
    for trial, (_, key, text) in tables.rows("system_attributes", "key", "value_json"):
        trial.take_system_attribute(key, json.loads(text))


class _Tables:
    """One study's rows. RDBStorage has checked that the database has the schema of these models."""

    def __init__(self, connection: Connection, study: int) -> None:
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
