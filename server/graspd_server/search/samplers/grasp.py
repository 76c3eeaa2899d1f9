"""GRASP: grid and random search with auto-scaling parameters.

It explores, bounds the elite with a box, refines on a grid inside it, and restarts when gains dry up. The box is
worked out afresh at each ask, so nothing waits for a round to end. The only memory is the phase noted on earlier
trials, which is how a rebuilt sampler finds the latest restart. The constants are heuristic.
"""

import math
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from graspd.wire import SamplerNote
from graspd_server.search.arrays import Floats, Indices, Mask, ranked_in_groups
from graspd_server.search.batch import Batch
from graspd_server.search.design import open_study
from graspd_server.search.evidence import WorkingSet
from graspd_server.search.samplers.base import Sampler
from graspd_server.search.slopes import Slopes

_GROUP = 32  # points placed at once
_CELLS, _CONSTRAINED_CELLS = 8, 32  # grid cells considered for each point
_SLOPES_WEIGHT = 0.7


@dataclass(frozen=True)
class Box:
    """Centred on `elite[0]`, the best point, so that it moves towards any edge on which the best point lands.
    `reach` is the distance to its sides, before they are clipped to the user's bounds."""

    elite: Floats
    reach: Floats
    active: Mask


class GraspSampler(Sampler):
    def prepare(self) -> None:
        self._working_set = WorkingSet(self.spec, self.history)
        self._several = len(self.spec.objective) > 1
        self._budget = (self.spec.max_trials or math.inf) - self.spec.confirm_trials
        self._exploration = min(10 * self.encoding.dimension, 0.1 * min(self._budget, 300))

    def slow_axes(self) -> Mask:
        return np.ones(self.encoding.dimension, dtype=bool)

    def sample(self, batch: Batch, rng: np.random.Generator) -> None:
        evidence = self._working_set.read(rng)
        scores = evidence.scores(rng) if evidence.results.size else np.zeros(0)
        restart, resume = (self.history.phases.get(phase, 0) for phase in ("restart", "resume"))
        left = self._budget + self.history.imports - batch.number
        spare = left - 0.15 * min(self._budget, 1000)
        # A restart stands on its own results. The end of the budget goes to the best of all.
        since = restart if restart > resume and spare > 0 else 0
        own = evidence.results >= since
        if self._exploring(scores[own], batch.number - since):
            return self._explore(batch)
        phase = "refine"
        if self._stalled(evidence.results[own], scores[own], max(restart, resume)):
            # If restarts have long failed to beat the best result, that result gets another turn.
            if scores[own].min() > scores.min() and restart - resume > 3 * self._round():
                phase, own = "resume", np.ones_like(own)
            elif spare > self._exploration + self._round():
                batch.offer(self.encoding.draw(_CELLS, rng), "grasp", SamplerNote(phase="restart"))
                return self._explore(batch)
        ranked = evidence.results[own][scores[own].argsort(kind="stable")]
        box = self._bound(ranked, closing=1.0 if spare > 0 or self._several else 0.25)
        avoided = self.history.rows[np.concatenate([ranked[len(box.elite) :], evidence.failed, evidence.pending])]
        slopes = Slopes.around(box.elite[0], evidence, self.history.rows, self.encoding.choice)
        while count := min(batch.missing, _GROUP):
            note = SamplerNote(phase=phase, box=self._sides(box))
            cells = batch.mend(self._cells(box, left, count * (_CONSTRAINED_CELLS if slopes else _CELLS), rng))
            costs = self._costs(cells, box, avoided)
            if slopes:
                costs -= _SLOPES_WEIGHT * slopes.log_chance(cells)
            if not sum(len(batch.offer(rows, "grasp", note)) for rows in ranked_in_groups(cells, costs, count)):
                if box.reach.min() >= 1 or box.reach.max() > 1e3:
                    return
                box = replace(box, reach=2 * box.reach)  # its cells are used up

    def _round(self) -> int:
        return 6 + 4 * self.encoding.dimension

    def _explore(self, batch: Batch) -> None:
        open_study(batch, self.encoding, self.seed, "grasp", SamplerNote(phase="explore"))

    def _exploring(self, scores: Floats, handed_out: int) -> bool:
        if len(scores) < 3:
            return True
        without_gain = len(scores) - 1 - scores.argmin()
        return bool(handed_out < self._exploration and without_gain < 5 * self.encoding.dimension)

    def _stalled(self, numbers: Indices, scores: Floats, since: int) -> bool:
        """Whether the latest round gained far less than the earlier ones did on average."""
        size = self._round()
        if np.count_nonzero(numbers >= since) < 2 * size or self._several:
            return False
        before = scores[:-size].min()
        average = (np.sort(scores[:size])[size // 4] - before) / (len(scores) / size - 1)
        return bool(before - scores.min() <= 0.03 * average)

    def _bound(self, ranked: Indices, closing: float) -> Box:
        """`closing` narrows the box for the end of the budget."""
        numbers = ranked[: min(max(3, round(0.15 * len(ranked))), 8)]
        rows, active = self.history.rows[numbers], self.history.active[numbers]
        elite = np.where(active, rows, rows[0])
        reach = 1.15 * np.abs(elite - elite[0]).max(axis=0)
        # A few elite points can agree on an axis by chance, so no side may shrink far ahead of the rest or of time.
        ordered = active[0] & ~self.encoding.choice
        usual = reach @ ordered / max(1, ordered.sum())
        least = max(0.5 * usual, 0.4 / (1 + (len(ranked) / active[0].sum() / 4) ** 2))
        most = 0.5 if self._several else 0.25  # a front is wider than one optimum
        reach = np.maximum(closing * np.minimum(np.maximum(reach, least), most), 1 / self.encoding.sizes)
        return Box(elite, np.where(ordered, reach, 1.0), active[0])

    def _cells(self, box: Box, left: float, count: int, rng: np.random.Generator) -> Floats:
        """Random cells of the box's grid, which is finer when more of the budget is `left`."""
        encoding, centre = self.encoding, box.elite[0]
        shape = (count, encoding.dimension)
        axes = box.active.sum()
        # The loss is most sensitive to the axes on which the elite agree, so those get the finest grid.
        sensitivity = np.minimum(box.reach[box.active].mean() / box.reach, 2)
        levels = np.ceil(np.maximum(min(left / axes / 2, 4) * sensitivity, 2))
        draws = rng.random((4, *shape))
        steps = np.ceil(draws[0] * levels) / levels * np.sign(draws[1] - 0.5)
        # The full grid is too large, so a cell differs from the best point on a few axes. A few lie anywhere.
        turns = np.where(box.active, draws[2], 2.0)
        moving = (turns < 2 / axes) | (turns == turns.min(axis=1, keepdims=True))
        # Some cells start from the elite's weighted mean, which follows a valley better than the best point does.
        kind = rng.random((count, 1))
        start = np.where(kind < 0.4, np.average(box.elite, axis=0, weights=0.6 ** np.arange(len(box.elite))), centre)
        rows = np.where(kind > 0.9, centre + (2 * draws[0] - 1) * box.reach, start + steps * moving * box.reach)
        rows = np.minimum(np.maximum(rows, centre - box.reach), centre + box.reach)
        if encoding.choice.any() or encoding.conditions:
            fresh = encoding.draw(count, rng)
            borrowed = box.elite[rng.integers(len(box.elite), size=shape), np.arange(shape[1])]
            switched = np.where(moving, np.where(draws[3] < 0.5, fresh, borrowed), centre)
            rows = np.where(box.active, np.where(encoding.choice, switched, rows), fresh)
        return encoding.snap(rows)[0]

    def _costs(self, rows: Floats, box: Box, avoided: Floats) -> Floats:
        """Cells near the elite come first, unless a poor, failed or running trial is already there."""
        distances = self._distances(rows, np.vstack([box.elite, avoided]), box)
        cost = distances[:, : len(box.elite)].mean(axis=1)
        if len(avoided):
            cost -= distances[:, len(box.elite) :].min(axis=1)
        return np.asarray(cost)

    def _distances(self, rows: Floats, others: Floats, box: Box) -> Floats:
        choice = self.encoding.choice
        a, b = ((each - box.elite[0]) / box.reach * ~choice for each in (rows, others))
        squares = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T
        for column in np.flatnonzero(choice):
            squares += rows[:, column, None] != others[:, column]
        return np.asarray(np.sqrt(np.abs(squares)))

    def _sides(self, box: Box) -> dict[str, tuple[float, float]]:
        """The box in the user's units, for the active parameters whose values are numbers in an order."""
        corners = self.encoding.to_codes(box.elite[0] + np.outer([-1, 1], box.reach), masked=False)
        low, high = map(self.encoding.decode, corners)
        sides = {}
        for name in compress(self.encoding.names, box.active & ~self.encoding.choice):
            a, b = low[name], high[name]
            if isinstance(a, int | float) and isinstance(b, int | float):
                sides[name] = min(a, b), max(a, b)
        return sides
