"""Finds where failures gather: on one host, or in one corner of the space."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graspd_server.search import Encoding
from graspd_server.search.arrays import Floats, Mask
from graspd_server.search.axes import INACTIVE

# The G statistic that one test must reach, which chance does once in 600 times. More candidates raise it.
_SIGNIFICANT = 10.0
# To be worth acting on, a group fails this often, this many times as often as the rest, and more than once or twice.
_RATE, _RATIO, _FAILURES = 0.3, 2.5, 3


@dataclass(frozen=True)
class Cut:
    """The trials whose code in `column` compares so to `code`."""

    column: int
    comparison: str
    code: float
    inside: Mask


def _log_likelihood(failed: NDArray[np.number] | int, total: NDArray[np.number] | int) -> Floats:
    parts = np.array([failed, np.subtract(total, failed)])
    return np.asarray((parts * np.log(np.maximum(parts, 1) / np.maximum(total, 1))).sum(axis=0))


def _scores(failed_in: Floats, total_in: Floats, failed: Mask) -> Floats:
    """G for each group against the rest, and 0 for those that do not stand out."""
    failures, total = int(failed.sum()), len(failed)
    failed_out, total_out = failures - failed_in, total - total_in
    apart = _log_likelihood(failed_in, total_in) + _log_likelihood(failed_out, total_out)
    stands_out = failed_in * total_out >= _RATIO * failed_out * total_in
    stands_out &= failed_in >= np.maximum(_FAILURES, _RATE * total_in)
    return np.where(stands_out, 2 * (apart - _log_likelihood(failures, total)), 0)


def _tally(keys: Floats, failed: Mask) -> tuple[Floats, Floats, Floats]:
    """The distinct keys in order, with their failures and totals."""
    known = np.isfinite(keys)
    distinct, group = np.unique(keys[known], return_inverse=True)
    return distinct, np.bincount(group, failed[known]).astype(float), np.bincount(group).astype(float)


def worst_group(keys: Floats, failed: Mask) -> float | None:
    distinct, failures, totals = _tally(keys, failed)
    scores = _scores(failures, totals, failed)
    if not len(scores) or scores.max() < _SIGNIFICANT + 2 * math.log(len(scores)):
        return None
    return float(distinct[scores.argmax()])


def worst_region(codes: Floats, failed: Mask, encoding: Encoding) -> list[Cut]:
    """No cut, one, or two that hold together, as where memory runs out only if both batch and model are large."""
    everything = np.ones(len(failed), dtype=bool)
    first = _worst_cut(codes, failed, everything, encoding)
    second = first and _worst_cut(codes, failed, first.inside, encoding)
    return [cut for cut in (first, second) if cut]


def _worst_cut(codes: Floats, failed: Mask, among: Mask, encoding: Encoding) -> Cut | None:
    best, found, candidates = 0.0, None, 1
    for column in range(encoding.dimension):
        distinct, failures, totals = _tally(codes[among, column], failed[among])
        sides = {"==": (failures, totals)}
        if not encoding.choice[column]:
            above = (failures[::-1].cumsum()[::-1], totals[::-1].cumsum()[::-1])
            sides = {"<=": (failures.cumsum(), totals.cumsum()), ">=": above}
        for comparison, (failed_in, total_in) in sides.items():
            scores = _scores(failed_in, total_in, failed[among])
            # Neighbouring thresholds are nearly the same test.
            candidates += min(len(scores), 10)
            if len(scores) and scores.max() > best:
                best, found = scores.max(), (column, comparison, float(distinct[scores.argmax()]))
    if found is None or best < _SIGNIFICANT + 2 * math.log(candidates):
        return None
    column, comparison, code = found
    compare = {"==": np.equal, "<=": np.less_equal, ">=": np.greater_equal}[comparison]
    inside = among & compare(codes[:, column], code) & (codes[:, column] != INACTIVE)
    return Cut(column, comparison, code, inside)
