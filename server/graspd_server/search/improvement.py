"""Expected improvement, of one objective or of the volume that a Pareto front dominates."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import erfcx, gamma, ndtr, ndtri

from graspd_server.search.arrays import Floats
from graspd_server.search.design import latin_hypercube

# Heuristics. Lengths are in units of the box between the front's ideal point and the reference point.
_RAYS, _DEPTHS = 32, np.concatenate([[0.0], np.geomspace(0.003, 0.8, 6)])
_RECORDS = np.concatenate([[0.0], np.geomspace(0.003, 0.8, 10)])
_RECORD_PRICE = 5.0  # how far beyond the reference point the other objectives may lie


def log_expected_improvement(mean: Floats, deviation: Floats, best: float) -> Floats:
    """log(σ·(φ(z) + z·Φ(z))), with φ's exponential factored out so that it cannot underflow."""
    z = np.minimum(np.maximum((best - mean) / deviation, -1e5), 30)
    body = np.log(1 / np.sqrt(2 * np.pi) + 0.5 * z * erfcx(-z / np.sqrt(2))) - 0.5 * z * z
    return np.asarray(body + np.log(np.maximum(deviation, (best - mean) / 30)))


def reference_point(front: Floats, losses: Floats, rng: np.random.Generator) -> Floats:
    """Mostly a little beyond the front, which fills it in. Sometimes far beyond, which looks for more of it."""
    ideal, nadir = front.min(axis=0), front.max(axis=0)
    typical, worst = np.quantile(losses, [0.5, 1], axis=0)
    near = nadir + 0.1 * np.maximum(nadir - ideal, 0.1 * np.abs(typical - ideal))
    far = np.maximum(near, np.minimum(worst, ideal + 4 * (np.maximum(nadir, typical) - ideal)))
    return np.asarray(far if rng.random() < 0.3 else near)


class VolumeGain:
    """The expected gain in hypervolume is the integral of P(result ≤ z) over every z that the front does not
    dominate. This takes it along rays from the reference point, which works for any number of objectives and any
    warp. `warps` map each objective's losses to its model's units.

    A new record in one objective also counts, even far beyond the reference point in the others. Without that the
    front only creeps towards its ends, such as the large model with the lowest loss."""

    def __init__(
        self, front: Floats, reference: Floats, warps: Sequence[Callable[[Floats], Floats]], rng: np.random.Generator
    ) -> None:
        span = reference - front.min(axis=0) + 1e-100
        nodes, volumes = zip(_along_rays((reference - front) / span, rng), _past_ends(len(span), rng), strict=True)
        self._volumes = np.concatenate(volumes)
        self._nodes = [warp(row) for warp, row in zip(warps, (reference - span * np.vstack(nodes)).T, strict=True)]

    def cover(self, result: Sequence[float]) -> None:
        """Leaves out what a made-up result, in the models' units, would dominate."""
        self._volumes[np.all([value <= nodes for value, nodes in zip(result, self._nodes, strict=True)], axis=0)] = 0

    def log_gain(self, predictions: Sequence[tuple[Floats, Floats]]) -> Floats:
        chances = np.ones(1)
        for (mean, deviation), nodes in zip(predictions, self._nodes, strict=True):
            chances = chances * ndtr((nodes - mean[:, None]) / deviation[:, None])
        return np.asarray(np.log(chances @ self._volumes + 1e-300))


def _along_rays(front: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Nodes just ahead of the front, and the volume that each stands for. The reference point is the origin."""
    m = front.shape[1]
    # Directions are uniform over the positive part of the sphere.
    rays = ndtri(0.5 + 0.4999 * latin_hypercube(_RAYS, m, rng)) + 1e-9
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    crossing = (front[:, None] / rays).min(axis=2).max(axis=0)
    powers, widths = _stretches((crossing[:, None] + _DEPTHS) ** m, rng)
    share_of_ball = (np.sqrt(np.pi) / 2) ** m / gamma(m / 2 + 1) / _RAYS
    return (powers[:, :, None] ** (1 / m) * rays[:, None]).reshape(-1, m), share_of_ball * widths.ravel()


def _past_ends(m: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Likewise past each objective's best value. Their weight falls as the gains in volume do with more objectives."""
    gains, widths = _stretches(np.tile(_RECORDS, (m, 1)), rng)
    nodes = np.where(np.eye(m, dtype=bool)[:, None], 1 + gains[:, :, None], -_RECORD_PRICE)
    return nodes.reshape(-1, m), 0.5**m * widths.ravel()


def _stretches(edges: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """One random place in each stretch between a row's edges, which keeps a sum unbiased, and the stretch's width."""
    widths = np.diff(edges)
    return edges[:, :-1] + widths * rng.random(widths.shape), widths
