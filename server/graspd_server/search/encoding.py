"""The space as a unit cube, which is all that samplers see of it.

n points, d parameters in the spec's order:

    rows    (n, d)  in [0, 1], uniform under the prior but for a choice's weights. Logarithms are taken; each
                    of k listed or evenly stepped values sits at (index + ½) / k; an inactive parameter is ½
    active  (n, d)  whether the parameter exists at that point
    codes   (n, d)  the exact form of a point, see `axes`
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import scipy

from graspd.fields import Params
from graspd.space import ChoiceParameter, Space, parents_first
from graspd_server.search.arrays import Floats, Indices, Mask, into_cube
from graspd_server.search.axes import INACTIVE, UNKNOWN, axis_of

_TAIL = 1e-9  # the outermost quantile of a normal parameter, six deviations out


class Encoding:
    """Converts between params, codes and rows.

    `names`, `sizes` (how many values; inf for no end), `discrete`, `choice` and `coarse` (few values) have one entry
    per column. `order` lists the columns with parents first, and `conditions` maps a column to its
    (parent, codes) pairs. `families` groups the columns of choices that offer the same values, as layers do.
    """

    def __init__(self, space: Space) -> None:
        self.names = list(space)
        self.dimension = len(space)
        self.axes = [axis_of(parameter) for parameter in space.values()]
        column = {name: index for index, name in enumerate(space)}
        self.order = [column[name] for name in parents_first(space)]
        self.conditions = {
            index: [
                (column[parent], [self.axes[column[parent]].code(value) for value in values])
                for parent, values in when.items()
            ]
            for index in self.order
            if (when := space[self.names[index]].when)
        }
        self.sizes = np.array([parameter.size or np.inf for parameter in space.values()], dtype=float)
        self.discrete = np.array([axis.discrete for axis in self.axes])
        self.choice = np.array([axis.choice for axis in self.axes])
        self.coarse = self.sizes <= 20
        self.weights = {
            column[name]: np.divide(parameter.weights, sum(parameter.weights))
            for name, parameter in space.items()
            if isinstance(parameter, ChoiceParameter) and parameter.weights
        }
        self.families = _families(space)
        self._readers = [
            (name, axis.code, axis.code(parameter.default) if parameter.has_default else UNKNOWN)
            for (name, parameter), axis in zip(space.items(), self.axes, strict=True)
        ]
        numbers = np.array([(a.origin, a.step, a.first, a.last, a.start, a.end - a.start) for a in self.axes])
        self._origin, self._step, self._first, self._last, self._start, width = numbers.T.copy()
        self._width = np.maximum(width, np.finfo(float).tiny)
        self._logs = np.flatnonzero([axis.log for axis in self.axes])
        self._normals = np.flatnonzero([axis.normal for axis in self.axes])
        self._plain = not (self.conditions or self.discrete.any())

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Rows from the prior, not yet snapped."""
        return self.weigh(rng.random((count, self.dimension)))

    def weigh(self, uniform: Floats) -> Floats:
        """Turns uniform rows into rows that follow the choices' weights, in place."""
        for column, weights in self.weights.items():
            index = np.searchsorted(np.cumsum(weights[:-1]), uniform[:, column], side="right")
            uniform[:, column] = (index + 0.5) / len(weights)
        return uniform

    def snap(self, rows: Floats) -> tuple[Floats, Mask]:
        """The nearest points of the space, and their active masks."""
        if self._plain:
            return into_cube(rows), np.ones(rows.shape, dtype=bool)
        codes = self.to_codes(rows)
        return self.to_rows(codes), codes != INACTIVE

    def indices(self, rows: Floats, columns: Indices) -> Indices:
        """Which value each row takes in the given columns, all of them listed parameters."""
        sizes = self.sizes[columns]
        return np.asarray(np.minimum(rows[:, columns] * sizes, sizes - 1), dtype=np.intp)

    def numbers(self, rows: Floats) -> Floats:
        """Rows in the user's units, with no rounding. A listed parameter's unit is its index."""
        numbers: Floats = into_cube(rows)
        if self._normals.size:
            numbers[:, self._normals] = scipy.special.ndtri(numbers[:, self._normals].clip(_TAIL, 1 - _TAIL))
        numbers = self._start + self._width * numbers
        if self._logs.size:
            numbers[:, self._logs] = np.exp(numbers[:, self._logs])
        return np.asarray(numbers)

    def to_codes(self, rows: Floats, *, masked: bool = True) -> Floats:
        """The nearest points of the space. Unless `masked`, inactive parameters keep a value."""
        codes = self.numbers(rows)
        if not self._plain:
            codes = np.where(self.discrete, np.rint((codes - self._origin) / self._step), codes)
        codes = np.minimum(np.maximum(codes, self._first), self._last) + 0.0
        return self.mask(codes) if masked else codes

    def centre(self, choices: Floats | float) -> Floats:
        """Codes, not yet masked, for the middle of each range and the given coordinates of the choices.

        They are rounded, so that the first point that users see reads 0.001 and not 0.0010000000000000002.
        """
        (codes,) = self.to_codes(np.where(self.choice, choices, 0.5)[None], masked=False)
        return np.asarray(np.clip([float(f"{code:.14g}") for code in codes], self._first, self._last))

    def to_rows(self, codes: Floats) -> Floats:
        """A value that the space no longer has gives a coordinate outside [0, 1]."""
        with np.errstate(all="ignore"):
            rows: Floats = self._origin + self._step * codes
            if self._logs.size:
                rows[:, self._logs] = np.log(np.maximum(rows[:, self._logs], 0.0))
            rows = (rows - self._start) / self._width
        if self._normals.size:
            rows[:, self._normals] = scipy.special.ndtr(rows[:, self._normals])
            rows[codes == UNKNOWN] = UNKNOWN
        if self.conditions:
            rows[codes == INACTIVE] = 0.5
        return np.asarray(rows)

    def encode(self, points: Sequence[Params]) -> Floats:
        """Codes for points of this space or of an earlier version of it."""
        readers = self._readers
        flat = [code(point[name]) if name in point else absent for point in points for name, code, absent in readers]
        return self.mask(np.array(flat).reshape(len(points), self.dimension))

    def decode(self, codes: Floats) -> Params:
        """The params of one point."""
        columns = zip(self.names, self.axes, codes.tolist(), strict=True)
        return {name: axis.value(code) for name, axis, code in columns if code != INACTIVE}

    def mask(self, codes: Floats) -> Floats:
        """Marks the inactive parameters, in place."""
        for column, conditions in self.conditions.items():
            for parent, allowed in conditions:
                codes[~(codes[:, parent, None] == allowed).any(axis=1), column] = INACTIVE
        return codes


def _families(space: Space) -> list[list[int]]:
    """Two choices with one list, or flags that are all yes or no, are too often alike by chance."""
    columns = defaultdict(list)
    for column, parameter in enumerate(space.values()):
        if isinstance(parameter, ChoiceParameter) and parameter.size > 2:
            columns[tuple(parameter.positions)].append(column)
    return [family for family in columns.values() if len(family) > 2]


def key(codes: Floats) -> int:
    """Stands for one point in a set."""
    return hash(codes.tobytes())
