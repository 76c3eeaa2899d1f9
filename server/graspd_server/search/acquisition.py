"""How much a point is worth trying: its expected improvement, times the chance that it runs and is feasible."""

import numpy as np
from scipy.special import log_ndtr

from graspd.spec import StudySpec
from graspd_server.search.arrays import Floats, Indices, Mask
from graspd_server.search.classifier import Classifier
from graspd_server.search.encoding import Encoding
from graspd_server.search.evidence import Evidence
from graspd_server.search.history import History
from graspd_server.search.improvement import VolumeGain, log_expected_improvement, reference_point
from graspd_server.search.kernel import Kernel
from graspd_server.search.surrogate import Surrogate

# θ is fitted again after n²/_REFIT_SCALE new results: at every one while each still moves it, and later rarely.
_REFIT_SCALE, _REFIT_MOST = 2000, 96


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
        self._failure_kernel = Kernel(encoding, trend=3.0)
        self._failure_rate = Surrogate([self._failure_kernel], warped=False)
        self._refit_at = 0.0

    def update(self, evidence: Evidence, rng: np.random.Generator, *, zoomed: bool = False) -> None:
        """Fits the models. If `zoomed`, the results lie close together, and lengths count relative to their spread."""
        points = self._kernel.embed(self._history.rows[evidence.results], self._history.active[evidence.results])
        self._origin = points.mean(axis=0)
        self._zoom = np.clip(np.sqrt(12 * points.var(axis=0).mean()), 1e-12, 1.0) if zoomed else 1.0
        points = (points - self._origin) / self._zoom
        if refit := evidence.total >= self._refit_at:
            self._refit_at = evidence.total + min(max(evidence.total**2 / _REFIT_SCALE, 1), _REFIT_MOST)
        for model, losses in zip(self.objectives, evidence.losses.T, strict=True):
            model.update(points, losses, refit)
        known = evidence.complete | ~evidence.complete.any()  # a partial result's constraints are only a guess
        for model, excess in zip(self._constraints, evidence.excess.T, strict=True):
            model.update(points[known], excess[known], refit)
        self._limits = [(model, model.warp(np.zeros(1))) for model in self._constraints]
        self._survival = self._classify(points, self._trials(evidence.failed), refit) if evidence.failed.size else None
        self._aim(evidence, rng)
        if evidence.pending.size:
            self._assume(self._trials(evidence.pending))

    def assume(self, rows: Floats) -> None:
        """Treats points as running."""
        self._assume(self._points(*self._encoding.snap(rows)))

    def score(self, rows: Floats, active: Mask, rival: int | None = None, daring: float = 1.0) -> Floats:
        """A logarithm. Improvement is over the best result or, if given, over the one at position `rival`.
        `daring` scales the doubt."""
        points = self._points(rows, active)
        score = self._log_chance(points)
        if self._volume:
            return score + self._volume.log_gain([model.posterior.predict(points) for model in self.objectives])
        if np.isinf(self._best):
            return score
        posterior = self.objectives[0].posterior
        mean, deviation = posterior.predict(points)
        to_beat = self._best if rival is None else posterior.fitted[rival]
        score += log_expected_improvement(mean, daring * deviation, to_beat)
        if not self._paper:
            # Augmented EI: a trial teaches little where the doubt is smaller than the noise.
            score += np.log1p(1e-12 - posterior.noise / np.hypot(deviation, posterior.noise))
        return score

    def _classify(self, ran: Floats, failed: Floats, refit: bool) -> Classifier:
        points, labels = np.vstack([ran, failed]), np.repeat([0.0, 1.0], [len(ran), len(failed)])
        if refit:
            # A regression is the cheap way to learn which parameters bear on failures.
            self._failure_rate.update(points, labels, refit)
        return Classifier(self._failure_kernel, self._failure_rate.lengths, points, labels == 0)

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
        # Squared, since nothing is known of the loss where trials fail, which makes such places look promising.
        chance = 2 * self._survival.log_chance(points) if self._survival else np.zeros(len(points))
        for model, limit in self._limits:
            mean, deviation = model.posterior.predict(points)
            chance += log_ndtr((limit - mean) / np.hypot(deviation, model.posterior.noise))
        return chance

    def _trials(self, numbers: Indices) -> Floats:
        return self._points(self._history.rows[numbers], self._history.active[numbers])

    def _points(self, rows: Floats, active: Mask) -> Floats:
        return np.asarray((self._kernel.embed(rows, active) - self._origin) / self._zoom)
