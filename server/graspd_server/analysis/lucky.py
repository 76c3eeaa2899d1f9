"""Advice for a finished study whose best result may be mostly luck."""

from collections.abc import Callable

import numpy as np

from graspd.analysis import Advice
from graspd.spec import Confirm
from graspd_server.analysis.advice import APPLY
from graspd_server.analysis.analyst import Snapshot
from graspd_server.search import luck
from graspd_server.store.records import StudyRecord

# A heuristic. Rugged ground passes for noise too, though mostly for less than this.
_NOISE = 0.3


def prepare(now: Snapshot, metric: str) -> Callable[[], list[Advice]]:
    table = now.table
    rows, inside = table.placed()
    numbers = np.flatnonzero(table.has("state", "complete") & table.evidence & inside)
    losses, eligible = table.spec.objective[0].sign * table.metrics[numbers, 0], table.eligible[numbers]
    best = now.study.progress.best

    def work() -> list[Advice]:
        order, noise = luck.rank(table.encoding, rows[numbers], losses)
        ranked = numbers[order[eligible[order]]].tolist()
        if noise < _NOISE or best not in ranked[Confirm().top :]:
            return []
        return [
            Advice(
                kind="lucky",
                severity="hint",
                message=f"Trial {best} may be the best by luck. Judged together with the trials near each, "
                f"trial {ranked[0]} leads and trial {best} comes in place {ranked.index(best) + 1}.",
                fix=_fix(now.study),
                command=APPLY,
                trial=ranked[0],
            )
        ]

    return work


def _fix(study: StudyRecord) -> str:
    confirm = Confirm()
    budget = max(study.progress.spent, confirm.top) + study.spec.model_copy(update={"confirm": confirm}).confirm_trials
    longer = ", and a longer `stop.after`" * (study.progress.stopped_by == "after")
    edit = f"`confirm: {{}}` and `max_trials: {budget}`{longer}"
    return f"If results vary from run to run, rerun the leaders: put {edit} in the study file, then:"
