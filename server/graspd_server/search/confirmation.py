"""Intervals for the winner among finalists that were rerun on fresh seeds.

The winner is picked on the same reruns that measure it. Bonferroni's correction makes the intervals of all k
finalists hold at once, so the winner's holds whichever it is.
"""

import math
from collections.abc import Sequence
from statistics import mean, stdev

from graspd.wire import Interval

LEVEL = 0.95


def _interval(centre: float, error: float, freedom: float, finalists: int) -> Interval:
    from scipy.special import stdtrit  # slow to import, and seldom needed

    margin = float(stdtrit(freedom, 1 - (1 - LEVEL) / (2 * finalists))) * error
    return Interval(mean=centre, low=centre - margin, high=centre + margin)


def _standard_error(values: Sequence[float]) -> float:
    return stdev(values) / math.sqrt(len(values))


def mean_interval(values: Sequence[float], finalists: int) -> Interval:
    """Student's t."""
    return _interval(mean(values), _standard_error(values), len(values) - 1, finalists)


def gain_interval(losses: Sequence[float], baseline: Sequence[float], finalists: int) -> Interval:
    """Welch's t for the baseline's mean loss minus the winner's."""
    error = math.hypot(_standard_error(losses), _standard_error(baseline))
    freedom = 1.0
    if error:
        freedom = 1 / sum((_standard_error(side) / error) ** 4 / (len(side) - 1) for side in (losses, baseline))
    return _interval(mean(baseline) - mean(losses), error, freedom, finalists)
