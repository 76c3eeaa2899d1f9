"""Time per suggestion on 10 floats, with every optimizer in memory and on one BLAS thread."""

import time
import tracemalloc
from typing import Any

import numpy as np
import optuna
import rustuna
from threadpoolctl import threadpool_limits

from benchmarks.arena.contenders import InProcess, Optuna
from benchmarks.arena.problems import Params
from benchmarks.arena.score import print_table
from graspd.wire import Trial

SPACE = {f"x{i}": {"type": "float", "low": 0.0, "high": 1.0} for i in range(10)}
OURS = ("auto", "gp", "tpe", "grasp")
SIZES = (200, 1_000, 10_000, 100_000)
ROUNDS = 5  # so that a slow spell of the machine does not fall on one optimizer alone
# How many trials are timed at each size. Ours span several refits; a slow peer gets few.
TIMED = {
    "optuna-gp": {200: 10, 1_000: 3},
    "optuna-tpe": {200: 50, 1_000: 50, 10_000: 10},
    "rustuna-tpe": {200: 50, 1_000: 100, 10_000: 100},
    **{name: {200: 50, 1_000: 200, 10_000: 400, 100_000: 400} for name in OURS},
}


def loss(params: Params) -> float:
    return sum((i + 1) * (x - 0.3) ** 2 + 0.05 * np.sin(20 * x) for i, x in enumerate(params.values())).item()


def past(size: int) -> list[Params]:
    return [dict(zip(SPACE, row, strict=True)) for row in np.random.default_rng(0).random((size, len(SPACE))).tolist()]


def as_trials(points: list[Params], first: int = 0, state: str = "complete") -> list[Trial]:
    common = {"state": state, "seed": 0, "origin": "random" if first else "import", "created_at": 0}
    return [Trial(number=n, params=p, metrics={"value": loss(p)}, **common) for n, p in enumerate(points, first)]


class Rustuna:
    def __init__(self) -> None:
        self.study = rustuna.create_study(sampler=rustuna.samplers.TPESampler(seed=0))

    def ask(self) -> tuple[Any, Params]:
        trial = self.study.ask()
        return trial.number, {name: trial.suggest_float(name, 0.0, 1.0) for name in SPACE}

    def tell(self, handle: Any, loss: float) -> None:
        self.study.tell(handle, loss)


def primed(name: str, trials: list[Trial]) -> Any:
    """A contender that has been given these results."""
    if name in OURS:
        ours = InProcess(name, SPACE, 0, None)
        ours.search.observe(trials)
        return ours
    if name == "rustuna-tpe":
        library, peer = rustuna, Rustuna()
    else:
        library, peer = optuna, Optuna("GPSampler" if name == "optuna-gp" else "TPESampler", SPACE, 0, 0)
    distributions = {key: library.distributions.FloatDistribution(0.0, 1.0) for key in SPACE}
    for trial in trials:
        value = trial.metrics["value"]
        peer.study.add_trial(library.create_trial(params=trial.params, distributions=distributions, value=value))
    return peer


def milliseconds(optimizer: Any, count: int) -> float:
    """The mean time of an ask and its tell, after one of each to pay for imports and the first fit."""
    spent = []
    for _ in range(count + 1):
        started = time.perf_counter()
        handle, params = optimizer.ask()
        asked = time.perf_counter()
        value = loss(params)
        evaluated = time.perf_counter()
        optimizer.tell(handle, value)
        spent.append(asked - started + time.perf_counter() - evaluated)
    return 1000 * float(np.mean(spent[1:]))


def one_round(trials: list[Trial]) -> list[float]:
    """Each optimizer's time in turn, and 0 where it is too slow to run."""
    size = len(trials)
    return [milliseconds(primed(name, trials), counts[size]) if size in counts else 0 for name, counts in TIMED.items()]


def batch_milliseconds(name: str, trials: list[Trial], size: int) -> float:
    """The mean time to hand out 32 trials, `size` at a time. The first 32 pay for the first fit and do not count."""
    search, spent = primed(name, trials).search, []
    for _ in range(10):
        first, points = len(search.history), []
        spent.append(0.0)
        for number in range(first, first + 32, size):
            started = time.perf_counter()
            points += [suggestion.params for suggestion in search.suggest(size, number)]
            spent[-1] += time.perf_counter() - started
            search.observe(as_trials(points[-size:], number, "running"))
        search.observe(as_trials(points, first))
    return 1000 * float(np.mean(spent[1:]))


def megabytes(name: str, trials: list[Trial]) -> float:
    tracemalloc.start()
    primed(name, trials).ask()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def report() -> None:
    trials = as_trials(past(max(SIZES)))
    with threadpool_limits(1):
        rows = []
        for size in SIZES:
            times = np.median([one_round(trials[:size]) for _ in range(ROUNDS)], axis=0)
            rows.append([f"{size:,}", *(f"{spent:,.2f}" if spent else "" for spent in times)])
        print_table(["ms per suggestion", *TIMED], rows)
        rows = [
            ["32 single asks at 1,000 trials, ms", *(f"{batch_milliseconds(n, trials[:1000], 1):.1f}" for n in OURS)],
            ["one ask for 32, ms", *(f"{batch_milliseconds(n, trials[:1000], 32):.1f}" for n in OURS)],
            ["peak memory with 100,000 trials, MB", *(f"{megabytes(n, trials):.0f}" for n in OURS)],
        ]
        print_table(["", *OURS], rows)
