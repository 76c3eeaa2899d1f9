"""An archive is gzip around JSON Lines: a `Head`, then one `Line` each for the study's rows, then the end.

It may come from anywhere, so these models bound what the stored ones take on trust.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from graspd import limits
from graspd.fields import Name
from graspd.spec import StudySpec
from graspd.wire import Attempt, SamplerNote, Text, Trial, Worker
from graspd_server.store.records import Progress

PACKED_BYTES = 2**30
UNPACKED_BYTES = 8 * 2**30
LINE_BYTES = limits.BULK_BYTES

_Whole = Annotated[int, Field(ge=0, le=limits.INTEGER)]
_Seconds = Annotated[float, Field(ge=0, le=limits.TIME)]
_Metrics = Annotated[dict[Name, float | None], Field(max_length=limits.METRICS)]


class _Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


class _Progress(Progress, _Checked):
    seed: _Whole
    created_at: _Seconds
    next_number: Annotated[int, Field(ge=0, le=limits.TRIALS)]
    progressed_at: _Seconds | None
    since_best: _Whole
    furthest_step: _Whole
    second_chances: _Whole
    suspects: dict[Name, _Whole]
    elapsed: _Seconds
    elapsed_at: _Seconds
    leased_until: _Seconds


class Head(_Checked):
    format: Literal["graspd-archive"]
    version: Literal[1]
    specs: list[StudySpec] = Field(min_length=1, strict=False)
    revision: Annotated[int, Field(ge=0, le=limits.INTEGER // 2)]
    progress: _Progress


class _Attempt(Attempt, _Checked):
    id: Name
    started_at: _Seconds
    ended_at: _Seconds | None = None
    worker: Name | None = None
    host: Name | None = None
    lease_seconds: Annotated[float, Field(gt=0, le=limits.LEASE_SECONDS)] | None = None
    expires_at: _Seconds | None = None
    reports: _Whole = 0


class _Note(SamplerNote, _Checked):
    pass


class _Trial(Trial, _Checked):
    seed: _Whole
    origin: Name
    created_at: _Seconds
    finished_at: _Seconds | None = None
    metrics: _Metrics
    step: _Whole | None = None
    error: Text | None = None
    attempts: list[_Attempt]  # type: ignore[assignment]
    note: _Note | None = None
    revision: Annotated[int, Field(ge=0, le=limits.INTEGER // 2)] = 0


class _Worker(Worker, _Checked):
    name: Name
    last_seen: _Seconds
    succeeded: _Whole = 0
    failed: _Whole = 0


class _Step(_Checked):
    number: _Whole
    step: _Whole
    metrics: _Metrics


class _Rung(_Checked):
    number: _Whole
    rung: _Whole
    loss: float


class _Log(_Checked):
    number: _Whole
    tail: Text


class Line(_Checked):
    trial: _Trial | None = None
    step: _Step | None = None
    rung: _Rung | None = None
    log: _Log | None = None
    worker: _Worker | None = None
    end: bool = False
