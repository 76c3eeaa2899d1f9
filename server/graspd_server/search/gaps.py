"""Tries what an edit has added to the space, or what imported results left out.

A sampler spreads its first points and then builds on the best, so it is slow to reach ground that opens later.
"""

import numpy as np

from graspd_server.search.arrays import Floats, Indices, Mask
from graspd_server.search.batch import Batch
from graspd_server.search.encoding import Encoding
from graspd_server.search.evidence import Evidence
from graspd_server.search.history import History, State

# Heuristics.
_FEWEST_TRIALS = 10  # before that, the sampler is still looking round
_THIRDS = 3
_TRIES = 32  # rows offered for one gap, since a rule may forbid some


class Gaps:
    """A gap is a value of a choice, or a third of a range, where no trial lies. Only `axes` are looked at."""

    def __init__(self, encoding: Encoding, history: History, axes: Mask) -> None:
        self._encoding, self._history = encoding, history
        self._parts = np.where(encoding.choice, encoding.sizes, np.minimum(encoding.sizes, _THIRDS)).astype(int)
        self._axes = np.flatnonzero(axes).tolist()

    def probe(self, batch: Batch, rng: np.random.Generator) -> None:
        """Offers, for each gap, the best result with that one parameter moved there."""
        if not self._axes:
            return
        history = self._history
        tried = np.flatnonzero(history.state != State.IGNORED)
        if len(tried) < _FEWEST_TRIALS or not (history.state == State.COMPLETE).any():
            return
        evidence = Evidence.of(history, tried, early=False)
        ranked = evidence.results[evidence.scores(rng).argsort(kind="stable")]
        for axis in list(self._axes):
            if not batch.missing:
                return
            if not self._probe_axis(axis, tried, ranked, batch, rng):
                self._axes.remove(axis)

    def _probe_axis(self, axis: int, tried: Indices, ranked: Indices, batch: Batch, rng: np.random.Generator) -> bool:
        """False if it has no gap that can be filled."""
        history, parts, wanted = self._history, self._parts[axis], batch.missing
        leaders = ranked[history.active[ranked, axis]][:_TRIES]
        # A very long list of choices has gaps for lack of trials alone.
        if not leaders.size or 2 * parts > len(tried):
            return False
        filled = _part(history.rows[tried[history.active[tried, axis]], axis], parts)
        for gap in np.flatnonzero(np.bincount(filled, minlength=parts) == 0):
            if not batch.missing:
                break
            rows = history.rows[np.resize(leaders, _TRIES)]
            rows[:, axis] = (gap + rng.uniform(0.25, 0.75, _TRIES)) / parts
            rows, _ = self._encoding.snap(rows)
            batch.offer(rows[_part(rows[:, axis], parts) == gap], "probe")
        return bool(batch.missing < wanted)


def _part(coordinates: Floats, parts: int) -> Indices:
    return np.asarray(np.minimum(coordinates * parts, parts - 1), dtype=np.intp)
