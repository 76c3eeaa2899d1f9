"""Prometheus metrics."""

from collections.abc import Sequence
from functools import cache

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector, generate_latest

from graspd.wire import StudyInfo

_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 60)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        seconds = Histogram(
            "graspd_request_seconds", "Time to reply", ["route", "status"], registry=registry, buckets=_BUCKETS
        )
        self._seconds = cache(seconds.labels)
        self._trials = Gauge("graspd_trials", "Trials by state", ["study", "state"], registry=registry)
        self._best = Gauge("graspd_best_value", "The best value so far", ["study"], registry=registry)

    def observe(self, route: str, status: int, seconds: float) -> None:
        self._seconds(route, status).observe(seconds)

    def render(self, studies: Sequence[StudyInfo]) -> bytes:
        self._trials.clear()
        self._best.clear()
        for study in studies:
            for state, count in study.counts:
                self._trials.labels(study.name, state).set(count)
            if study.best and study.best.value is not None:
                self._best.labels(study.name).set(study.best.value)
        return generate_latest(self._registry)
