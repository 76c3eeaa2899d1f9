"""A study's rows as the lines of an archive. The JSON that is stored goes out unparsed."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import Row, Table, select, tuple_

from graspd_server.store.reader import Reader
from graspd_server.store.records import StudyRecord
from graspd_server.store.tables import logs, rungs, steps, trials, workers


class Part(NamedTuple):
    table: Table
    rows_at_once: int
    line: Callable[[Row[Any]], str]


def _json(**record: Any) -> str:
    return to_json(record).decode()


TRIALS = Part(trials, 1_000, lambda row: f'{{"trial":{row.document}}}')
PARTS = (
    TRIALS,
    Part(steps, 2_000, lambda row: f'{{"step":{{"number":{row.number},"step":{row.step},"metrics":{row.metrics}}}}}'),
    Part(rungs, 2_000, lambda row: _json(rung={"number": row.number, "rung": row.rung, "loss": row.loss})),
    Part(logs, 100, lambda row: _json(log={"number": row.number, "tail": row.tail})),
    Part(workers, 1_000, lambda row: f'{{"worker":{row.document}}}'),
)


def page(reader: Reader, study: StudyRecord, part: Part, after: Sequence[Any]) -> tuple[list[str], Sequence[Any]]:
    """The lines past the key `after`, and the last one's key. Trials newer than `study` are left out."""
    table = part.table
    key = [column for column in table.primary_key if column.name != "study_id"]
    query = select(table).where(table.c.study_id == study.id).order_by(*key).limit(part.rows_at_once)
    if after:
        query = query.where(tuple_(*key) > tuple(after))
    if "number" in table.c:
        query = query.where(table.c.number < study.progress.next_number)
    rows = reader.connection.execute(query).all()
    return [part.line(row) for row in rows], [getattr(last, column.name) for last in rows[-1:] for column in key]
