"""Replies of the routes that explain a study, and of those that log a browser in."""

from typing import Literal

from pydantic import Field

from graspd.fields import Params, Value
from graspd.wire import (
    AttemptState,
    Metrics,
    Reply,
    Role,
    SamplerNote,
    StudyInfo,
    Trial,
    TrialPage,
    TrialState,
    Worker,
)

AdviceKind = Literal[
    "failing",
    "no_worker",
    "stalled",
    "failing_host",
    "failing_region",
    "constant",
    "infeasible",
    "imports",
    "lucky",
    "edge",
    "irrelevant",
    "plateau",
    "no_steps",
]


class TrialMatches(TrialPage):
    total: int = Field(description="How many trials pass the filters, on all pages.")


class Changes(Reply):
    id: str = Field(description="The study's. Another id means another study of the same name: start over.")
    revision: int = Field(description="Once `next` is null, the `since` of the next call.")
    trials: list[Trial] = Field(description="Each as it is now, oldest change first.")
    next: str | None = Field(description="The `cursor` for the rest.")


class Point(Reply):
    """As much of a trial as a chart needs."""

    number: int
    state: TrialState
    params: Params
    metrics: Metrics = Field(description="Objectives and constraints only. Partial unless the trial is complete.")
    origin: str
    feasible: bool | None
    excluded: bool


class Record(Reply):
    number: int
    value: float


class History(Reply):
    study: StudyInfo
    revision: int = Field(description="The `since` of the next call.")
    total: int = Field(description="Trials with an outcome, of which `points` may be a sample.")
    points: list[Point]
    best: list[Record] | None = Field(
        description="The trials that beat all before them or, with several objectives, the Pareto front. "
        "Null if that has not changed."
    )


class Share(Reply):
    parameter: str
    importance: float = Field(description="Its share of the variation, interactions included. Shares add up to 1.")
    active: float = Field(description="The fraction of trials that have this parameter.")


class Estimate(Reply):
    """What a model of one metric says. Until `trials` reaches `needed`, and while all results are equal, nothing."""

    metric: str
    revision: int = Field(description="The study's when the model was fitted. It lags while results pour in.")
    trials: int = Field(description="How many results the model was fitted to.")
    needed: int
    scale: Literal["values", "compressed"] = Field(description="Compressed, so that outliers do not hide the rest.")
    fit: float | None = Field(description="R² on held-out trials. Below about 0.3, take the rest as a guess.")


class Importance(Estimate):
    parameters: list[Share] = Field(description="Most important first.")


class Effect(Reply):
    parameter: str
    values: list[Value]
    means: list[float] = Field(description="The expected metric at each of `values`, over the trials that have it.")


class Effects(Estimate):
    parameters: list[Effect] = Field(description="The 50 most important.")


class Advice(Reply):
    kind: AdviceKind
    severity: Literal["problem", "hint"]
    message: str = Field(description="What was seen.")
    fix: str = Field(description="What to do about it.")
    command: str = Field(description="Quoted for a POSIX shell. STUDY.yaml stands for the study's file.")
    parameter: str | None = None
    trial: int | None = Field(None, description="A trial that shows it.")


class AdviceList(Reply):
    revision: int
    advice: list[Advice] = Field(description="Most urgent first.")


class StudyStatus(StudyInfo):
    """What `graspd status --json` prints."""

    advice: list[Advice]


class WorkerStatus(Worker):
    live: bool = Field(description="It holds a trial, or was heard from a moment ago.")
    running: list[int] = Field(description="The trials that it holds.")


class Workers(Reply):
    now: float
    total: int
    live: int
    workers: list[WorkerStatus] = Field(description="Latest contact first.")


class Selection(Reply):
    revision: int = Field(description="The `since` of the next call.")
    numbers: list[int] = Field(description="The trials selected. `trials` has those of them that changed.")


class Span(Reply):
    state: AttemptState
    worker: str | None
    host: str | None
    started_at: float
    ended_at: float | None


class TrialSpans(Reply):
    number: int
    attempts: list[Span]


class Timeline(Selection):
    trials: list[TrialSpans]


class TrialNote(Reply):
    number: int
    note: SamplerNote


class Phases(Selection):
    trials: list[TrialNote]


class Curve(Reply):
    number: int
    state: TrialState
    excluded: bool
    steps: list[int]
    values: list[float]


class Curves(Selection):
    metric: str
    trials: list[Curve]


class LoginCode(Reply):
    code: str = Field(description="Good for one session. The page takes it as `/#login=CODE`.")
    expires_at: float


class Session(Reply):
    token: str = Field(description="A bearer token that lasts no longer than the one it stems from.")
    role: Role
    expires_at: float
