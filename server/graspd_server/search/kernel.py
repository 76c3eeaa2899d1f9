"""The Gaussian process's covariance, and the prior on its parameters.

n trials, d parameters, of which t may be turned, and g families of choices:

    points  (n, f)  numbers as they are, each choice as a corner of a simplex with sides of 1, and the sum of each
                    family's corners, by which a value that helps one layer is expected to help the next
    x       (n, f)  points after turning and dividing by the length scales
    θ               d + g log length scales, log noise, smoothness β, the warp's two, then a t×t turn

    k = (1 + r + β·r²/3)·exp(−r) + trend·x·x', with r = √5·|x − x'|

β = 1 is the Matérn-5/2 kernel and β = 0 the rougher Matérn-3/2. The turn mixes axes, for valleys that run across them.
"""

from typing import NamedTuple

import numpy as np

from graspd_server.search.arrays import Floats, Mask
from graspd_server.search.encoding import Encoding

_CORNERS = 32  # a longer list of choices gets nearly orthogonal random corners
_TURNED = 12  # the turn has t² parameters, too many to learn beyond this


class Pairs(NamedTuple):
    """Each x in `a` with each in `b`. The `decay`, exp(−r), is slow, so a covariance and its gradient share it."""

    a: Floats
    b: Floats
    squares: Floats
    r: Floats
    decay: Floats


class Kernel:
    """`plain` gives the squared-exponential kernel. The prior's constants are heuristic."""

    def __init__(self, encoding: Encoding, *, trend: float = 0.0, turned: bool = False, plain: bool = False) -> None:
        self._encoding, self._trend, self._plain = encoding, trend, plain
        self._numbers, self._choices = np.flatnonzero(~encoding.choice), np.flatnonzero(encoding.choice)
        self._corners = {int(c): _corners(int(encoding.sizes[c])) for c in self._choices}
        self._families = [] if plain else encoding.families
        d, g = encoding.dimension, len(self._families)
        widths = [self._corners[c].shape[1] for c in [*self._corners, *(family[0] for family in self._families)]]
        self._column = np.append(self._numbers, np.repeat(np.append(self._choices, np.arange(d, d + g)), widths))
        fine = [i for i, c in enumerate(self._numbers) if not encoding.coarse[c] and c not in encoding.conditions]
        self.turned = np.array(fine if turned and 2 <= len(fine) <= _TURNED else [], dtype=np.intp)
        t, s = len(self.turned), d + g
        self._off_diagonal = 1 - np.eye(t)
        self.lengths, self._scales, self.noise, self.smoothness = slice(d), slice(s), s, s + 1
        self.warp, self.turn = slice(s + 2, s + 4), slice(s + 4, None)
        factors = np.append(np.select([encoding.choice, encoding.coarse], [5.0, 1.25], 1.0), [8.0] * g)
        doubts = np.full(s, 0.85)
        for family in self._families:
            factors[family], doubts[family] = 10.0, 0.5  # their sum takes over a part of what they do
        lengths = np.log(0.3 * np.sqrt(d) * factors)
        # What lies between the values of a short list goes unseen, and looks like noise.
        noise = 1e-3 * 5 ** encoding.coarse.mean()
        # The prior's mode and its deviation there, then the bounds.
        table = [
            *((length, doubt, length - 7, length + 6) for length, doubt in zip(lengths, doubts, strict=True)),
            (np.log(noise), 2.5, np.log(1e-8), 1.0),
            (0.7, 0.4, 0.0, 1.0),
            (np.log(0.5), 1.5, np.log(0.12), 5.0),
            (0.2, 0.6, -2.0, 2.0),
            *[(0.0, 1 / np.sqrt(t or 1), -10.0, 10.0)] * t**2,
        ]
        self.prior, deviations, self.lower, self.upper = np.array(table).T.copy()
        self._precisions = deviations**-2

    def surprise(self, theta: Floats) -> tuple[float, Floats]:
        """The negative log prior and its gradient."""
        gap = theta - self.prior
        cost, slope = 0.5 * gap**2, gap.copy()
        # An inverse length has a gamma prior. A very short scale explains any few results, so it needs much more
        # evidence than a very long one, which only says that the parameter hardly matters.
        inverse = np.exp(-gap[self._scales])
        cost[self._scales], slope[self._scales] = inverse + gap[self._scales], 1 - inverse
        return float(cost @ self._precisions), slope * self._precisions

    def embed(self, rows: Floats, active: Mask) -> Floats:
        if not self._choices.size:
            return rows - 0.5
        indices = self._encoding.indices(rows, self._choices)
        corners = {c: self._corners[c][i] * active[:, c, None] for c, i in zip(self._corners, indices.T, strict=True)}
        sums = (np.sum([corners[c] for c in family], axis=0) for family in self._families)
        return np.hstack([rows[:, self._numbers] - 0.5, *corners.values(), *sums])

    def scale(self, points: Floats, theta: Floats) -> Floats:
        if t := len(self.turned):
            points = points.copy()
            points[:, self.turned] += points[:, self.turned] @ (theta[self.turn].reshape(t, t) * self._off_diagonal)
        return np.asarray(points * np.exp(-theta[self._column]))

    def variance(self, x: Floats) -> Floats:
        return np.asarray(1 + self._trend * np.einsum("ij,ij->i", x, x))

    def pairs(self, a: Floats, b: Floats) -> Pairs:
        squares = _squared_distances(a, b)
        r = 0.1 * squares if self._plain else np.sqrt(squares)
        decay = np.negative(r)
        return Pairs(a, b, squares, r, np.exp(decay, out=decay))

    def covariance(self, pairs: Pairs, theta: Floats) -> Floats:
        # In place, as these are the largest arrays of a search.
        if self._plain:
            k = pairs.decay.copy()
        else:
            k = theta[self.smoothness] / 3 * pairs.squares
            k += pairs.r
            k += 1
            k *= pairs.decay
        if self._trend:
            k += self._trend * pairs.a @ pairs.b.T
        return k

    def gradient(self, points: Floats, pairs: Pairs, theta: Floats, w: Floats) -> Floats:
        """½·tr(w·∂K/∂θ) for a symmetric w, where K is that of the points' `pairs` and includes the noise."""
        x, pull = pairs.a, w * pairs.decay
        gradient = np.zeros(len(theta))
        if not self._plain:
            beta = theta[self.smoothness]
            gradient[self.smoothness] = np.vdot(pull, pairs.squares) / 6
            pull *= 5 * beta / 3 * pairs.r + 5 * (1 - 2 * beta / 3)
        by_x = pull @ x - pull.sum(axis=1)[:, None] * x
        if self._trend:
            by_x += self._trend * w @ x
        gradient[self._scales] = -np.bincount(self._column, np.einsum("ij,ij->j", x, by_x))
        gradient[self.noise] = 0.5 * np.exp(theta[self.noise]) * w.trace()
        if self.turned.size:
            by_turn = points[:, self.turned].T @ by_x[:, self.turned] * np.exp(-theta[self._column[self.turned]])
            gradient[self.turn] = (by_turn * self._off_diagonal).ravel()
        return gradient


def _squared_distances(a: Floats, b: Floats) -> Floats:
    """5·|a − b|² for every pair."""
    squares: Floats = (-10 * a) @ b.T
    squares += 5 * np.einsum("ij,ij->i", a, a)[:, None]
    squares += 5 * np.einsum("ij,ij->i", b, b)
    return np.abs(squares, out=squares)


def _corners(size: int) -> Floats:
    if size <= _CORNERS:
        return np.asarray((np.eye(size) - 1 / size) / np.sqrt(2))
    return np.asarray(np.random.default_rng(0).choice([-1.0, 1.0], (size, _CORNERS)) / np.sqrt(2 * _CORNERS))
