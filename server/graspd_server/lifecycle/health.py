"""Tells a broken worker, or a broken study, from a bad region of the space."""

from graspd.wire import Ask, AskReply, Attempt, Trial
from graspd_server.lifecycle import status, transitions
from graspd_server.store.ledger import Ledger

# Heuristics. A worker is suspect after this many failures and no success,
_SUSPECT_FAILURES = 3
# and retires once a sound worker would be so unlucky less often than this.
_RETIRE_CHANCE = 0.01
# A study with no success pauses after half its budget, within these bounds.
_PAUSE_FAILURES = (5, 10)


def heard_from(ledger: Ledger, attempt: Attempt | None) -> None:
    if attempt and attempt.worker:
        ledger.worker(attempt.worker).last_seen = ledger.now


def admit(ledger: Ledger, ask: Ask) -> AskReply | None:
    """The reply to a worker that is to get no trial."""
    if not ask.worker:
        return None
    worker = ledger.worker(ask.worker)
    worker.last_seen, worker.host = ledger.now, ask.host
    worker.gpus = sorted({*worker.gpus, *ask.gpus})[:64]
    if worker.retired:
        return AskReply(status="done", reason="retired")
    progress = ledger.progress
    # Failing is quick and training is slow: it must not drain the budget before the others can show that they work.
    if worker.name in progress.suspects and not (progress.successes or progress.paused) and _others_running(ledger):
        return AskReply(status="wait", reason="probation", retry_after=status.RETRY_SECONDS)
    return None


def after_outcome(ledger: Ledger, trial: Trial, attempt: Attempt | None) -> None:
    progress, failed = ledger.progress, trial.state == "failed"
    if attempt and attempt.worker:
        worker = ledger.worker(attempt.worker)
        worker.last_seen = ledger.now
        if not failed:
            worker.succeeded += 1
            worker.retired = False
            progress.suspects.pop(worker.name, None)
        else:
            worker.failed += 1
            if worker.retired:
                transitions.move(ledger, trial, "queued")
            elif not worker.succeeded and worker.failed >= _SUSPECT_FAILURES:
                progress.suspects[worker.name] = worker.failed
    if progress.successes:
        if progress.paused == "failing":
            progress.paused = None
        _retire_suspects(ledger)
    elif _looks_broken(ledger, trial):
        progress.paused = progress.paused or "failing"


def forgive(ledger: Ledger) -> None:
    """On resume: the user says that the cause is fixed."""
    progress = ledger.progress
    if progress.failures and not progress.successes and (progress.paused == "failing" or status.is_idle(ledger.study)):
        # If they fail again the region may be bad after all, so the next pause comes later.
        progress.second_chances += 1
        _requeue_failures(ledger)
        progress.suspects.clear()
    for seen in ledger.reader.workers(ledger.study.id):
        if not seen.succeeded and seen.failed and seen.name not in progress.suspects:
            worker = ledger.worker(seen.name)
            worker.retired, worker.failed = False, 0


def _others_running(ledger: Ledger) -> bool:
    workers = (trial.attempts[-1].worker for trial in ledger.scan("running", page=100))
    return any(worker and worker not in ledger.progress.suspects for worker in workers)


def _unexplained_failures(ledger: Ledger) -> int:
    return max(0, ledger.progress.failures - sum(ledger.progress.suspects.values()))


def _looks_broken(ledger: Ledger, latest: Trial) -> bool:
    progress, (fewest, most) = ledger.progress, _PAUSE_FAILURES
    if latest.cause == "no_metric":  # a misspelt name is the likely cause, and each such failure costs a whole run
        most = fewest
    limit = min(most, max(fewest, (ledger.spec.max_trials or 2 * most) // 2)) << min(progress.second_chances, 30)
    return progress.failures >= limit and (_unexplained_failures(ledger) >= limit or not _others_running(ledger))


def _retire_suspects(ledger: Ledger) -> None:
    progress = ledger.progress
    failures = _unexplained_failures(ledger)
    failure_rate = (failures + 1) / (failures + progress.successes + 2)
    for name, count in list(progress.suspects.items()):
        if failure_rate**count < _RETIRE_CHANCE:
            del progress.suspects[name]
            ledger.worker(name).retired = True
            _requeue_failures(ledger, name)


def _requeue_failures(ledger: Ledger, worker: str | None = None) -> None:
    for trial in ledger.scan("failed"):
        if trial.attempts and not trial.excluded and worker in (None, trial.attempts[-1].worker):
            ledger.progress.since_best = max(0, ledger.progress.since_best - 1)
            transitions.move(ledger, trial, "queued")
