"""Puts the FastAPI application together."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from graspd_server.analysis.analyst import Analysts
from graspd_server.api import analysis, archives, listing, operations, pages, studies, trials, work
from graspd_server.api.auth import Gate
from graspd_server.api.metrics import Metrics
from graspd_server.api.problems import MEDIA_TYPE, Problem, reply_with_problems
from graspd_server.api.routing import Services, shortcut
from graspd_server.lifecycle.coordinator import Coordinator

_ROUTERS = (
    work.routes,
    studies.viewing,
    studies.creating,
    studies.steering,
    trials.viewing,
    trials.steering,
    listing.routes,
    analysis.routes,
    pages.logins,
    pages.public,
    archives.viewing,
    archives.steering,
    operations.public,
    operations.viewing,
    operations.steering,
)


class _App(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        return shortcut(work.routes, super().build_middleware_stack())

    def openapi(self) -> dict[str, Any]:
        """FastAPI's description, with the token and with problems in place of its own errors."""
        if self.openapi_schema is None:
            schema = super().openapi()
            components = schema["components"]
            components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
            components["schemas"]["Problem"] = Problem.model_json_schema()
            del components["schemas"]["HTTPValidationError"], components["schemas"]["ValidationError"]
            schema["security"] = [{"token": []}]
            problem = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
            for path in schema["paths"].values():
                for operation in path.values():
                    operation["operationId"] = operation["summary"].lower().replace(" ", "_")
                    operation["responses"].pop("422", None)
                    operation["responses"]["default"] = {"description": "An RFC 9457 problem", "content": problem}
        return super().openapi()


def create_app(coordinator: Coordinator, admin_secrets: Iterable[str], *, root_path: str = "") -> FastAPI:
    app = _App(
        title="graspd",
        version=version("graspd"),
        root_path=root_path,
        docs_url=None,
        redoc_url=None,
        separate_input_output_schemas=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    gate = Gate(coordinator.database, admin_secrets)
    app.state.services = Services(coordinator, Analysts(coordinator), gate, Metrics())
    reply_with_problems(app)
    for router in _ROUTERS:
        app.router.routes += router.routes  # include_router would match every request twice
    return app
