"""Routes that list trials: by filter and order, or as they change. Trials are stored as they are sent."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from fastapi import Query, Response
from pydantic_core import from_json, to_json

from graspd import limits
from graspd.analysis import Changes, TrialMatches
from graspd.wire import TrialState
from graspd_server.analysis import query
from graspd_server.api.routing import Call, json_reply, router
from graspd_server.store import excerpts
from graspd_server.store.reader import Cursor, Reader
from graspd_server.store.records import StudyRecord

routes = router("read", tag="Trials")

Since = Annotated[int, Query(ge=-1, le=limits.INTEGER, description="Only what changed after this revision.")]
Wait = Annotated[float, Query(ge=0, le=limits.WAIT_SECONDS, description="How long to wait for such a change.")]
PageSize = Annotated[int, Query(ge=1, le=limits.PAGE)]

_NEXT = "`next` of the page before."
_WHERE = "Comparisons that must all hold, such as `lr<0.01`, `optimizer=adam` or `host=node3`."
_SORT = "A field; `-` before it reverses the order. `rank` puts the best first."
# On SQLite, writes wait for a read.
_TRIALS_PER_READ = 250


async def read_documents(call: Call, study: StudyRecord, numbers: Sequence[int]) -> list[str]:
    found = []
    for start in range(0, len(numbers), _TRIALS_PER_READ):
        part = numbers[start : start + _TRIALS_PER_READ]
        found += await call.coordinator.database.read(partial(excerpts.documents, study=study.id, numbers=part))
    return found


def _with_trials(documents: Sequence[str], **fields: object) -> Response:
    return json_reply(f'{{"trials":[{",".join(documents)}],{to_json(fields).decode()[1:]}')


@routes.get("/studies/{name}/trials", response_model=TrialMatches)
async def list_trials(
    call: Call,
    name: str,
    limit: PageSize = 100,
    cursor: Annotated[str | None, Query(pattern=r"^([0-9]{1,15}(_[0-9a-f]{16})?)?$", description=_NEXT)] = None,
    state: TrialState | None = None,
    where: Annotated[list[str], Query(max_length=limits.RULES, description=_WHERE)] = [],  # noqa: B006
    sort: Annotated[str, Query(description=_SORT)] = "number",
) -> Response:
    if where or sort != "number":
        conditions = [*where, f"state={state}"] if state else where
        study, found = await call.services.analysts[name].look(
            lambda table: query.page(table, conditions, sort, cursor, limit)
        )
        return _with_trials(await read_documents(call, study, found.numbers), next=found.next, total=found.total)

    def read(reader: Reader, study: StudyRecord) -> tuple[Sequence[str], int]:
        after, progress = int((cursor or "-1").partition("_")[0]), study.progress
        total = getattr(progress.counts, state) if state else progress.next_number
        return reader.page(study.id, after=after, limit=limit + 1, state=state), total

    page, total = await call.coordinator.read(name, read)
    following = str(from_json(page[limit - 1])["number"]) if len(page) > limit else None
    return _with_trials(page[:limit], next=following, total=total)


@routes.get("/studies/{name}/changes", response_model=Changes)
async def list_changes(
    call: Call,
    name: str,
    since: Since = -1,
    wait_seconds: Wait = 0,
    limit: PageSize = limits.PAGE,
    cursor: Annotated[str | None, Query(pattern=r"^([0-9]{1,16}_[0-9]{1,15})?$", description=_NEXT)] = None,
) -> Response:
    """Every trial that changed. Pausing or editing the study raises the revision too, and may change no trial."""
    if wait_seconds and not cursor:
        await call.services.analysts.wait_for_change(name, since, wait_seconds)
    place = Cursor(*map(int, cursor.split("_"))) if cursor else Cursor(since, limits.INTEGER)
    study, page = await call.coordinator.read(name, lambda r, study: (study, r.changes(study.id, place, limit + 1)))
    last = from_json(page[limit - 1]) if len(page) > limit else None
    following = last and f"{last['revision']}_{last['number']}"
    return _with_trials(page[:limit], id=f"{study.id:016x}", revision=study.revision, next=following)
