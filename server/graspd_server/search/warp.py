"""An increasing map that makes losses look more like draws from a Gaussian process.

First u = (y − least) / (median − least), with the worse half capped by rank so that a diverged trial cannot
flatten the rest. Then a Box-Cox transform of u + c with power λ. Its `shape`, (log c, λ), is fitted with the kernel.
"""

import numpy as np

from graspd_server.search.arrays import Floats


class Scale:
    """The first step. Unless `capped`, it is linear."""

    def __init__(self, y: Floats, capped: bool) -> None:
        self._values = np.sort(y)
        self._least = self._values[0]
        above = self._values[self._values > self._least] - self._least
        self._unit = max(above[len(above) // 2], 1e-100) if above.size else max(abs(self._least), 1.0)
        ranks = np.searchsorted(self._values, self._values) / len(y)
        self._caps = 1 + 9 * np.maximum(2 * ranks - 1, 0) if capped else np.full(len(y), 1e50)

    def __call__(self, y: Floats) -> Floats:
        beyond = np.maximum(y - self._values[-1], 0) / self._unit
        return np.asarray(np.minimum((y - self._least) / self._unit, np.interp(y, self._values, self._caps) + beyond))


def box_cox(u: Floats, shape: Floats) -> Floats:
    """((1 + u/c)^λ − 1) / λ, continued as a straight line below 0."""
    c, power = np.exp(shape[0]), shape[1] or 1e-6
    return np.asarray(np.minimum(u, 0) / c + np.expm1(power * np.log1p(np.maximum(u, 0) / c)) / power)


def box_cox_terms(u: Floats, shape: Floats) -> tuple[Floats, float, Floats]:
    """For u ≥ 0: the transform's derivatives by `shape`, the sum of its log slopes, and that sum's derivatives."""
    c, power = np.exp(shape[0]), shape[1] or 1e-6
    logs, share = np.log1p(u / c), u / (u + c)
    grown = np.exp(power * logs)
    by_shape = np.array([-grown * share, (grown * logs - box_cox(u, shape)) / power])
    log_slope = (power - 1) * logs.sum() - len(u) * shape[0]
    return by_shape, log_slope, np.array([(1 - power) * share.sum() - len(u), logs.sum()])
