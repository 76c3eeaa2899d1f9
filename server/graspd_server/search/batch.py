"""The points of one `suggest`, and the only way in: nothing repeats and nothing breaks a `require` rule."""

from collections.abc import Iterator
from dataclasses import dataclass

from graspd.fields import Params
from graspd.rules import Rule
from graspd.wire import SamplerNote
from graspd_server.search.arrays import Floats
from graspd_server.search.encoding import Encoding, key
from graspd_server.search.mending import Mender


@dataclass(frozen=True, slots=True)
class Suggestion:
    params: Params
    origin: str
    note: SamplerNote | None = None


class Batch:
    def __init__(
        self, encoding: Encoding, rules: list[Rule], mender: Mender, seen: set[int], count: int, first_number: int
    ) -> None:
        self._encoding, self._rules, self._seen = encoding, rules, seen
        self._mender = mender
        self._count, self._first_number = count, first_number
        self._taken: set[int] = set()
        self.suggestions: list[Suggestion] = []

    @property
    def missing(self) -> int:
        """How many more points are wanted."""
        return self._count - len(self.suggestions)

    @property
    def number(self) -> int:
        """The trial number that the next point will get."""
        return self._first_number + len(self.suggestions)

    def allows(self, codes: Floats) -> bool:
        point = key(codes)
        if point in self._seen or point in self._taken:
            return False
        if not self._rules:
            return True
        params = self._encoding.decode(codes)
        return all(rule.holds(params) for rule in self._rules)

    def allowed(self, rows: Floats) -> Iterator[int]:
        """The positions of the rows that could be taken, each point once. Rules are checked only as far as is read."""
        met = set()
        for position, codes in enumerate(self._encoding.to_codes(rows)):
            if (point := key(codes)) not in met and self.allows(codes):
                met.add(point)
                yield position

    def mend(self, rows: Floats) -> Floats:
        """The rows, each moved to a point nearby if that meets an exact rule which it breaks."""
        return self._mender.mend(rows)

    def offer(self, rows: Floats, origin: str, note: SamplerNote | None = None, *, limit: int = 1) -> list[int]:
        """Takes the first rows that are allowed, `limit` at most, and returns their positions."""
        return self.offer_codes(self._encoding.to_codes(rows), origin, note, limit=limit)

    def offer_codes(self, points: Floats, origin: str, note: SamplerNote | None = None, *, limit: int = 1) -> list[int]:
        taken: list[int] = []
        limit = min(limit, self.missing)
        for position, codes in enumerate(points):
            if len(taken) == limit:
                break
            if self.allows(codes):
                self._taken.add(key(codes))
                self.suggestions.append(Suggestion(self._encoding.decode(codes), origin, note))
                taken.append(position)
        return taken
