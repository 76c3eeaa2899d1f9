"""Starting from another study's results, which may come from the same task or only from a related one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.arena.contenders import InProcess
from benchmarks.arena.play import finishing, play
from benchmarks.arena.problems import Problem, bbob, layered, noisy, table
from benchmarks.arena.score import cell, curves, ends_ahead, print_table, speedup

TRIALS, WORKERS = 50, 5


def drifted(base: Problem, scale: float) -> Problem:
    """Its optimum lies a little way off, and its losses are on another scale."""
    return replace(base, repeats=lambda p: [scale * (loss + 1) for loss in base.repeats({k: p[k] + 0.5 for k in p})])


def twice(problem: Problem) -> tuple[Problem, Problem]:
    return problem, problem


def tables(family: str, source: str, target: str) -> tuple[Problem, Problem]:
    return table(family, source), table(family, target)


# The source, then the task itself.
PAIRS: dict[str, Callable[[], tuple[Problem, Problem]]] = {
    "same/protein": lambda: twice(table("HPOLib", "protein_structure")),
    "same/car": lambda: twice(table("HPOBench", "car")),
    "same/f8": lambda: twice(bbob(8, 5, 1)),
    "same/f15": lambda: twice(bbob(15, 10, 1)),
    "same/layered": lambda: twice(layered(1)),
    "same/noisy-f14": lambda: twice(noisy(bbob(14, 6, 1), 0.15)),
    "related/naval-protein": partial(tables, "HPOLib", "naval_propulsion", "protein_structure"),
    "related/protein-naval": partial(tables, "HPOLib", "protein_structure", "naval_propulsion"),
    "related/car-phoneme": partial(tables, "HPOBench", "car", "phoneme"),
    "related/kc1-car": partial(tables, "HPOBench", "kc1", "car"),
    "related/f8-lower": lambda: (drifted(bbob(8, 5, 1), 0.01), bbob(8, 5, 1)),
    "related/f14-higher": lambda: (drifted(bbob(14, 6, 1), 3), bbob(14, 6, 1)),
    "related/layered": lambda: (layered(2), layered(1)),
}


def earlier_study(problem: Problem, seed: int) -> list[Any]:
    rng, source, trials = np.random.default_rng(seed), InProcess("auto", problem.space, 1000 + seed, TRIALS), []
    for trial, params in finishing(source.ask, TRIALS, WORKERS, rng):
        source.tell(trial, float(rng.choice(problem.repeats(params))))
        trials.append(trial.model_copy(update={"origin": "import"}))
    return trials


def started_from(trials: list[Any], sampler: str, *study: Any) -> InProcess:
    contender = InProcess(sampler, *study)
    contender.search.observe(trials)
    return contender


def runs(sampler: str, task: Problem, earlier: list[list[Any]]) -> np.ndarray:
    factories = (partial(started_from, trials, sampler) for trials in earlier)
    return curves([play(each, task, seed, TRIALS, WORKERS) for seed, each in enumerate(factories)], TRIALS)


def report(samplers: tuple[str, ...], seeds: int = 20) -> None:
    """Only a study's own trials are scored, so a warm start gets no credit for what the source had found."""
    results: dict[str, dict[str, tuple[float, float]]] = {sampler: {} for sampler in samplers}
    for name, make in PAIRS.items():
        source, task = make()
        with threadpool_limits(1):
            earlier = [earlier_study(source, seed) for seed in range(seeds)]
            for sampler in samplers:
                warm, cold = runs(sampler, task, earlier), runs(sampler, task, [[]] * seeds)
                results[sampler][name] = speedup(warm, cold), ends_ahead(warm, cold)
    rows = [[name, *(cell(each, name) for each in results.values())] for name in [*PAIRS, "same", "related"]]
    print_table(["speed-up over a cold start (ends ahead)", *samplers], rows)
