"""Decides, as steps are reported, whether a trial is worth finishing."""

import math
import sys
from collections.abc import Sequence

import numpy as np

from graspd.spec import EarlyStopping
from graspd.wire import Report, Trial
from graspd_server.lifecycle.transitions import misfit
from graspd_server.search.stopping import Run, cut_off, is_telling, rung_at, rungs_up_to, slow_cut_off
from graspd_server.store.ledger import Ledger

# These bound the cost of a decision, however large the study.
_PEERS, _LEADERS = 200, 20


def judge(ledger: Ledger, trial: Trial, reports: Sequence[Report]) -> str | None:
    """The reason to stop the trial, if there is one."""
    rule, (objective,) = ledger.spec.early_stopping, ledger.spec.objective
    reached, seen = None, {0}
    for report in reports:
        if rule and objective.metric in report.metrics:
            rung, value = rung_at(rule, report.step), report.metrics[objective.metric]
            # Only once: steps that start again, as for another fold, do not compare with the others' first ones.
            if rung not in seen and not ledger.has_passed(rung, trial.number):
                loss = objective.sign * value if math.isfinite(value) else sys.float_info.max
                if not (ledger.progress.uneven and misfit(ledger.spec, trial.params)):
                    ledger.save_rung(rung, trial.number, loss)
                reached = rung, loss, report.step
            seen.add(rung)
    progress, step = ledger.progress, reports[-1].step
    progress.furthest_step = max(progress.furthest_step, step)
    wanted_whole = trial.origin in ("default", "confirm")
    if not (rule and reached) or wanted_whole:
        return None
    rung, loss, reached_at = reached
    # Past the rung and as far as any has come, it may have ended on a better loss than the rung shows.
    may_be_over = reached_at < step == progress.furthest_step
    if may_be_over or not is_telling(step, progress.furthest_step, progress.length_known):
        return None
    limit = _limit(ledger, rule, trial, rung, loss)
    if loss <= limit:
        return None
    shown = "not finite" if loss == sys.float_info.max else f"{objective.sign * loss:.6g}"
    return (
        f"{rule.name}: {objective.metric} was {shown} at step {rung}, where going on took {objective.sign * limit:.6g}"
    )


def forget_misfits(ledger: Ledger) -> None:
    """Trials that an edit has shut out leave the comparison, since no new trial might keep up with them."""
    ledger.drop_rungs([trial.number for trial in ledger.scan() if trial.step and misfit(ledger.spec, trial.params)])


def _limit(ledger: Ledger, rule: EarlyStopping, trial: Trial, rung: int, loss: float) -> float:
    """The loss up to which the trial goes on. Grounds for sparing it are read only if `loss` needs them."""
    reached = ledger.rung(rung, besides=trial.number, limit=_PEERS)
    peers = [peer for peer in reached if peer.standing != "out"]
    complete = np.array([peer.standing == "complete" for peer in peers], bool)
    limit = cut_off(rule, np.array([peer.loss for peer in peers]), complete)
    if loss <= limit:
        return limit
    length = ledger.progress.furthest_step
    leaders = [Run(*each) for each in ledger.leaders(list(rungs_up_to(rule, length)), limit=_LEADERS)]
    limit = max(limit, slow_cut_off(leaders, rung, length))
    if ledger.spec.constraints or ledger.progress.uneven or len(peers) < len(reached):
        # The quickest may all be too large or bound to crash, stopped ones too. Only a possible winner ends a trial.
        may_win = ("complete",) if ledger.spec.constraints else ("complete", "running")
        rivals = [peer.loss for peer in peers if peer.standing in may_win]
        rivals += [run.losses[rung] for run in leaders if rung in run.losses]
        limit = max(limit, min(rivals, default=math.inf))
    return limit
