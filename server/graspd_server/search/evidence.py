"""What model-based samplers learn from: a working set of trials whose size has a bound, and their ranking."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graspd.spec import StudySpec
from graspd_server.search.arrays import HUGE, Floats, Indices, Mask, spread, tamed
from graspd_server.search.history import History, State
from graspd_server.search.pareto import pareto_mask

# Heuristic sizes of the working set's parts.
_BEST, _RECENT, _OTHERS, _PENDING = 128, 128, 128, 128
_CHANGES = 128  # how many changes pass before the parts are chosen again
_UNDER_WAY = 0.2  # of the longest run; before that, a running trial's loss says too little


@dataclass(frozen=True)
class Evidence:
    """`results`, `failed` and `pending` are trial numbers. The other arrays have a row for each result.
    A result that is not `complete` is a guess from a partial loss.
    `total` counts the study's trials that are neither `pending` nor set aside, in the working set or not."""

    results: Indices
    failed: Indices
    pending: Indices
    losses: Floats
    excess: Floats
    complete: Mask
    total: int

    @classmethod
    def of(cls, history: History, numbers: Indices, early: bool) -> "Evidence":
        """If `early`, trials that are well under way count as results."""
        state = history.state[numbers]
        complete, stopped, running = state == State.COMPLETE, state == State.STOPPED, state == State.PENDING
        sound = complete
        if early:
            steps = np.nan_to_num(history.steps[numbers])
            far = steps >= max(2, _UNDER_WAY * steps.max(initial=0))
            sound = complete | (running & far & ~np.isnan(history.losses[numbers, 0]))
            running &= ~sound
        told = sound | stopped if sound.any() else sound
        results, complete = numbers[told], complete[told]
        losses, excess = tamed(history.losses[results]), tamed(history.excess[results])
        if not complete.all():
            losses = _guess_final(losses, complete, stopped[told])
            usual = np.median(excess[complete], axis=0) if complete.any() else 0.0
            excess = np.where(complete[:, None], excess, usual)
        failed = numbers[(state == State.FAILED) | (stopped & ~told)]
        pending = numbers[running]
        total = len(history) - history.aside - len(pending)
        return cls(results, failed, pending[-_PENDING:], losses, excess, complete, total)

    def only(self, results: Indices, failed: Indices) -> "Evidence":
        """The results and the failures at these positions."""
        arrays = self.losses[results], self.excess[results], self.complete[results]
        return Evidence(self.results[results], self.failed[failed], self.pending, *arrays, self.total)

    @cached_property
    def feasible(self) -> Mask:
        return np.asarray((self.excess <= 0).all(axis=1))

    @cached_property
    def front(self) -> Indices:
        """Positions of the feasible results that no other dominates, or of all such results if none is feasible."""
        among = np.flatnonzero(self.feasible) if self.feasible.any() else np.arange(len(self.results))
        return among[pareto_mask(self.losses[among])]

    def scores(self, rng: np.random.Generator) -> Floats:
        """One number for each result, lower for better. With several objectives, each call aims at a random
        part of the front. An infeasible result comes after every feasible one, by how far out it is."""
        scores = self.losses[:, 0]
        if self.losses.shape[1] > 1:
            ideal, nadir = self.losses[self.front].min(axis=0), self.losses[self.front].max(axis=0)
            scale = np.where(nadir > ideal, nadir - ideal, self.losses.std(axis=0)) + 1 / HUGE
            gaps = ((self.losses - ideal) / scale + 0.05) / (rng.dirichlet(np.ones(len(ideal))) + 1e-3)
            scores = gaps.max(axis=1) + 0.2 * gaps.sum(axis=1)  # augmented Chebyshev
        if not self.excess.size or self.feasible.all():
            return scores
        violation = (np.maximum(self.excess, 0) / (np.abs(self.excess).mean(axis=0) + 1 / HUGE)).sum(axis=1)
        if not self.feasible.any():
            return np.asarray(violation)
        best, worst = scores[self.feasible].min(), scores[self.feasible].max()
        return np.where(self.feasible, scores, worst + (worst - best or abs(worst) or 1.0) * (0.01 + violation))


def _guess_final(losses: Floats, complete: Mask, stopped: Mask) -> Floats:
    """A stopped trial ranks behind most complete ones, whatever its partial loss. A running one has passed the
    rungs and may yet improve, so it ranks no lower than the poorer complete ones."""
    poor = np.quantile(losses[complete if complete.any() else ~stopped], 0.9, axis=0)
    partial = np.where(np.isnan(losses), np.nanmax(losses, axis=0), losses)
    behind, among = np.maximum(partial, np.nextafter(poor, np.inf)), np.minimum(partial, poor)
    return np.where(complete[:, None], losses, np.where(stopped[:, None], behind, among))


class WorkingSet:
    """Every trial of a short study. Of a long one: the best, the latest, the pending and a spread of the rest."""

    def __init__(self, spec: StudySpec, history: History) -> None:
        self._history = history
        # Asking for early stopping is the user's word that early losses bear on final ones.
        self._early = spec.early_stopping is not None
        self._kept = np.zeros(0, dtype=np.intp)
        self._chosen = self._read = 0  # how many changes there were at the last choice, and at the last read

    def read(self, rng: np.random.Generator) -> Evidence:
        history = self._history
        if len(history) <= _BEST + _RECENT + _OTHERS:
            return Evidence.of(history, np.arange(len(history)), self._early)
        if len(history.changes) - self._chosen > _CHANGES:
            self._kept, self._chosen = self._choose(rng), len(history.changes)
        else:
            for number in history.changes[self._read :]:
                at = self._kept.searchsorted(number)
                if at == len(self._kept) or self._kept[at] != number:
                    self._kept = np.concatenate([self._kept[:at], [number], self._kept[at:]])
        self._read = len(history.changes)
        return Evidence.of(history, self._kept, self._early)

    def _choose(self, rng: np.random.Generator) -> Indices:
        told = np.flatnonzero(self._history.state != State.IGNORED)
        whole = Evidence.of(self._history, told, early=False)
        parts = [told[-_RECENT:], told[spread(len(told), _OTHERS)], whole.pending]
        aims = 1 if whole.losses.shape[1] == 1 else 16
        if count := min(_BEST // aims, len(whole.results)):
            parts += [whole.results[np.argpartition(whole.scores(rng), count - 1)[:count]] for _ in range(aims)]
        return np.unique(np.concatenate(parts))
