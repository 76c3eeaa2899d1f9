"""Grid search, in a scattered order, so that a study cut short has still covered the space evenly."""

import bisect
import itertools
import math
import random
from collections.abc import Iterator

import numpy as np

from graspd_server.search.arrays import Floats
from graspd_server.search.batch import Batch
from graspd_server.search.encoding import key
from graspd_server.search.samplers.base import Sampler

_MISSES = 20_000  # cells that break a rule or repeat a point, before random points take over
_FINEST = 2**20
_CHUNK = 64


class GridSampler(Sampler):
    """Takes every value of a finite parameter, and as many of each other one as the budget allows. If that grid
    ends before the study does, the next has half the spacing."""

    def prepare(self) -> None:
        self._endless = np.isinf(self.encoding.sizes)
        self._chunks = self._grids()
        self._waiting: list[Floats] = []

    def sample(self, batch: Batch, rng: np.random.Generator) -> None:
        # Cells wait here until they show up in the history, since a suggestion may never be handed out.
        self._waiting = [codes for codes in self._waiting if key(codes) not in self.history.seen]
        batch.offer_codes(np.array(self._waiting), "grid", limit=batch.missing)
        misses = 0
        while batch.missing and misses < _MISSES + len(self.history.seen):
            if (chunk := next(self._chunks, None)) is None:
                return
            fresh = [codes for codes in chunk if batch.allows(codes)]
            self._waiting += fresh
            misses += len(chunk) - len(batch.offer_codes(np.array(fresh), "grid", limit=batch.missing))

    def _grids(self) -> Iterator[Floats]:
        budget = (self.spec.max_trials or 0) - self.spec.confirm_trials
        density = max(2, bisect.bisect_right(range(1, _FINEST), budget, key=self._points)) if budget else 3
        yield from self._grid(density)
        while self._endless.any() and density < _FINEST:
            density = 2 * density - 1
            yield from self._grid(density)

    def _levels(self, density: int) -> list[int]:
        return [density if math.isinf(size) else int(size) for size in self.encoding.sizes]

    def _points(self, density: int) -> int:
        """The size of the grid. A parameter with several parents is counted under its first alone."""
        levels = self._levels(density)
        below: dict[int | None, list[tuple[int, list[float]]]] = {}
        for column in reversed(self.encoding.order):
            children = below.get(column, [])
            named = {code for _, codes in children for code in codes}
            count = levels[column] - len(named)
            count += sum(math.prod(size for size, codes in children if code in codes) for code in named)
            parent, codes = self.encoding.conditions.get(column, [(None, [])])[0]
            below.setdefault(parent, []).append((count, codes))
        return math.prod(size for size, _ in below[None])

    def _grid(self, density: int) -> Iterator[Floats]:
        """Cell i is start + i·stride modulo the number of cells, which meets each once without listing them."""
        levels = self._levels(density)
        cells = math.prod(levels)
        rng = random.Random(self.seed)
        start = rng.randrange(cells)
        stride = next(s for s in iter(lambda: rng.randrange(cells), None) if math.gcd(s, cells) == 1)
        normal = np.array([axis.normal for axis in self.encoding.axes])
        places = list(itertools.accumulate(levels[:-1], lambda a, b: a * b, initial=1))
        for first in range(0, cells, _CHUNK):
            chunk = [(start + i * stride) % cells for i in range(first, min(first + _CHUNK, cells))]
            digits = np.array([[cell // p % n for p, n in zip(places, levels, strict=True)] for cell in chunk], float)
            # A continuous range includes both its ends; a normal parameter has none.
            rows = np.where(normal, (digits + 1) / (density + 1), digits / (density - 1))
            codes = np.where(self._endless, self.encoding.to_codes(rows, masked=False), digits)
            yield self.encoding.mask(codes)
