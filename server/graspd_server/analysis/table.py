"""A study's trials as columns, indexed by trial number.

It is apart from the samplers' history because it has to answer while a fit is running, and holds other things:
who ran a trial, when, and how it ended.
"""

import math
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from pydantic_core import from_json

from graspd.spec import StudySpec
from graspd.wire import TrialState
from graspd_server.search import Encoding, pareto_mask
from graspd_server.search.arrays import Floats, Indices, Mask

# Columns of text hold an index into `Table.words`.
WORDS = ("state", "origin", "cause", "worker", "host", "phase")
FLAGS = ("excluded", "feasible")
NUMBERS = ("revision", "step", "started_at", "finished_at")
_COLUMNS = {name: index for index, name in enumerate((*WORDS, *FLAGS, *NUMBERS))}
_NO_ATTEMPT = dict.fromkeys(("worker", "host", "started_at"))
_GOLDEN = (math.sqrt(5) - 1) / 2


class _Words(dict[str | None, float]):
    def __missing__(self, word: str) -> float:
        self[word] = float(len(self))
        return self[word]


class Table:
    """n trials, d parameters, k metrics (objectives, then constraints). NaN stands for null.

    codes     (n, d)  params, see `search.axes`
    metrics   (n, k)  the result, or else the latest report
    reworked  (n,)    changed after it had an outcome: excluded, restored or retried
    """

    def __init__(self, spec: StudySpec) -> None:
        self.spec, self.encoding = spec, Encoding(spec.space)
        self.words = _Words({None: math.nan} | {state: float(i) for i, state in enumerate(get_args(TrialState), 1)})
        self.size = 0
        self.reworked_at = -1
        """The latest revision at which a trial was reworked."""
        self._first_metric = len(_COLUMNS) + 1
        self._first_code = self._first_metric + len(spec.needed_metrics)
        self._cells: Floats = np.empty((0, self._first_code + self.encoding.dimension), order="F")
        self._front, self._front_at = np.zeros(0, dtype=np.intp), -1

    def __getitem__(self, column: str) -> Floats:
        return self._cells[: self.size, _COLUMNS[column]]

    @property
    def reworked(self) -> Mask:
        return np.asarray(self._cells[: self.size, len(_COLUMNS)] == 1)

    @property
    def metrics(self) -> Floats:
        return self._cells[: self.size, self._first_metric : self._first_code]

    @property
    def codes(self) -> Floats:
        return self._cells[: self.size, self._first_code :]

    def placed(self) -> tuple[Floats, Mask]:
        """Each trial's point in the unit cube, and whether today's space still holds it."""
        rows = self.encoding.to_rows(self.codes)
        return rows, np.asarray((np.abs(rows - 0.5) <= 0.5).all(axis=1))

    def has(self, column: str, *words: str) -> Mask:
        found = np.zeros(self.size, dtype=bool)
        for word in words:
            found |= self[column] == self.words.get(word, math.nan)
        return found

    def word(self, index: float) -> str:
        return str(list(self.words)[int(index)])

    @property
    def finished(self) -> Mask:
        return ~np.isnan(self["finished_at"])

    @property
    def evidence(self) -> Mask:
        """Outcomes that say something about their params. Reruns would count one point many times."""
        told = self.has("state", "complete", "stopped", "failed") & ~self.has("cause", "lost")
        return np.asarray(told & (self["excluded"] == 0) & ~self.has("origin", "confirm"))

    @property
    def eligible(self) -> Mask:
        """Trials that may be the best."""
        return np.asarray((self["feasible"] == 1) & (self["excluded"] == 0) & ~self.has("origin", "confirm"))

    @property
    def losses(self) -> Floats:
        """The first objective, signed so that lower is better, and infinite where the trial may not be the best."""
        return np.where(self.eligible, self.spec.objective[0].sign * self.metrics[:, 0], math.inf)

    def top(self, count: int) -> Indices:
        """The best trials, best first."""
        losses = self.losses
        cut = np.partition(losses, count)[count] if self.size > count else math.inf
        found = np.flatnonzero((losses <= cut) & (losses < math.inf))
        return found[np.argsort(losses[found], kind="stable")[:count]]

    def best(self) -> Indices:
        """The trials that beat all before them or, with several objectives, the Pareto front."""
        if len(self.spec.objective) > 1:
            return self.front()
        losses = self.losses
        return np.flatnonzero(losses < np.minimum.accumulate(np.concatenate([[math.inf], losses[:-1]])))

    def front(self) -> Indices:
        """The eligible trials that no other beats on every objective."""
        objectives = self.spec.objective
        # What was dominated stays so, unless a trial has been reworked.
        candidates = self["revision"] > (-1 if self.reworked_at >= self._front_at else self._front_at - 1)
        candidates[self._front] = True
        numbers = np.flatnonzero(candidates & self.eligible)
        losses = self.metrics[numbers, : len(objectives)] * [objective.sign for objective in objectives]
        self._front, self._front_at = numbers[pareto_mask(losses)], int(self["revision"].max(initial=-1))
        return self._front

    def observe(self, documents: Sequence[str]) -> None:
        # As dicts, since models take several times as long to build.
        trials = from_json(f"[{','.join(documents)}]", cache_strings="keys")
        numbers = np.array([trial["number"] for trial in trials])
        self._grow(numbers.max() + 1)
        rows = np.array([self._read(trial) for trial in trials], dtype=float)
        reworked = ~np.isnan(self["finished_at"][numbers]) | self.reworked[numbers]
        # On a first reading, only its own state tells that a trial was reworked.
        reworked |= rows[:, _COLUMNS["excluded"]] == 1
        rows[:, len(_COLUMNS)] = reworked
        self.reworked_at = int(rows[reworked, _COLUMNS["revision"]].max(initial=self.reworked_at))
        self._cells[numbers, : self._first_code] = rows
        self._cells[numbers, self._first_code :] = self.encoding.encode([trial["params"] for trial in trials])

    def _read(self, trial: dict[str, Any]) -> tuple[float | None, ...]:
        words, note = self.words, trial["note"]
        attempt = trial["attempts"][-1] if trial["attempts"] else _NO_ATTEMPT
        return (
            words[trial["state"]],
            words[trial["origin"]],
            words[trial["cause"]],
            words[attempt["worker"]],
            words[attempt["host"]],
            words[note and note["phase"]],
            trial["excluded"],
            trial["feasible"],
            trial["revision"],
            trial["step"],
            attempt["started_at"],
            trial["finished_at"],
            False,
            *map(trial["metrics"].get, self.spec.needed_metrics),
        )

    def _grow(self, size: int) -> None:
        if size > len(self._cells):
            cells = np.full((size * 3 // 2 + 64, self._cells.shape[1]), math.nan, order="F")
            cells[: self.size] = self._cells[: self.size]
            self._cells = cells
        self.size = max(self.size, int(size))


def thin(numbers: Indices, limit: int) -> Indices:
    """`limit` of them at most, evenly spread. As more trials come, those kept earlier only drop out."""
    if len(numbers) <= limit:
        return numbers
    return np.sort(numbers[np.argpartition(numbers * _GOLDEN % 1, limit)[:limit]])
