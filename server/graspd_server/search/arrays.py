"""The kinds of array that the search passes around, and small operations on them."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

HUGE = 1e100


def into_cube(rows: Floats) -> Floats:
    """A clipped copy. On small arrays this takes a third of the time of np.clip."""
    return np.minimum(np.maximum(rows, 0.0), 1.0)


def tamed(values: Floats) -> Floats:
    """A copy that is clipped to leave room to subtract and square."""
    return np.minimum(np.maximum(values, -HUGE), HUGE)


def spread(count: int, limit: int) -> Indices:
    """Positions in a sequence of `count` items, evenly spaced and `limit` at most."""
    return np.arange(count) if count <= limit else np.arange(limit) * count // limit


def pick(weights: Floats, count: int, rng: np.random.Generator) -> Indices:
    """Random positions with odds in proportion to `weights`, without the checks that slow down rng.choice."""
    edges = np.cumsum(weights)
    return np.asarray(np.searchsorted(edges[:-1], rng.random(count) * edges[-1], side="right"))


def ranked_in_groups(rows: Floats, costs: Floats, groups: int) -> Floats:
    """The rows cut into equal groups, each ordered by cost: an array of shape (groups, rows in each, columns)."""
    order = costs.reshape(groups, -1).argsort(axis=1)
    return np.asarray(rows[order + order.shape[1] * np.arange(groups)[:, None]])
