"""Evenly spread points, for the start of a study."""

import numpy as np

from graspd.wire import SamplerNote
from graspd_server.search.arrays import Floats
from graspd_server.search.batch import Batch
from graspd_server.search.encoding import Encoding


def latin_hypercube(count: int, dimension: int, rng: np.random.Generator) -> Floats:
    """Rows of which each falls in a different one of `count` slices, on every axis."""
    return (rng.random((count, dimension)).argsort(axis=0) + rng.random((count, dimension))) / count


def open_study(
    batch: Batch, encoding: Encoding, seed: int, origin: str, note: SamplerNote | None = None, size: int = 10
) -> None:
    """Fills the batch with the centre and then Latin hypercubes of `size` points, by trial number."""
    while batch.missing:
        block, first = divmod(batch.number, size)
        rows = encoding.weigh(latin_hypercube(size, encoding.dimension, np.random.default_rng([seed, block, 1])))
        if block:
            points = encoding.to_codes(rows)
        else:
            # Bounds are chosen to be generous, so the first points keep away from them.
            points = encoding.to_codes(np.where(encoding.choice, rows, 0.5 + 0.6 * (rows - 0.5)))
            points[:1] = encoding.mask(encoding.centre(rows[0])[None])
        if not batch.offer_codes(points[first:], origin, note, limit=size):
            return
