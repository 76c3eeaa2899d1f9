"""One exception tree. The coordinator sends these as RFC 9457 problems and the client raises them again."""

import re
from typing import Any

_URN = "urn:graspd:"


class GraspdError(Exception):
    """Base of every error that graspd raises. `extra` holds the problem's other members, such as `field`."""

    status = 500
    kind = "internal"

    def __init__(self, detail: str, **extra: Any) -> None:
        super().__init__(detail)
        self.extra = extra

    def to_problem(self) -> dict[str, Any]:
        title = self.kind.replace("-", " ").capitalize()
        return {"type": _URN + self.kind, "title": title, "status": self.status, "detail": str(self), **self.extra}

    @classmethod
    def from_problem(cls, problem: dict[str, Any]) -> "GraspdError":
        kinds = {_URN + error.kind: error for error in _family(cls)}
        extra = {key: value for key, value in problem.items() if key not in ("type", "title", "status", "detail")}
        return kinds.get(problem.get("type", ""), cls)(str(problem.get("detail")), **extra)


def _family(root: type[GraspdError]) -> list[type[GraspdError]]:
    return [root, *(error for child in root.__subclasses__() for error in _family(child))]


class Unauthorized(GraspdError):
    status, kind = 401, "unauthorized"


class Forbidden(GraspdError):
    status, kind = 403, "forbidden"


class NotFound(GraspdError):
    status, kind = 404, "not-found"


class Conflict(GraspdError):
    """The request does not fit the state that the study or trial is in."""

    status, kind = 409, "conflict"


class SpecConflict(Conflict):
    """A study of this name exists with another spec. `extra` has `difference` and `earlier_version`."""

    kind = "spec-conflict"


class ResultConflict(Conflict):
    """The trial already has another outcome, which stays."""

    kind = "result-conflict"


class Superseded(Conflict):
    """The attempt no longer holds its trial."""

    kind = "superseded"


class TooLarge(GraspdError):
    status, kind = 413, "too-large"


class Invalid(GraspdError):
    status, kind = 422, "invalid"

    def refused_trial(self) -> tuple[int, str] | None:
        """If one of the trials sent to be added is at fault: its position among them, and the cause without it."""
        prefix = re.match(r"trials\.(\d+)[.: ]*", str(self))
        return (int(prefix[1]), str(self)[prefix.end() :]) if prefix else None


class Unavailable(GraspdError):
    """The coordinator or its database cannot be reached. Trying again is safe."""

    status, kind = 503, "unavailable"


class Busy(Unavailable):
    status, kind = 429, "busy"
