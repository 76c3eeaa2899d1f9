"""Early stopping: at which steps trials are compared, and who goes on."""

import numpy as np
from numpy.typing import NDArray

from graspd.spec import EarlyStopping

# Heuristics.
_FIRST_STEP, _EARLIEST, _EARLIEST_IF_SHORT = 3, 1 / 40, 1 / 15
_MEDIAN_GROWTH = 1.5
_FEWEST_PEERS = {"asha": 1, "median": 3}


def rung_at(rule: EarlyStopping, step: int) -> int:
    """The step of the last rung at or below `step`; 0 if there is none."""
    growth = rule.reduction if rule.name == "asha" else _MEDIAN_GROWTH
    rung, following = 0, rule.min_step
    while following <= step:
        rung, following = following, max(following + 1, int(following * growth))
    return rung


def is_telling(step: int, furthest_step: int, length_known: bool) -> bool:
    """The very start of a run says too little about its end, and at its end there is nothing left to save."""
    earliest = max(_FIRST_STEP, _EARLIEST * furthest_step)
    if not length_known:
        return earliest <= step
    return min(earliest, _EARLIEST_IF_SHORT * furthest_step) <= step < furthest_step


def cut_off(rule: EarlyStopping, peers: NDArray[np.float64], completed: NDArray[np.bool_]) -> float:
    """The loss above which a trial stops, given the losses with which its `peers` reached the same rung.

    asha keeps the best 1/reduction of all who got there. median keeps those who beat half of the completed trials.
    """
    losses, share = (peers, 1 / rule.reduction) if rule.name == "asha" else (peers[completed], 0.5)
    if len(losses) < _FEWEST_PEERS[rule.name]:
        return np.inf
    return float(np.quantile(losses, share, method="inverted_cdf"))
