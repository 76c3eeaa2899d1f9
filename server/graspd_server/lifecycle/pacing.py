"""Learns what a study's steps count, from the step at which each trial first reports.

They may count batches while the batch size is a parameter. At equal steps a trial with small batches has then seen less
data, and would lose every race. If it reports once an epoch, its first step falls as that parameter rises.
"""

from graspd import limits
from graspd.wire import Report, Trial
from graspd_server.store.records import Pace, StudyRecord

_SOONER = 3  # a script that starts to report this much sooner has been changed


def note(study: StudyRecord, trial: Trial, report: Report) -> None:
    """Call it before the trial takes the report in."""
    metric, pace = study.spec.objective[0].metric, study.progress.pace
    if not report.step or metric not in report.metrics or (trial.step and metric in trial.metrics):
        return
    if pace:
        _vote(pace, trial, report.step)
    if pace is None or (_SOONER * report.step < pace.first_step and _batch_size(pace) is None):
        sizes = {name: size for name in trial.params if report.step > 1 and (size := _size(trial, name))}
        study.progress.pace = Pace(first_step=report.step, sizes=sizes)


def first_step(study: StudyRecord) -> int:
    """The step at which its trials first report, or 1 until one has."""
    return study.progress.pace.first_step if study.progress.pace else 1


def position(study: StudyRecord, trial: Trial, step: int) -> int:
    """The step at which the trial that set the pace was as far through its data."""
    pace = study.progress.pace
    if pace is None or (name := _batch_size(pace)) is None or not (size := _size(trial, name)):
        return step
    # Whole epochs, or the last batch of each would leave some trials just short of a rung.
    return min(round(step * size / pace.sizes[name] / pace.first_step) * pace.first_step, limits.INTEGER)


def _vote(pace: Pace, trial: Trial, first_step: int) -> None:
    for name, usual in list(pace.sizes.items()):
        size, votes = _size(trial, name), pace.votes.pop(name, 0)
        # The same data, but for a last batch that is not full.
        if abs(first_step * size - pace.first_step * usual) < max(size, usual):
            pace.votes[name] = votes + (first_step != pace.first_step)
        elif votes:
            pace.votes[name] = votes - 1
        else:
            del pace.sizes[name]


def _batch_size(pace: Pace) -> str | None:
    return max(filter(pace.votes.get, pace.sizes), key=pace.votes.__getitem__, default=None)


def _size(trial: Trial, name: str) -> int:
    value = trial.params.get(name)
    return value if type(value) is int and value > 0 else 0
