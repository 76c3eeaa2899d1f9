"""The tree-structured Parzen estimator (Bergstra et al. 2011), by default with joint kernels.

Results are split into a good few, with density l, and the rest, with density g. Of candidates drawn from l,
the one with the largest l/g has the largest expected improvement.
"""

import math

import numpy as np

from graspd_server.search.arrays import Indices, Mask, ranked_in_groups
from graspd_server.search.batch import Batch
from graspd_server.search.design import open_study
from graspd_server.search.evidence import Evidence, WorkingSet
from graspd_server.search.parzen import Parzen, neighbour_gaps
from graspd_server.search.samplers.base import Sampler
from graspd_server.search.slopes import Slopes

_GOOD_SHARE, _GOOD_MOST = 0.15, 25
_AIMS = 8  # with several objectives, how many parts of the front share the good set
_SLOPES_WEIGHT = 3
_GROUP = 32  # points drawn from one pair of densities


class TpeSampler(Sampler):
    def prepare(self) -> None:
        self._paper = self.spec.sampler.variant == "paper"
        self._working_set = WorkingSet(self.spec, self.history)

    def slow_axes(self) -> Mask:
        return np.ones(self.encoding.dimension, dtype=bool)

    def sample(self, batch: Batch, rng: np.random.Generator) -> None:
        evidence = self._working_set.read(rng)
        if self._paper and (batch.number < 30 or not evidence.results.size):
            return
        if not self._paper and len(evidence.results) < 5:
            return open_study(batch, self.encoding, self.seed, "tpe")
        candidates = 100 if self._paper else 24
        while count := min(batch.missing, _GROUP):
            ranked = evidence.results[_best_first(evidence, rng)]
            good, rest = self._densities(evidence, ranked)
            rows, active = self.encoding.snap(batch.mend(good.sample(count * candidates, rng)))
            costs = rest.log_density(rows, active) - good.log_density(rows, active)
            best = self.history.rows[ranked[0]]
            if not self._paper and (slopes := Slopes.around(best, evidence, self.history.rows, self.encoding.choice)):
                costs -= _SLOPES_WEIGHT * slopes.log_chance(rows)
            if not sum(len(batch.offer(group, "tpe")) for group in ranked_in_groups(rows, costs, count)):
                return

    def _densities(self, evidence: Evidence, ranked: Indices) -> tuple[Parzen, Parzen]:
        size = min(math.ceil(_GOOD_SHARE * len(ranked)), len(ranked) if self._paper else _GOOD_MOST)
        good, rest = ranked[:size], np.concatenate([ranked[size:], evidence.failed])
        if self._paper:
            return self._independent(good), self._independent(rest)
        rest = np.concatenate([rest, evidence.pending])
        rows, active = self.history.rows, self.history.active
        # The rest of this is heuristic. Weights go by rank, which no scale or outlier can upset.
        weights = np.log((size + 0.5) / np.arange(1, size + 1)) ** 2
        shares = weights / weights.sum()
        deviations = np.sqrt(shares @ (rows[good] - shares @ rows[good]) ** 2)
        age = (len(self.history) - self.history.aside) / 20
        floor = np.maximum(0.08 / age**0.7, 0.35 / self.encoding.sizes)
        widths = own = np.maximum(0.7 * deviations, floor)
        if (coarse := self.encoding.coarse).any():
            # The good trials soon agree on a coarse axis. The gaps keep the values beyond them in reach.
            gaps = neighbour_gaps(rows[good], active[good])
            own = np.where(coarse, np.maximum(np.sqrt(0.5 * gaps * widths), floor), widths)
        blur = min(0.6, 0.45 / age**0.3)
        return (
            Parzen(self.encoding, rows[good], active[good], weights, own, blur, joint=True),
            Parzen(self.encoding, rows[rest], active[rest], np.ones(len(rest)), widths, blur, joint=True),
        )

    def _independent(self, numbers: Indices) -> Parzen:
        rows, active = self.history.rows[numbers], self.history.active[numbers]
        widths = np.maximum(neighbour_gaps(rows, active), 1 / np.minimum(100, active.sum(axis=0) + 2))
        return Parzen(self.encoding, rows, active, np.ones(len(rows)), widths, 0.0, joint=False)


def _best_first(evidence: Evidence, rng: np.random.Generator) -> Indices:
    """Positions of the results. With several objectives, those that lead for the most aims come first."""
    if evidence.losses.shape[1] == 1:
        return evidence.scores(rng).argsort(kind="stable")
    ranks = np.array([evidence.scores(rng).argsort(kind="stable").argsort() for _ in range(_AIMS)])
    return np.asarray((-1 / (1 + ranks) ** 2).sum(axis=0).argsort(kind="stable"))
