"""Puts steps that count batches on one scale, where the batch size is a parameter.

At equal steps a trial with small batches has seen less data, and would lose every race. It gives itself away by
reporting once an epoch: the step of its first report falls as the parameter rises.
"""

from graspd import limits
from graspd.wire import Report, Trial
from graspd_server.store.records import Pace, StudyRecord


def note(study: StudyRecord, trial: Trial, report: Report) -> None:
    """Call it before the trial takes the report in."""
    metric, pace = study.spec.objective[0].metric, study.progress.pace
    if not report.step or metric not in report.metrics or (trial.step and metric in trial.metrics):
        return
    if pace is None:
        sizes = {name: size for name in trial.params if report.step > 1 and (size := _size(trial, name))}
        study.progress.pace = Pace(first_step=report.step, sizes=sizes)
        return
    for name, usual in list(pace.sizes.items()):
        size, votes = _size(trial, name), pace.votes.pop(name, 0)
        # The same data, but for a last batch that is not full.
        if abs(report.step * size - pace.first_step * usual) < max(size, usual):
            pace.votes[name] = votes + (report.step != pace.first_step)
        elif votes:
            pace.votes[name] = votes - 1
        else:
            del pace.sizes[name]


def position(study: StudyRecord, trial: Trial, step: int) -> int:
    """The step at which the first trial to report was as far through its data."""
    pace = study.progress.pace
    if pace is None or not (votes := {name: count for name in pace.sizes if (count := pace.votes.get(name))}):
        return step
    name = max(votes, key=votes.__getitem__)
    return min(step * _size(trial, name) // pace.sizes[name] or step, limits.INTEGER)


def _size(trial: Trial, name: str) -> int:
    value = trial.params.get(name)
    return value if type(value) is int and value > 0 else 0
