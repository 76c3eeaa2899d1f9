"""A small evolutionary search for the allowed point with the highest score."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from graspd_server.search.arrays import Floats, Mask, into_cube
from graspd_server.search.batch import Batch
from graspd_server.search.encoding import Encoding

_STEPS = np.geomspace(0.3, 0.08, 6)


class Ascent:
    """Searches the box from `low` to `high`, starting round `parents`. Population sizes are heuristic."""

    def __init__(
        self, encoding: Encoding, score: Callable[[Floats, Mask], Floats], parents: Floats, low: Floats, high: Floats
    ) -> None:
        self._encoding, self._score, self._parents = encoding, score, parents
        self._low, self._high = into_cube(low), into_cube(high)
        self._width = np.minimum(4 * (high - low), 1.0)
        self._ranked: Floats | None = None

    def climb(self, batch: Batch, rng: np.random.Generator) -> Floats:
        """Every row scored, best first. A later call, after the score has shifted a little, goes on from there."""
        if self._ranked is not None:
            children = self._mutate(np.vstack([self._ranked[:12], self._parents]), 48, 0.4, rng)
            rows, scores = self._rate(np.vstack([self._ranked[:24], children, _mended(self._ranked, batch)]), rng)
            self._ranked = np.vstack([rows[(-scores).argsort()], self._ranked[24:256]])
            return self._ranked
        anywhere = self._low + (self._high - self._low) * self._encoding.draw(96, rng)
        rows, scores = self._rate(np.vstack([anywhere, self._mutate(self._parents, 160, 0.4, rng)]), rng)
        for step in _STEPS:
            ranked = rows[(-scores).argsort()[:128]]
            leaders = ranked[list(islice(batch.allowed(ranked), 4)) or [0]]
            children = np.vstack([self._mutate(leaders, 64, step, rng), _mended(ranked, batch)])
            more, theirs = self._rate(children, rng)
            rows, scores = np.vstack([rows, more]), np.append(scores, theirs)
        self._ranked = rows[(-scores).argsort()]
        return self._ranked

    def _rate(self, rows: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        rows, active = self._encoding.snap(np.minimum(np.maximum(rows, self._low), self._high))
        scores = self._score(rows, active)
        if self._encoding.conditions:
            # A mutation may switch a parameter on, and should not always find it at the centre.
            rows = np.where(active, rows, rng.random(rows.shape))
        return rows, scores

    def _mutate(self, parents: Floats, count: int, step: float, rng: np.random.Generator) -> Floats:
        """Children that differ on a few axes or on many, by steps of many sizes."""
        rows = parents[rng.integers(len(parents), size=count)]
        draws = rng.random(rows.shape)
        moving = (draws < rng.random((count, 1)) ** 2) | (draws == draws.min(axis=1, keepdims=True))
        sizes = np.maximum(step * self._width * np.exp(rng.uniform(-4, 0, (count, 1))), 0.7 / self._encoding.sizes)
        moved = rows + sizes * rng.standard_normal(rows.shape)
        if self._encoding.choice.any():
            moved = np.where(self._encoding.choice, rng.random(rows.shape), moved)
        return np.where(moving, moved, rows)


def _mended(ranked: Floats, batch: Batch) -> Floats:
    """Legal points near those of the best rows that break an exact rule."""
    mended = batch.mend(ranked[:8])
    return np.asarray(mended[(mended != ranked[:8]).any(axis=1)])
