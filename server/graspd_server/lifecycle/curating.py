"""What users do to a study's trials by hand."""

from collections import Counter
from collections.abc import Sequence

from graspd.errors import Conflict, Invalid
from graspd.fields import Params
from graspd.spec import StudySpec
from graspd.wire import Added, NewTrial, Trial
from graspd_server.lifecycle import health, status, transitions
from graspd_server.lifecycle.transitions import Result
from graspd_server.store.ledger import Ledger
from graspd_server.store.records import digest


def pause(ledger: Ledger) -> None:
    if not ledger.progress.paused:
        ledger.progress.paused = "paused"
        ledger.revise()


def resume(ledger: Ledger) -> None:
    health.forgive(ledger)
    ledger.progress.paused = None
    ledger.revise()


def add(ledger: Ledger, entries: Sequence[NewTrial], *, skip_misfits: bool = False) -> Added:
    """Queue points and import results, all or none."""
    checked: dict[int, tuple[Params, bytes, Result | None]] = {}
    for position, entry in enumerate(entries):
        try:
            params = ledger.spec.point(entry.params)
            result = _result(ledger.spec, entry)
            if result is None:
                ledger.spec.check_rules(params)
        except (ValueError, Invalid) as error:
            if not skip_misfits:
                raise Invalid(f"trials.{position}: {error}", field=f"trials.{position}") from None
        else:
            checked[position] = params, digest(params), result
    found = ledger.find({point for _, point, _ in checked.values()})
    seen = Counter({point: each.trials for point, each in found.items()})
    repeats = {}
    for position, (_, point, _) in checked.items():
        if entries[position].repeat or not seen[point]:
            repeats[position] = seen[point]
            seen[point] += 1
    if to_run := sum(checked[position][2] is None for position in repeats):
        _require_running(ledger)
        left = max(0, status.budget_left(ledger.study) - (0 if ledger.progress.reruns else ledger.spec.confirm_trials))
        if to_run > left:
            raise Conflict(f"the budget has room for {left} more trials, not {to_run}; raise max_trials first")
    numbers = []
    for position, repeat in repeats.items():
        params, point, result = checked[position]
        trial = transitions.create(ledger, params, "import" if result else "user", point=point, repeat=repeat)
        if result:
            _import(ledger, trial, entries[position], result)
        numbers.append(trial.number)
    return Added(numbers=numbers, skipped=[position for position in range(len(entries)) if position not in repeats])


def _import(ledger: Ledger, trial: Trial, entry: NewTrial, result: Result) -> None:
    ledger.progress.uneven, ledger.progress.imports_ruled_out = True, False
    if entry.stopped:
        trial.metrics, trial.stop_reason = result.metrics, "it was ended early where it ran"
        transitions.move(ledger, trial, "stopped")
    else:
        transitions.record(ledger, trial, result)
    if entry.period:
        trial.created_at, trial.finished_at = entry.period
    for report in entry.reports:
        ledger.save_step(trial.number, report.step, transitions.finite(report.metrics))
        trial.step = report.step


def _result(spec: StudySpec, entry: NewTrial) -> Result | None:
    if entry.stopped:
        return Result(transitions.finite(transitions.told_metrics(spec, entry)))
    return transitions.read_outcome(spec, entry) if entry.outcomes else None


def as_import(trial: Trial) -> NewTrial | None:
    """Another study's trial as a result obtained elsewhere, if it has one worth learning from.

    One that was stopped early has not: its race may have had another objective, or other constraints.
    """
    if trial.is_void:
        return None
    if trial.state == "complete":
        metrics = {name: value for name, value in trial.metrics.items() if value is not None}
        return NewTrial(params=trial.params, metrics=metrics)
    return NewTrial(params=trial.params, error=trial.error) if trial.cause else None


def cancel(ledger: Ledger, number: int) -> Trial:
    trial = ledger.trial(number)
    if trial.state in ("queued", "running"):
        transitions.end_attempt(ledger, transitions.holder(trial), "cancelled")
        transitions.move(ledger, trial, "cancelled")
    elif trial.state != "cancelled":
        raise Conflict(f"trial {number} is already {trial.state}; exclude it instead")
    return trial


def set_excluded(ledger: Ledger, number: int, excluded: bool) -> Trial:
    trial = ledger.trial(number)
    if trial.state in ("queued", "running"):
        raise Conflict(f"trial {number} is {trial.state} and has no outcome yet; cancel it instead")
    if trial.excluded != excluded:
        trial.excluded = excluded
        ledger.save(trial)
        transitions.find_best(ledger)
    return trial


def retry(ledger: Ledger, number: int) -> Trial:
    trial = ledger.trial(number)
    if trial.state in ("queued", "running"):
        return trial
    if trial.state not in ("failed", "cancelled"):
        raise Conflict(f"trial {number} is {trial.state}; only a failed or cancelled trial can be retried")
    if trial.origin == "import":
        raise Conflict(f"trial {number} was imported; queue its params as a repeat to run it here")
    if reason := transitions.misfit(ledger.spec, trial.params):
        raise Conflict(f"trial {number} no longer fits the study: {reason}")
    _require_running(ledger)
    trial.excluded = False
    transitions.move(ledger, trial, "queued")
    return trial


def _require_running(ledger: Ledger) -> None:
    if status.is_halted(ledger.study):
        raise Conflict(f"stop.{ledger.progress.stopped_by} has ended the study; change that rule first")
