"""Planes through the results near one point, by which TPE and GRASP follow a constraint's boundary.

The best feasible point mostly lies on a boundary. A ranking shows neither where that runs, nor which way along it the
loss falls. With n complete results, d parameters and c quantities that are to be 0 or less:

    x  (n, 1 + d)  a constant, then the offsets from the centre in units of the neighbourhood's radius
    y  (n, c)      each constraint's excess and, once a result is feasible, how far the loss lies above the best
"""

import numpy as np
from scipy.special import log_ndtr

from graspd_server.search.arrays import Floats, Mask
from graspd_server.search.evidence import Evidence

# Heuristics.
_NEIGHBOURS = 1.3  # per coefficient
_FADING, _RIDGE, _LEAST_SCATTER = 6, 0.01, 0.02


class Slopes:
    """Weighted ridge regression. `rows` are the history's."""

    @classmethod
    def around(cls, centre: Floats, evidence: Evidence, rows: Floats, choice: Mask) -> "Slopes | None":
        """None until constraints have been measured, and with several objectives, where it does not help."""
        applies = evidence.excess.size and evidence.losses.shape[1] == 1 and evidence.complete.any()
        return cls(centre, evidence, rows, choice) if applies else None

    def __init__(self, centre: Floats, evidence: Evidence, rows: Floats, choice: Mask) -> None:
        self._choice, self._centre = choice, centre
        y, losses = evidence.excess[evidence.complete], evidence.losses[evidence.complete]
        if (feasible := evidence.feasible[evidence.complete]).any():
            y = np.hstack([y, losses - losses[feasible].min()])
        rows = rows[evidence.results[evidence.complete]]
        distances = np.linalg.norm(self._offsets(rows), axis=1)
        self._radius = np.sort(distances)[: int(_NEIGHBOURS * (1 + len(centre))) + 1][-1] + 1e-12
        # Costs span orders of magnitude. This tames them, and keeps their signs.
        y = np.arcsinh(y / (np.median(np.abs(y[distances <= self._radius]), axis=0) + 1e-100))
        x, weights = self._features(rows), (1 + (distances / self._radius) ** 2) ** -_FADING
        self._doubt = np.linalg.inv(x.T * weights @ x + np.diag([1e-6] + [_RIDGE] * len(centre)))
        self._planes = self._doubt @ (x.T * weights @ y)
        self._scatter = np.sqrt((weights @ (y - x @ self._planes) ** 2 + _LEAST_SCATTER) / weights.sum())

    def log_chance(self, rows: Floats) -> Floats:
        """Of being feasible and a new best."""
        x = self._features(rows)
        widening = np.sqrt(1 + np.abs(np.einsum("ij,ij->i", x @ self._doubt, x)))
        return np.asarray(log_ndtr(-x @ self._planes / np.outer(widening, self._scatter)).sum(axis=1))

    def _offsets(self, rows: Floats) -> Floats:
        return np.where(self._choice, 0.5 * (rows != self._centre), rows - self._centre)

    def _features(self, rows: Floats) -> Floats:
        return np.hstack([np.ones((len(rows), 1)), self._offsets(rows) / self._radius])
