"""Random search: independent draws from the prior."""

import numpy as np

from graspd_server.search.batch import Batch
from graspd_server.search.samplers.base import Sampler


class RandomSampler(Sampler):
    def sample(self, batch: Batch, rng: np.random.Generator) -> None:
        batch.offer(self.encoding.draw(batch.missing, rng), "random", limit=batch.missing)
