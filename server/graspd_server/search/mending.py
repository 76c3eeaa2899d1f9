"""Steps a point to the nearest one that meets an exact rule, such as `width % 64 == 0` or `a + b == 12`.

Few of a sampler's candidates meet one by chance. A bound needs no such help, as many candidates lie inside it.
"""

from collections.abc import Iterator
from itertools import islice

from graspd import limits
from graspd.rules import Rule
from graspd_server.search.arrays import Floats
from graspd_server.search.axes import INACTIVE
from graspd_server.search.encoding import Encoding

_TRIES = 256  # for one rule, which takes a few milliseconds


class Mender:
    def __init__(self, encoding: Encoding, rules: list[Rule]) -> None:
        self._encoding = encoding
        parts = (part for rule in rules for part in rule.exact_parts())
        self._rules = [(part, self._moves(part)) for part in islice(parts, limits.RULES)]

    def mend(self, rows: Floats) -> Floats:
        """A row that cannot be mended comes back as it was, or mended in part."""
        if not self._rules:
            return rows
        rows = rows.copy()
        for row, codes in zip(rows, self._encoding.to_codes(rows), strict=True):
            if moved := list(self._step(codes)):
                row[moved] = self._encoding.to_rows(codes[None])[0, moved]
        return rows

    def _moves(self, rule: Rule) -> list[tuple[int, int]]:
        """Columns and steps, shortest first as a share of the range."""
        encoding = self._encoding
        columns = [i for i, name in enumerate(encoding.names) if name in rule.names and encoding.discrete[i]]
        moves = [(column, sign * step) for step in range(1, _TRIES) for sign in (-1, 1) for column in columns]
        return sorted(moves, key=lambda move: abs(move[1]) / encoding.sizes[move[0]])

    def _step(self, codes: Floats) -> Iterator[int]:
        """Changes `codes` for one rule after another, never breaking an earlier one, and yields the columns."""
        names, axes, params = self._encoding.names, self._encoding.axes, self._encoding.decode(codes)
        met: list[Rule] = []
        for rule, moves in self._rules:
            met.insert(0, rule)
            if rule.holds(params):
                continue
            start = codes.tolist()
            targets = ((column, start[column] + step) for column, step in moves if start[column] != INACTIVE)
            inside = ((column, code) for column, code in targets if axes[column].first <= code <= axes[column].last)
            for column, code in islice(inside, _TRIES):
                changed = params | {names[column]: axes[column].value(code)}
                if all(each.holds(changed) for each in met if names[column] in each.names):
                    params, codes[column] = changed, code
                    yield column
                    break
            else:
                return
