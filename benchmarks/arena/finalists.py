"""Whom `confirm` should rerun: the lowest result and a model's choice, or simply the lowest results."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.arena.contenders import InProcess
from benchmarks.arena.play import finishing
from benchmarks.arena.problems import Problem, noisy
from benchmarks.arena.score import cell, ends_ahead, print_table, speedup
from benchmarks.arena.suites import HELD_OUT

TRIALS, EVERY, WORKERS, TOP, REPEATS = 200, 20, 5, 3, 5
SUITE = {name: make for name, make in HELD_OUT.items() if name.startswith("tables/")} | {
    f"noise {level}/{name.split('/')[1]}": partial(lambda name, level: noisy(HELD_OUT[name](), level), name, level)
    for level in (0.005, 0.03, 0.15)
    for name in ("bbob/f9-4d", "bbob/f17-7d", "trees/layered-7", "rough/idle-f13")
}


def winners_loss(finalists: list[np.ndarray], rng: np.random.Generator) -> float:
    """The true loss of the finalist with the best mean over its reruns, averaged over many draws of them."""
    means = [rng.choice(repeats, (200, REPEATS)).mean(axis=1) for repeats in finalists]
    return float(np.mean(np.array([np.mean(repeats) for repeats in finalists])[np.argmin(means, axis=0)]))


def play(problem: Problem, seed: int) -> list[list[float]]:
    """The winner's loss by each way, had the search ended at each multiple of EVERY."""
    rng, ours = np.random.default_rng(seed), InProcess("auto", problem.space, seed, TRIALS)
    measured, unseen, losses = {}, {}, []
    for trial, params in finishing(ours.ask, TRIALS, WORKERS, rng):
        repeats = rng.permutation(problem.repeats(params))
        # A table has a few real seeds, of which reruns must not meet the search's. Added noise is drawn afresh.
        measured[trial.number], unseen[trial.number] = repeats[0], repeats if problem.by_report else repeats[1:]
        ours.tell(trial, float(measured[trial.number]))
        if len(measured) % EVERY == 0:
            lowest = sorted(measured, key=measured.get)
            modelled = list(dict.fromkeys([lowest[0], *ours.search.likely_best(), *lowest]))
            picks = ([unseen[number] for number in order[:TOP]] for order in (modelled, lowest))
            losses.append([winners_loss(finalists, np.random.default_rng(seed)) for finalists in picks])
    return losses


def report(seeds: int = 20) -> None:
    results = {}
    for name, make in SUITE.items():
        problem = make()
        with threadpool_limits(1):
            modelled, lowest = np.array([play(problem, seed) for seed in range(seeds)]).transpose(2, 0, 1)
        results[name] = speedup(modelled, lowest), ends_ahead(modelled, lowest)
    labels = [*results, *dict.fromkeys(name.split("/")[0] for name in results), ""]
    print_table(["finalists", "speed-up (ends ahead)"], [[label or "all", cell(results, label)] for label in labels])
