"""Finds some legal new point when the sampler has none, or finds that the space is exhausted."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from graspd.fields import Params
from graspd.rules import Rule
from graspd_server.search.arrays import Floats
from graspd_server.search.axes import INACTIVE
from graspd_server.search.batch import Batch
from graspd_server.search.encoding import Encoding, key
from graspd_server.search.history import History

# Heuristic bounds on the search for a point that meets the rules, a second or two in all.
_MENDS = 50
_DRAWS = 20_000
_BROKEN_RULES = 300_000
_CONTINUOUS_TRIES = 8


class Leftovers:
    def __init__(self, encoding: Encoding, rules: list[Rule], history: History) -> None:
        self._encoding, self._history = encoding, history
        self._has_rules = bool(rules)
        self._discrete = bool(encoding.discrete.all())
        # A rule is checked as soon as the last parameter that it reads has a value.
        depth = {encoding.names[column]: level for level, column in enumerate(encoding.order)}
        self._rules_at: list[list[Rule]] = [[] for _ in encoding.order]
        for rule in rules:
            self._rules_at[max((depth[name] for name in rule.names), default=0)].append(rule)
        self._walk: Iterator[Floats | None] | None = None
        self._found: list[Floats] = []

    def fill(self, batch: Batch, origin: str, rng: np.random.Generator) -> None:
        """Tops the batch up with random points or, where those keep missing, with points found by listing."""

        def draw(patience: int, change: Callable[[Floats], Floats]) -> None:
            misses = 0
            while batch.missing and misses < patience:
                rows = change(self._encoding.draw(batch.missing + misses, rng))
                misses = 0 if batch.offer(rows, origin, limit=batch.missing) else misses + len(rows)

        draw(1_000, lambda rows: rows)
        if self._has_rules:
            draw(_MENDS, batch.mend)
            if not self._discrete:
                draw(_DRAWS, lambda rows: self._skew(rows, rng))
        if batch.missing:
            self._list(batch, origin, rng)

    def _skew(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """A small legal region tends to lie round earlier trials, or where all values are small or all large."""
        corners = np.repeat([[0.0], [1.0]], self._encoding.dimension, axis=1)
        anchors = np.vstack([corners, self._history.rows[-8:]])
        anchors = anchors[rng.integers(len(anchors), size=len(rows))]
        return np.asarray(anchors + (rows - anchors) * rng.random((len(rows), 1)) ** 2)

    def _list(self, batch: Batch, origin: str, rng: np.random.Generator) -> None:
        # A point once seen stays seen, so a discrete space is walked only once over the whole study.
        if self._walk is None or not self._discrete:
            self._walk, self._found = self._points(rng), []
        self._found = [codes for codes in self._found if key(codes) not in self._history.seen]
        batch.offer_codes(np.array(self._found), origin, limit=batch.missing)
        misses = 0
        while batch.missing and misses < _BROKEN_RULES + len(self._history.seen):
            try:
                codes = next(self._walk)
            except StopIteration:
                return
            if codes is None or key(codes) in self._history.seen:
                misses += 1
            else:
                self._found.append(codes)
                batch.offer_codes(codes[None], origin)

    def _points(self, rng: np.random.Generator) -> Iterator[Floats | None]:
        """Walks the tree depth first. Yields each legal point, and None for each branch that a rule cuts off."""
        encoding = self._encoding
        codes = np.zeros(encoding.dimension)
        params: Params = {}
        stack = [iter(self._options(encoding.order[0], codes, rng))]
        while stack:
            level = len(stack) - 1
            column = encoding.order[level]
            params.pop(encoding.names[column], None)
            if (code := next(stack[-1], None)) is None:
                stack.pop()
                continue
            codes[column] = code
            if code != INACTIVE:
                params[encoding.names[column]] = encoding.axes[column].value(code)
            if not all(rule.holds(params) for rule in self._rules_at[level]):
                yield None
            elif len(stack) == encoding.dimension:
                yield codes.copy()
            else:
                stack.append(iter(self._options(encoding.order[level + 1], codes, rng)))

    def _options(self, column: int, codes: Floats, rng: np.random.Generator) -> Iterable[float]:
        encoding = self._encoding
        if any(codes[parent] not in allowed for parent, allowed in encoding.conditions.get(column, [])):
            return [INACTIVE]
        if encoding.discrete[column]:
            return encoding.axes[column].codes()
        return map(float, encoding.to_codes(encoding.draw(_CONTINUOUS_TRIES, rng), masked=False)[:, column])
