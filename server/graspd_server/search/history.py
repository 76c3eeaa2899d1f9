"""A study's trials as arrays, indexed by trial number."""

import math
from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from graspd.rules import Rule
from graspd.spec import StudySpec
from graspd.wire import Trial
from graspd_server.search.arrays import Floats, Mask, into_cube
from graspd_server.search.axes import INACTIVE
from graspd_server.search.borrowed import Borrowed
from graspd_server.search.encoding import Encoding, key

_MARGIN = 0.05  # a trial this little outside a narrowed range counts as lying on its edge


class State:
    """What a trial teaches. Plain integers, which numpy compares several times faster than an enum's members."""

    IGNORED: Final = 0  # not seen yet, cancelled, lost, excluded, set aside, or outside today's space and rules
    PENDING: Final = 1
    COMPLETE: Final = 2
    FAILED: Final = 3
    STOPPED: Final = 4


_STATES = {
    "queued": State.PENDING,
    "running": State.PENDING,
    "complete": State.COMPLETE,
    "failed": State.FAILED,
    "stopped": State.STOPPED,
}


class History:
    """Row i of each array is trial i. The arrays are views that last until the next `observe`; do not write to them.

    n trials, d parameters, m objectives, c constraints:

        rows      (n, d)  the point in the unit cube, see `encoding`
        active    (n, d)  which parameters it has
        state     (n,)    one of `State`
        steps     (n,)    the latest step reported, if COMPLETE, STOPPED or PENDING
        losses    (n, m)  objectives signed so that lower is better: final if COMPLETE, partial or NaN if STOPPED or
                          PENDING, else NaN
        excess    (n, c)  how far each constraint's metric lies past its bound; 0 or less meets it
        feasible  (n,)    complete and within every constraint

    `seen` holds the `key` of every trial's point, unless it is set aside. `changes` lists trial numbers as they were
    observed, so that a reader can catch up from the length it last saw. `phases` maps each phase that a sampler has
    noted to the latest trial with it. `imports` counts the imported trials, and `aside` those set aside: all or none.
    `disputed` says that this is because the study's own results disagree with them.
    """

    def __init__(self, spec: StudySpec, encoding: Encoding, rules: list[Rule]) -> None:
        self._encoding, self._rules = encoding, rules
        self._objectives = [(objective.metric, objective.sign) for objective in spec.objective]
        self._bounds = spec.bounds
        self._size = 0
        self._rows = np.zeros((0, encoding.dimension))
        self._active = np.zeros((0, encoding.dimension), dtype=bool)
        self._inside = np.zeros(0, dtype=bool)
        self._state = np.zeros(0, dtype=np.int8)
        self._outcomes = np.zeros((0, 1 + len(self._objectives) + len(self._bounds)))
        self._no_outcome = [0] + [math.nan] * (self._outcomes.shape[1] - 1)
        self._known: set[int] = set()
        self.seen: set[int] = set()
        self.changes: list[int] = []
        self.phases: dict[str, int] = {}
        self.imports = self.aside = 0
        self.disputed = False
        self._imported = np.zeros(0, dtype=np.int8)  # an import's state unless it is set aside, and -1 for the rest
        self._borrowed: Borrowed | None = None
        self._only_imported: set[int] = set()  # keys of points that never ran here

    def __len__(self) -> int:
        return self._size

    @property
    def rows(self) -> Floats:
        return self._rows[: self._size]

    @property
    def active(self) -> Mask:
        return self._active[: self._size]

    @property
    def state(self) -> NDArray[np.int8]:
        return self._state[: self._size]

    @property
    def steps(self) -> Floats:
        return self._outcomes[: self._size, 0]

    @property
    def losses(self) -> Floats:
        return self._outcomes[: self._size, 1 : 1 + len(self._objectives)]

    @property
    def excess(self) -> Floats:
        return self._outcomes[: self._size, 1 + len(self._objectives) :]

    @property
    def feasible(self) -> Mask:
        return np.asarray((self.state == State.COMPLETE) & (self.excess <= 0).all(axis=1))

    def observe(self, trials: Sequence[Trial]) -> None:
        if not trials:
            return
        numbers = [trial.number for trial in trials]
        self._grow(max(numbers) + 1)
        # A trial's params never change, so each is encoded once.
        if new := [trial for trial in trials if trial.number not in self._known]:
            self._place(new)
        index = np.array(numbers)
        # One flat list, since a list for each trial of a large batch keeps the garbage collector busy.
        table = np.array([entry for trial in trials for entry in self._read(trial)]).reshape(len(trials), -1)
        self._state[index] = self._inside[index] * table[:, 0]
        self._outcomes[index] = table[:, 1:]
        self.changes += numbers
        if imported := [trial.number for trial in trials if trial.origin == "import"]:
            self._imported[imported] = self._state[imported]
            self.imports, self._borrowed = int(np.count_nonzero(self._imported >= 0)), None

    def weigh_imports(self) -> bool:
        """Sets the imports aside while own results disagree with them, or all are excluded. True if that changed."""
        if not self.imports:
            return False
        values, before, is_new = self._outcomes[:, 1:], self.aside, self._borrowed is None
        if self._borrowed is None:
            complete = np.flatnonzero(self._imported == State.COMPLETE)
            self._borrowed = Borrowed(self._rows, values, complete, self._encoding.choice)
        all_ignored = self._imported.max() == State.IGNORED
        self.disputed = not all_ignored and self._borrowed.disagree(self._rows, values, self.state == State.COMPLETE)
        self.aside = self.imports if all_ignored or self.disputed else 0
        if is_new or self.aside != before:
            imported = self._imported >= 0
            self._state[imported] = State.IGNORED if self.aside else self._imported[imported]
            # In place, since the batch that is being filled holds this set.
            (self.seen.difference_update if self.aside else self.seen.update)(self._only_imported)
        return self.aside != before

    def _place(self, trials: list[Trial]) -> None:
        numbers = [trial.number for trial in trials]
        index = np.array(numbers)
        codes = self._encoding.encode([trial.params for trial in trials])
        rows = self._encoding.to_rows(codes)
        self._inside[index] = np.abs(rows - 0.5).max(axis=1) <= 0.5 + _MARGIN
        for rule in self._rules:
            # A result that a rule now forbids would draw the search to a place where it cannot go.
            self._inside[index] &= [rule.holds(trial.params) for trial in trials]
        self._rows[index] = into_cube(rows)
        self._active[index] = codes != INACTIVE
        self._known.update(numbers)
        for trial, point in zip(trials, map(key, codes), strict=True):
            if trial.origin != "import":
                self._only_imported.discard(point)
            elif point not in self.seen:
                self._only_imported.add(point)
            self.seen.add(point)
            if trial.note:
                self.phases[trial.note.phase] = max(trial.number, self.phases.get(trial.note.phase, 0))

    def _read(self, trial: Trial) -> list[float]:
        """Its state and step, then its losses and excesses."""
        state = State.IGNORED if trial.is_void else _STATES[trial.state]
        if state != State.COMPLETE and state != State.STOPPED and not (trial.step and state == State.PENDING):
            return [state, *self._no_outcome]
        metrics = trial.metrics
        outcome = [sign * _finite(metrics.get(metric)) for metric, sign in self._objectives]
        for bound in self._bounds:
            value = _finite(metrics.get(bound.metric))
            excess = bound.excess(value)
            outcome.append(math.ulp(value) if excess == 0 and not bound.holds(value) else excess)
        if state == State.COMPLETE and any(map(math.isnan, outcome)):
            return [State.IGNORED, *self._no_outcome]  # older than a metric that the study now needs
        return [state, trial.step or 0, *outcome]

    def _grow(self, size: int) -> None:
        self._size = max(self._size, size)
        if size > len(self._state):
            extra = size * 3 // 2 + 64 - len(self._state)
            self._rows, self._active = _extended(self._rows, extra, 0.5), _extended(self._active, extra, False)
            self._inside, self._state = _extended(self._inside, extra, False), _extended(self._state, extra, 0)
            self._outcomes = _extended(self._outcomes, extra, math.nan)
            self._imported = _extended(self._imported, extra, -1)


def _finite(value: float | None) -> float:
    return value if value is not None and math.isfinite(value) else math.nan


def _extended(array: NDArray[Any], extra: int, fill: float) -> NDArray[Any]:
    return np.concatenate([array, np.full((extra, *array.shape[1:]), fill, dtype=array.dtype)])
