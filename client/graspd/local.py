"""Studies that run inside this process."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any, SupportsFloat

from graspd.client import Client, read_spec
from graspd.errors import Conflict, Invalid
from graspd.objective import Stopped, check_signature, invoke, read_result, takes_trial
from graspd.running import Result, RunningTrial
from graspd.study import Study
from graspd.wire import Trial

log = logging.getLogger("graspd")

# Short, since after a kill the next run waits this long for the trial that was running.
_LEASE_SECONDS = 10


def open(db: str | os.PathLike[str] | None = None) -> AbstractContextManager[Client]:
    """A client of a coordinator inside this process, on `db` or else in memory."""
    from graspd_server.embedded import open_database  # numpy and the rest load only now

    return open_database(None if db is None else os.fspath(db))


def minimize(
    function: Callable[..., Result | None],
    space: Mapping[str, Any],
    *,
    max_trials: int | None = 100,
    db: str | os.PathLike[str] | None = None,
    name: str = "minimize",
    **settings: Any,
) -> Trial:
    """Call `function` on one dict of params after another, and return the best trial.

    A function with a second argument, `trial`, can read its `number` and `seed` and `report` steps.
    `settings` are other keys of a study file. With `db` the study is kept, and the same call resumes it.
    """
    spec = read_spec({"name": name, "space": space, "max_trials": max_trials, **settings})
    if len(spec.objective) > 1:
        raise Invalid("objective: several objectives have no one best trial; use graspd.open() and study.pareto()")
    check_signature(function)
    if spec.early_stopping and not takes_trial(function):
        raise Invalid("early_stopping: the function needs a second argument, `trial`, to call trial.report(step, ...)")
    with open(db) as client:
        study = client.create_study(spec, revert=True)
        if spent := study.resume().spent:
            log.warning("resuming study %s after %d trials; for another function, pass another `name`", name, spent)
        try:
            for trial in study.loop(lease_seconds=_LEASE_SECONDS):
                with trial, suppress(Stopped):
                    trial.tell(_evaluate(function, trial, spec.objective[0].metric))
        except Conflict:
            if study.info().reason != "failing":
                raise
        return _result(study)


class _Reporter:
    """The `trial` that a function gets, as it does from a worker."""

    def __init__(self, trial: RunningTrial) -> None:
        self.number, self.seed, self._trial = trial.number, trial.seed, trial
        self.latest: dict[str, float] = {}

    def report(self, step: int, **metrics: SupportsFloat) -> None:
        self.latest |= {name: float(value) for name, value in metrics.items()}
        if self._trial.report(step, **metrics):
            raise Stopped


def _evaluate(function: Callable[..., Result | None], trial: RunningTrial, objective: str) -> Result:
    """What the function returns, on top of what it last reported."""
    reporter = _Reporter(trial)
    returned = invoke(function, trial.params, reporter)
    if returned is None and reporter.latest:
        return reporter.latest
    told = read_result(returned, lambda: [objective])
    return {**reporter.latest, **(told if isinstance(told, dict) else {objective: told})}


def _result(study: Study) -> Trial:
    info = study.info()
    if info.best:
        return info.best
    if info.counts.complete:
        raise Invalid(f"none of the {info.counts.complete} complete trials meets the constraints")
    errors = [trial.error for trial in study.trials("failed")]
    raise Invalid("no trial succeeded" + (f"; the last failed with {errors[-1]}" if errors else ""))
