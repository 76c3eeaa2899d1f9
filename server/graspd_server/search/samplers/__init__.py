"""The samplers, by the name that a study gives them."""

from graspd_server.search.samplers.base import Sampler
from graspd_server.search.samplers.random import RandomSampler

SAMPLERS: dict[str, type[Sampler]] = {
    "auto": RandomSampler,
    "gp": RandomSampler,
    "grasp": RandomSampler,
    "grid": RandomSampler,
    "random": RandomSampler,
    "tpe": RandomSampler,
}
