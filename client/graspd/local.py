"""Studies that run inside this process."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from graspd.client import Client, read_spec
from graspd.errors import Conflict, Invalid
from graspd.running import Result
from graspd.study import Study
from graspd.wire import Trial

# Short, since after a kill the next run waits this long for the trial that was running.
_LEASE_SECONDS = 10


def open(db: str | os.PathLike[str] | None = None) -> AbstractContextManager[Client]:
    """A client of a coordinator inside this process, on `db` or else in memory."""
    from graspd_server.embedded import open_database  # numpy and the rest load only now

    return open_database(None if db is None else os.fspath(db))


def minimize(
    function: Callable[[dict[str, Any]], Result],
    space: Mapping[str, Any],
    *,
    max_trials: int | None = 100,
    db: str | os.PathLike[str] | None = None,
    name: str = "minimize",
    **settings: Any,
) -> Trial:
    """Call `function` on one dict of params after another, and return the best trial.

    `settings` are other keys of a study file. With `db` the study is kept, and the same call resumes it.
    """
    spec = read_spec({"name": name, "space": space, "max_trials": max_trials, **settings})
    if len(spec.objective) > 1:
        raise Invalid("objective: several objectives have no one best trial; use graspd.open() and study.pareto()")
    with open(db) as client:
        study = client.create_study(spec, revert=True)
        study.resume()
        try:
            for trial in study.loop(lease_seconds=_LEASE_SECONDS):
                with trial:
                    trial.tell(function(trial.params))
        except Conflict:
            if study.info().reason != "failing":
                raise
        return _result(study)


def _result(study: Study) -> Trial:
    info = study.info()
    if info.best:
        return info.best
    if info.counts.complete:
        raise Invalid(f"none of the {info.counts.complete} complete trials meets the constraints")
    errors = [trial.error for trial in study.trials("failed")]
    raise Invalid("no trial succeeded" + (f"; the last failed with {errors[-1]}" if errors else ""))
