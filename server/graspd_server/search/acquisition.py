"""How much a point is worth trying: its expected improvement, times the chance that it runs and is feasible."""

import numpy as np
from scipy.special import log_ndtr

from graspd.spec import StudySpec
from graspd_server.search.arrays import Floats, Indices, Mask
from graspd_server.search.encoding import Encoding
from graspd_server.search.evidence import Evidence
from graspd_server.search.history import History
from graspd_server.search.improvement import VolumeGain, log_expected_improvement, reference_point
from graspd_server.search.kernel import Kernel
from graspd_server.search.surrogate import Surrogate

_REFIT_GROWTH, _REFIT_MOST = 0.08, 96  # θ is fitted again after this share of new results, or this many


class Acquisition:
    """One model for each objective and each constraint, and one for failures."""

    def __init__(self, spec: StudySpec, encoding: Encoding, history: History) -> None:
        self._encoding, self._history = encoding, history
        self._paper = spec.sampler.variant == "paper"
        self._liar = spec.sampler.liar or ("mean" if self._paper else "believer")
        self._kernel = Kernel(encoding, plain=self._paper)
        kernels = [self._kernel] if self._paper else [self._kernel, Kernel(encoding, turned=True)]
        self.objectives = [Surrogate(kernels, warped=not self._paper) for _ in spec.objective]
        # Costs and crashes tend to grow steadily along some direction, hence the trend.
        self._constraints = [Surrogate([Kernel(encoding, trend=1.0)]) for _ in spec.bounds]
        self._failure = Surrogate([Kernel(encoding, trend=3.0)], warped=False)
        self._refit_at = 0.0

    def update(self, evidence: Evidence, rng: np.random.Generator, *, zoomed: bool = False) -> None:
        """Fits the models. If `zoomed`, the results lie close together, and lengths count relative to their spread."""
        points = self._kernel.embed(self._history.rows[evidence.results], self._history.active[evidence.results])
        self._origin = points.mean(axis=0)
        self._zoom = np.clip(np.sqrt(12 * points.var(axis=0).mean()), 1e-12, 1.0) if zoomed else 1.0
        points = (points - self._origin) / self._zoom
        if refit := evidence.total >= self._refit_at:
            self._refit_at = evidence.total + min(_REFIT_GROWTH * evidence.total, _REFIT_MOST)
        for model, losses in zip(self.objectives, evidence.losses.T, strict=True):
            model.update(points, losses, refit)
        known = evidence.complete | ~evidence.complete.any()  # a stopped trial's constraints are only a guess
        for model, excess in zip(self._constraints, evidence.excess.T, strict=True):
            model.update(points[known], excess[known], refit)
        self._limits = [(model, model.warp(np.zeros(1))) for model in self._constraints]
        if evidence.failed.size:
            failed = np.repeat([0.0, 1.0], [len(points), len(evidence.failed)])
            self._failure.update(np.vstack([points, self._trials(evidence.failed)]), failed, refit)
            self._limits.append((self._failure, np.array([0.5])))
        self._aim(evidence, rng)
        if evidence.pending.size:
            self._assume(self._trials(evidence.pending))

    def assume(self, rows: Floats) -> None:
        """Treats points as running."""
        self._assume(self._points(*self._encoding.snap(rows)))

    def score(self, rows: Floats, active: Mask, rival: int | None = None) -> Floats:
        """A logarithm. Improvement is over the best result or, if given, over the one at position `rival`."""
        points = self._points(rows, active)
        score = self._log_chance(points)
        if self._volume:
            return score + self._volume.log_gain([model.posterior.predict(points) for model in self.objectives])
        if np.isinf(self._best):
            return score
        posterior = self.objectives[0].posterior
        mean, deviation = posterior.predict(points)
        score += log_expected_improvement(mean, deviation, self._best if rival is None else posterior.fitted[rival])
        if not self._paper:
            # Augmented EI: a trial teaches little where the doubt is smaller than the noise.
            score += np.log1p(1e-12 - posterior.noise / np.hypot(deviation, posterior.noise))
        return score

    def _aim(self, evidence: Evidence, rng: np.random.Generator) -> None:
        """Sets what counts as an improvement, and `merits`: the results' scores with the noise taken out."""
        self._volume, self._best = None, np.inf
        self.merits = evidence.scores(rng)
        if not evidence.feasible.any():
            return
        if len(self.objectives) == 1:
            self.merits = np.where(evidence.feasible, self.objectives[0].posterior.fitted, np.inf)
            self._best = self.merits.min()
        else:
            front = evidence.losses[evidence.front]
            reference = reference_point(front, evidence.losses, rng)
            self._volume = VolumeGain(front, reference, [model.warp for model in self.objectives], rng)

    def _assume(self, points: Floats) -> None:
        assumed = [model.posterior.assume(points, self._lie(model.targets)) for model in self.objectives]
        likely = np.array(assumed).T[self._log_chance(points) > np.log(0.5)]
        for model in self._constraints:
            model.posterior.assume(points, None)
        if self._volume:
            for result in likely:
                self._volume.cover(result)
        elif np.isfinite(self._best):
            self._best = likely.min(initial=self._best)

    def _lie(self, targets: Floats) -> float | None:
        return {"mean": targets.mean(), "best": targets.min(), "worst": targets.max()}.get(self._liar)

    def _log_chance(self, points: Floats) -> Floats:
        chance = np.zeros(len(points))
        for model, limit in self._limits:
            mean, deviation = model.posterior.predict(points)
            chance += log_ndtr((limit - mean) / np.hypot(deviation, model.posterior.noise))
        return chance

    def _trials(self, numbers: Indices) -> Floats:
        return self._points(self._history.rows[numbers], self._history.active[numbers])

    def _points(self, rows: Floats, active: Mask) -> Floats:
        return np.asarray((self._kernel.embed(rows, active) - self._origin) / self._zoom)
