"""What follows from a study's running totals: its state, and what it can hand out."""

from graspd import limits
from graspd.wire import AskReply, DoneReason, StudyState
from graspd_server.store.records import StudyRecord

RETRY_SECONDS = 1.0


def advance(study: StudyRecord) -> bool:
    """Bring the study's running time up to now. True if that made a stop rule fire."""
    progress = study.progress
    if progress.counts.running:
        # Past the last lease nothing is known to have run, as when everything was killed for the night.
        until = study.now if progress.unleased else min(study.now, progress.leased_until)
        progress.elapsed += max(0, until - progress.elapsed_at)
    progress.elapsed_at = study.now
    return apply_stop_rules(study)


def apply_stop_rules(study: StudyRecord) -> bool:
    """True if one fired just now. Once fired it stays so, whatever running trials go on to report."""
    progress, stop = study.progress, study.spec.stop
    before = progress.stopped_by
    if not is_halted(study) and stop.after is not None and progress.elapsed >= stop.after:
        progress.stopped_by = "after"
    elif before is None and progress.best_loss is not None:
        if stop.target is not None and progress.best_loss <= study.spec.objective[0].sign * stop.target:
            progress.stopped_by = "target"
        elif stop.patience is not None and progress.since_best >= stop.patience:
            progress.stopped_by = "patience"
    return progress.stopped_by != before


def is_halted(study: StudyRecord) -> bool:
    """Nothing more is handed out. Only a time limit also cuts the reruns of `confirm` short."""
    stopped_by = study.progress.stopped_by
    return stopped_by == "after" or (stopped_by is not None and study.spec.confirm is None)


def budget_left(study: StudyRecord) -> int:
    return (study.spec.max_trials or limits.TRIALS) - study.progress.spent


def free_slots(study: StudyRecord) -> int:
    return (study.spec.max_parallel or limits.TRIALS) - study.progress.counts.running


def room(study: StudyRecord) -> int:
    """How many more trials the search may add."""
    progress = study.progress
    if progress.stopped_by or progress.exhausted or progress.reruns:
        return 0
    return max(0, budget_left(study) - study.spec.confirm_trials)


def available(study: StudyRecord) -> int:
    """How many attempts could start now."""
    progress = study.progress
    if progress.paused or is_halted(study):
        return 0
    return max(0, min(free_slots(study), progress.counts.queued + room(study)))


def is_idle(study: StudyRecord) -> bool:
    """The search is over and every trial has an outcome."""
    counts = study.progress.counts
    return not (counts.running or counts.queued or room(study))


def reruns_are_due(study: StudyRecord) -> bool:
    """The next ask picks the finalists of `confirm`."""
    progress = study.progress
    if study.spec.confirm is None or progress.reruns or progress.best is None:
        return False
    return is_idle(study) and not is_halted(study) and budget_left(study) > 0


def has_work(study: StudyRecord) -> bool:
    """An ask should not be refused."""
    return available(study) > 0 or reruns_are_due(study)


def state(study: StudyRecord) -> StudyState:
    if is_halted(study) or (is_idle(study) and not reruns_are_due(study)):
        return "done"
    return "paused" if study.progress.paused else "running"


def done_reason(study: StudyRecord) -> DoneReason:
    return study.progress.stopped_by or ("exhausted" if study.progress.exhausted else "max_trials")


def refusal(study: StudyRecord) -> AskReply:
    """The reply to an ask while nothing is available."""
    progress = study.progress
    if state(study) == "done":
        return AskReply(status="done", reason=done_reason(study))
    reason = progress.paused or ("max_parallel" if progress.counts.queued or room(study) else "unfinished")
    return AskReply(status="wait", reason=reason, retry_after=RETRY_SECONDS)
