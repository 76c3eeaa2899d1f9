"""Routes that move a whole study from one coordinator to another."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from graspd.fields import StudyName
from graspd.wire import StudyInfo
from graspd_server.api.routing import Call, router
from graspd_server.lifecycle import archiving, restoring
from graspd_server.lifecycle.archive_format import PACKED_BYTES

viewing = router("read", tag="Archives")
steering = router("admin", tag="Archives")

_MEDIA_TYPE = "application/gzip"
_CONTENT = {"content": {_MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}}


@viewing.get("/studies/{name}/archive", response_class=StreamingResponse, responses={200: _CONTENT})
async def export_archive(call: Call, name: str) -> Response:
    """The study with every version of its spec, and its trials, attempts, steps, rungs, logs and workers."""
    disposition = {"Content-Disposition": f'attachment; filename="{name}.graspd"'}
    return StreamingResponse(await archiving.pack(call.coordinator, name), headers=disposition, media_type=_MEDIA_TYPE)


@steering.post("/archives", status_code=201, openapi_extra={"requestBody": {"required": True, **_CONTENT}})
async def import_archive(
    call: Call,
    rename: Annotated[StudyName | None, Query(alias="name", description="Default: the name in the archive.")] = None,
) -> StudyInfo:
    """Make a study from an archive, whole or not at all. A name that is taken gives 409."""
    name = await restoring.restore(call.coordinator, await call.read(PACKED_BYTES), rename)
    return await call.coordinator.info(name)
