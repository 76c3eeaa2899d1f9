"""Bounded reads for charts and advice."""

from collections.abc import Collection
from functools import cache
from typing import Any

from sqlalchemy import Select, bindparam, func, select

from graspd.wire import Worker
from graspd_server.store.reader import NUMBERED, Reader
from graspd_server.store.tables import rungs, steps, trials, workers

CURVE_POINTS = 60

_DOCUMENTS = NUMBERED.with_only_columns(trials.c.number, trials.c.document)
_OF_TRIAL = (steps.c.study_id == bindparam("study")) & (steps.c.number == bindparam("number"))
_STEPS = select(steps.c.step, steps.c.metrics).where(_OF_TRIAL).order_by(steps.c.step)
_FIRST_STEPS = _STEPS.limit(2 * CURVE_POINTS + 1)
_LAST_STEP = select(func.max(steps.c.step)).where(_OF_TRIAL)
_ANY_RUNG = select(rungs.c.rung).where(rungs.c.study_id == bindparam("study")).limit(1)
# Quotes inside a name are escaped, so only the key itself matches.
_RETIRED = (
    select(workers.c.document)
    .where(workers.c.study_id == bindparam("study"), workers.c.document.contains('"retired":true'))
    .order_by(workers.c.name)
    .limit(100)
)


def retired_workers(reader: Reader, study: int) -> list[Worker]:
    return [Worker.model_validate_json(text) for text in reader.connection.scalars(_RETIRED, {"study": study})]


def has_rungs(reader: Reader, study: int) -> bool:
    return reader.connection.scalar(_ANY_RUNG, {"study": study}) is not None


def documents(reader: Reader, study: int, numbers: Collection[int]) -> list[str]:
    """Those of these trials that exist, as JSON, in the order given."""
    found = dict(reader.rows_among(_DOCUMENTS, numbers, study=study))
    return [found[number] for number in numbers if number in found]


@cache
def _spread_steps() -> Select[Any, Any]:
    """One index seek for each point, where taking every nth row would read them all."""
    seeks = (
        select(func.min(steps.c.step)).where(_OF_TRIAL, steps.c.step >= bindparam(f"from{index}")).correlate(None)
        for index in range(CURVE_POINTS)
    )
    return _STEPS.where(steps.c.step.in_([seek.scalar_subquery() for seek in seeks]))


def curve(reader: Reader, study: int, number: int) -> list[tuple[int, str]]:
    """Steps with their metrics as JSON. Of a long curve, an even spread that includes both ends."""
    trial = {"study": study, "number": number}
    rows = reader.connection.execute(_FIRST_STEPS, trial).all()
    if len(rows) > 2 * CURVE_POINTS:
        first, last = rows[0].step, reader.connection.scalar(_LAST_STEP, trial)
        starts = {f"from{i}": first + (last - first) * i // (CURVE_POINTS - 1) for i in range(CURVE_POINTS)}
        rows = reader.connection.execute(_spread_steps(), trial | starts).all()
    return [(step, metrics) for step, metrics in rows]
