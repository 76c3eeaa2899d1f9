"""Routes that explain a study."""

import asyncio
import gzip
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic_core import from_json, to_json

from graspd import limits
from graspd.analysis import (
    AdviceList,
    Curve,
    Curves,
    Effects,
    History,
    Importance,
    Phases,
    Point,
    Timeline,
    Workers,
)
from graspd.wire import Reply
from graspd_server.analysis import selections, vitals
from graspd_server.analysis.review import review
from graspd_server.analysis.table import Table
from graspd_server.api.listing import PageSize, Since, Wait, read_documents
from graspd_server.api.pages import accepts_gzip
from graspd_server.api.routing import Call, json_reply, router
from graspd_server.search.arrays import Indices
from graspd_server.store import excerpts
from graspd_server.store.records import StudyRecord

routes = router("read", tag="Analysis")

Limit = Annotated[int, Query(ge=10, le=limits.PAGE, description="How many trials at most.")]
Metric = Annotated[str | None, Query(max_length=200, description="By default, the first objective.")]

# Long polls for history are answered together, once in this long, and so from one reading.
_BEAT_SECONDS = 1.0
_GZIP_BYTES = 2**14


async def _reply(call: Call, content: bytes) -> Response:
    if len(content) < _GZIP_BYTES or not accepts_gzip(call):
        return json_reply(content)
    reply = json_reply(await call.coordinator.compute(partial(gzip.compress, content, 1)))
    reply.headers.update({"Content-Encoding": "gzip", "Vary": "Accept-Encoding"})
    return reply


@routes.get("/studies/{name}/history", response_model=History)
async def get_history(
    call: Call, name: str, limit: Limit = 1_000, since: Since = -1, wait_seconds: Wait = 0
) -> Response:
    """Finished trials, thinned to `limit`, and the best so far. A long poll is answered once a second at most."""
    analyst, as_of = call.services.analysts[name], time.monotonic()
    if wait_seconds:
        await call.services.analysts.wait_for_change(name, since, wait_seconds)
        as_of = math.ceil(time.monotonic() / _BEAT_SECONDS) * _BEAT_SECONDS
        await asyncio.sleep(as_of - time.monotonic())

    async def make() -> bytes:
        study, (total, numbers, best) = await analyst.look(lambda table: selections.history(table, limit, since))
        documents, info = await read_documents(call, study, numbers.tolist()), await call.coordinator.info(name)

        def write() -> bytes:
            points = [_point(from_json(document), study.spec.needed_metrics) for document in documents]
            return to_json({"study": info, "revision": study.revision, "total": total, "points": points, "best": best})

        return await call.coordinator.compute(write)

    return await _reply(call, await (analyst.share((as_of, limit, since), make) if wait_seconds else make()))


def _point(trial: dict[str, Any], metrics: list[str]) -> dict[str, Any]:
    trial["metrics"] = {name: trial["metrics"][name] for name in metrics if name in trial["metrics"]}
    return {field: trial[field] for field in Point.__pydantic_fields__}


@routes.get("/studies/{name}/importance")
async def get_importance(call: Call, name: str, metric: Metric = None) -> Importance:
    """How much each parameter moves an objective, or a constraint's metric."""
    return (await call.services.analysts[name].model(metric)).importance


@routes.get("/studies/{name}/effects")
async def get_effects(call: Call, name: str, metric: Metric = None) -> Effects:
    """The metric's expected value along each parameter."""
    model = await call.services.analysts[name].model(metric)
    return await call.coordinator.compute(lambda: model.effects)


@routes.get("/studies/{name}/advice")
async def get_advice(call: Call, name: str) -> AdviceList:
    """What needs attention, with the command that fixes it."""
    return await review(call.coordinator, call.services.analysts[name], name)


@routes.get("/studies/{name}/workers")
async def get_workers(call: Call, name: str, limit: PageSize = limits.PAGE) -> Workers:
    """Those that were heard from last, with their GPUs and trials."""
    return await call.coordinator.read(name, partial(vitals.workers, limit=limit))


async def _select(
    call: Call, name: str, choose: Callable[[Table, int], Indices], limit: int, since: int
) -> tuple[StudyRecord, dict[str, Any]]:
    """The fields of a `Selection`, with its changed trials as stored."""

    def query(table: Table) -> tuple[list[int], list[int]]:
        numbers = choose(table, limit)
        return numbers.tolist(), numbers[table["revision"][numbers] > since].tolist()

    study, (numbers, changed) = await call.services.analysts[name].look(query)
    documents = await read_documents(call, study, changed)
    trials = await call.coordinator.compute(lambda: [from_json(document) for document in documents])
    return study, {"revision": study.revision, "numbers": numbers, "trials": trials}


async def _trimmed(call: Call, reply: type[Reply], fields: dict[str, Any]) -> Response:
    return await _reply(call, await call.coordinator.compute(lambda: to_json(reply.model_validate(fields))))


@routes.get("/studies/{name}/timeline", response_model=Timeline)
async def get_timeline(call: Call, name: str, limit: Limit = 500, since: Since = -1) -> Response:
    """When and where the running and the latest trials ran."""
    return await _trimmed(call, Timeline, (await _select(call, name, selections.timeline, limit, since))[1])


@routes.get("/studies/{name}/phases", response_model=Phases)
async def get_phases(call: Call, name: str, limit: Limit = 500, since: Since = -1) -> Response:
    """GRASP's phase and box, trial by trial. Thinning keeps the changes of phase."""
    return await _trimmed(call, Phases, (await _select(call, name, selections.phases, limit, since))[1])


@routes.get("/studies/{name}/curves", response_model=Curves)
async def get_curves(
    call: Call,
    name: str,
    metric: Metric = None,
    limit: Annotated[int, Query(ge=10, le=200, description="How many trials at most.")] = 60,
    since: Since = -1,
) -> Response:
    """Learning curves of the best trials, the running ones and a sample of the rest, 120 steps of each at most."""
    study, fields = await _select(call, name, selections.curves, limit, since)
    metric, curves = metric or study.spec.objective[0].metric, []
    for trial in fields["trials"]:
        rows = await call.coordinator.database.read(partial(excerpts.curve, study=study.id, number=trial["number"]))
        known = {step: value for step, text in rows if (value := from_json(text).get(metric)) is not None}
        curves.append(Curve.model_validate({**trial, "steps": list(known), "values": list(known.values())}))
    return await _trimmed(call, Curves, {**fields, "metric": metric, "trials": curves})
