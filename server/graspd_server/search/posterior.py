"""Gaussian process regression, and the fit of the kernel's parameters.

z ~ N(level, amplitude²·K), where K includes the noise. The level and the amplitude have closed forms, so only θ is
searched for. `root` is the inverse of K's Cholesky factor, which turns every solve into a matrix product.
"""

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import Bounds, minimize

from graspd_server.search.arrays import Floats
from graspd_server.search.kernel import Kernel
from graspd_server.search.warp import box_cox, box_cox_terms


class Posterior:
    def __init__(self, kernel: Kernel, theta: Floats, points: Floats, z: Floats) -> None:
        self._kernel, self._theta = kernel, theta
        self._x = kernel.scale(points, theta)
        self._nugget = np.exp(theta[kernel.noise])
        self.pairs = kernel.pairs(self._x, self._x)
        self.root = inverse_root(kernel.covariance(self.pairs, theta), self._nugget)
        ones, white = self.root.sum(axis=1), self.root @ z
        self.level = ones @ white / (ones @ ones)
        self._white = white - self.level * ones
        self.amplitude = float(np.sqrt(self._white @ self._white / len(z))) or 1.0
        self.noise = self.amplitude * np.sqrt(self._nugget)
        self.weights = self.root.T @ self._white
        self.fitted = z - self._nugget * self.weights

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean and the deviation, without the noise."""
        x = self._kernel.scale(points, self._theta)
        v = self._whiten(x)
        variance = self._kernel.variance(x) - np.einsum("ij,ij->i", v, v)
        return self.level + v @ self._white, self.amplitude * np.sqrt(np.maximum(variance, 1e-12))

    def assume(self, points: Floats, lie: float | None) -> Floats:
        """Conditions on made-up results, the posterior mean unless `lie` is given, and returns them."""
        x, n = self._kernel.scale(points, self._theta), len(self._x)
        v = self._whiten(x)
        mean = self.level + v @ self._white
        assumed: Floats = mean if lie is None else np.full(len(x), lie)
        corner = inverse_root(self._kernel.covariance(self._kernel.pairs(x, x), self._theta) - v @ v.T, self._nugget)
        root = np.zeros((n + len(x), n + len(x)), order="F")
        root[:n, :n], root[n:, :n], root[n:, n:] = self.root, -corner @ v @ self.root, corner
        self.root, self._x = root, np.vstack([self._x, x])
        self._white = np.append(self._white, corner @ (assumed - mean))
        return assumed

    def _whiten(self, x: Floats) -> Floats:
        """K(x, known)·rootᵀ. BLAS skips the root's empty half."""
        k = self._kernel.covariance(self._kernel.pairs(x, self._x), self._theta)
        return np.asarray(blas.dtrmm(1.0, self.root, k.T, lower=True, overwrite_b=True).T)


def cost(theta: Floats, kernel: Kernel, points: Floats, u: Floats, warped: bool) -> tuple[float, Floats]:
    """The negative log posterior of θ, up to a constant, and its gradient."""
    posterior = Posterior(kernel, theta, points, box_cox(u, theta[kernel.warp]) if warped else u)
    root, by_z = posterior.root, posterior.weights / posterior.amplitude**2
    value, gradient = kernel.surprise(theta)
    value += len(u) * np.log(posterior.amplitude) - np.log(root.diagonal()).sum()
    gradient += kernel.gradient(points, posterior.pairs, theta, root.T @ root - np.outer(by_z, posterior.weights))
    if warped:
        by_shape, log_slope, slope_by_shape = box_cox_terms(u, theta[kernel.warp])
        value -= log_slope
        gradient[kernel.warp] += by_shape @ by_z - slope_by_shape
    return value, gradient


def fit(start: Floats, kernel: Kernel, points: Floats, u: Floats, warped: bool) -> tuple[float, Floats]:
    """The lowest cost found in a few steps, and its θ."""
    found = minimize(
        cost,
        start,
        args=(kernel, points, u, warped),
        method="L-BFGS-B",
        jac=True,
        bounds=Bounds(kernel.lower, kernel.upper),
        options={"maxfun": 20, "ftol": 1e-4},
    )
    return float(found.fun), found.x


def inverse_root(covariance: Floats, nugget: float) -> Floats:
    for extra in (nugget, 1e-6, 1e-3, 1.0):
        covariance.flat[:: len(covariance) + 1] += extra
        factor, failed = lapack.dpotrf(covariance.T, lower=True)
        if not failed:
            return np.asarray(lapack.dtrtri(factor, lower=True, overwrite_c=True)[0])
    raise np.linalg.LinAlgError("the covariance is not positive definite")
