"""One study inside one transaction, under its row lock.

Changes gather in memory and are written with one statement per table, however many requests share the commit.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json, to_json
from sqlalchemy import BindParameter, Insert, Select, Table, bindparam, case, delete, func, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite

from graspd.spec import StudySpec
from graspd.wire import Metrics, Trial, TrialState, Worker
from graspd_server.store.reader import BEST, NUMBERED, Reader
from graspd_server.store.records import Progress, StudyRecord, digest
from graspd_server.store.tables import asks, logs, rungs, specs, steps, studies, trials, workers

_STUDY: BindParameter[int] = bindparam("study")
_KEYS: BindParameter[Any] = bindparam("keys", expanding=True)
_UPDATE_STUDY = update(studies).where(studies.c.id == _STUDY)
_INSERT_TRIAL = insert(trials)
_UPDATE_TRIAL = update(trials).where(trials.c.study_id == _STUDY, trials.c.number == bindparam("trial"))
_REPEATS = (
    select(trials.c.digest, func.count(), func.min(trials.c.number))
    .where(trials.c.study_id == _STUDY, trials.c.digest.in_(_KEYS))
    .group_by("digest")
)
_ASKS = select(asks.c.key, asks.c.attempts).where(asks.c.study_id == _STUDY, asks.c.key.in_(_KEYS))
_WORKERS = select(workers.c.document).where(workers.c.study_id == _STUDY, workers.c.name.in_(_KEYS))
# Subqueries, not joins: until PostgreSQL has analysed a study, a join reads all of it for each row.
_SAME_TRIAL = (trials.c.study_id == rungs.c.study_id) & (trials.c.number == rungs.c.number)
_STANDING = case(
    (trials.c.loss.is_not(None), "complete"),
    (trials.c.state == "stopped", "stopped"),
    (trials.c.state.in_(["queued", "running"]), "running"),
    else_="out",
)
_PEER_STANDING = select(_STANDING).where(_SAME_TRIAL, ~trials.c.excluded).scalar_subquery()
_RUNG = (
    select(rungs.c.number, rungs.c.loss, _PEER_STANDING)
    .where(rungs.c.study_id == _STUDY, rungs.c.rung == bindparam("rung"), rungs.c.number != bindparam("number"))
    .where(_PEER_STANDING.is_not(None))
    .order_by(rungs.c.number.desc())
    .limit(bindparam("limit"))
)
_RUNG_LOSS = select(rungs.c.loss).where(_SAME_TRIAL)
_RUNGS_IN_USE = select(rungs.c.rung).where(rungs.c.study_id == _STUDY).distinct()
# The whole key, so that no plan reads the study once for each trial.
_ONE_RUNG = (rungs.c.study_id == _STUDY, rungs.c.rung == bindparam("at"), rungs.c.number == bindparam("trial"))
_PASSED = select(rungs.c.loss).where(*_ONE_RUNG)
_DROP_RUNG = delete(rungs).where(*_ONE_RUNG)
# Bounds the memory that a large import or a scan takes.
_ROWS_AT_ONCE = 2_000


class Commit(NamedTuple):
    """A study at its new revision, and the trials stamped with it: None if they were too many to keep."""

    study: StudyRecord
    trials: list[Trial] | None


class Found(NamedTuple):
    trials: int
    first: int


class Peer(NamedTuple):
    """A trial's loss at a rung. It is `out` if it failed, was cancelled, or completed but may not be the best."""

    number: int
    loss: float
    standing: Literal["running", "complete", "stopped", "out"]


def _insert(dialect: str, table: Table) -> postgresql.Insert | sqlite.Insert:
    return postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)


@cache
def _upsert(dialect: str, table: Table) -> Insert:
    statement = _insert(dialect, table)
    values = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=values)


def insert_study(reader: Reader, spec: StudySpec) -> bool:
    """False if the name is taken."""
    seed = secrets.randbits(31) if spec.seed is None else spec.seed
    row = {
        "id": secrets.randbits(63),
        "name": spec.name,
        "version": 0,
        "revision": 0,
        "progress": Progress(seed=seed, created_at=reader.now()).model_dump_json(),
    }
    statement = _insert(reader.connection.dialect.name, studies).on_conflict_do_nothing().returning(studies.c.id)
    if reader.connection.scalar(statement, row) is None:
        return False
    reader.connection.execute(insert(specs), {"study_id": row["id"], "version": 0, "document": spec.model_dump_json()})
    return True


def delete_study(reader: Reader, name: str) -> None:
    reader.connection.execute(delete(studies).filter_by(id=reader.study(name, lock=True).id))


class Ledger:
    def __init__(self, reader: Reader, name: str) -> None:
        self._reader = reader
        self.study: StudyRecord = reader.study(name, lock=True)
        self.progress = self.study.progress
        self.now = self.study.now
        self._revised = False
        self._touched = False
        self._trials: dict[int, Trial] = {}
        self._workers: dict[str, Worker | None] = {}
        self._new: dict[int, tuple[Trial, bytes]] = {}
        self._changed: dict[int, Trial] = {}
        self._stamped: dict[int, Trial] | None = {}
        self._moved: list[dict[str, Any]] = []
        self._changed_workers: dict[str, Worker] = {}
        self._rows: dict[Table, dict[Any, dict[str, Any]]] = defaultdict(dict)

    @property
    def spec(self) -> StudySpec:
        return self.study.spec

    @property
    def reader(self) -> Reader:
        """For queries that have to see this transaction's changes."""
        self.flush()
        return self._reader

    def revise(self) -> None:
        """Raise the study's revision, once per transaction."""
        if not self._revised:
            self._revised = self._touched = True
            self.study.revision += 1

    def preload(self, numbers: Collection[int]) -> None:
        found = [self._known(trial) for trial in self._reader.trials(self.study.id, set(numbers) - self._trials.keys())]
        self.preload_workers({name for trial in found for attempt in trial.attempts[-1:] if (name := attempt.worker)})

    def trial(self, number: int) -> Trial:
        return self._trials.get(number) or self._known(self.reader.trial(self.study.id, number))

    def scan(self, state: TrialState | None = None, page: int = _ROWS_AT_ONCE) -> Iterator[Trial]:
        after = -1
        while documents := self.reader.page(self.study.id, after=after, limit=page, state=state):
            self._forget_surplus()
            for document in documents:
                trial = self._known(Trial.model_validate_json(document))
                after = trial.number
                yield trial

    def best(self, limit: int) -> list[Trial]:
        return [self._known(trial) for trial in self.reader.best(self.study.id, limit)]

    def find(self, digests: Collection[bytes]) -> dict[bytes, Found]:
        """Those of these points that the study has."""
        return {row[0]: Found(*row[1:]) for row in self.reader.rows_among(_REPEATS, digests, study=self.study.id)}

    def add(self, trial: Trial, point: bytes) -> None:
        """`point` is the digest of its params."""
        self._forget_surplus()
        self._new[trial.number], self._trials[trial.number] = (trial, point), trial
        self.save(trial)

    def save(self, trial: Trial, *, revise: bool = True) -> None:
        """Without `revise`, readers of changes are not told: a bare heartbeat is no news."""
        self._touched = True
        if revise:
            self.revise()
            trial.revision = self.study.revision
            if self._stamped is not None:
                self._stamped[trial.number] = trial
        if trial.number not in self._new:
            self._changed[trial.number] = self._trials[trial.number] = trial

    def save_params(self, trial: Trial) -> None:
        self.save(trial)
        self._moved.append({"study": self.study.id, "trial": trial.number, "digest": digest(trial.params)})

    def save_spec(self, spec: StudySpec) -> None:
        self.revise()
        self.study.spec = spec
        self.study.version += 1
        self._put(specs, version=self.study.version, document=spec.model_dump_json())

    def save_step(self, number: int, step: int, metrics: Metrics) -> None:
        self._put(steps, number=number, step=step, metrics=to_json(metrics).decode())

    def save_log(self, number: int, tail: str) -> None:
        self._put(logs, number=number, tail=tail.replace("\0", "\ufffd"))  # PostgreSQL's text has no NUL

    def save_rung(self, rung: int, number: int, loss: float) -> None:
        self._put(rungs, rung=rung, number=number, loss=loss)

    def has_passed(self, rung: int, number: int) -> bool:
        reader = self.reader if self._rows[rungs] else self._reader
        return reader.connection.scalar(_PASSED, {"study": self.study.id, "at": rung, "trial": number}) is not None

    def drop_rungs(self, numbers: Collection[int]) -> None:
        for rung in self.reader.connection.scalars(_RUNGS_IN_USE, {"study": self.study.id}).all():
            self._reader.write(_DROP_RUNG, [{"study": self.study.id, "at": rung, "trial": n} for n in numbers])

    def rung(self, rung: int, *, besides: int, limit: int) -> list[Peer]:
        """The latest other trials to reach a rung."""
        values = {"study": self.study.id, "rung": rung, "number": besides, "limit": limit}
        return [Peer(*row) for row in self.reader.connection.execute(_RUNG, values)]

    def leaders(self, at: list[int], *, limit: int) -> dict[int, dict[int, float]]:
        """`curves` for the best trials, best first."""
        return self._curves(BEST, at, limit=limit)

    def curves(self, numbers: Collection[int], at: list[int]) -> dict[int, dict[int, float]]:
        """By trial number, the losses at these rungs. Trials that reported none are left out."""
        return self._curves(NUMBERED, at, keys=list(numbers))

    def _curves(self, chosen: Select[Any], at: list[int], **values: Any) -> dict[int, dict[int, float]]:
        columns = (_RUNG_LOSS.where(rungs.c.rung == rung).scalar_subquery() for rung in at)
        query = chosen.with_only_columns(trials.c.number, *columns)
        found = {}
        for number, *losses in self.reader.connection.execute(query, {"study": self.study.id, **values}):
            if reported := {rung: loss for rung, loss in zip(at, losses, strict=True) if loss is not None}:
                found[number] = reported
        return found

    def save_ask(self, key: str, attempts: list[tuple[int, str]]) -> None:
        self._put(asks, key=key, attempts=to_json(attempts).decode())

    def asks(self, keys: Collection[str]) -> dict[str, list[tuple[int, str]]]:
        """The trial numbers and attempts that were given to asks with these keys."""
        reader = self.reader if self._rows[asks] else self._reader
        return {key: from_json(given) for key, given in reader.rows_among(_ASKS, keys, study=self.study.id)}

    def preload_workers(self, names: Collection[str]) -> None:
        missing = set(names) - self._workers.keys()
        self._workers |= dict.fromkeys(missing)
        for (document,) in self._reader.rows_among(_WORKERS, missing, study=self.study.id):
            worker = Worker.model_validate_json(document)
            self._workers[worker.name] = worker

    def worker(self, name: str) -> Worker:
        """Changes to it are saved."""
        if name not in self._workers:
            self.preload_workers([name])
        worker = self._workers[name] or Worker(name=name, last_seen=self.now)
        self._workers[name] = self._changed_workers[name] = worker
        return worker

    def close(self) -> Commit | None:
        """Write what is left. None if the revision was not raised."""
        for name, worker in self._changed_workers.items():
            self._put(workers, name=name, document=worker.model_dump_json())
        self.flush()
        if self._touched:
            study = self.study
            row = {"version": study.version, "revision": study.revision, "progress": self.progress.model_dump_json()}
            self._reader.write(_UPDATE_STUDY, [{"study": study.id, **row}])
        if not self._revised:
            return None
        return Commit(self.study, None if self._stamped is None else list(self._stamped.values()))

    def _known(self, trial: Trial) -> Trial:
        return self._trials.setdefault(trial.number, trial)

    def _forget_surplus(self) -> None:
        if len(self._trials) > _ROWS_AT_ONCE:
            self.flush()
            self._trials.clear()
            self._stamped = None

    def _put(self, table: Table, **row: Any) -> None:
        key = tuple(row.get(column.name) for column in table.primary_key)
        self._rows[table][key] = {"study_id": self.study.id, **row}

    def _columns(self, trial: Trial) -> dict[str, Any]:
        return {
            "state": trial.state,
            "excluded": trial.excluded,
            "revision": trial.revision,
            "loss": self.study.loss(trial),
            "expires_at": trial.attempts[-1].expires_at if trial.state == "running" else None,
            "document": trial.model_dump_json(),
        }

    def flush(self) -> None:
        reader, study = self._reader, self.study.id
        new = [
            {"study_id": study, "number": n, "digest": point, "repeat": t.repeat, **self._columns(t)}
            for n, (t, point) in self._new.items()
        ]
        reader.write(_INSERT_TRIAL, new)
        changed = [{"study": study, "trial": n, **self._columns(trial)} for n, trial in self._changed.items()]
        reader.write(_UPDATE_TRIAL, changed)
        reader.write(_UPDATE_TRIAL, self._moved)
        for table, pending in self._rows.items():
            reader.write(_upsert(reader.connection.dialect.name, table), list(pending.values()))
        self._new.clear()
        self._changed.clear()
        self._moved.clear()
        self._rows.clear()
