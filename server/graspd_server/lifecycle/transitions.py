"""The steps by which a trial changes. They keep the study's running totals true."""

import hashlib
import math
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from graspd.errors import Invalid
from graspd.fields import Params
from graspd.spec import StudySpec
from graspd.wire import Ask, Attempt, AttemptState, Cause, Metrics, Outcome, Trial, TrialState
from graspd_server.lifecycle import pacing
from graspd_server.store.ledger import Ledger
from graspd_server.store.records import Progress, digest

# Releases are free, so without a cap one trial's record could grow for ever.
_ATTEMPTS_KEPT = 100


@dataclass(frozen=True, slots=True)
class Result:
    """An outcome that has been checked against the study. It is a failure if it has a `cause`."""

    metrics: Metrics
    cause: Cause | None = None
    error: str | None = None


def finite(metrics: Mapping[str, float]) -> Metrics:
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}


def told_metrics(spec: StudySpec, outcome: Outcome) -> dict[str, float]:
    return outcome.metrics or {} if outcome.value is None else {spec.objective[0].metric: outcome.value}


def read_outcome(spec: StudySpec, outcome: Outcome, cause: Cause = "error") -> Result:
    if outcome.error is not None:
        return Result({}, cause, outcome.error)
    told = told_metrics(spec, outcome)
    if missing := [name for name in spec.needed_metrics if name not in told]:
        raise Invalid(f"metrics: the study needs {', '.join(missing)}, and got {list(told)[:20]}", field="metrics")
    for name in spec.needed_metrics:
        if not math.isfinite(told[name]):
            return Result(finite(told), "non_finite", f"{name} is {told[name]}")
    return Result(finite(told))


def is_feasible(spec: StudySpec, metrics: Metrics) -> bool:
    return all((value := metrics[bound.metric]) is not None and bound.holds(value) for bound in spec.bounds)


def misfit(spec: StudySpec, params: Params) -> str | None:
    """Why these params may not be handed out, as can happen after an edit."""
    try:
        spec.check_rules(spec.point(params))
    except ValueError as error:
        return str(error)
    return None


def create(ledger: Ledger, params: Params, origin: str, *, point: bytes | None = None, **fields: Any) -> Trial:
    """A queued trial with the next number. `point` is the digest of `params`, if the caller has it."""
    progress = ledger.progress
    number = progress.next_number
    # 31 bits suit every library's seed argument.
    seed = int.from_bytes(hashlib.blake2b(f"{progress.seed} {number}".encode(), digest_size=4).digest()) >> 1
    trial = Trial(
        number=number, state="queued", params=params, seed=seed, origin=origin, created_at=ledger.now, **fields
    )
    progress.next_number += 1
    progress.spent += origin != "import"
    tally(progress, trial, +1)
    ledger.add(trial, point or digest(params))
    return trial


def move(ledger: Ledger, trial: Trial, state: TrialState, cause: Cause | None = None, error: str | None = None) -> None:
    tally(ledger.progress, trial, -1)
    trial.state, trial.cause, trial.error = state, cause, error
    trial.finished_at = None if state in ("queued", "running") else max(ledger.now, trial.created_at)
    tally(ledger.progress, trial, +1)
    ledger.save(trial)


def tally(progress: Progress, trial: Trial, change: int) -> None:
    vars(progress.counts)[trial.state] += change
    if trial.state == "running":
        progress.unleased += change * (trial.attempts[-1].lease_seconds is None)
    elif trial.origin != "import":
        progress.successes += change * (trial.state in ("complete", "stopped"))
        progress.failures += change * (trial.state == "failed" and trial.cause != "lost")


def start_attempt(ledger: Ledger, trial: Trial, ask: Ask) -> None:
    attempt = Attempt(
        id=secrets.token_hex(8),
        state="running",
        started_at=ledger.now,
        worker=ask.worker,
        host=ask.host,
        gpus=ask.gpus,
        lease_seconds=ask.lease_seconds,
    )
    trial.attempts = [*trial.attempts[1 - _ATTEMPTS_KEPT :], attempt]
    extend_lease(ledger, attempt)
    move(ledger, trial, "running")


def extend_lease(ledger: Ledger, attempt: Attempt) -> None:
    if attempt.lease_seconds is not None:
        attempt.expires_at = ledger.now + attempt.lease_seconds
        ledger.progress.leased_until = max(ledger.progress.leased_until, attempt.expires_at)


def holder(trial: Trial) -> Attempt | None:
    return trial.attempts[-1] if trial.state == "running" else None


def end_attempt(ledger: Ledger, attempt: Attempt | None, state: AttemptState) -> None:
    if attempt:
        attempt.state, attempt.expires_at = state, None
        attempt.ended_at = max(ledger.now, attempt.started_at)


def record(ledger: Ledger, trial: Trial, result: Result) -> None:
    if result.cause:
        trial.metrics = result.metrics or trial.metrics
        move(ledger, trial, "failed", result.cause, result.error)
    else:
        trial.metrics = result.metrics
        trial.value = result.metrics[ledger.spec.objective[0].metric]
        trial.feasible = is_feasible(ledger.spec, result.metrics)
        move(ledger, trial, "complete")
        if trial.step:
            end = pacing.position(ledger.study, trial, trial.step)
            ledger.progress.furthest_step = max(ledger.progress.furthest_step, end)
            ledger.progress.length_known = True
    count_finish(ledger, trial)


def count_finish(ledger: Ledger, trial: Trial) -> None:
    progress, loss = ledger.progress, ledger.study.loss(trial)
    progress.progressed_at = ledger.now
    if loss is not None and (progress.best_loss is None or loss < progress.best_loss):
        progress.best, progress.best_loss, progress.since_best = trial.number, loss, 0
    elif trial.origin != "import":
        progress.since_best += 1


def find_best(ledger: Ledger) -> None:
    """After a change that may have unseated the best trial. A stop rule that rested on it is judged afresh."""
    progress, best = ledger.progress, next(iter(ledger.best(1)), None)
    loss = ledger.study.loss(best) if best else None
    if loss != progress.best_loss:
        progress.since_best = 0
        if progress.stopped_by != "after":
            progress.stopped_by = None
    progress.best, progress.best_loss = best.number if best else None, loss
