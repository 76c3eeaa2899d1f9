"""The default sampler."""

import numpy as np

from graspd_server.search.arrays import Mask
from graspd_server.search.batch import Batch
from graspd_server.search.samplers.base import Sampler
from graspd_server.search.samplers.gp import GpSampler
from graspd_server.search.samplers.tpe import TpeSampler

_LARGE_BATCH = 128


class AutoSampler(Sampler):
    """The GP, which needs the fewest trials. A very large batch goes to TPE: the GP would be slow to fill it, and
    would be steering by made-up results more than by real ones."""

    def prepare(self) -> None:
        self._gp, self._tpe = (
            kind(self.spec, self.encoding, self.history, self.seed) for kind in (GpSampler, TpeSampler)
        )

    def slow_axes(self) -> Mask:
        return self._gp.slow_axes()

    def sample(self, batch: Batch, rng: np.random.Generator) -> None:
        (self._tpe if batch.missing > _LARGE_BATCH else self._gp).sample(batch, rng)
