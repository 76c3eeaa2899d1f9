"""Whether a study is getting anywhere. Unlike the rest of the advice, this changes as time passes."""

from collections.abc import Iterator

from graspd.analysis import Advice, Workers, WorkerStatus
from graspd.wire import Trial, TrialState, Worker
from graspd_server.analysis.advice import command
from graspd_server.lifecycle import pacing, status
from graspd_server.store import excerpts
from graspd_server.store.reader import Reader
from graspd_server.store.records import StudyRecord

# A worker with no trial asks again within a second or, while there is nothing to hand out, after a long poll.
_BUSY_SILENCE, _IDLE_SILENCE = 15, 75
_HELD_TRIALS, _FAILED_TRIALS = 10_000, 1_000
# Heuristics: a stall is this many times the usual trial, or the first trial taking this long.
_STALL_FACTOR, _STALL_SECONDS, _FIRST_RESULT_SECONDS = 5, 60, 86_400
# A plateau is at least this many trials, and half of all that have finished.
_PLATEAU = 30


def _trials(reader: Reader, study: StudyRecord, state: TrialState, limit: int) -> list[Trial]:
    return [Trial.model_validate_json(text) for text in reader.page(study.id, limit=limit, state=state)]


def workers(reader: Reader, study: StudyRecord, limit: int) -> Workers:
    held: dict[str | None, list[int]] = {}
    for trial in _trials(reader, study, "running", _HELD_TRIALS):
        if (trial.attempts[-1].expires_at or study.now) >= study.now:
            held.setdefault(trial.attempts[-1].worker, []).append(trial.number)
    silence = 0 if status.state(study) == "done" else _BUSY_SILENCE if status.available(study) else _IDLE_SILENCE
    known = sorted(reader.workers(study.id), key=lambda worker: -worker.last_seen)
    live = {
        each.name for each in known if each.name in held or (not each.retired and study.now - each.last_seen < silence)
    }
    listed = [
        WorkerStatus(**vars(each), live=each.name in live, running=held.get(each.name, [])) for each in known[:limit]
    ]
    return Workers(now=study.now, total=len(known), live=len(live), workers=listed)


def _span(seconds: float) -> str:
    units = ((86_400, "days"), (3600, "hours"), (60, "minutes"))
    size, unit = next(((size, unit) for size, unit in units if seconds >= 2 * size), (1, "seconds"))
    return f"{seconds / size:.0f} {unit}"


def check(reader: Reader, study: StudyRecord, usual_seconds: float | None) -> Iterator[Advice]:
    """`usual_seconds` is how long the slower trials take."""
    progress, name = study.progress, study.spec.name
    if progress.failures and not progress.successes:
        yield _failing(reader, study)
    if retired := excerpts.retired_workers(reader, study.id):
        yield _retired(study, retired)
    yield from _no_steps(reader, study)
    if status.state(study) != "running":
        return
    if not (progress.counts.running and (progress.unleased or progress.leased_until >= study.now)):
        yield from _no_worker(reader, study)
    elif running := _trials(reader, study, "running", 10):
        yield from _stalled(study, min(running, key=lambda trial: trial.attempts[-1].started_at), usual_seconds)
    finished = progress.successes + progress.failures
    if progress.best is not None and len(study.spec.objective) == 1 and not progress.reruns:
        since = progress.since_best
        if since >= max(_PLATEAU, finished / 2, 5 * len(study.spec.space)) and study.spec.sampler.name != "grid":
            yield Advice(
                kind="plateau",
                severity="hint",
                message=f"No new best in the last {since:,} trials, of {finished:,}.",
                fix="If the result is good enough, save the rest of the budget (`stop.patience` does this by itself):",
                command=command("pause", name),
                trial=progress.best,
            )


def _no_steps(reader: Reader, study: StudyRecord) -> Iterator[Advice]:
    rule, progress = study.spec.early_stopping, study.progress
    if rule is None or progress.successes < 3 or progress.counts.stopped:
        return
    first = max(rule.min_step, pacing.first_step(study))
    # Steps that carry only other metrics reach no rung.
    if progress.furthest_step <= first or not excerpts.has_rungs(reader, study.id):
        metric = study.spec.objective[0].metric
        yield Advice(
            kind="no_steps",
            severity="hint",
            message=f"Early stopping has nothing to judge: no trial has reported {metric} at step {first} and gone on.",
            fix="Report it after each epoch, or lower `min_step`. This shows the steps that are read:",
            command=command("check", "STUDY.yaml"),
        )


def _failing(reader: Reader, study: StudyRecord) -> Advice:
    failed = _trials(reader, study, "failed", _FAILED_TRIALS)
    example = next((trial for trial in failed if trial.origin != "import"), failed[-1])
    last_line = (example.error or "").strip().rpartition("\n")[2][:200]
    gives_back = study.progress.paused == "failing" or status.is_idle(study)
    return Advice(
        kind="failing",
        severity="problem",
        message=f"No trial has succeeded, and {study.progress.failures} failed. Trial {example.number}: {last_line}",
        fix="Fix the cause, then run the failed trials again:",
        command=command("resume" if gives_back else "retry", study.spec.name),
        trial=example.number,
    )


def _retired(study: StudyRecord, retired: list[Worker]) -> Advice:
    """Their failures were queued again, so the trials no longer show them."""
    names = [f"{each.name} on {each.host}" if each.host else each.name for each in retired]
    listed = ", ".join(names[:5]) + (" and others" if len(names) > 5 else "")
    return Advice(
        kind="failing_host",
        severity="hint" if status.state(study) == "done" else "problem",
        message=f"Retired for failing every trial while others succeed: worker {listed}.",
        fix="Those trials were queued again. Repair the machine, and before you restart its worker:",
        command=command("resume", study.spec.name),
    )


def _no_worker(reader: Reader, study: StudyRecord) -> Iterator[Advice]:
    contacts = [worker.last_seen for worker in reader.workers(study.id) if not worker.retired]
    if study.progress.successes or study.progress.failures:  # a client need not give its name
        contacts.append(study.progress.progressed_at or 0)
    silence = study.now - max(contacts, default=0)
    waiting = _trials(reader, study, "queued", 1)
    is_lost = study.progress.counts.running or any(t.attempts and t.attempts[-1].state == "lost" for t in waiting)
    if is_lost or silence >= _BUSY_SILENCE:
        last = f"the last contact was {_span(silence)} ago" if contacts else "none has joined"
        yield Advice(
            kind="no_worker",
            severity="problem",
            message=f"No worker is running this study: {'a lease has run out' if is_lost else last}.",
            fix="Start one on each machine:",
            command=command("worker", "STUDY.yaml"),
        )


def _stalled(study: StudyRecord, oldest: Trial, usual_seconds: float | None) -> Iterator[Advice]:
    attempt = oldest.attempts[-1]
    age = study.now - attempt.started_at
    if age > (_FIRST_RESULT_SECONDS if usual_seconds is None else max(_STALL_SECONDS, _STALL_FACTOR * usual_seconds)):
        usual = "none has finished" if usual_seconds is None else f"most take under {_span(max(2, usual_seconds))}"
        unleased = " It has no lease, so it stays so even if its client is gone." if not attempt.lease_seconds else ""
        yield Advice(
            kind="stalled",
            severity="problem",
            message=f"Trial {oldest.number} has been running for {_span(age)}, and {usual}.{unleased}",
            fix="If it hangs, end it (`run.timeout` does this by itself):",
            command=command("cancel", study.spec.name, oldest.number),
            trial=oldest.number,
        )
