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
from graspd_server.search import Encoding
from graspd_server.search.arrays import Floats, Indices, Mask, spread
from graspd_server.search.axes import INACTIVE, UNKNOWN

NEEDED = 12
# These bound the cost of a fit: trials × parameters, and points at which the model is probed.
_CELLS, _TRIALS = 8_000, (200, 1_000)
_PROBES, _EFFECT_PROBES, _EFFECTS = 512, 48, 50
# Heuristic. Values count as distorted once their range is this many times that of their outer quarter.
_SKEW = 50
# Then no gap between neighbouring values counts for more than this many typical gaps.
_WIDEST_GAP = 12


@dataclass(frozen=True)
class Sample:
    """A copy of the trials that a model is fitted to. `stage` groups those stopped at about the same step."""

    codes: Floats
    values: Floats
    stage: Floats
    sign: int


def sample(table: Table, metric: str) -> Sample:
    spec = table.spec
    values = table.metrics[:, spec.needed_metrics.index(metric)]
    # Stopped trials show which regions are bad; the survivors alone would hide that.
    stopped = table.has("state", "stopped") & (metric == spec.objective[0].metric)
    usable = table.evidence & (table.has("state", "complete") | stopped) & ~np.isnan(values)
    numbers = thin(np.flatnonzero(usable), int(np.clip(_CELLS // len(spec.space), *_TRIALS)))
    numbers = numbers[(table.codes[numbers] != UNKNOWN).all(axis=1)]
    stage = np.where(stopped[numbers], 1 + np.rint(2 * np.log2(1 + np.nan_to_num(table["step"][numbers]))), 0)
    sign = next((objective.sign for objective in spec.objective if objective.metric == metric), 1)
    return Sample(table.codes[numbers], values[numbers], stage, sign)


def _as_final(losses: Floats, stage: Floats) -> Floats:
    """A partial loss lacks the rest of the training. A trial that only just failed to go on is taken to be as good
    as a middling complete one, and the others of its stage to be as far behind it as they were."""
    losses, complete = losses.copy(), stage == 0
    for each in np.unique(stage[~complete]) if complete.any() else ():
        losses[stage == each] += np.median(losses[complete]) - losses[stage == each].min()
    return losses


def _compressed(losses: Floats) -> Floats:
    """Between values and ranks: the order is kept, but wide gaps are narrowed."""
    levels, level_of, counts = np.unique(losses, return_inverse=True, return_counts=True)
    gaps = np.diff(levels)
    widest = _WIDEST_GAP * np.median(gaps) * (counts[1:] + counts[:-1]) / 2
    return np.asarray(np.concatenate([[0], np.minimum(gaps, widest).cumsum()])[level_of])


class Model:
    """One metric as a function of the params."""

    def __init__(self, encoding: Encoding, trials: Sample, metric: str, revision: int) -> None:
        self._encoding, self._trials = encoding, trials
        self._forest: forest.Forest | None = None
        self._whole: forest.Forest | None = None
        count = len(trials.values)
        self._facts: dict[str, Any] = {"metric": metric, "revision": revision, "trials": count, "needed": NEEDED}
        self._facts |= {"scale": "values", "fit": None}
        if count >= NEEDED:
            self._fit()
        self.importance = self._importance(self._forest)
        self.with_proxies = self.importance if self._whole is self._forest else self._importance(self._whole)
        """A second opinion, as what was taken for a proxy may matter after all."""

    def _fit(self) -> None:
        trials = self._trials
        self._unit = np.abs(trials.values).max() or 1.0  # or squares could overflow
        targets = self._losses = _as_final(trials.sign * trials.values / self._unit, trials.stage)
        least, lower, upper, most = np.quantile(targets, [0, 0.25, 0.75, 1])
        if most - least > _SKEW * min(lower - least, most - upper):
            targets, self._facts["scale"] = _compressed(targets), "compressed"
        self._targets = targets
        if targets.min() < targets.max():
            self._edges = [self._edges_of(column) for column in range(self._encoding.dimension)]
            standard = (targets - targets.mean()) / targets.std()
            data = self._bin(trials.codes), self._encoding.choice, standard
            self._forest = self._whole = forest.fit(*data)
            # A sampler's cluster of near-best results skews them, so only then are the further fits worth their time.
            if self._facts["scale"] == "compressed":
                self._forest = forest.without_proxies(self._whole, *data)
            self._facts["fit"] = self._forest.fit

    def _importance(self, trees: forest.Forest | None) -> Importance:
        if trees is None:
            return Importance(**self._facts, parameters=[])
        encoding, rng = self._encoding, np.random.default_rng(0)
        probes = self._probes(np.resize(rng.permutation(len(self._targets)), _PROBES), rng)
        strata = rng.permuted(np.tile((np.arange(_PROBES) + 0.5) / _PROBES, (encoding.dimension, 1)), axis=1)
        fresh = encoding.to_codes(encoding.weigh(strata.T), masked=False)
        before, moves = self._bin(encoding.mask(probes.copy())), np.zeros(encoding.dimension)
        parents = {parent for conditions in encoding.conditions.values() for parent, _ in conditions}
        for column in parents.union(trees.column.ravel().tolist()):
            after = self._with(probes, before, column, fresh[:, column])
            touched = (after != before).any(axis=0)
            moves[column] = np.mean((trees.predict(after, touched) - trees.predict(before, touched)) ** 2)
        active = (self._trials.codes != INACTIVE).mean(axis=0)
        shares = [
            Share(parameter=encoding.names[column], importance=moves[column] / moves.sum(), active=active[column])
            for column in np.argsort(-moves, kind="stable")
            if moves.any()
        ]
        return Importance(**self._facts, parameters=shares)

    @cached_property
    def effects(self) -> Effects:
        """Partial dependence, at values that trials have had, for the parameters that matter most."""
        encoding, rng, effects = self._encoding, np.random.default_rng(0), []
        for share in self.importance.parameters[:_EFFECTS]:
            column = encoding.names.index(share.parameter)
            codes = self._trials.codes[:, column]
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
        losses = np.interp(targets, np.sort(self._targets), np.sort(self._losses))
        return np.asarray(self._trials.sign * self._unit * losses.clip(-1, 1))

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
