"""Runs a search with no coordinator round it."""

import json
from collections import deque

from graspd.spec import StudySpec
from graspd.wire import Trial
from graspd_server.search import Search

LEARNING = ["auto", "grasp", "tpe", "gp"]
SAMPLERS = [*LEARNING, "random", "grid", "tpe-paper", "gp-paper"]


def floats(count, low=0.0, high=1.0):
    return {f"x{i}": {"type": "float", "low": low, "high": high} for i in range(count)}


def bowl(params):
    return sum((value - 0.3) ** 2 for value in params.values())


def trial(number, params, state="complete", value=None, **fields):
    fields = {"metrics": {} if value is None else {"value": value}, "origin": "user", **fields}
    return Trial(number=number, params=params, state=state, seed=0, created_at=0, **fields)


def spelling(params):
    """Tells 1 from 1.0 and from true, as equality does not."""
    return json.dumps(params)


class Study:
    def __init__(self, space, sampler="random", seed=0, **settings):
        if isinstance(sampler, str):
            name, _, variant = sampler.partition("-")
            sampler = {"name": name, "variant": variant or "default"}
        self.spec = StudySpec(name="test", space=space, sampler=sampler, **settings)
        self.search = Search(self.spec, seed)
        self.trials = []

    def add(self, trials):
        self.trials += trials
        self.search.observe(trials)
        return trials

    def ask(self, count=1):
        suggestions = self.search.suggest(count, len(self.trials))
        for each in suggestions:
            assert each.origin != "fallback"
            assert spelling(self.spec.point(each.params)) == spelling(each.params)
        numbered = enumerate(suggestions, len(self.trials))
        return self.add([trial(n, s.params, "running", origin=s.origin, note=s.note) for n, s in numbered])

    def tell(self, asked, outcome, state="complete"):
        """`outcome` is a loss, metrics, or None for a crash."""
        asked.state = "failed" if outcome is None else state
        if outcome is not None:
            asked.metrics = outcome if isinstance(outcome, dict) else {"value": outcome}
        self.search.observe([asked])

    def run(self, function, budget, workers=1):
        running, end = deque(), len(self.trials) + budget
        while True:
            running += self.ask(min(workers - len(running), end - len(self.trials)))
            if not running:
                return self
            asked = running.popleft()
            self.tell(asked, function(asked.params))

    @property
    def points(self):
        return [each.params for each in self.trials]

    @property
    def best(self):
        return min(each.metrics["value"] for each in self.trials if each.state == "complete")
