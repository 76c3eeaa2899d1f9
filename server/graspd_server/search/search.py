"""One study's search: trials in, suggestions out."""

import logging
import pkgutil
from collections.abc import Sequence

import numpy as np

from graspd.fields import Params
from graspd.rules import Rule
from graspd.spec import StudySpec
from graspd.wire import Trial
from graspd_server.search import luck
from graspd_server.search.batch import Batch, Suggestion
from graspd_server.search.encoding import Encoding
from graspd_server.search.gaps import Gaps
from graspd_server.search.history import History, State
from graspd_server.search.leftovers import Leftovers
from graspd_server.search.mending import Mender
from graspd_server.search.samplers import SAMPLERS
from graspd_server.search.samplers.base import Sampler

logger = logging.getLogger(__name__)


class Search:
    """Does no I/O and reads no clock. Call it from one thread at a time."""

    def __init__(self, spec: StudySpec, seed: int) -> None:
        self.encoding = Encoding(spec.space)
        self._rules = [Rule(text) for text in spec.require]
        self._mender = Mender(self.encoding, self._rules)
        self.history = History(spec, self.encoding, self._rules)
        self.configure(spec, seed)

    def configure(self, spec: StudySpec, seed: int) -> None:
        """Takes an edit that leaves the space, rules, objectives and constraints as they were. The history stays."""
        self.spec, self.seed = spec, seed
        self._leftovers = Leftovers(self.encoding, self._rules, self.history)
        self._sampler: Sampler = pkgutil.resolve_name(SAMPLERS[spec.sampler.name])(
            spec, self.encoding, self.history, seed
        )
        self._gaps = Gaps(self.encoding, self.history, self._sampler.slow_axes())

    def observe(self, trials: Sequence[Trial]) -> None:
        """Adds trials, or replaces those with the same numbers."""
        self.history.observe(trials)

    def suggest(self, count: int, first_number: int, *, uneven: bool = False) -> list[Suggestion]:
        """New points that meet the rules, fewer than `count` only if no more can be found.

        They are not remembered: `observe` those that are handed out before the next call.
        `uneven` says that the trials were not all chosen for this space, and may leave gaps in it.
        """
        rng = np.random.default_rng([self.seed, first_number])
        batch = Batch(self.encoding, self._rules, self._mender, self.history.seen, count, first_number)
        origin = "random"
        try:
            self._weigh_imports()
            if uneven:
                self._gaps.probe(batch, rng)
            if batch.missing:
                self._sampler.sample(batch, rng)
        except Exception:
            logger.exception(
                "Sampler %s failed in study %s; using random points", self.spec.sampler.name, self.spec.name
            )
            origin = "fallback"
        self._leftovers.fill(batch, origin, rng)
        return batch.suggestions

    def likely_best(self) -> list[int]:
        """Numbers of feasible trials, best first once luck is taken out. Empty while there are too few to tell."""
        history = self.history
        try:
            self._weigh_imports()
            numbers = np.flatnonzero(history.state == State.COMPLETE)
            ranked = numbers[luck.rank(self.encoding, history.rows[numbers], history.losses[numbers, 0]).order]
        except Exception:
            logger.exception("The model of study %s failed; its finalists go by their losses", self.spec.name)
            return []
        return [int(number) for number in ranked[history.feasible[ranked]]]

    def baseline(self) -> Params | None:
        """The `default` point, or None if no parameter has a default. It may break a `require` rule."""
        if not self.spec.has_baseline:
            return None
        encoding = self.encoding
        given = {name: each.default for name, each in self.spec.space.items() if each.has_default}
        return encoding.decode(encoding.encode([encoding.decode(encoding.centre(0.0)) | given])[0])

    def _weigh_imports(self) -> None:
        if self.history.weigh_imports():
            self.configure(self.spec, self.seed)  # what the sampler has cached rests on other trials
