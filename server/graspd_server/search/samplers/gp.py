"""Bayesian optimization with Gaussian processes and expected improvement.

Trials take turns: one searches the whole space, the next a trust region round the best result. In a tree, some
go to a branch other than the best one's. The paper's variant always searches the whole space.
"""

import numpy as np

from graspd_server.search.acquisition import Acquisition
from graspd_server.search.arrays import Floats, Mask, spread
from graspd_server.search.ascent import Ascent
from graspd_server.search.batch import Batch
from graspd_server.search.design import open_study
from graspd_server.search.evidence import Evidence, WorkingSet
from graspd_server.search.samplers.base import Sampler

# These sizes, like the constants below, are heuristic.
_START, _DESIGN = 4, 8  # results before the first model, and points that are spread evenly until then
_MODELLED = 128  # results in one model
_GROUP = 128  # points chosen from one fit
_REGION_DARING = 1.25  # near the best result the model is surer than it should be


class GpSampler(Sampler):
    def prepare(self) -> None:
        self._paper = self.spec.sampler.variant == "paper"
        self._working_set = WorkingSet(self.spec, self.history)
        self._whole, self._near = (Acquisition(self.spec, self.encoding, self.history) for _ in range(2))

    def slow_axes(self) -> Mask:
        return self.encoding.choice  # doubt draws it along a range

    def sample(self, batch: Batch, rng: np.random.Generator) -> None:
        evidence = self._working_set.read(rng)
        if self._paper and (batch.number < 30 or len(evidence.results) < 2):
            return
        # Where most trials fail, one result will do, so that the model of failures can start to help.
        if len(evidence.results) < (1 if len(evidence.failed) >= _START or self._paper else _START):
            return open_study(batch, self.encoding, self.seed, "gp", size=_DESIGN)
        while (count := min(batch.missing, _GROUP)) and self._choose(batch, evidence, count, rng):
            pass

    def _choose(self, batch: Batch, evidence: Evidence, count: int, rng: np.random.Generator) -> bool:
        """Adds `count` points from one fit. False if the search turned up too few that are allowed."""
        fitted: dict[Acquisition, Evidence] = {}
        ascents: dict[str, Ascent] = {}
        chosen = np.zeros((0, self.encoding.dimension))
        used_up: set[str] = set()
        while len(chosen) < count:
            turn = self._turn(batch.number, evidence, rng)
            if turn in used_up:
                turn = "whole"
            # One model cannot hold a long study, so the trust region gets its own.
            acquisition = self._near if turn == "region" and len(evidence.results) > _MODELLED else self._whole
            if acquisition not in fitted:
                fitted[acquisition] = self._subset(evidence, acquisition is self._near, rng)
                acquisition.update(fitted[acquisition], rng, zoomed=acquisition is self._near)
                if chosen.size:
                    acquisition.assume(chosen)
            if turn not in ascents:
                ascents[turn] = self._ascent(turn, acquisition, fitted[acquisition], rng)
            ranked = ascents[turn].climb(batch, rng)
            if not (taken := batch.offer(ranked, "gp")):
                if turn == "whole":
                    return False
                used_up.add(turn)
                continue
            chosen = np.vstack([chosen, ranked[taken]])
            for each in fitted if len(chosen) < count else ():
                each.assume(ranked[taken])
        return True

    def _turn(self, number: int, evidence: Evidence, rng: np.random.Generator) -> str:
        if self._paper:
            return "whole"
        results = len(evidence.results)
        if self.encoding.conditions and results >= 12 and len(self.spec.objective) == 1:
            without_gain = results - 1 - evidence.scores(rng).argmin()
            if rng.random() < min(0.5, 0.1 + 0.02 * without_gain):
                return "branch"
        return "region" if number % 2 else "whole"

    def _subset(self, evidence: Evidence, near: bool, rng: np.random.Generator) -> Evidence:
        """The trials nearest to the best one or, if not `near`, the best and a spread of the rest."""
        count = len(evidence.results)
        if count <= _MODELLED:
            return evidence.only(np.arange(count), spread(len(evidence.failed), _MODELLED))
        ranked = evidence.scores(rng).argsort(kind="stable")
        if not near:
            leaders = ranked[:32]
            rest = np.setdiff1d(ranked, leaders)
            kept = np.union1d(leaders, rest[spread(len(rest), _MODELLED - len(leaders))])
            return evidence.only(kept, spread(len(evidence.failed), _MODELLED // 2))
        best = self.history.rows[evidence.results[ranked[0]]]
        lengths = self._whole.objectives[0].lengths
        results, failed = (
            (((self.history.rows[numbers] - best) / lengths) ** 2).sum(axis=1).argsort(kind="stable")
            for numbers in (evidence.results, evidence.failed)
        )
        return evidence.only(results[:100], failed[: _MODELLED // 2])

    def _ascent(self, turn: str, acquisition: Acquisition, evidence: Evidence, rng: np.random.Generator) -> Ascent:
        ranked = acquisition.merits.argsort(kind="stable")
        rows, active = self.history.rows[evidence.results], self.history.active[evidence.results]
        low, high = np.zeros(self.encoding.dimension), np.ones(self.encoding.dimension)
        branch, rival = None, None
        if turn == "branch" and len(others := np.unique(active[(active != active[ranked[0]]).any(axis=1)], axis=0)):
            # A branch that looks poor may only be untuned, so it competes with its own best.
            branch = others[rng.integers(len(others))]
            ranked = ranked[(active[ranked] == branch).all(axis=1)]
            rival = int(ranked[0])
        if turn == "region":
            reach = np.where(active[ranked[0]], self._reach(acquisition, rows[ranked]), 1.0)
            low, high = rows[ranked[0]] - reach, rows[ranked[0]] + reach
        aversion, (centre, pull) = self._aversion(evidence.total), self._attraction(rows[ranked], evidence.total)
        daring = _REGION_DARING if turn == "region" else 1.0

        def score(rows: Floats, active: Mask) -> Floats:
            scores = acquisition.score(rows, active, rival, daring)
            scores -= np.square(np.square(2 * rows - 1)) @ aversion + np.square(rows - centre) @ pull
            if branch is not None:
                scores -= 1e12 * (active != branch).any(axis=1)
            return scores

        return Ascent(self.encoding, score, rows[ranked[:5]], low, high)

    def _reach(self, acquisition: Acquisition, ranked_rows: Floats) -> Floats:
        """Half the trust region's width. It shrinks as results come in, and later follows the best of them."""
        if acquisition is self._near:
            reach = 2 * ranked_rows[: len(ranked_rows) // 2].std(axis=0) + 1e-12
        else:
            lengths = acquisition.objectives[0].lengths
            reach = 0.2 * (20 / len(ranked_rows)) ** 0.3 * (lengths / np.exp(np.log(lengths).mean())) ** 0.3
        return np.where(self.encoding.choice, 1.0, np.maximum(reach, 1 / self.encoding.sizes))

    def _aversion(self, trials: int) -> Floats:
        """What lying on a bound takes off the score, per axis. Doubt is largest there, but users set bounds wide
        so that the best lies inside. That holds less for a short list of values, and for the ends of a front."""
        strength = 0.0 if self._paper else 1.2 if len(self.spec.objective) == 1 else 0.25
        by_axis = np.where(self.encoding.coarse, 0.3, 1.0) * ~self.encoding.choice
        return np.asarray(strength * (20 / max(trials, 20)) ** 0.3 * by_axis)

    def _attraction(self, ranked_rows: Floats, trials: int) -> tuple[Floats, Floats]:
        """The centre of the best quarter of the results, and what each axis's squared distance from it takes off the
        score. On rugged ground they mark the valley better than an early model does, but later they would hold the
        search in it. In a tree they mix branches."""
        best = ranked_rows[: max(3, len(ranked_rows) // 4)]
        applies = not (self._paper or self.encoding.conditions) and len(self.spec.objective) == 1
        fine = ~(self.encoding.choice | self.encoding.coarse)
        strength = 0.28 * applies * min(1.0, max(0.0, 2 - trials / 50))
        pull = strength * fine / (best.var(axis=0) + 0.08 / len(best)) / np.sqrt(self.encoding.dimension)
        return best.mean(axis=0), pull
