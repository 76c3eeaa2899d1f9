"""Decides, as steps are reported, whether a trial is worth finishing."""

import math
import sys
from collections.abc import Sequence

import numpy as np

from graspd.spec import EarlyStopping
from graspd.wire import Report, Trial
from graspd_server.lifecycle import pacing
from graspd_server.lifecycle.transitions import misfit
from graspd_server.search.run_length import RunLength, find_run_length
from graspd_server.search.stopping import Run, cut_off, is_telling, loss_at, rung_at, rungs_up_to, slow_cut_off
from graspd_server.store.ledger import Ledger, Peer

# These bound the cost of a decision, however large the study.
_PEERS, _LEADERS = 200, 20


def judge(ledger: Ledger, trial: Trial, reports: Sequence[Report]) -> str | None:
    """The reason to stop the trial, if there is one."""
    rule, (objective,) = ledger.spec.early_stopping, ledger.spec.objective
    # Rungs start from the first report, so that the unit of steps does not matter.
    first_step = pacing.first_step(ledger.study)
    if rule and rule.min_step < first_step:
        rule = rule.model_copy(update={"min_step": first_step})
    reached, seen = None, {0}
    for report in reports:
        if rule and objective.metric in report.metrics:
            rung = rung_at(rule, pacing.position(ledger.study, trial, report.step))
            value = report.metrics[objective.metric]
            # Only once: steps that start again, as for another fold, do not compare with the others' first ones.
            if rung not in seen and not ledger.has_passed(rung, trial.number):
                loss = objective.sign * value if math.isfinite(value) else sys.float_info.max
                if not (ledger.progress.uneven and misfit(ledger.spec, trial.params)):
                    ledger.save_rung(rung, trial.number, loss)
                reached = rung, loss, report.step
            seen.add(rung)
    progress, step = ledger.progress, pacing.position(ledger.study, trial, reports[-1].step)
    progress.furthest_step = max(progress.furthest_step, step)
    wanted_whole = trial.origin in ("default", "confirm")
    if not (rule and reached) or wanted_whole:
        return None
    rung, loss, reached_at = reached
    # Past the rung and as far as any has come, it may have ended on a better loss than the rung shows.
    may_be_over = reached_at < reports[-1].step and step == progress.furthest_step
    if may_be_over or not is_telling(step, first_step, progress.furthest_step, progress.length_known):
        return None
    limit = _limit(ledger, rule, trial, rung, loss)
    if loss <= limit:
        return None
    shown = "not finite" if loss == sys.float_info.max else f"{objective.sign * loss:.6g}"
    needed = f"{objective.sign * limit:.6g}"
    return f"{rule.name}: {objective.metric} was {shown} at step {reached_at}, where going on took {needed}"


def forget_misfits(ledger: Ledger) -> None:
    """Trials that an edit has shut out leave the comparison, since no new trial might keep up with them."""
    ledger.drop_rungs([trial.number for trial in ledger.scan() if trial.step and misfit(ledger.spec, trial.params)])


def _limit(ledger: Ledger, rule: EarlyStopping, trial: Trial, rung: int, loss: float) -> float:
    """The loss up to which the trial goes on. Grounds for sparing it are read only if `loss` needs them."""
    reached = ledger.rung(rung, besides=trial.number, limit=_PEERS)
    peers = [peer for peer in reached if peer.standing != "out"]
    limit = _cut_off(rule, peers)
    if loss <= limit:
        return limit
    furthest = ledger.progress.furthest_step
    leaders = _leaders(ledger, list(rungs_up_to(rule, furthest)))
    runs = [Run(final, losses) for leader, losses in leaders if (final := ledger.study.loss(leader)) is not None]
    limit = max(limit, slow_cut_off(runs, rung, furthest))
    length = find_run_length([_paced(ledger, leader) for leader, _ in leaders])
    if length and length.of(trial):
        if length.is_reached(_paced(ledger, trial)):
            return math.inf
        peers = _in_step(ledger, peers, list(rungs_up_to(rule, rung)), length, trial)
        limit = max(limit, _cut_off(rule, peers))
    if ledger.spec.constraints or ledger.progress.uneven or len(peers) < len(reached):
        # The quickest may all be too large or bound to crash, stopped ones too. Only a possible winner ends a trial.
        may_win = ("complete",) if ledger.spec.constraints else ("complete", "running")
        rivals = [peer.loss for peer in peers if peer.standing in may_win]
        rivals += [run.losses[rung] for run in runs if rung in run.losses]
        limit = max(limit, min(rivals, default=math.inf))
    return limit


def _paced(ledger: Ledger, trial: Trial) -> Trial:
    return trial.model_copy(update={"step": pacing.position(ledger.study, trial, trial.step or 0)})


def _cut_off(rule: EarlyStopping, peers: Sequence[Peer]) -> float:
    complete = np.array([peer.standing == "complete" for peer in peers], bool)
    return cut_off(rule, np.array([peer.loss for peer in peers]), complete)


def _leaders(ledger: Ledger, rungs: list[int]) -> list[tuple[Trial, dict[int, float]]]:
    """The best trials that reported steps here, with their losses at the rungs. Imports may rank ahead of them."""
    curves = ledger.leaders(rungs, limit=_PEERS if ledger.progress.uneven else _LEADERS)
    found = {trial.number: trial for trial in ledger.reader.trials(ledger.study.id, list(curves)[:_LEADERS])}
    return [(found[number], losses) for number, losses in curves.items() if number in found]


def _in_step(ledger: Ledger, peers: list[Peer], rungs: list[int], length: RunLength, trial: Trial) -> list[Peer]:
    """The peers, with each shorter run taken when it was as far through as `trial` is at the last of `rungs`.

    By the same step it has warmed up and decayed further, and its lead would shut long runs out.
    """
    others = ledger.reader.trials(ledger.study.id, [peer.number for peer in peers])
    shares = {other.number: length.of(other) / length.of(trial) for other in others}
    curves = ledger.curves([number for number, share in shares.items() if 0 < share < 1], rungs)
    earlier = {number: loss_at(curve, rungs[-1] * shares[number]) for number, curve in curves.items()}
    return [peer._replace(loss=earlier.get(peer.number, peer.loss)) for peer in peers]
