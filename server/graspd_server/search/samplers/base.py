"""What a sampler is."""

from abc import ABC, abstractmethod

import numpy as np

from graspd.spec import StudySpec
from graspd_server.search.arrays import Mask
from graspd_server.search.batch import Batch
from graspd_server.search.encoding import Encoding
from graspd_server.search.history import History


class Sampler(ABC):
    """Chooses points from the history alone. It may cache whatever it can rebuild from there."""

    def __init__(self, spec: StudySpec, encoding: Encoding, history: History, seed: int) -> None:
        self.spec, self.encoding, self.history, self.seed = spec, encoding, history, seed
        self.prepare()

    def prepare(self) -> None:  # noqa: B027
        """Sets up the sampler's own attributes."""

    def slow_axes(self) -> Mask:
        """The parameters whose untried values it would be slow to reach by itself, once it has good results."""
        return np.zeros(self.encoding.dimension, dtype=bool)

    @abstractmethod
    def sample(self, batch: Batch, rng: np.random.Generator) -> None:
        """Offers rows to the batch. Whatever it leaves missing is filled with random points."""
