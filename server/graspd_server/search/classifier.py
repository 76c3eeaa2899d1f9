"""The chance that a trial runs, from where trials have and have not.

A trial runs if f + ε > 0, where f is a Gaussian process and ε ~ N(0, 1). Expectation propagation (Minka 2001) stands
a Gaussian *site* with precision τ and shift ν in for each outcome, which turns the posterior into that of a regression.
Unlike a regression on zeros and ones, it takes a crash far past the edge as no surprise, and so places the edge well.
"""

import numpy as np
from scipy.special import log_ndtr

from graspd_server.search.arrays import Floats, Mask
from graspd_server.search.kernel import Kernel
from graspd_server.search.posterior import inverse_root

# Heuristics. A large variance says that most failures follow from the params, and few from chance.
_VARIANCE, _LENGTH = 200.0, 1.5
_SWEEPS, _DAMPING = 12, 0.6


class Classifier:
    """`lengths` tell which parameters matter. Only their proportions count."""

    def __init__(self, kernel: Kernel, lengths: Floats, points: Floats, ran: Mask) -> None:
        self._kernel, self._theta = kernel, kernel.prior.copy()
        self._theta[kernel.lengths] += np.log(_LENGTH * lengths) - np.log(lengths).mean()
        self._x = kernel.scale(points, self._theta)
        covariance, sign = self._covariance(self._x), np.where(ran, 1.0, -1.0)
        tau, nu = np.zeros((2, len(ran)))
        mean, variance = np.zeros(len(ran)), covariance.diagonal()
        for _ in range(_SWEEPS):
            # Every site moves at once, which needs damping.
            rest = 1 / (1 / variance - tau)
            new_tau, new_nu = _site(rest * (mean / variance - nu), rest, sign)
            tau, nu = tau + _DAMPING * (new_tau - tau), nu + _DAMPING * (new_nu - nu)
            scale = np.sqrt(tau)
            self._root = inverse_root(scale[:, None] * covariance * scale, 1.0) * scale
            self._white = self._root @ (nu / tau)
            mean, variance = self._latent(covariance, covariance.diagonal())

    def log_chance(self, points: Floats) -> Floats:
        x = self._kernel.scale(points, self._theta)
        mean, variance = self._latent(self._covariance(x), _VARIANCE * self._kernel.variance(x))
        return np.asarray(log_ndtr(mean / np.sqrt(1 + variance)))

    def _covariance(self, x: Floats) -> Floats:
        return _VARIANCE * self._kernel.covariance(self._kernel.pairs(x, self._x), self._theta)

    def _latent(self, covariance: Floats, prior_variance: Floats) -> tuple[Floats, Floats]:
        v = covariance @ self._root.T
        return v @ self._white, np.maximum(prior_variance - np.einsum("ij,ij->i", v, v), 1e-9)


def _site(mean: Floats, variance: Floats, sign: Floats) -> tuple[Floats, Floats]:
    """The τ and ν that match the moments of N(mean, variance)·Φ(sign·f): Rasmussen and Williams, equation 3.58."""
    spread = np.sqrt(1 + variance)
    z = sign * mean / spread
    hazard = np.exp(-0.5 * z * z - log_ndtr(z)) / np.sqrt(2 * np.pi)
    bend = hazard * (z + hazard)
    tau = np.maximum(bend / (1 + variance * (1 - bend)), 1e-12)
    return tau, tau * mean + (1 + tau * variance) * sign * hazard / spread
