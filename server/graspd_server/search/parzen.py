"""Parzen estimators: mixtures with one kernel for each of n trials, and one for the prior.

A number's kernel is a Gaussian truncated to [0, 1]. A choice's keeps the trial's value, or with probability
`blur` draws from the prior. Where a trial lacks a parameter its kernel is the prior.

    centres, widths  (n + 1, k)  for the k numbers
    values           (n + 1, h)  for the h choices
"""

import numpy as np
from scipy.special import ndtr, ndtri

from graspd_server.search.arrays import Floats, Mask, pick
from graspd_server.search.encoding import Encoding

_FLAT = 1e3  # a Gaussian this wide is the uniform prior


def neighbour_gaps(rows: Floats, active: Mask) -> Floats:
    """On each axis, the larger distance from a trial to its two neighbours. The bounds count as neighbours."""
    values = np.where(active, rows, 1.0)
    order, columns = values.argsort(axis=0), np.arange(rows.shape[1])
    edge = np.zeros((1, rows.shape[1]))
    ranked = np.concatenate([edge, values[order, columns], edge + 1])
    steps = ranked[1:] - ranked[:-1]
    gaps = np.empty_like(rows)
    gaps[order, columns] = np.maximum(steps[:-1], steps[1:])
    return gaps


class Parzen:
    """If `joint`, a kernel covers all of a trial's parameters. If not, each parameter has a mixture of its own
    over the trials that have it. The prior weighs as much as the average trial."""

    def __init__(
        self, encoding: Encoding, rows: Floats, active: Mask, weights: Floats, widths: Floats, blur: float, joint: bool
    ) -> None:
        self._encoding, self._joint = encoding, joint
        self._numbers, self._choices = np.flatnonzero(~encoding.choice), np.flatnonzero(encoding.choice)
        prior = np.full((1, encoding.dimension), 0.5)
        self._rows = np.concatenate([rows, prior])
        self._active = np.concatenate([active, prior < 0])
        self._weights = np.append(weights, weights.mean() if len(weights) else 1.0)
        self._centres = self._rows[:, self._numbers]
        self._widths = np.concatenate([np.where(active, widths, _FLAT), prior + _FLAT])[:, self._numbers]
        self._below = _tail(self._centres / self._widths)
        self._mass = 1 - self._below - _tail((1 - self._centres) / self._widths)
        self._blur = np.where(self._active[:, self._choices], blur, 1.0)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        if self._joint:
            kernels = np.repeat(pick(self._weights, count, rng)[:, None], self._encoding.dimension, axis=1)
        else:
            kernels = np.column_stack([pick(weights, count, rng) for weights in self._own_weights().T])
        rows = self._encoding.draw(count, rng)
        at = kernels[:, self._numbers], np.arange(len(self._numbers))
        quantiles = self._below[at] + self._mass[at] * rows[:, self._numbers]
        rows[:, self._numbers] = self._centres[at] + self._widths[at] * ndtri(quantiles)
        if self._choices.size:
            chosen = kernels[:, self._choices]
            keep = rng.random(chosen.shape) >= self._blur[chosen, np.arange(len(self._choices))]
            rows[:, self._choices] = np.where(keep, self._rows[chosen, self._choices], rows[:, self._choices])
        return rows

    def log_density(self, rows: Floats, active: Mask) -> Floats:
        """The density over each row's active parameters."""
        x, has = rows[:, self._numbers], active[:, self._numbers].astype(float)
        # A Gaussian's logarithm is a·x² + b·x + c, so summing over axes is a matrix product.
        a = -0.5 / self._widths**2
        b = -2 * a * self._centres
        c = a * self._centres**2 - np.log(np.sqrt(2 * np.pi) * self._widths * self._mass)
        choices = [self._log_choice(rows, active, h) for h in range(len(self._choices))]
        if self._joint:
            logs = np.hstack([has * x * x, has * x, has]) @ np.hstack([a, b, c]).T
            return _log_mixture(sum(choices, logs), self._weights)
        numbers = [has[:, k, None] * np.vander(x[:, k], 3) @ [a[:, k], b[:, k], c[:, k]] for k in range(x.shape[1])]
        weights = self._own_weights().T[np.concatenate([self._numbers, self._choices])]
        return np.asarray(np.sum(list(map(_log_mixture, numbers + choices, weights)), axis=0))

    def _own_weights(self) -> Floats:
        weights: Floats = self._weights[:, None] * self._active
        weights[-1] = self._weights[-1]
        return weights

    def _log_choice(self, rows: Floats, active: Mask, h: int) -> Floats:
        encoding, column = self._encoding, self._choices[h : h + 1]
        asked, held = encoding.indices(rows, column), encoding.indices(self._rows, column)
        weights = encoding.weights.get(int(column[0]))
        prior = 1 / encoding.sizes[column] if weights is None else weights[asked]
        other = self._blur[:, h] * prior + 1e-300
        logs = np.where(asked == held.T, np.log(other + (1 - self._blur[:, h])), np.log(other))
        return np.asarray(logs * active[:, column])


def _tail(z: Floats) -> Floats:
    """The normal's mass beyond z ≥ 0. Most kernels are narrow and far from the bounds, and are skipped."""
    tail, near = np.zeros(z.shape), z < 5
    tail[near] = ndtr(-z[near])
    return tail


def _log_mixture(logs: Floats, weights: Floats) -> Floats:
    # The floor keeps exp away from its slow path for results that underflow.
    peak = logs.max(axis=1)
    return np.asarray(peak + np.log(np.exp(np.maximum(logs - peak[:, None], -700)) @ weights / weights.sum()))
