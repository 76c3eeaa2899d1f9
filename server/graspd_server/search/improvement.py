"""Expected improvement, of one objective or of the volume that a Pareto front dominates."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import erfcx, ndtr, ndtri

from graspd_server.search.arrays import Floats
from graspd_server.search.design import latin_hypercube

_DEPTHS = np.concatenate([[0.0], np.geomspace(0.003, 0.8, 6)])


def log_expected_improvement(mean: Floats, deviation: Floats, best: float) -> Floats:
    """log(σ·(φ(z) + z·Φ(z))), with φ's exponential factored out so that it cannot underflow."""
    z = np.minimum(np.maximum((best - mean) / deviation, -1e5), 30)
    body = np.log(1 / np.sqrt(2 * np.pi) + 0.5 * z * erfcx(-z / np.sqrt(2))) - 0.5 * z * z
    return np.asarray(body + np.log(np.maximum(deviation, (best - mean) / 30)))


def reference_point(front: Floats, losses: Floats, rng: np.random.Generator) -> Floats:
    """Mostly a little beyond the front, which fills it in. Sometimes far beyond, which looks for more of it."""
    ideal, nadir = front.min(axis=0), front.max(axis=0)
    typical, poor, worst = np.quantile(losses, [0.5, 0.9, 1], axis=0)
    near = nadir + 0.3 * np.maximum(nadir - ideal, 0.1 * np.abs(typical - ideal))
    far = np.maximum(near, np.minimum(worst, ideal + 4 * (poor - ideal)))
    return np.asarray(far if rng.random() < 0.3 else near)


class VolumeGain:
    """The expected gain in hypervolume is the integral of P(result ≤ z) over every z that the front does not
    dominate. This takes it along rays from the reference point, which works for any number of objectives and any
    warp. `warps` map each objective's losses to its model's units."""

    def __init__(
        self, front: Floats, reference: Floats, warps: Sequence[Callable[[Floats], Floats]], rng: np.random.Generator
    ) -> None:
        m, span = front.shape[1], reference - front.min(axis=0) + 1e-100
        # Directions are uniform over the positive part of the sphere.
        rays = ndtri(0.5 + 0.4999 * latin_hypercube(32, m, rng)) + 1e-9
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        crossing = (((reference - front) / span)[:, None] / rays).min(axis=2).max(axis=0)
        edges = crossing[:, None] + _DEPTHS
        # One random node in each stretch of a ray keeps the sum unbiased.
        self._volumes = np.diff(edges**m).ravel()
        depths = (edges[:, :-1] ** m + np.diff(edges**m) * rng.random((len(rays), len(_DEPTHS) - 1))) ** (1 / m)
        nodes = (reference - span * depths[:, :, None] * rays[:, None]).reshape(-1, m)
        self._nodes = [warp(column) for warp, column in zip(warps, nodes.T, strict=True)]

    def cover(self, result: Sequence[float]) -> None:
        """Leaves out what a made-up result, in the models' units, would dominate."""
        self._volumes[np.all([value <= nodes for value, nodes in zip(result, self._nodes, strict=True)], axis=0)] = 0

    def log_gain(self, predictions: Sequence[tuple[Floats, Floats]]) -> Floats:
        chances = np.ones(1)
        for (mean, deviation), nodes in zip(predictions, self._nodes, strict=True):
            chances = chances * ndtr((nodes - mean[:, None]) / deviation[:, None])
        return np.asarray(np.log(chances @ self._volumes + 1e-300))
