"""The model of one quantity: an objective, a constraint's metric, or how often trials fail."""

import numpy as np

from graspd_server.search.arrays import Floats
from graspd_server.search.kernel import Kernel
from graspd_server.search.posterior import Posterior, fit
from graspd_server.search.warp import Scale, box_cox


class Surrogate:
    """Keeps θ between asks. Given several kernels, simplest first, it uses the one that the results favour."""

    def __init__(self, kernels: list[Kernel], *, warped: bool = True) -> None:
        self._kernels, self._warped = kernels, warped
        self._thetas = [kernel.prior for kernel in kernels]
        self._chosen = 0

    @property
    def lengths(self) -> Floats:
        """Each parameter's length scale."""
        return np.asarray(np.exp(self._thetas[0][self._kernels[0].lengths]))

    def update(self, points: Floats, y: Floats, refit: bool) -> None:
        self._scale = Scale(y, capped=self._warped)
        u = self._scale(y)
        # Unwarped values are only rescaled, which keeps their squares finite.
        self._unit = 1.0 if self._warped else u.max() or 1.0
        if refit and u.any():
            self._chosen = int(np.argmin([self._fit(i, points, u / self._unit) for i in range(len(self._kernels))]))
        self.targets = self.warp(y)
        kernel, theta = self._kernels[self._chosen], self._thetas[self._chosen]
        self.posterior = Posterior(kernel, theta, points, self.targets)

    def warp(self, y: Floats) -> Floats:
        """Values in the units that the posterior uses."""
        u = self._scale(y)
        if not self._warped:
            return u / self._unit
        return box_cox(u, self._thetas[self._chosen][self._kernels[self._chosen].warp])

    def _fit(self, index: int, points: Floats, u: Floats) -> float:
        kernel, t = self._kernels[index], len(self._kernels[index].turned)
        if index and not 0 < 3 * t < len(u):
            return np.inf
        # Starting a little back towards the prior lets a fit leave what too few results once suggested.
        start = 0.65 * self._thetas[index] + 0.35 * kernel.prior
        cost, self._thetas[index] = fit(start, kernel, points, u, self._warped)
        # A turn fits chance patterns easily, so each of its angles must earn its place.
        return cost + (1.3 + 0.65 * t * (t - 1) / 2 if t else 0)
