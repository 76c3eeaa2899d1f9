"""What an attempt may do to its trial: keep it, finish it, give it back, or lose it."""

from collections.abc import Sequence

from graspd import limits
from graspd.errors import Invalid, ResultConflict, Superseded
from graspd.wire import Attempt, Heartbeat, HeartbeatReply, Release, Report, Tell, Trial
from graspd_server.lifecycle import early_stopping, health, pacing, status, transitions
from graspd_server.lifecycle.transitions import Result
from graspd_server.store.ledger import Ledger

MAX_LOST = 5


def _attempt(trial: Trial, id: str | None) -> Attempt | None:
    return next((attempt for attempt in trial.attempts if attempt.id == id), None)


def require_holder(trial: Trial, attempt: Attempt | None) -> None:
    """The fence: only the attempt that holds a trial may fail, release or extend it."""
    if attempt is None or attempt is not transitions.holder(trial):
        raise Superseded(f"this attempt does not hold trial {trial.number}, which is {trial.state}", field="attempt")


def heartbeat(ledger: Ledger, number: int, beat: Heartbeat) -> HeartbeatReply:
    trial = ledger.trial(number)
    attempt = _attempt(trial, beat.attempt)
    reports = beat.reports if beat.step is None else [*beat.reports, Report(step=beat.step, metrics=beat.metrics or {})]
    if attempt and attempt.reports + len(reports) > limits.STEPS:
        raise Invalid(f"step: an attempt may report {limits.STEPS} steps at most", field="step")
    if attempt and _may_take_back(ledger, trial, attempt):
        attempt.state, attempt.ended_at = "running", None
        transitions.move(ledger, trial, "running")
    if attempt and attempt is transitions.holder(trial):
        health.heard_from(ledger, attempt)
        transitions.extend_lease(ledger, attempt)
        ledger.save(trial, revise=bool(reports))
        attempt.reports += len(reports)
        _take_reports(ledger, trial, reports)
        if trial.state == "running":
            return HeartbeatReply(action="continue")
    match trial.state:
        case "stopped":
            return HeartbeatReply(action="stop", reason="early_stopping")
        case "cancelled":
            return HeartbeatReply(action="stop", reason="cancelled")
        case "complete" | "failed":
            return HeartbeatReply(action="stop", reason="finished")
    return HeartbeatReply(action="stop", reason="superseded")


def _may_take_back(ledger: Ledger, trial: Trial, attempt: Attempt) -> bool:
    """Its lease ran out but nobody has taken over, so the hours that it has run need not be spent again."""
    has_slot = status.free_slots(ledger.study) > 0
    return trial.state == "queued" and attempt is trial.attempts[-1] and attempt.state == "lost" and has_slot


def _take_reports(ledger: Ledger, trial: Trial, reports: Sequence[Report]) -> None:
    for report in reports:
        pacing.note(ledger.study, trial, report)
        metrics = transitions.finite(report.metrics)
        trial.step = report.step
        if metrics:
            ledger.save_step(trial.number, report.step, metrics)
            merged = trial.metrics | metrics
            trial.metrics = merged if len(merged) <= limits.METRICS else metrics
    if reports and ledger.spec.early_stopping and (reason := early_stopping.judge(ledger, trial, reports)):
        attempt = trial.attempts[-1]
        trial.stop_reason = reason
        transitions.end_attempt(ledger, attempt, "stopped")
        transitions.move(ledger, trial, "stopped")
        transitions.count_finish(ledger, trial)
        health.after_outcome(ledger, trial, attempt)


def tell(ledger: Ledger, number: int, told: Tell) -> Trial:
    trial = ledger.trial(number)
    result = transitions.read_outcome(ledger.spec, told, told.cause)
    attempt = _attempt(trial, told.attempt) if told.attempt else transitions.holder(trial)
    if told.attempt and not attempt:
        raise Superseded(f"trial {number} never had this attempt", field="attempt")
    if _is_repeat(trial, attempt, result):
        return trial
    if trial.state not in ("queued", "running") and trial.cause != "lost":
        raise ResultConflict(f"trial {number} is already {trial.state}, and that outcome stays")
    if result.cause:
        if told.error is not None and not told.attempt and trial.attempts and trial.attempts[-1].lease_seconds:
            raise Invalid(f"attempt: trial {number} is leased, so an error must name its attempt", field="attempt")
        require_holder(trial, attempt)
    # The first result wins, even from an attempt that lost its lease: it ran the same params.
    transitions.end_attempt(ledger, transitions.holder(trial), "superseded")
    transitions.end_attempt(ledger, attempt, "failed" if result.cause else "complete")
    transitions.record(ledger, trial, result)
    if told.log:
        ledger.save_log(number, told.log)
    health.after_outcome(ledger, trial, attempt)
    return trial


def _is_repeat(trial: Trial, attempt: Attempt | None, result: Result) -> bool:
    if not result.cause:
        return trial.state == "complete" and trial.metrics == result.metrics
    if trial.state == "failed" and trial.error == result.error:
        return True
    # Its failure was recorded, and the trial has since been given another chance.
    return (
        attempt is not None
        and attempt.state == "failed"
        and (trial.state != "failed" or attempt is not trial.attempts[-1])
    )


def release(ledger: Ledger, number: int, released: Release) -> Trial:
    trial = ledger.trial(number)
    attempt = _attempt(trial, released.attempt)
    if attempt and attempt.state == "released":
        return trial
    require_holder(trial, attempt)
    health.heard_from(ledger, attempt)
    transitions.end_attempt(ledger, attempt, "released")
    transitions.move(ledger, trial, "queued")
    if released.log:
        ledger.save_log(number, released.log)
    return trial


def expire(ledger: Ledger, numbers: Sequence[int], uptime: float) -> None:
    """Take back leases that ran out. `uptime` is how long heartbeats have been able to get through."""
    ledger.preload(numbers)
    for trial in map(ledger.trial, numbers):
        attempt = transitions.holder(trial)
        if not attempt or attempt.expires_at is None or attempt.lease_seconds is None:
            continue
        if attempt.expires_at < ledger.now and attempt.lease_seconds <= uptime:
            transitions.end_attempt(ledger, attempt, "lost")
            # Counted in fives, so that a retried trial gets five more.
            if sum(each.state == "lost" for each in trial.attempts) % MAX_LOST:
                transitions.move(ledger, trial, "queued")
            else:
                transitions.move(ledger, trial, "failed", "lost", f"its lease ran out {MAX_LOST} times")
