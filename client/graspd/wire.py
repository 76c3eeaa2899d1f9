"""Bodies and replies of the REST API. Times are Unix seconds on the coordinator's clock."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictStr, model_validator

from graspd import limits
from graspd.fields import Flag, Integer, Model, Name, Natural, Number, Params, Scalar, StudyName
from graspd.spec import StudySpec

TrialState = Literal["queued", "running", "complete", "failed", "stopped", "cancelled"]
AttemptState = Literal["running", "complete", "failed", "stopped", "cancelled", "released", "lost", "superseded"]
StudyState = Literal["running", "paused", "done"]
Cause = Literal["error", "exit_code", "signal", "timeout", "out_of_memory", "no_metric", "non_finite", "lost"]
DoneReason = Literal["max_trials", "exhausted", "target", "after", "patience"]
PauseReason = Literal["paused", "failing"]
Role = Literal["read", "worker", "admin"]

_NonFinite = Literal["NaN", "Infinity", "-Infinity"]
# Strict JSON has no word for these, so they may come as text.
Measurement = Annotated[
    float,
    Field(strict=True),
    BeforeValidator(
        lambda value: float(value) if value in ("NaN", "Infinity", "-Infinity") else value,
        json_schema_input_type=float | _NonFinite,
    ),
]
Measurements = Annotated[dict[Name, Measurement], Field(max_length=limits.METRICS, fail_fast=True)]
Metrics = dict[str, float | None]
Text = Annotated[StrictStr, Field(max_length=limits.LOG_LENGTH)]
Time = Annotated[Number, Field(ge=0, le=limits.TIME)]


class Reply(BaseModel):
    """Output of the coordinator. Unknown keys are skipped, so that a newer one may add some."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=True)


class Ask(Model):
    count: Annotated[Integer, Field(ge=1, le=limits.BATCH)] = 1
    worker: Name | None = None
    host: Name | None = None
    gpus: list[Name] = Field(default_factory=list, max_length=64)
    lease_seconds: Annotated[Number, Field(gt=0, le=limits.LEASE_SECONDS)] | None = None
    wait_seconds: Annotated[Number, Field(ge=0, le=limits.WAIT_SECONDS)] = 0


class Assignment(Reply):
    number: int
    attempt: str
    params: Params
    seed: int


class AskReply(Reply):
    status: Literal["ok", "wait", "done"]
    trials: list[Assignment] = Field(default_factory=list)
    reason: DoneReason | PauseReason | Literal["max_parallel", "unfinished", "probation", "retired"] | None = None
    retry_after: float | None = None


class Report(Model):
    step: Natural
    metrics: Measurements


class Heartbeat(Model):
    attempt: Name
    step: Natural | None = None
    metrics: Measurements | None = None
    reports: list[Report] = Field(default_factory=list, max_length=limits.BATCH, description="Several steps at once.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.metrics is not None and self.step is None:
            raise ValueError("step: metrics need the step at which they were measured")
        return self


class HeartbeatReply(Reply):
    action: Literal["continue", "stop"]
    reason: Literal["early_stopping", "cancelled", "superseded", "finished"] | None = None


class Outcome(Model):
    value: Measurement | None = None
    metrics: Measurements | None = None
    error: Text | None = None

    @property
    def outcomes(self) -> int:
        return (self.value is not None) + (self.metrics is not None) + (self.error is not None)


class Tell(Outcome):
    """One of `value`, `metrics` and `error`."""

    attempt: Name | None = None
    cause: Literal["error", "exit_code", "signal", "timeout", "out_of_memory", "no_metric"] = "error"
    log: Text | None = Field(None, description="The end of the attempt's output.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.outcomes != 1:
            raise ValueError('give exactly one of value, metrics and error (a loss that is no number is "NaN")')
        return self


class Release(Model):
    attempt: Name
    log: Text | None = None


class NewTrial(Outcome):
    """Params to queue or, with one of `value`, `metrics` and `error`, a result obtained elsewhere."""

    params: Annotated[dict[Name, Scalar], Field(max_length=limits.PARAMETERS, fail_fast=True)]
    repeat: Flag = Field(False, description="Add it even if the study already has this point.")
    stopped: Flag = Field(False, description="It was ended early, so `value` or `metrics`, if given, are partial.")
    reports: Annotated[tuple[Report, ...], Field(max_length=limits.STEPS, fail_fast=True)] = Field(
        (), description="The learning curve of a result."
    )
    period: tuple[Time, Time] | None = Field(None, description="A result's `created_at` and `finished_at`.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.outcomes > 1:
            raise ValueError("give at most one of value, metrics and error")
        if self.stopped and self.error is not None:
            raise ValueError("a trial that was stopped has no error")
        if (self.reports or self.period) and not (self.stopped or self.outcomes):
            raise ValueError("only a result has reports or a period")
        if self.period and self.period[0] > self.period[1]:
            raise ValueError("period: it ends before it starts")
        return self


class NewTrials(Model):
    """Added all or not at all."""

    trials: list[NewTrial] = Field(min_length=1, fail_fast=True)


class Added(Reply):
    numbers: list[int] = Field(description="The new trials, in the order given.")
    skipped: list[int] = Field(description="Positions of the points that the study already had.")


class Attempt(Reply):
    id: str
    state: AttemptState
    started_at: float
    ended_at: float | None = None
    worker: str | None = None
    host: str | None = None
    gpus: list[str] = Field(default_factory=list)
    lease_seconds: float | None = None
    expires_at: float | None = None
    reports: int = 0


class SamplerNote(Reply):
    """What the sampler was doing when it suggested a trial."""

    phase: str
    box: dict[str, tuple[float, float]] | None = None


class Trial(Reply):
    number: int
    state: TrialState
    params: Params
    seed: int
    origin: str = Field(description="A sampler's name, or fallback, probe, default, user, import or confirm.")
    created_at: float
    finished_at: float | None = None
    value: float | None = Field(None, description="The first objective's metric, once complete.")
    metrics: Metrics = Field(default_factory=dict, description="The result, or else the latest report.")
    step: int | None = Field(None, description="The latest step reported.")
    feasible: bool | None = Field(None, description="Whether a complete trial meets the constraints.")
    excluded: bool = False
    cause: Cause | None = None
    error: str | None = None
    stop_reason: str | None = Field(None, description="Why it was stopped early.")
    repeat: int = Field(0, description="How many earlier trials have the same params.")
    attempts: list[Attempt] = Field(default_factory=list)
    note: SamplerNote | None = None
    revision: int = 0

    @property
    def is_void(self) -> bool:
        """Whether a user or dead machines ended it, or it was excluded, so that it says nothing of its params."""
        return self.excluded or self.cause == "lost" or self.state == "cancelled"


class TrialPage(Reply):
    trials: list[Trial]
    next: str | None


class Step(Reply):
    step: int
    metrics: Metrics


class TrialDetail(Trial):
    steps: list[Step]
    log: str | None = Field(description="The end of the output of the last attempt that sent any.")


class Counts(Reply):
    queued: int = 0
    running: int = 0
    complete: int = 0
    failed: int = 0
    stopped: int = 0
    cancelled: int = 0


class Worker(Reply):
    name: str
    host: str | None = None
    gpus: list[str] = Field(default_factory=list)
    last_seen: float
    succeeded: int = 0
    failed: int = 0
    retired: bool = False


class Interval(Reply):
    mean: float
    low: float
    high: float


class Confirmation(Reply):
    """What the reruns of `confirm` showed. Each interval holds with probability `level`, whichever finalist won."""

    winner: int = Field(description="The finalist with the best mean over its reruns.")
    params: Params
    reruns: int = Field(description="The winner's, other than those that were cancelled, lost or excluded.")
    unsound: int = Field(description="How many of them failed or broke a constraint. Failed ones are not in the mean.")
    identical: bool = Field(description="They all gave one value, as under a fixed seed, so noise was not measured.")
    level: float
    value: Interval
    gain: Interval | None = Field(description="How much better than the baseline it is.")
    within_noise: bool | None = Field(description="Null with no gain, or where the reruns were identical.")


class StudyInfo(Reply):
    name: str
    id: str = Field(description="Unlike the name, never shared with another study.")
    spec: StudySpec
    state: StudyState
    reason: DoneReason | PauseReason | None
    counts: Counts
    spent: int = Field(description="Trials that count towards max_trials.")
    best: Trial | None = Field(description="Null with several objectives, whose result is the Pareto front.")
    confirmation: Confirmation | None
    revision: int
    elapsed: float = Field(description="Seconds during which trials were running.")
    created_at: float
    progressed_at: float | None = Field(description="When a trial last finished.")
    now: float


class StudyList(Reply):
    studies: list[StudyInfo]
    total: int
    """How many match the search, recent or not."""


class Change(Reply):
    key: str
    old: Any
    new: Any

    def describe(self) -> str:
        old, new = (json.dumps(_as_written(side), ensure_ascii=False)[:200] for side in (self.old, self.new))
        return f"{self.key}: {old} -> {new}"


def _as_written(value: Any) -> Any:
    """Without the settings that are off, which a study file leaves out."""
    if not isinstance(value, dict):
        return value
    return {key: each for key, each in value.items() if key == "default" or not (each is False or each in (None, {}))}


class Applied(Reply):
    difference: list[Change]
    study: StudyInfo


class NewToken(Model):
    name: StudyName
    role: Role


class Token(Reply):
    name: str
    role: Role
    created_at: float


class IssuedToken(Token):
    token: str = Field(description="Shown this once; the coordinator keeps only a hash.")


class TokenList(Reply):
    tokens: list[Token]
