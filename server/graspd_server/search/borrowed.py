"""Whether results obtained elsewhere can stand beside a study's own.

If they come from other data or code, a model of both sees a cliff round each new result, and the search stalls.
"""

import numpy as np

from graspd_server.search.arrays import Floats, Indices, Mask, spread

# Heuristics.
_FEWEST, _MOST = 8, 512  # borrowed results to compare with
_TESTED = 64  # own results that have a say
_NEIGHBOURS, _MARGIN = 5, 1.5
_CLOSEST, _FEWEST_ODD, _ODD_SHARE = 5, 3, 0.75


class Borrowed:
    """`rows` and `values` hold every trial's point and its metrics, of which those at `numbers` are borrowed."""

    def __init__(self, rows: Floats, values: Floats, numbers: Indices, choice: Mask) -> None:
        kept = numbers[spread(len(numbers), _MOST)]
        self._rows, self._values, self._choice = rows[kept], values[kept], choice
        self._first = int(numbers.max(initial=-1)) + 1
        self._pairs: dict[int, tuple[float, bool]] = {}

    def disagree(self, rows: Floats, values: Floats, own: Mask) -> bool:
        """Whether most of the later `own` results that lie closest to a borrowed one are at odds with it."""
        if len(self._rows) < _FEWEST:
            return False
        numbers = (self._first + np.flatnonzero(own[self._first :])[:_TESTED]).tolist()
        for number in numbers:
            if number not in self._pairs:
                self._pairs[number] = self._pair(rows[number], values[number])
        odd = [is_odd for _, is_odd in sorted(self._pairs[number] for number in numbers)[:_CLOSEST]]
        return sum(odd) >= max(_FEWEST_ODD, _ODD_SHARE * len(odd))

    def _pair(self, row: Floats, values: Floats) -> tuple[float, bool]:
        """How far off the nearest borrowed result is, and whether that differs more from this one than from its own
        neighbours at such a distance. So neither noise nor a steep slope passes for a disagreement."""
        distances = self._distances(row)
        nearest = distances.argmin()
        around = self._distances(self._rows[nearest])
        around[nearest] = -1
        order = around.argsort()
        start = min(np.searchsorted(around[order], distances[nearest]), len(order) - _NEIGHBOURS)
        usual = np.abs(self._values[order[start : start + _NEIGHBOURS]] - self._values[nearest]).max(axis=0)
        return float(distances[nearest]), bool((np.abs(values - self._values[nearest]) > _MARGIN * usual).any())

    def _distances(self, row: Floats) -> Floats:
        gaps = self._rows - row
        gaps[:, self._choice] = gaps[:, self._choice] != 0
        return np.asarray(np.einsum("ij,ij->i", gaps, gaps))
