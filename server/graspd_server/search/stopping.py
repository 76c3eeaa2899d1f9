"""Early stopping: at which steps trials are compared, and who goes on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graspd.spec import EarlyStopping

# Heuristics.
_FIRST_REPORT, _EARLIEST, _EARLIEST_IF_SHORT = 3, 1 / 40, 1 / 15
_MEDIAN_GROWTH = 1.5
_FEWEST_PEERS = {"asha": 1, "median": 3}
_OVERFIT_SHARE, _LAG = 0.3, 0.45


class Run(NamedTuple):
    """A completed trial's final loss, and its loss at each rung, in order."""

    final: float
    losses: Mapping[int, float]


def rungs_up_to(rule: EarlyStopping, step: int) -> Iterator[int]:
    growth = rule.reduction if rule.name == "asha" else _MEDIAN_GROWTH
    rung = rule.min_step
    while rung <= step:
        yield rung
        rung = max(rung + 1, int(rung * growth))


def rung_at(rule: EarlyStopping, step: int) -> int:
    """The step of the last rung at or below `step`; 0 if there is none."""
    return max(rungs_up_to(rule, step), default=0)


def is_telling(step: int, first_step: int, furthest_step: int, length_known: bool) -> bool:
    """The very start of a run says too little about its end, and at its end there is nothing left to save."""
    earliest = max(_FIRST_REPORT * first_step, _EARLIEST * furthest_step)
    if not length_known:
        return earliest <= step
    return min(earliest, _EARLIEST_IF_SHORT * furthest_step) <= step < furthest_step


def loss_at(losses: Mapping[int, float], step: float) -> float:
    """A run's loss between two of its rungs."""
    return float(np.interp(np.log(step), np.log(list(losses)), list(losses.values())))


def cut_off(rule: EarlyStopping, peers: NDArray[np.float64], completed: NDArray[np.bool_]) -> float:
    """The loss above which a trial stops, given the losses with which its `peers` reached the same rung.

    asha keeps the best 1/reduction of all who got there. median keeps those who beat half of the completed trials.
    """
    losses, share = (peers, 1 / rule.reduction) if rule.name == "asha" else (peers[completed], 0.5)
    if len(losses) < _FEWEST_PEERS[rule.name]:
        return np.inf
    return float(np.quantile(losses, share, method="inverted_cdf"))


def slow_cut_off(runs: Sequence[Run], rung: int, length: int) -> float:
    """The loss up to which a trial goes on, however its peers did. `runs` come best first.

    Where runs overfit, the quickest starters end badly, and a race among them would shut out the settings that win.
    A trial may then lag behind the best run: more so early on, and the sooner that run had reached its final loss.
    """
    if not runs or np.mean([run.final > min(run.losses.values()) for run in runs]) < _OVERFIT_SHARE:
        return -np.inf
    final, losses = runs[0]
    curve = {**losses, length: final}
    arrival = min(step for step, loss in curve.items() if loss <= final)
    earlier = rung * (rung / length * arrival / length) ** _LAG
    lowest = np.minimum.accumulate(list(curve.values()))
    return max(final, loss_at(dict(zip(curve, lowest, strict=True)), earlier))
