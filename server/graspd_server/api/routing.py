"""What all routes under /v1 share: the token check, the reading of bodies, and timing."""

import inspect
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, get_args

from fastapi import APIRouter, Path, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from graspd import limits
from graspd.errors import GraspdError, Invalid, NotFound, TooLarge
from graspd.fields import Model, StudyName
from graspd.validation import validate
from graspd.wire import Role
from graspd_server.analysis.analyst import Analysts
from graspd_server.api.auth import Gate
from graspd_server.api.metrics import Metrics
from graspd_server.api.problems import UNEXPECTED, problem_reply
from graspd_server.lifecycle.coordinator import Coordinator

Number = Annotated[int, Path(ge=0, le=limits.INTEGER)]
Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_PATH_TYPES: dict[str, TypeAdapter[Any]] = {"name": TypeAdapter(StudyName), "number": TypeAdapter(Number)}
# Past this, a body is parsed off the event loop.
_LARGE_BYTES = 2**18


@dataclass
class Services:
    coordinator: Coordinator
    analysts: Analysts
    gate: Gate
    metrics: Metrics


class Call(Request):
    """A request that has passed the token check."""

    role: Role

    @property
    def services(self) -> Services:
        services: Services = self.app.state.services
        return services

    @property
    def coordinator(self) -> Coordinator:
        return self.services.coordinator

    async def read(self, limit: int) -> bytes:
        too_large = int(self.headers.get("content-length") or 0) > limit
        content = bytearray()
        if not too_large:
            async for chunk in self.stream():
                content += chunk
                if too_large := len(content) > limit:
                    break
        if too_large:
            raise TooLarge(f"the body is larger than {limit >> 20} MiB")
        return bytes(content)


def json_reply(content: BaseModel | str | bytes, status: int = 200) -> Response:
    body = content.model_dump_json() if isinstance(content, BaseModel) else content
    return Response(body, status, media_type="application/json")


def _parse(model: type[Model], content: bytes) -> Model:
    """JSON whatever the Content-Type says, since `curl -d` calls it a form."""
    try:
        data = from_json(content) if content.strip() else {}
    except ValueError as error:
        raise Invalid(f"the body is not JSON in UTF-8: {error}") from None
    return validate(model, data)


class _Route(APIRoute):
    """An endpoint that takes only `call`, `name`, `number` and `body` is called directly.

    FastAPI still describes it, but its general solver of dependencies would cost more than all the rest of a tell.
    Any other endpoint goes through that solver, and so takes no `body`.
    """

    role: ClassVar[Role]
    body_bytes: ClassVar[int] = limits.BODY_BYTES

    def get_route_handler(self) -> Handler:
        parameters = inspect.signature(self.endpoint).parameters
        direct = "body" in parameters or parameters.keys() <= {"call", *_PATH_TYPES}
        invoke = self._direct(parameters) if direct else super().get_route_handler()

        async def handle(request: Request) -> Response:
            started, call = time.perf_counter(), Call(request.scope, request.receive)
            try:
                call.role = await call.services.gate.check(call.headers.get("authorization"), self.role)
                _check_path(call)
                response = await invoke(call)
            except GraspdError as error:
                response = problem_reply(error)
            except ClientDisconnect:
                response = Response(status_code=499)
            call.services.metrics.observe(self.name, response.status_code, time.perf_counter() - started)
            return response

        return handle

    def _direct(self, parameters: Any) -> Callable[[Call], Awaitable[Response]]:
        annotation = parameters["body"].annotation if "body" in parameters else None
        model = next(iter(get_args(annotation)), annotation)

        async def invoke(call: Call) -> Response:
            arguments = dict(call.path_params)
            if model:
                content = await call.read(self.body_bytes)
                if len(content) < _LARGE_BYTES:
                    arguments["body"] = _parse(model, content)
                else:
                    arguments["body"] = await call.coordinator.compute(lambda: _parse(model, content))
            result = await self.endpoint(call, **arguments)
            if result is None:
                return Response(status_code=204)
            return result if isinstance(result, Response) else json_reply(result, self.status_code or 200)

        return invoke


def _check_path(call: Call) -> None:
    for key in call.path_params.keys() & _PATH_TYPES.keys():
        try:
            call.path_params[key] = _PATH_TYPES[key].validate_python(call.path_params[key])
        except ValidationError:
            raise NotFound(f"{call.path_params[key][:200]!r} is not a valid {key}", field=key) from None


def router(role: Role, *, tag: str, prefix: str = "/v1", body_bytes: int = limits.BODY_BYTES) -> APIRouter:
    """Routes that need `role` or a higher one."""
    route_class = type("Route", (_Route,), {"role": role, "body_bytes": body_bytes})
    return APIRouter(prefix=prefix, tags=[tag], route_class=route_class)


def shortcut(routes: APIRouter, otherwise: ASGIApp) -> ASGIApp:
    """Serves these routes, all of them called directly, without the layers of middleware that they have no use for."""
    handlers = [(route, route.get_route_handler()) for route in routes.routes if isinstance(route, _Route)]

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        for route, handle in handlers:
            if scope.get("method") in (route.methods or ()) and (match := route.path_regex.match(scope["path"])):
                scope["path_params"] = match.groupdict()
                try:
                    response = await handle(Request(scope, receive))
                except Exception:
                    await problem_reply(UNEXPECTED)(scope, receive, send)
                    raise  # for the server to log
                return await response(scope, receive, send)
        await otherwise(scope, receive, send)

    return serve


def flag(call: Call, name: str) -> bool:
    """A query flag of an endpoint that is called directly. Describe it with `parameter`."""
    text = call.query_params.get(name, "false").lower()
    if text not in ("true", "false"):
        raise Invalid(f"{name}: it must be true or false", field=name)
    return text == "true"


def parameter(name: str, place: str, kind: str, description: str) -> dict[str, Any]:
    return {"name": name, "in": place, "required": False, "schema": {"type": kind}, "description": description}
