"""Queries that change nothing. Statements are built once, as building costs more than running them."""

import sqlite3
from collections.abc import Callable, Collection, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from cachetools import LRUCache
from pydantic_core import from_json
from sqlalchemy import (
    Connection,
    Delete,
    Double,
    Executable,
    Insert,
    Select,
    Update,
    bindparam,
    literal_column,
    select,
    tuple_,
)
from sqlalchemy.dialects import sqlite

from graspd.errors import NotFound
from graspd.spec import StudySpec
from graspd.wire import Step, Trial, TrialState, Worker
from graspd_server.store.records import Progress, StudyRecord
from graspd_server.store.tables import logs, specs, steps, studies, trials, workers

Clock = Callable[[], float]
Statement = Select[*tuple[Any, ...]] | Insert | Update | Delete


class Cursor(NamedTuple):
    """A place in a study's changes. Revisions commit in order, so nothing can appear behind it later."""

    revision: int = -1
    number: int = -1


_SERVER_TIME = literal_column("extract(epoch FROM clock_timestamp())::float8", Double)
_STUDY = select(studies.c.id, studies.c.version, studies.c.revision, studies.c.progress).where(
    studies.c.name == bindparam("name")
)
_STUDY_QUERIES = {
    (lock, timed): (query.add_columns(_SERVER_TIME) if timed else query)
    for lock, query in ((False, _STUDY), (True, _STUDY.with_for_update(key_share=True)))
    for timed in (False, True)
}
_SPECS = select(specs.c.document).where(specs.c.study_id == bindparam("study")).order_by(specs.c.version)
_SPEC = _SPECS.where(specs.c.version == bindparam("version"))
_REVISIONS = select(studies.c.name, studies.c.id, studies.c.revision).where(
    studies.c.name.in_(bindparam("keys", expanding=True))
)

_TRIALS = select(trials.c.document).where(trials.c.study_id == bindparam("study"))
_TRIAL = _TRIALS.where(trials.c.number == bindparam("number"))
NUMBERED = _TRIALS.where(trials.c.number.in_(bindparam("keys", expanding=True)))
_PAGE = _TRIALS.where(trials.c.number > bindparam("after")).order_by(trials.c.number).limit(bindparam("limit"))
_STATE_PAGE = _PAGE.where(trials.c.state == bindparam("state"))
BEST = _TRIALS.where(trials.c.loss.is_not(None)).order_by(trials.c.loss, trials.c.number).limit(bindparam("limit"))
_CHANGES = (
    _TRIALS.where(tuple_(trials.c.revision, trials.c.number) > tuple_(bindparam("revision"), bindparam("number")))
    .order_by(trials.c.revision, trials.c.number)
    .limit(bindparam("limit"))
)
_OVERDUE = (
    select(studies.c.name, trials.c.number).join_from(trials, studies).where(trials.c.expires_at < bindparam("now"))
)

# Below what either database allows in one statement.
_KEYS_PER_QUERY = 5_000
_CACHED_SPECS = 256


@cache
def _for_sqlite(statement: Statement, keys: tuple[str, ...]) -> str:
    return str(statement.compile(dialect=sqlite.dialect(paramstyle="named"), column_keys=list(keys)))


class Reader:
    def __init__(self, connection: Connection, clock: Clock | None) -> None:
        """With no `clock`, the database server's is used, which all replicas share."""
        self.connection = connection
        driver = connection.connection.dbapi_connection
        self._sqlite = driver if isinstance(driver, sqlite3.Connection) else None
        self._clock = clock

    def now(self) -> float:
        return self._clock() if self._clock else self.connection.execute(select(_SERVER_TIME)).scalar_one()

    def row(self, query: Statement, **values: Any) -> Sequence[Any] | None:
        """For the queries of every ask and tell. On SQLite, SQLAlchemy would take several times as long as they do."""
        if self._sqlite:
            return next(iter(self._sqlite.execute(_for_sqlite(query, ()), values).fetchall()), None)
        return self.connection.execute(query, values).first()

    def write(self, statement: Statement, rows: list[dict[str, Any]]) -> None:
        """Like `row`, it passes SQLAlchemy by. All rows have the same keys."""
        if rows and self._sqlite:
            self._sqlite.executemany(_for_sqlite(statement, tuple(rows[0])), rows)
        elif rows:
            self.connection.execute(statement, rows)

    def rows_among(self, query: Executable, keys: Collection[Any], **values: Any) -> list[Any]:
        """Run a query with an expanding `keys` parameter, however many keys there are."""
        found: list[Any] = []
        remaining = iter(keys)
        while chunk := list(islice(remaining, _KEYS_PER_QUERY)):
            found += self.connection.execute(query, {"keys": chunk, **values}).all()
        return found

    def study(self, name: str, *, lock: bool = False) -> StudyRecord:
        row = self.row(_STUDY_QUERIES[lock, self._clock is None], name=name)
        if row is None:
            raise NotFound(f"there is no study named {name}")
        id, version, revision, progress = row[:4]
        now = self._clock() if self._clock else row[-1]
        return StudyRecord(id, self._spec(id, version), version, revision, Progress.model_validate_json(progress), now)

    def _spec(self, study: int, version: int) -> StudySpec:
        """A stored version never changes. The cache is the connection's, which has one user at a time."""
        if "specs" not in (info := self.connection.info):
            info["specs"] = LRUCache(_CACHED_SPECS)
        spec: StudySpec | None = info["specs"].get((study, version))
        if spec is None:
            document = self.connection.scalar(_SPEC, {"study": study, "version": version})
            if document is None:
                raise NotFound("the study was deleted")
            spec = info["specs"][study, version] = StudySpec.model_validate_json(document)
        return spec

    def progress_by_name(self) -> dict[str, str]:
        """Every study's, as JSON."""
        return dict(self.connection.execute(select(studies.c.name, studies.c.progress)).all())

    def revisions(self, names: Collection[str]) -> dict[str, tuple[int, int]]:
        """The id and revision of those that exist."""
        return {name: (id, revision) for name, id, revision in self.rows_among(_REVISIONS, names)}

    def spec_versions(self, study: int) -> list[StudySpec]:
        return [StudySpec.model_validate_json(text) for text in self.connection.scalars(_SPECS, {"study": study})]

    def trial(self, study: int, number: int) -> Trial:
        row = self.row(_TRIAL, study=study, number=number)
        if row is None:
            raise NotFound(f"the study has no trial {number}")
        return Trial.model_validate_json(row[0])

    def trials(self, study: int, numbers: Collection[int]) -> list[Trial]:
        """Those that exist, in no order."""
        return [Trial.model_validate_json(text) for (text,) in self.rows_among(NUMBERED, numbers, study=study)]

    def page(self, study: int, *, after: int = -1, limit: int, state: TrialState | None = None) -> Sequence[str]:
        """Trials by number, as JSON."""
        values = {"study": study, "after": after, "limit": limit, "state": state}
        return self.connection.scalars(_STATE_PAGE if state else _PAGE, values).all()

    def changes(self, study: int, cursor: Cursor, limit: int) -> Sequence[str]:
        """Trials changed since `cursor`, oldest change first, as JSON."""
        return self.connection.scalars(_CHANGES, {"study": study, **cursor._asdict(), "limit": limit}).all()

    def best(self, study: int, limit: int) -> list[Trial]:
        documents = self.connection.scalars(BEST, {"study": study, "limit": limit})
        return [Trial.model_validate_json(text) for text in documents]

    def overdue(self) -> dict[str, list[int]]:
        """The trials whose lease has run out, by study."""
        found: dict[str, list[int]] = {}
        for name, number in self.connection.execute(_OVERDUE, {"now": self.now()}):
            found.setdefault(name, []).append(number)
        return found

    def steps(self, study: int, number: int) -> list[Step]:
        query = select(steps.c.step, steps.c.metrics).filter_by(study_id=study, number=number).order_by(steps.c.step)
        return [Step(step=step, metrics=from_json(metrics)) for step, metrics in self.connection.execute(query)]

    def log(self, study: int, number: int) -> str | None:
        tail: str | None = self.connection.scalar(select(logs.c.tail).filter_by(study_id=study, number=number))
        return tail

    def workers(self, study: int) -> list[Worker]:
        query = select(workers.c.document).filter_by(study_id=study).order_by(workers.c.name)
        return [Worker.model_validate_json(text) for text in self.connection.scalars(query)]
