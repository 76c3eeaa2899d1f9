"""Dominance among rows of losses, where lower is better in every column."""

import numpy as np

from graspd_server.search.arrays import Floats, Mask


def pareto_mask(losses: Floats) -> Mask:
    """Which rows of an (n, m) array no other row dominates. Equal rows stay together; a row with NaN is out."""
    mask = np.zeros(len(losses), dtype=bool)
    left = np.flatnonzero(~np.isnan(losses).any(axis=1))
    left = left[np.lexsort(losses[left].T[::-1])]
    if losses.shape[1] == 2 and left.size:
        first, second = losses[left].T
        record = np.concatenate([[True], second[1:] < np.minimum.accumulate(second)[:-1]])
        holder = np.maximum.accumulate(np.where(record, np.arange(len(left)), 0))
        mask[left] = (first == first[holder]) & (second == second[holder])
        return mask
    # In lexicographic order nothing dominates the first row left.
    while left.size:
        rows = losses[left]
        mask[left[(rows == rows[0]).all(axis=1)]] = True
        left = left[(rows < rows[0]).any(axis=1)]
    return mask
