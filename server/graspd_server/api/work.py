"""The routes that workers call."""

import asyncio
from functools import partial

from fastapi import Response

from graspd.errors import Invalid
from graspd.wire import Ask, AskReply, Heartbeat, HeartbeatReply, Release, Tell, Trial
from graspd_server.api.routing import Call, Number, parameter, router
from graspd_server.lifecycle import telling

routes = router("worker", tag="Ask and tell")

_KEY = parameter("Idempotency-Key", "header", "string", "A retry with the same key gets the same trials.")


@routes.post("/studies/{name}/ask", response_model=AskReply, openapi_extra={"parameters": [_KEY]})
async def ask(call: Call, name: str, body: Ask = Ask()) -> AskReply | Response:  # noqa: B008
    """Get trials to run. Without `lease_seconds` they are held until told or released."""
    key = call.headers.get("idempotency-key") or None
    if key and (len(key) > 200 or not key.isprintable()):
        raise Invalid("Idempotency-Key: it must be printable, 200 characters at most", field="Idempotency-Key")
    reply = call.coordinator.ask(name, body, key)
    # With the body read, the next message can only say that the client has left.
    left = asyncio.ensure_future(call.receive())
    left.add_done_callback(lambda _: reply.cancel())
    try:
        return await reply
    except asyncio.CancelledError:
        if not left.done():
            raise
        return Response(status_code=499)
    finally:
        left.cancel()


@routes.post("/studies/{name}/trials/{number}/tell")
async def tell(call: Call, name: str, number: Number, body: Tell) -> Trial:
    """Record an outcome. The first result wins; repeating it succeeds, and a different one gets 409."""
    return await call.coordinator.write(name, partial(telling.tell, number=number, told=body), number)


@routes.post("/studies/{name}/trials/{number}/heartbeat")
async def heartbeat(call: Call, name: str, number: Number, body: Heartbeat) -> HeartbeatReply:
    """Extend the lease, report steps, and learn whether to go on."""
    return await call.coordinator.write(name, partial(telling.heartbeat, number=number, beat=body), number)


@routes.post("/studies/{name}/trials/{number}/release")
async def release(call: Call, name: str, number: Number, body: Release) -> Trial:
    """Give a trial back, to be run again with the same params and seed."""
    return await call.coordinator.write(name, partial(telling.release, number=number, released=body), number)
