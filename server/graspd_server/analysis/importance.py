"""Which parameters matter, and how.

Importance asks: take a trial, draw one parameter afresh from its range, and how far does the metric move? Under
random search that is Sobol's total effect (by Jansen's estimator). A conditional parameter can move it only in
trials that have it, and the difference between branches goes to the parent.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from graspd.analysis import Effect, Effects, Importance, Share
from graspd_server.analysis import forest
from graspd_server.analysis.forest import BINS, Bins
from graspd_server.analysis.table import Table, thin
from graspd_server.search.arrays import Floats, Indices, Mask, spread
from graspd_server.search.axes import INACTIVE, UNKNOWN

NEEDED = 12
# These bound the cost of a fit: trials × parameters, and points at which the model is probed.
_CELLS, _TRIALS = 8_000, (200, 1_000)
_PROBES, _EFFECT_PROBES = 512, 48
# Heuristic. Values count as distorted once their range is this many times that of their outer quarter.
_SKEW = 50


@dataclass(frozen=True)
class Sample:
    """A copy of the trials that a model is fitted to. `shortfall` is 0 if complete, and more the earlier stopped."""

    codes: Floats
    values: Floats
    shortfall: Floats
    sign: int


def sample(table: Table, metric: str) -> Sample:
    spec = table.spec
    values = table.metrics[:, spec.needed_metrics.index(metric)]
    # Stopped trials show which regions are bad; the survivors alone would hide that.
    stopped = table.has("state", "stopped") & (metric == spec.objective[0].metric)
    usable = table.evidence & (table.has("state", "complete") | stopped) & ~np.isnan(values)
    numbers = thin(np.flatnonzero(usable), int(np.clip(_CELLS // len(spec.space), *_TRIALS)))
    numbers = numbers[(table.codes[numbers] != UNKNOWN).all(axis=1)]
    shortfall = np.where(stopped[numbers], 1 / (1 + np.nan_to_num(table["step"][numbers])), 0)
    sign = next((objective.sign for objective in spec.objective if objective.metric == metric), 1)
    return Sample(table.codes[numbers], values[numbers], shortfall, sign)


def _ranks(trials: Sample) -> Floats:
    """Best first, and equal for equal results."""
    keys = np.column_stack([trials.shortfall, trials.sign * trials.values])
    _, group, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[group.ravel()])


class Model:
    """One metric as a function of the params."""

    def __init__(self, table: Table, trials: Sample, metric: str, revision: int) -> None:
        """Reads only what never changes in `table`."""
        self._encoding, self._trials = table.encoding, trials
        self._forest: forest.Forest | None = None
        count = len(trials.values)
        self._facts: dict[str, Any] = {"metric": metric, "revision": revision, "trials": count, "needed": NEEDED}
        self._facts |= {"scale": "values", "fit": None}
        if count < NEEDED:
            return
        self._unit = np.abs(trials.values).max() or 1.0
        targets = trials.values / self._unit  # or squares could overflow
        least, lower, upper, most = np.quantile(targets, [0, 0.25, 0.75, 1])
        if trials.shortfall.any() or most - least > _SKEW * min(lower - least, most - upper):
            targets, self._facts["scale"] = _ranks(trials), "ranks"
        self._targets = targets
        if targets.min() < targets.max():
            self._edges = [self._edges_of(column) for column in range(self._encoding.dimension)]
            standard = (targets - targets.mean()) / targets.std()
            self._forest = forest.fit(
                self._bin(trials.codes), self._encoding.choice, standard, np.random.default_rng(0)
            )
            self._facts["fit"] = self._forest.fit

    @cached_property
    def importance(self) -> Importance:
        if self._forest is None:
            return Importance(**self._facts, parameters=[])
        encoding, rng = self._encoding, np.random.default_rng(0)
        probes = self._probes(np.resize(rng.permutation(len(self._targets)), _PROBES), rng)
        strata = rng.permuted(np.tile((np.arange(_PROBES) + 0.5) / _PROBES, (encoding.dimension, 1)), axis=1)
        fresh = encoding.to_codes(encoding.weigh(strata.T), masked=False)
        before, moves = self._bin(encoding.mask(probes.copy())), np.zeros(encoding.dimension)
        for column in np.flatnonzero(encoding.sizes > 1):
            after = self._with(probes, before, column, fresh[:, column])
            touched = (after != before).any(axis=0)
            moves[column] = np.mean((self._forest.predict(after, touched) - self._forest.predict(before, touched)) ** 2)
        active = (self._trials.codes != INACTIVE).mean(axis=0)
        shares = [
            Share(parameter=encoding.names[column], importance=moves[column] / moves.sum(), active=active[column])
            for column in np.argsort(-moves, kind="stable")
            if moves.any()
        ]
        return Importance(**self._facts, parameters=shares)

    @cached_property
    def effects(self) -> Effects:
        """Partial dependence, at values that trials have had."""
        encoding, rng, effects = self._encoding, np.random.default_rng(0), []
        for column, codes in enumerate(self._trials.codes.T):
            having = np.flatnonzero(codes != INACTIVE)
            if self._forest is None or not len(having):
                continue
            seen = np.sort(codes[having])
            bins = self._bin_column(column, seen)
            grid = np.array([seen[bins == each][np.count_nonzero(bins == each) // 2] for each in np.unique(bins)])
            probes = self._probes(having[spread(len(having), _EFFECT_PROBES)], rng)
            before = self._bin(encoding.mask(probes.copy()))
            tiled = np.tile(before, (len(grid), 1))
            after = self._with(np.tile(probes, (len(grid), 1)), tiled, column, grid.repeat(len(probes)))
            touched = (after != tiled).any(axis=0)
            moves = self._forest.predict(after, touched).reshape(len(grid), -1) - self._forest.predict(before, touched)
            means = self._in_units(self._targets[having].mean() + self._targets.std() * moves.mean(axis=1))
            values = [encoding.axes[column].value(code) for code in grid.tolist()]
            effects.append(Effect(parameter=encoding.names[column], values=values, means=means.tolist()))
        return Effects(**self._facts, parameters=effects)

    def _in_units(self, targets: Floats) -> Floats:
        targets = np.clip(targets, self._targets.min(), self._targets.max())
        if self._facts["scale"] == "ranks":
            losses = np.sort(self._trials.sign * self._trials.values / self._unit)
            targets = self._trials.sign * np.interp(targets, np.arange(len(losses)) + 0.5, losses)
        return np.asarray(targets * self._unit)

    def _probes(self, positions: Indices, rng: np.random.Generator) -> Floats:
        """Trials' codes with their inactive parameters drawn too, ready for a parent that switches them on."""
        codes = self._trials.codes[positions]
        drawn = self._encoding.to_codes(self._encoding.draw(len(codes), rng), masked=False)
        return np.where(codes == INACTIVE, drawn, codes)

    def _with(self, probes: Floats, bins: Bins, column: int, codes: Floats) -> Bins:
        """The bins of `probes` with one column replaced."""
        probes, bins = probes.copy(), bins.copy()
        probes[:, column] = codes
        self._encoding.mask(probes)
        for changed in {column, *self._encoding.conditions}:
            bins[:, changed] = self._bin_column(changed, probes[:, changed])
        return bins

    def _edges_of(self, column: int) -> Floats:
        """For a choice, the commonest values. Otherwise quantiles, so that bins are fine where the sampler dwelt."""
        codes = self._trials.codes[:, column]
        codes = np.sort(codes[codes != INACTIVE])
        distinct, counts = np.unique(codes, return_counts=True)
        if self._encoding.choice[column]:
            return np.sort(distinct[np.argsort(-counts, kind="stable")[: BINS - 2]])
        if len(distinct) < BINS:
            return distinct[1:]
        # Part of the bins go by range, or the parts that the sampler left would fall into one.
        evenly = np.zeros((BINS // 3, self._encoding.dimension))
        evenly[:, column] = np.linspace(0, 1, len(evenly) + 2)[1:-1]
        quantiles = codes[spread(len(codes), BINS - 1 - len(evenly))[1:]]
        return np.union1d(quantiles, self._encoding.to_codes(evenly, masked=False)[:, column])

    def _bin(self, codes: Floats) -> Bins:
        return np.column_stack([self._bin_column(column, each) for column, each in enumerate(codes.T)])

    def _bin_column(self, column: int, codes: Floats) -> Bins:
        edges = self._edges[column]
        bins = np.searchsorted(edges, codes, side="right") + 1
        if self._encoding.choice[column]:
            known: Mask = np.isin(codes, edges)
            bins = np.where(known, bins, 1)
        return np.where(codes == INACTIVE, 0, bins).astype(np.uint8)
