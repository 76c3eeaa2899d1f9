"""Boosted trees on binned inputs: the model behind importance and effects.

Every level of a tree asks one question of all its branches, so that fitting and predicting are a few array
operations. One model is fitted per fold, all at once; the held-out trials say when to stop and how good it is.

n points, d columns, f folds, t trees:

    bins    (n, d)     0 for an inactive parameter, else 1 to BINS − 1
    column  (t, depth) with `low` and `high`: a level asks whether low <= bins[column] <= high
    leaves  (t, 2^depth)
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graspd_server.search.arrays import Floats, Indices, Mask

Bins = NDArray[np.uint8]

BINS = 25
# Heuristics, chosen on the functions in the tests.
_DEPTH, _FOLDS, _ROUNDS, _PATIENCE, _RATE = 3, 4, 70, 10, 0.3
_RIDGE = 2.0
# So many of the columns asked about most may be proxies, unless the error without them is this much larger.
_SUSPECTS, _NEEDED = 7, 1.1


@dataclass(frozen=True)
class Forest:
    column: Indices
    low: Bins
    high: Bins
    leaves: Floats
    fit: float
    """R² on held-out points."""

    def predict(self, bins: Bins, columns: Mask | None = None) -> Floats:
        """Deviations from the mean. With `columns`, only the part that depends on those."""
        trees = np.arange(len(self.leaves)) if columns is None else np.flatnonzero(columns[self.column].any(axis=1))
        by_column = np.ascontiguousarray(bins.T)
        leaf = np.zeros((len(trees), len(bins)), dtype=np.uint8)
        for level in range(_DEPTH):
            asked = by_column[self.column[trees, level]]
            leaf += leaf + ((asked >= self.low[trees, level, None]) & (asked <= self.high[trees, level, None]))
        return np.asarray(self.leaves.take(leaf + (trees[:, None] << _DEPTH)).sum(axis=0))


def fit(bins: Bins, unordered: Mask, targets: Floats) -> Forest:
    """`targets` have mean 0 and variance 1."""
    n, d = bins.shape
    folds = np.arange(_FOLDS)
    training = np.random.default_rng(0).permutation(n) % _FOLDS != folds[:, None]
    fold_of, point_of = training.nonzero()
    slots = (bins + np.arange(d) * BINS)[point_of]
    residuals = np.tile(targets, (_FOLDS, 1))
    questions, values, errors = [], [], [1.0]
    while len(errors) <= _ROUNDS and len(errors) - np.argmin(errors) <= _PATIENCE:
        leaf = np.zeros((_FOLDS, n), dtype=np.intp)
        trained = residuals[training]
        weights, asked = trained.repeat(d), []
        for level in range(_DEPTH):
            shape = (_FOLDS, 1 << level, d, BINS)
            cells = (slots + (((fold_of << level) + leaf[training]) * d * BINS)[:, None]).ravel()
            sums, counts = (np.bincount(cells, w, d * BINS * _FOLDS << level).reshape(shape) for w in (weights, None))
            column, high = np.divmod(_gains(sums, counts, unordered).reshape(_FOLDS, -1).argmax(axis=1), BINS)
            low = np.where(unordered[column], high, 0)
            answers = bins.T[column]
            leaf += leaf + ((answers >= low[:, None]) & (answers <= high[:, None]))
            asked.append((column, low, high))
        leaf += folds[:, None] << _DEPTH
        sums, counts = (np.bincount(leaf[training], w, _FOLDS << _DEPTH) for w in (trained, None))
        values.append(_RATE * sums / (counts + _RIDGE))
        questions.append(asked)
        residuals -= values[-1][leaf]
        errors.append(float(np.mean(residuals[~training] ** 2)))
    rounds = max(1, int(np.argmin(errors)))
    column, low, high = np.array(questions[:rounds]).transpose(2, 0, 3, 1).reshape(3, -1, _DEPTH)
    leaves = np.reshape(values[:rounds], (-1, 1 << _DEPTH)) / _FOLDS
    return Forest(column, low.astype(np.uint8), high.astype(np.uint8), leaves, max(0.0, 1 - errors[rounds]))


def without_proxies(whole: Forest, bins: Bins, unordered: Mask, targets: Floats) -> Forest:
    """Where a sampler has dwelt on one point, an idle parameter is constant there too, and passes for the cause of
    the good results. It gives itself away in that held-out points are predicted better without it."""

    def without(columns: list[int]) -> Forest:
        kept = bins.copy()
        kept[:, columns] = 0
        return fit(kept, unordered, targets)

    best, dropped = whole, list[int]()
    columns, uses = np.unique(best.column, return_counts=True)
    alone = {column: without([column]) for column in columns[np.argsort(-uses)[:_SUSPECTS]].tolist()}
    for column in sorted(alone, key=lambda column: -alone[column].fit):
        if 1 - alone[column].fit < _NEEDED * (1 - whole.fit):
            trial = without([*dropped, column]) if dropped else alone[column]
            if trial.fit > best.fit:
                best, dropped = trial, [*dropped, column]
    return best


def _gains(sums: NDArray[np.number], counts: NDArray[np.number], unordered: Mask) -> Floats:
    """How much each question would lower the squared error: "this bin?" of choices, "up to this bin?" of the rest."""
    sum_in, count_in = sums.cumsum(axis=-1), counts.cumsum(axis=-1)
    sum_all, count_all = sum_in[..., -1:].copy(), count_in[..., -1:].copy()
    sum_in[:, :, unordered], count_in[:, :, unordered] = sums[:, :, unordered], counts[:, :, unordered]
    gains = sum_in**2 / (count_in + _RIDGE) + (sum_all - sum_in) ** 2 / (count_all - count_in + _RIDGE)
    return np.asarray(gains.sum(axis=1))
