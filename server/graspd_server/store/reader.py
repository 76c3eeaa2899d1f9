"""Queries that change nothing. Statements are built once, as building costs more than running them."""

from collections.abc import Callable, Collection, Sequence
from itertools import islice
from typing import Any, NamedTuple

from cachetools import LRUCache
from pydantic_core import from_json
from sqlalchemy import Connection, Double, Executable, bindparam, literal_column, select, tuple_

from graspd.errors import NotFound
from graspd.spec import StudySpec
from graspd.wire import Step, Trial, TrialState, Worker
from graspd_server.store.records import Progress, StudyRecord
from graspd_server.store.tables import logs, specs, steps, studies, trials, workers

Clock = Callable[[], float]
SpecCache = LRUCache[tuple[int, int], StudySpec]


class Cursor(NamedTuple):
    """A place in a study's changes. Revisions commit in order, so nothing can appear behind it later."""

    revision: int = -1
    number: int = -1


_SERVER_TIME = literal_column("extract(epoch FROM clock_timestamp())::float8", Double)
_STUDY = select(studies).where(studies.c.name == bindparam("name"))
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
_NUMBERED = _TRIALS.where(trials.c.number.in_(bindparam("keys", expanding=True)))
_PAGE = _TRIALS.where(trials.c.number > bindparam("after")).order_by(trials.c.number).limit(bindparam("limit"))
_STATE_PAGE = _PAGE.where(trials.c.state == bindparam("state"))
_BEST = _TRIALS.where(trials.c.loss.is_not(None)).order_by(trials.c.loss, trials.c.number).limit(bindparam("limit"))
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


class Reader:
    def __init__(self, connection: Connection, clock: Clock | None, spec_cache: SpecCache) -> None:
        """With no `clock`, the database server's is used, which all replicas share."""
        self.connection = connection
        self._clock = clock
        self._spec_cache = spec_cache

    def now(self) -> float:
        return self._clock() if self._clock else self.connection.execute(select(_SERVER_TIME)).scalar_one()

    def rows_among(self, query: Executable, keys: Collection[Any], **values: Any) -> list[Any]:
        """Run a query with an expanding `keys` parameter, however many keys there are."""
        found: list[Any] = []
        remaining = iter(keys)
        while chunk := list(islice(remaining, _KEYS_PER_QUERY)):
            found += self.connection.execute(query, {"keys": chunk, **values}).all()
        return found

    def study(self, name: str, *, lock: bool = False) -> StudyRecord:
        row = self.connection.execute(_STUDY_QUERIES[lock, self._clock is None], {"name": name}).first()
        if row is None:
            raise NotFound(f"there is no study named {name}")
        key = (row.id, row.version)
        if (spec := self._spec_cache.get(key)) is None:
            document = self.connection.scalar(_SPEC, {"study": row.id, "version": row.version})
            if document is None:
                raise NotFound(f"study {name} was deleted")
            spec = self._spec_cache[key] = StudySpec.model_validate_json(document)
        now = self._clock() if self._clock else row[-1]
        return StudyRecord(row.id, spec, row.version, row.revision, Progress.model_validate_json(row.progress), now)

    def names(self) -> list[str]:
        return sorted(self.connection.scalars(select(studies.c.name)))

    def revisions(self, names: Collection[str]) -> dict[str, tuple[int, int]]:
        """The id and revision of those that exist."""
        return {name: (id, revision) for name, id, revision in self.rows_among(_REVISIONS, names)}

    def spec_versions(self, study: int) -> list[StudySpec]:
        return [StudySpec.model_validate_json(text) for text in self.connection.scalars(_SPECS, {"study": study})]

    def trial(self, study: int, number: int) -> Trial:
        document = self.connection.scalar(_TRIAL, {"study": study, "number": number})
        if document is None:
            raise NotFound(f"the study has no trial {number}")
        return Trial.model_validate_json(document)

    def trials(self, study: int, numbers: Collection[int]) -> list[Trial]:
        """Those that exist, in no order."""
        return [Trial.model_validate_json(text) for (text,) in self.rows_among(_NUMBERED, numbers, study=study)]

    def page(self, study: int, *, after: int = -1, limit: int, state: TrialState | None = None) -> Sequence[str]:
        """Trials by number, as JSON."""
        values = {"study": study, "after": after, "limit": limit, "state": state}
        return self.connection.scalars(_STATE_PAGE if state else _PAGE, values).all()

    def changes(self, study: int, cursor: Cursor, limit: int) -> Sequence[str]:
        """Trials changed since `cursor`, oldest change first, as JSON."""
        return self.connection.scalars(_CHANGES, {"study": study, **cursor._asdict(), "limit": limit}).all()

    def best(self, study: int, limit: int) -> list[Trial]:
        documents = self.connection.scalars(_BEST, {"study": study, "limit": limit})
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
