"""Ranks results with their luck taken out.

Where losses are noisy, the lowest of many is mostly the luckiest, so a model weighs each against its neighbours.
It cannot tell noise from rugged ground: only reruns show whether the lowest loss was real.
"""

from typing import NamedTuple

import numpy as np

from graspd_server.search.arrays import Floats, Indices, spread, tamed
from graspd_server.search.encoding import Encoding
from graspd_server.search.kernel import Kernel

# Heuristics.
_FEWEST = 30  # with fewer results the model ranks no better than the losses do
_PART = 128


class Ranking(NamedTuple):
    """Positions with the lowest expected loss first, and the noise as a share of the warped losses' spread."""

    order: Indices
    noise: float


def rank(encoding: Encoding, rows: Floats, losses: Floats) -> Ranking:
    """Takes results in the order of their trials. It ranks none of a short study, and a sample of a long one."""
    if len(losses) < _FEWEST or losses.min() == losses.max():
        return Ranking(np.arange(0), 0.0)
    from graspd_server.search.surrogate import Surrogate  # its scipy is slow to import

    kept, kernel = _sample(losses), Kernel(encoding)
    model = Surrogate([kernel])
    model.update(kernel.embed(*encoding.snap(rows[kept])), tamed(losses[kept]), refit=True)
    noise = model.posterior.noise / (model.targets.std() or 1.0)
    return Ranking(kept[model.posterior.fitted.argsort(kind="stable")], float(noise))


def _sample(losses: Floats) -> Indices:
    """The best alone would not do, since only poor neighbours show that one of them was lucky."""
    count = len(losses)
    if count <= 3 * _PART:
        return np.arange(count)
    best = np.argpartition(losses, _PART)[:_PART]
    return np.unique(np.concatenate([best, spread(count, _PART), np.arange(count - _PART, count)]))
