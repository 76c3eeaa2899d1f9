"""Routes that create, show and steer studies."""

from typing import Annotated

from fastapi import Query, Response

from graspd.fields import StudyName
from graspd.spec import StudySpec
from graspd.wire import Added, Applied, StudyInfo, StudyList
from graspd_server.api.routing import Call, flag, json_reply, parameter, router
from graspd_server.lifecycle import catalogue, curating

viewing = router("read", tag="Studies")
# A worker that is given a study file creates the study.
creating = router("worker", tag="Studies")
steering = router("admin", tag="Studies")

Search = Annotated[str, Query(description="Only studies with this in their name, in any letter case.")]
Recent = Annotated[int | None, Query(ge=0, description="Only the latest so many, and all with a trial running.")]

_APPLY_FLAGS = [
    parameter("dry_run", "query", "boolean", "Check the edit and show the difference, but change nothing."),
    parameter("new_command", "query", "boolean", "Accept a changed fingerprint."),
]


@viewing.get("/studies", response_model=StudyList)
async def list_studies(call: Call, search: Search = "", recent: Recent = None) -> Response:
    found = await catalogue.list_studies(call.coordinator, search, recent)
    return json_reply(await call.coordinator.compute(found.model_dump_json))


@viewing.get("/studies/{name}")
async def get_study(call: Call, name: str) -> StudyInfo:
    return await call.coordinator.info(name)


@creating.post(
    "/studies",
    status_code=201,
    response_model=StudyInfo,
    responses={200: {"model": StudyInfo, "description": "It exists"}},
)
async def create_study(call: Call, body: StudySpec) -> Response:
    """A study of this name with another spec gives 409, with the `difference`."""
    created = await call.coordinator.create(body)
    return json_reply(await call.coordinator.info(body.name), 201 if created else 200)


@steering.put("/studies/{name}", openapi_extra={"parameters": _APPLY_FLAGS})
async def apply_study(call: Call, name: str, body: StudySpec) -> Applied:
    """Edit the spec and keep the trials. An edit that would change what they mean gives 409."""
    return await call.coordinator.apply(
        name, body, dry_run=flag(call, "dry_run"), new_command=flag(call, "new_command")
    )


@steering.delete("/studies/{name}", status_code=204)
async def delete_study(call: Call, name: str) -> None:
    await call.coordinator.delete(name)


@steering.post("/studies/{name}/pause")
async def pause_study(call: Call, name: str) -> StudyInfo:
    """Hand out no more trials. Running ones finish."""
    await call.coordinator.write(name, curating.pause)
    return await call.coordinator.info(name)


@steering.post("/studies/{name}/resume")
async def resume_study(call: Call, name: str) -> StudyInfo:
    """If nothing has succeeded, this also gives the failed trials back."""
    await call.coordinator.write(name, curating.resume)
    return await call.coordinator.info(name)


@steering.post("/studies/{name}/start-from")
async def start_from(call: Call, name: str, source: StudyName) -> Added:
    """Import the results of the study `source`, skipping those that do not fit."""
    return await call.coordinator.start_from(name, source)
